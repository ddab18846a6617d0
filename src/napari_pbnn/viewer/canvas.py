"""The text on the main window's canvas, and the ring round a chosen voxel."""

from collections.abc import Sequence
from contextlib import suppress
from string import ascii_lowercase, digits
from typing import Any

import numpy as np
from napari import Viewer
from napari.components.overlays import TextOverlay
from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QWidget

from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.plotting.palette import PREDICTION
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay, View, pen
from napari_pbnn.viewer.compat import load_glyph
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.overlays import AMBER
from napari_pbnn.viewer.state import State

_LONGEST_NAME = 24
_RING_PIXELS = 11
_SCALE_BAR = {"position": "top_right", "length": 20, "font_size": 7, "box": False}
# What the canvas may write: the names of the panes in bold, and all else in plain letters.
_LETTERS = [
    *((letter, True) for letter in dict.fromkeys("T12ceFLAIRunrtaiy")),
    *((letter, False) for letter in f"{digits}{ascii_lowercase} .,:+-_ABDEFGILMNOPRSTVWY"),
]


class Canvas(Camera):
    """The camera, with orientation letters, the case's name and the state of the slice.

    The writing is napari's own, so that it is in napari's screenshots of the canvas.
    """

    def __init__(self, viewer: Viewer, controller: Controller) -> None:
        super().__init__(viewer, controller)
        self._texts: dict[str, TextOverlay] = {}
        self._before: tuple[Any, bool] | None = None
        self._overlay: CanvasOverlay | None = None
        self._ringed: tuple[int, ...] | None = None
        self._letters_to_load = _LETTERS[::-1]
        self._loading = soon(self._load_letters)
        turned = (self._dims.events.order, self._dims.events.ndisplay)
        self._connect(self.follow_slice, self._dims.events.point, *turned)
        self._connect(self._write_letters, self._camera.events.orientation, *turned)
        self._state.watch(self._loading.start, "opening")
        self._state.watch(self._show_case, "maps")
        self._state.watch(
            self.follow_slice, "maps", "revision", "sampling", "redrawing", "adding_layers"
        )
        self._state.watch(self._write_legends, "maps", "shown", "layout", "overlay_revision")

    @property
    def busy(self) -> bool:
        return self._loading.isActive()

    def text(self, key: str) -> str:
        """What one of the canvas's texts says now."""
        overlay = self._texts.get(key)
        return overlay.text if overlay is not None and overlay.visible else ""

    def go_to(self, voxel: Sequence[float], *, into_view: bool = True) -> None:
        """Go to a voxel, and ring it."""
        super().go_to(voxel, into_view=into_view)
        self._ringed = self.point
        if self._overlay is not None:
            self._overlay.update()

    def cover(self, window: QWidget, layers: Layers) -> None:
        """Make the widget that the ring is drawn on, once the window is known."""
        if self._overlay is None:
            self._overlay = CanvasOverlay(self._viewer, window, self, layers, self._ring)

    def detach(self) -> None:
        super().detach()
        self._loading.stop()
        self._ringed = None
        if self._overlay is not None:
            with suppress(RuntimeError):  # It has gone with the window.
                self._overlay.deleteLater()

    def _ring(self, painter: QPainter, views: list[View]) -> None:
        for view in views:
            if self._ringed and self._ringed[view.through] == view.point[view.through]:
                painter.setClipRect(view.rect)
                for colour, width in (("black", 3.5), ("white", 1.5)):
                    painter.setPen(pen(colour, width))
                    painter.drawEllipse(view.to_screen(self._ringed), _RING_PIXELS, _RING_PIXELS)

    def _show_case(self) -> None:
        case, scale_bar = self._state.case, self._canvas.overlays["scale_bar"]
        self._ringed = None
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
        patient = case.display_id * self._state.shows_patient
        self._write("case", "\n".join(filter(None, (name, patient))), "top_right", font_size=8)
        self._write("synthetic", "SYNTHETIC" * case.synthetic, "top_right", color=AMBER)
        scale_bar.update({**_SCALE_BAR, "visible": True})
        self._canvas.overlay_tiling.top_right = "vertical"
        self._canvas.overlay_tiling.bottom_left = "vertical"
        self._canvas.overlay_tiling.bottom_center = "vertical"
        self._canvas.overlay_tiling.padding = (8, 4)
        self._write_letters()

    def _load_letters(self) -> None:
        """One in each turn of the event loop, from the moment that the first case is being read."""
        if self._letters_to_load and (self._state.opening or self._state.maps):
            letter, bold = self._letters_to_load.pop()
            load_glyph(self._viewer, letter, bold=bold)
            self._loading.start()

    def _write_letters(self) -> None:
        if self._state.maps is not None:
            for side in ("left", "right"):
                letter = self.letters().get(side, "")
                self._write(side, letter, f"middle_{side}", gridded=True, font_size=12)

    def follow_slice(self) -> None:
        """Tell the sampler which slice is on screen, and say so if that slice is not final."""
        maps = self._state.maps
        if maps is None or self._dims.ndim < 3:
            return
        index = self.point[0]
        place = describe_slice(maps.case, self.through, self.point) if self.plane else ""
        self._write("slice", place and f"FLAIR {place}", "bottom_center", font_size=8)
        axial = sorted(self.plane) == [1, 2] and 0 <= index < len(maps.draws)
        self._controller.focus = index if axial else None
        status = slice_status(self._state, self._controller.focus)
        status = "OVERLAYS ARE LOADING" if self._state.adding_layers else status
        self._write("status", status, "bottom_center", color=AMBER, box=True)

    def _write_legends(self) -> None:
        state, lines = self._state, {}
        if state.maps is not None and WHOLE in state.maps.arrays:
            # A blank keeps the line's place until there is a result, since making one is slow.
            lines[region_title(state.region).lower() if state.result else " "] = PREDICTION.colour
        if state.maps is not None:
            placed = dict.fromkeys(name for pane in state.layout.panes for name in pane.overlays)
            for name in filter((state.maps.arrays.keys() & state.shown).__contains__, placed):
                overlay = state.maps.overlays[name]
                lines.update({text: overlay.colours[n] for n, text in overlay.legend.items()})
        written = sum(key.startswith("legend ") for key in self._texts)
        blanks = [("", "white")] * (written - len(lines))
        for number, (text, colour) in enumerate([*lines.items(), *blanks], 1):
            self._write(f"legend {number}", text, "bottom_left", font_size=8)
            self._texts[f"legend {number}"].color = colour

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
    if state.redrawing:
        return "REDRAWING"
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
