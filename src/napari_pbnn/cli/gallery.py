"""`napari-pbnn gallery` and `napari-pbnn paired`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.printing import say

_ENTRY = "its label in the report, a part of that, or its number from 1."
_Evaluation = Annotated[
    Path, typer.Argument(metavar="REPORT", help="The folder that `evaluate` wrote.")
]
_Most = Annotated[int, typer.Option(metavar="N", min=0, help="The most pictures in one list.")]


def _text(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text)


def gallery(
    evaluation: _Evaluation,
    out: options.OutDir,
    of_model: Annotated[str | None, _text("MODEL", f"Only this model: {_ENTRY}")] = None,
    kind: Annotated[
        str | None, _text("NAME", "missed-lesion, false-lesion, margin or confusion.")
    ] = None,
    min_ml: Annotated[float | None, _text("X", "Only errors of at least this volume.")] = None,
    max_ml: Annotated[float | None, _text("X", "Only errors of at most this volume.")] = None,
    confidence: Annotated[
        str | None, _text("NAME", "confident, hesitant, or unknown (of plain masks).")
    ] = None,
    tag: Annotated[str | None, _text("NAME", "Only errors with this tag.")] = None,
    wrong_in: Annotated[
        str | None, _text("NAME", "Only errors that make this region wrong, such as core.")
    ] = None,
    only: Annotated[str | None, _text("NAME", options.ONLY_HELP)] = None,
    most: _Most = 18,
    overwrite: options.Overwrite = False,
) -> None:
    """Show a cohort's worst errors as thumbnails, and count them by kind.

    It writes gallery.html, errors.csv and kinds.csv. It reads no scan and runs no network.
    `napari-pbnn view REPORT` has the same gallery, in which a click opens the place.

    \b
    Examples:
      napari-pbnn gallery report --out gallery
      napari-pbnn gallery report --kind false-lesion --confidence confident --out false
    """
    from napari_pbnn.evaluation.gallery.cohort import error_gallery
    from napari_pbnn.evaluation.gallery.pages import GALLERY_FILES

    for name in GALLERY_FILES:
        check_file(out / name, overwrite)
    every = error_gallery(evaluation)
    found = every.filtered(
        model=of_model,
        kind=kind,
        min_ml=min_ml,
        max_ml=max_ml,
        confidence=confidence,
        tag=tag,
        region=wrong_in,
        only=only,
    )
    page = found.save(out, most=most)
    if found.filters:
        print(f"Only these errors are counted: {'; '.join(found.filters)}.")
    print(*found.main_kinds(), f"Gallery: {page}", sep="\n", flush=True)
    if tag and not found.errors:
        used = dict.fromkeys(name for each in every.errors for name in each.tags)
        say(f"The tags on these errors are: {'; '.join(used) or 'none'}.")
    for note in found.notes:
        say(f"Warning: {note}")


def paired(
    evaluation: _Evaluation,
    out: options.OutDir,
    a: Annotated[
        str | None,
        typer.Option("--a", metavar="MODEL", help=f"Model A: {_ENTRY}", show_default="the first"),
    ] = None,
    b: Annotated[
        str | None,
        typer.Option("--b", metavar="MODEL", help="Model B.", show_default="the next"),
    ] = None,
    metric: Annotated[str, _text("NAME", "A column of cases.csv, such as hd95_mm.")] = "dice",
    tumour_region: options.TumourRegion = "whole",
    most: _Most = 12,
    overwrite: options.Overwrite = False,
) -> None:
    """Show where one model is right and another wrong, case by case.

    It writes paired.html, paired.csv, and the plot as paired.pdf and paired.svg. Either model may
    be another program's predictions. It reads no scan and runs no network.

    \b
    Examples:
      napari-pbnn paired report --out paired
      napari-pbnn paired report --a default --b nnunet --tumour-region core --out core
    """
    from napari_pbnn.evaluation.gallery.pages import PAIRED_FILES
    from napari_pbnn.evaluation.gallery.paired import paired_comparison

    for name in PAIRED_FILES:
        check_file(out / name, overwrite)
    found = paired_comparison(evaluation, a, b, metric=metric, region=tumour_region)
    page = found.save(out, most=most)
    lines = f"A: {found.a.label}", f"B: {found.b.label}", found.answer, f"Page: {page}"
    print(*lines, sep="\n", flush=True)
    for note in found.notes:
        say(f"Warning: {note}")
