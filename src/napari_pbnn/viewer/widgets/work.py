"""Widgets that show work under way: a thin bar, and a worker with its Cancel button."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QProgressBar

from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.jobs import Job, JobRunner, Progress
from napari_pbnn.viewer.widgets.parts import ACCENT, Column, Text, button

_STEPS = 1000


class ThinBar(QProgressBar):
    """A progress bar that is never animated, since without a GPU each frame slows the work."""

    def __init__(self) -> None:
        super().__init__()
        self.setRange(0, _STEPS)
        self.setTextVisible(False)
        self.setFixedHeight(6)
        self.setStyleSheet(
            "QProgressBar { border: none; background: rgba(128, 128, 128, 70); }"
            f"QProgressBar::chunk {{ background: rgb({ACCENT}); }}"
        )

    def follow(self, progress: Progress | None) -> None:
        """Show how far the work is, or hide the bar if there is none."""
        self.setVisible(progress is not None)
        if progress and (value := round(_STEPS * (progress.share or 0))) != self.value():
            # A bar repaints at once, and with it the canvas, in the midst of an update.
            self.setUpdatesEnabled(False)
            self.setValue(value)
            self.setUpdatesEnabled(True)


def describe(progress: Progress) -> str:
    """Word progress, as in "Sampling on the CPU 40%, about 5 s left"."""
    share = f" {progress.share:.0%}" if progress.share else ""
    return progress.text + share + time_left(progress.seconds_left)


def time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 90:
        return f", about {5 * max(round(seconds / 5), 1)} s left"
    return f", about {round(seconds / 60)} min left"


class WorkStatus(Column):
    """The error of some work, or how far it is, with a button that cancels it."""

    def __init__(self, cancel: Callable[[], object]) -> None:
        super().__init__()
        self.bar, self.status, self.error = ThinBar(), Text("small"), Text("error")
        self.cancel = button("Cancel", "Stop this work.", cancel)
        self.add(self.error, self.bar)
        self.add_row(self.status, self.cancel, wide=self.status)

    def follow(self, progress: Progress | None) -> None:
        self.status.say(describe(progress) if progress else "")
        self.bar.follow(progress if progress and progress.share is not None else None)
        self.cancel.setVisible(progress is not None)


class Work(WorkStatus):
    """Runs one job at a time, and shows each `Progress` or share (a float) that it reports."""

    def __init__(self, *, quiet: bool = False) -> None:
        """`quiet` work is over so soon that showing it would only make the dock jump."""
        super().__init__(self._cancel)
        self.runner, self._quiet = JobRunner(), quiet
        self._stopped: Callable[[], object] | None = None
        self.stop()

    @property
    def busy(self) -> bool:
        return self.runner.busy

    def start(
        self,
        text: str,
        job: Job,
        done: Callable[[Any], object] = lambda _: None,
        *,
        step: Callable[[Any], object] = lambda _: None,
        stopped: Callable[[], object] | None = None,
    ) -> None:
        """Call `step` with the job's other reports, then `done`, or `stopped` if it ends early."""

        def take(value: Any) -> None:
            if isinstance(value, float):
                self._show(Progress(text, round(value, 2)))  # Each repaint costs the work.
            elif isinstance(value, Progress):
                self._show(value)
            else:
                step(value)

        def finish(value: Any) -> None:
            self._stopped = None
            self._show(None)
            done(value)

        self._stopped = stopped
        self.error.say("")
        self._show(Progress(text))
        self.runner.start(job, step=take, done=finish, failed=self.fail)

    def stop(self) -> None:
        """Drop the work, and any error, since what it was for has gone."""
        self.runner.cancel()
        self._stopped = None
        self.error.say("")
        self._show(None)

    def fail(self, error: PbnnError) -> None:
        self._cancel()
        self.error.say(str(error))

    def _cancel(self) -> None:
        stopped = self._stopped
        self.stop()
        if stopped is not None:
            stopped()

    def _show(self, progress: Progress | None) -> None:
        self.follow(None if self._quiet else progress)
