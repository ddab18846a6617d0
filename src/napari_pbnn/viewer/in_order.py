"""A reader's acts, done in the order in which they were asked for, though some need a worker."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.jobs import JobRunner, attempted, once


class InOrder(QObject):
    """While one act's work is in a thread, the acts that follow it wait.

    `changed` is emitted whenever `waiting` may have changed.
    """

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._runner = JobRunner()
        self._acts: deque[Callable[[], object]] = deque()
        self._job: tuple[Callable[..., Any], ...] | None = None

    @property
    def waiting(self) -> bool:
        """Whether an act's work has yet to be shown."""
        return self._job is not None

    @property
    def busy(self) -> bool:
        """The same, or a thread whose work was dropped has yet to end."""
        return self.waiting or self._runner.busy

    def do(self, act: Callable[[], object]) -> None:
        """Do it now, or else after all that was asked for before it."""
        if self.waiting:
            self._acts.append(act)
        else:
            act()

    def start(
        self,
        work: Callable[[], Any],
        *,
        done: Callable[[Any], object],
        failed: Callable[[PbnnError], object],
    ) -> None:
        """From within an act, call `work` in a thread and hand its value to `done`.

        `work` must change nothing, since `finish` may call it again.
        """
        assert not self.waiting, "only an act that has its turn may start work"
        self._job = work, done, failed
        ends = {"done": partial(self._end, done), "failed": partial(self._end, failed)}
        self._runner.start(once(work), **ends)
        self.changed.emit()

    def finish(self) -> None:
        """Do all that waits before returning, since the window is closing."""
        while self._job is not None:
            work, done, failed = self._job
            self._runner.cancel()
            value = attempted(work)
            self._end(failed if isinstance(value, PbnnError) else done, value)

    def clear(self) -> None:
        """Drop the work under way, and the acts that wait for it."""
        self._runner.cancel()
        self._acts.clear()
        self._job = None
        self.changed.emit()

    def _end(self, callback: Callable[[Any], object], value: Any) -> None:
        self._job = None
        try:
            callback(value)
        finally:
            while self._acts and not self.waiting:
                self._acts.popleft()()
            self.changed.emit()
