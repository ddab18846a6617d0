"""Starting, following and cancelling a run."""

from pathlib import Path

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QLabel, QProgressBar, QSpinBox

from napari_pbnn.results.settings import MAX_SAMPLES
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.panels.parts import Panel, Text, button, tooltip
from napari_pbnn.viewer.state import is_model_of
from napari_pbnn.viewer.tasks import device_label

_STEPS = 1000


class RunPanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.samples = QSpinBox()
        self.samples.setRange(1, MAX_SAMPLES)
        self.samples.setSingleStep(10)
        self.samples.setToolTip(
            tooltip("How many sets of weights to draw. Raising it adds only the missing samples.")
        )
        self.samples.valueChanged.connect(lambda count: controller.configure(samples=count))
        self.start = button(
            "Sample", "Run the model. The slice on screen comes first.", controller.sample
        )
        self.cancel = button("Cancel", "Stop. A run can be continued later.", controller.cancel)
        self.bar = QProgressBar()
        self.bar.setRange(0, _STEPS)  # Never animated: without a GPU each frame costs the run dear.
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        self.bar.setStyleSheet(
            "QProgressBar { border: none; background: rgba(128, 128, 128, 70); }"
            "QProgressBar::chunk { background: rgb(0, 158, 200); }"
        )
        self.status = Text("small")
        row = self.add_row(QLabel("Samples"), self.samples, self.start, self.cancel)
        row.setStretchFactor(self.start, 1)
        row.setStretchFactor(self.cancel, 1)
        self.add(self.bar, self.status)
        self.state.watch(self._show_count, "request")
        self.state.watch(
            self._show, "maps", "request", "result_request", "opening", "sampling", "saving"
        )

    def _show_count(self) -> None:
        if self.samples.value() != self.state.request.settings.samples:
            with QSignalBlocker(self.samples):
                self.samples.setValue(self.state.request.settings.samples)

    def _show(self) -> None:
        state = self.state
        progress = state.opening or state.sampling or state.saving
        stoppable = bool(state.opening or state.sampling)
        self.cancel.setVisible(stoppable)
        self.start.setVisible(not stoppable)
        self.bar.setVisible(progress is not None)
        if progress is not None:
            self.start.setEnabled(False)
            # A bar repaints at once, and with it the canvas, in the midst of an update.
            self.bar.setUpdatesEnabled(False)
            self.bar.setValue(round(_STEPS * (progress.share or 0)))
            self.bar.setUpdatesEnabled(True)
            self.status.say(progress.text + time_left(progress.seconds_left))
            return
        more = state.samples_to_add
        if state.result is not None and state.result.imported:
            self.start.setText("Sample our model")
        elif more is None:
            self.start.setText("Sample" if state.result is None else "Sample afresh")
        elif not state.final:
            self.start.setText("Continue")
        else:
            self.start.setText(f"Add {more} sample{'s' * (more > 1)}" if more else "Sampled")
        self.start.setEnabled(state.case is not None and not (more == 0 and state.final))
        if (result := state.result) is None:
            self.status.say("")
            return
        if result.imported:
            self.status.say(f"Predictions from {result.model.name}")
            return
        settings = result.settings
        earlier = Path(state.request.model).stem == result.model.name and not is_model_of(
            result, state.request.model
        )
        facts = [
            f"{settings.samples} sample{'s' * (settings.samples > 1)} on "
            f"{device_label(result.device)}",
            f"model {result.model.name}" + " (other weights than it has now)" * earlier,
            f"seed {settings.seed}",
            *([settings.method] if settings.method != "posterior" else []),
            *(["exact"] if settings.exact else []),
        ]
        self.status.say(("" if state.final else "Unfinished: ") + ", ".join(facts))


def time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 90:
        return f", about {5 * max(round(seconds / 5), 1)} s left"
    return f", about {round(seconds / 60)} min left"
