"""A worker with its progress, its error and a button that cancels it."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.jobs import Lane, Steps
from napari_pbnn.viewer.panels.parts import Text, button, column


class Work(QWidget):
    """Runs one generator at a time. One that yields a float reports the share that is done."""

    def __init__(self, *, quiet: bool = False) -> None:
        """`quiet` work is over so soon that showing it would only make the dock jump."""
        super().__init__()
        self._lane, self._quiet = Lane(), quiet
        self._stopped: Callable[[], object] | None = None
        self.status, self.error = Text("small"), Text("error")
        self.cancel = button("Cancel", "Stop this work.", self._cancel)
        row = QHBoxLayout()
        row.addWidget(self.status, 1)
        row.addWidget(self.cancel)
        layout = column(self)
        layout.addWidget(self.error)
        layout.addLayout(row)
        self.stop()

    @property
    def busy(self) -> bool:
        return self._lane.busy

    def start(
        self,
        text: str,
        steps: Steps,
        done: Callable[[Any], object] = lambda _: None,
        *,
        step: Callable[[Any], object] = lambda _: None,
        stopped: Callable[[], object] | None = None,
    ) -> None:
        """Call `step` with what else it yields, then `done`; or `stopped`, if it is cancelled by
        the user or fails."""

        def take(value: Any) -> None:
            if isinstance(value, float):
                self._say(f"{text} {value:.0%}")
            else:
                step(value)

        def finish(value: Any) -> None:
            self._say("")
            done(value)

        self._stopped = stopped
        self.error.say("")
        self._say(text)
        self._lane.start(_thinned(steps), step=take, done=finish, failed=self.fail)

    def stop(self) -> None:
        """Drop the work, and any error, since what it was for has gone."""
        self._lane.cancel()
        self._stopped = None
        self.error.say("")
        self._say("")

    def fail(self, error: PbnnError) -> None:
        self._cancel()
        self.error.say(str(error))

    def _cancel(self) -> None:
        stopped = self._stopped
        self.stop()
        if stopped is not None:
            stopped()

    def _say(self, text: str) -> None:
        self.status.say("" if self._quiet else text)
        self.cancel.setVisible(bool(text) and not self._quiet)


def _thinned(steps: Steps) -> Steps:
    """Pass on a share only when its percentage has changed: each repaint costs the run."""
    shown = -1
    try:
        while True:
            value = next(steps)
            if isinstance(value, float):
                percent, before = int(100 * value), shown
                shown, value = percent, (value if percent != before else None)
            yield value
    except StopIteration as stop:
        return stop.value
    finally:
        steps.close()
