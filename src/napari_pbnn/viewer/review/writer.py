"""Writing to the review's file away from the Qt thread, since a busy disk takes its time."""

from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

from napari_pbnn.viewer.review.state import ReviewState


class Writer(QObject):
    """Does each write in its turn. None is ever dropped, and closing waits for them all."""

    _ended = Signal(object)

    def __init__(self, state: ReviewState) -> None:
        super().__init__()
        self._state, self._thread = state, ThreadPoolExecutor(1)
        self._last: Future[Any] | None = None
        self._then: dict[Future[Any], Callable[[], object]] = {}
        self._ended.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._then)

    def submit(self, write: Callable[[], Any]) -> Future[Any]:
        """Whoever calls this must hear of a failure from the future."""
        self._last = self._thread.submit(write)
        return self._last

    def later(self, write: Callable[[], object], then: Callable[[], object] = lambda: None) -> None:
        """Write, and call `then` on the Qt thread. A refusal is shown to the reader."""
        self._then[future := self.submit(write)] = then
        future.add_done_callback(self._ended.emit)

    def wait(self) -> None:
        """Return once all that was asked for so far is written. Any other thread may call it."""
        futures.wait([self._last] if self._last else [])

    def close(self) -> None:
        self._then.clear()
        self._thread.shutdown()

    def _deliver(self, future: Future[Any]) -> None:
        if then := self._then.pop(future, None):
            self._state.guarded(lambda: (future.result(), then()))()
