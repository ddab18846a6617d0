"""Small pictures of errors, made of crops that an evaluation keeps so that no scan is read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from napari_pbnn.plotting import palette
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.plotting.slices import Fill, Layer, Outline, Scan, View, picture

_INCHES = 1.5


class Thumbnail(NamedTuple):
    """A square of an axial slice. Its arrays are (row, column).

    Attributes
    ----------
    scan
        Grey levels from 0 to 255.
    codes, swatches
        What is tinted: code n gets the nth swatch, and 0 none.
    outlines
        Masks with their colours.
    """

    scan: NDArray[np.uint8]
    codes: NDArray[np.uint8]
    swatches: Sequence[Swatch]
    outlines: Sequence[tuple[NDArray[np.bool_], Swatch]]

    def figure(self, pixels: int) -> Figure:
        layers: list[Layer] = [Scan(self.scan[None] / 255, (0, 1))]
        for code in filter(None, np.unique(self.codes).tolist()):
            layers.append(
                Fill(self.codes[None] == code, self.swatches[code - 1], palette.TINT + 0.1)
            )
        layers += [Outline(mask[None], swatch) for mask, swatch in self.outlines]
        view = View.of_box(0, 0, [slice(0, size) for size in (1, *self.scan.shape)])
        figure = picture(view, layers)
        figure.set(size_inches=(_INCHES, _INCHES), dpi=pixels / _INCHES)
        return figure


OUTLINES = (palette.TRUTH, palette.PREDICTION)
"""The outlines in the thumbnail of an error."""
