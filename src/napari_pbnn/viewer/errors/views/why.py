"""The tab that shows each sequence's part in the uncertainty and the prediction of an area."""

from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QFileDialog, QLabel

from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.plotting import charts
from napari_pbnn.runs.explanation import Explanation, other_method
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors import overlays, tasks
from napari_pbnn.viewer.errors.views.area import AREA, AreaChoice
from napari_pbnn.viewer.errors.views.saving import offer_saving
from napari_pbnn.viewer.errors.views.tab import Tab
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.naming import new_folder
from napari_pbnn.viewer.overlays import Layout, Pane
from napari_pbnn.viewer.widgets.parts import Text, button, choice, spin_box
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.work import Work

_SPREAD = {name: f"deviation through {label}" for name, label in SEQUENCE_LABELS.items()}
_CHANGE = {name: f"without {label}" for name, label in SEQUENCE_LABELS.items()}


class WhyTab(Tab):
    title = "Why?"
    tip = "How much each sequence contributes to an area's uncertainty and prediction."

    def build(self) -> None:
        self.explanation: Explanation | None = None
        self._of: Result | None = None
        self.area = AreaChoice(self.controller, self.main, lambda: self._take(None))
        self.samples = spin_box("Weight draws for each sequence.", 2, 1000, 16)
        self.start = button("Explain", "Run the network on the area's slices.", self._explain)
        self.remark, self.saved = Text("small"), Text("small")
        self.plot = Plot(
            self.controller.viewer,
            "Left: the variance when only the first layer's weights on one sequence are drawn, as "
            "a share of all four, with its standard error. Right: what changes when that sequence "
            "is taken away.",
            200,
        )
        self.maps = choice("What the panes show.", "Maps: uncertainty", "Maps: prediction")
        self.maps.currentIndexChanged.connect(lambda _: self.arrange())
        self.save = button("Save…", "Write explanation.json and the maps.", self._ask_save)
        self.add(self.area)
        self.add_row(QLabel("Samples"), self.samples, self.start, wide=self.start)
        self.add(self.work, self.plot, self.remark)
        self.add_row(self.maps, self.save, wide=self.maps)
        self.add(self.saved, saving := Work())
        offer_saving(self.plot, "shares", saving)
        self.column.addStretch()
        self.state.watch(self._forget_if_stale, "result")

    def panes(self) -> Layout:
        names = _CHANGE if self.maps.currentIndex() else _SPREAD
        maps = {name: (layer,) * bool(self.explanation) for name, layer in names.items()}
        return Layout(tuple(Pane(name, (*maps[name], AREA)) for name in maps), rows=2)

    def refresh(self) -> None:
        result, lack = self.state.result, self.state.no_result
        if result is not None and result.imported:
            lack = (
                f"This needs the network, and these predictions are from {result.model.name}. Our "
                "model's reasons would not be theirs."
            )
        self.note.say(lack)
        for widget in (self.area, self.samples):
            widget.setEnabled(not lack)
        if result is not None and not lack and self._of is None:
            self._of = result
            self.area.offer_findings_of(result)
        self.area.follow(True)
        self._show()

    def leave(self) -> None:
        self.area.follow(False)

    def save_to(self, folder: Path) -> None:
        if (explanation := self.explanation) is not None:
            saving = partial(explanation.save, folder, region=self.area.name)
            self.work.start("Saving…", once(saving), lambda _: self.saved.say(f"Saved in {folder}"))

    def _forget_if_stale(self) -> None:
        old, new = self._of, self.state.result
        if old is None or (new and _sampled_alike(old, new)):
            return
        self._of = None
        self.area.forget()
        self._take(None)

    def _explain(self) -> None:
        result, area = self.state.result, self.area.chosen
        if result is None or area is None:
            return
        self.area.draw.setChecked(False)
        self._take(None)
        where = (self.state.models, self.state.main.device)
        steps = tasks.explain_area(result, area, self.samples.value(), *where)
        self.work.start("Explaining…", steps, self._take)

    def _take(self, explanation: Explanation | None) -> None:
        self.work.stop()
        self.saved.say("")
        before, self.explanation = self.explanation, explanation
        if before is not None:
            self.arrange()  # First, or the panes would be laid out anew for each map that goes.
            self.controller.hide(*_SPREAD.values(), *_CHANGE.values())
        if explanation is not None:
            spreads = {name: np.sqrt(each) for name, each in explanation.variance.items()}
            top = max((float(each.max()) for each in spreads.values()), default=0)
            style = overlays.uncertainty(float(np.ceil(top * 20 + 1e-9) / 20))
            for name, spread in spreads.items():
                self.controller.show(_SPREAD[name], style, explanation.placed(spread))
            for name, layer in _CHANGE.items():
                changes = explanation.placed(explanation.changes(name))
                self.controller.show(layer, overlays.TAKEN_AWAY, changes)
            self.maps.setCurrentIndex(0 if spreads else 1)
            self.arrange()
        self._show()

    def _show(self) -> None:
        explanation = self.explanation
        self.start.setEnabled(self.area.isEnabled() and self.area.chosen is not None)
        for widget in (self.maps, self.save):
            widget.setEnabled(explanation is not None)
        if explanation is None:
            self.plot.say("Choose or draw an area, then press Explain." if self._of else " ")
            self.remark.say("")
            return
        self.plot.plot(partial(charts.shares, summary=explanation.summary()))
        self.remark.say(
            explanation.withheld
            or (other_method(self._of.settings, explanation) if self._of else "")
            or f"The four variances add up to {explanation.variance_explained:.0%} of that with "
            "all weights drawn. Sequences overlap in what they show, so one can matter and yet "
            "not be missed."
        )

    def _ask_save(self) -> None:
        if self.explanation and (parent := QFileDialog.getExistingDirectory(self, "Save into")):
            self.save_to(new_folder(Path(parent), f"{self.explanation.case.name}_explanation"))


def _sampled_alike(one: Result, other: Result) -> bool:
    return one.push_forward is other.push_forward and _cuts(one) == _cuts(other)


def _cuts(result: Result) -> list[float]:
    return [each.threshold for each in result.thresholds.values()]
