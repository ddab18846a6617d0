"""Choosing or drawing the region that is to be explained."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from numpy.typing import NDArray
from qtpy.QtCore import QSignalBlocker

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.opened import Opened
from napari_pbnn.runs.explanation import MARGIN_MM, around_tumour
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.viewer.errors import overlays
from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import once, soon
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice, millilitres
from napari_pbnn.viewer.widgets.work import Work

REGION = "region"
_DRAWN = "Drawn by hand"
_MOST_ERRORS = 20

Option = tuple[str, Callable[[], NDArray], tuple[int, ...] | None]
"""A region's name, what makes its mask, and the voxel to go to."""


class RegionChoice(Column):
    """Keeps the overlay `REGION`, and calls `changed` whenever that changes or is about to.

    Attributes
    ----------
    name
        What the region is, in words.
    """

    def __init__(
        self, bench: AnalysisState, knowing: OutcomeView, changed: Callable[[], object]
    ) -> None:
        super().__init__(spacing=4)
        self._bench, self._knowing, self._changed = bench, knowing, changed
        self.name = _DRAWN
        self._options: list[Option] = []
        self._findings: Sequence[Finding] = ()
        self._following = self._coming = False
        self._painted: list[Labels] = []
        self._finding, self._making = Work(quiet=True), Work(quiet=True)
        self.listed = choice("A finding, an error, the whole tumour, or a layer of your own.")
        self.listed.setPlaceholderText("Choose a region…")
        self.listed.activated.connect(self.choose)
        self.draw = button("Draw", "Paint on the region with napari's brush.")
        self.draw.setCheckable(True)
        self.draw.toggled.connect(self._set_drawing)
        self.clear = button("Clear", "Empty the region.", lambda: self._set(0, _DRAWN))
        self.extent = Text("small")
        self.add_row(self.listed, self.draw, self.clear, wide=self.listed)
        self.add(self.extent, self._finding, self._making)
        # napari can announce a stroke before it has written it.
        self._stroke = soon(lambda: self._set(bench.array(REGION), _DRAWN), self)
        knowing.watch(self._list, "regions")

    @property
    def busy(self) -> bool:
        return self._stroke.isActive()

    @property
    def chosen(self) -> NDArray[np.bool_] | None:
        """A copy of the region; None while it is empty, or another is being made."""
        region = self._bench.array(REGION)
        return None if self._coming or region is None or not region.any() else region != 0

    def follow(self, wanted: bool) -> None:
        """Keep the list up to date, or stop and put the brush down."""
        self._following, layers = wanted, self._bench.viewer.layers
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
        """What was listed is out of date. A region that is on the case stays, as if drawn."""
        self._findings, self.name = (), _DRAWN
        self._finding.stop()
        self._stop_making()
        self._stroke.stop()
        self.draw.setChecked(False)
        self._measure()

    def choose(self, number: int) -> None:
        """Take an entry of the list as the region."""
        name, make, voxel = self._options[number]
        self.draw.setChecked(False)
        self._coming = True
        self._making.start(
            "", once(make), lambda mask: self._set(mask, name), stopped=self._keep_the_last
        )
        self._changed()
        if voxel is not None:
            self._bench.main.canvas.go_to(voxel)

    def _stop_making(self) -> None:
        self._coming = False
        self._making.stop()

    def _keep_the_last(self) -> None:
        self._coming = False
        self._list()
        self._changed()

    def _list(self) -> None:
        bench, result, self._options = self._bench, self._bench.result, []
        if result is not None and self._following:
            shape = result.case.geometry.shape
            whole = partial(around_tumour, result.probability)
            self._options.append((f"The tumour and {MARGIN_MM} mm round it", whole, None))
            for number, found in enumerate(self._findings, 1):
                name = f"Finding {number}: {found.describe()}"
                self._options.append((name, partial(_mask, shape, found.voxels), found.voxel))
            for number, error in enumerate((self._knowing.regions or [])[:_MOST_ERRORS], 1):
                name = f"Error {number}: {error.kind}, {error.side}, {error.volume_ml:.2f} mL"
                self._options.append((name, partial(_mask, shape, error.voxels), error.voxel))
            for layer in bench.viewer.layers:
                if isinstance(layer, Labels | Shapes) and not bench.main.layers.owns(layer):
                    self._options.append((f"Layer: {layer.name}", partial(_of, layer, shape), None))
        with QSignalBlocker(self.listed):
            self.listed.clear()
            self.listed.addItems([name for name, *_ in self._options])
            self.listed.setCurrentIndex(self.listed.findText(self.name))

    def _set(self, mask: Any, name: str) -> None:
        if (case := self._bench.case) is not None:
            self._stop_making()
            self.name = name
            self._bench.show(REGION, overlays.REGION, np.broadcast_to(mask, case.brain.shape))
            self.listed.setCurrentIndex(self.listed.findText(name))
            self._measure()
            self._changed()

    def _measure(self) -> None:
        region, case = self._bench.array(REGION), self._bench.case
        if region is None or case is None or not (voxels := int(np.count_nonzero(region))):
            self.extent.say("")
            return
        slices = int(region.any(axis=(1, 2)).sum())
        volume = millilitres(voxels * case.geometry.voxel_ml)
        self.extent.say(f"The region: {volume} on {slices} axial slice{'s' * (slices > 1)}.")

    def _set_drawing(self, drawing: bool) -> None:
        for layer in self._painted:
            layer.events.paint.disconnect(self._on_paint)
            layer.mode = "pan_zoom"
        self._painted = []
        if not drawing:
            return
        self._stop_making()
        if self._bench.array(REGION) is None:
            self._set(0, _DRAWN)
        self._changed()  # Now, since it changes the layers, and would take the brush away.
        self._painted = self._bench.main.layers.showing(REGION)[-1:]
        for layer in self._painted:
            self._bench.viewer.layers.selection.active = layer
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
