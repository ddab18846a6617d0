"""Everything that the review window shows besides its layers, kept outside any widget."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.queue import Update
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.session import Review
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.viewer.review.calipers import Calipers
from napari_pbnn.viewer.state import Observable
from napari_pbnn.viewer.strokes import LOOK, Stroke


@dataclass(eq=False)
class ReviewState(Observable):
    """The state of one reader's window on one review.

    Attributes
    ----------
    reader_changes
        It rises whenever the reader or their blinding has changed.
    rows, listed
        Every case in the worklist's `order`, and those that pass `search` and the filter `show`.
    queue, queue_error
        What the queue is doing, or None. If it cannot go on, the error says why.
    key, record, opened
        The chosen case, its record, and the result on screen, which is None while there is none.
    newer_result
        Whether the chosen case has a newer result than that on screen.
    region, thresholds
        What the reader has asked for. `opened` follows a moment later.
    updating, strokes
        Whether another view of the open case is on its way, and the clicks that are being applied.
    masks, outlines, edits
        Each region as corrected, all outlines to draw, and a count that rises when they change.
    finding
        The place in `opened.findings` of the one that the keys act on.
    result, diameters
        The result with the corrections and its measures, or None while that is being made; and the
        RANO diameters to draw.
    layout, sequence
        A key of `layouts.LAYOUTS`, and the image that a single pane or the three planes show.
    filled
        Whether the regions are tinted as well as outlined.
    pointed
        Whether the point that the three planes share is marked.
    drag, calipers
        The stroke that is being drawn, and the ruler or diameters that are being dragged.
    notice, error
        The answer to the last key, and what went wrong.
    """

    review: Review
    reader_changes: int = 0
    rows: tuple[CaseRecord, ...] = ()
    listed: tuple[CaseRecord, ...] = ()
    search: str = ""
    show: str = "all"
    order: tuple[str, bool] = ("name", False)
    queue: Update | None = None
    queue_error: str = ""

    key: str | None = None
    loading: bool = False
    opened: Opened | None = None
    newer_result: bool = False
    record: CaseRecord | None = None
    region: str = WHOLE
    thresholds: dict[str, float] = field(default_factory=dict)
    updating: bool = False
    strokes: tuple[Stroke, ...] = ()
    comment: str = ""
    impression: str = ""

    corrections: Corrections = field(default_factory=Corrections)
    masks: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    outlines: dict[Swatch, NDArray[np.bool_]] = field(default_factory=dict)
    edits: int = 0
    finding: int | None = None
    result: Result | None = None
    diameters: tuple[Diameters, ...] = ()

    layout: str = "flair"
    sequence: str = "flair"
    filled: bool = False
    risk_on: bool = False
    truth_on: bool = False
    pointed: bool = False
    tool: str = LOOK
    brush_mm: int = 6
    drag: Stroke | None = None
    calipers: Calipers | None = None

    notice: str = ""
    error: str = ""

    def update_case(self, **change: Any) -> None:
        """`update`, with the chosen case's record made anew for the panels and the worklist."""
        coming, record = vars(self) | change, None
        if key := coming["key"]:
            record = self.review.record(key, on_screen=coming["opened"])
            for name in ("rows", "listed"):
                change[name] = tuple(record if row.key == key else row for row in coming[name])
        self.update(record=record, **change)

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """The region on screen, as corrected."""
        return self.masks.get(self.opened.region) if self.opened else None

    @property
    def changing(self) -> bool:
        """Whether the outline on screen is about to be replaced."""
        return self.updating or bool(self.strokes)

    @property
    def current_finding(self) -> Finding | None:
        if self.opened is None or self.finding is None:
            return None
        return self.opened.findings[self.finding]

    def fail(self, error: PbnnError) -> None:
        self.update(error=str(error), notice="")

    def guarded(self, act: Callable[..., object]) -> Callable[..., None]:
        """`act`, with a refusal, as from a full disk, shown to the reader."""

        def call(*arguments: Any) -> None:
            try:
                act(*arguments)
            except PbnnError as error:
                self.fail(error)

        return call

    def perform(self, act: Callable[[], object]) -> None:
        """Do what the reader asked for, in place of the answer to their last request."""
        self.update(notice="", error="")
        self.guarded(act)()
