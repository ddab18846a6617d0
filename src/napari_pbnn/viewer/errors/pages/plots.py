"""Plots of the open case, linked to both thresholds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_pbnn.runs import curves
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors import charts
from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import Steps, soon
from napari_pbnn.viewer.widgets.parts import Column, scroller
from napari_pbnn.viewer.widgets.plot import Draw, Plot
from napari_pbnn.viewer.widgets.thresholds import HIGHEST, HIGHEST_UNCERTAINTY

_REST_MS = 200
_NEEDS_TRUTH = "{} needs the case's truth."
_NO_DOUBT = "{} needs doubt, and a plain mask carries none."
_TIPS = {
    "sweep": "Drag the line to set the prediction threshold. The best threshold for one case, "
    "found with its truth, is no setting for others.",
    "doubts": "The volume at each level of uncertainty. Drag the line to set its threshold.",
    "reliability": "How often voxels of each probability are tumour. Points below the diagonal "
    "are over-confident of tumour. Near the boundary is within 10 mm of the true one.",
    "referral": "Dice of what is left when the most doubted voxels are set aside. The line is "
    "what the uncertainty threshold keeps.",
    "convergence": "The volume whose mean lies within two standard errors of the threshold, "
    "projected from this run, which the line marks. Samples has a slice's measured course.",
}


class PlotsPage(Page):
    title = "Plots"
    tip = "Uncertainty by outcome, Dice by threshold, reliability, referral and convergence."

    def __init__(self, bench: AnalysisState, knowing: OutcomeView) -> None:
        super().__init__(bench, knowing)
        dragged = {
            "sweep": partial(_set, bench.controller.set_threshold, HIGHEST),
            "doubts": partial(
                _set, bench.controller.set_uncertainty_threshold, HIGHEST_UNCERTAINTY
            ),
        }
        self.plots = {
            name: Plot(bench.viewer, tip, dragged=dragged.get(name)) for name, tip in _TIPS.items()
        }
        sheet = Column()
        for plot in self.plots.values():
            plot.setMinimumHeight(plot.sizeHint().height())
            sheet.add(plot)
        self.scroller = scroller(sheet)
        self.add(self.scroller, tall=self.scroller)
        self.column.addStretch()
        self.add(self.work)
        self._drawn: dict[str, Any] = {}
        self._later = soon(self._work_out, self, _REST_MS)
        bench.watch(self._drawn.clear, "case")
        bench.follow(lambda: self.refresh() if self.in_front else None, "readouts")

    @property
    def busy(self) -> bool:
        return self._later.isActive()

    def refresh(self) -> None:
        result = self.bench.result
        self.note.say(self.bench.no_result)
        self.scroller.setVisible(result is not None)
        self.leave()
        if result is None:
            self._drawn.clear()
            return
        for name, plot in self.plots.items():
            if self._drawn.get(name, (None,))[0] is not result.push_forward:
                plot.say("…")  # Another case's plot must not stand in for this one's.
        self.plots["sweep"].mark(result.threshold)
        self.plots["doubts"].mark(result.uncertainty_threshold)
        self.plots["convergence"].mark(result.settings.samples)
        self._later.start()

    def leave(self) -> None:
        self._later.stop()
        self.work.stop()

    def _work_out(self) -> None:
        if (result := self.bench.result) is None:
            return
        trust, samples = self.bench.state.assessment, (result.push_forward, result.settings)
        risk = trust.error_risk if trust else None
        needs: dict[str, Any] = dict.fromkeys(self.plots, (*samples, result.threshold))
        needs |= dict.fromkeys(("sweep", "reliability"), samples)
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
        steps = _drawings(result, due, risk, has_truth=not self.bench.no_truth)
        self.work.start("Working out the plots…", steps, step=take, stopped=stopped)


def _set(setter: Callable[[float], None], most: float, value: float) -> None:
    setter(min(max(round(value, 2), 0.01), most))


def _drawings(result: Result, names: list[str], risk: Any, *, has_truth: bool) -> Steps:
    """Each plot's name, what draws it or stands in its place, and where its line goes."""
    for name in names:
        draw: Draw | str
        mark, title = None, {"doubts": "Uncertainty by outcome"}.get(name, name.capitalize())
        if name == "sweep" and not result.has_doubt:
            draw = "A plain mask is the same at every threshold."
        elif name == "sweep":
            draw = partial(charts.sweep, found=curves.sweep(result))
        elif not result.has_doubt:
            draw = _NO_DOUBT.format(title)
        elif name == "doubts":
            draw = partial(charts.doubts, groups=curves.doubts(result), name=result.doubt_name)
        elif name == "convergence" and not result.has_spread:
            draw = "Convergence needs more than one sample."
        elif name == "convergence":
            counts = np.unique(np.geomspace(2, 10 * result.settings.samples, 40).round())
            volumes = curves.unsettled_ml(result, counts)
            draw = partial(charts.unsettled, counts=counts, volumes_ml=volumes)
        elif not has_truth:
            draw = _NEEDS_TRUTH.format(title)
        elif name == "reliability":
            draw = partial(charts.reliability, regions=curves.reliabilities(result))
        else:
            found = curves.referral(result, risk)
            draw, mark = partial(charts.referral, found=found), found.kept_now
        yield name, draw, mark
