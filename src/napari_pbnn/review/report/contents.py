"""The reports of a review and of plain results. Only one case is in memory at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up.change import checked
from napari_pbnn.follow_up.comparison import compare
from napari_pbnn.review import wording
from napari_pbnn.review.agreement import agreements
from napari_pbnn.review.approved import approved_result, standing_result, why_not_approved
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.record import CHOICES, CaseRecord
from napari_pbnn.review.report.blocks import Block, paragraphs, table
from napari_pbnn.review.report.page import PAGES, report_text, write_blocks
from napari_pbnn.review.report.sheet import Sheet
from napari_pbnn.review.tags import TagBook
from napari_pbnn.runs.result import Result


def write_report(
    review: EventLog,
    file: Path,
    keys: Sequence[str] | None = None,
    on_screen: Opened | None = None,
    prior: Result | None = None,
    *,
    same_patient: bool = False,
    confirmed: bool = False,
) -> list[str]:
    """Write `review_blocks` as .pdf, .html or .txt, and give any warnings.

    `same_patient` accepts a `prior` with another patient ID, as `compare` does. `confirmed` is a
    reader's word that the outline which is compared with it is right as it stands.
    """
    pictured = file.suffix.lower() in PAGES
    blocks = review_blocks(
        review,
        keys,
        on_screen,
        prior,
        pictured=pictured,
        same_patient=same_patient,
        confirmed=confirmed,
    )
    title = review.record(keys[0]).name if keys and len(keys) == 1 else _title(review)
    return write_blocks(blocks, file, title)


def write_results_report(
    results: Iterable[Result],
    file: Path,
    title: str,
    prior: Result | None = None,
    *,
    same_patient: bool = False,
    confirmed: bool = False,
) -> list[str]:
    """The same for results outside a review."""
    blocks = results_blocks(
        results,
        prior,
        pictured=file.suffix.lower() in PAGES,
        same_patient=same_patient,
        confirmed=confirmed,
    )
    return write_blocks(blocks, file, title)


def case_text(review: EventLog, record: CaseRecord, on_screen: Opened | None = None) -> str:
    """One record, to paste into a letter. Without `on_screen` its result is loaded."""
    return report_text(_sheet(review, record, on_screen).blocks(pictured=False))


def review_blocks(
    review: EventLog,
    keys: Sequence[str] | None = None,
    on_screen: Opened | None = None,
    prior: Result | None = None,
    *,
    pictured: bool,
    same_patient: bool = False,
    confirmed: bool = False,
) -> Iterator[Block]:
    """A table of all cases and a sheet for each that was read, or the sheets of `keys`.

    Given `on_screen`, the one sheet is of that result and of the review's own reader.
    """
    review.refresh()
    if on_screen:
        records = [review.record(on_screen.key, on_screen=on_screen)]
    elif keys:
        records = [record for key in keys for record in review.records(key)]
    else:
        every = list(review.records())
        records = [record for record in every if record.reader]
        yield from _overview(review, every)
    for record in records:
        sheet = _sheet(review, record, on_screen)
        yield from _beside(prior, sheet, same_patient, confirmed).blocks(pictured=pictured)


def results_blocks(
    results: Iterable[Result],
    prior: Result | None = None,
    *,
    pictured: bool,
    same_patient: bool = False,
    confirmed: bool = False,
) -> Iterator[Block]:
    for result in results:
        opened = Opened.of(result)
        sheet = Sheet(CaseRecord(name=result.case.name, figures=opened.figures), result, opened)
        yield from _beside(prior, sheet, same_patient, confirmed).blocks(pictured=pictured)


def _sheet(review: EventLog, record: CaseRecord, on_screen: Opened | None) -> Sheet:
    if opened := review.opened_for(record, on_screen):
        # A record without a reader shows nobody's work, not even that of the review's own reader.
        own = review.corrections_on(opened, record.reader) if record.reader else Corrections()
        result = standing_result(opened, own, record.annotations)
        return Sheet(record, result, opened, own)
    with suppress(PbnnError):  # The sheet then says that it has no measures.
        return Sheet(record, approved_result(review, record))
    return Sheet(record)


def _beside(prior: Result | None, sheet: Sheet, same_patient: bool, confirmed: bool) -> Sheet:
    if prior is None:
        return sheet
    if sheet.result is None or sheet.record.rejected:
        raise PbnnError(f"{sheet.record.name} has no outline that stands, to compare with a prior.")
    later, record = sheet.result, sheet.record
    if confirmed or (record.is_judged and not why_not_approved(record)):
        later = checked(later)  # An approved outline is no draft.
    return replace(sheet, comparison=compare(prior, later, same_patient=same_patient))


def _title(review: EventLog) -> str:
    return f"Review of {review.folder.name}" if review.folder else "Review"


def _overview(review: EventLog, records: list[CaseRecord]) -> Iterator[Block]:
    read = [record for record in records if record.reader]
    counts = Counter(record.choice for record in read)
    said = [
        f"{len({r.key for r in read})} of {len({r.key for r in records})} cases have been read."
    ]
    said += [f"{label}: {counts[each]}." for each, label in CHOICES.items() if counts[each]]
    yield Block("title", [_title(review)])
    yield Block("text", [" ".join(said)])
    yield from paragraphs("caution", [review.blinding_note()])
    yield from paragraphs("text", (each.describe() for each in agreements(review)), "Agreement")
    if not any(record.hidden for record in records):  # Tags are made with the truth in view.
        tags = (f"{name}: {count}." for name, count in TagBook(review.store).counts().items())
        yield from paragraphs("text", [" ".join(tags)], "Tagged errors")
    headings = ["Case", "Volume", "Verdict", "Reader", "Predicted", "Expected Dice", "Notes"]
    yield from table(headings, [_overview_row(record) for record in records])


def _overview_row(record: CaseRecord) -> list[str]:
    whole, volume = record.figures.whole if record.figures else None, record.volume_ml()
    notes = [*wording.ruler_lines(record), *wording.caution_lines(record)]
    return [
        record.name,
        "none" if volume is None else wording.millilitres(volume),
        record.verdict.label if record.verdict else "",
        record.reader,
        wording.millilitres(whole.volume_ml) if whole else "",
        f"{whole.expected_dice:.2f}" if whole and whole.expected_dice is not None else "",
        " ".join(notes) or record.status * (not whole),
    ]
