"""Work in napari's thread workers, relayed to the GUI thread, and dropped when stale."""

import atexit
import ctypes
import logging
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from napari.qt.threading import FunctionWorker
from qtpy.QtCore import QObject, Qt, QThreadPool, QTimer, Signal

from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.torch_loading import why_torch_failed

Steps = Generator[Any, None, Any]
Report = Callable[[Any], None]
Job = Steps | Callable[[Report], Any]
"""A generator; or a function that calls `report` where that would yield, and lets it raise."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """Work under way, with the share done and the seconds left where they are known."""

    text: str
    share: float | None = None
    seconds_left: float | None = None


class _Cancelled(Exception):
    """Unwinds a job from its `report`."""


@dataclass(eq=False)
class _Job:
    generation: int
    steps: Job
    callbacks: dict[str, Callable[[Any], object]]
    cancelled: threading.Event = field(default_factory=threading.Event)


def once(work: Callable[[], Any]) -> Job:
    """A function that reports nothing, as a job."""
    return lambda _: work()


def soon(callback: Callable[[], object], parent: QObject | None = None, ms: int = 0) -> QTimer:
    """A timer that, each time it is started, calls back after `ms` and the pending events."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(ms)
    timer.timeout.connect(callback)
    return timer


class JobRunner(QObject):
    """Runs one job at a time; starting another cancels it.

    The next starts only once the last has ended, so two never write to the same arrays.
    Callbacks run on the GUI thread, and never for a cancelled job; `ended` tells of those too.
    """

    ended = Signal()
    _reported = Signal(int, str, object)

    def __init__(self) -> None:
        super().__init__()
        self._generation = 0
        self._running: _Job | None = None
        self._waiting: _Job | None = None
        self._reported.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        """Whether a job is still running, be it cancelled."""
        return self._running is not None

    def start(
        self,
        steps: Job,
        *,
        done: Callable[[Any], object],
        failed: Callable[[PbnnError], object],
        step: Callable[[Any], object] = lambda _: None,
    ) -> None:
        """Call `step` with each yield but None, then `done` with the return value, or `failed`."""
        self.cancel()
        self._waiting = _Job(
            self._generation, steps, {"step": step, "done": done, "failed": failed}
        )
        self._start_waiting()

    def cancel(self) -> None:
        self._generation += 1
        self._waiting = None
        if self._running:
            self._running.cancelled.set()

    def _start_waiting(self) -> None:
        if self._running or not self._waiting:
            return
        job = self._running = self._waiting
        self._waiting = None
        pool = cast(QThreadPool, QThreadPool.globalInstance())
        # The pool has a thread a core, so on a small machine a read-out would queue behind a run.
        pool.setMaxThreadCount(max(pool.maxThreadCount(), 6))
        # Registered last so as to run first: Qt's bindings delete their objects at exit too.
        atexit.unregister(_let_workers_end)
        atexit.register(_let_workers_end)
        report = partial(self._report, job.generation)
        FunctionWorker(partial(_run, [job.steps], job.cancelled, report)).start()

    def _report(self, generation: int, kind: str, value: Any) -> None:
        # A method, so that the worker keeps this object alive: a bare signal would not.
        self._reported.emit(generation, kind, value)

    def _deliver(self, generation: int, kind: str, value: Any) -> None:
        job = self._running
        if kind != "step":
            self._running = None
            self._start_waiting()
        if job and generation == self._generation and kind in job.callbacks:
            job.callbacks[kind](value)
        if kind != "step":
            self.ended.emit()


def _run(held: list[Job], cancelled: threading.Event, tell: Callable[[str, Any], None]) -> None:
    """Do a job, which comes in a list so that the worker does not keep it alive."""

    def report(value: Any) -> None:
        if cancelled.is_set() or not threading.main_thread().is_alive():
            raise _Cancelled
        if value is not None:
            tell("step", value)

    _keep_thread_state()
    outcome: tuple[str, Any]
    try:
        report(None)
        outcome = ("done", _do(held.pop(), report))
    except _Cancelled:
        outcome = ("cancelled", None)
    except Exception as error:
        outcome = ("failed", _for_the_user(error))
    tell(*outcome)


def _keep_thread_state() -> None:
    """Have Python's record of this thread outlast the job, as the thread does in Qt's pool.

    pybind11 keeps a pointer to the record of the thread that first imported it (its issue 2888).
    With torch 2.6, a later job on that thread would free the record twice, and end the process.
    """
    ctypes.pythonapi.PyGILState_Ensure()


def _do(job: Job, report: Report) -> Any:
    # napari's own generator worker swallows `RuntimeError`, which includes torch's out-of-memory,
    # and its `quit()` never runs the generator's `finally`. So the loop is ours.
    if callable(job):
        return job(report)
    with closing(job):
        try:
            while True:
                report(next(job))
        except StopIteration as stop:
            return stop.value


def _let_workers_end() -> None:
    """Wait for workers, which stop with the main thread, before Qt's objects are deleted."""
    pool: QThreadPool | None = QThreadPool.globalInstance()
    if pool:
        pool.waitForDone()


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
