"""From cohort to voxel: an evaluation as a table and a plot, whose cases open at a click."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QFileDialog

from napari_pbnn.evaluation.catalogue import CASE_DOUBTS, METRICS
from napari_pbnn.evaluation.scoreboard import Scoreboard, evaluation_folder, read_evaluation
from napari_pbnn.viewer.errors import charts
from napari_pbnn.viewer.errors.outcomes import OutcomeView
from napari_pbnn.viewer.errors.pages.page import Page
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.widgets.parts import button, choice
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.table import Table, figure, words

_CLICK_PIXELS = 12
_FIGURES = {"Dice": "dice", "HD95": "hd95_mm", "Missed": "missed_ml", "Over": "overcalled_ml"}


class CohortPage(Page):
    title = "Cohort"
    tip = "The output of evaluate. A click opens that case at its worst error."

    def __init__(self, bench: AnalysisState, knowing: OutcomeView) -> None:
        super().__init__(bench, knowing)
        self.boards: list[Scoreboard] = []
        self._opened: tuple[Scoreboard, str] | None = None
        self._must_jump = False
        self.open_button = button("Open evaluation…", "The folder that evaluate wrote.", self._ask)
        self.locate_button = button(
            "Locate cases…",
            "Say where the scans are now, or their saved results, which need no sampling.",
            self._ask_cases,
        )
        self.entry = choice("Which of the evaluation's models.")
        self.measure = choice("The measure of a case's uncertainty.", *CASE_DOUBTS.values())
        columns = {
            "Case": "Click a case to open it, and a heading to sort.",
            **{heading: METRICS[name].label for heading, name in _FIGURES.items()},
            "Doubt": "The measure of uncertainty that is chosen above.",
        }
        self.table = Table(columns, self._open_case, wide=0, sort_by=1)
        self.plot = Plot(bench.viewer, "Each dot is a case. Click one to open it.", 200)
        self.plot.mpl_connect("button_press_event", self._on_click)
        self.add_row(self.open_button, self.locate_button)
        self.add_row(self.entry, self.measure)
        self.add(self.work, self.table, self.plot, tall=self.table)
        self.column.addStretch()
        self.entry.currentIndexChanged.connect(self._show)
        self.measure.currentIndexChanged.connect(self._show)
        bench.watch(self._forget, "case")
        knowing.watch(self._jump, "regions")
        self._show()

    @property
    def board(self) -> Scoreboard | None:
        return self.boards[self.entry.currentIndex()] if self.boards else None

    def open(self, path: Path) -> None:
        def take(boards: list[Scoreboard]) -> None:
            self.boards = boards
            with QSignalBlocker(self.entry):
                self.entry.clear()
                self.entry.addItems([board.label for board in boards])
            self.bench.update(evaluation=evaluation_folder(path.absolute()))
            self._show()

        self.work.start("Reading the evaluation…", once(partial(read_evaluation, path)), take)

    def locate(self, folder: Path) -> None:
        self.boards = [board.found_in(folder) for board in self.boards]
        if (number := self.table.current) is not None:
            self._open_case(number)

    def refresh(self) -> None:
        result, warning = self.bench.result, ""
        if self._opened and result is not None:
            warning = self._opened[0].differs(self._opened[1], result)
        self.note.say(warning)

    def _forget(self) -> None:
        self._opened, self._must_jump = None, False

    def _values(self) -> tuple[np.ndarray, np.ndarray]:
        """Each case's uncertainty, NaN where it has none, and its Dice."""
        assert self.board is not None
        measure = list(CASE_DOUBTS)[self.measure.currentIndex()]
        pairs = [(each.get(measure), each["dice"]) for each in self.board.cases.values()]
        doubt, dice = np.array(pairs, float).reshape(-1, 2).T
        return doubt, dice

    def _show(self) -> None:
        board = self.board
        for widget in (self.entry, self.measure, self.table, self.plot):
            widget.setVisible(board is not None)
        self.locate_button.setEnabled(board is not None)
        if board is None:
            return
        names = [*_FIGURES.values(), list(CASE_DOUBTS)[self.measure.currentIndex()]]
        self.table.fill(
            [
                [words(case), *(figure(values.get(name), METRICS[name].form) for name in names)]
                for case, values in board.cases.items()
            ]
        )
        self._show_plot()

    def _show_plot(self) -> None:
        doubt, dice = self._values()
        label, lacking = self.measure.currentText(), int(np.isnan(doubt).sum())
        if lacking == doubt.size:
            self.plot.say(f"No case here has a figure for {label}. That does not mean sure.")
            return
        label += f" ({lacking} without it are not shown)" * bool(lacking)
        chosen = self.table.current
        self.plot.plot(partial(charts.cohort, doubt=doubt, dice=dice, label=label, chosen=chosen))

    def _on_click(self, event: Any) -> None:
        if self.board is not None and event.inaxes is not None:
            dots = event.inaxes.transData.transform(np.column_stack(self._values()))
            gaps = np.nan_to_num(np.hypot(*(dots - (event.x, event.y)).T), nan=np.inf)
            if gaps.min() <= _CLICK_PIXELS * self.plot.devicePixelRatioF():
                self.table.choose(int(gaps.argmin()))

    def _open_case(self, number: int) -> None:
        if (board := self.board) is not None:
            case = list(board.cases)[number]
            arrive = partial(self._arrive, board, case)
            self.bench.controller.open_made(partial(board.read, case), then=arrive)
            self._show_plot()

    def _arrive(self, board: Scoreboard, case: str) -> None:
        controller, state = self.bench.controller, self.bench.state
        self._opened, self._must_jump = (board, case), True
        if state.result is None:
            # The slice on screen is sampled first, so the error shows long before the run ends.
            if worst := board.worst(case):
                self.bench.main.canvas.go_to(worst)
                self._must_jump = False
            controller.configure(model=board.places.model or board.model, **vars(board.settings))
            controller.set_threshold(board.threshold)
            controller.sample()
        self.refresh()

    def _jump(self) -> None:
        regions = self.knowing.regions
        if self._must_jump and regions:
            self._must_jump = False
            self.bench.main.canvas.go_to(regions[0].voxel)

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the output of evaluate"):
            self.open(Path(folder))

    def _ask_cases(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the scans or saved results"):
            self.locate(Path(folder))
