"""`napari-pbnn review`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.predict import given
from napari_pbnn.errors import PbnnError


class Hide(StrEnum):
    truth = "truth"
    uncertainty = "uncertainty"
    both = "both"
    nothing = "nothing"


@with_read_options
def review(
    context: typer.Context,
    read_options: ReadOptions,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A folder of cases, or of saved results.")
    ],
    reader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who reads; by default your login.")
    ] = None,
    hide: Annotated[
        Hide | None, typer.Option(help="Hide this until each verdict; remembered for the reader.")
    ] = None,
    predictions: options.Predictions = None,
    model: options.ModelOption = "default",
    samples: options.Samples = 100,
    seed: options.Seed = 0,
    threshold: options.Threshold = 0.5,
    device: options.Device = "auto",
    exact: options.Exact = False,
    method: options.Method = "auto",
    store: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the review here, and not in the folder."),
    ] = None,
) -> None:
    """Work through a folder of cases: findings, corrections and verdicts.

    It resumes where you stopped, with the model and settings of last time unless you give any.
    """
    from napari_pbnn.results.settings import Settings
    from napari_pbnn.review.blinding import Blinding
    from napari_pbnn.review.run import Run
    from napari_pbnn.review.session import Review
    from napari_pbnn.viewer.screen import has_screen

    settings = {"samples": samples, "seed": seed, "exact": exact, "method": method}
    sampling = given(context, model=model, **settings)
    if predictions and sampling:
        raise PbnnError(f"--predictions runs no model, so leave out --{next(iter(sampling))}.")
    run = None
    if sampling or predictions or given(context, threshold=threshold):
        run = Run(
            model=model,
            settings=Settings(samples=samples, seed=seed, exact=exact, method=method),
            threshold=threshold,
            predictions=predictions,
        )
    if not has_screen():
        raise PbnnError(
            "There is no display. `napari-pbnn predict FOLDER --cache` samples without one, and "
            "`napari-pbnn report` exports a review."
        )
    blinding = None
    if hide is not None:
        blinding = Blinding(hide in ("truth", "both"), hide in ("uncertainty", "both"))
    opened = Review.open(
        folder, reader=reader, run=run, options=read_options, blinding=blinding, store=store
    )
    try:
        from napari_pbnn.viewer import window
        from napari_pbnn.viewer.review.window import ReviewWindow
    except ImportError as error:
        raise PbnnError(
            f'The viewer cannot start: {error}. It needs Qt, which `pip install ".[all]"` brings.'
        ) from error
    ReviewWindow(opened, device=device)
    window.run()
