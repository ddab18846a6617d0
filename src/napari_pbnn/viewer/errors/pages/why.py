"""Why? Each sequence's part in the uncertainty and the prediction of a region."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Labels, Shapes
from numpy.typing import NDArray
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QFileDialog, QLabel, QSpinBox

from napari_pbnn.cases.roles import SEQUENCE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.results.explanation import MARGIN_MM, Explanation, around_tumour, other_method
from napari_pbnn.results.result import Result
from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.errors import charts, overlays
from napari_pbnn.viewer.errors.bench import Bench
from napari_pbnn.viewer.errors.knowing import Knowing
from napari_pbnn.viewer.errors.pages.page import Page, choice
from napari_pbnn.viewer.errors.plot import Plot
from napari_pbnn.viewer.errors.work import Work
from napari_pbnn.viewer.jobs import Steps, once, soon
from napari_pbnn.viewer.layout import Layout, Pane
from napari_pbnn.viewer.panels.parts import Text, button, tooltip
from napari_pbnn.viewer.panels.thresholds import millilitres

REGION = "region"
_DRAWN = "Drawn by hand"
_MOST_ERRORS = 20
_SPREAD = {name: f"deviation through {label}" for name, label in SEQUENCE_LABELS.items()}
_CHANGE = {name: f"without {label}" for name, label in SEQUENCE_LABELS.items()}

Option = tuple[str, Callable[[], NDArray], tuple[int, ...] | None]
"""A region's name, what makes its mask, and the voxel to go to."""


