"""The worklist, with the reader's name above it and the queue's progress below."""

from datetime import datetime, timedelta
from functools import partial

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QComboBox, QLineEdit, QSizePolicy, QTableView

from napari_pbnn.review.queue import Update
from napari_pbnn.review.worklist import FILTERS
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.panels.controls import action, leave_keys_alone, set_up_table
from napari_pbnn.viewer.review.panels.reader import ReaderDialog
from napari_pbnn.viewer.review.panels.rows import COLUMNS, Rows
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column, Text, tooltip

_WIDTH = 305
_SORTS = {
    "trust": "least trusted first",
    "expected_dice": "by expected Dice",
    "dice": "by true Dice",
}


class WorklistPanel(Column):
    def __init__(self, sitting: ReviewState, desk: ReviewController) -> None:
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
        for place, (_, width, _) in enumerate(COLUMNS.values()):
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
        self.add(self.table, self.sort_again, self.progress, self.standstill, tall=self.table)
        self.column.setContentsMargins(4, 4, 0, 2)
        self.setFixedWidth(_WIDTH)
        leave_keys_alone(self)
        sitting.watch(self._show_choices, "review_changes", "order", "order_is_stale", "show")
        sitting.watch(self._show_rows, "listed", "key", "order_is_stale")
        sitting.watch(self._show_progress, "rows", "queue")
        sitting.watch(lambda: self.standstill.say(sitting.standstill), "standstill")

    def begin_search(self) -> None:
        if dock := self.parentWidget():
            dock.show()
        self.search.setFocus()
        self.search.selectAll()

    def _change_reader(self) -> None:
        if changed := ReaderDialog(self._sitting.review, self).ask():
            self._desk.change_reader(changed)

    def _sort_by_column(self, column: int) -> None:
        by = list(COLUMNS)[column]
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
