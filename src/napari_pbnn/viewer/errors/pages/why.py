"""Why? Each sequence's part in the uncertainty and the prediction of a region."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtWidgets import QFileDialog, QLabel

from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.runs.explanation import Explanation, other_method
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors import charts, overlays
from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.regions import REGION, RegionChoice
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import Steps, once
from napari_pbnn.viewer.layout import Layout, Pane
from napari_pbnn.viewer.naming import new_folder
from napari_pbnn.viewer.widgets.parts import Text, button, choice, spin_box
from napari_pbnn.viewer.widgets.plot import Plot

_SPREAD = {name: f"deviation through {label}" for name, label in SEQUENCE_LABELS.items()}
_CHANGE = {name: f"without {label}" for name, label in SEQUENCE_LABELS.items()}


class WhyPage(Page):
    title = "Why?"
    tip = "How much each sequence contributes to a region's uncertainty and prediction."

    def __init__(self, bench: AnalysisState, knowing: OutcomeView) -> None:
        super().__init__(bench, knowing)
        self.explanation: Explanation | None = None
        self._of: Result | None = None
        self.region = RegionChoice(bench, knowing, lambda: self._take(None))
        self.samples = spin_box("Weight draws for each sequence.", 2, 1000, 16)
        self.start = button("Explain", "Run the network on the region's slices.", self._explain)
        self.verdict, self.saved = Text("small"), Text("small")
        self.plot = Plot(
            bench.viewer,
            "Left: the variance when only the first layer's weights on one sequence are drawn, as "
            "a share of all four, with its standard error. Right: what changes when that sequence "
            "is taken away.",
            200,
        )
        self.maps = choice("What the panes show.", "Maps: uncertainty", "Maps: prediction")
        self.maps.currentIndexChanged.connect(lambda _: self.arrange())
        self.save = button("Save…", "Write explanation.json and the maps.", self._ask_save)
        self.add(self.region)
        self.add_row(QLabel("Samples"), self.samples, self.start, wide=self.start)
        self.add(self.work, self.plot, self.verdict)
        self.add_row(self.maps, self.save, wide=self.maps)
        self.add(self.saved)
        self.column.addStretch()
        bench.watch(self._forget_if_stale, "result")

    @property
    def busy(self) -> bool:
        return self.region.busy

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
        for widget in (self.region, self.samples):
            widget.setEnabled(not lack)
        if result is not None and not lack and self._of is None:
            self._of = result
            self.region.offer_findings_of(result)
        self.region.follow(True)
        self._show()

    def leave(self) -> None:
        self.region.follow(False)

    def save_to(self, folder: Path) -> None:
        if (explanation := self.explanation) is not None:
            saving = partial(explanation.save, folder, region=self.region.name)
            self.work.start("Saving…", once(saving), lambda _: self.saved.say(f"Saved in {folder}"))

    def _forget_if_stale(self) -> None:
        old, new = self._of, self.bench.result
        if old is None or (new and _sampled_alike(old, new)):
            return
        self._of = None
        self.region.forget()
        self._take(None)

    def _explain(self) -> None:
        result, region = self.bench.result, self.region.chosen
        if result is None or region is None:
            return
        self.region.draw.setChecked(False)
        self._take(None)
        where = (self.bench.models, self.bench.state.device)
        steps = _explain(result, region, self.samples.value(), *where)
        self.work.start("Explaining…", steps, self._take)

    def _take(self, explanation: Explanation | None) -> None:
        self.work.stop()
        self.saved.say("")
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
        explanation = self.explanation
        self.start.setEnabled(self.region.isEnabled() and self.region.chosen is not None)
        for widget in (self.maps, self.save):
            widget.setEnabled(explanation is not None)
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
            self.save_to(new_folder(Path(parent), f"{self.explanation.case.name}_explanation"))


def _sampled_alike(one: Result, other: Result) -> bool:
    return one.push_forward is other.push_forward and one.threshold == other.threshold


def _explain(
    result: Result, region: NDArray[np.bool_], samples: int, models: list[str], device: str
) -> Steps:
    yield
    from napari_pbnn.sampling.explaining import explain
    from napari_pbnn.sampling.replay import model_of

    run: dict[str, Any] = {"seed": result.settings.seed, "threshold": result.threshold}
    model = model_of(result, models)
    return (yield from explain(result.case, model, region, samples=samples, device=device, **run))
