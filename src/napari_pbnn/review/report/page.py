"""Filling the template: one file, with its pictures inside it and no script."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.plotting.template import page_template
from napari_pbnn.review.agreement import agreements
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.exporting import table
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.report.sheets import sheet_in, sheet_of
from napari_pbnn.review.tags import TagBook
from napari_pbnn.review.verdicts import CHOICES
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.runs.result import Result


def write_report(
    review: EventLog, file: Path, only: Opened | str | Sequence[str] | None = None
) -> None:
    """A table of all cases and a sheet for each that has been read; or sheets of `only` these.

    `only` is keys, or one case as it is on screen.
    """
    review.refresh()
    if only is not None:
        on_screen = only if isinstance(only, Opened) else None
        keys = [only.key] if isinstance(only, Opened) else [only] if isinstance(only, str) else only
        title = review.case(keys[0]).name if len(keys) == 1 else "Review"
        sheets = (sheet_in(review, key, on_screen) for key in keys)
        _write(file, title=title, overview=None, sheets=sheets)
        return
    cases, rows = review.listed(), table(review)
    read = [case.key for case in cases if review.readers_shown(case.key)]
    counts = Counter(row["verdict"] for row in rows if "verdict" in row)
    overview = {
        "cases": len(cases),
        "read": len(read),
        "verdicts": {label: counts[choice] for choice, label in CHOICES.items() if counts[choice]},
        "rows": rows,
        "note": review.verdicts_note(),
        "agreements": [each.describe() for each in agreements(review)],
        # Tags are made with the truth in view.
        "tags": {} if any(row["hidden"] for row in rows) else TagBook(review.store).counts(),
    }
    title = f"Review of {review.folder.name}" if review.folder else "Review"
    _write(file, title=title, overview=overview, sheets=(sheet_in(review, key) for key in read))


def write_results_report(results: Iterable[Result], file: Path, title: str) -> None:
    """A sheet for each result, of which only one is in memory at a time."""
    _write(file, title=title, overview=None, sheets=(sheet_of(Opened.of(r)) for r in results))


def _write(file: Path, **content: Any) -> None:
    made = f"napari-pbnn {version('napari-pbnn')}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    parts = page_template(__package__).generate(
        **content, choices=CHOICES, notice=INTENDED_USE, made=made
    )
    with atomic_file(file) as partial, partial.open("w", encoding="utf-8", errors="replace") as out:
        out.writelines(parts)
