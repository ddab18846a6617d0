"""The toolbar, and buttons and tables that leave the keyboard to the reader's keys."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QLineEdit,
    QPlainTextEdit,
    QPushButton,
    QTableView,
    QWidget,
)

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.windowing import IMAGE_LABELS
from napari_pbnn.viewer.overlays import THREE_PLANES
from napari_pbnn.viewer.review.layouts import FIGURE, LAYOUTS
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import CHOSEN, Column, small_button

ROW_HEIGHT = 19


def action(
    state: ReviewState, label: str, tip: str, act: Callable[[], object], *, lit: bool = False
) -> QPushButton:
    """A button that acts as a key does. The state alone lights one that is `lit`."""
    return small_button(label, tip, lambda: state.perform(act), lit=lit)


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
        typed_in = isinstance(widget.focusProxy() or widget, QLineEdit | QPlainTextEdit)
        if not typed_in and widget.window() is panel.window():
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)


class Toolbar(Column):
    """The layouts, planes and overlays above the canvas, each with its key."""

    def __init__(self, state: ReviewState, navigation: Navigation) -> None:
        super().__init__()
        self._state, self._navigation = state, navigation
        lit = partial(action, state, lit=True)
        self.layouts = {
            choice: lit(f"{key} {label}", f"{meaning}.", partial(navigation.choose_layout, choice))
            for choice, (key, label, meaning) in LAYOUTS.items()
        }
        self.planes = [
            lit(name.capitalize(), f"Key {name[0].upper()}.", partial(navigation.turn_to, name))
            for name in PLANES
        ]
        self.risk = lit("U Uncertainty", "Where the outline may be wrong.", navigation.toggle_risk)
        self.truth = lit("T Truth", "The outline of the case's truth.", navigation.toggle_truth)
        self.fill = lit(
            "F Fill", "Tint the regions as well as outline them.", navigation.toggle_fill
        )
        choices = list(self.layouts.values())
        for left, right in (
            (choices[: len(IMAGE_LABELS)], choices[len(IMAGE_LABELS) :]),
            (self.planes, (self.fill, self.risk, self.truth)),
        ):
            row = self.add_row(*left, *right)
            row.setSpacing(2)
            row.insertStretch(len(left))
        self.column.setContentsMargins(0, 0, 0, 3)
        state.watch(self._show, "layout", "sequence", "opened", "filled", "risk_on", "truth_on")

    def show_plane(self) -> None:
        for axis, plane in enumerate(self.planes):
            plane.setChecked(axis == self._navigation.camera.through)

    def _show(self) -> None:
        state, opened = self._state, self._state.opened
        for choice, each in self.layouts.items():
            in_planes = state.layout == THREE_PLANES and choice == state.sequence
            each.setChecked(choice == state.layout or in_planes)
        self.fill.setChecked(state.filled)
        self.risk.setEnabled(opened is not None and opened.risk is not None)
        self.truth.setEnabled(opened is not None and opened.truth is not None)
        self.risk.setChecked(state.risk_on and state.layout != FIGURE)
        self.truth.setChecked(state.truth_on)
        self.show_plane()
