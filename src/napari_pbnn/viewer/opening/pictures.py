"""Small pictures of scans, in radiological orientation."""

from collections.abc import Generator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.resampling import resample
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.scan import Scan
from napari_pbnn.plotting import palette, slices
from napari_pbnn.plotting.slices import Layer, Outline, View

Picture = NDArray[np.uint8]  # (row, column, RGB)


def thumbnails(scans: Sequence[Scan]) -> Generator[tuple[Scan, Picture | str], None, None]:
    """Yield each scan with an axial picture of it, or with the reason why there is none."""
    for _, together in groupby(scans, lambda scan: scan.files):  # a 4-D file is read once
        group = {str(number): scan for number, scan in enumerate(together)}
        try:
            volumes = read_scans(group)
        except PbnnError as error:
            yield from ((scan, str(error)) for scan in group.values())
        else:
            yield from ((group[key], grey(_middle_slice(v))) for key, v in volumes.items())


def grey(plane: NDArray[np.float32], truth: NDArray[np.bool_] | None = None) -> Picture:
    """Draw an axial slice, with the outline of a truth on it."""
    image = plane[None]
    layers: list[Layer] = [slices.Scan.windowed(image, image > image.min())]
    if truth is not None:
        layers.append(Outline(truth[None], palette.TRUTH, width=1.2))
    view = View.of_box(0, 0, [slice(0, size) for size in image.shape])
    return slices.pixels(slices.picture(view, layers, scale_bar=False))


def pixmap(picture: Picture, side: int) -> QPixmap:
    """A picture that fits a square of `side` pixels."""
    rows, columns, _ = picture.shape
    content = picture.tobytes()
    image = QImage(content, columns, rows, 3 * columns, QImage.Format.Format_RGB888).copy()
    return QPixmap.fromImage(image).scaled(
        side, side, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )


def _middle_slice(volume: Volume) -> NDArray[np.float32]:
    """A little above the centre of the signal, where the ventricles show the contrast best."""
    array = np.nan_to_num(volume.array, posinf=0, neginf=0)
    coarse = array[::2, ::2, ::2]
    signal = np.argwhere(coarse > coarse.mean()) * 2
    working = volume.geometry.working
    level = working.shape[0] / 2
    if len(signal):
        index = np.linalg.solve(working.affine, volume.grid.affine)[0]
        level = np.percentile(signal @ index[:3] + index[3], 62)
    affine = working.affine.copy()
    affine[:, 3] += round(level) * affine[:, 0]
    return resample(array, volume.grid, Grid((1, *working.shape[1:]), affine))[0]
