"""Where painted panes look. It answers as `viewer.camera.Camera` does, and needs no layers."""

from collections.abc import Callable, Sequence

import numpy as np
from qtpy.QtCore import QObject, QRectF, QSize, Signal

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.viewer.camera import CLOSE, field_for
from napari_pbnn.viewer.canvas_overlay import View
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import SOLID, Layout

_GAP = 16  # pixels
_MARGIN = (44, 40)  # Pixels, down and across, that each pane keeps free of brain for its writing.
_FIRST_ANGLES = (35.0, 20.0)


class PaneCamera(QObject):
    """Keeps every plane radiological. Places are working voxels, and all planes share one scale.

    Attributes
    ----------
    point, through
        The voxel that the planes share, and the axis along which the keys step.
    angles
        Of the eye in 3-D, in degrees: from the front towards the patient's left, and upwards.
    """

    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.size: Callable[[], QSize] = QSize
        self.layout = Layout((), 1)
        self.point: tuple[int, ...] = (0, 0, 0)
        self.through, self.angles = 0, _FIRST_ANGLES
        self.magnification, self._centre = 1.0, np.zeros(3)
        self._maps: Maps | None = None

    def show(self, maps: Maps | None, layout: Layout, *, keep_view: bool = False) -> None:
        """Look at a case in a layout. Another case is first seen whole, through its tumour."""
        new, self._maps, self.layout = maps is not self._maps, maps, layout
        if maps is not None and new and not keep_view:
            self.through, self.point = 0, maps.tumour_point()
            self.fit()
        self.moved.emit()

    @property
    def plane(self) -> tuple[int, ...]:
        """The working axes that run down and across the pane of `through`."""
        return _axes(self.through)

    @property
    def zoomed_in(self) -> bool:
        return self.magnification > 1.05

    def views(self) -> list[View]:
        """The panes that show a slice."""
        zoom = self._fitted() * self.magnification
        views = []
        for number, (rect, axis) in self._slice_panes().items():
            axes, steps = _axes(axis), np.array([-zoom if axis else zoom, zoom])
            views.append(View(number, rect, axes, self.point, self._centre[list(axes)], steps))
        return views

    def solid_rect(self) -> QRectF | None:
        """The pane in 3-D, if the layout has one."""
        panes = self.layout.panes
        return next((rect for n, rect in self._rects().items() if panes[n].plane == SOLID), None)

    def turn_to(self, plane: str) -> None:
        self.through = PLANES.index(plane)
        self.go_to(self.point)

    def go_to(self, voxel: Sequence[float], *, into_view: bool = True) -> None:
        """Put all three planes through a voxel, and bring it into view."""
        if self._maps is None:
            return
        place = np.clip(np.round(voxel), 0, np.subtract(self._maps.case.brain.shape, 1))
        self.point = tuple(int(each) for each in place)
        if into_view:
            self._keep_in_view(range(3))
        self.moved.emit()

    def go_to_slice(self, index: int) -> None:
        place = list(self.point)
        place[self.through] = index
        self.go_to(place, into_view=False)
        self._keep_in_view([self.through])

    def step(self, slices: int) -> None:
        self.go_to_slice(self.point[self.through] + slices)

    def go_to_tumour(self) -> None:
        if self._maps is not None:
            self.go_to(self._maps.tumour_point())

    def fit(self) -> None:
        """Fill each pane with the brain."""
        if self._maps is not None:
            middle = [(span.start + span.stop - 1) / 2 for span in self._maps.box]
            self.angles = _FIRST_ANGLES
            self._look(middle, 1)

    def look_closely(self) -> None:
        """Magnify, with the point in the middle."""
        self._look(self.point, CLOSE)

    def zoom_to(self, voxel: Sequence[float], box: Sequence[slice]) -> None:
        """Go to a voxel, and magnify until the box round it fills most of each pane."""
        self.go_to(voxel)
        middle, field_mm = field_for(box)
        if (wanted := self._room().min() / field_mm / self._fitted()) > 1:
            self._look(middle, wanted)
        else:
            self.fit()

    def zoom(self, factor: float, about: Sequence[float]) -> None:
        """Magnify, keeping a voxel where it is on the screen."""
        wanted = float(np.clip(self.magnification * factor, 0.3, 20))
        self._look(about + (self._centre - about) * self.magnification / wanted, wanted)

    def pan(self, down: float, across: float) -> None:
        """Move the picture of `through` by so many pixels."""
        shift = np.array([-down if self.through else down, across])
        self._centre[list(self.plane)] -= shift / (self._fitted() * self.magnification)
        self.moved.emit()

    def rotate(self, down: float, across: float) -> None:
        """Turn the brain in 3-D with a drag of so many pixels."""
        self.angles = self.angles[0] - across / 2, min(max(self.angles[1] + down / 2, -90), 90)
        self.moved.emit()

    def _look(self, centre: Sequence[float] | np.ndarray, magnification: float) -> None:
        self._centre, self.magnification = np.array(centre, float), float(magnification)
        self.moved.emit()

    def _keep_in_view(self, axes: Sequence[int]) -> None:
        reach = self._room().min() / 2 / (self._fitted() * self.magnification)
        for axis in axes if self.zoomed_in else ():
            if abs(self.point[axis] - self._centre[axis]) > reach:
                self._centre[axis] = self.point[axis]

    def _rects(self) -> dict[int, QRectF]:
        shown = [number for number, pane in enumerate(self.layout.panes) if not pane.hidden]
        size, rows = self.size(), self.layout.rows
        columns = max(-(-len(shown) // rows), 1)
        width, height = (size.width() + _GAP) / columns, (size.height() + _GAP) / rows
        return {
            number: QRectF(n % columns * width, n // columns * height, width - _GAP, height - _GAP)
            for n, number in enumerate(shown)
        }

    def _slice_panes(self) -> dict[int, tuple[QRectF, int]]:
        planes = {n: self.layout.panes[n].plane for n in self._rects()}
        return {
            n: (rect, PLANES.index(planes[n]) if planes[n] else self.through)
            for n, rect in self._rects().items()
            if planes[n] != SOLID
        }

    def _room(self) -> np.ndarray:
        rect = next(iter(self._rects().values()), QRectF())
        return np.maximum(np.subtract((rect.height(), rect.width()), _MARGIN), 20)

    def _fitted(self) -> float:
        """The pixels per millimetre at which every pane holds the whole brain."""
        if self._maps is None:
            return 1.0
        spans = np.array([span.stop - span.start for span in self._maps.box])
        cuts = {axis for _, axis in self._slice_panes().values()} or {self.through}
        return float(min(np.min(self._room() / spans[list(_axes(axis))]) for axis in cuts))


def _axes(through: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(3) if axis != through)
