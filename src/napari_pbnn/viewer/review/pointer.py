"""The mouse in a review: what `Mouse` does, and the tools, rulers and diameters."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari import Viewer
from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent

from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.panes.mouse import Mouse
from napari_pbnn.viewer.review.calipers import Calipers
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.measuring import Measuring
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.strokes import LOOK, RULER, TOOLS, Stroke

_GRIP_PIXELS = 8


class Pointer(Mouse):
    """Takes the canvas's mouse from napari, except in its 3-D or for a tool of the user's layer."""

    def __init__(
        self,
        viewer: Viewer,
        overlay: CanvasOverlay,
        state: ReviewState,
        navigation: Navigation,
        editing: Editing,
        measuring: Measuring,
    ) -> None:
        super().__init__(overlay.canvas, overlay, navigation.display, navigation.layers)
        self._viewer, self._state = viewer, state
        self._editing, self._measuring = editing, measuring
        self._placement: tuple[Any, ...] = ()
        state.watch(self._drop_drag, "key", "tool")

    @property
    def left_to_napari(self) -> bool:
        """Whether the user is working on a layer of their own with one of napari's tools."""
        layer = None if self._overlay.painted else self._viewer.layers.selection.active
        return bool(layer and not self._layers.owns(layer) and layer.mode != "pan_zoom")

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if not isinstance(event, QMouseEvent | QWheelEvent):
            return event.type() == QEvent.Type.Leave and super().eventFilter(watched, event)
        if not self._overlay.camera.plane:
            return False
        if isinstance(event, QMouseEvent) and self.left_to_napari:
            return False
        if self._state.opened is not None:
            self._state.guarded(super().eventFilter)(watched, event)
        self._shape_cursor()  # napari resets it at each zoom.
        return True

    def _press(self, event: QMouseEvent) -> None:
        self._editing.end_drag()
        super()._press(event)
        state, position, view = self._state, event.position(), self._view_at(event.position())
        if view is None or event.button() != Qt.MouseButton.LeftButton or self._doing == "pan":
            return
        if held := self._grip(position):
            self._doing = "measure"
            state.update(calipers=held)
        elif state.tool == RULER:
            self._doing = "measure"
            state.update(calipers=Calipers(view.through, np.array([[view.to_voxel(position)] * 2])))
        elif state.tool != LOOK:
            self._doing = "draw"
            self._draw(view, position)

    def _move(self, event: QMouseEvent, shift: QPointF) -> None:
        view, position = self._view_at(self._pressed_at), event.position()
        if view and self._doing == "draw":
            self._draw(view, position)
        elif view and self._doing == "measure":
            held = self._state.calipers
            if held and held.through == view.through and view.rect.contains(position):
                free = event.modifiers() & Qt.KeyboardModifier.ControlModifier
                self._measuring.drag_to(view.to_voxel(position), lock=not free)
        elif self._doing:
            super()._move(event, shift)
        elif self._state.tool in TOOLS:
            self._overlay.update()

    def _release(self) -> None:
        super()._release()
        self._editing.end_drag()
        if self._moved:
            self._measuring.let_go()
        self._state.update(calipers=None)

    def _point_at(self, position: QPointF) -> None:
        super()._point_at(position)
        self._state.update(pointed=True)

    def _grip(self, position: QPointF) -> Calipers | None:
        """The ruler or the diameters that have an end under the mouse."""
        view = self._view_at(position)
        if view is None or self._display.bare or self._state.tool not in (LOOK, RULER):
            return None
        ends = [
            ((view.to_screen(each.lines[held]) - position).manhattanLength(), each, held)
            for each in self._measuring.handles(view.through, view.point[view.through])
            for held in np.ndindex(len(each.lines), 2)
        ]
        near = [end for end in ends if end[0] <= _GRIP_PIXELS]
        _, each, held = min(near, key=lambda end: end[0], default=(0, None, ()))
        return each and replace(each, held=(held[0], held[1]))

    def _drop_drag(self) -> None:
        self._doing = ""
        self._state.update(calipers=None)
        self._shape_cursor()

    def _shape_cursor(self) -> None:
        shape = Qt.CursorShape.CrossCursor
        if not self._doing and self.position is not None and self._grip(self.position):
            shape = Qt.CursorShape.SizeAllCursor
        elif self._state.tool == LOOK:
            shape = Qt.CursorShape.ArrowCursor
        self._overlay.canvas.setCursor(shape)

    def _draw(self, view: View, position: QPointF) -> None:
        state = self._state
        if not view.rect.contains(position):  # Nothing is painted out of sight.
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
