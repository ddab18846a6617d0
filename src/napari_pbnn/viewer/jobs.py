"""Slow work in threads, whose reports are relayed to the GUI thread and dropped when stale."""

import gc
import logging
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.torch_loading import why_torch_failed

Steps = Generator[Any, None, Any]
Report = Callable[[Any], None]
Job = Steps | Callable[[Report], Any]
"""A generator, or a function that calls `report` where a generator would yield."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """Work under way, with the share done and the seconds left where they are known."""

    text: str
    share: float | None = None
    seconds_left: float | None = None


class _Cancelled(Exception):
    """Raised by `report`, to unwind a job that is no longer wanted."""


def favour_the_window() -> None:
    """Shorten the two waits that Python itself imposes on the GUI thread, for this process."""
    # A frame gives up the interpreter at every OpenGL call, and waits this long to get it back.
    sys.setswitchinterval(min(sys.getswitchinterval(), 0.0002))
    # A full collection stops every thread for 0.3 s, and importing or adding layers sets off many.
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, 1000))


def once(work: Callable[[], Any]) -> Job:
    """Make a job of a function that reports nothing."""
    return lambda _: work()


def attempted(work: Callable[[], Any]) -> Any:
    """Work in this thread. Give the value, or the error that a job would have failed with."""
    try:
        return work()
    except Exception as error:
        return _for_the_user(error)


def soon(callback: Callable[[], object], parent: QObject | None = None, ms: int = 0) -> QTimer:
    """Make a timer that, each time it is started, calls back after `ms` and the pending events."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(ms)
    timer.timeout.connect(callback)
    return timer


def after_frame(callback: Callable[[], object], ms: int) -> None:
    """Call back once a frame that a timer asks for within `ms` has been drawn."""
    # Qt draws at the start of the event loop's next turn, before that turn's timers.
    QTimer.singleShot(ms, lambda: QTimer.singleShot(0, callback))


class JobRunner(QObject):
    """Runs one job at a time. Starting another cancels it.

    The next job starts only once the last has ended, so two never write to the same arrays.
    Callbacks run on the GUI thread, and never for a cancelled job. `ended` is emitted for all jobs.

    Each job has a Python thread of its own. napari's generator worker would swallow `RuntimeError`,
    which includes torch's lack of memory. Qt's pool reuses threads, which can crash a torch that
    was first imported in one (pybind11's issue 2888).
    """

    ended = Signal()
    _reported = Signal(int, str, object)

    def __init__(self) -> None:
        super().__init__()
        self._generation = 0
        self._thread: threading.Thread | None = None
        self._waiting: Job | None = None
        self._callbacks: dict[str, Callable[[Any], object]] = {}
        self._reported.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        """Whether a job is still running, even one that has been cancelled."""
        return self._thread is not None

    def start(
        self,
        job: Job,
        *,
        done: Callable[[Any], object],
        failed: Callable[[PbnnError], object],
        step: Callable[[Any], object] = lambda _: None,
    ) -> None:
        """Call `step` with each report but None, then `done` with the return value, or `failed`."""
        self.cancel()
        self._waiting, self._callbacks = job, {"step": step, "done": done, "failed": failed}
        self._start_waiting()

    def cancel(self) -> None:
        self._generation += 1
        self._waiting, self._callbacks = None, {}

    def _start_waiting(self) -> None:
        if self._waiting is not None and not self.busy:
            job, self._waiting = self._waiting, None
            self._thread = threading.Thread(target=self._run, args=(job, self._generation))
            self._thread.start()

    def _run(self, job: Job, generation: int) -> None:
        def report(value: Any) -> None:
            # Python waits for this thread as the program ends, so it must notice that too.
            if generation != self._generation or not threading.main_thread().is_alive():
                raise _Cancelled
            if value is not None:
                self._reported.emit(generation, "step", value)

        try:
            report(None)
            self._reported.emit(generation, "done", _do(job, report))
        except _Cancelled:
            self._reported.emit(generation, "cancelled", None)
        except Exception as error:
            self._reported.emit(generation, "failed", _for_the_user(error))

    def _deliver(self, generation: int, kind: str, value: Any) -> None:
        callback = self._callbacks.get(kind) if generation == self._generation else None
        if kind != "step" and self._thread is not None:
            self._thread.join()
            self._thread = None
            if generation == self._generation:
                self._callbacks = {}
            self._start_waiting()
        if callback is not None:
            callback(value)
        if kind != "step":
            self.ended.emit()


def _do(job: Job, report: Report) -> Any:
    if callable(job):
        return job(report)
    with closing(job):
        try:
            while True:
                report(next(job))
        except StopIteration as stop:
            return stop.value


def _for_the_user(error: Exception) -> PbnnError:
    if isinstance(error, PbnnError):
        # Tracebacks hold frames, and frames hold volumes.
        error.__cause__ = error.__context__ = None
        return error.with_traceback(None)
    if is_out_of_memory(error):
        return PbnnError("Out of memory. Close other programs or choose another device, and retry.")
    if cause := why_torch_failed(error):
        return PbnnError(cause)
    _log.debug("A worker failed", exc_info=error)
    return PbnnError(f"Unexpected {type(error).__name__}: {error}")
