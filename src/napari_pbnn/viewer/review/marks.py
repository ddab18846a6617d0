"""The lines over the scans: outlines, the finding, the point, brush and rulers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from qtpy.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF, QTransform
from skimage.measure import find_contours

from napari_pbnn.plotting import palette
from napari_pbnn.viewer.canvas_overlay import View, pen
from napari_pbnn.viewer.review.captions import write
from napari_pbnn.viewer.review.layouts import CORRECTIONS
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import ADD, REMOVE, RULER, Stroke
from napari_pbnn.viewer.state import State

_BRUSHES = {ADD: palette.ADDED.colour, REMOVE: palette.REMOVED.colour}


class Marks:
    """Draws the lines of one pane."""

    def __init__(self, state: ReviewState, display: State) -> None:
        self._state, self._display = state, display
        self._outlines: dict[str, tuple[Any, QPainterPath]] = {}

    def draw(self, painter: QPainter, view: View, mouse: QPointF | None) -> None:
        state, display = self._state, self._display
        if view.pane is None or not (display.maps and state.opened and state.record):
            return
        if not display.bare:
            if CORRECTIONS in display.layout.panes[view.pane].overlays:
                self._draw_masks(painter, view)
            if state.pointed:
                _cross(painter, view.to_screen(view.point))
            for ruler in state.record.rulers:
                ends = ruler.ends(state.opened.result.case.geometry.working)
                _stroke(painter, view, Stroke(RULER, ruler.axis, ends))
        if state.drag is not None:
            _stroke(painter, view, state.drag)
        if state.tool in _BRUSHES and mouse is not None and view.rect.contains(mouse):
            radius = state.brush_mm / 2 * abs(view.steps[0])
            painter.setPen(pen(_BRUSHES[state.tool]))
            painter.drawEllipse(mouse, radius, radius)

    def _draw_masks(self, painter: QPainter, view: View) -> None:
        state, opened = self._state, self._state.opened
        assert opened is not None
        truth = {palette.TRUTH: opened.truth} if state.truth_on and opened.truth is not None else {}
        for swatch, mask in (truth | state.outlines).items():
            self._outline(painter, view, swatch.name, partial(np.asarray, mask), pen(swatch.colour))
        if state.finding is not None:
            name, colour = str(state.finding + 1), palette.FINDING.colour
            volume = partial(opened.mask_of, opened.findings[state.finding].voxels)
            dashes = (_dashed("black", 3.5), _dashed(colour, 1.5))
            if not (path := self._outline(painter, view, name, volume, *dashes)).isEmpty():
                corner = _transform(view).mapRect(path.boundingRect()).topRight()
                write(painter, corner + QPointF(2, -14), name, colour, size=10, bold=True)

    def _outline(
        self, painter: QPainter, view: View, name: str, volume: Callable[[], NDArray], *pens: QPen
    ) -> QPainterPath:
        """Draw the edge of a mask's slice. Panes and repaints share the path."""
        of = (self._state.edits, view.axes, view.point[view.through])
        if self._outlines.get(name, (None,))[0] != of:
            self._outlines[name] = of, outline(view.cut(volume()))
        path = self._outlines[name][1]
        painter.save()
        painter.setTransform(_transform(view), combine=True)
        for each in pens:
            painter.strokePath(path, each)
        painter.restore()
        return path


def outline(image: NDArray | None) -> QPainterPath:
    """Lines half-way between the voxels inside a 2-D mask and those outside, as (across, down)."""
    path = QPainterPath()
    if image is not None and image.any():
        for line in find_contours(np.pad(image != 0, 1), 0.5, fully_connected="high"):
            path.addPolygon(QPolygonF([QPointF(x - 1, y - 1) for y, x in line.tolist()]))
    return path


def _dashed(colour: str, width: float) -> QPen:
    made = pen(colour, width)
    made.setCapStyle(Qt.PenCapStyle.FlatCap)
    made.setDashPattern([5 / width, 4 / width])  # Qt counts dashes in widths.
    return made


def _transform(view: View) -> QTransform:
    origin = view.to_screen((0, 0, 0))
    return QTransform(view.steps[1], 0, 0, view.steps[0], origin.x(), origin.y())


def _cross(painter: QPainter, at: QPointF) -> None:
    painter.setPen(pen("#9dffb0", 1))
    for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
        painter.drawLine(at + way * 4, at + way * 10)


def _stroke(painter: QPainter, view: View, stroke: Stroke) -> None:
    if not stroke.lies_in(view.through, view.point):
        return
    if stroke.tool == RULER:
        line = QLineF(*(view.to_screen(stroke.places[end]) for end in (0, -1)))
        for colour, width in (("black", 3), (palette.RULER.colour, 1.5)):
            painter.setPen(pen(colour, width))
            painter.drawLine(line)
            for end in (line.p1(), line.p2()):
                painter.drawEllipse(end, 2, 2)
        box = QRectF(line.p2() + QPointF(7, 2), QSizeF(74, 16))
        painter.fillRect(box, QColor(0, 0, 0, 170))
        write(
            painter,
            box,
            f"{stroke.length_mm:.1f} mm",
            palette.RULER.colour,
            Qt.AlignmentFlag.AlignCenter,
        )
        return
    tint = QColor(_BRUSHES[stroke.tool])
    tint.setAlpha(110)
    brush = QPen(tint, stroke.width_mm * abs(view.steps[0]))
    brush.setCapStyle(Qt.PenCapStyle.RoundCap)
    brush.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    points = [view.to_screen(place) for place in stroke.places]
    path = QPainterPath(points[0] + QPointF(0.01, 0))
    for point in points:
        path.lineTo(point)
    painter.strokePath(path, brush)
