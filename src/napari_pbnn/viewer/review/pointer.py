"""The mouse on the canvas: wheel, window and level, pan, brush and ruler."""

from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent

from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import ADD, LOOK, REMOVE, Stroke

_NOTCH = 120  # Qt's eighths of a degree
_CLICK_PIXELS = 4
_PIXELS_A_WINDOW = 400


class Wheel:
    """Turns a wheel's or a touchpad's movements into whole notches."""

    def __init__(self) -> None:
        self._rest = 0

    def notches(self, event: QWheelEvent) -> int:
        self._rest += event.angleDelta().y()
        whole = int(self._rest / _NOTCH)
        self._rest -= whole * _NOTCH
        return whole


class Pointer(QObject):
    """Takes the canvas's mouse from napari, except in 3-D or for a tool of the user's own layer.

    Attributes
    ----------
    position
        Where on the canvas the mouse is, if it is.
    """

    def __init__(
        self,
        viewer: Viewer,
        glass: CanvasOverlay,
        sitting: ReviewState,
        looking: Navigation,
        editing: Editing,
    ) -> None:
        super().__init__(glass.canvas)
        self._viewer, self._glass, self._sitting = viewer, glass, sitting
        self._looking, self._editing = looking, editing
        self.position: QPointF | None = None
        self._pressed_at, self._doing, self._moved = QPointF(), "", False
        self._wheel = Wheel()
        self._lie: tuple[Any, ...] = ()
        glass.canvas.installEventFilter(self)
        sitting.watch(self._drop_drag, "key", "tool")

    @property
    def yields(self) -> bool:
        """Whether the user is working on a layer of their own with one of napari's tools."""
        layer = self._viewer.layers.selection.active
        return bool(layer and not self._looking.layers.owns(layer) and layer.mode != "pan_zoom")

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Leave:
            self.position = None
            self._glass.update()
        if not isinstance(event, QMouseEvent | QWheelEvent) or not self._looking.camera.plane:
            return False
        if isinstance(event, QMouseEvent) and self.yields:
            return False
        before, self.position = self.position or event.position(), event.position()
        self._shape_cursor()  # napari resets it at each zoom.
        if self._sitting.opened is None:
            return True
        if isinstance(event, QWheelEvent):
            self._turn_wheel(event)
        elif event.type() == QEvent.Type.MouseMove:
            self._move(event.position(), event.position() - before)
        elif event.type() == QEvent.Type.MouseButtonRelease:
            self._release()
        else:
            self._press(event)
        return True

    def _view_at(self, position: QPointF) -> View:
        return min(
            self._glass.views(), key=lambda view: (view.rect.center() - position).manhattanLength()
        )

    def _turn_wheel(self, event: QWheelEvent) -> None:
        camera, position = self._looking.camera, event.position()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            factor = 1.2 ** (event.angleDelta().y() / _NOTCH)
            camera.zoom(factor, self._view_at(position).to_voxel(position).tolist())
        elif notches := self._wheel.notches(event):
            camera.step(notches)

    def _press(self, event: QMouseEvent) -> None:
        self._editing.end_drag()
        self._glass.canvas.setFocus()
        self._pressed_at, self._moved = event.position(), False
        shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.button() == Qt.MouseButton.MiddleButton or shifted:
            self._doing = "pan"
        elif event.button() != Qt.MouseButton.LeftButton or self._sitting.tool == LOOK:
            self._doing = "window"
        else:
            self._doing = "draw"
            self._draw(event.position())

    def _move(self, position: QPointF, shift: QPointF) -> None:
        self._moved |= (position - self._pressed_at).manhattanLength() > _CLICK_PIXELS
        if self._doing == "draw":
            self._draw(position)
        elif self._doing == "pan":
            self._looking.camera.pan(shift.y(), shift.x())
        elif self._doing == "window" and self._moved:
            self._set_window(shift)
        elif self._sitting.tool in (ADD, REMOVE):
            self._glass.update()

    def _release(self) -> None:
        if self._doing == "window" and not self._moved:
            voxel = self._view_at(self._pressed_at).to_voxel(self._pressed_at)
            self._looking.camera.go_to(voxel.tolist(), into_view=False)
            self._sitting.update(pointed=True)
        self._doing = ""
        self._editing.end_drag()

    def _drop_drag(self) -> None:
        self._doing = ""
        self._shape_cursor()

    def _shape_cursor(self) -> None:
        shape = (
            Qt.CursorShape.ArrowCursor if self._sitting.tool == LOOK else Qt.CursorShape.CrossCursor
        )
        self._glass.canvas.setCursor(shape)

    def _draw(self, position: QPointF) -> None:
        sitting, view = self._sitting, self._view_at(self._pressed_at)
        if not view.rect.contains(position):
            if sitting.tool in (ADD, REMOVE):  # Nothing is painted out of sight.
                self._editing.end_drag()
            return
        place = view.to_voxel(position)
        # If a key has moved the picture, the line must not jump across it.
        lie = (view.rect, view.axes, view.point[view.through], *view.centre, *view.steps)
        if lie != self._lie:
            self._lie = lie
            self._editing.end_drag()
        if sitting.drag is None:
            sitting.update(drag=Stroke(sitting.tool, view.through, place[None], sitting.brush_mm))
        else:
            sitting.update(drag=sitting.drag.to(place))

    def _set_window(self, shift: QPointF) -> None:
        """Rightwards widens the window and downwards darkens, as on most PACS."""
        state, pane = self._looking.state, self._view_at(self._pressed_at).pane
        if pane is None or state.maps is None:
            return
        sequence = state.layout.panes[pane].sequence
        black, white = state.maps.window_of(sequence)
        first = float(np.ptp(state.maps.first_windows.get(sequence, (0, 1))))
        width = (white - black) * 2 ** (2 * shift.x() / _PIXELS_A_WINDOW)
        width = float(np.clip(width, first / 50, first * 10))
        level = (black + white) / 2 + shift.y() / _PIXELS_A_WINDOW * first
        self._looking.layers.set_window(sequence, level - width / 2, level + width / 2)
        self._glass.update()
