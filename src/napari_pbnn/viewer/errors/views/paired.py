"""Two models of an evaluation, case by case: their difference, and where each alone is right."""

from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QLabel

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.evaluation.gallery.paired import COMPARABLE, Paired, pair
from napari_pbnn.viewer.errors import tasks
from napari_pbnn.viewer.errors.views.saving import ask_file, offer_saving
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.table import Table, figure, words
from napari_pbnn.viewer.widgets.thresholds import RegionChoice
from napari_pbnn.viewer.widgets.work import Work

if TYPE_CHECKING:
    from napari_pbnn.viewer.errors.views.cohort import CohortTab

_COLUMNS = {
    "Case": "From A's greatest lead to B's. Click a case to see where each is right.",
    "A": "The metric under A.",
    "B": "The metric under B.",
    "A \u2212 B": "The paired difference.",
    "A right": "The mL where A is right and B is wrong.",
    "B right": "The mL where B is right and A is wrong.",
}


class PairedView(Column):
    """A is the entry that the tab has chosen."""

    title = "Paired"
    tip = "Where the model above, A, is right and another, B, is wrong, case by case."

    def __init__(self, tab: "CohortTab") -> None:
        super().__init__()
        self._tab = tab
        self.paired: Paired | None = None
        self.second = choice("Model B. The model that is chosen above is A.")
        self.measure = choice("The metric whose difference sorts the cases.")
        for name, metric in COMPARABLE.items():
            self.measure.addItem(metric.label, name)
        self.region = RegionChoice(lambda _: self.refresh())
        self.export = button("Export…", "This table as CSV.", self._ask_file)
        self.answer, self.notes, self.work, self.saving = (
            Text("small strong"),
            Text("small"),
            Work(),
            Work(),
        )
        self.table = Table(_COLUMNS, self._open, wide=0, sort_by=None)
        self.plot = Plot(tab.controller.viewer, "Each bar is a case. Click one to open it.", 130)
        self.plot.mpl_connect("button_press_event", self._on_click)
        offer_saving(self.plot, "paired", self.saving)
        self.add_row(QLabel("B"), self.second, wide=self.second)
        self.add_row(self.measure, self.region, self.export, wide=self.measure)
        self.add(
            self.work, self.saving, self.answer, self.notes, self.table, self.plot, tall=self.table
        )
        for each in (self.second, self.measure):
            each.currentIndexChanged.connect(self.refresh)

    def load(self) -> None:
        self.region.set(self._tab.regions, WHOLE)
        with QSignalBlocker(self.second):
            self.second.clear()
            self.second.addItems([board.label for board in self._tab.boards])

    def refresh(self) -> None:
        tab, folder = self._tab, self._tab.state.evaluation
        self.work.stop()
        self._take(None)
        if tab.board is None or folder is None:
            return
        if len(tab.boards) < 2:
            self.notes.say("This evaluation has one model. Evaluate another into the same folder.")
            return
        if self.second.currentText() == tab.board.label:
            with QSignalBlocker(self.second):
                self.second.setCurrentIndex(int(tab.board is tab.boards[0]))
        chosen = self.measure.currentData(), self.region.currentData()
        steps = once(
            partial(pair, folder, tab.board, tab.boards[self.second.currentIndex()], *chosen)
        )
        self.work.start("Pairing the cases…", steps, self._take)

    def _take(self, paired: Paired | None) -> None:
        self.paired, rows = paired, []
        for case in paired.cases if paired else ():
            form = paired.metric.form if paired else ""
            both = [figure(case.a, form), figure(case.b, form), figure(case.difference, "+" + form)]
            rows.append([words(case.case), *both, *(figure(ml, ".2f") for ml in case.right_ml[:2])])
        self.table.fill(rows)
        self.answer.say(paired.answer if paired else "")
        self.notes.say(" ".join(paired.notes) if paired else "")
        self.export.setEnabled(paired is not None)
        if paired is None:
            self.plot.say(" ")
        else:
            self.plot.plot(paired.plot())

    def _on_click(self, event: Any) -> None:
        if self.paired and event.inaxes and 1 <= round(event.xdata) <= len(self.paired.differences):
            self.table.choose(round(event.xdata) - 1)

    def _open(self, number: int) -> None:
        if (paired := self.paired) is not None:
            case = paired.cases[number]
            board = next(each for each in self._tab.boards if each.label == paired.a.label)
            scored = case.saved and partial(tasks.paired_as_scored, case.saved, case.region)
            self._tab.open_case(board, case.case, case.region, case.voxel, scored)
            self._tab.state.update(sequence="flair" if case.region == WHOLE else "t1ce")
            self.plot.plot(paired.plot(case.case))

    def _ask_file(self) -> None:
        if (paired := self.paired) and (file := ask_file(self, "Export", "paired", (".csv",))):
            self.saving.start("Writing…", once(partial(paired.write_table, file)))
