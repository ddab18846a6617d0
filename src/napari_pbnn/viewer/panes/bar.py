"""The main dock's choice of view: napari's layers, three planes or 3-D, and the subtraction."""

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
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.windowing import SUBTRACTION
from napari_pbnn.viewer.canvas import Canvas, slice_status
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.maps import NO_SUBTRACTION
from napari_pbnn.viewer.overlays import SOLID, THREE_PLANES, UNCERTAINTY_MAPS, painted_layout
from napari_pbnn.viewer.panes import slices, writing
from napari_pbnn.viewer.panes.camera import PaneCamera
from napari_pbnn.viewer.panes.mouse import Mouse
from napari_pbnn.viewer.panes.solid import Solid
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, choice, small_button

_OVERLAYS = ("not sampled", "uncertainty", "truth")


class ViewBar(Column):
    """Three planes and 3-D are painted over napari's canvas, through the same point.

    Attributes
    ----------
    draw_over
        It is called with the painted panes, to draw more on them.
    view
        `THREE_PLANES`, `SOLID`, or an empty string for napari's own layers.
    """

    def __init__(self, viewer: Viewer, state: State, layers: Layers, canvas: Canvas) -> None:
        super().__init__()
        self._viewer, self._state, self._layers, self._canvas = viewer, state, layers, canvas
        self.view, self.camera, self._layout = "", PaneCamera(), state.layout
        self.solid = Solid(self.camera, self._masks)
        self.overlay: CanvasOverlay | None = None
        self.draw_over: Callable[[QPainter, list[View]], object] = lambda *_: None
        acts: dict[str, tuple[str, str, Callable[[], object]]] = {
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
        self.sequence = choice("The sequence in the three planes.")
        for name, label in reversed(SEQUENCE_LABELS.items()):
            self.sequence.addItem(label, name)
        self.sequence.activated.connect(lambda _: self.subtract(False))
        self.add_row(*self.buttons.values(), self.sequence, wide=self.sequence)
        viewer.dims.events.point.connect(self._follow_napari)
        state.watch(self.solid.case_changed, "maps")
        state.watch(self.solid.masks_changed, "revision", "shown", "sampling")
        state.watch(self._show, "maps", "layout", "revision", "shown", "sampling", "bare")

    @property
    def busy(self) -> bool:
        return self.solid.busy

    def toggle(self, view: str) -> None:
        """Show a view, or go back to the layers if it is on."""
        before, self.view = self.view, "" if view == self.view else view
        self._show()
        if not before:
            self.camera.go_to(self._canvas.point)
        elif not self.view:
            self._canvas.go_to(self.camera.point)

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
        self._viewer.dims.events.point.disconnect(self._follow_napari)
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
        if self.view and self._viewer.dims.ndim >= 3:
            self.camera.go_to(self._canvas.point)

    def _show(self) -> None:
        maps = self._state.maps
        if maps is None or self._state.layout != self._layout:  # Another dock has panes to show.
            self.view, self._layout = "", self._state.layout
        sequence = SUBTRACTION if self._subtracted else self.sequence.currentData()
        layout = painted_layout(self.view, sequence, _OVERLAYS)
        self.camera.show(maps if self.view else None, layout)
        for key, on in (("7", self.view == THREE_PLANES), ("8", self.view == SOLID)):
            self.buttons[key].setChecked(on)
        self.buttons["D"].setChecked(self._subtracted)
        self.sequence.setEnabled(self.view == THREE_PLANES)
        if self.overlay is not None:
            self.overlay.setVisible(bool(self.view))
            self.overlay.raise_()

    def _masks(self) -> dict[palette.Swatch, NDArray]:
        """The regions that are ticked, in their colours; or the prediction of a model of one."""
        state = self._state
        arrays = state.maps.arrays if state.maps and not state.bare else {}
        if WHOLE not in arrays:
            ticked = "prediction" in state.shown & arrays.keys()
            return {palette.PREDICTION: arrays["prediction"]} if ticked else {}
        masks = {name: arrays[name].view(bool) for name in REGIONS if name in arrays}
        hidden = {palette.prediction_of(n, masks).colour for n in masks.keys() - state.shown}
        return {s: mask for s, mask in palette.outlines_of(masks).items() if s.colour not in hidden}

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
        flags = ("SYNTHETIC" * maps.case.synthetic, slice_status(state, None))
        banner = " · ".join(filter(None, flags))
        writing.write_banner(painter, QRectF(self.overlay.rect()), banner, rows=layout.rows)
