"""The choices of a figure of slices, beside a preview of it."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QDialog,
    QFormLayout,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QWidget,
)

from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.export import MM_PER_INCH, paper_style
from napari_pbnn.plotting.figure import draw_figure, save_figure
from napari_pbnn.plotting.figure_options import COLOURS, PANELS, USUAL_PANELS, FigureOptions
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.slices import pixels
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors.views.saving import ask_file
from napari_pbnn.viewer.errors.views.thumbnails import pixmap_of
from napari_pbnn.viewer.jobs import once, soon
from napari_pbnn.viewer.widgets.parts import Column, Text, button, choice, spin_box, swatch, tooltip
from napari_pbnn.viewer.widgets.work import Work

_PREVIEW = (640, 520)
_REST_MS = 300
_COLORMAPS = ("plasma", "magma", "inferno", "viridis", "cividis", "hot", "gray")


class FigureDialog(QDialog):
    """It is modal, so the results cannot be sampled further while it draws them.

    `point` is the voxel on screen, through which each chosen plane is cut unless slices are typed.
    """

    def __init__(
        self,
        parent: QWidget,
        results: Sequence[Result],
        point: Sequence[int],
        plane: str,
        *,
        per_image: bool,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Figure")
        self.results, self._point, self._colours = results, point, dict[str, str]()
        self._later = soon(self._preview, self, _REST_MS)
        self._form, first = QFormLayout(), results[0]
        self.planes = self._ticks("Planes", PLANES, [plane], "Draw this plane, in a row.")
        self.slices = QLineEdit()
        self.slices.setPlaceholderText("through the point on screen")
        self.slices.setToolTip(tooltip("Such as 60, 70, 80: several of one plane, or one of each."))
        self.slices.textChanged.connect(self._changed)
        self._form.addRow("Slices", self.slices)
        self.panels = self._ticks("Panels", PANELS, USUAL_PANELS, "Show this panel.")
        self.regions = self._ticks("Regions", first.regions, [first.region], "Draw this region.")
        switches = {
            "zoom": "Show the tumour, and not the whole brain.",
            "caption": "Write the case's name and the intended use.",
            "per image": "Scale the uncertainty to each slice, as the paper does.",
            "with B": "Draw B, from the Compare tab, beside A. The paired panel needs it.",
        }
        ticked = ["caption", *["per image"] * per_image, *["with B"] * (len(results) > 1)]
        self.switches = self._ticks("Also", switches, ticked, "")
        for name, tip in switches.items():
            self.switches[name].setToolTip(tooltip(tip))
        self.switches["with B"].setEnabled(len(results) > 1)
        self.thing = choice("The thing whose colour is changed.")
        for name, colour in COLOURS.items():
            self.thing.addItem(swatch([colour]), name)
        self.colormap = choice("The colour map of the uncertainty.", *_COLORMAPS)
        self.colormap.currentIndexChanged.connect(self._changed)
        self._row("Colours", self.thing, button("Change…", "Choose its colour.", self._ask_colour))
        self._row("Uncertainty", self.colormap)
        self.sizes = {
            "width_mm": spin_box("The page's width. One column is about 85 mm.", 30, 600, 180),
            "height_mm": spin_box("The page's height.", 19, 600, 19),
            "font_size": spin_box("The size of the text, in points.", 3, 24, 7),
            "columns": spin_box("The most panels in a row.", 0, 16, 0),
        }
        for name, box in self.sizes.items():
            box.setSpecialValueText("to fit" * (name in ("height_mm", "columns")))
            box.valueChanged.connect(self._changed)
        self._row("mm, wide and high", self.sizes["width_mm"], self.sizes["height_mm"])
        self._row("Points, columns", self.sizes["font_size"], self.sizes["columns"])

        self.picture, self.saved = QLabel(), Text("small")
        self.picture.setFixedSize(*_PREVIEW)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.drawing, self.saving, left = Work(), Work(), Column()
        self.save_button = button("Save…", "As PDF, SVG or PNG, or its numbers as CSV.", self._ask)
        left.column.addLayout(self._form)
        left.column.addStretch()
        left.add(self.drawing, self.saving, self.saved)
        left.add_row(self.save_button, button("Close", "Close this window.", self.reject))
        across = QHBoxLayout(self)
        across.addWidget(left)
        across.addWidget(self.picture)
        self._changed()

    def done(self, result: int) -> None:
        if not self.saving.busy:  # Its thread reports to this window.
            self._later.stop()
            self.drawing.stop()
            super().done(result)

    def options(self) -> dict[str, Any]:
        """The arguments of `save_figure`."""
        planes, typed = _ticked(self.planes), re.findall(r"[^,;\s]+", self.slices.text())
        if not all(map(str.isdecimal, typed)):
            raise PbnnError("Slices are whole numbers, such as 60, 70, 80.")
        switches = _ticked(self.switches)
        if not _ticked(self.regions):
            raise PbnnError("Choose at least one region.")
        return {
            "versus": self.results[1] if "with B" in switches else None,
            "planes": planes,
            "slices": list(map(int, typed)) or [self._point[PLANES.index(p)] for p in planes],
            "panels": _ticked(self.panels),
            "regions": _ticked(self.regions),
            "colours": self._colours | {"uncertainty": self.colormap.currentText()},
            **{
                name.replace(" ", "_"): name in switches
                for name in ("zoom", "caption", "per image")
            },
            **{name: box.value() for name, box in self.sizes.items() if box.text() != "to fit"},
        }

    def set_colour(self, name: str, colour: str) -> None:
        self._colours[name] = colour
        self.thing.setItemIcon(self.thing.findText(name), swatch([colour]))
        self._changed()

    def save(self, file: Path) -> None:
        try:
            steps = once(partial(save_figure, self.results[0], file, **self.options()))
        except PbnnError as error:
            self.saving.fail(error)
        else:
            self.saving.start("Saving…", steps, lambda _: self.saved.say(f"Saved {file.name}."))

    def _ticks(
        self, label: str, names: Iterable[str], ticked: Sequence[str], tip: str
    ) -> dict[str, QCheckBox]:
        grid, boxes = QGridLayout(), {}
        for place, name in enumerate(names):
            box = boxes[name] = QCheckBox(SEQUENCE_LABELS.get(name, name))
            box.setChecked(name in ticked)
            box.setToolTip(tooltip(tip))
            box.toggled.connect(self._changed)
            grid.addWidget(box, *divmod(place, 4))
        self._form.addRow(label, grid)
        return boxes

    def _row(self, label: str, *widgets: QWidget) -> None:
        row = QHBoxLayout()
        for widget in widgets:
            row.addWidget(widget)
        self._form.addRow(label, row)

    def _changed(self, *_: object) -> None:
        self.picture.clear()
        self.saved.say("")
        self.drawing.stop()
        self._later.start()

    def _preview(self) -> None:
        try:
            options = self.options()
            results = self.results[: 1 if options.pop("versus") is None else 2]
            ratio = self.devicePixelRatioF()
            steps = once(partial(_draw, results, FigureOptions(**options), ratio))
        except PbnnError as error:
            self.drawing.fail(error)
        else:
            self.drawing.start(
                "Drawing…", steps, lambda image: self.picture.setPixmap(pixmap_of(image, ratio))
            )

    def _ask_colour(self) -> None:
        name = self.thing.currentText()
        colour = QColorDialog.getColor(QColor(self._colours.get(name, COLOURS[name])), self)
        if colour.isValid():
            self.set_colour(name, colour.name())

    def _ask(self) -> None:
        if file := ask_file(self, "Save the figure", "figure"):
            self.save(file)


def _ticked(boxes: dict[str, QCheckBox]) -> list[str]:
    return [name for name, box in boxes.items() if box.isChecked()]


def _draw(results: Sequence[Result], options: FigureOptions, ratio: float) -> NDArray[np.uint8]:
    with paper_style(options.font_size):
        draw_figure(figure := Figure(), results, options)
        figure.set_dpi(ratio * min(*(_PREVIEW / figure.get_size_inches()), 6 * MM_PER_INCH))
        return pixels(figure)
