"""The pane that shows the tumour's regions inside the brain, in 3-D."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from napari.utils.color import ColorValue
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF
from qtpy.QtGui import QPainter

from napari_pbnn.errors import PbnnError
from napari_pbnn.plotting.palette import NON_ENHANCING, Swatch
from napari_pbnn.viewer.camera import ENDS
from napari_pbnn.viewer.canvas_overlay import pen
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.panes import surfaces
from napari_pbnn.viewer.panes.camera import PaneCamera
from napari_pbnn.viewer.panes.slices import draw_pixels
from napari_pbnn.viewer.panes.writing import CENTRE, GREY, inner, write, write_legend

_BRAIN = surfaces.shades_of((0.9, 0.93, 1.0), 0.15)
_OPACITIES = (0.22, 0.7)  # From the outermost mask inwards.


class Solid:
    """Makes the surfaces in a worker when they are first drawn, and again when the masks change.

    Parameters
    ----------
    masks
        Gives the masks to show, the outermost first. It is called in the worker.
    """

    def __init__(self, camera: PaneCamera, masks: Callable[[], Mapping[Swatch, NDArray]]) -> None:
        self._camera, self._masks, self._runner = camera, masks, JobRunner()
        self._brain: surfaces.Surface | None = None
        self.surfaces: dict[Swatch, surfaces.Surface] | None = None
        self._note = ""
        self._picture: tuple[Any, NDArray] | None = None

    @property
    def busy(self) -> bool:
        return self._runner.busy

    def masks_changed(self) -> None:
        self._runner.cancel()
        self.surfaces, self._picture, self._note = None, None, ""

    def case_changed(self) -> None:
        self.masks_changed()
        self._brain = None

    def draw(self, painter: QPainter, rect: QRectF, maps: Maps, *, bare: bool = False) -> None:
        painter.setClipRect(rect)
        if self._brain is None or self.surfaces is None:
            if not self._note:
                self._note = "Drawing the surfaces…"
                job = once(partial(self._make, maps.case.brain, self._brain))
                self._runner.start(job, done=self._take, failed=self._fail)
            write(painter, rect, self._note, GREY, CENTRE)
            return
        low, high = self._brain.points.min(axis=0), self._brain.points.max(axis=0)
        centre, reach_mm = (low + high) / 2, 0.6 * float((high - low).max())
        axes, shown = surfaces.eye_axes(*self._camera.angles), {} if bare else self.surfaces
        if self._picture is None or self._picture[0] != (self._camera.angles, bare):
            shaded = [(self._brain, _BRAIN), *_shaded(shown)]
            picture = surfaces.render(shaded, axes, centre, reach_mm)
            self._picture = (self._camera.angles, bare), picture
        half = min(rect.width(), rect.height()) / 2

        def on_screen(offset_mm: NDArray) -> QPointF:
            down, across, _ = (axes @ offset_mm * half / reach_mm).tolist()
            return rect.center() + QPointF(across, down)

        corner = QPointF(half, half)
        draw_pixels(
            painter, QRectF(rect.center() - corner, rect.center() + corner), self._picture[1]
        )
        for axis, sign in np.ndindex(3, 2):
            way = np.eye(3)[axis] * (2 * sign - 1)
            if abs(axes[2] @ way) < 0.85:  # One that points at the eye would lie on the tumour.
                at = on_screen(way) - rect.center()
                at = rect.center() + at * ((half - 12) / float(np.hypot(at.x(), at.y())))
                box = QRectF(at.x() - 10, at.y() - 10, 20, 20)
                write(painter, box, ENDS[axis][sign], GREY, CENTRE, size=11, bold=True)
        if not bare:
            painter.setPen(pen("white", 1))
            painter.drawEllipse(on_screen(np.subtract(self._camera.point, centre)), 3, 3)
        write(painter, inner(rect), "3-D", size=11, bold=True)
        write(painter, inner(rect).adjusted(0, 18, 0, 0), "drag to turn", GREY, size=8)
        write_legend(painter, rect, dict(shown.keys()))

    def _make(self, brain: NDArray, known: surfaces.Surface | None) -> tuple[Any, Any]:
        made = {swatch: surfaces.surface_of(mask) for swatch, mask in self._masks().items()}
        return known or surfaces.surface_of(brain, 2), made

    def _take(self, made: tuple[Any, Any]) -> None:
        self._brain, self.surfaces = made
        self._camera.moved.emit()

    def _fail(self, error: PbnnError) -> None:
        self._note = str(error)
        self._camera.moved.emit()


def _shaded(made: Mapping[Swatch, surfaces.Surface]) -> list[tuple[surfaces.Surface, NDArray]]:
    """The innermost surface is opaque, and those round it let it show."""
    found = [(swatch, surface) for swatch, surface in made.items() if surface.points.size]
    found.sort(key=lambda each: each[0] == NON_ENHANCING)
    opacities = [*_OPACITIES[: len(found) - 1], 1.0]
    return [
        (surface, surfaces.shades_of(ColorValue(swatch.colour)[:3].tolist(), opacity))
        for (swatch, surface), opacity in zip(found, opacities, strict=False)
    ]
