"""A strip along the slices that shows where tumour, doubt and error lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_pbnn.viewer.camera import ENDS
from napari_pbnn.viewer.canvas_overlay import pen
from napari_pbnn.viewer.overlays import MISSED, PREDICTED
from napari_pbnn.viewer.review.lettering import write
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.pointer import Wheel
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import tooltip

_COLOURS = {"tumour": PREDICTED, "doubt": "#e56bd0", "error": MISSED}
_FAINTEST = {"doubt": 0.02}  # of the highest: every slice of brain has a little
_LABELS, _HEAD, _HEIGHT = 56, 15, 66  # pixels


class SliceStrip(QWidget):
    def __init__(self, sitting: ReviewState, looking: Navigation) -> None:
        super().__init__()
        self._sitting, self._looking, self._camera = sitting, looking, looking.camera
        self._wheel = Wheel()
        self._tumour: tuple[Any, NDArray] = (None, np.zeros(0))
        self.setFixedHeight(_HEIGHT)
        self.setToolTip(
            tooltip(
                "Slice by slice, each to its own scale: the tumour, and the prediction's doubt and "
                "error. Numbers are findings. Click or drag to go to a slice."
            )
        )
        sitting.watch(self.update, "opened", "edits", "finding")

    def lanes(self) -> dict[str, NDArray]:
        """What is drawn, slice by slice through the plane on screen."""
        sitting, axis = self._sitting, self._camera.through
        if sitting.opened is None or sitting.mask is None:
            return {}
        profile = sitting.opened.strip.along(axis)
        if self._tumour[0] != (of := (sitting.edits, axis)):
            others = tuple({0, 1, 2} - {axis})
            self._tumour = of, sitting.mask.sum(others) if sitting.corrections else profile.tumour
        lanes = {"tumour": self._tumour[1], "doubt": profile.doubt, "error": profile.error}
        return {name: values for name, values in lanes.items() if values is not None}

    def place_of(self, index: float) -> float:
        """Where across the strip a slice's middle is."""
        return _LABELS + (index + 0.5) * self._pitch()

    def badges(self) -> dict[int, QRectF]:
        """Each finding's number: over its slice, or beside it if another is there."""
        opened, axis, boxes, free = self._sitting.opened, self._camera.through, {}, 0.0
        slices = [finding.voxel[axis] for finding in opened.findings] if opened else []
        for number in np.argsort(slices).tolist():
            boxes[number] = QRectF(max(self.place_of(slices[number]) - 5.5, free), 1, 11, _HEAD - 3)
            free = boxes[number].right() + 2
        return boxes

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("#101216"))
        if lanes := self.lanes():
            self._draw_lanes(painter, lanes)
            self._draw_places(painter)
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        for number, box in self.badges().items():
            if box.contains(event.position()):
                self._looking.go_to_finding(number)
                return
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._sitting.mask is not None:
            self._camera.go_to_slice(int((event.position().x() - _LABELS) // self._pitch()))

    def wheelEvent(self, event: Any) -> None:
        self._camera.step(self._wheel.notches(event))

    def _pitch(self) -> float:
        mask = self._sitting.mask
        return (self.width() - _LABELS - 4) / (
            1 if mask is None else mask.shape[self._camera.through]
        )

    def _draw_lanes(self, painter: QPainter, lanes: dict[str, NDArray]) -> None:
        height, pitch = (_HEIGHT - _HEAD) / len(lanes), self._pitch()
        for number, (name, values) in enumerate(lanes.items(), 1):
            floor, colour = _HEAD + number * height - 1, QColor(_COLOURS[name])
            write(painter, QPointF(4, floor - 14), name, _COLOURS[name], size=8)
            painter.fillRect(QRectF(_LABELS, floor, pitch * len(values), 1), QColor("#3a3f4a"))
            for index in np.flatnonzero(values > values.max() * _FAINTEST.get(name, 0)).tolist():
                bar = max((height - 2) * values[index] / values.max(), 1)
                painter.fillRect(QRectF(_LABELS + index * pitch, floor - bar, pitch, bar), colour)

    def _draw_places(self, painter: QPainter) -> None:
        sitting, axis = self._sitting, self._camera.through
        assert sitting.opened is not None
        head = QRectF(_LABELS, 0, self.width() - _LABELS - 4, _HEAD)
        sides = (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
        for letter, side in zip(ENDS[axis], sides, strict=True):
            write(painter, head, letter, "#b8bcc4", side, size=8)
        for number, box in self.badges().items():
            current = number == sitting.finding
            painter.fillRect(box, QColor("#009ec8" if current else "#3a3f4a"))
            write(painter, box, str(number + 1), "white", Qt.AlignmentFlag.AlignCenter, size=7)
        here = self.place_of(self._camera.point[axis])
        painter.setPen(pen("white", 1))
        painter.drawLine(QPointF(here, _HEAD - 2), QPointF(here, _HEIGHT))
