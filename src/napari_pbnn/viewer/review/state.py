"""Everything that the review window shows besides its layers, kept outside any widget."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.queue import Update
from napari_pbnn.review.session import Review
from napari_pbnn.review.verdicts import Verdict
from napari_pbnn.review.worklist import Row
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.viewer.review.strokes import LOOK, Stroke
from napari_pbnn.viewer.watched import Watched


@dataclass(eq=False)
class ReviewState(Watched):
    """One reader at one review.

    Attributes
    ----------
    review_changes
        Rises whenever the reader or their blinding has changed.
    rows, listed
        Every case in the standing `order`, and those that pass `search` and the filter `show`.
    queue, standstill
        What the queue is doing, or None; and why it cannot go on, if it cannot.
    key, opened
        The chosen case, and what is on screen of it: None while it loads, or has no result.
    fresher
        Whether the chosen case has a newer result than that on screen.
    mask, edits
        The prediction as corrected, and a count that rises whenever that is replaced.
    finding
        The place in `opened.findings` of the one that the keys act on.
    layout
        A sequence's name, or one of `layouts.FOUR` and `layouts.FIGURE`.
    pointed
        Whether the point that the three planes share is marked.
    drag, rulers
        The brush stroke or measurement under way, and the finished measurements.
    notice, error
        The answer to the last key, and what went wrong.
    """

    review: Review
    review_changes: int = 0
    rows: tuple[Row, ...] = ()
    listed: tuple[Row, ...] = ()
    search: str = ""
    show: str = "all"
    order: tuple[str, bool] = ("name", False)
    order_is_stale: bool = False
    queue: Update | None = None
    standstill: str = ""

    key: str | None = None
    loading: bool = False
    opened: Opened | None = None
    fresher: bool = False
    threshold: float = 0.5
    verdict: Verdict | None = None
    comment: str = ""

    corrections: Corrections = field(default_factory=Corrections)
    mask: NDArray[np.bool_] | None = None
    edits: int = 0
    finding: int | None = None

    layout: str = "flair"
    doubt_on: bool = False
    truth_on: bool = False
    pointed: bool = False
    tool: str = LOOK
    brush_mm: int = 6
    drag: Stroke | None = None
    rulers: tuple[Stroke, ...] = ()

    notice: str = ""
    error: str = ""

    @property
    def row(self) -> Row | None:
        return next((row for row in self.rows if row.key == self.key), None)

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
