"""The one record of a case. The worklist, the window and every export are built from it."""

from dataclasses import dataclass, field
from typing import Any

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.review.annotations import Annotations
from napari_pbnn.review.blinding import NOTHING_HIDDEN, Blinding
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.store import Event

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
STATUSES = ("final", "provisional", "waiting", "failed", "missing")
SCANS_CHANGED = {
    "scans-changed": "The scans have changed since they were reviewed. Read the case again, since "
    "the earlier work does not apply to them."
}


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What a reader decided, and what they had before them.

    Attributes
    ----------
    choice
        A key of `CHOICES`.
    seconds
        The time that the reader had spent on the case by then.
    hidden
        What the reader had never been shown of the case by then.
    shown
        `Figures.shown` of the result on screen. It is empty where there was none.
    figures
        The whole tumour's `volume_ml`, `dice`, `corrected_ml` and `corrected_dice` at the time,
        as far as they applied.
    """

    choice: str
    comment: str
    seconds: float
    hidden: Blinding
    shown: dict[str, Any]
    figures: dict[str, float]
    event: Event = field(repr=False)

    @classmethod
    def of(cls, event: Event) -> "Verdict":
        names = ("choice", "comment", "seconds", "shown", "figures")
        own = {name: event.body[name] for name in names}
        return cls(**own, hidden=Blinding(**event.body["hidden"]), event=event)

    @property
    def label(self) -> str:
        return CHOICES[self.choice]

    @property
    def settled(self) -> bool:
        return self.choice != DEFER


@dataclass(frozen=True, kw_only=True)
class CaseRecord:
    """One case and one reader's work on it, without whatever is `hidden`.

    Attributes
    ----------
    display_id
        The DICOM patient ID and study date, which are for the screen only.
    status
        One of `STATUSES`. A "missing" case has left the folder, and is listed for its history.
    cause
        Why it has failed, or why a provisional result could not be finished.
    reader
        It is empty where nobody's work is shown.
    figures
        Those of the result that the reader judged, or else corrected, or else of the current one.
        They include the corrected figures.
    verdicts
        The reader's verdicts, oldest first.
    annotations
        The reader's "no tumour", "treated", impression, key images and dragged diameters.
    lapsed
        Whether the reader worked on other scans, which were once in this case's place.
    """

    key: str = ""
    name: str
    display_id: str = ""
    status: str = "final"
    cause: str = ""
    reader: str = ""
    hidden: Blinding = NOTHING_HIDDEN
    figures: Figures | None = None
    verdicts: tuple[Verdict, ...] = ()
    corrected: bool = False
    corrected_after_verdict: bool = False
    rulers: tuple[Ruler, ...] = ()
    annotations: Annotations = field(default_factory=Annotations)
    lapsed: bool = False

    @property
    def verdict(self) -> Verdict | None:
        return self.verdicts[-1] if self.verdicts else None

    @property
    def choice(self) -> str | None:
        return self.verdict.choice if self.verdict else None

    @property
    def unread(self) -> bool:
        """Whether it can be read, now or later, and still lacks a verdict."""
        return self.choice in (None, DEFER) and self.status not in ("failed", "missing")

    @property
    def is_judged(self) -> bool:
        """Whether `figures` are of the result on which the reader settled their verdict."""
        verdict, figures = self.verdict, self.figures
        return bool(verdict and figures and verdict.settled and verdict.shown == figures.shown)

    @property
    def rejected(self) -> bool:
        """Whether the reader found this result, or its scans, to be of no use.

        To reject an outline and say that there is no tumour leaves a volume that stands: zero.
        """
        outline = self.choice == "reject" and self.is_judged and not self.annotations.no_tumour
        return outline or self.choice == "unreadable"

    @property
    def warnings(self) -> dict[str, str]:
        """Sentences, by their codes."""
        found = self.figures.warnings if self.figures else {}
        return found | SCANS_CHANGED if self.lapsed and not self.verdicts else found

    def volume_ml(self, region: str = WHOLE) -> float | None:
        """The volume that stands: with the corrections, and None for a result that is rejected."""
        if self.figures is None or self.rejected:
            return None
        measures = self.figures.regions[region]
        return measures.corrected_ml if self.corrected else measures.volume_ml

    @property
    def dice(self) -> float | None:
        """The Dice of the whole tumour as it stands."""
        if self.figures is None:
            return None
        return self.figures.whole.corrected_dice if self.corrected else self.figures.whole.dice
