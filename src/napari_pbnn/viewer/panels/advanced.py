"""Model, method, seed and device: what a reader need not see."""

import sys
from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, PushButton, SpinBox

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import read_card
from napari_pbnn.models.shipped import find_model, shipped_models
from napari_pbnn.runs.settings import METHODS
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.dialogs import Dialogs
from napari_pbnn.viewer.panels.panel import Panel
from napari_pbnn.viewer.widgets.fields import form, offer
from napari_pbnn.viewer.widgets.parts import tooltip

# Asking torch which of these exist would import it. A run names one that is absent.
_DEVICES = ("auto", "cpu", "mps" if sys.platform == "darwin" else "cuda")
_LARGEST_IN_A_SPIN_BOX = 2**31 - 1


class AdvancedPanel(Panel):
    def __init__(self, controller: Controller, dialogs: Dialogs) -> None:
        super().__init__(controller)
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
            methods = read_card(find_model(model)).methods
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
