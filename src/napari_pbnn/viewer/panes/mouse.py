"""The mouse on the panes: the wheel, window and level, the crosshair, pan, zoom and turning."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.state import State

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


class Mouse(QObject):
    """Takes the mouse on `widget`, to look at the panes of `overlay`.

    Attributes
    ----------
    position
        Where on the canvas the mouse is, if it is.
    """

    def __init__(
        self, widget: QWidget, overlay: CanvasOverlay, display: State, layers: Layers
    ) -> None:
        super().__init__(widget)
        self._overlay, self._display, self._layers = overlay, display, layers
        self.position: QPointF | None = None
        self._pressed_at, self._doing, self._moved = QPointF(), "", False
        self._wheel = Wheel()
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Leave:
            self.position = None
            self._overlay.update()
        if not isinstance(event, QMouseEvent | QWheelEvent):
            return False
        before, self.position = self.position or event.position(), event.position()
        if isinstance(event, QWheelEvent):
            self._turn_wheel(event)
        elif event.type() == QEvent.Type.MouseMove:
            self._moved |= (self.position - self._pressed_at).manhattanLength() > _CLICK_PIXELS
            self._move(event, event.position() - before)
        elif event.type() == QEvent.Type.MouseButtonRelease:
            self._release()
        else:
            self._overlay.canvas.setFocus()
            self._pressed_at, self._moved = event.position(), False
            self._press(event)
        return True

    def _view_at(self, position: QPointF) -> View | None:
        """The nearest pane, unless that is the one in 3-D."""
        solid = self._overlay.painted and self._overlay.painted.solid_rect()
        if solid and solid.contains(position):
            return None
        views = self._overlay.views()
        return min(
            views, key=lambda v: (v.rect.center() - position).manhattanLength(), default=None
        )

    def _enter(self, position: QPointF) -> View | None:
        """Of three planes, make that under the mouse the one that keys and wheel act on."""
        view, camera = self._view_at(position), self._overlay.painted
        if view and camera and camera.through != view.through:
            camera.through = view.through
            camera.moved.emit()
        return view

    def _turn_wheel(self, event: QWheelEvent) -> None:
        camera, position = self._overlay.camera, event.position()
        if (view := self._enter(position)) is None:
            return
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            camera.zoom(1.2 ** (event.angleDelta().y() / _NOTCH), view.to_voxel(position).tolist())
        elif notches := self._wheel.notches(event):
            camera.step(notches)

    def _press(self, event: QMouseEvent) -> None:
        shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if self._enter(event.position()) is None:
            self._doing = "turn"
        elif event.button() == Qt.MouseButton.MiddleButton or shifted:
            self._doing = "pan"
        elif event.button() == Qt.MouseButton.LeftButton and self._overlay.panes.painted:
            self._doing = "point"
        else:
            self._doing = "window"

    def _move(self, event: QMouseEvent, shift: QPointF) -> None:
        if self._doing == "turn" and self._overlay.painted:
            self._overlay.painted.rotate(shift.y(), shift.x())
        elif self._doing == "pan":
            self._overlay.camera.pan(shift.y(), shift.x())
        elif self._doing == "point":
            self._point_at(event.position())
        elif self._doing == "window" and self._moved:
            self._set_window(shift)

    def _release(self) -> None:
        if self._doing in ("window", "point") and not self._moved:
            self._point_at(self._pressed_at)
        self._doing = ""

    def _point_at(self, position: QPointF) -> None:
        if view := self._view_at(self._pressed_at):
            self._overlay.camera.go_to(view.to_voxel(position).tolist(), into_view=False)

    def _set_window(self, shift: QPointF) -> None:
        """Rightwards widens the window and downwards darkens, as on most PACS."""
        maps, view = self._display.maps, self._view_at(self._pressed_at)
        if view is None or view.pane is None or maps is None:
            return
        sequence = self._overlay.panes.panes[view.pane].sequence
        black, white = maps.window_of(sequence)
        first = float(np.ptp(maps.first_windows.get(sequence, (0, 1))))
        width = (white - black) * 2 ** (2 * shift.x() / _PIXELS_A_WINDOW)
        width = float(np.clip(width, first / 50, first * 10))
        level = (black + white) / 2 + shift.y() / _PIXELS_A_WINDOW * first
        self._layers.set_window(sequence, level - width / 2, level + width / 2)
        self._overlay.update()
