"""`napari-pbnn review`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import RunFlags, with_run_flags
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.view import needing_qt
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions


class Hide(StrEnum):
    truth = "truth"
    uncertainty = "uncertainty"
    both = "both"
    nothing = "nothing"


@with_read_options
@with_run_flags(also="predictions")
def review(
    flags: RunFlags,
    read_options: ReadOptions,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A folder of cases, or of saved results.")
    ],
    reader: options.Reader = None,
    hide: Annotated[
        Hide | None,
        typer.Option(
            metavar="NAME", help="Hide truth, uncertainty, both or nothing until each verdict."
        ),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the review here, and not in the folder."),
    ] = None,
) -> None:
    """Work through a folder of cases: findings, corrections and verdicts.

    It resumes where you stopped, with the model and settings of last time unless you give any. The
    reader is by default your login. --hide is remembered, and binds whoever opens the review next.

    \b
    Examples:
      napari-pbnn review scans
      napari-pbnn review scans --reader Ada --hide uncertainty
      napari-pbnn review scans --predictions nnunet
    """
    from napari_pbnn.review.blinding import Blinding
    from napari_pbnn.review.session import Review
    from napari_pbnn.viewer.screen import has_screen

    if not has_screen():
        raise PbnnError(
            "There is no display. `napari-pbnn predict FOLDER --cache` samples without one, and "
            "`napari-pbnn report` exports a review."
        )
    blinding = None
    if hide is not None:
        blinding = Blinding(hide in ("truth", "both"), hide in ("uncertainty", "both"))
    run = flags.run if flags.asked else None
    opened = Review.open(
        folder, reader=reader, run=run, options=read_options, blinding=blinding, store=store
    )
    with needing_qt():
        from napari_pbnn.viewer import window
        from napari_pbnn.viewer.review.window import ReviewWindow
    ReviewWindow(opened, device=flags.device)
    window.run()
