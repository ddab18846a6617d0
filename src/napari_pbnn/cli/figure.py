"""`napari-pbnn figure`."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.one_case import (
    CaseArgument,
    check_replaceable,
    read_one,
    refuse_sampling_flags,
    with_progress,
)
from napari_pbnn.cli.predict import given
from napari_pbnn.cli.printing import say

if TYPE_CHECKING:
    from napari_pbnn.results.result import Result
    from napari_pbnn.sampling.sampler import Sampler


@with_read_options
def figure(
    context: typer.Context,
    case: CaseArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file.")],
    read_options: ReadOptions,
    index: Annotated[
        int | None,
        typer.Option(
            "--slice",
            metavar="N",
            help="As the viewer numbers them.",
            show_default="the one with most tumour",
        ),
    ] = None,
    plane: Annotated[str, typer.Option(metavar="P", help="axial, coronal or sagittal.")] = "axial",
    per_image: Annotated[
        bool,
        typer.Option("--per-image", help="Scale the uncertainty to this slice, as the paper does."),
    ] = False,
    predictions: options.Predictions = None,
    model: options.ModelOption = "default",
    samples: options.Samples = 100,
    seed: options.Seed = 0,
    threshold: options.Threshold = 0.5,
    device: options.Device = "auto",
    exact: options.Exact = False,
    method: options.Method = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the four sequences above truth, prediction, uncertainty and discrepancy.

    This is Figure 10 of the pBNN paper. Of scans, an axial --slice is sampled alone.
    """
    from napari_pbnn.results.figure import check_figure, check_slice, save_figure
    from napari_pbnn.results.importing import Predictions
    from napari_pbnn.results.result import check_thresholds
    from napari_pbnn.results.settings import Settings

    settings = Settings(samples=samples, seed=seed, exact=exact, method=method)
    check_thresholds(threshold, 0)
    check_figure(out, plane)
    check_replaceable(out, overwrite=overwrite)
    read, result = read_one(case, read_options)
    if index is not None:
        check_slice(read, plane, index)
    if predictions or result:
        typed = given(context, model=0, samples=0, seed=0, exact=0, method=0)
        refuse_sampling_flags(typed, "Predictions and saved results are drawn as they are")
    if predictions:
        result = Predictions(predictions).result(read)
    elif result is None:
        from napari_pbnn.models.model import load_model
        from napari_pbnn.sampling.sampler import Sampler

        sampler = Sampler(read, load_model(model), settings, device=device)
        result = with_progress("Sampling", _sample(sampler, index if plane == "axial" else None))
    result = result.at(**given(context, threshold=threshold))
    drawn = save_figure(result, out, plane, index, per_image=per_image)
    print(f"{read.name}, {plane} slice {drawn} -> {out}", flush=True)
    for warning in result.warnings:
        say(f"Warning: {warning.message}")


def _sample(sampler: "Sampler", only: int | None) -> Generator[float, None, "Result"]:
    result = sampler.result
    for step in sampler.run(lambda: only):
        if only is not None and not result.push_forward.missing(only, result.settings.samples):
            break
        yield step.done
    return result
