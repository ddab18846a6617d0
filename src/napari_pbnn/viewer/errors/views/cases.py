"""An evaluation's cases as a table and a plot."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.evaluation.catalogue import CASE_READOUTS, METRICS, named
from napari_pbnn.evaluation.warnings import sentences_of
from napari_pbnn.plotting import charts
from napari_pbnn.viewer.errors.views.saving import offer_saving
from napari_pbnn.viewer.widgets.parts import Column, choice
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.table import Table, figure, words
from napari_pbnn.viewer.widgets.thresholds import RegionChoice
from napari_pbnn.viewer.widgets.work import Work

if TYPE_CHECKING:
    from napari_pbnn.viewer.errors.views.cohort import CohortTab

_CLICK_PIXELS = 12
_FIGURES = {"Dice": "dice", "HD95": "hd95_mm", "Missed": "missed_ml", "Over": "overcalled_ml"}


class CasesView(Column):
    title = "Cases"
    tip = "Each case's figures. A click opens that case at its worst error."

    def __init__(self, tab: "CohortTab") -> None:
        super().__init__()
        self._tab, self.saving = tab, Work()
        self.region = RegionChoice(lambda _: self.refresh())
        self.measure = choice(
            "What the model says of a case without its truth.", *CASE_READOUTS.values()
        )
        columns = {
            "Case": "Click a case to open it, and a heading to sort.",
            **{heading: METRICS[name].label for heading, name in _FIGURES.items()},
            "Read-out": "The read-out that is chosen above.",
            "!": "The number of its warnings, which show when it is opened.",
        }
        self.table = Table(columns, self._open, wide=0, sort_by=1)
        self.plot = Plot(tab.controller.viewer, "Each dot is a case. Click one to open it.", 180)
        self.plot.mpl_connect("button_press_event", self._on_click)
        offer_saving(self.plot, "cases", self.saving)
        self.add_row(self.region, self.measure)
        self.add(self.saving, self.table, self.plot, tall=self.table)
        self.measure.currentIndexChanged.connect(self.refresh)

    def load(self) -> None:
        self.region.set(self._tab.regions, WHOLE)

    def refresh(self) -> None:
        if (board := self._tab.board) is None:
            return
        names = [*_FIGURES.values(), list(CASE_READOUTS)[self.measure.currentIndex()]]
        columns = [[figure(each, METRICS[n].form) for each in self._column(n)] for n in names]
        for row, truth_ml in enumerate(self._column("truth_ml")):
            if truth_ml == 0:
                text, dice = columns[0][row]
                columns[0][row] = f"{text}, empty truth", dice
        warned = [figure(len(sentences_of(each)) or None, "d") for each in board.cases.values()]
        self.table.fill(list(zip(map(words, board.cases), *columns, warned, strict=True)))
        self._show_plot(list(board.cases))

    def _column(self, metric: str) -> list[Any]:
        """Each case's figure for the chosen region, or None where it has none."""
        assert self._tab.board is not None
        name = named(metric, self.region.currentData())
        return [each.get(name) for each in self._tab.board.cases.values()]

    def _points(self) -> np.ndarray:
        """Each case's read-out and Dice, as (case, 2), with NaN where it has none."""
        readout = list(CASE_READOUTS)[self.measure.currentIndex()]
        return np.array([self._column(readout), self._column("dice")], float).T

    def _show_plot(self, cases: list[str]) -> None:
        points, label = self._points(), self.measure.currentText()
        lacking = int(np.isnan(points).any(axis=1).sum())
        if lacking == len(points):
            self.plot.say(f"No case here has a figure for {label}. That does not mean sure.")
            return
        label += f" ({lacking} without it are not shown)" * bool(lacking)
        empty, chosen = np.array(self._column("truth_ml"), float) == 0, self.table.current
        self.plot.plot(
            partial(
                charts.cohort, cases=cases, points=points, empty=empty, label=label, chosen=chosen
            )
        )

    def _on_click(self, event: Any) -> None:
        if self._tab.board is not None and event.inaxes is not None:
            dots = event.inaxes.transData.transform(self._points())
            gaps = np.nan_to_num(np.hypot(*(dots - (event.x, event.y)).T), nan=np.inf)
            if gaps.min() <= _CLICK_PIXELS * self.plot.devicePixelRatioF():
                self.table.choose(int(gaps.argmin()))

    def _open(self, number: int) -> None:
        if (board := self._tab.board) is not None:
            case, region = list(board.cases)[number], self.region.currentData()
            self._tab.open_case(board, case, region, board.worst(case) if region == WHOLE else None)
            self._show_plot(list(board.cases))
