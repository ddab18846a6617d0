"""The panels that choose a run, start it, follow it and cancel it."""

import sys
from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, PushButton, SpinBox
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QLabel

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model_file import shipped_models
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import MAX_SAMPLES, METHODS
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.dialogs import Dialogs
from napari_pbnn.viewer.state import is_model_of
from napari_pbnn.viewer.tasks import device_label
from napari_pbnn.viewer.widgets.fields import form, offer
from napari_pbnn.viewer.widgets.parts import Column, Text, button, spin_box, tooltip
from napari_pbnn.viewer.widgets.work import ThinBar, describe

# Asking torch which of these exist would import it. A run says so if the device is absent.
_DEVICES = ("auto", "cpu", "mps" if sys.platform == "darwin" else "cuda")
_LARGEST_IN_A_SPIN_BOX = 2**31 - 1


class RunPanel(Column):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.state = controller.state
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
        elif not state.sampled:
            self.start.setText("Continue")
        else:
            self.start.setText(f"Add {more} sample{'s' * (more > 1)}" if more else "Sampled")
        has_scans = state.case is not None and state.case.has_images
        self.start.setEnabled(has_scans and not (more == 0 and state.sampled))
        chosen = state.request.model_name
        if (result := state.result) is None:
            self.status.say(f"Model: {chosen}" * (state.request.model != Run.model))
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
        self.status.say(("" if state.sampled else "Unfinished: ") + ", ".join(facts) + coming)


class AdvancedPanel(Column):
    """Model, method, seed and device, which a reader need not see."""

    def __init__(self, controller: Controller, dialogs: Dialogs) -> None:
        super().__init__()
        self.state = controller.state
        self.model = ComboBox(label="Model", tooltip="A shipped model, or a file of your own.")
        self.model_file = PushButton(
            text="Use a model file…",
            tooltip="A .safetensors file from train, import or bayesianize.",
        )
        methods = [f"{name}: {meaning}." for name, meaning in METHODS.items()]
        self.method = ComboBox(
            label="Method",
            tooltip=tooltip("\n".join(("auto: the one that the model was made for.", *methods))),
        )
        self.seed = SpinBox(
            label="Seed",
            max=_LARGEST_IN_A_SPIN_BOX,
            step=1,
            tooltip="The same seed gives the same samples.",
        )
        self.device = ComboBox(label="Device", tooltip="auto takes a GPU where there is one.")
        self.exact = CheckBox(
            text="Exact (slower)",
            tooltip=tooltip(
                "Give every brain voxel every sample, in float32, not only those that vary."
            ),
        )
        self._form = form(
            self.model, self.model_file, self.method, self.seed, self.device, self.exact
        )
        self.add(self._form.native)
        self.state.watch(self._show, "request", "device")
        self.model.changed.connect(lambda model: controller.configure(model=model))
        self.model_file.changed.connect(lambda: dialogs.choose_model())
        self.method.changed.connect(lambda method: controller.configure(method=method))
        self.seed.changed.connect(lambda seed: controller.configure(seed=seed))
        self.exact.changed.connect(lambda exact: controller.configure(exact=exact))
        self.device.changed.connect(lambda device: self.state.update(device=device))

    def _show(self) -> None:
        model, settings = self.state.request.model, self.state.request.settings
        try:
            methods = Run(model=model).card.methods
        except PbnnError:  # A run will say what is wrong with it.
            methods = ()
        for box, choices, value in (
            (self.model, shipped_models(), model),
            (self.method, ("auto", *methods), settings.method),
            (self.device, _DEVICES, self.state.device),
        ):
            offer(
                box, [(Path(each).name, each) for each in dict.fromkeys((*choices, value))], value
            )
        with self.seed.changed.blocked(), self.exact.changed.blocked():
            self.seed.value = min(settings.seed, _LARGEST_IN_A_SPIN_BOX)
            self.exact.value = settings.exact
