"""The review's canvas: what is drawn on it, and whether napari's layers lie under that."""

from contextlib import suppress
from typing import Any

from napari import Viewer
from numpy.typing import NDArray
from qtpy.QtCore import QRectF
from qtpy.QtGui import QPainter

from napari_pbnn.plotting.palette import CORRECTED, Swatch
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.panes import slices, writing
from napari_pbnn.viewer.panes.solid import Solid
from napari_pbnn.viewer.review import captions
from napari_pbnn.viewer.review.docks import Docks
from napari_pbnn.viewer.review.editing import Editing
from napari_pbnn.viewer.review.marks import Marks
from napari_pbnn.viewer.review.measuring import Measuring
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.pointer import Pointer
from napari_pbnn.viewer.review.state import ReviewState


class Picture:
    """Paints the panes itself, which is many times as quick as making and drawing layers.

    The layers take over while the user can see napari's panels, or has a layer of their own.
    """

    def __init__(
        self,
        viewer: Viewer,
        docks: Docks,
        state: ReviewState,
        navigation: Navigation,
        layers_camera: Camera,
        editing: Editing,
        measuring: Measuring,
    ) -> None:
        self._viewer, self._docks, self._state, self._navigation = viewer, docks, state, navigation
        self._display, self._layers = navigation.display, navigation.layers
        self._layers_camera, self._camera = layers_camera, navigation.panes_camera
        self.overlay = CanvasOverlay(viewer, docks.window, layers_camera, self._layers, self._draw)
        self.overlay.paint_with(self._camera)
        self.pointer = Pointer(viewer, self.overlay, state, navigation, editing, measuring)
        self.solid = Solid(self._camera, self._standing_masks)
        self._marks = Marks(state, self._display, measuring)
        self._choosing = soon(self.choose_renderer, self.overlay)
        self._events = (viewer.layers.events.inserted, viewer.layers.events.removed)
        for event in self._events:
            event.connect(self._on_layers)
        state.watch(self.solid.case_changed, "key", "opened")
        state.watch(self.solid.masks_changed, "edits")
        self._display.watch(self.choose_renderer, "maps", "layout")
        drawn = ("record", "listed", "loading", "opened", "edits", "finding", "truth_on", "pointed")
        tools = ("filled", "tool", "brush_mm", "drag", "calipers", "diameters", "queue_error")
        state.watch(self.overlay.update, *drawn, *tools, "strokes", "updating")
        self._display.watch(self.overlay.update, "shown", "bare", "revision", "overlay_revision")

    @property
    def busy(self) -> bool:
        return self._choosing.isActive() or self.solid.busy

    def choose_renderer(self) -> None:
        display, navigation, before = self._display, self._navigation, self._navigation.camera
        own = any(not self._layers.owns(layer) for layer in self._viewer.layers)
        layered = (own or self._docks.panels_shown) and not display.layout.painted
        plane, point = PLANES[before.through], before.point
        self._camera.show(display.maps, display.layout, keep_view=display.keeps_view)
        if layered == (self.overlay.painted is None):
            return
        self._layers.activate(layered)
        self.overlay.paint_with(None if layered else self._camera)
        navigation.camera = self.overlay.camera
        if layered:
            self._layers_camera.look_at(plane, point)
        elif not display.layout.painted and len(point) == 3:
            self._camera.turn_to(plane)
            self._camera.go_to(point)

    def detach(self) -> None:
        with suppress(RuntimeError):  # It has gone with the window.
            self._choosing.stop()
        self.solid.case_changed()
        for event in self._events:
            event.disconnect(self._on_layers)

    def _standing_masks(self) -> dict[Swatch, NDArray]:
        outlines = self._state.outlines
        return {CORRECTED: outlines[CORRECTED]} if CORRECTED in outlines else outlines

    def _on_layers(self, _: Any) -> None:
        self._choosing.start()

    def _draw(self, painter: QPainter, views: list[View]) -> None:
        state, display, whole = self._state, self._display, QRectF(self.overlay.rect())
        if state.opened is None or (maps := display.maps) is None:
            captions.draw_blank(painter, whole, captions.why_blank(state))
            return
        ours = [view for view in views if view.pane is not None]
        shown = {
            n: maps.overlays[n] for n in display.shown & maps.arrays.keys() if not display.bare
        }
        for view in ours:
            assert view.pane is not None
            pane = display.layout.panes[view.pane]
            painter.setClipRect(view.rect)
            if self.overlay.painted:
                slices.draw_slice(painter, view, maps, pane, shown)
            self._marks.draw(painter, view, self.pointer.position)
            ends = {"first": view is ours[0], "last": view is ours[-1]}
            captions.write_pane(painter, view, state, display, **ends)
        if self.overlay.painted and (rect := self._camera.solid_rect()):
            self.solid.draw(painter, rect, maps, bare=display.bare)
        painter.setClipping(False)
        banner = captions.banner(state, display)
        writing.write_banner(painter, whole, banner, rows=display.layout.rows)
