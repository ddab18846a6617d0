"""What is written on the canvas, and where it looks."""

from typing import Any

import numpy as np
from napari import Viewer
from napari.components.overlays import TextOverlay

from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.overlays import OVERLAYS
from napari_pbnn.viewer.state import State

# Per working axis, the patient's direction at its low end and at its high end.
_ENDS = (("I", "S"), ("A", "P"), ("R", "L"))
_AMBER = "#ffc83d"
_LONGEST_NAME = 24
_SCALE_BAR = {"position": "top_right", "length": 20, "font_size": 7, "box": False}


class Canvas:
    """Orientation letters, the case's name, the state of the slice, and the camera."""

    def __init__(self, viewer: Viewer, controller: Controller) -> None:
        self._viewer, self._controller, self._state = viewer, controller, controller.state
        self._dims, self._camera, self._canvas = viewer.dims, viewer.scene.camera, viewer.canvas
        self._texts: dict[str, TextOverlay] = {}
        self._before: tuple[Any, bool] | None = None
        self._panes = (0, 0)
        self._events = [
            (self._dims.events.point, self.follow_slice),
            (self._dims.events.order, self._turn),
            (self._dims.events.ndisplay, self._turn),
            (self._camera.events.orientation, self._write_letters),
            (self._canvas.events.size, self.fit),
            (viewer.layers.events.inserted, self._fit_new_panes),
        ]
        for event, callback in self._events:
            event.connect(callback)
        self._state.watch(self._show_case, "maps")
        self._state.watch(self.follow_slice, "revision", "sampling")
        self._state.watch(self._write_legends, "maps", "shown", "layout")

    def text(self, key: str) -> str:
        """What one of the canvas's texts says now."""
        overlay = self._texts.get(key)
        return overlay.text if overlay is not None and overlay.visible else ""

    def go_to_tumour(self) -> None:
        if self._state.maps is not None:
            self._dims.set_point(self._dims.ndim - 3, self._state.maps.tumour_slice())

    def fit(self) -> None:
        """Fill each pane with the brain, leaving room for the writing."""
        maps = self._state.maps
        if maps is None or not (axes := self._plane()):
            return
        spans = [maps.box[axis] for axis in axes]
        pane = np.asarray(self._canvas.viewbox_size(self._viewer.layers), float)
        room = np.maximum(pane - (40, 64), 20)
        self._camera.center = (0, *((span.start + span.stop - 1) / 2 for span in spans))
        self._camera.zoom = float(np.min(room / [span.stop - span.start for span in spans]))

    def detach(self) -> None:
        """Stop following the viewer."""
        for event, callback in self._events:
            event.disconnect(callback)

    def _fit_new_panes(self) -> None:
        before, self._panes = self._panes, self._canvas.grid.actual_shape(self._viewer.layers)
        if before != self._panes:
            self.fit()

    def _plane(self) -> tuple[int, ...]:
        """The working axes that run down and across the screen; none in 3-D."""
        axes = tuple(axis - (self._dims.ndim - 3) for axis in self._dims.displayed)
        return axes if len(axes) == 2 and min(axes) >= 0 else ()

    def _show_case(self) -> None:
        case, scale_bar = self._state.case, self._canvas.overlays["scale_bar"]
        if case is None:
            for key in self._texts:
                self._write(key, "")
            if self._before is not None:
                self._canvas.background_color_override, scale_bar.visible = self._before
                self._before = None
            return
        if self._before is None:
            self._before = self._canvas.background_color_override, scale_bar.visible
        self._canvas.background_color_override = "black"
        name = case.name if len(case.name) <= _LONGEST_NAME else f"…{case.name[-_LONGEST_NAME:]}"
        self._write(
            "case", "\n".join(filter(None, (name, case.display_id))), "top_right", font_size=8
        )
        self._write("synthetic", "SYNTHETIC" * case.synthetic, "top_right", color=_AMBER)
        scale_bar.update({**_SCALE_BAR, "visible": True})
        self._canvas.overlay_tiling.top_right = "vertical"
        self._canvas.overlay_tiling.bottom_left = "vertical"
        self._canvas.overlay_tiling.padding = (8, 4)
        self._dims.ndisplay, self._dims.order = 2, tuple(range(self._dims.ndim))
        self.go_to_tumour()
        self._turn()

    def _turn(self) -> None:
        """Keep every plane radiological: the head at the top, the patient's right on the left."""
        if self._state.maps is not None:
            if axes := self._plane():
                self._camera.orientation2d = ("up" if axes[0] == 0 else "down", "right")
            self._write_letters()
            self.follow_slice()
            self.fit()

    def _write_letters(self) -> None:
        if self._state.maps is None:
            return
        left = right = ""
        if axes := self._plane():
            across = self._camera.orientation2d[1]
            left, right = _ENDS[axes[1]][:: 1 if across == "right" else -1]
        self._write("left", left, "middle_left", gridded=True, font_size=12)
        self._write("right", right, "middle_right", gridded=True, font_size=12)

    def follow_slice(self) -> None:
        """Tell the sampler which slice is on screen, and say so if that slice is not final."""
        maps = self._state.maps
        if maps is None or self._dims.ndim < 3:
            return
        index = round(self._dims.point[-3])
        axial = sorted(self._plane()) == [1, 2] and 0 <= index < len(maps.draws)
        self._controller.focus = index if axial else None
        status = slice_status(self._state, self._controller.focus)
        self._write("status", status, "bottom_center", color=_AMBER, box=True)

    def _write_legends(self) -> None:
        maps = self._state.maps
        shown = maps is not None and "discrepancy" in maps.arrays.keys() & self._state.shown
        overlay = OVERLAYS["discrepancy"]
        for value, text in overlay.legend.items():
            colour = overlay.colours[value]
            self._write(f"legend {value}", text * shown, "bottom_left", color=colour, font_size=8)

    def _write(self, key: str, text: str, position: str = "", **style: Any) -> None:
        if key in self._texts:
            # Showing and hiding is slow, and a blank without a box draws nothing.
            overlay = self._texts[key]
            overlay.text, overlay.box = text, bool(text and style.get("box"))
        elif text:
            style = {"box": False, "position": position, **style}
            self._texts[key] = TextOverlay(text=text, visible=True, **style)
            self._canvas.overlays[f"pbnn {key}"] = self._texts[key]


def slice_status(state: State, index: int | None) -> str:
    """Why the overlays of an axial slice, or of another view, are not final, if they are not."""
    maps, result = state.maps, state.result
    assert maps is not None
    if index is not None and not maps.has_brain[index]:
        return ""
    draws = maps.draws[maps.has_brain] if index is None else maps.draws[index]
    if result is None or not np.any(draws):
        return "NOT SAMPLED YET"
    if index is None:
        if unsampled := int(np.count_nonzero(draws == 0)):
            return f"{unsampled} SLICES NOT SAMPLED YET"
        return "" if maps.complete[maps.has_brain].all() else "PROVISIONAL"
    if maps.complete[index]:
        return ""
    return f"PROVISIONAL: {draws} of {result.settings.samples}"
