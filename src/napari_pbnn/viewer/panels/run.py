"""Starting, following and cancelling a run."""

from pathlib import Path

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QLabel

from napari_pbnn.runs.settings import MAX_SAMPLES
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.panels.panel import Panel
from napari_pbnn.viewer.state import Request, is_model_of
from napari_pbnn.viewer.tasks import device_label
from napari_pbnn.viewer.widgets.parts import Text, button, spin_box
from napari_pbnn.viewer.widgets.progress import ThinBar, describe


class RunPanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.samples = spin_box(
            "How many sets of weights to draw. Raising it adds only the missing samples.",
            1,
            MAX_SAMPLES,
            self.state.request.settings.samples,
        )
        self.samples.setSingleStep(10)
        self.samples.valueChanged.connect(lambda count: controller.configure(samples=count))
        self.start = button(
            "Sample", "Run the model. The slice on screen comes first.", controller.sample
        )
        self.cancel = button("Cancel", "Stop. A run can be continued later.", controller.cancel)
        self.bar, self.status = ThinBar(), Text("small")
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
        self.bar.follow(progress)
        if progress is not None:
            self.start.setEnabled(False)
            self.status.say(describe(progress))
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
        chosen = Path(state.request.model).stem
        if (result := state.result) is None:
            self.status.say(f"Model: {chosen}" * (state.request.model != Request().model))
            return
        if result.imported:
            self.status.say(f"Predictions from {result.model.name}")
            return
        settings = result.settings
        earlier = chosen == result.model.name and not is_model_of(result, state.request.model)
        facts = [
            f"{settings.samples} sample{'s' * (settings.samples > 1)} on "
            f"{device_label(result.device)}",
            f"model {result.model.name}" + " (other weights than it has now)" * earlier,
            f"seed {settings.seed}",
            *([settings.method] if settings.method != "posterior" else []),
            *(["exact"] if settings.exact else []),
        ]
        coming = f". Next model: {chosen}" * (chosen != result.model.name)
        self.status.say(("" if state.final else "Unfinished: ") + ", ".join(facts) + coming)
