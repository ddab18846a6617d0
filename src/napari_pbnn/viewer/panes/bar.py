"""The main dock's choice of view: layers, one pane, three planes or 3-D; and the subtraction."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from napari import Viewer
from numpy.typing import NDArray
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QWidget

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.windowing import SUBTRACTION
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.canvas import Canvas, slice_status
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.maps import NO_SUBTRACTION
from napari_pbnn.viewer.overlays import (
    ONE_PANE,
    REGION_SWATCHES,
    SOLID,
    THREE_PLANES,
    UNCERTAINTY_MAPS,
    painted_layout,
)
from napari_pbnn.viewer.panes import slices, writing
from napari_pbnn.viewer.panes.camera import PaneCamera
from napari_pbnn.viewer.panes.mouse import Mouse
from napari_pbnn.viewer.panes.solid import Solid
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, choice, small_button

_OVERLAYS = ("not sampled", "uncertainty", "truth")


class ViewBar(Column):
    """One pane, three planes and 3-D are painted over napari's canvas, through the same point.

    Attributes
    ----------
    draw_over
        It is called with the painted panes, to draw more on them.
    view
        `ONE_PANE`, `THREE_PLANES`, `SOLID`, or an empty string for napari's own layers.
    """

    def __init__(self, viewer: Viewer, state: State, layers: Layers, canvas: Canvas) -> None:
        super().__init__()
        self._viewer, self._state, self._layers, self._canvas = viewer, state, layers, canvas
        self.view, self.camera, self._layout = "", PaneCamera(), state.layout
        self.solid = Solid(self.camera, self._masks)
        self.overlay: CanvasOverlay | None = None
        self.draw_over: Callable[[QPainter, list[View]], object] = lambda *_: None
        acts: dict[str, tuple[str, str, Callable[[], object]]] = {
            "9": ("One pane", "One sequence, large and quick.", partial(self.toggle, ONE_PANE)),
            "7": ("Three planes", "With a crosshair to drag.", partial(self.toggle, THREE_PLANES)),
            "8": ("3-D", "The regions inside the brain.", partial(self.toggle, SOLID)),
            "D": ("Subtraction", "T1ce minus T1, in the place of T1.", self.subtract),
        }
        self.buttons, self._keys = {}, []
        for key, (label, tip, act) in acts.items():
            self.buttons[key] = small_button(label, f"{tip} Key {key}.", act, lit=True)
            with suppress(ValueError):  # The user, or another plugin, has taken the key.
                viewer.bind_key(key, lambda _, act=act: act())
                self._keys.append(key)
        self.sequence = choice("The sequence in one pane, or in the three planes.")
        for name, label in reversed(SEQUENCE_LABELS.items()):
            self.sequence.addItem(label, name)
        self.sequence.activated.connect(lambda _: self.subtract(False))
        self.add_row(*self.buttons.values())
        self.add(self.sequence)
        self._events = (viewer.dims.events.point, viewer.dims.events.order)
        for event in self._events:
            event.connect(self._follow_napari)
        self.camera.moved.connect(self._lead_napari)
        state.watch(self.solid.case_changed, "maps")
        state.watch(self.solid.masks_changed, "revision", "shown", "sampling")
        state.watch(
            self._show, "maps", "layout", "revision", "shown", "sampling", "bare", "redrawing"
        )

    @property
    def busy(self) -> bool:
        return self.solid.busy

    def toggle(self, view: str) -> None:
        """Show a view, or go back to the layers if it is on."""
        point, self.view = self._canvas.point, "" if view == self.view else view
        self._show()
        Camera.go_to(self._canvas, point, into_view=False)
        self._follow_napari()

    def subtract(self, wanted: bool | None = None) -> None:
        """Show T1ce minus T1, or the scan again."""
        state, wanted = self._state, not self._subtracted if wanted is None else wanted
        if state.maps and wanted and SUBTRACTION not in state.maps.images:
            state.update(error=NO_SUBTRACTION)
        elif state.maps:
            old, new = ("t1", SUBTRACTION) if wanted else (SUBTRACTION, "t1")
            self._layout = replace(
                state.layout,
                panes=tuple(
                    replace(pane, sequence=new)
                    if (pane.sequence, pane.caption) == (old, "")
                    else pane
                    for pane in state.layout.panes
                ),
            )
            state.update(layout=self._layout)
        self._show()

    def cover(self, window: QWidget) -> None:
        """Make the widget that the panes are painted on, once the window is known."""
        if self.overlay is None:
            overlay = CanvasOverlay(self._viewer, window, self._canvas, self._layers, self._draw)
            overlay.paint_with(self.camera)
            overlay.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, False)
            Mouse(overlay, overlay, self._state, self._layers)
            self.camera.moved.connect(overlay.update)
            self.overlay = overlay
            self._show()

    def detach(self) -> None:
        self.view = ""
        for event in self._events:
            event.disconnect(self._follow_napari)
        for key in self._keys:
            self._viewer.bind_key(key, None)
        with suppress(RuntimeError):  # They have gone with the window.
            self.solid.case_changed()
            self.camera.show(None, self.camera.layout)
            if self.overlay is not None:
                self.overlay.deleteLater()

    @property
    def _subtracted(self) -> bool:
        return any(pane.sequence == SUBTRACTION for pane in self._state.layout.panes)

    def _follow_napari(self) -> None:
        camera, canvas = self.camera, self._canvas
        if not self.view or self._viewer.dims.ndim < 3:
            return
        through = canvas.through if self.view == ONE_PANE else camera.through
        if (camera.point, camera.through) != (canvas.point, through):
            camera.through = through
            camera.go_to(canvas.point)

    def _lead_napari(self) -> None:
        """Take napari's slider along, and with it the slice that is sampled first."""
        if self.view and self.camera.point != self._canvas.point:
            Camera.go_to(self._canvas, self.camera.point)

    def _show(self) -> None:
        maps = self._state.maps
        if maps is None or self._state.layout != self._layout:  # Another dock has panes to show.
            self.view, self._layout = "", self._state.layout
        sequence = SUBTRACTION if self._subtracted else self.sequence.currentData()
        layout = painted_layout(self.view, sequence, _OVERLAYS)
        self.camera.show(maps if self.view else None, layout)
        for key, view in (("9", ONE_PANE), ("7", THREE_PLANES), ("8", SOLID)):
            self.buttons[key].setChecked(view == self.view)
        self.buttons["D"].setChecked(self._subtracted)
        self.sequence.setVisible(self.view in (ONE_PANE, THREE_PLANES))
        if self.overlay is not None and self.overlay.covers != bool(self.view):
            self._layers.cover(bool(self.view))
            self.overlay.setVisible(bool(self.view))
            self.overlay.raise_()
            self.overlay.canvas.update()

    def _masks(self) -> dict[palette.Swatch, NDArray]:
        """The regions that are ticked, in their colours; or the prediction of a model of one."""
        state = self._state
        arrays = state.maps.arrays if state.maps and not state.bare else {}
        if WHOLE not in arrays:
            ticked = "prediction" in state.shown & arrays.keys()
            return {palette.PREDICTION: arrays["prediction"]} if ticked else {}
        shown = state.shown & arrays.keys()
        return {each: arrays[n].view(bool) for n, each in REGION_SWATCHES.items() if n in shown}

    def _draw(self, painter: QPainter, views: list[View]) -> None:
        state, maps, layout = self._state, self._state.maps, self.camera.layout
        if maps is None or self.overlay is None:
            return
        masks = self._masks() if views else {}
        top = UNCERTAINTY_MAPS[state.uncertainty_shown].top
        styles = maps.overlays | {"uncertainty": replace(maps.overlays["uncertainty"], top=top)}
        shown = {name: styles[name] for name in _OVERLAYS if name in state.shown and not state.bare}
        for view, pane in zip(views, layout.panes, strict=False):
            painter.setClipRect(view.rect)
            slices.draw_slice(painter, view, maps, pane, shown)
            slices.draw_masks(painter, view, masks)
            if self.view == THREE_PLANES:
                slices.draw_crosshair(painter, view)
            writing.write_captions(painter, view, maps, pane, scale=view is views[0])
            if view is views[-1] and "uncertainty" in shown and state.uncertainty_is_known:
                writing.colour_bar(
                    painter, view.rect, shown["uncertainty"], state.uncertainty_shown
                )
        self.draw_over(painter, views)
        if (rect := self.camera.solid_rect()) and state.sampling:
            painter.setClipRect(rect)
            writing.write(painter, rect, "3-D follows when the run ends.", align=writing.CENTRE)
        elif rect:
            self.solid.draw(painter, rect, maps)
        painter.setClipping(False)
        axial = self.view == ONE_PANE and not self.camera.through
        status = slice_status(state, self.camera.point[0] if axial else None)
        flags = ("SYNTHETIC" * maps.case.synthetic, status)
        banner = " · ".join(filter(None, flags))
        writing.write_banner(painter, QRectF(self.overlay.rect()), banner, rows=layout.rows)
