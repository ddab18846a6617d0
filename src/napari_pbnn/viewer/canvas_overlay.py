"""A transparent widget over the canvas, for lines that stay thin at any zoom."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from napari import Viewer
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QTransform
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from napari_pbnn.viewer.camera import ENDS, Camera
from napari_pbnn.viewer.compat import patch_canvas, skip_frame
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.overlays import Layout

if TYPE_CHECKING:
    from napari_pbnn.viewer.panes.camera import PaneCamera


@dataclass(frozen=True)
class View:
    """One pane as it lies on the screen.

    Attributes
    ----------
    pane
        Its number in the layout; None for a pane of the user's own layers.
    axes, point
        The working axes that run down and across, and a voxel of the slice on screen.
    centre, steps
        Along those axes: the place at the pane's centre, and the signed pixels per voxel.
    """

    pane: int | None
    rect: QRectF
    axes: tuple[int, ...]
    point: tuple[int, ...]
    centre: NDArray[np.float64]
    steps: NDArray[np.float64]

    @property
    def through(self) -> int:
        return 3 - sum(self.axes)

    @property
    def letters(self) -> str:
        """The patient's direction at the top, bottom, left and right."""
        signs = np.sign(self.steps).astype(int).tolist()
        return "".join("".join(ENDS[a][::s]) for a, s in zip(self.axes, signs, strict=True))

    @property
    def transform(self) -> QTransform:
        """From a slice's (across, down) to the screen."""
        origin = self.to_screen((0, 0, 0))
        return QTransform(self.steps[1], 0, 0, self.steps[0], origin.x(), origin.y())

    def to_screen(self, voxel: Sequence[float] | NDArray) -> QPointF:
        down, across = (np.asarray(voxel, float)[list(self.axes)] - self.centre) * self.steps
        return self.rect.center() + QPointF(across, down)

    def to_voxel(self, position: QPointF) -> NDArray[np.float64]:
        offset, voxel = position - self.rect.center(), np.array(self.point, float)
        voxel[list(self.axes)] = self.centre + np.array([offset.y(), offset.x()]) / self.steps
        return voxel

    def cut(self, volume: NDArray) -> NDArray | None:
        """The slice on screen as (down, across); None if it lies outside the volume."""
        index = self.point[self.through]
        if not 0 <= index < volume.shape[self.through]:
            return None
        return volume.transpose(self.through, *self.axes)[index]


class CanvasOverlay(QWidget):
    """Calls `draw` for each pane. napari's own lines are a voxel thick, and slow without a GPU.

    Attributes
    ----------
    painted
        The camera of the panes, while `draw` paints them whole and so hides napari's canvas.
    """

    def __init__(
        self,
        viewer: Viewer,
        window: Any,
        camera: Camera,
        layers: Layers,
        draw: Callable[[QPainter, list[View]], object],
    ) -> None:
        self.canvas = window.centralWidget().findChild(QOpenGLWidget)
        super().__init__(self.canvas)
        patch_canvas(self.canvas)
        self._viewer, self._camera, self._layers, self._draw = viewer, camera, layers, draw
        self.painted: PaneCamera | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent;")
        self.resize(self.canvas.size())
        self.canvas.installEventFilter(self)
        self.show()

    @property
    def camera(self) -> "Camera | PaneCamera":
        return self.painted or self._camera

    @property
    def panes(self) -> Layout:
        return self.painted.layout if self.painted else self._layers.layout

    @property
    def covers(self) -> bool:
        """Whether it hides napari's canvas."""
        return self.painted is not None and not self.isHidden()

    def paint_with(self, camera: "PaneCamera | None") -> None:
        """Hide napari's canvas behind this camera's panes, or show it again."""
        self.painted = camera
        if camera is not None:
            camera.size = self.size
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent, camera is not None)
        self.canvas.update()
        self.update()

    def views(self) -> list[View]:
        """The panes; none in 3-D."""
        if self.painted:
            return self.painted.views()
        viewer, camera = self._viewer, self._camera
        if not camera.plane:
            return []
        grid, panes = viewer.canvas.grid, self._layers.places()
        rows, columns = grid.actual_shape(viewer.layers)
        gap = grid.spacing if grid.spacing >= 1 else 0
        width, height = (self.width() + gap) / columns, (self.height() + gap) / rows
        centre = np.array(viewer.scene.camera.center[-2:], float)
        steps = np.multiply(camera.signs, viewer.scene.camera.zoom)
        return [
            View(
                panes.get((row, column)),
                QRectF(column * width, row * height, width - gap, height - gap),
                camera.plane,
                camera.point,
                centre,
                steps,
            )
            for row, column in np.ndindex(rows, columns)
        ]

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is not None and event.type() == QEvent.Type.Resize:
            self.resize(self.canvas.size())
        elif event is not None and event.type() == QEvent.Type.Paint and self.covers:
            skip_frame(self._viewer)  # Qt would have napari draw what nobody can see.
            return True
        return False

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        try:
            if self.painted:
                painter.fillRect(self.rect(), QColor("black"))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw(painter, self.views())
        finally:
            painter.end()


def pen(colour: str, width: float = 1.5) -> QPen:
    """A pen whose width is in pixels, whatever the zoom."""
    made = QPen(QColor(colour), width)
    made.setCosmetic(True)
    return made
