"""How the records of a worklist are sorted, filtered and stepped through."""

from collections.abc import Callable, Sequence
from typing import Any

from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.event_log import by_name
from napari_pbnn.review.record import CHOICES, DEFER, STATUSES, CaseRecord

SORTS: dict[str, Callable[[CaseRecord], Any]] = {
    "trust": lambda row: row.figures and row.figures.trust,
    "name": lambda row: by_name(row.name),
    "status": lambda row: STATUSES.index(row.status),
    "volume": lambda row: row.volume_ml(),
    "expected_dice": lambda row: row.figures and row.figures.whole.expected_dice,
    "warnings": lambda row: -len(row.warnings),
    "verdict": lambda row: [None, *CHOICES].index(row.choice),
    "dice": lambda row: row.dice,
}

FILTERS: dict[str, Callable[[CaseRecord], object]] = {
    "all": lambda row: True,
    "unread": lambda row: row.unread,
    "needs review": lambda row: row.figures and row.figures.needs_review,
    "warnings": lambda row: row.warnings,
    "deferred": lambda row: row.choice == DEFER,
    "done": lambda row: row.choice not in (None, DEFER),
    "corrected": lambda row: row.corrected,
    "failed": lambda row: row.cause,
}


def sortable(blinding: Blinding) -> tuple[str, ...]:
    """The orders that give away nothing that is hidden."""
    barred = {"trust": blinding.uncertainty, "expected_dice": blinding.uncertainty}
    return tuple(name for name in SORTS if not (barred | {"dice": blinding.truth}).get(name))


def ordered(rows: Sequence[CaseRecord], by: str, *, descending: bool = False) -> list[CaseRecord]:
    """Ties go by name. Rows without the figure come last either way, and then failed ones."""
    value = SORTS[by]
    rows = sorted(rows, key=SORTS["name"])
    given = sorted((row for row in rows if value(row) is not None), key=value, reverse=descending)
    return given + sorted((row for row in rows if value(row) is None), key=SORTS["status"])


def filtered(rows: Sequence[CaseRecord], text: str = "", show: str = "all") -> list[CaseRecord]:
    """Those that pass one of `FILTERS`, and have `text` in their name or ID."""
    text = text.strip().casefold()
    return [r for r in rows if FILTERS[show](r) and text in f"{r.name} {r.display_id}".casefold()]


def neighbour(
    rows: Sequence[CaseRecord], key: str | None, step: int = 1, unread: bool = False
) -> str | None:
    """The next or previous row's key, or None at the end; from a key that is not there, the first.

    A search for an `unread` row goes on round from the other end.
    """
    rows = list(rows)[::step]
    at = next((number for number, row in enumerate(rows) if row.key == key), -1)
    ahead = rows[at + 1 :]
    if unread:
        ahead = [row for row in ahead + rows[: max(at, 0)] if row.unread]
    return ahead[0].key if ahead else None
