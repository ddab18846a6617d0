"""Where the canvas looks: the plane, the point, the zoom, and which way is which."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari import Viewer

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.maps import Maps

ENDS = (("I", "S"), ("A", "P"), ("R", "L"))
"""Per working axis, the patient's direction at its low end and at its high end."""

CLOSE = 2.2
"""The magnification of a close look."""
_LEAST_FIELD_MM = 90  # Enough anatomy round a finding to tell where it is.


def field_for(box: Sequence[slice]) -> tuple[list[float], float]:
    """The middle of a box of voxels, and the width in mm of a picture that shows it in place."""
    longest = max(span.stop - span.start for span in box)
    return [(span.start + span.stop - 1) / 2 for span in box], max(1.5 * longest, _LEAST_FIELD_MM)


class Camera:
    """Keeps every plane radiological and the brain in view. Places are working voxels.

    Attributes
    ----------
    margin
        Pixels, down and across, that each pane keeps free of brain for its writing.
    """

    margin = (40, 64)

    def __init__(self, viewer: Viewer, controller: Controller) -> None:
        self._viewer, self._controller, self._state = viewer, controller, controller.state
        self._dims, self._camera, self._canvas = viewer.dims, viewer.scene.camera, viewer.canvas
        self._panes, self._fitted = (0, 0), 1.0
        self._events: list[tuple[Any, Any]] = []
        self._connect(self._turn, self._dims.events.order, self._dims.events.ndisplay)
        self._connect(self.fit, self._canvas.events.size)
        self._recount = soon(self._fit_new_panes)
        self._connect(self._on_layers, viewer.layers.events.inserted, viewer.layers.events.removed)
        self._state.watch(self._look_at_case, "maps")
        self._state.watch(self._fit_new_panes, "layout", "maps")

    @property
    def plane(self) -> tuple[int, ...]:
        """The working axes that run down and across the screen; none in 3-D."""
        axes = tuple(axis - (self._dims.ndim - 3) for axis in self._dims.displayed)
        return axes if len(axes) == 2 and min(axes) >= 0 else ()

    @property
    def through(self) -> int:
        """The working axis that runs into the screen."""
        return 3 - sum(self.plane) if self.plane else 0

    @property
    def point(self) -> tuple[int, ...]:
        """The voxel that the three planes share. A user's layer can take it off the grid."""
        return tuple(round(float(place)) for place in self._dims.point[-3:])

    @property
    def signs(self) -> tuple[int, int]:
        """+1 where an axis of `plane` rises down or across the screen, and -1 where it falls."""
        down, across = self._camera.orientation2d
        return (1 if down == "down" else -1, 1 if across == "right" else -1)

    @property
    def _maps(self) -> Maps | None:
        """The open case's, unless its layers have just been deleted, and their axes with them."""
        return self._state.maps if self._dims.ndim >= 3 else None

    def letters(self) -> dict[str, str]:
        """The patient's direction at the top, bottom, left and right of each pane."""
        ends = [ENDS[axis][::sign] for axis, sign in zip(self.plane, self.signs, strict=False)]
        return dict(zip(("top", "bottom", "left", "right"), sum(ends, ()), strict=False))

    def turn_to(self, plane: str) -> None:
        """Show another of `PLANES` through the same point."""
        if self._maps is None:
            return
        through, extra = PLANES.index(plane), self._dims.ndim - 3
        axes = (through, *(axis for axis in range(3) if axis != through))
        self._dims.ndisplay = 2
        self._dims.order = (*range(extra), *(extra + axis for axis in axes))

    def go_to(self, voxel: Sequence[float], *, into_view: bool = True) -> None:
        """Put all three planes through a voxel, and bring it into view."""
        if (maps := self._maps) is None:
            return
        place = np.clip(np.round(voxel), 0, np.subtract(maps.case.brain.shape, 1))
        self._dims.point = (*self._dims.point[:-3], *place.tolist())
        if into_view and (axes := list(self.plane)):
            away = np.abs(place[axes] - self._camera.center[-2:]) * self._camera.zoom
            if (away > self._room() / 2).any():
                self._camera.center = (0, *place[axes])

    def go_to_slice(self, index: int) -> None:
        if (maps := self._maps) is not None:
            last = maps.case.brain.shape[self.through] - 1
            self._dims.set_point(self._dims.ndim - 3 + self.through, min(max(index, 0), last))

    def step(self, slices: int) -> None:
        if self._state.maps is not None:
            self.go_to_slice(self.point[self.through] + slices)

    def go_to_tumour(self) -> None:
        if self._state.maps is not None:
            Camera.go_to(self, self._state.maps.tumour_point())

    def fit(self) -> None:
        """Fill each pane with the brain, leaving room for the writing."""
        maps = self._state.maps
        if maps is None or not (axes := self.plane):
            return
        # In mid-batch, where a new layer's controls can resize the canvas, there is no grid.
        self._panes = self._canvas.grid.actual_shape(self._viewer.layers)
        self._recount.start()
        spans = [maps.box[axis] for axis in axes]
        self._camera.center = (0, *((span.start + span.stop - 1) / 2 for span in spans))
        self._fitted = float(np.min(self._room() / [span.stop - span.start for span in spans]))
        self._camera.zoom = self._fitted

    @property
    def zoomed_in(self) -> bool:
        return self._camera.zoom > 1.05 * self._fitted

    def look_closely(self) -> None:
        """Magnify, with the point in the middle."""
        if self._maps is not None:
            self._camera.center = (0, *(self.point[axis] for axis in self.plane or (1, 2)))
            self._camera.zoom = CLOSE * self._fitted

    def zoom_to(self, voxel: Sequence[float], box: Sequence[slice]) -> None:
        """Go to a voxel, and magnify until the box round it fills most of each pane."""
        self.fit()
        self.go_to(voxel)
        middle, field_mm = field_for(box)
        if self.plane and (zoom := self._room().min() / field_mm) > self._fitted:
            self._camera.center = (0, *(middle[axis] for axis in self.plane))
            self._camera.zoom = zoom

    def look_at(self, plane: str, voxel: Sequence[float]) -> None:
        """Show the whole brain in one of `PLANES`, through a voxel."""
        self.turn_to(plane)
        Camera.go_to(self, voxel)
        self._turn()

    def zoom(self, factor: float, about: Sequence[float]) -> None:
        """Magnify, keeping a voxel where it is on the screen."""
        if axes := list(self.plane):
            zoom = float(np.clip(self._camera.zoom * factor, 0.3, 60))
            fixed, factor = np.asarray(about, float)[axes], zoom / self._camera.zoom
            self._camera.center = (0, *(fixed + (self._camera.center[-2:] - fixed) / factor))
            self._camera.zoom = zoom

    def pan(self, down: float, across: float) -> None:
        """Move the picture by so many pixels."""
        shift = np.multiply((down, across), self.signs) / self._camera.zoom
        self._camera.center = (0, *(self._camera.center[-2:] - shift))

    def detach(self) -> None:
        """Stop following the viewer."""
        self._recount.stop()
        for event, callback in self._events:
            event.disconnect(callback)

    def _connect(self, callback: Any, *events: Any) -> None:
        for event in events:
            event.connect(callback)
            self._events.append((event, callback))

    def _room(self) -> np.ndarray:
        pane = np.asarray(self._canvas.viewbox_size(self._viewer.layers), float)
        return np.maximum(pane - self.margin, 20)

    def _on_layers(self) -> None:
        self._recount.start()

    def _fit_new_panes(self) -> None:
        if self._panes != self._canvas.grid.actual_shape(self._viewer.layers):
            self.fit()

    def _look_at_case(self) -> None:
        if self._state.maps is not None and not self._state.keeps_view:
            self.look_at("axial", self._state.maps.tumour_point())

    def _turn(self) -> None:
        """The head goes at the top, and the patient's right on the left."""
        if self._state.maps is not None and (axes := self.plane):
            self._camera.orientation2d = ("up" if axes[0] == 0 else "down", "right")
            self.fit()
