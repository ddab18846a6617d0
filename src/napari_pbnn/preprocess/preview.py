"""One picture by which to judge a preparation."""

import io

import numpy as np
from matplotlib.figure import Figure

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.preprocess.preparation import Preparation

_OUTLINE = "#ffb000"


def draw_preview(preparation: Preparation) -> bytes:
    """A PNG of each co-registered head in three planes, under the one outline of the brain.

    The planes cross where FLAIR is brightest, as stripping is likeliest to fail at a tumour.
    """
    brain = preparation.case.brain
    centre = _point_of_interest(preparation)
    figure = Figure(figsize=(9, 6.3), dpi=100, facecolor="black")
    panes = figure.subplots(3, len(preparation.heads), squeeze=False)
    figure.subplots_adjust(0.01, 0.01, 0.99, 0.95, 0.02, 0.02)
    for column, (name, head) in zip(panes.T, preparation.heads.items(), strict=True):
        low, high = np.percentile(head[brain], [0.5, 99.5])
        column[0].set_title(SEQUENCE_LABELS[name], color="white")
        for axis, (pane, sides) in enumerate(zip(column, ("RL", "RL", "AP"), strict=True)):
            shown, inside = (array.take(centre[axis], axis) for array in (head, brain))
            origin = "lower" if axis else "upper"
            pane.imshow(shown, "gray", vmin=min(low, 0), vmax=high, origin=origin)
            pane.contour(inside, [0.5], colors=_OUTLINE, linewidths=0.7)
            pane.set_axis_off()
            for letter, x in zip(sides, (0.01, 0.94), strict=True):
                pane.text(x, 0.92, letter, color="white", transform=pane.transAxes)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _point_of_interest(preparation: Preparation) -> list[int]:
    case = preparation.case
    box = nonzero_box(case.brain)
    image = case.sequences["t2" if "flair" in case.missing else "flair"][box]
    bright = np.argwhere((image >= np.percentile(image[case.brain[box]], 98)) & case.brain[box])
    middle = np.median(bright, axis=0)
    return [int(at) + axis.start for at, axis in zip(middle, box, strict=True)]
