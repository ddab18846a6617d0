"""The tab that shows an evaluation as a table and a plot, whose cases open at a click."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QFileDialog

from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.evaluation.catalogue import CASE_READOUTS, METRICS, named
from napari_pbnn.evaluation.scoreboard import Scoreboard, evaluation_folder, read_evaluation
from napari_pbnn.evaluation.warnings import sentences_of
from napari_pbnn.viewer.errors import charts
from napari_pbnn.viewer.errors.views.tab import Tab
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.widgets.parts import button, choice
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.table import Table, figure, words
from napari_pbnn.viewer.widgets.thresholds import RegionChoice

_CLICK_PIXELS = 12
_FIGURES = {"Dice": "dice", "HD95": "hd95_mm", "Missed": "missed_ml", "Over": "overcalled_ml"}


class CohortTab(Tab):
    title = "Cohort"
    tip = "The output of evaluate. A click opens that case at its worst error."

    def build(self) -> None:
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
        self.region = RegionChoice(lambda _: self._show())
        self.measure = choice(
            "What the model says of a case without its truth.", *CASE_READOUTS.values()
        )
        columns = {
            "Case": "Click a case to open it, and a heading to sort.",
            **{heading: METRICS[name].label for heading, name in _FIGURES.items()},
            "Read-out": "The read-out that is chosen above.",
            "!": "The number of its warnings, which show when it is opened.",
        }
        self.table = Table(columns, self._open_case, wide=0, sort_by=1)
        self.plot = Plot(self.controller.viewer, "Each dot is a case. Click one to open it.", 200)
        self.plot.mpl_connect("button_press_event", self._on_click)
        self.add_row(self.open_button, self.locate_button)
        self.add(self.entry)
        self.add_row(self.region, self.measure)
        self.add(self.work, self.table, self.plot, tall=self.table)
        self.column.addStretch()
        for each in (self.entry, self.measure):
            each.currentIndexChanged.connect(self._show)
        self.state.watch(self._forget, "case")
        self.state.watch(self._jump, "errors")
        self._show()

    @property
    def board(self) -> Scoreboard | None:
        return self.boards[self.entry.currentIndex()] if self.boards else None

    def open(self, path: Path) -> None:
        def take(boards: list[Scoreboard]) -> None:
            self.boards = boards
            cases = [each for board in boards for each in board.cases.values()]
            regions = [r for r in REGIONS if any(named("dice", r) in each for each in cases)]
            self.region.set(regions, WHOLE)
            with QSignalBlocker(self.entry):
                self.entry.clear()
                self.entry.addItems([board.label for board in boards])
            self.state.update(evaluation=evaluation_folder(path.absolute()))
            self._show()

        self.work.start("Reading the evaluation…", once(partial(read_evaluation, path)), take)

    def locate(self, folder: Path) -> None:
        self.boards = [board.found_in(folder) for board in self.boards]
        if (number := self.table.current) is not None:
            self._open_case(number)

    def refresh(self) -> None:
        said = []
        if self._opened and (result := self.state.result) is not None:
            board, case = self._opened
            said = [board.differs(case, result.for_region(WHOLE)), *sentences_of(board.cases[case])]
        self.note.say(" ".join(said).strip())

    def _forget(self) -> None:
        self._opened, self._must_jump = None, False

    def _column(self, metric: str) -> list[Any]:
        """Each case's figure for the chosen region, or None where it has none."""
        assert self.board is not None
        name = named(metric, self.region.currentData())
        return [each.get(name) for each in self.board.cases.values()]

    def _points(self) -> np.ndarray:
        """Each case's read-out and Dice, as (case, 2), with NaN where it has none."""
        readout = list(CASE_READOUTS)[self.measure.currentIndex()]
        return np.array([self._column(readout), self._column("dice")], float).T

    def _show(self) -> None:
        board = self.board
        for widget in (self.entry, self.measure, self.table, self.plot):
            widget.setVisible(board is not None)
        self.locate_button.setEnabled(board is not None)
        if board is None:
            return
        names = [*_FIGURES.values(), list(CASE_READOUTS)[self.measure.currentIndex()]]
        columns = [[figure(each, METRICS[n].form) for each in self._column(n)] for n in names]
        for row, truth_ml in enumerate(self._column("truth_ml")):
            if truth_ml == 0:
                text, dice = columns[0][row]
                columns[0][row] = f"{text}, empty truth", dice
        warned = [figure(len(sentences_of(each)) or None, "d") for each in board.cases.values()]
        self.table.fill(list(zip(map(words, board.cases), *columns, warned, strict=True)))
        self._show_plot()

    def _show_plot(self) -> None:
        points, label = self._points(), self.measure.currentText()
        lacking = int(np.isnan(points).any(axis=1).sum())
        if lacking == len(points):
            self.plot.say(f"No case here has a figure for {label}. That does not mean sure.")
            return
        label += f" ({lacking} without it are not shown)" * bool(lacking)
        empty, chosen = np.array(self._column("truth_ml"), float) == 0, self.table.current
        self.plot.plot(
            partial(charts.cohort, points=points, empty=empty, label=label, chosen=chosen)
        )

    def _on_click(self, event: Any) -> None:
        if self.board is not None and event.inaxes is not None:
            dots = event.inaxes.transData.transform(self._points())
            gaps = np.nan_to_num(np.hypot(*(dots - (event.x, event.y)).T), nan=np.inf)
            if gaps.min() <= _CLICK_PIXELS * self.plot.devicePixelRatioF():
                self.table.choose(int(gaps.argmin()))

    def _open_case(self, number: int) -> None:
        if (board := self.board) is not None:
            case = list(board.cases)[number]
            arrive = partial(self._arrive, board, case)
            self.controller.main.open_made(partial(board.read, case), then=arrive)
            self._show_plot()

    def _arrive(self, board: Scoreboard, case: str) -> None:
        controller, state = self.controller.main, self.state.main
        self._opened, self._must_jump = (board, case), True
        if state.result is None:
            # The slice on screen is sampled first, so the error shows long before the run ends.
            if worst := board.worst(case):
                self.main.canvas.go_to(worst)
                self._must_jump = self.region.currentData() != WHOLE
            controller.configure(model=board.locations.model or board.model, **vars(board.settings))
            controller.set_threshold(board.threshold)
            controller.sample()
        self.refresh()

    def _jump(self) -> None:
        """Go to the worst error of the table's region, in a case that has just been opened."""
        result, errors, wanted = self.state.result, self.state.errors, self.region.currentData()
        if not self._must_jump or result is None or errors is None:
            return
        if wanted != result.region and wanted in result.regions:
            self.controller.main.set_region(wanted)  # Its errors will bring us back here.
            return
        self._must_jump = False
        if errors:
            self.main.canvas.go_to(errors[0].voxel)

    def _ask(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the output of evaluate"):
            self.open(Path(folder))

    def _ask_cases(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose the scans or saved results"):
            self.locate(Path(folder))
