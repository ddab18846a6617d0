"""`napari-pbnn predict`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options


@with_read_options
def predict(
    cases: Annotated[list[Path], typer.Argument(metavar="CASE...")],
    out: Annotated[Path, typer.Option(metavar="DIR")],
    read_options: ReadOptions,
    model: options.ModelOption = "default",
    samples: options.Samples = 100,
    seed: options.Seed = 0,
    threshold: options.Threshold = 0.5,
    device: options.Device = "auto",
) -> None:
    """Sample cases and write their maps."""
    from napari_pbnn import api
    from napari_pbnn.cases.reading import find_cases, read_case

    for source in find_cases(cases, read_options):
        case = read_case(source, read_options)
        result = api.predict(
            case, model, samples=samples, seed=seed, threshold=threshold, device=device
        )
        result.save(out / case.name)
