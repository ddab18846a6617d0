"""Plots of the open case, linked to both thresholds."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari_pbnn.plotting.export import Draw
from napari_pbnn.viewer.errors import tasks
from napari_pbnn.viewer.errors.views.saving import offer_saving
from napari_pbnn.viewer.errors.views.tab import Tab
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.widgets.parts import Column, scroller
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.thresholds import HIGHEST, HIGHEST_UNCERTAINTY
from napari_pbnn.viewer.widgets.work import Work

_REST_MS = 200
_TIPS = {
    "threshold": "Drag the line to set the prediction threshold. The best threshold for one case, "
    "found with its truth, is no setting for others.",
    "uncertainty": "The volume at each level of uncertainty. Drag the line to set its threshold.",
    "reliability": "How often voxels of each probability are tumour. Below the diagonal, the "
    "probability is too high. Near the boundary is within 10 mm of the true one.",
    "referral": "Dice of what is left when the most uncertain voxels are set aside. The line is "
    "what the uncertainty threshold keeps.",
    "convergence": "The volume whose mean lies within two standard errors of the threshold, "
    "projected from this run, which the line marks. Samples has a slice's measured course.",
}


class PlotsTab(Tab):
    title = "Plots"
    tip = "Uncertainty by outcome, Dice by threshold, reliability, referral and convergence."

    def build(self) -> None:
        main = self.controller.main
        dragged = {
            "threshold": partial(_set, main.set_threshold, HIGHEST),
            "uncertainty": partial(_set, main.set_uncertainty_threshold, HIGHEST_UNCERTAINTY),
        }
        self.plots = {
            name: Plot(self.controller.viewer, tip, dragged=dragged.get(name))
            for name, tip in _TIPS.items()
        }
        sheet, self.saving = Column(), Work()
        for name, plot in self.plots.items():
            offer_saving(plot, name, self.saving)
            plot.setMinimumHeight(plot.sizeHint().height())
            sheet.add(plot)
        self.scroller = scroller(sheet)
        self.add(self.scroller, tall=self.scroller)
        self.column.addStretch()
        self.add(self.work, self.saving)
        self._drawn: dict[str, Any] = {}
        self._later = soon(self._work_out, self, _REST_MS)
        self.state.watch(self._drawn.clear, "case")
        self.controller.follow(lambda: self.refresh() if self.in_front else None, "readouts")

    def refresh(self) -> None:
        result = self.state.result
        self.note.say(self.state.no_result or self.state.empty_truth)
        self.scroller.setVisible(result is not None)
        self.leave()
        if result is None:
            self._drawn.clear()
            return
        for name, plot in self.plots.items():
            if self._drawn.get(name, (None,))[0] is not result.push_forward:
                plot.say("…")  # Another case's plot must not stand in for this one's.
        self.plots["threshold"].mark(result.threshold)
        self.plots["uncertainty"].mark(result.uncertainty_threshold)
        self.plots["convergence"].mark(result.settings.samples)
        self._later.start()

    def leave(self) -> None:
        self._later.stop()
        self.work.stop()

    def _work_out(self) -> None:
        if (result := self.state.result) is None:
            return
        # A plot is drawn again only when what it was made of has changed.
        others = [each.threshold for k, each in result.thresholds.items() if k != result.region]
        samples, assessment = (
            (result.push_forward, result.settings, others),
            self.state.main.assessment,
        )
        risk = assessment.error_risk if assessment else None
        needs: dict[str, Any] = dict.fromkeys(self.plots, (*samples, result.threshold))
        needs |= dict.fromkeys(("threshold", "reliability"), samples)
        needs["referral"] += (result.uncertainty_threshold, risk is None)

        def take(made: tuple[str, Draw | str, float | None]) -> None:
            name, draw, mark = made
            self._drawn[name] = needs[name]
            if mark is not None:
                self.plots[name].mark(mark)
            if isinstance(draw, str):
                self.plots[name].say(draw)
            else:
                self.plots[name].plot(draw)

        def stopped() -> None:
            for name in due:
                if self._drawn.get(name) != needs[name]:
                    self._drawn.pop(name, None)
                    self.plots[name].say("Not worked out. Move a threshold to try again.")

        due = [name for name in self.plots if self._drawn.get(name) != needs[name]]
        steps = tasks.draw_plots(result, due, risk, has_truth=not self.state.no_truth)
        self.work.start("Working out the plots…", steps, step=take, stopped=stopped)


def _set(setter: Callable[[float], None], most: float, value: float) -> None:
    setter(min(max(round(value, 2), 0.01), most))
