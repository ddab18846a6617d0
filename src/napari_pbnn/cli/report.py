"""`napari-pbnn report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.printing import say
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions, is_wanted

if TYPE_CHECKING:
    from napari_pbnn.review.event_log import EventLog
    from napari_pbnn.runs.result import Result

_PAGE, _TABLE, _TEXT = (".html", ".htm", ".pdf"), (".csv",), (".txt",)
_ONE_CASE = "--prior-study is of one patient. Choose their case with --only."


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
    prior: Annotated[
        Path | None,
        typer.Option("--prior-study", metavar="DIR", help="An earlier study's saved result."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write up a result or a review. Without a file to write, print it as text.

    --out takes a report (.pdf, .html or .txt) or a review's table (.csv). While a blinded reading
    goes on, the hidden figures and the verdicts are left out. --reader adds that reader's own work.
    --masks fails, after writing the rest, if a case that was judged usable has no mask to write.

    \b
    Examples:
      napari-pbnn report results/case_1 --out case_1.pdf
      napari-pbnn report scans --out review.csv --masks corrected
    """
    from napari_pbnn.review.event_log import EventLog
    from napari_pbnn.runs.folder import open_result

    for file, suffixes in ((out, _PAGE + _TABLE + _TEXT), (tags, _TABLE)):
        if file:
            check_file(file, overwrite, suffixes)
    if out and tags and out.resolve() == tags.resolve():
        raise PbnnError("Give --out and --tags a file each.")
    kind = out.suffix.lower() if out else ""
    if (only or prior) and (masks or tags or kind in _TABLE):
        flag = "--only" if only else "--prior-study"
        raise PbnnError(f"{flag} applies to a page or to text. Write the rest without it.")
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
    earlier = open_result(prior) if prior else None
    lacking = _export(review, masks, tags, overwrite) if review else []
    if out or not (masks or tags):
        if review and reviewed:
            _of_review(review, out, only, earlier)
        else:
            _of_results(source, out, only, scans, earlier)
    if out and review and (note := review.blinding_note()):
        say(note)
    if out:
        print(f"{source} -> {out}")
    if lacking:
        raise PbnnError(
            "\n  ".join(["The other masks are written, but the data set is incomplete:", *lacking])
        )


def _of_results(
    source: Path, out: Path | None, only: str | None, scans: Path | None, prior: "Result | None"
) -> None:
    from napari_pbnn.review.report.contents import results_blocks, write_results_report
    from napari_pbnn.review.report.page import report_text
    from napari_pbnn.runs.folder import is_result, open_result

    folders = [source] if is_result(source) else sorted(source.glob("[!.]*"))
    if not (found := [place for place in folders if is_result(place)]):
        raise PbnnError(
            f"{source} is neither a saved result nor a review. Make one with `napari-pbnn "
            "predict` or `napari-pbnn review`."
        )
    if not (found := [place for place in found if is_wanted(place.resolve().name, only)]):
        raise PbnnError(f"--only {only} matches no result in {source}.")
    if prior and len(found) > 1:
        raise PbnnError(_ONE_CASE)
    results = (open_result(place, ReadOptions(scans=scans)) for place in found)
    if out:
        title = (source if source.is_dir() else source.parent).resolve().name
        _warn(write_results_report(results, out, title, prior))
    else:
        print(report_text(results_blocks(results, prior, pictured=False)))


def _of_review(
    review: "EventLog", out: Path | None, only: str | None, prior: "Result | None"
) -> None:
    from napari_pbnn.review.report.contents import review_blocks, write_report
    from napari_pbnn.review.report.page import report_text
    from napari_pbnn.review.table import write_csv

    named = [case.key for case in review.cases() if is_wanted(case.name, only)]
    if not named:
        raise PbnnError(f"--only {only} matches no case of this review.")
    if prior and len(named) > 1:
        raise PbnnError(_ONE_CASE)
    keys = named if only or prior else None
    if out and out.suffix.lower() in _TABLE:
        write_csv(review, out)
    elif out:
        _warn(write_report(review, out, keys, prior=prior))
    else:
        print(report_text(review_blocks(review, keys, prior=prior, pictured=False)))


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def _export(
    review: "EventLog", masks: Path | None, tags: Path | None, overwrite: bool
) -> list[str]:
    """Write the tags and the masks, and say which usable cases are left out."""
    from napari_pbnn.review.masks import write_masks
    from napari_pbnn.review.record import USABLE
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
    if not masks:
        return []
    lines = write_masks(review, masks, overwrite=overwrite)
    print("\n  ".join(lines))
    own = (record for record in review.records() if review.reader in ("", record.reader))
    wanted = tuple(f"{record.name} is left out" for record in own if record.choice in USABLE)
    return [line for line in lines if line.startswith(wanted)]
