"""The rows of a worklist: what they show, and how they are sorted, filtered and stepped through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from napari_pbnn.review.blinding import NOTHING_HIDDEN, Blinding
from napari_pbnn.review.event_log import by_name
from napari_pbnn.review.verdicts import CHOICES, DEFER

STATUSES = ("final", "provisional", "waiting", "failed", "missing")


@dataclass(frozen=True, kw_only=True)
class Row:
    """One case as one reader may see it. A figure that is hidden, withheld or to come is None.

    Attributes
    ----------
    display_id
        DICOM patient ID and study date, for the screen only.
    status
        One of `STATUSES`. A "missing" case has left the folder, and is listed for its history.
    cause
        Why it has failed, or why a provisional result could not be finished.
    volume_ml
        Of the prediction, without corrections.
    verdict
        This reader's, as a key of `CHOICES`.
    trust
        See `Figures.trust`.
    """

    key: str
    name: str
    status: str
    display_id: str = ""
    cause: str = ""
    volume_ml: float | None = None
    expected_dice: float | None = None
    needs_review: bool | None = None
    dice: float | None = None
    trust: float | None = None
    warnings: tuple[str, ...] = ()
    verdict: str | None = None
    corrected: bool = False
    hidden: Blinding = NOTHING_HIDDEN

    @property
    def unread(self) -> bool:
        """Whether it can be read, now or later, and still lacks a verdict."""
        return self.verdict in (None, DEFER) and self.status not in ("failed", "missing")


SORTS: dict[str, Callable[[Row], Any]] = {
    "trust": lambda row: row.trust,
    "name": lambda row: by_name(row.name),
    "status": lambda row: STATUSES.index(row.status),
    "volume": lambda row: row.volume_ml,
    "expected_dice": lambda row: row.expected_dice,
    "warnings": lambda row: -len(row.warnings),
    "verdict": lambda row: [None, *CHOICES].index(row.verdict),
    "dice": lambda row: row.dice,
}

FILTERS: dict[str, Callable[[Row], object]] = {
    "all": lambda row: True,
    "unread": lambda row: row.unread,
    "needs review": lambda row: row.needs_review,
    "warnings": lambda row: row.warnings,
    "deferred": lambda row: row.verdict == DEFER,
    "done": lambda row: row.verdict not in (None, DEFER),
    "corrected": lambda row: row.corrected,
    "failed": lambda row: row.cause,
}


def sortable(blinding: Blinding) -> tuple[str, ...]:
    """The orders that give away nothing that is hidden."""
    barred = {"trust": blinding.uncertainty, "expected_dice": blinding.uncertainty}
    return tuple(name for name in SORTS if not (barred | {"dice": blinding.truth}).get(name))


def ordered(rows: Sequence[Row], by: str, *, descending: bool = False) -> list[Row]:
    """Ties go by name. Rows without the figure come last either way, and then failed ones."""
    value = SORTS[by]
    rows = sorted(rows, key=SORTS["name"])
    given = sorted((row for row in rows if value(row) is not None), key=value, reverse=descending)
    return given + sorted((row for row in rows if value(row) is None), key=SORTS["status"])


def filtered(rows: Sequence[Row], text: str = "", show: str = "all") -> list[Row]:
    """Those that pass one of `FILTERS`, and have `text` in their name or ID."""
    text = text.strip().casefold()
    return [r for r in rows if FILTERS[show](r) and text in f"{r.name} {r.display_id}".casefold()]


def neighbour(
    rows: Sequence[Row], key: str | None, step: int = 1, unread: bool = False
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
