"""The worklist as the reader has sorted and filtered it, and the queue that fills it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.deferred import sampler_for
from napari_pbnn.review.queue import Queue, Update
from napari_pbnn.review.session import Review
from napari_pbnn.review.worklist import filtered
from napari_pbnn.viewer.jobs import JobRunner, Steps, once
from napari_pbnn.viewer.review.state import ReviewState

_TELLING_FILTERS = ("needs review",)
_PATIENCE_S = {True: 15.0, False: 1.0}  # by whether the cache had the last case


class Listing:
    """Calls `changed` with each case that gets a result or fails, and `replaced` for new files."""

    def __init__(
        self,
        sitting: ReviewState,
        device: str,
        changed: Callable[[str], object],
        replaced: Callable[[str], object],
    ) -> None:
        self._sitting, self._device = sitting, device
        self._changed, self._replaced = changed, replaced
        self.lanes = self.working, self.scanning, self.gathering = (
            JobRunner(),
            JobRunner(),
            JobRunner(),
        )
        self._again = False
        self.begin()
        sitting.watch(self._on_edit, "edits")

    def begin(self) -> None:
        """Take up the sitting's review, which may be new."""
        review = self._sitting.review
        for lane in self.lanes:
            lane.cancel()
        self._inputs = {key: review.inputs(key) for key in review.present()}
        self.queue = Queue(review, sampler_for(review.run, self._device))
        self._sitting.update(queue=None, order=(review.sortable[0], False), show="all")
        self.refresh()

    def gather(self, then: Callable[[], object]) -> None:
        """Rank what the cache has ready, as after a night of `predict --cache`; call `then`.

        The list is sorted only if the reader has not opened a case meanwhile.
        """
        sitting = self._sitting

        def done(_: object) -> None:
            if sitting.key is None:
                self.sort(*sitting.order)
            then()

        def failed(error: PbnnError) -> None:
            sitting.guarded(then)()
            sitting.fail(error)

        steps = _look_up(sitting.review, lambda: sitting.key is None)
        self.gathering.start(steps, done=sitting.guarded(done), failed=failed)

    def work(self) -> None:
        """Start the queue, unless it is running."""
        # A queue that seems to run may have just looked at its last case.
        self._again = self._sitting.queue is not None
        if not self._again:
            self._sitting.update(queue=Update("", False, "Starting", 0, None, None), standstill="")
            self.working.start(
                self.queue.run(), step=self._take, done=self._on_idle, failed=self._on_standstill
            )

    def refresh(self) -> None:
        sitting, review = self._sitting, self._sitting.review
        rows = tuple(review.rows())
        passing = {row.key for row in filtered(rows, sitting.search, sitting.show)}
        # The open case stays, so that a verdict does not pull the row from under the reader.
        listed = tuple(row for row in rows if row.key in passing or row.key == sitting.key)
        sitting.update(rows=rows, listed=listed, order_is_stale=review.order_is_stale)

    def filter(self, **choice: str) -> None:
        """By `search` or `show`."""
        self._sitting.update(**choice)
        self.refresh()

    def may_show(self, name: str) -> bool:
        """Whether a filter gives away nothing that is hidden."""
        return not (self._sitting.review.blinding.uncertainty and name in _TELLING_FILTERS)

    def sort(self, by: str, descending: bool = False) -> None:
        if by in self._sitting.review.sortable:
            self._sitting.review.sort(by, descending)
            self._sitting.update(order=(by, descending))
            self.refresh()

    def rescan(self) -> None:
        """Look for cases that were added, and for another window's work; then sort again."""
        sitting, before = self._sitting, len(self._sitting.rows)

        def done(_: object) -> None:
            self.sort(*sitting.order)
            sitting.update(notice=f"Sorted again; {max(len(sitting.rows) - before, 0)} new.")
            for key in sitting.review.present():
                inputs = sitting.review.inputs(key)
                if self._inputs.setdefault(key, inputs) != inputs:
                    self._inputs[key] = inputs
                    sitting.guarded(self._replaced)(key)
            self.work()

        self.scanning.start(once(sitting.review.rescan), done=done, failed=sitting.fail)

    def _take(self, update: Update) -> None:
        self._sitting.update(queue=replace(update, changed=False))
        if update.changed:
            self.refresh()
            self._changed(update.key)

    def _on_idle(self, _: object) -> None:
        if self._again:
            self._sitting.queue = None
            self.work()
        else:
            self._sitting.update(queue=None)
            self.refresh()

    def _on_edit(self) -> None:
        if (row := self._sitting.row) and row.corrected != bool(self._sitting.corrections):
            self.refresh()

    def _on_standstill(self, error: PbnnError) -> None:
        self._sitting.update(
            queue=None, standstill=f"Sampling has stopped; F5 tries again. {error}"
        )


def _look_up(review: Review, wanted: Callable[[], bool]) -> Steps:
    began = time.monotonic()
    for key in [key for key in review.present() if review.status(key) == "waiting"]:
        taken = None
        with suppress(PbnnError, OSError):  # The queue will meet the fault too, and record it.
            if taken := review.intake.look_up(review.member(key)):
                review.note_result(key, taken)
        if not wanted() or time.monotonic() - began > _PATIENCE_S[taken is not None]:
            return
        yield None
