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
        overlay: CanvasOverlay,
        state: ReviewState,
        navigation: Navigation,
        editing: Editing,
    ) -> None:
        super().__init__(overlay.canvas)
        self._viewer, self._overlay, self._state = viewer, overlay, state
        self._navigation, self._editing = navigation, editing
        self.position: QPointF | None = None
        self._pressed_at, self._doing, self._moved = QPointF(), "", False
        self._wheel = Wheel()
        self._placement: tuple[Any, ...] = ()
        overlay.canvas.installEventFilter(self)
        state.watch(self._drop_drag, "key", "tool")

    @property
    def left_to_napari(self) -> bool:
        """Whether the user is working on a layer of their own with one of napari's tools."""
        layer = self._viewer.layers.selection.active
        return bool(layer and not self._navigation.layers.owns(layer) and layer.mode != "pan_zoom")

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Leave:
            self.position = None
            self._overlay.update()
        if not isinstance(event, QMouseEvent | QWheelEvent) or not self._navigation.camera.plane:
            return False
        if isinstance(event, QMouseEvent) and self.left_to_napari:
            return False
        before, self.position = self.position or event.position(), event.position()
        self._shape_cursor()  # napari resets it at each zoom.
        if self._state.opened is None:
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
            self._overlay.views(),
            key=lambda view: (view.rect.center() - position).manhattanLength(),
        )

    def _turn_wheel(self, event: QWheelEvent) -> None:
        camera, position = self._navigation.camera, event.position()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            factor = 1.2 ** (event.angleDelta().y() / _NOTCH)
            camera.zoom(factor, self._view_at(position).to_voxel(position).tolist())
        elif notches := self._wheel.notches(event):
            camera.step(notches)

    def _press(self, event: QMouseEvent) -> None:
        self._editing.end_drag()
        self._overlay.canvas.setFocus()
        self._pressed_at, self._moved = event.position(), False
        shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.button() == Qt.MouseButton.MiddleButton or shifted:
            self._doing = "pan"
        elif event.button() != Qt.MouseButton.LeftButton or self._state.tool == LOOK:
            self._doing = "window"
        else:
            self._doing = "draw"
            self._draw(event.position())

    def _move(self, position: QPointF, shift: QPointF) -> None:
        self._moved |= (position - self._pressed_at).manhattanLength() > _CLICK_PIXELS
        if self._doing == "draw":
            self._draw(position)
        elif self._doing == "pan":
            self._navigation.camera.pan(shift.y(), shift.x())
        elif self._doing == "window" and self._moved:
            self._set_window(shift)
        elif self._state.tool in (ADD, REMOVE):
            self._overlay.update()

    def _release(self) -> None:
        if self._doing == "window" and not self._moved:
            voxel = self._view_at(self._pressed_at).to_voxel(self._pressed_at)
            self._navigation.camera.go_to(voxel.tolist(), into_view=False)
            self._state.update(pointed=True)
        self._doing = ""
        self._editing.end_drag()

    def _drop_drag(self) -> None:
        self._doing = ""
        self._shape_cursor()

    def _shape_cursor(self) -> None:
        shape = (
            Qt.CursorShape.ArrowCursor if self._state.tool == LOOK else Qt.CursorShape.CrossCursor
        )
        self._overlay.canvas.setCursor(shape)

    def _draw(self, position: QPointF) -> None:
        state, view = self._state, self._view_at(self._pressed_at)
        if not view.rect.contains(position):
            if state.tool in (ADD, REMOVE):  # Nothing is painted out of sight.
                self._editing.end_drag()
            return
        place = view.to_voxel(position)
        # If a key has moved the picture, the line must not jump across it.
        placement = (view.rect, view.axes, view.point[view.through], *view.centre, *view.steps)
        if placement != self._placement:
            self._placement = placement
            self._editing.end_drag()
        if state.drag is None:
            state.update(drag=Stroke(state.tool, view.through, place[None], state.brush_mm))
        else:
            state.update(drag=state.drag.to(place))

    def _set_window(self, shift: QPointF) -> None:
        """Rightwards widens the window and downwards darkens, as on most PACS."""
        display, pane = self._navigation.display, self._view_at(self._pressed_at).pane
        if pane is None or display.maps is None:
            return
        sequence = display.layout.panes[pane].sequence
        black, white = display.maps.window_of(sequence)
        first = float(np.ptp(display.maps.first_windows.get(sequence, (0, 1))))
        width = (white - black) * 2 ** (2 * shift.x() / _PIXELS_A_WINDOW)
        width = float(np.clip(width, first / 50, first * 10))
        level = (black + white) / 2 + shift.y() / _PIXELS_A_WINDOW * first
        self._navigation.layers.set_window(sequence, level - width / 2, level + width / 2)
        self._overlay.update()
