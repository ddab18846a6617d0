"""`napari-pbnn report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.atomic import atomic_file
from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.printing import say
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions, is_wanted

if TYPE_CHECKING:
    from napari_pbnn.review.event_log import EventLog

_PAGE, _TABLE, _TEXT = (".html", ".htm"), (".csv",), (".txt",)


def report(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="A saved result or a folder of them; or a reviewed folder, or its --store file.",
        ),
    ],
    out: Annotated[Path | None, options.OUT_FILE] = None,
    masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write accepted and corrected cases, for `train`."),
    ] = None,
    tags: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the tagged errors, with counts, as .csv."),
    ] = None,
    reader: options.Reader = None,
    only: Annotated[str | None, typer.Option(metavar="NAME", help=options.ONLY_HELP)] = None,
    scans: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where a saved result's scans lie, if they have moved."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write up a result or a review. Without a file to write, print it as text.

    --out takes a page (.html), text (.txt) or a review's table (.csv). While a blinded reading goes
    on, the hidden figures and the verdicts are left out. --reader adds that reader's own work.

    \b
    Examples:
      napari-pbnn report results/case_1 --out case_1.html
      napari-pbnn report scans --out review.csv --masks corrected
    """
    from napari_pbnn.review.event_log import EventLog

    for file, suffixes in ((out, _PAGE + _TABLE + _TEXT), (tags, _TABLE)):
        if file:
            check_file(file, overwrite, suffixes)
    if out and tags and out.resolve() == tags.resolve():
        raise PbnnError("Give --out and --tags a file each.")
    kind = out.suffix.lower() if out else ""
    if only and (masks or tags or kind in _TABLE):
        raise PbnnError("--only applies to a page or to text. Write the rest without it.")
    if not source.exists():
        raise PbnnError(f"There is no file or folder {source}.")
    review = EventLog.at(source, reader)
    reviewed = review is not None and bool(review.cases())  # A store may hold tags alone.
    if (tags and not review) or (not reviewed and (masks or reader or kind in _TABLE)):
        raise PbnnError(f"{source} has no review. Begin one with `napari-pbnn review`.")
    if reviewed and scans:
        raise PbnnError(
            "Give --scans to `napari-pbnn review`. Its reports then have the scans too."
        )
    if review:
        _export(review, masks, tags, overwrite)
    text = ""
    if out or not (masks or tags):
        text = (
            _of_review(review, out, only)
            if review and reviewed
            else _of_results(source, out, only, scans)
        )
    if kind in _TEXT and out:
        with atomic_file(out) as partial:
            partial.write_text(text + "\n", encoding="utf-8", errors="replace")
    if out and review and (note := review.blinding_note()):
        say(note)
    if out or text:
        print(f"{source} -> {out}" if out else text)


def _of_results(source: Path, out: Path | None, only: str | None, scans: Path | None) -> str:
    """Write the page, or give the text."""
    from napari_pbnn.review.corrections import Corrections
    from napari_pbnn.review.opened import Opened
    from napari_pbnn.review.record import CaseRecord
    from napari_pbnn.review.wording import summary_text
    from napari_pbnn.runs.folder import is_result, open_result

    folders = [source] if is_result(source) else sorted(source.glob("[!.]*"))
    if not (found := [place for place in folders if is_result(place)]):
        raise PbnnError(
            f"{source} is neither a saved result nor a review. Make one with `napari-pbnn "
            "predict` or `napari-pbnn review`."
        )
    if not (found := [place for place in found if is_wanted(place.resolve().name, only)]):
        raise PbnnError(f"--only {only} matches no result in {source}.")
    opened = (Opened.of(open_result(place, ReadOptions(scans=scans))) for place in found)
    results = (
        (CaseRecord(name=each.result.case.name, figures=each.figures), each) for each in opened
    )
    if out and out.suffix.lower() in _PAGE:
        from napari_pbnn.review.report.page import write_results_report

        write_results_report(
            results, out, (source if source.is_dir() else source.parent).resolve().name
        )
        return ""
    return "\n\n".join(summary_text(*result, Corrections()) for result in results)


def _of_review(review: "EventLog", out: Path | None, only: str | None) -> str:
    """Write the page or the table, or give the text."""
    from napari_pbnn.review.agreement import agreements
    from napari_pbnn.review.table import write_csv

    cases = review.cases()
    keys = [case.key for case in cases if is_wanted(case.name, only)] if only else None
    if keys == []:
        raise PbnnError(f"--only {only} matches no case of this review.")
    if out and out.suffix.lower() in _TABLE:
        write_csv(review, out)
    elif out and out.suffix.lower() in _PAGE:
        from napari_pbnn.review.report.page import write_report

        write_report(review, out, keys)
    elif keys:
        return "\n\n".join(
            review.summary_text(each) for key in keys for each in review.records(key)
        )
    else:
        read = [record for record in review.records() if record.reader]
        head = [f"{len({record.key for record in read})} of {len(cases)} cases have been read."]
        head += filter(None, [review.blinding_note()])
        head += [each.describe() for each in agreements(review)]
        return "\n\n".join(["\n".join(head), *map(review.summary_text, read)])
    return ""


def _export(review: "EventLog", masks: Path | None, tags: Path | None, overwrite: bool) -> None:
    from napari_pbnn.review.masks import write_masks
    from napari_pbnn.review.tags import TagBook

    if tags:
        if any(review.hidden(case.key) for case in review.cases()):
            raise PbnnError(
                "Tags tell of the truth and the uncertainty, which this review still hides. "
                "Wait until the blinded reading is complete."
            )
        book = TagBook(review.store)
        book.write_csv(tags)
        counts = (f"{category}: {count}" for category, count in book.counts().items())
        print("\n  ".join([f"Tags -> {tags}", *counts]))
    if masks:
        print("\n  ".join(write_masks(review, masks, overwrite=overwrite)))
