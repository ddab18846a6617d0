"""The measures of a finished result as a small table, and its report."""

import re
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

from napari_pbnn.errors import PbnnError
from napari_pbnn.measures import wording
from napari_pbnn.measures.tumour import Measurements
from napari_pbnn.review.report.blocks import paragraphs
from napari_pbnn.review.report.contents import write_results_report
from napari_pbnn.review.report.page import PAGES, TEXT, report_text
from napari_pbnn.review.report.sheet import measures_table
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.jobs import JobRunner, once, soon
from napari_pbnn.viewer.widgets.parts import Column, Text, button
from napari_pbnn.viewer.widgets.table import Table

_COLUMNS = {
    "Measure": "Click a lesion or its diameters to go there.",
    "Value": "Of the outline as it stands, with any corrections.",
    "Interval": "How far the true value may lie from it, or a remark on it.",
}
_SETTLE_MS = 250  # A slider or a brush changes the result many times a second.
_MOST_ROWS = 9

Voxel = tuple[int, ...]


class MeasuresTable(Column):
    """The finding in two sentences, over the table of measures. It measures in a worker.

    Parameters
    ----------
    buttons
        Whether it has its own "Copy" and "Report…", which a review has elsewhere.
    """

    went_to = Signal(tuple)
    """The working voxel of the lesion or the diameters that were clicked."""

    def __init__(self, *, buttons: bool = True) -> None:
        super().__init__()
        self.measures: Measurements | None = None
        self.prior: Result | None = None
        """A study to set beside this one in the report. Its patient ID has been checked."""
        self.confirmed = False
        """Whether the reader has confirmed this outline for that comparison."""
        self._result: Result | None = None
        self._places: list[Voxel | None] = []
        self._measuring, self._writing = JobRunner(), JobRunner()
        self._timer = soon(self._measure, self, _SETTLE_MS)
        self.finding, self.note = Text(), Text("small")
        self.table = Table(_COLUMNS, self._go, wide=0, sort_by=None)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.add(self.finding, self.table)
        self._buttons = []
        if buttons:
            self._buttons = [
                button("Copy", "The finding and the table, as plain text.", self.copy),
                button("Report…", "Write this result's report as PDF or HTML.", self.save_report),
            ]
            self.add_row(*self._buttons)
        self.add(self.note)
        self._show(None)

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self._measuring.busy or self._writing.busy

    def show_result(self, result: Result | None) -> None:
        """Show a finished result's measures soon, and none until then."""
        if result is self._result:
            return
        self._result = result
        self._measuring.cancel()
        self._show(None, "Measuring…" * (result is not None))
        self._timer.start()

    def copy(self) -> None:
        if self._result and self.measures and (clipboard := QApplication.clipboard()):
            measures, said = self.measures, " ".join(wording.finding(self.measures))
            notes = [*wording.location_lines(measures), *wording.notes(measures)]
            blocks = [
                *paragraphs("text", [self._result.case.name, said]),
                *measures_table(measures),
            ]
            clipboard.setText(report_text([*blocks, *paragraphs("text", notes)]))
            self.note.say("The finding and the table are copied.")

    def save_report(self) -> None:
        if (result := self._result) and (file := ask_report_file(self, Path(), result.case.name)):
            self.note.say(f"Writing {file.name}…")
            write = partial(write_results_report, [result], file, result.case.name, self.prior)
            self._writing.start(
                once(partial(write, same_patient=True, confirmed=self.confirmed)),
                done=lambda notes: self.note.say(" ".join([f"Written: {file}", *notes])),
                failed=lambda error: self.note.say(str(error)),
            )

    def stop(self) -> None:
        """Drop whatever is being measured, as its window closes."""
        self._timer.stop()
        self._measuring.cancel()
        self._writing.cancel()

    def _measure(self) -> None:
        if result := self._result:
            self._measuring.start(once(lambda: result.measures), done=self._show, failed=self._fail)

    def _fail(self, error: PbnnError) -> None:
        self._show(None, str(error))

    def _show(self, measures: Measurements | None, instead: str = "") -> None:
        self.measures = measures
        for each in self._buttons:
            each.setEnabled(measures is not None)
            each.setVisible(self._result is not None)
        self.note.say("")
        self.table.setVisible(self._result is not None)
        if measures is None:
            self.table.fill([])  # It keeps its height, so that nothing below it jumps.
            self.finding.say(instead)
            return
        rows = [(row, row.title) for row in wording.rows(measures)]
        lesions = enumerate(measures.lesions, 1) if len(measures.lesions) > 1 else ()
        rows += [(wording.lesion_row(*each), wording.lesion_line(*each)) for each in lesions]
        self._places = [row.voxel for row, _ in rows]
        cells = []
        for row, tip in rows:
            value, _, remark = row.value.partition(", ")  # A remark would crowd out the titles.
            beside = " ".join(filter(None, (remark, row.interval)))
            cells.append([(row.title, tip), (value, None), (beside, None)])
        self.table.fill(cells)
        self.table.setColumnHidden(2, not any(each[2][0] for each in cells))
        header = self.table.header()
        assert header is not None
        height = min(len(rows), _MOST_ROWS) * self.table.sizeHintForRow(0)
        self.table.setFixedHeight(header.sizeHint().height() + height + 4)
        tip = "\n".join([*wording.location_lines(measures), *wording.notes(measures)])
        self.finding.say(" ".join(wording.finding(measures)), tip)

    def _go(self, row: int) -> None:
        if voxel := self._places[row]:
            self.went_to.emit(voxel)


def ask_report_file(parent: QWidget, folder: Path, name: str) -> Path | None:
    """Ask where a report goes. A name without a known ending gets that of the chosen kind."""
    kinds = {"PDF (*.pdf)": ".pdf", "Web page (*.html)": ".html", "Text (*.txt)": TEXT}
    offered = folder / (re.sub(r"[^\w.-]+", "_", name) + ".pdf")
    chosen, kind = QFileDialog.getSaveFileName(parent, "Report", str(offered), ";;".join(kinds))
    if not chosen or Path(chosen).suffix.lower() in (*PAGES, TEXT):
        return Path(chosen) if chosen else None
    file = Path(chosen + kinds.get(kind, ".pdf"))
    # The dialog asked about replacing another name, so it must be asked about this one.
    return ask_report_file(parent, file.parent, file.stem) if file.exists() else file
