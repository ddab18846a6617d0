"""Choosing or drawing the area that is to be explained."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from numpy.typing import NDArray
from qtpy.QtCore import QSignalBlocker

from napari_pbnn.errors import PbnnError
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.review.opened import Opened
from napari_pbnn.runs.explanation import MARGIN_MM, around_tumour
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.viewer.dock import Dock
from napari_pbnn.viewer.errors import overlays
from napari_pbnn.viewer.errors.controller import AnalysisController
from napari_pbnn.viewer.jobs import once, soon
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice
from napari_pbnn.viewer.widgets.work import Work

AREA = "area"
_DRAWN = "Drawn by hand"
_MOST_ERRORS = 20

Option = tuple[str, Callable[[], NDArray], tuple[int, ...] | None]
"""An area's name, what makes its mask, and the voxel to go to."""


class AreaChoice(Column):
    """Keeps the overlay `AREA`, and calls `changed` whenever that changes or is about to.

    Attributes
    ----------
    name
        What the area is, in words.
    """

    def __init__(
        self, controller: AnalysisController, main: Dock, changed: Callable[[], object]
    ) -> None:
        super().__init__(spacing=4)
        self.controller, self.state, self.main = controller, controller.state, main
        self._changed = changed
        self.name = _DRAWN
        self._options: list[Option] = []
        self._findings: Sequence[Finding] = ()
        self._following = self._coming = False
        self._painted: list[Labels] = []
        self._finding, self._making = Work(quiet=True), Work(quiet=True)
        self.listed = choice("A finding, an error, the whole tumour, or a layer of your own.")
        self.listed.setPlaceholderText("Choose an area…")
        self.listed.activated.connect(self.choose)
        self.draw = button("Draw", "Paint on the area with napari's brush.")
        self.draw.setCheckable(True)
        self.draw.toggled.connect(self._set_drawing)
        self.clear = button("Clear", "Empty the area.", lambda: self._set(0, _DRAWN))
        self.extent = Text("small")
        self.add_row(self.listed, self.draw, self.clear, wide=self.listed)
        self.add(self.extent, self._finding, self._making)
        # napari can announce a stroke before it has written it.
        self._stroke = soon(lambda: self._set(self.state.array(AREA), _DRAWN), self)
        self.state.watch(self._list, "errors")

    @property
    def chosen(self) -> NDArray[np.bool_] | None:
        """A copy of the area; None while it is empty, or another is being made."""
        area = self.state.array(AREA)
        return None if self._coming or area is None or not area.any() else area != 0

    def follow(self, wanted: bool) -> None:
        """Keep the list up to date, or stop and put the brush down."""
        self._following, layers = wanted, self.controller.viewer.layers
        for event in (layers.events.inserted, layers.events.removed):
            (event.connect if wanted else event.disconnect)(self._list)
        if not wanted:
            self.draw.setChecked(False)
        self._list()

    def offer_findings_of(self, result: Result) -> None:
        def take(findings: Sequence[Finding]) -> None:
            self._findings = findings
            self._list()

        self._finding.start("", once(lambda: Opened.of(result).findings), take)

    def forget(self) -> None:
        """What was listed is out of date. An area that is on the case stays, as if drawn."""
        self._findings, self.name = (), _DRAWN
        self._finding.stop()
        self._stop_making()
        self._stroke.stop()
        self.draw.setChecked(False)
        self._measure()

    def choose(self, number: int) -> None:
        """Take an entry of the list as the area."""
        name, make, voxel = self._options[number]
        self.draw.setChecked(False)
        self._coming = True
        self._making.start(
            "", once(make), lambda mask: self._set(mask, name), stopped=self._keep_the_last
        )
        self._changed()
        if voxel is not None:
            self.main.canvas.go_to(voxel)

    def _stop_making(self) -> None:
        self._coming = False
        self._making.stop()

    def _keep_the_last(self) -> None:
        self._coming = False
        self._list()
        self._changed()

    def _list(self) -> None:
        result, self._options = self.state.result, []
        if result is not None and self._following:
            shape = result.case.geometry.shape
            whole = partial(around_tumour, result.probability)
            self._options.append((f"The tumour and {MARGIN_MM} mm round it", whole, None))
            for number, found in enumerate(self._findings, 1):
                name = f"Finding {number}: {found.describe()}"
                self._options.append((name, partial(_mask, shape, found.voxels), found.voxel))
            for number, error in enumerate((self.state.errors or [])[:_MOST_ERRORS], 1):
                name = f"Error {number}: {error.kind}, {error.side}, {error.volume_ml:.2f} mL"
                self._options.append((name, partial(_mask, shape, error.voxels), error.voxel))
            for layer in self.controller.viewer.layers:
                if isinstance(layer, Labels | Shapes) and not self.main.layers.owns(layer):
                    self._options.append((f"Layer: {layer.name}", partial(_of, layer, shape), None))
        with QSignalBlocker(self.listed):
            self.listed.clear()
            self.listed.addItems([name for name, *_ in self._options])
            self.listed.setCurrentIndex(self.listed.findText(self.name))

    def _set(self, mask: Any, name: str) -> None:
        if (case := self.state.case) is not None:
            self._stop_making()
            self.name = name
            self.controller.show(AREA, overlays.AREA, np.broadcast_to(mask, case.brain.shape))
            self.listed.setCurrentIndex(self.listed.findText(name))
            self._measure()
            self._changed()

    def _measure(self) -> None:
        area, case = self.state.array(AREA), self.state.case
        if area is None or case is None or not (voxels := int(np.count_nonzero(area))):
            self.extent.say("")
            return
        slices = int(area.any(axis=(1, 2)).sum())
        volume = millilitres(voxels * case.geometry.voxel_ml)
        self.extent.say(f"The area: {volume} on {slices} axial slice{'s' * (slices > 1)}.")

    def _set_drawing(self, drawing: bool) -> None:
        for layer in self._painted:
            layer.events.paint.disconnect(self._on_paint)
            layer.mode = "pan_zoom"
        self._painted = []
        if not drawing:
            return
        self._stop_making()
        if self.state.array(AREA) is None:
            self._set(0, _DRAWN)
        self._changed()  # Now, since it changes the layers, and would take the brush away.
        self._painted = self.main.layers.showing(AREA)[-1:]
        for layer in self._painted:
            self.controller.viewer.layers.selection.active = layer
            layer.selected_label, layer.brush_size, layer.mode = 1, 12, "paint"
            layer.events.paint.connect(self._on_paint)

    def _on_paint(self) -> None:
        self._stroke.start()


def _mask(shape: tuple[int, ...], voxels: NDArray[np.intp]) -> NDArray[np.bool_]:
    mask = np.zeros(shape, bool)
    mask.flat[voxels] = True
    return mask


def _of(layer: Labels | Shapes, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    placed = layer.ndim == 3 and np.allclose(
        [layer.data_to_world(corner) for corner in np.tri(4, 3, -1)], np.tri(4, 3, -1)
    )
    if not placed or (isinstance(layer, Labels) and layer.data.shape != shape):
        raise PbnnError(f"{layer.name} does not lie on the case's grid. Use Draw instead.")
    return np.asarray(layer.data if isinstance(layer, Labels) else layer.to_labels(shape)) != 0
