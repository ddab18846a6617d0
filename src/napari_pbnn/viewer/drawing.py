"""The mouse as a tool for correcting on the main window's canvas, and the lines that show it."""

from typing import Any

from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter
from qtpy.QtWidgets import QWidget

from napari_pbnn.viewer import correction_lines
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.correcting import Correcting
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.strokes import LOOK, Stroke

_CURSORS = (Qt.CursorShape.ArrowCursor, Qt.CursorShape.CrossCursor)
_SHOWN = ("tool", "drag", "pending", "brush_mm", "finding", "change", "bare", "region")


class Drawing(QObject):
    """Takes the left button from the panes while a tool is in hand. With Shift, it still pans."""

    def __init__(self, state: State, correcting: Correcting, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._correcting = state, correcting
        self._overlays: dict[QObject | None, CanvasOverlay] = {}
        self._mouse: QPointF | None = None
        self._view: View | None = None  # The pane in which the button went down.

    def follow(self, overlay: CanvasOverlay, widget: QWidget) -> None:
        """Take the mouse on a widget, whose panes are those of `overlay`."""
        self._overlays[widget] = overlay
        widget.installEventFilter(self)
        self._state.watch(overlay.update, *_SHOWN)
        self._state.watch(lambda: widget.setCursor(_CURSORS[self._state.tool != LOOK]), "tool")

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if self._state.tool == LOOK or not self._state.sampled:
            return False
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return self._press_key(event)
        if event.type() == QEvent.Type.Leave:
            self._mouse = None
            self._overlays[watched].update()
        if not isinstance(event, QMouseEvent):
            return False
        self._mouse, overlay = event.position(), self._overlays[watched]
        overlay.update()
        ours = (view for view in overlay.views() if view.pane is not None)
        view = next((view for view in ours if view.rect.contains(event.position())), None)
        if event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick):
            left = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
            self._view = view if left else None
            overlay.canvas.setFocus()
        if self._view is None:
            return False
        self._extend(self._view, view, event.position())
        if event.type() == QEvent.Type.MouseButtonRelease:
            self._view = None
            self._end_stroke()
        return True

    def _press_key(self, event: QKeyEvent) -> bool:
        if event.key() == Qt.Key.Key_Escape:
            self._view = None
            self._correcting.choose_tool(LOOK)
        elif event.matches(QKeySequence.StandardKey.Undo):
            self._correcting.undo()
        elif event.matches(QKeySequence.StandardKey.Redo):
            self._correcting.redo()
        else:
            return False
        return True

    def _extend(self, pressed: View, view: View | None, position: QPointF) -> None:
        state = self._state
        if view is None or view.pane != pressed.pane:  # Nothing is drawn out of sight.
            self._end_stroke()
            return
        self._view, place = view, view.to_voxel(position)
        if (pressed.to_voxel(position) != place).any():  # A key or the wheel has moved the picture.
            self._end_stroke()
        if state.drag is None:
            state.update(drag=Stroke(state.tool, view.through, place[None], state.brush_mm))
        else:
            state.update(drag=state.drag.to(place))

    def _end_stroke(self) -> None:
        if (stroke := self._state.drag) is not None:
            self._state.update(drag=None)
            self._correcting.draw(stroke)

    def draw(self, painter: QPainter, views: list[View]) -> None:
        state = self._state
        if state.case is None or not state.sampled:
            return
        shape = state.case.geometry.shape
        for view in (view for view in views if view.pane is not None):
            painter.setClipRect(view.rect)
            if not state.bare:
                if state.change and state.change.region == state.region:
                    correction_lines.draw_change(painter, view, state.change, shape)
                if finding := state.current_finding:
                    correction_lines.draw_finding(painter, view, finding.voxels, shape)
            for stroke in state.pending:
                correction_lines.draw_tool(
                    painter, view, stroke.tool, stroke.width_mm, stroke, None
                )
            correction_lines.draw_tool(
                painter, view, state.tool, state.brush_mm, state.drag, self._mouse
            )
