"""The worklist, with the reader's name above it and the queue's progress below."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QSignalBlocker, Qt
from qtpy.QtGui import QFont
from qtpy.QtWidgets import QComboBox, QLineEdit, QSizePolicy, QTableView

from napari_pbnn.review import wording
from napari_pbnn.review.queue import Update
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.session import Review
from napari_pbnn.review.worklist import FILTERS
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.panels.controls import action, leave_keys_alone, set_up_table
from napari_pbnn.viewer.review.panels.reader import ReaderDialog
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip

_Role = Qt.ItemDataRole
# Each column's heading, width in pixels and meaning, by the name of the order that it sorts in.
COLUMNS = {
    "name": ("Case", 0, "A click on a heading sorts by it."),
    "verdict": ("Status", 68, "Your verdict, or else how far the sampling is. * is corrected."),
    "volume": (
        "mL",
        46,
        "The whole tumour with your corrections, unless you rejected it. ~ is provisional.",
    ),
    "expected_dice": ("E.Dice", 40, "The Dice that the model expects of itself."),
    "warnings": ("!", 24, "! if the model asks for review, then the number of warnings."),
}


_WIDTH = 305
_SORTS = {
    "trust": "least trusted first",
    "expected_dice": "by expected Dice",
    "dice": "by true Dice",
}


def cells(record: CaseRecord) -> tuple[str, ...]:
    figures, volume = record.figures, record.volume_ml()
    rough = "~" * bool(figures and figures.provisional)
    expected_dice = figures.whole.expected_dice if figures else None
    status = (record.choice or "").removesuffix("-edits") or record.status.replace("final", "ready")
    return (
        record.name,
        status + "*" * record.corrected,
        "" if volume is None else f"{rough}{volume:.1f}",
        "" if expected_dice is None else f"{rough}{expected_dice:.2f}",
        "!" * bool(figures and figures.needs_review) + str(len(record.warnings) or ""),
    )


class Rows(QAbstractTableModel):
    """A model, and not a table of items, so that only the rows in sight cost anything."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[CaseRecord] = ()

    def show(self, rows: Sequence[CaseRecord]) -> None:
        if [row.key for row in rows] == [row.key for row in self.rows]:
            self.rows = rows
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, len(COLUMNS) - 1))
        else:
            self.beginResetModel()
            self.rows = rows
            self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Any, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        heading, _, meaning = list(COLUMNS.values())[section]
        return {_Role.DisplayRole: heading, _Role.ToolTipRole: tooltip(meaning)}.get(_Role(role))

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        row = self.rows[index.row()]
        if role == _Role.DisplayRole:
            return cells(row)[index.column()]
        if role == _Role.ToolTipRole:
            lines = [row.name, row.display_id, *wording.volume_lines(row)]
            lines += [*wording.ruler_lines(row), *wording.caution_lines(row)]
            return tooltip("\n".join(filter(None, lines)))
        if role == _Role.TextAlignmentRole and index.column():
            return Qt.AlignmentFlag.AlignCenter
        if role == _Role.FontRole and row.verdict and index.column() == 1:
            font = QFont()
            font.setItalic(True)
            return font
        return None


