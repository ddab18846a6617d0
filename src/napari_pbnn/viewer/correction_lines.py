"""The lines that show a correction on a pane: the tool, the stroke, a finding, and what changed."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPainterPath, QPen

from napari_pbnn.data.corrections import Voxels
from napari_pbnn.data.regions import Mask
from napari_pbnn.plotting import palette
from napari_pbnn.viewer.canvas_overlay import View, pen
from napari_pbnn.viewer.panes.slices import draw_outline, outline
from napari_pbnn.viewer.strokes import ADD, NOT_TUMOUR, REMOVE, TUMOUR, Change, Stroke

_COLOURS = dict.fromkeys((ADD, TUMOUR), palette.ADDED.colour)
_COLOURS |= dict.fromkeys((REMOVE, NOT_TUMOUR), palette.REMOVED.colour)
_CLICK_PIXELS = 4


def draw_finding(painter: QPainter, view: View, voxels: Voxels, shape: tuple[int, ...]) -> QRectF:
    """Dash a finding's outline, so that it shows on any grey, and give its bounds on the screen."""
    pens = pen("black", 3.5), pen(palette.FINDING.colour, 1.5)
    for each in pens:
        each.setCapStyle(Qt.PenCapStyle.FlatCap)
        each.setDashPattern([5 / each.widthF(), 4 / each.widthF()])  # Qt counts dashes in widths.
    return draw_outline(painter, view, _cut(view, voxels, shape), *pens)


def _cut(view: View, voxels: Voxels, shape: tuple[int, ...]) -> Mask:
    """Those of the voxels that lie in the pane's slice, as its mask."""
    places, axes = np.array(np.unravel_index(voxels, shape)), list(view.axes)
    mask = np.zeros(np.take(shape, axes), bool)
    mask[*places[axes][:, places[view.through] == view.point[view.through]]] = True
    return mask


def draw_change(painter: QPainter, view: View, change: Change, shape: tuple[int, ...]) -> None:
    """Tint what a correction has added and removed."""
    for voxels, tool in ((change.added, ADD), (change.removed, REMOVE)):
        tint = QColor(_COLOURS[tool])
        tint.setAlphaF(palette.TINT)
        painter.fillPath(view.transform.map(outline(_cut(view, voxels, shape))), tint)


def draw_tool(
    painter: QPainter,
    view: View,
    tool: str,
    brush_mm: float,
    drag: Stroke | None,
    mouse: QPointF | None,
) -> None:
    """Draw the stroke under way, and the tip of a correcting tool at the mouse."""
    if tool not in _COLOURS:
        return
    width = brush_mm * abs(view.steps[0]) if tool in (ADD, REMOVE) else _CLICK_PIXELS
    if mouse is not None and view.rect.contains(mouse):
        painter.setPen(pen(_COLOURS[tool]))
        painter.drawEllipse(mouse, width / 2, width / 2)
    if drag is not None and drag.lies_in(view.through, view.point):
        tint = QColor(_COLOURS[tool])
        tint.setAlpha(110)
        brush = QPen(tint, width)
        brush.setCapStyle(Qt.PenCapStyle.RoundCap)
        brush.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        points = [view.to_screen(place) for place in drag.places]
        path = QPainterPath(points[0] + QPointF(0.01, 0))
        for point in points:
            path.lineTo(point)
        painter.strokePath(path, brush)
