"""A reader's judgement of one case."""

from dataclasses import dataclass, field
from typing import Any

from napari_pbnn.review.blinding import Blinding
from napari_pbnn.runs.result import Result

CHOICES = {
    "accept": "Accept",
    "minor-edits": "Minor edits",
    "major-edits": "Major edits",
    "reject": "Reject",
    "unreadable": "Unreadable",
    "defer": "Defer",
}
DEFER = "defer"
USABLE = ("accept", "minor-edits", "major-edits")
WITHOUT_RESULT = ("unreadable", DEFER)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What a reader decided, and what they had before them.

    Attributes
    ----------
    choice
        A key of `CHOICES`.
    at
        UTC, in ISO 8601.
    seconds
        The time that this reader had spent on the case by then.
    hidden
        What this reader had never been shown of the case by then.
    shown
        `provenance` of the result on screen; empty where there was none.
    figures
        `volume_ml` and, with truth, `dice`; then `corrected_ml` and `corrected_dice` likewise.
    event
        Its place in the store's history.
    """

    choice: str
    comment: str
    reader: str
    at: str
    seconds: float
    hidden: Blinding
    shown: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    event: int = 0

    @property
    def label(self) -> str:
        return CHOICES[self.choice]

    @property
    def settled(self) -> bool:
        return self.choice != DEFER


def provenance(result: Result, *, provisional: bool) -> dict[str, Any]:
    """All that decides what a result looks like."""
    settings = result.settings
    return {
        "model": result.model.name,
        "model_fingerprint": result.model.fingerprint,
        "method": settings.method,
        "samples": settings.samples,
        "seed": settings.seed,
        "exact": settings.exact,
        "threshold": result.threshold,
        "uncertainty_threshold": result.uncertainty_threshold,
        "provisional": provisional or not result.finished,
        "prepared": result.case.prepared,
        "case_fingerprint": result.case.fingerprint,
    }
