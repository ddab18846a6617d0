"""The findings, and the tools for correcting."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

from napari_pbnn.data.corrections import KEPT
from napari_pbnn.data.regions import region_title
from napari_pbnn.review import wording
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.controls import ROW_HEIGHT, action, set_up_table
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.strokes import ADD, NOT_TUMOUR, REMOVE, TOOLS, TUMOUR
from napari_pbnn.viewer.widgets.parts import Column, Text, choice, tooltip

_COLUMNS = {"": 14, "Finding": 0, "mL": 34, "Score": 36, "You": 56}
_ROW_HEIGHT, _MOST_ROWS = 29, 6  # A row says what is in question, and under that where.
_KEYS = {TUMOUR: "Q", NOT_TUMOUR: "V", ADD: "B", REMOVE: "E"}


class FindingsPanel(Column):
    def __init__(
        self,
        state: ReviewState,
        controller: ReviewController,
        navigation: Navigation,
        editing: Editing,
    ) -> None:
        super().__init__()
        self._state = state
        self.table = QTableWidget(0, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels(_COLUMNS)
        for place, width in enumerate(_COLUMNS.values()):
            self.table.setColumnWidth(place, width)
        set_up_table(self.table, stretching=1)
        self.table.setWordWrap(True)
        self.table.cellPressed.connect(
            lambda row, _: state.perform(partial(navigation.go_to_finding, row))
        )
        self.note = Text("small")
        make = partial(action, state)
        self.next = make("N Next", "Go to the next finding.", partial(navigation.step_finding, 1))
        self.decisions = [
            make(label, tip, partial(editing.decide, decision))
            for label, tip, decision in (
                ("Y Take", "Take the finding's dashed outline into the mask.", None),
                ("K Keep", "Keep the outline here as the model has it.", KEPT),
            )
        ]
        self.tools = {
            tool: make(f"{_KEYS[tool]} {label}", tip, partial(editing.choose_tool, tool), lit=True)
            for tool, (label, tip) in TOOLS.items()
        }
        self.undo = make(
            "Undo", "Take back the last action: Ctrl+Z. Ctrl+Y redoes.", controller.undo
        )
        self.discard = make("Discard", "Drop all your corrections of this case.", editing.discard)
        self.region = choice("The region of the maps, the findings and the tools. Key G.")
        self.region.activated.connect(
            lambda _: state.perform(partial(controller.set_region, self.region.currentData()))
        )
        self.add(self.region, self.table, self.note)
        self.add_row(self.next, *self.decisions, self.undo, self.discard)
        self.add_row(*self.tools.values())
        state.watch(self._show_findings, "opened", "edits")
        state.watch(self._show_choice, "opened", "edits", "finding", "tool", "region")

    def _show_findings(self) -> None:
        opened = self._state.opened
        findings = list(wording.decisions(opened, self._state.corrections)) if opened else []
        self.region.clear()
        for region in opened.regions if opened else ():
            self.region.addItem(f"G  Work on: {region_title(region)}", region)
        self.region.setVisible(self.region.count() > 1)
        self.table.setRowCount(len(findings))
        for row, (finding, decision, change) in enumerate(findings):
            cells = (
                str(row + 1),
                f"{finding.label}\n{finding.place}",
                f"{finding.volume_ml:.{1 if finding.volume_ml >= 1 else 2}f}",
                f"{finding.score:.2f}",
                decision,
            )
            self.table.setRowHeight(row, _ROW_HEIGHT)
            for place, text in enumerate(cells):
                item = QTableWidgetItem(text)
                item.setToolTip(tooltip(f"{finding.describe()}\n{change}".strip()))
                if place != 1:
                    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.table.setItem(row, place, item)
        self.table.setFixedHeight(ROW_HEIGHT + _ROW_HEIGHT * min(len(findings), _MOST_ROWS) + 4)
        for widget in (self.table, self.next, *self.decisions):
            widget.setVisible(bool(findings))
        self.note.say(wording.findings_note(opened) if opened else "")

    def _show_choice(self) -> None:
        state = self._state
        self.region.setCurrentIndex(self.region.findData(state.region))
        if state.finding is None:
            self.table.clearSelection()
        else:
            self.table.selectRow(state.finding)
        for each in self.decisions:
            each.setEnabled(state.finding is not None)
        for tool, each in self.tools.items():
            each.setChecked(tool == state.tool)
        self.discard.setEnabled(bool(state.corrections.regions))
        self.setEnabled(state.opened is not None)
