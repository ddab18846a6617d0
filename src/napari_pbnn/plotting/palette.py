"""One name and one colour for each thing, in the window, the reports and the figures.

Things that are drawn in one picture differ in lightness or along the blue-to-yellow axis, so that
they stay apart for colour-blind readers. A region's colour is in its row in `data.regions`.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.regions import CORE, ENHANCING, REGION_COLOURS, Mask, region_title


class Swatch(NamedTuple):
    """An entry of a legend: what a thing is called, and its colour as ``#rrggbb``."""

    name: str
    colour: str


PREDICTION = Swatch("prediction", "#00d7ff")
CORRECTED = Swatch("corrected outline", "#d61fff")
TRUTH = Swatch("truth", "#f5e942")
MISSED = Swatch("missed", "#ff7a00")
OVERCALLED = Swatch("over-called", "#7d6bff")
ADDED = Swatch("added", "#3dff8f")
REMOVED = Swatch("removed", "#9a86ff")
UNDECIDED = Swatch("undecided", "#ff9ec4")
INNER = Swatch("inner contour", "#ffffff")
OUTER = Swatch("outer contour", "#ffb000")
FINDING = Swatch("finding", "#ffffff")
RULER = Swatch("ruler", "#ffffff")
DIAMETERS = Swatch("RANO diameters", "#ffd21f")
NON_ENHANCING = Swatch("non-enhancing core", REGION_COLOURS[CORE])
BRAIN = Swatch("brain", "#ffb000")
NOT_SAMPLED = Swatch("not sampled", "#303a55")

UNCERTAINTY_COLORMAP = "plasma"
"""The colour map of every kind of uncertainty, by the name that matplotlib and napari give it."""

TINT = 0.35
"""The greatest opacity of whatever covers anatomy that a reader must judge."""

PROBABILITY_COLORMAP = "viridis"

SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's colours, for the lines of a plot on white paper."""

# The lines of a plot in the window are mid-tones, which read on both of napari's backgrounds.
BLUE, ORANGE, GREEN, GREY = "#1e9bd7", "#e08a00", "#14a57f", "#8a8f98"


def prediction_of(region: str, regions: Collection[str]) -> Swatch:
    """The outline of one of a model's regions. The only region of a model is its `PREDICTION`."""
    if len(regions) == 1:
        return PREDICTION
    return Swatch(region_title(region).lower(), REGION_COLOURS.get(region, PREDICTION.colour))


def outlines_of(masks: Mapping[str, Mask]) -> dict[Swatch, Mask]:
    """What to outline or fill for these regions' masks, the lowest first.

    BraTS readers know the oedema green, the enhancing tumour blue and the rest of the core red. The
    core's own edge mostly lies under the enhancing tumour's, so that rest is drawn in its place.
    """
    drawn = {prediction_of(name, masks): mask for name, mask in masks.items()}
    if CORE in masks and ENHANCING in masks:
        drawn[NON_ENHANCING] = drawn.pop(prediction_of(CORE, masks)) & ~masks[ENHANCING]
        top = prediction_of(ENHANCING, masks)
        drawn[top] = drawn.pop(top)
    return drawn


def fade_in(levels: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the position in the colour map, and the opacity, of a heat map's levels from 0 to 1.

    Over a scan, a heat map is transparent at its low end and changes fastest just above that. It is
    never more than a tint, so that the anatomy keeps most of its contrast.
    """
    levels = np.clip(np.asarray(levels, np.float64), 0, 1)
    return 0.25 + 0.75 * np.sqrt(levels), np.asarray(np.interp(levels, (0.03, 0.15), (0, TINT)))
