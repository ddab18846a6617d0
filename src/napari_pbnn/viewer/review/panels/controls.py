"""Buttons and tables that leave the keyboard to the reader's keys."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QTableView,
    QWidget,
)

from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import CHOSEN, button

ROW_HEIGHT = 19


def action(
    sitting: ReviewState, label: str, tip: str, act: Callable[[], object], *, lit: bool = False
) -> QPushButton:
    """A button that acts as a key does. The state alone lights one that is `lit`."""
    made = button(label, tip, lambda: sitting.perform(act))
    made.setStyleSheet(
        f"QPushButton {{ font-size: 8pt; padding: 4px 5px; }} QPushButton:checked {{ {CHOSEN} }}"
    )
    made.setCheckable(lit)
    made.nextCheckState = lambda: None  # type: ignore[method-assign]
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return made


def set_up_table(table: QTableView, stretching: int) -> None:
    """Whole rows, tightly set, of which one column takes the spare room."""
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    # Dragging would move the highlight off the row that the keys act on.
    table.mouseMoveEvent = lambda _: None  # type: ignore[method-assign]
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setStyleSheet(
        "QTableView, QHeaderView { font-size: 8pt; } QTableView::item { padding: 0; }"
        f"QTableView::item:selected {{ {CHOSEN} }}"
        "QHeaderView::section { font-size: 8pt; padding: 1px; border: none; }"
    )
    rows, columns = table.verticalHeader(), table.horizontalHeader()
    assert rows is not None and columns is not None
    rows.hide()
    rows.setMinimumSectionSize(ROW_HEIGHT)
    rows.setDefaultSectionSize(ROW_HEIGHT)
    columns.setMinimumSectionSize(12)
    columns.setHighlightSections(False)
    columns.setSectionResizeMode(stretching, QHeaderView.ResizeMode.Stretch)


def leave_keys_alone(panel: QWidget) -> None:
    """Only a text box may take the focus."""
    for widget in panel.findChildren(QWidget):
        if not isinstance(widget, QLineEdit) and widget.window() is panel.window():
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
