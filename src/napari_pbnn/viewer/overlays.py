"""What can be drawn over the scans, how each overlay looks, and which pane shows it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from napari.utils import Colormap
from napari.utils.colormaps import ensure_colormap

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.windowing import IMAGE_LABELS, SUBTRACTION

ONE_PANE, THREE_PLANES, SOLID = "one pane", "three planes", "3-D"

AMBER = "#ffc83d"
"""The colour of a warning that is written on the canvas."""


@dataclass(frozen=True)
class Overlay:
    """A layer that lies over a sequence.

    Attributes
    ----------
    colours, legend
        For a mask, the colour of each value and what the canvas calls it.
    colormap, top
        For a continuous map, the colour map and the top of its scale.
    editable
        Whether napari's brush may paint on it.
    """

    meaning: str
    colours: Mapping[int, str] = field(default_factory=dict)
    legend: Mapping[int, str] = field(default_factory=dict)
    colormap: str = ""
    outline: bool = False
    opacity: float = 1.0
    top: float = 1.0
    editable: bool = False


def _outline(meaning: str, swatch: palette.Swatch) -> Overlay:
    return Overlay(meaning, {1: swatch.colour}, outline=True)


OVERLAYS = {
    "prediction": _outline(
        "Where the mean of the samples is over the prediction threshold.", palette.PREDICTION
    ),
    "uncertainty": Overlay(
        "The chosen map of uncertainty. It is transparent where it is low.",
        colormap=palette.UNCERTAINTY_COLORMAP,
    ),
    "discrepancy": Overlay(
        "Truth minus prediction: +1 where tumour is missed, -1 where it is over-called.",
        {1: palette.MISSED.colour, -1: palette.OVERCALLED.colour},
        {1: f"+1 {palette.MISSED.name}", -1: f"-1 {palette.OVERCALLED.name}"},
        opacity=0.9,
    ),
    "undecided": Overlay(
        "Where the standard deviation is over the uncertainty threshold: the model abstains.",
        {1: palette.UNDECIDED.colour},
        opacity=palette.TINT,
    ),
    "probability": Overlay(
        "The mean of the samples' tumour probabilities.",
        colormap=palette.PROBABILITY_COLORMAP,
    ),
    "truth": _outline("The tumour as labelled in the case.", palette.TRUTH),
    "inner": _outline("A calibrated contour that lies mostly within the tumour.", palette.INNER),
    "outer": _outline("A calibrated contour that holds most of the tumour.", palette.OUTER),
    "not sampled": Overlay(
        "Brain that the run has yet to reach.", {1: palette.NOT_SAMPLED.colour}, opacity=0.6
    ),
}
"""The overlays of the chosen region. Its prediction is cyan whichever it is, since the red and
blue of regions could be taken for the orange and violet of the discrepancy."""

NON_ENHANCING = palette.NON_ENHANCING.name
REGION_SWATCHES = {
    WHOLE: palette.prediction_of(WHOLE, REGIONS),
    CORE: palette.prediction_of(CORE, REGIONS),
    NON_ENHANCING: palette.NON_ENHANCING,
    ENHANCING: palette.prediction_of(ENHANCING, REGIONS),
}
REGION_OUTLINES = {
    name: _outline(f"The predicted outline of the {swatch.name}, on T1ce.", swatch)
    for name, swatch in REGION_SWATCHES.items()
}
"""The further overlays of a result that has several regions."""


def outlines_for(regions: Collection[str]) -> list[str]:
    """Which of `REGION_OUTLINES` show these regions, as `palette.outlines_of` has it."""
    names = [name for name in REGIONS if name in regions and len(regions) > 1]
    return [NON_ENHANCING if name == CORE and ENHANCING in names else name for name in names]


class UncertaintyMap(NamedTuple):
    """One of the maps that the uncertainty layer can show, with the top of its fixed scale."""

    label: str
    top: float
    meaning: str


UNCERTAINTY_MAPS = {
    "uncertainty": UncertaintyMap(
        "Standard deviation", 0.5, "How much the samples differ: the paper's map."
    ),
    "predictive entropy": UncertaintyMap(
        "Predictive entropy", 1.0, "How near the mean is to 0.5, in bits."
    ),
    "mutual information": UncertaintyMap(
        "Mutual information", 1.0, "The part of the entropy due to samples disagreeing, in bits."
    ),
    "error risk": UncertaintyMap(
        "Error risk", 1.0, "The calibrated chance that the prediction is wrong."
    ),
}


@cache
def fading_in(name: str) -> Colormap:
    """Make a colour map transparent at its low end, as it is in the reports."""
    positions, opacity = palette.fade_in(np.linspace(0, 1, 101))
    colours = ensure_colormap(name).map(positions)
    colours[:, 3] = opacity
    return Colormap(colours, name=f"{name}, fading in")


@dataclass(frozen=True)
class Pane:
    """A sequence, and the names of the overlays on it from the bottom up.

    In place of a sequence it may name a map that was added by `Controller.put_overlay`, which is
    then shown in grey. An overlay that the case lacks gets no layer.

    A `hidden` pane takes no room but keeps its layers. Showing it is then several times as quick as
    adding them, which suits layouts that a reader flips between.

    A pane may have a `plane` of its own, one of `PLANES` or `SOLID`.
    """

    sequence: str
    overlays: tuple[str, ...]
    caption: str = ""
    hidden: bool = False
    plane: str = ""

    def title(self, case: Case) -> str:
        name = self.caption or IMAGE_LABELS.get(self.sequence, self.sequence)
        needed = {"t1", "t1ce"} if self.sequence == SUBTRACTION else {self.sequence}
        if needed.intersection(case.missing):
            return f"{name} missing"
        return name if case.has_images else f"{name} (no scan)"


@dataclass(frozen=True)
class Layout:
    """Panes in reading order, which fill `rows` rows."""

    panes: tuple[Pane, ...]
    rows: int

    @property
    def painted(self) -> bool:
        """Whether it has panes that napari's layers cannot show."""
        return any(pane.plane for pane in self.panes)


def painted_layout(view: str, sequence: str, overlays: tuple[str, ...]) -> Layout:
    """Lay out `THREE_PLANES` with the 3-D pane beside them, that pane alone, or `ONE_PANE`."""
    if view == ONE_PANE:
        return Layout((Pane(sequence, overlays),), rows=1)
    planes = (*PLANES, SOLID) if view == THREE_PLANES else (SOLID,)
    panes = tuple(Pane(sequence, overlays, plane=plane) for plane in planes)
    return Layout(panes, rows=2 if view == THREE_PLANES else 1)


# Uncertainty and error both lie along the tumour's edge, so each gets a pane to itself.
FOUR_PANES = Layout(
    (
        Pane("t1", ("probability", "prediction", "undecided")),
        Pane("t1ce", ("outer", "inner", "prediction", *REGION_OUTLINES)),
        Pane("t2", ("prediction", "discrepancy", "truth")),
        Pane("flair", ("not sampled", "prediction", "uncertainty")),
    ),
    rows=2,
)
