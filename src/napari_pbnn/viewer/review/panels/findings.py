"""The findings, and the tools for correcting."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.controls import ROW_HEIGHT, action, set_up_table
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import ADD, REMOVE, RULER
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip

_COLUMNS = {"": 14, "Finding": 0, "Side": 54, "mL": 34, "Score": 36, "You": 62}
_RULED = {None: "", "accepted": "kept", "added": "included", "removed": "excluded"}


class FindingsPanel(Column):
    def __init__(self, sitting: ReviewState, looking: Navigation, editing: Editing) -> None:
        super().__init__()
        self._sitting = sitting
        self.table = QTableWidget(0, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels(_COLUMNS)
        self.table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for place, width in enumerate(_COLUMNS.values()):
            self.table.setColumnWidth(place, width)
        set_up_table(self.table, stretching=1)
        self.table.cellPressed.connect(
            lambda row, _: sitting.perform(partial(looking.go_to_finding, row))
        )
        self.note = Text("small")
        make = partial(action, sitting)
        self.next = make("N Next", "Go to the next finding.", partial(looking.step_finding, 1))
        self.rulings = [
            make(label, tip, partial(editing.rule, ruling))
            for label, tip, ruling in (
                ("K Keep", "Accept this finding as the model has it.", "accept"),
                ("I Include", "Add all of this finding to the tumour.", "add"),
                ("X Exclude", "Remove all of this finding from the tumour.", "remove"),
            )
        ]
        self.tools = {
            tool: make(label, tip, partial(editing.choose_tool, tool), lit=True)
            for label, tip, tool in (
                ("B Brush", "Paint tumour. A closed loop is filled; [ and ] set the width.", ADD),
                ("E Erase", "Paint what is not tumour. A closed loop is filled.", REMOVE),
                ("R Ruler", "Drag to measure in mm. Backspace drops the last measurement.", RULER),
            )
        }
        self.undo = make("Undo", "Ctrl+Z; Ctrl+Y redoes.", editing.undo)
        self.discard = make("Discard", "Drop all your corrections of this case.", editing.discard)
        self.add(self.table, self.note)
        self.add_row(self.next, *self.rulings)
        self.add_row(*self.tools.values(), self.undo, self.discard)
        sitting.watch(self._show_findings, "opened", "edits")
        sitting.watch(self._show_choice, "opened", "edits", "finding", "tool")

    def _show_findings(self) -> None:
        opened, corrections = self._sitting.opened, self._sitting.corrections
        findings = opened.findings if opened else ()
        self.table.setRowCount(len(findings))
        for row, finding in enumerate(findings):
            cells = (
                str(row + 1),
                finding.label,
                finding.side,
                f"{finding.volume_ml:.{1 if finding.volume_ml >= 1 else 2}f}",
                f"{finding.score:.2f}",
                _RULED[corrections.decision(finding.voxels)],
            )
            for place, text in enumerate(cells):
                item = QTableWidgetItem(text)
                item.setToolTip(tooltip(finding.describe()))
                if place != 1:
                    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.table.setItem(row, place, item)
        self.table.setFixedHeight(ROW_HEIGHT * (len(findings) + 1) + 4)
        for widget in (self.table, self.next, *self.rulings):
            widget.setVisible(bool(findings))
        self.note.say(opened.findings_note if opened else "")

    def _show_choice(self) -> None:
        sitting = self._sitting
        if sitting.finding is None:
            self.table.clearSelection()
        else:
            self.table.selectRow(sitting.finding)
        for each in self.rulings:
            each.setEnabled(sitting.finding is not None)
        for tool, each in self.tools.items():
            each.setChecked(tool == sitting.tool)
        self.discard.setEnabled(bool(sitting.corrections.voxels.size))
        self.setEnabled(sitting.opened is not None)
