"""One picture by which to judge a preparation."""

import io

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.slices import Outline, Scan, View, draw_slice
from napari_pbnn.preprocess.preparation import Preparation

_KEPT_MM = 12


def draw_preview(preparation: Preparation) -> bytes:
    """A PNG of each co-registered head in three planes, under the one outline of the brain.

    The planes cross where FLAIR is brightest, as stripping is likeliest to fail at a tumour. The
    face is left out.
    """
    brain = preparation.case.brain
    centre, grid = _bright_centre(preparation.case), [slice(0, size) for size in brain.shape]
    figure = Figure(figsize=(9, 6.3), dpi=100, facecolor="black")
    panes = figure.subplots(3, len(preparation.heads), squeeze=False)
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.95, 0.02, 0.02)
    face = _face(brain)
    for column, (name, head) in zip(panes.T, preparation.heads.items(), strict=True):
        column[0].set_title(SEQUENCE_LABELS[name], color="white")
        layers = (
            Scan.windowed(np.where(face, 0, head), brain),
            Outline(brain, palette.BRAIN, width=0.7),
        )
        for axis, pane in enumerate(column):
            draw_slice(pane, View.of_box(axis, centre[axis], grid), layers, scale_bar=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _face(brain: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """What lies below and in front of the brain's middle, and over `_KEPT_MM` from the brain."""
    slices, rows = ((axis.start + axis.stop) // 2 for axis in nonzero_box(brain)[:2])
    face = np.zeros_like(brain)
    face[:slices, :rows] = ndimage.distance_transform_edt(~brain[:slices, :rows]) > _KEPT_MM
    return face


def _bright_centre(case: Case) -> list[int]:
    box = nonzero_box(case.brain)
    image = case.sequences["t2" if "flair" in case.missing else "flair"][box]
    bright = np.argwhere((image >= np.percentile(image[case.brain[box]], 98)) & case.brain[box])
    middle = np.median(bright, axis=0)
    return [int(at) + axis.start for at, axis in zip(middle, box, strict=True)]
