"""The measures of the case, and what the reader adds to its report."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QPlainTextEdit, QTableWidget, QTableWidgetItem

from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.plotting.windowing import IMAGE_LABELS
from napari_pbnn.review.annotations import Annotations, KeyImage, perpendicular_pairs
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.viewer.measures import MeasuresTable
from napari_pbnn.viewer.review.controller import ReviewController
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.measuring import Measuring
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.controls import ROW_HEIGHT, action, set_up_table
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.strokes import RULER
from napari_pbnn.viewer.widgets.parts import Column, tooltip

STILL_MEASURING = "The case is still being measured. Try again in a moment."


class Entry(NamedTuple):
    """Something that lies in one slice. Where it has a `sequence`, that is shown with it."""

    item: Ruler | Diameters | KeyImage
    text: str
    axis: int
    voxel: Sequence[float]
    sequence: str | None = None


def measurements(state: ReviewState) -> Iterator[Entry]:
    """The RANO diameters, then the rulers. Two rulers at right angles give their product too."""
    assert state.opened is not None and state.record is not None
    for number, pair in enumerate(state.diameters, 1):
        notes = ", yours" * pair.by_reader + ", not measurable" * (not pair.measurable)
        middle = np.mean(pair.long, axis=0).tolist()
        yield Entry(pair, f"RANO {number}: {pair.describe()}{notes}", 0, middle, "t1ce")
    grid, rulers = state.opened.snapshot.grid, state.record.rulers
    partners = {second: first for first, second in perpendicular_pairs(rulers, grid)}
    for number, ruler in enumerate(rulers):
        text = f"Ruler {number + 1}: {ruler.length_mm:.1f} mm"
        if (other := partners.get(number)) is not None:
            text += f", ⊥ {other + 1}: {ruler.length_mm * rulers[other].length_mm:.0f} mm²"
        yield Entry(ruler, text, ruler.axis, ruler.ends(grid).mean(axis=0).tolist())


def key_images(state: ReviewState) -> Iterator[Entry]:
    assert state.opened is not None and state.record is not None
    for number, image in enumerate(state.record.annotations.key_images, 1):
        text, grid = (
            f"Key image {number}: {IMAGE_LABELS[image.sequence]}",
            state.opened.snapshot.grid,
        )
        yield Entry(image, text, image.axis, image.voxel(grid), image.sequence)


class SliceList(QTableWidget):
    """Entries with their slices. A click goes to one, and a click on its cross deletes it."""

    def __init__(
        self,
        state: ReviewState,
        navigation: Navigation,
        measuring: Measuring,
        entries: Callable[[ReviewState], Iterator[Entry]],
    ) -> None:
        super().__init__(0, 3)
        self._state, self._navigation, self._measuring = state, navigation, measuring
        self._find, self._entries = entries, list[Entry]()
        set_up_table(self, stretching=0)
        self.setColumnWidth(1, 112)
        self.setColumnWidth(2, 16)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalHeader().hide()  # type: ignore[union-attr]
        self.cellPressed.connect(lambda *cell: state.perform(partial(self._choose, *cell)))
        state.watch(self._show, "opened", "record", "diameters", "sequence")

    def _show(self) -> None:
        state, opened = self._state, self._state.opened
        self._entries = list(self._find(state)) if opened and state.record else []
        self.setRowCount(len(self._entries))
        for row, (item, text, axis, voxel, sequence) in enumerate(self._entries):
            assert opened is not None
            place = describe_slice(opened.result.case, axis, voxel, sequence or state.sequence)
            name, position = place.split(", ")
            short = name.split(" of ")[0] if "image" in name else f"{name.split()[0]} {position}"
            deletes = not isinstance(item, Diameters) or item.by_reader
            note = f" ({item.note})" if isinstance(item, Diameters) and item.note else ""
            tip = f"{text}{note}; {place}. Click to go there."
            cross = "Measure them again." if isinstance(item, Diameters) else "Delete it."
            cells = {0: (text, tip), 1: (short, tip), 2: ("✕" * deletes, cross * deletes)}
            for column, (label, meaning) in cells.items():
                self.setItem(row, column, cell := QTableWidgetItem(label))
                cell.setToolTip(tooltip(meaning))
        self.setFixedHeight(ROW_HEIGHT * len(self._entries) + 4 * bool(self._entries))

    def _choose(self, row: int, column: int) -> None:
        entry = self._entries[row]
        if column == 2 and (not isinstance(entry.item, Diameters) or entry.item.by_reader):
            self._measuring.delete(entry.item)
        else:
            self._navigation.show_place(entry.voxel, entry.axis, entry.sequence)


class MeasuresPanel(Column):
    """The table of measures, and the diameters and rulers with their slices."""

    def __init__(
        self, state: ReviewState, navigation: Navigation, editing: Editing, measuring: Measuring
    ) -> None:
        super().__init__()
        self._state = state
        self.ruler = action(
            state,
            "R Ruler",
            "Drag to measure. A ruler across another locks to the perpendicular, unless Ctrl is "
            "held. The ends of rulers and of the RANO diameters can be dragged.",
            partial(editing.choose_tool, RULER),
            lit=True,
        )
        self.lines = SliceList(state, navigation, measuring, measurements)
        self.table = MeasuresTable(buttons=False)
        self.table.finding.setFixedHeight(0)  # It heads the dock.
        self.table.went_to.connect(lambda voxel: navigation.show_place(voxel, 0))
        self.add_row(self.ruler)
        self.add(self.table, self.lines)
        state.watch(self._show, "opened", "record", "tool", "result")

    def _show(self) -> None:
        state = self._state
        self.ruler.setChecked(state.tool == RULER)
        self.table.show_result(None if state.record and state.record.rejected else state.result)
        self.setEnabled(state.opened is not None)


class ReportPanel(Column):
    """The reader's own part of the report."""

    def __init__(
        self,
        state: ReviewState,
        controller: ReviewController,
        navigation: Navigation,
        measuring: Measuring,
    ) -> None:
        super().__init__()
        self._state = state
        self.no_tumour, self.treated = QCheckBox("No tumour"), QCheckBox("Treated")
        self.no_tumour.setToolTip(tooltip("You see no tumour. This erases the model's outline."))
        self.treated.setToolTip(
            tooltip(
                "The study is after surgery or other treatment. The report says so, and gives no "
                "intervals, which hold for untreated glioma."
            )
        )
        acts: dict[QCheckBox, Callable[[bool], None]] = {
            self.no_tumour: measuring.set_no_tumour,
            self.treated: partial(measuring.set_treated, reload=controller.load),
        }
        for tick, act in acts.items():
            tick.clicked.connect(partial(self._tick, act))
        self.impression = QPlainTextEdit()
        self.impression.setPlaceholderText("Impression (W)")
        self.impression.setToolTip(tooltip("It heads the report. Saved as you type; Esc leaves."))
        self.impression.setTabChangesFocus(True)
        self.impression.setMinimumHeight(60)
        self.impression.textChanged.connect(
            lambda: controller.autosave.type_impression(self.impression.toPlainText())
        )
        self.key_images = SliceList(state, navigation, measuring, key_images)
        tip = "Put the slice on screen in the report. Without any, the report chooses its own."
        self.mark = action(state, "M Key image", tip, measuring.mark_key_image)
        self.add_row(self.no_tumour, self.treated, self.mark)
        tip = "Store the mask that you approved, and its measures, in the archive."
        self.send = action(state, "Send…", tip, self._send)
        self.add(self.key_images, self.impression, self.send, tall=self.impression)
        self._save = controller.autosave.save
        state.watch(self._show, "record", "opened", "impression")

    def _send(self) -> None:
        from napari_pbnn.viewer.pacs.sending import send_to_pacs

        self._save()
        state, record = self._state, self._state.record
        if record is None or not record.is_judged:
            state.update(
                notice="Only an approved mask is sent. Give your verdict on this one first."
            )
        elif state.result is None:
            state.update(notice=STILL_MEASURING)
        else:
            send_to_pacs(state.result, self, record)

    def _tick(self, act: Callable[[bool], None], ticked: bool) -> None:
        self._state.perform(partial(act, ticked))
        self._show()  # If that could not be saved, the tick goes back.

    def _show(self) -> None:
        state = self._state
        said = state.record.annotations if state.record else Annotations()
        self.no_tumour.setChecked(said.no_tumour)
        self.treated.setChecked(said.treated)
        if self.impression.toPlainText() != state.impression:
            with QSignalBlocker(self.impression):
                self.impression.setPlainText(state.impression)
        self.setEnabled(state.opened is not None)
