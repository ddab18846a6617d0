"""Painting one slice: the scan, its overlays, the outlines of masks, and the crosshair."""

from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath, QPen, QPolygonF
from skimage.measure import find_contours

from napari_pbnn.plotting import palette
from napari_pbnn.viewer.canvas_overlay import View, pen
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import Overlay, Pane, fading_in

_CROSSHAIR = "#e8e8e8"


def draw_slice(
    painter: QPainter, view: View, maps: Maps, pane: Pane, shown: Mapping[str, Overlay]
) -> None:
    """Paint a pane's sequence, and those of its overlays that are `shown`, in those styles."""
    if (scan := view.cut(maps.image(pane.sequence))) is None:
        return
    black, white = maps.window_of(pane.sequence)
    grey = np.clip((scan - black) * (255 / (white - black)), 0, 255)
    grey[scan == 0] = 0  # The background, which a window that starts below zero would lighten.
    colours, masks = np.repeat(grey[..., None], 3, axis=-1), []
    for name in pane.overlays:
        if name in shown and name in maps.arrays:
            overlay, values = shown[name], np.asarray(view.cut(maps.arrays[name]))
            if overlay.colormap:
                _tint(colours, values, overlay)
            else:
                masks += [(overlay, values == n, colour) for n, colour in overlay.colours.items()]
    rows, columns = scan.shape
    painter.save()
    painter.setTransform(view.transform, combine=True)
    draw_pixels(painter, QRectF(-0.5, -0.5, columns, rows), colours)
    painter.restore()
    for overlay, mask, colour in masks:
        if overlay.outline:
            draw_outline(painter, view, mask, pen(colour))
        else:
            _fill(painter, view, outline(mask), colour, overlay.opacity)


def draw_pixels(painter: QPainter, rect: QRectF, colours: NDArray) -> None:
    """Stretch (row, column, RGB from 0 to 255) smoothly over a rectangle."""
    rows, columns, _ = colours.shape
    pixels = np.ascontiguousarray(colours, np.uint8).tobytes()
    image = QImage(pixels, columns, rows, 3 * columns, QImage.Format.Format_RGB888)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(rect, image.convertToFormat(QImage.Format.Format_RGB32))  # Its quick format.
    painter.restore()


def draw_masks(
    painter: QPainter, view: View, masks: Mapping[palette.Swatch, NDArray], *, filled: bool = False
) -> None:
    """Outline these volumes, the first lowest. If `filled`, each is tinted where it is on top."""
    cuts = {s: cut for s, mask in masks.items() if (cut := view.cut(mask)) is not None}
    covered = np.False_
    for swatch, cut in reversed(cuts.items()) if filled else ():
        _fill(painter, view, outline((cut != 0) & ~covered), swatch.colour, palette.TINT)
        covered = covered | (cut != 0)
    for swatch, cut in cuts.items():
        painter.save()
        # The core shares most of its edge with the enhancing tumour, so its line lies inside that.
        if inside := swatch == palette.NON_ENHANCING:
            edge = view.transform.map(outline(cut))
            painter.setClipPath(edge, Qt.ClipOperation.IntersectClip)
        draw_outline(painter, view, cut, pen(swatch.colour, 5 if inside else 1.5))
        painter.restore()


def draw_outline(painter: QPainter, view: View, mask: NDArray | None, *pens: QPen) -> QRectF:
    """Draw the edge of a mask's slice, and give its bounds on the screen."""
    path = view.transform.map(outline(mask))
    for each in pens:
        painter.strokePath(path, each)
    return path.boundingRect()


def draw_crosshair(painter: QPainter, view: View, reach: float = 10_000) -> None:
    """Lines through the point that the planes share. They leave the point itself in view."""
    at, gap = view.to_screen(view.point), min(14, 0.4 * reach)
    faint = QColor(_CROSSHAIR)
    faint.setAlpha(150)
    painter.setPen(QPen(faint, 1))
    for way in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
        painter.drawLine(at + way * gap, at + way * min(reach, 2 * view.rect.width()))


def outline(mask: NDArray | None) -> QPainterPath:
    """Lines half-way between the voxels inside a 2-D mask and those outside, as (across, down)."""
    if mask is None or not mask.any():
        return QPainterPath()
    return _outline((mask != 0).tobytes(), mask.shape)


@lru_cache(maxsize=64)
def _outline(content: bytes, shape: tuple[int, ...]) -> QPainterPath:
    """Panes and repaints share the path. Its key is the mask itself, so it is never stale."""
    mask, path = np.frombuffer(content, bool).reshape(shape), QPainterPath()
    (top, bottom), (left, right) = (np.flatnonzero(mask.any(axis))[[0, -1]] for axis in (1, 0))
    part = np.pad(mask[top : bottom + 1, left : right + 1], 1)
    for line in find_contours(part, 0.5, fully_connected="high"):
        points = (line + (top - 1, left - 1)).tolist()  # noqa: RUF005 (an array)
        path.addPolygon(QPolygonF([QPointF(x, y) for y, x in points]))
    return path


def _fill(painter: QPainter, view: View, path: QPainterPath, colour: str, opacity: float) -> None:
    tint = QColor(colour)
    tint.setAlphaF(opacity)
    painter.fillPath(view.transform.map(path), tint)


def _tint(colours: NDArray, values: NDArray, overlay: Overlay) -> None:
    at = np.nonzero(values > overlay.top / 255)
    shades = _shades(overlay.colormap)[np.minimum(values[at] / overlay.top * 255, 255).astype(int)]
    colours[at] += (255 * shades[:, :3] - colours[at]) * shades[:, 3:] * overlay.opacity


@cache
def _shades(colormap: str) -> NDArray:
    return np.asarray(fading_in(colormap).map(np.linspace(0, 1, 256)))