class WhyPage(Page):
    title = "Why?"
    tip = "How much each sequence contributes to a region's uncertainty and prediction."

    def __init__(self, bench: Bench, knowing: Knowing) -> None:
        super().__init__(bench, knowing)
        self.explanation: Explanation | None = None
        self._options: list[Option] = []
        self._findings: list[Any] = []
        self._of: Result | None = None
        self._region_name = _DRAWN
        self._finding = Work(quiet=True)
        self.regions = choice("A finding, an error, the whole tumour, or a layer of your own.")
        self.regions.activated.connect(self.choose)
        self.draw = button("Draw", "Paint on the region with napari's brush.")
        self.draw.setCheckable(True)
        self.draw.toggled.connect(self._set_drawing)
        self.clear = button("Clear", "Empty the region.", lambda: self._set_region(0, _DRAWN))
        self.samples = QSpinBox()
        self.samples.setRange(2, 1000)
        self.samples.setValue(16)
        self.samples.setToolTip(tooltip("Weight draws for each sequence."))
        self.start = button("Explain", "Run the network on the region's slices.", self._explain)
        self.extent, self.verdict = Text("small"), Text("small")
        self.plot = Plot(
            bench.viewer,
            "Left: the variance when only the first layer's weights on one sequence are drawn, as "
            "a share of all four, with its standard error. Right: what changes when that sequence "
            "is taken away.",
            200,
        )
        self.maps = choice("What the panes show.", "Maps: uncertainty", "Maps: prediction")
        self.maps.currentIndexChanged.connect(self.arrange)
        self.save = button("Save…", "Write explanation.json and the maps.", self._ask_save)
        self.add_row(self.regions, self.draw, self.clear, wide=self.regions)
        self.column.addWidget(self.extent)
        self.add_row(QLabel("Samples"), self.samples, self.start, wide=self.start)
        for widget in (self.work, self._finding, self.plot, self.verdict):
            self.column.addWidget(widget)
        self.add_row(self.maps, self.save, wide=self.maps)
        self.column.addStretch()
        self._painted: list[Labels] = []
        self._layer_events = bench.viewer.layers.events.inserted, bench.viewer.layers.events.removed
        # napari can announce a stroke before it has written it.
        self._stroke = soon(lambda: self._set_region(bench.array(REGION), _DRAWN), self)
        knowing.watch(self._list_regions, "regions")
        bench.watch(self._forget_if_stale, "result")

    @property
    def busy(self) -> bool:
        return self.work.busy or self._finding.busy or self._stroke.isActive()

    def panes(self) -> Layout:
        names = _CHANGE if self.maps.currentIndex() else _SPREAD
        maps = {name: (layer,) * bool(self.explanation) for name, layer in names.items()}
        return Layout(tuple(Pane(name, (*maps[name], REGION)) for name in maps), rows=2)

    def refresh(self) -> None:
        result, lack = self.bench.result, self.bench.no_result
        if result is not None and result.imported:
            lack = (
                f"This needs the network, and these predictions are from {result.model.name}. Our "
                "model's reasons would not be theirs."
            )
        self.note.say(lack)
        for widget in (self.regions, self.draw, self.clear, self.samples):
            widget.setEnabled(not lack)
        if result is not None and not lack and self._of is None:
            self._of = result
            self._finding.start("", once(lambda: Opened.of(result).findings), self._take_findings)
        for event in self._layer_events:
            event.connect(self._list_regions)
        self._list_regions()
        self._show()

    def leave(self) -> None:
        for event in self._layer_events:
            event.disconnect(self._list_regions)
        self.draw.setChecked(False)

    def choose(self, number: int) -> None:
        """Take an entry of the list as the region."""
        name, make, voxel = self._options[number]
        self.draw.setChecked(False)
        try:
            self._set_region(make(), name)
        except PbnnError as error:
            self.work.fail(error)
        if voxel is not None:
            self.bench.main.canvas.go_to(voxel)

    def save_to(self, folder: Path) -> None:
        if (explanation := self.explanation) is not None:
            saving = partial(explanation.save, folder, region=self._region_name)
            self.work.start("Saving…", once(saving), lambda _: self.extent.say(f"Saved: {folder}"))

    def _forget_if_stale(self) -> None:
        old, new = self._of, self.bench.result
        if old is None or (new and _sampled_alike(old, new)):
            return
        self._of, self._findings = None, []
        self._region_name = _DRAWN
        self._finding.stop()
        self._stroke.stop()
        self.draw.setChecked(False)
        self._take(None)

    def _take_findings(self, findings: list[Any]) -> None:
        self._findings = findings
        self._list_regions()

    def _list_regions(self) -> None:
        result, self._options = self.bench.result, []
        if result is not None and self.in_front:
            shape = result.case.geometry.shape
            whole = partial(around_tumour, result.probability)
            self._options.append((f"The tumour and {MARGIN_MM} mm round it", whole, None))
            for number, found in enumerate(self._findings, 1):
                name = f"Finding {number}: {found.describe()}"
                self._options.append((name, partial(_mask, shape, found.voxels), found.voxel))
            for number, error in enumerate((self.knowing.regions or [])[:_MOST_ERRORS], 1):
                name = f"Error {number}: {error.kind}, {error.side}, {error.volume_ml:.2f} mL"
                self._options.append((name, partial(_mask, shape, error.voxels), error.voxel))
            for layer in self.bench.viewer.layers:
                if isinstance(layer, Labels | Shapes) and not self.bench.main.layers.owns(layer):
                    self._options.append((f"Layer: {layer.name}", partial(_of, layer, shape), None))
        with QSignalBlocker(self.regions):
            self.regions.clear()
            self.regions.addItems([name for name, *_ in self._options])
            self.regions.setPlaceholderText("Choose a region…")
            self.regions.setCurrentIndex(self.regions.findText(self._region_name))

    def _set_region(self, mask: Any, name: str) -> None:
        if self.bench.case is not None:
            self._region_name = name
            shape = self.bench.case.brain.shape
            self.bench.show(REGION, overlays.REGION, np.broadcast_to(mask, shape))
            self.regions.setCurrentIndex(self.regions.findText(name))
            self._take(None)

    def _set_drawing(self, drawing: bool) -> None:
        for layer in self._painted:
            layer.events.paint.disconnect(self._on_paint)
            layer.mode = "pan_zoom"
        self._painted = []
        if not drawing:
            return
        if self.bench.array(REGION) is None:
            self._set_region(0, _DRAWN)
        self._take(None)  # Now, since it changes the layers, and would take the brush away.
        self._painted = self.bench.main.layers.showing(REGION)[-1:]
        for layer in self._painted:
            self.bench.viewer.layers.selection.active = layer
            layer.selected_label, layer.brush_size, layer.mode = 1, 12, "paint"
            layer.events.paint.connect(self._on_paint)

    def _on_paint(self) -> None:
        self._stroke.start()

    def _explain(self) -> None:
        result, region = self.bench.result, self.bench.array(REGION)
        if result is None or region is None:
            return
        self.draw.setChecked(False)
        self._take(None)
        where = (self.bench.models, self.bench.state.device)
        steps = _explain(result, region != 0, self.samples.value(), *where)
        self.work.start("Explaining…", steps, self._take)

    def _take(self, explanation: Explanation | None) -> None:
        self.work.stop()
        before, self.explanation = self.explanation, explanation
        if before is not None:
            self.arrange()  # First, or the panes would be laid out anew for each map that goes.
            self.bench.hide(*_SPREAD.values(), *_CHANGE.values())
        if explanation is not None:
            spreads = {name: np.sqrt(each) for name, each in explanation.variance.items()}
            top = max((float(each.max()) for each in spreads.values()), default=0)
            style = overlays.doubt(float(np.ceil(top * 20 + 1e-9) / 20))
            for name, spread in spreads.items():
                self.bench.show(_SPREAD[name], style, explanation.placed(spread))
            for name, layer in _CHANGE.items():
                changes = explanation.placed(explanation.changes(name))
                self.bench.show(layer, overlays.TAKEN_AWAY, changes)
            self.maps.setCurrentIndex(0 if spreads else 1)
            self.arrange()
        self._show()

    def _show(self) -> None:
        region, explanation = self.bench.array(REGION), self.explanation
        voxels = 0 if region is None else int(np.count_nonzero(region))
        self.start.setEnabled(bool(voxels) and self.regions.isEnabled())
        for widget in (self.maps, self.save):
            widget.setEnabled(explanation is not None)
        if region is None or not voxels or self.bench.case is None:
            self.extent.say("")
        else:
            slices = int(region.any(axis=(1, 2)).sum())
            volume = millilitres(voxels * self.bench.case.geometry.voxel_ml)
            self.extent.say(f"The region: {volume} on {slices} axial slice{'s' * (slices > 1)}.")
        if explanation is None:
            self.plot.say("Choose or draw a region, then press Explain." if self._of else " ")
            self.verdict.say("")
            return
        self.plot.plot(partial(charts.shares, summary=explanation.summary()))
        self.verdict.say(
            explanation.withheld
            or (other_method(self._of.settings, explanation) if self._of else "")
            or f"The four variances add up to {explanation.variance_explained:.0%} of that with "
            "all weights drawn. Sequences overlap in what they show, so one can matter and yet "
            "not be missed."
        )

    def _ask_save(self) -> None:
        if self.explanation and (parent := QFileDialog.getExistingDirectory(self, "Save into")):
            stem, number = f"{self.explanation.case.name}-explanation", 1
            while (folder := Path(parent, stem + f"-{number}" * (number > 1))).exists():
                number += 1
            self.save_to(folder)


def _sampled_alike(one: Result, other: Result) -> bool:
    return one.push_forward is other.push_forward and one.threshold == other.threshold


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


def _explain(
    result: Result, region: NDArray[np.bool_], samples: int, models: list[str], device: str
) -> Steps:
    yield
    from napari_pbnn.sampling.explaining import explain
    from napari_pbnn.sampling.replay import model_of

    run: dict[str, Any] = {"seed": result.settings.seed, "threshold": result.threshold}
    model = model_of(result, models)
    return (yield from explain(result.case, model, region, samples=samples, device=device, **run))
