"""A worker with its progress, its error and a button that cancels it."""

from collections.abc import Callable
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.jobs import Job, JobRunner, Progress
from napari_pbnn.viewer.widgets.parts import Column, Text, button
from napari_pbnn.viewer.widgets.progress import ThinBar, describe


class Work(Column):
    """Runs one job at a time. A `Progress` that it reports is shown, and so is a float, a share."""

    def __init__(self, *, quiet: bool = False) -> None:
        """`quiet` work is over so soon that showing it would only make the dock jump."""
        super().__init__()
        self.lane, self._quiet = JobRunner(), quiet
        self._stopped: Callable[[], object] | None = None
        self.bar, self.status, self.error = ThinBar(), Text("small"), Text("error")
        self.cancel = button("Cancel", "Stop this work.", self._cancel)
        self.add(self.error, self.bar)
        self.add_row(self.status, self.cancel, wide=self.status)
        self.stop()

    @property
    def busy(self) -> bool:
        return self.lane.busy

    def start(
        self,
        text: str,
        job: Job,
        done: Callable[[Any], object] = lambda _: None,
        *,
        step: Callable[[Any], object] = lambda _: None,
        stopped: Callable[[], object] | None = None,
    ) -> None:
        """Call `step` with what else it reports, then `done`; or `stopped`, if it is cancelled by
        the user or fails."""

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
        self.lane.start(job, step=take, done=finish, failed=self.fail)

    def stop(self) -> None:
        """Drop the work, and any error, since what it was for has gone."""
        self.lane.cancel()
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
        progress = None if self._quiet else progress
        self.status.say(describe(progress) if progress else "")
        self.bar.follow(progress if progress and progress.share is not None else None)
        self.cancel.setVisible(progress is not None)
