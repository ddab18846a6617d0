"""Making a case of layers that are in napari already."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from magicgui.widgets import ComboBox, Container
from napari.layers import Image, Labels, Layer
from qtpy.QtWidgets import QWidget

from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.data.sequences import ROLE_LABELS, spell
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import SUFFIXES, role_of
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import case_from_arrays
from napari_pbnn.io.scan import Scan
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.plugin import SCAN
from napari_pbnn.viewer.widgets.question import Question, plain_label

_DIRECTIONS = {
    "the patient's left": "L",
    "the patient's right": "R",
    "the front (anterior)": "A",
    "the back (posterior)": "P",
    "the top (superior)": "S",
    "the feet (inferior)": "I",
}


class LayerChoice(Question[Callable[[Controller], None]]):
    """Asks which layer is which and, where no header says so, which way their axes run."""

    def __init__(self, layers: Sequence[Layer], parent: QWidget) -> None:
        self._volumes = {
            layer.name: layer
            for layer in layers
            if isinstance(layer, Image | Labels) and len(layer.data.shape) == layer.ndim == 3
        }
        if len(self._volumes) < 3:
            raise PbnnError(
                "A case needs 3-D layers for T1, T1ce, T2 and FLAIR, and napari has "
                f"{len(self._volumes)} besides the open case's. Add them, or open the files."
            )
        super().__init__("Use layers as a case", "Say which layer is which.", "Open", parent)
        self.roles = {}
        for role, label in ROLE_LABELS.items():
            named = [name for name in self._volumes if role_of(name) == role]
            self.roles[role] = ComboBox(
                label=label,
                choices=list(self._volumes),
                value=named[0] if len(named) == 1 else None,
                nullable=True,
                tooltip=f"The layer that holds the {label}.",
            )
        self.axes = [
            ComboBox(
                label=f"Axis {axis} runs towards",
                choices=list(_DIRECTIONS.items()),
                value=None,
                nullable=True,
                tooltip="Layers carry no anatomical directions, and a wrong one mirrors the scan.",
            )
            for axis in range(3)
        ]
        self._form = Container(widgets=[*self.roles.values(), *self.axes])
        self.note = plain_label()
        self.body.addWidget(self._form.native)
        self.body.addWidget(self.note)
        self._form.changed.connect(self._check)
        self._check()

    def answer(self) -> Callable[[Controller], None]:
        return self.open_with

    def open_with(self, controller: Controller) -> None:
        """Open the chosen layers as a case, and hide them behind it."""
        chosen = self._chosen()
        if scans := self._scans():
            roles: dict = {"truth": "none", **scans}
            files = list(dict.fromkeys(scan.files[0] for scan in scans.values()))
            controller.open(files, ReadOptions(**roles, allow_missing=True))
        else:
            arrays = {role: layer.data for role, layer in chosen.items()}
            scale = next(iter(chosen.values())).scale
            controller.open_made(partial(_case, arrays, [axis.value for axis in self.axes], scale))
        for layer in chosen.values():
            layer.visible = False

    def _chosen(self) -> dict[str, Layer]:
        return {role: self._volumes[box.value] for role, box in self.roles.items() if box.value}

    def _scans(self) -> dict[str, Scan]:
        """The chosen layers' files, if every one has its own: their headers are worth more."""
        scans = {
            role: layer.metadata.get(SCAN) or Scan.of_file(Path(layer.source.path or ""))
            for role, layer in self._chosen().items()
        }
        files = [scan.files[0] for scan in scans.values()]
        readable = all(file.name.lower().endswith(SUFFIXES) and file.is_file() for file in files)
        return scans if readable and len(set(scans.values())) == len(scans) else {}

    def _check(self) -> None:
        for axis in self.axes:
            axis.enabled = not self._scans()
        fault = self._fault()
        self.accept_button.setEnabled(not fault)
        absent = [role for role in SEQUENCE_LABELS if role not in self._chosen()]
        self.accept_button.setText(f"Open without {spell(absent)}" if len(absent) == 1 else "Open")
        if fault or self._scans():
            self.note.setText(fault or "The layers' files will be read again, with their headers.")
        else:
            scale = " x ".join(f"{s:g}" for s in next(iter(self._chosen().values())).scale)
            self.note.setText(f"Voxels are taken to be {scale} mm, from the layers' scale.")

    def _fault(self) -> str:
        chosen = self._chosen()
        if len(absent := [role for role in SEQUENCE_LABELS if role not in chosen]) > 1:
            return f"Choose layers for {spell(absent)}."
        if len({layer.name for layer in chosen.values()}) < len(chosen):
            return "One layer is chosen twice."
        if self._scans():
            return ""
        corners = np.vstack([np.zeros(3), np.eye(3)])
        grids = {
            (layer.data.shape, np.round([layer.data_to_world(c) for c in corners], 4).tobytes())
            for layer in chosen.values()
        }
        if len(grids) > 1:
            return "The layers differ in shape, scale or place. Open their files instead."
        codes = {axis.value for axis in self.axes}
        if not all(codes & set(pair) for pair in ("LR", "AP", "SI")):
            return "Say which way each axis runs: one sideways, one front to back, one up or down."
        return ""


def _case(arrays: dict[str, np.ndarray], codes: list[str], scale: np.ndarray) -> Case:
    affine = np.diag([0.0, 0, 0, 1])
    for axis, (towards, sign) in enumerate(nib.orientations.axcodes2ornt(codes)):
        affine[int(towards), axis] = sign * abs(scale[axis])
    sequences = {role: np.asarray(array) for role, array in arrays.items()}
    truth = sequences.pop("truth", None)
    return case_from_arrays("layers", sequences, affine, truth)
