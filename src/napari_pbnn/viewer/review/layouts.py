"""The reading layouts, and the overlays that a reader may see in them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.data.regions import region_title
from napari_pbnn.metrics.overlap import discrepancy
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.windowing import SUBTRACTION
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.wording import findings_note
from napari_pbnn.runs.edits import risk_after
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.error_risk import beyond_margin
from napari_pbnn.viewer import overlays
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import SOLID, THREE_PLANES, Layout, Overlay, Pane, painted_layout

FOUR, FIGURE = "four", "figure"
LAYOUTS = {
    **{
        name: (str(key), label, label)
        for key, (name, label) in enumerate(SEQUENCE_LABELS.items(), 1)
    },
    SUBTRACTION: ("D", "Subtraction", "T1ce minus T1, or back"),
    FOUR: ("5", "Four", "All four sequences"),
    FIGURE: ("6", "Figure", "The paper's Figure 10"),
    THREE_PLANES: ("7", "Three planes", "Three planes at once, or back"),
    SOLID: ("8", "3-D", "The regions in 3-D, or back"),
}
"""The key, the label and the meaning of each choice."""
FIGURE_MAPS = ("truth", "prediction", "uncertainty", "discrepancy")

RISK, CORRECTIONS = "risk map", "corrections"
OVERLAYS = {
    RISK: Overlay("Where the outline may be wrong.", colormap=palette.UNCERTAINTY_COLORMAP),
    CORRECTIONS: Overlay(
        "Where your corrections differ from the prediction.",
        {1: palette.ADDED.colour, -1: palette.REMOVED.colour},
        {1: palette.ADDED.name, -1: palette.REMOVED.name},
        opacity=palette.TINT,
    ),
    "truth": replace(overlays.OVERLAYS["truth"], outline=False, opacity=0.5),
    "prediction": replace(overlays.OVERLAYS["prediction"], outline=False, opacity=0.5),
    "uncertainty": replace(overlays.OVERLAYS["uncertainty"], top=0.5),
    "discrepancy": replace(
        overlays.OVERLAYS["discrepancy"],
        legend={1: palette.MISSED.name, -1: palette.OVERCALLED.name},
    ),
}


def maps_of(opened: Opened) -> Maps:
    """Only the overlays that this reader may see, so that no other can be shown by mistake."""
    result, truth, prediction = opened.result, opened.truth, opened.prediction
    known = result.has_spread and opened.risk is not None
    arrays = {
        RISK: risk_map(opened, result),
        CORRECTIONS: np.zeros(prediction.shape, np.int8),
        "truth": truth,
        "prediction": prediction,
        "uncertainty": result.uncertainty if known else None,
        "discrepancy": None if truth is None else discrepancy(prediction, truth),
    }
    maps = Maps(result.case)
    maps.arrays.clear()
    maps.complete[:] = not opened.figures.provisional
    colours = {1: palette.prediction_of(opened.region, opened.regions).colour}
    styles = OVERLAYS | {"prediction": replace(OVERLAYS["prediction"], colours=colours)}
    for name, array in arrays.items():
        if array is not None:
            maps.put_overlay(name, styles[name], array)
    return maps


def risk_map(opened: Opened, corrected: Result) -> NDArray[np.float32] | None:
    """Where the outline may be wrong by more than raters differ, after the reader's corrections."""
    if opened.risk is None or corrected.corrections is opened.source.corrections:
        return opened.outline_risk
    corrected = corrected.for_region(opened.region)
    return beyond_margin(risk_after(corrected, opened.risk), corrected.prediction)


def why_absent(name: str, opened: Opened) -> str:
    """Why an overlay is not among the maps."""
    of_truth = name in ("truth", "discrepancy")
    if opened.hidden.truth if of_truth else opened.hidden.uncertainty:
        return f"{'Truth' if of_truth else 'Uncertainty'} is hidden until your verdict."
    if of_truth:
        return f"This case has no truth for the {region_title(opened.region).lower()}."
    return findings_note(opened) if opened.earlier else opened.result.uncertainty_note


def layout_of(choice: str, sequence: str, case: Case) -> Layout:
    """Lay out one of `LAYOUTS`. Three planes show `sequence`."""
    if choice in (THREE_PLANES, SOLID):
        return painted_layout(choice, sequence, (RISK, CORRECTIONS))
    if choice != FIGURE:
        # A hidden pane keeps its layers, so that a change of sequence is quick.
        panes = tuple(
            Pane(name, (RISK, CORRECTIONS), hidden=choice not in (FOUR, name))
            for name in dict.fromkeys([*SEQUENCE_LABELS, *[choice] * (choice != FOUR)])
        )
        return Layout(panes, rows=2 if choice == FOUR else 1)
    under = "t2" if "flair" in case.missing else "flair"
    above = (Pane(name, (CORRECTIONS,)) for name in SEQUENCE_LABELS)
    below = (
        Pane(under, (name,), f"{name.capitalize()} on {SEQUENCE_LABELS[under]}")
        for name in FIGURE_MAPS
    )
    return Layout((*above, *below), rows=2)
