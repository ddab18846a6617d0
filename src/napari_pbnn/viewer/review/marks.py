"""The lines over the scans: outlines, the finding, the crosshair, brush, rulers and diameters."""

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF
from qtpy.QtGui import QColor, QPainter

from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.plotting import palette
from napari_pbnn.viewer import correction_lines
from napari_pbnn.viewer.canvas_overlay import View, pen
from napari_pbnn.viewer.panes.slices import draw_crosshair, draw_masks
from napari_pbnn.viewer.panes.writing import CENTRE, write
from napari_pbnn.viewer.review.calipers import Calipers
from napari_pbnn.viewer.review.layouts import CORRECTIONS
from napari_pbnn.viewer.review.measuring import Measuring
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.state import State


class Marks:
    """Draws the lines of one pane."""

    def __init__(self, state: ReviewState, display: State, measuring: Measuring) -> None:
        self._state, self._display, self._measuring = state, display, measuring

    def draw(self, painter: QPainter, view: View, mouse: QPointF | None) -> None:
        state, display = self._state, self._display
        if view.pane is None or not (display.maps and state.opened and state.record):
            return
        if not display.bare:
            if CORRECTIONS in display.layout.panes[view.pane].overlays:
                self._draw_masks(painter, view)
                self._draw_measurements(painter, view)
            if display.layout.painted:
                draw_crosshair(painter, view)
            elif state.pointed:
                draw_crosshair(painter, view, reach=12)
        for stroke in state.strokes:
            correction_lines.draw_tool(painter, view, stroke.tool, stroke.width_mm, stroke, None)
        correction_lines.draw_tool(painter, view, state.tool, state.brush_mm, state.drag, mouse)

    def _draw_masks(self, painter: QPainter, view: View) -> None:
        state, opened = self._state, self._state.opened
        assert opened is not None
        if state.truth_on and opened.truth is not None:
            draw_masks(painter, view, {palette.TRUTH: opened.truth})
        draw_masks(painter, view, state.outlines, filled=state.filled)
        if state.finding is not None:
            name, colour = str(state.finding + 1), palette.FINDING.colour
            voxels = opened.findings[state.finding].voxels
            bounds = correction_lines.draw_finding(
                painter, view, voxels, opened.snapshot.grid.shape
            )
            if not bounds.isEmpty():
                write(
                    painter, bounds.topRight() + QPointF(2, -14), name, colour, size=10, bold=True
                )

    def _draw_measurements(self, painter: QPainter, view: View) -> None:
        held, index = self._state.calipers, view.point[view.through]
        for each in self._measuring.handles(view.through, index):
            if held is None or each.of != held.of:
                _calipers(painter, view, each)
        if held and (held.through, round(held.lines[0, 0, held.through])) == (view.through, index):
            _calipers(painter, view, held)


def _calipers(painter: QPainter, view: View, calipers: Calipers) -> None:
    lines = [QLineF(*map(view.to_screen, line)) for line in calipers.lines]
    if len(lines) == 2:
        colour, text = (
            palette.DIAMETERS.colour,
            Diameters.drawn(*calipers.lines.tolist()).describe(),
        )
    else:
        length_mm = np.linalg.norm(np.diff(calipers.lines[0], axis=0))
        colour, text = palette.RULER.colour, f"{length_mm:.1f} mm"
    for shade, width in (("black", 2.5), (colour, 1)):
        painter.setPen(pen(shade, width))
        for line in lines:
            painter.drawLine(line)
            for end in (line.p1(), line.p2()):
                painter.drawEllipse(end, 2.5, 2.5)
    # The label lies beyond the end of the first line, where it covers none of what is measured.
    box, beyond = QRectF(0, 0, 7.5 * len(text) + 6, 16), QLineF(lines[0])
    angle = np.radians(beyond.angle())
    beyond.setLength(beyond.length() + 14 + abs(np.cos(angle)) * (box.width() / 2 - 6))
    x, y = beyond.p2().x() - box.width() / 2, beyond.p2().y() - box.height() / 2
    if view.rect.contains(lines[0].p2()):
        x = min(max(x, view.rect.left()), view.rect.right() - box.width())
    box.moveTo(x, y)
    painter.fillRect(box, QColor(0, 0, 0, 170))
    write(painter, box, text, colour, CENTRE)
