"""The worklist, with the reader's name above it and the queue's progress below."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QSignalBlocker, Qt
from qtpy.QtGui import QFont
from qtpy.QtWidgets import QComboBox, QLineEdit, QSizePolicy, QTableView

from napari_pbnn.review.queue import Update
from napari_pbnn.review.verdicts import CHOICES
from napari_pbnn.review.worklist import FILTERS, Row
from napari_pbnn.viewer.panels.parts import Column, Text, tooltip
from napari_pbnn.viewer.review.desk import Desk
from napari_pbnn.viewer.review.panels.parts import action, leave_keys_alone, set_up_table
from napari_pbnn.viewer.review.panels.reader import ask_reader
from napari_pbnn.viewer.review.sitting import Sitting

_WIDTH = 305
_Role = Qt.ItemDataRole
# By what each sorts: its heading, width in pixels and meaning.
_COLUMNS = {
    "name": ("Case", 0, "A click on a heading sorts by it."),
    "verdict": ("Status", 72, "Your verdict, or else how far the sampling is. * is corrected."),
    "volume": ("mL", 40, "The predicted volume, without corrections. ~ is provisional."),
    "expected_dice": ("E.Dice", 40, "The Dice that the model expects of itself."),
    "warnings": ("!", 24, "! if the model asks for review, then the number of warnings."),
}
_SORTS = {
    "trust": "least trusted first",
    "expected_dice": "by expected Dice",
    "dice": "by true Dice",
}


def cells(row: Row) -> tuple[str, ...]:
    rough = "~" * (row.status == "provisional")
    status = (
        CHOICES[row.verdict].lower().removesuffix(" edits")
        if row.verdict
        else {"final": "ready"}.get(row.status, row.status)
    )
    return (
        row.name,
        status + "*" * row.corrected,
        "" if row.volume_ml is None else f"{rough}{row.volume_ml:.{0 if rough else 1}f}",
        "" if row.expected_dice is None else f"{rough}{row.expected_dice:.2f}",
        "!" * bool(row.needs_review) + str(len(row.warnings) or ""),
    )


class Rows(QAbstractTableModel):
    """A model, and not a table of items, so that only the rows in sight cost anything."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Row] = ()

    def show(self, rows: Sequence[Row]) -> None:
        if [row.key for row in rows] == [row.key for row in self.rows]:
            self.rows = rows
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, len(_COLUMNS) - 1))
        else:
            self.beginResetModel()
            self.rows = rows
            self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Any, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        heading, _, meaning = list(_COLUMNS.values())[section]
        return {_Role.DisplayRole: heading, _Role.ToolTipRole: tooltip(meaning)}.get(_Role(role))

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        row = self.rows[index.row()]
        if role == _Role.DisplayRole:
            return cells(row)[index.column()]
        if role == _Role.ToolTipRole:
            flag = "The model asks for review." * bool(row.needs_review)
            dice = "" if row.dice is None else f"Dice against the truth: {row.dice:.3f}"
            lines = (row.name, row.display_id, row.cause, flag, dice, *row.warnings)
            return tooltip("\n".join(filter(None, lines)))
        if role == _Role.TextAlignmentRole and index.column():
            return Qt.AlignmentFlag.AlignCenter
        if role == _Role.FontRole and row.verdict and index.column() == 1:
            font = QFont()
            font.setItalic(True)
            return font
        return None


class WorklistPanel(Column):
    def __init__(self, sitting: Sitting, desk: Desk) -> None:
        super().__init__()
        self._sitting, self._desk, listing = sitting, desk, desk.listing
        self.who = Text("strong")
        self.change = action(
            sitting, "Change…", "Another reader, or what is hidden.", self._change_reader
        )
        self.search = QLineEdit()
        self.search.setPlaceholderText("Find a case (Ctrl+F)")
        self.search.setToolTip(tooltip("Part of a case's name or ID."))
        self.search.textEdited.connect(lambda text: listing.filter(search=text))
        self.shown, self.order = QComboBox(), QComboBox()
        self.shown.setToolTip(tooltip("Which cases are listed. The open one always is."))
        self.order.setToolTip(tooltip("The order. It changes only when you ask."))
        self.shown.activated.connect(lambda _: listing.filter(show=self.shown.currentText()))
        self.order.activated.connect(lambda _: listing.sort(self.order.currentData()))
        self.model, self.table = Rows(), QTableView()
        self.table.setModel(self.model)
        for place, (_, width, _) in enumerate(_COLUMNS.values()):
            self.table.setColumnWidth(place, width)
        set_up_table(self.table, stretching=0)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.pressed.connect(
            lambda index: sitting.perform(partial(desk.open, self.model.rows[index.row()].key))
        )
        self.table.horizontalHeader().sectionClicked.connect(self._sort_by_column)  # type: ignore[union-attr]
        self.sort_again = action(
            sitting,
            "Ctrl+R  Put the least trusted first",
            "Also looks for cases that were added to the folder.",
            listing.rescan,
        )
        self.progress, self.standstill = Text("small"), Text("small error")
        self.change.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.add_row(self.who, self.change)
        self.add(self.search)
        self.add_row(self.shown, self.order)
        self.add(self.table, self.sort_again, self.progress, self.standstill)
        self.column.setStretchFactor(self.table, 1)
        self.column.setContentsMargins(4, 4, 0, 2)
        self.setFixedWidth(_WIDTH)
        leave_keys_alone(self)
        sitting.watch(self._show_choices, "review_changes", "order", "order_is_stale", "show")
        sitting.watch(self._show_rows, "listed", "key", "order_is_stale")
        sitting.watch(self._show_progress, "rows", "queue")
        sitting.watch(lambda: self.standstill.say(sitting.standstill), "standstill")

    def begin_search(self) -> None:
        self.parentWidget().show()
        self.search.setFocus()
        self.search.selectAll()

    def _change_reader(self) -> None:
        review = self._sitting.review
        if changed := ask_reader(review, self):
            self._desk.change_reader(changed)

    def _sort_by_column(self, column: int) -> None:
        by = list(_COLUMNS)[column]
        self._desk.listing.sort(by, self._sitting.order == (by, False))

    def _show_choices(self) -> None:
        sitting, review = self._sitting, self._sitting.review
        hidden = review.blinding.describe()
        self.who.say(f"{review.reader}{f', blind to {hidden}' * bool(hidden)}", "The reader.")
        with QSignalBlocker(self.shown), QSignalBlocker(self.order):
            self.shown.clear()
            self.shown.addItems([name for name in FILTERS if self._desk.listing.may_show(name)])
            self.shown.setCurrentText(sitting.show)
            self.order.clear()
            for by in review.sortable:
                name = _SORTS.get(by, f"by {by}") + ", reversed" * (sitting.order == (by, True))
                stale = by == "trust" and sitting.order_is_stale
                self.order.addItem("outdated order" if stale else name, by)
            self.order.setCurrentIndex(self.order.findData(sitting.order[0]))

    def _show_rows(self) -> None:
        sitting = self._sitting
        self.model.show(sitting.listed)
        before = self.table.currentIndex().row()  # Other rows leave none highlighted.
        keys = [row.key for row in sitting.listed]
        if sitting.key in keys and (place := keys.index(sitting.key)) != before:
            self.table.selectRow(place)
        self.sort_again.setVisible(sitting.order_is_stale)

    def _show_progress(self) -> None:
        rows, queue = self._sitting.rows, self._sitting.queue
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
