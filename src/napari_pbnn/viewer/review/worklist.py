"""The worklist as the reader has sorted and filtered it, and the queue that fills it."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from qtpy.QtWidgets import QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.roles import assign
from napari_pbnn.io.source import CaseSource, UnsettledRoles
from napari_pbnn.review.child_process import ChildProcess
from napari_pbnn.review.queue import Queue, Update
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.session import Review
from napari_pbnn.review.worklist import filtered, ordered
from napari_pbnn.sampling.starting import sampler_for
from napari_pbnn.viewer.jobs import JobRunner, Steps, once
from napari_pbnn.viewer.opening.roles import RolesDialog
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.writer import Writer

_PATIENCE_S = {True: 15.0, False: 1.0}  # How long to look, by whether the last case was cached.


class WorklistController:
    """Calls `changed` with each case that gets a result or fails, and `replaced` for new files."""

    def __init__(
        self,
        state: ReviewState,
        writer: Writer,
        device: str,
        changed: Callable[[str], object],
        replaced: Callable[[str], object],
    ) -> None:
        self._state, self._writer, self._device = state, writer, device
        self._changed, self._replaced = changed, replaced
        self.runners = self.working, self.scanning, self.gathering = [JobRunner() for _ in range(3)]
        self._again = False
        self.begin()

    def begin(self) -> None:
        """Take up the window's review, which may be new."""
        review = self._state.review
        for runner in self.runners:
            runner.cancel()
        self._inputs = {key: review.inputs(key) for key in review.present()}
        self.queue = Queue(review, sampler_for(review.run, self._device))
        self._state.update(queue=None, order=(review.sortable[0], False), show="all")
        self.refresh()

    def gather(self, then: Callable[[], object]) -> None:
        """Rank what the cache has ready, as after a night of `predict --cache`; call `then`.

        The list is sorted only if the reader has not opened a case meanwhile.
        """
        state = self._state

        def done(_: object) -> None:
            if state.key is None:
                self.sort(*state.order)
            then()

        def failed(error: PbnnError) -> None:
            state.guarded(then)()
            state.fail(error)

        steps = _look_up(state.review, lambda: state.key is None)
        self.gathering.start(steps, done=state.guarded(done), failed=failed)

    def work(self) -> None:
        """Start the queue, unless it is running."""
        # A queue that seems to run may have just looked at its last case.
        self._again = self._state.queue is not None
        if not self._again:
            self._state.update(queue=Update("", False, "Starting", 0, None, None), queue_error="")
            steps = _work(self.queue, lambda: self._state.loading)
            self.working.start(
                steps, step=self._take, done=self._on_idle, failed=self._on_queue_error
            )

    def refresh(self) -> None:
        state, review = self._state, self._state.review
        rows = tuple(review.rows())
        passing = {row.key for row in filtered(rows, state.search, state.show)}
        # The open case stays, so that a verdict does not pull the row from under the reader.
        listed = tuple(row for row in rows if row.key in passing or row.key == state.key)
        self._writer.later(partial(review.note_listed, rows))
        state.update_case(rows=rows, listed=listed)

    @property
    def order_is_stale(self) -> bool:
        """Whether the list was sorted by trust, and newer results would sort it otherwise."""
        rows = self._state.rows
        return self._state.order == ("trust", False) and tuple(ordered(rows, "trust")) != rows

    def filter(self, **choice: str) -> None:
        """By `search` or `show`."""
        self._state.update(**choice)
        self.refresh()

    def may_show(self, name: str) -> bool:
        """Whether a filter gives away nothing that is hidden."""
        return not (self._state.review.blinding.uncertainty and name == "needs review")

    def sort(self, by: str, descending: bool = False) -> None:
        if by in self._state.review.sortable:
            self._state.review.sort(by, descending)
            self._state.update(order=(by, descending))
            self.refresh()

    def rescan(self) -> None:
        """Look for cases that were added, and for another window's work; then sort again."""
        state, before = self._state, len(self._state.rows)

        def done(_: object) -> None:
            self.sort(*state.order)
            state.update(notice=f"Sorted again; {max(len(state.rows) - before, 0)} new.")
            for key in state.review.present():
                inputs = state.review.inputs(key)
                if self._inputs.setdefault(key, inputs) != inputs:
                    self._inputs[key] = inputs
                    state.guarded(self._replaced)(key)
            self.work()

        self.scanning.start(once(state.review.rescan), done=done, failed=state.fail)

    def confirm_roles(self, parent: QWidget) -> None:
        """Ask which DICOM series is which, remember that for the protocol, and look again."""
        state = self._state
        assert state.key is not None
        key, source = state.key, state.review.member(state.key).source
        assert isinstance(source, CaseSource)

        def settle(asked: CaseSource, failed: Callable[[PbnnError], object]) -> None:
            done = state.guarded(lambda _: self.rescan())
            self.scanning.start(once(lambda: assign(asked)), done=done, failed=failed)

        def ask(error: PbnnError) -> None:
            if state.key != key:  # The reader has moved on.
                return
            if not isinstance(error, UnsettledRoles) or error.protocol is None:
                state.fail(error)
                return
            dialog = RolesDialog(error, error.source or source, parent)
            dialog.remember.hide()  # The queue learns the answer only in that way.
            if answer := dialog.ask():
                settle(replace(source, options=answer), state.fail)

        settle(source, ask)

    def _take(self, update: Update) -> None:
        self._state.update(queue=replace(update, changed=False))
        if update.changed:
            self.refresh()
            self._changed(update.key)

    def _on_idle(self, _: object) -> None:
        if self._again:
            self._state.queue = None
            self.work()
        else:
            self._state.update(queue=None)
            self.refresh()

    def _on_queue_error(self, error: PbnnError) -> None:
        self._state.update(queue=None, queue_error=f"Sampling has stopped; F5 tries again. {error}")


def _work(queue: Queue, opening: Callable[[], bool]) -> Steps:
    """Run the queue in a process of its own. It leaves the cores to a case that is opening."""
    with ChildProcess() as child, closing(queue.run(child)) as steps:
        for update in steps:
            yield update
            while opening():
                time.sleep(0.02)
                yield None


def _look_up(review: Review, wanted: Callable[[], bool]) -> Steps:
    began = time.monotonic()
    for key in [key for key in review.present() if review.status(key) == "waiting"]:
        cached = None
        with suppress(PbnnError, OSError):  # The queue will meet the fault too, and record it.
            if cached := review.pipeline.look_up(review.member(key)):
                review.note_result(key, cached)
        if not wanted() or time.monotonic() - began > _PATIENCE_S[cached is not None]:
            return
        yield None


def needs_roles(row: CaseRecord | None) -> bool:
    """Whether the case failed because its DICOM series must be confirmed, as its cause says."""
    return row is not None and row.status == "failed" and "--confirm-roles" in row.cause
