"""Slices with outlines, as small JPEG files. They hold no text of the user's."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.plotting.planes import SIDES

PREDICTED, TRUE, FINDING = "#00d7ff", "#f5e942", "#ffffff"
CORRECTED = ("#ff7a00", "#ff9ec4", "#7d6bff", "#5ee65e")
DOUBT_COLOURS = "magma"

_INCHES, _DPI, _SCALE_MM = 2.0, 220, 20


class Slices:
    """Draws one case as a radiologist turns it, every plane at the same scale."""

    def __init__(self, case: Case) -> None:
        self._case = case
        box = nonzero_box(case.brain)
        self._middle = [(axis.start + axis.stop - 1) / 2 for axis in box]
        self._side = 1.16 * max(axis.stop - axis.start for axis in box)
        self._tops = {
            name: float(np.percentile(image[case.brain][::7], 99.9))
            for name, image in case.sequences.items()
        }

    def draw(
        self,
        sequence: str,
        axis: int,
        index: int,
        outlines: Mapping[str, NDArray[np.bool_]],
        *,
        doubt: NDArray[np.float32] | None = None,
        close_to: tuple[int, ...] | None = None,
    ) -> str:
        """A data URL. `outlines` are masks by colour; `close_to` is a voxel to enlarge."""
        figure = Figure(figsize=(_INCHES, _INCHES), facecolor="black")
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        image = self._case.sequences[sequence].take(index, axis)
        axes.imshow(
            image,
            "gray",
            vmin=min(image.min(), 0),
            vmax=self._tops[sequence],
            interpolation="bilinear",
        )
        if doubt is not None:
            values = doubt.take(index, axis)
            colours = np.array(colormaps[DOUBT_COLOURS](0.35 + 0.65 * values))
            colours[..., 3] = (2.5 * (values - 0.05)).clip(0, 0.75)
            axes.imshow(colours, interpolation="bilinear")
        for colour, mask in outlines.items():
            if (plane := np.asarray(mask.take(index, axis))).any():
                rows, columns = np.arange(-1, len(plane) + 1), np.arange(-1, plane.shape[1] + 1)
                axes.contour(columns, rows, np.pad(plane, 1), [0.5], colors=colour, linewidths=0.55)
        y, x = np.delete(close_to or self._middle, axis)
        half = self._side / (4 if close_to else 2)
        down = half if axis == 0 else -half  # Slices are numbered upwards.
        axes.set(xlim=(x - half, x + half), ylim=(y + down, y - down))
        text = {
            "color": "white",
            "size": 7,
            "ha": "center",
            "va": "center",
            "transform": axes.transAxes,
        }
        backed = {"facecolor": "black", "edgecolor": "none", "pad": 0.8}
        places = ((0.035, 0.5), (0.965, 0.5), (0.5, 0.96), (0.5, 0.035))
        for letter, place in zip(SIDES[axis], places, strict=True):
            axes.text(*place, letter, text, bbox=backed)
        length = _SCALE_MM / (2 * half)
        if length < 0.4:
            axes.plot((0.04, 0.04 + length), (0.03, 0.03), "w", lw=1, transform=axes.transAxes)
            axes.text(0.04, 0.07, f"{_SCALE_MM} mm", text | {"size": 5, "ha": "left"}, bbox=backed)
        content = io.BytesIO()
        figure.savefig(
            content, format="jpeg", dpi=_DPI, pil_kwargs={"quality": 85, "subsampling": 0}
        )
        return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
