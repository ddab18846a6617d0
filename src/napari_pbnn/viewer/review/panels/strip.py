"""A strip along the slices that shows where tumour, uncertainty and error lie."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.viewer.camera import ENDS
from napari_pbnn.viewer.canvas_overlay import pen
from napari_pbnn.viewer.panes.mouse import Wheel
from napari_pbnn.viewer.panes.writing import write
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import tooltip

_RISK = Swatch("uncertainty", "#cc4778")  # The middle of its colour map.
_ERROR = Swatch("error", palette.MISSED.colour)
_FAINTEST_RISK = 0.02  # This share of the highest is not drawn, since every slice has a little.
_LABELS, _HEAD, _HEIGHT = 72, 15, 66  # pixels


class SliceStrip(QWidget):
    def __init__(self, state: ReviewState, navigation: Navigation) -> None:
        super().__init__()
        self._state, self._navigation = state, navigation
        self._wheel = Wheel()
        self._profiles: tuple[object, dict[Swatch, NDArray]] = None, {}
        self.setFixedHeight(_HEIGHT)
        self.setToolTip(
            tooltip(
                "Slice by slice, each to its own scale: the outline, the model's uncertainty and "
                "the error. Numbers are findings. Click or drag to go to a slice."
            )
        )
        state.watch(self.update, "opened", "edits", "finding")

    def profiles(self) -> dict[Swatch, NDArray]:
        """The sums over each slice through the plane on screen, of whatever may be shown."""
        state, opened, axis = self._state, self._state.opened, self._navigation.camera.through
        if opened is None or (mask := state.mask) is None:
            return {}
        if self._profiles[0] != (state.edits, axis):
            outline = palette.prediction_of(opened.region, opened.regions)
            if palette.CORRECTED in state.outlines:
                outline = palette.CORRECTED
            name = "tumour" if opened.region == WHOLE else opened.region
            sums = {outline._replace(name=name): _count_by_slice(mask, axis)}
            if opened.risk_by_slice:
                sums[_RISK] = opened.risk_by_slice[axis]
            if opened.truth is not None:
                sums[_ERROR] = _count_by_slice(mask != opened.truth, axis)
            self._profiles = (state.edits, axis), sums
        return self._profiles[1]

    def place_of(self, index: float) -> float:
        """Where across the strip a slice's middle is."""
        return _LABELS + (index + 0.5) * self._pitch()

    def badges(self) -> dict[int, QRectF]:
        """Each finding's number: over its slice, or beside it if another is there."""
        opened, axis, boxes, free = self._state.opened, self._navigation.camera.through, {}, 0.0
        slices = [finding.voxel[axis] for finding in opened.findings] if opened else []
        for number in np.argsort(slices).tolist():
            boxes[number] = QRectF(max(self.place_of(slices[number]) - 5.5, free), 1, 11, _HEAD - 3)
            free = boxes[number].right() + 2
        return boxes

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("#101216"))
        if profiles := self.profiles():
            self._draw_profiles(painter, profiles)
            self._draw_places(painter)
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        for number, box in self.badges().items():
            if box.contains(event.position()):
                self._navigation.go_to_finding(number)
                return
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._state.mask is not None:
            self._navigation.camera.go_to_slice(
                int((event.position().x() - _LABELS) // self._pitch())
            )

    def wheelEvent(self, event: Any) -> None:
        self._navigation.camera.step(self._wheel.notches(event))

    def _pitch(self) -> float:
        mask = self._state.mask
        return (self.width() - _LABELS - 4) / (
            1 if mask is None else mask.shape[self._navigation.camera.through]
        )

    def _draw_profiles(self, painter: QPainter, profiles: dict[Swatch, NDArray]) -> None:
        height, pitch = (_HEIGHT - _HEAD) / len(profiles), self._pitch()
        for number, (swatch, values) in enumerate(profiles.items(), 1):
            floor, colour = _HEAD + number * height - 1, QColor(swatch.colour)
            write(painter, QPointF(4, floor - 14), *swatch, size=8)
            painter.fillRect(QRectF(_LABELS, floor, pitch * len(values), 1), QColor("#3a3f4a"))
            top = values.max()
            for index in np.flatnonzero(values > top * _FAINTEST_RISK * (swatch == _RISK)).tolist():
                bar = max((height - 2) * values[index] / top, 1)
                painter.fillRect(QRectF(_LABELS + index * pitch, floor - bar, pitch, bar), colour)

    def _draw_places(self, painter: QPainter) -> None:
        state, axis = self._state, self._navigation.camera.through
        assert state.opened is not None
        head = QRectF(_LABELS, 0, self.width() - _LABELS - 4, _HEAD)
        sides = (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
        for letter, side in zip(ENDS[axis], sides, strict=True):
            write(painter, head, letter, "#b8bcc4", side, size=8)
        for number, box in self.badges().items():
            current = number == state.finding
            painter.fillRect(box, QColor("#009ec8" if current else "#3a3f4a"))
            write(painter, box, str(number + 1), "white", Qt.AlignmentFlag.AlignCenter, size=7)
        here = self.place_of(self._navigation.camera.point[axis])
        painter.setPen(pen("white", 1))
        painter.drawLine(QPointF(here, _HEAD - 2), QPointF(here, _HEIGHT))


def _count_by_slice(mask: NDArray[np.bool_], axis: int) -> NDArray:
    """For a tumour's sparse mask, this is several times as quick as a sum."""
    places = np.flatnonzero(mask) // math.prod(mask.shape[axis + 1 :]) % mask.shape[axis]
    return np.bincount(places, minlength=mask.shape[axis])
