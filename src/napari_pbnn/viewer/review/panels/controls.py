"""The toolbar, and buttons and tables that leave the keyboard to the reader's keys."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QTableView,
    QWidget,
)

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.viewer.review.layouts import FIGURE, FOUR, LAYOUTS
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import CHOSEN, Column, button

ROW_HEIGHT = 19
_SHORT = {**SEQUENCE_LABELS, FOUR: "Four", FIGURE: "Figure"}


def action(
    state: ReviewState, label: str, tip: str, act: Callable[[], object], *, lit: bool = False
) -> QPushButton:
    """A button that acts as a key does. The state alone lights one that is `lit`."""
    made = button(label, tip, lambda: state.perform(act))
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


class Toolbar(Column):
    """The layouts, planes and overlays above the canvas, each with its key."""

    def __init__(self, state: ReviewState, navigation: Navigation) -> None:
        super().__init__()
        self._state, self._navigation = state, navigation
        lit = partial(action, state, lit=True)
        self.layouts = {
            choice: lit(
                f"{key} {_SHORT[choice]}", f"{name}.", partial(navigation.choose_layout, choice)
            )
            for key, (choice, name) in enumerate(LAYOUTS.items(), 1)
        }
        self.planes = [
            lit(name.capitalize(), f"Key {name[0].upper()}.", partial(navigation.turn_to, name))
            for name in PLANES
        ]
        self.risk = lit("U Uncertainty", "Where the outline may be wrong.", navigation.toggle_risk)
        self.truth = lit("T Truth", "The outline of the case's truth.", navigation.toggle_truth)
        row = self.add_row(*self.layouts.values(), *self.planes, self.risk, self.truth)
        row.setSpacing(2)
        for place in (len(LAYOUTS) + len(PLANES), len(LAYOUTS)):
            row.insertStretch(place)
        self.column.setContentsMargins(0, 0, 0, 3)
        state.watch(self._show, "layout", "opened", "risk_on", "truth_on")

    def show_plane(self) -> None:
        for axis, plane in enumerate(self.planes):
            plane.setChecked(axis == self._navigation.camera.through)

    def _show(self) -> None:
        state, opened = self._state, self._state.opened
        for choice, each in self.layouts.items():
            each.setChecked(choice == state.layout)
        self.risk.setEnabled(opened is not None and opened.risk is not None)
        self.truth.setEnabled(opened is not None and opened.truth is not None)
        self.risk.setChecked(state.risk_on and state.layout != FIGURE)
        self.truth.setChecked(state.truth_on)
        self.show_plane()