class WorklistPanel(Column):
    def __init__(self, state: ReviewState, controller: ReviewController) -> None:
        super().__init__()
        self._state, self._controller, worklist = state, controller, controller.worklist
        self._choices: object = None
        self.who = Text("strong")
        self.change = action(
            state, "Change…", "Another reader, or what is hidden.", self._change_reader
        )
        tip = "Review studies from the archive, in the place of this folder."
        self.pacs = action(state, "Open from PACS…", tip, self._open_from_pacs)
        self.search = QLineEdit()
        self.search.setPlaceholderText("Find (Ctrl+F)")
        self.search.setToolTip(tooltip("Part of a case's name or ID."))
        self.search.textEdited.connect(lambda text: worklist.filter(search=text))
        self.shown, self.order = QComboBox(), QComboBox()
        self.shown.setToolTip(tooltip("Which cases are listed. The open one always is."))
        self.order.setToolTip(tooltip("The order. It changes only when you ask."))
        self.shown.activated.connect(lambda _: worklist.filter(show=self.shown.currentText()))
        self.order.activated.connect(lambda _: worklist.sort(self.order.currentData()))
        self.model, self.table = Rows(), QTableView()
        self.table.setModel(self.model)
        for place, (_, width, _) in enumerate(COLUMNS.values()):
            self.table.setColumnWidth(place, width)
        set_up_table(self.table, stretching=0)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.pressed.connect(
            lambda index: state.perform(partial(controller.open, self.model.rows[index.row()].key))
        )
        self.table.horizontalHeader().sectionClicked.connect(self._sort_by_column)  # type: ignore[union-attr]
        self.sort_again = action(
            state,
            "Ctrl+R  Put the least trusted first",
            "Also looks for cases that were added to the folder.",
            worklist.rescan,
        )
        self.progress, self.queue_error = Text("small"), Text("small error")
        self.change.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.add_row(self.who, self.change)
        self.add_row(self.search, self.pacs, wide=self.search)
        self.add_row(self.shown, self.order)
        self.add(self.table, self.sort_again, self.progress, self.queue_error, tall=self.table)
        self.column.setContentsMargins(4, 4, 0, 2)
        self.setFixedWidth(_WIDTH)
        leave_keys_alone(self)
        state.watch(self._show_choices, "reader_changes", "order", "rows", "show")
        state.watch(self._show_rows, "listed", "key", "order")
        state.watch(self._show_progress, "rows", "queue")
        state.watch(lambda: self.queue_error.say(state.queue_error), "queue_error")

    def begin_search(self) -> None:
        if dock := self.parentWidget():
            dock.show()
        self.search.setFocus()
        self.search.selectAll()

    def _change_reader(self) -> None:
        if changed := ReaderDialog(self._state.review, self).ask():
            self._controller.change_reader(changed)

    def _open_from_pacs(self) -> None:
        from napari_pbnn.viewer.pacs.opening import open_from_pacs

        state, now = self._state, self._state.review
        if fetched := open_from_pacs(self, worklist=True):
            run, hidden = None if now.run.predictions else now.run, now.blinding or None
            job = partial(Review.open, fetched.folder, reader=now.reader, run=run, blinding=hidden)
            done = state.guarded(self._controller.change_reader)
            self._controller.worklist.scanning.start(once(job), done=done, failed=state.fail)

    def _sort_by_column(self, column: int) -> None:
        by = list(COLUMNS)[column]
        self._controller.worklist.sort(by, self._state.order == (by, False))

    def _show_choices(self) -> None:
        state, review = self._state, self._state.review
        hidden = review.blinding.describe()
        self.who.say(f"{review.reader}{f', blind to {hidden}' * bool(hidden)}", "The reader.")
        choices = (
            state.reader_changes,
            state.order,
            state.show,
            self._controller.worklist.order_is_stale,
        )
        if choices == self._choices:  # Refilling a list would close it under the reader's mouse.
            return
        self._choices = choices
        with QSignalBlocker(self.shown), QSignalBlocker(self.order):
            self.shown.clear()
            self.shown.addItems(
                [name for name in FILTERS if self._controller.worklist.may_show(name)]
            )
            self.shown.setCurrentText(state.show)
            self.order.clear()
            for by in review.sortable:
                name = _SORTS.get(by, f"by {by}") + ", reversed" * (state.order == (by, True))
                stale = by == "trust" and self._controller.worklist.order_is_stale
                self.order.addItem("outdated order" if stale else name, by)
            self.order.setCurrentIndex(self.order.findData(state.order[0]))

    def _show_rows(self) -> None:
        state = self._state
        self.model.show(state.listed)
        before = self.table.currentIndex().row()  # Other rows leave none highlighted.
        keys = [row.key for row in state.listed]
        if state.key in keys and (place := keys.index(state.key)) != before:
            self.table.selectRow(place)
        self.sort_again.setVisible(self._controller.worklist.order_is_stale)

    def _show_progress(self) -> None:
        rows, queue = self._state.rows, self._state.queue
        judged = sum(row.verdict is not None and not row.unread for row in rows)
        failed = sum(row.status == "failed" for row in rows)
        lines = [f"{judged} of {len(rows)} have your verdict{f'; {failed} failed' * bool(failed)}."]
        if queue is not None:
            name = next((row.name for row in rows if row.key == queue.key), "")
            share = f", {queue.done:.0%}" if 0 < queue.done < 1 else ""
            lines += [f"{queue.doing} {name}{share}", *finish_times(queue, datetime.now())]
        self.progress.say("\n".join(lines))


def finish_times(queue: Update, now: datetime) -> list[str]:
    lines = []
    for what, seconds in (("ranked", queue.ranked_in), ("final", queue.seconds_left)):
        if seconds:
            end = now + timedelta(seconds=seconds + 30)
            day = "" if end.date() == now.date() else f" on {end.day} {end:%B}"
            lines.append(f"All {what} by about {end:%H:%M}{day}")
    return lines
