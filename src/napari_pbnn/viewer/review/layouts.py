"""The reading layouts, and the arrays that they show."""

from dataclasses import replace

import numpy as np

from napari_pbnn.analysis.overlap import discrepancy
from napari_pbnn.cases.case import SEQUENCE_LABELS, Case
from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.layout import Layout, Pane
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import OVERLAYS, Overlay

FOUR, FIGURE = "four", "figure"
LAYOUTS = {**SEQUENCE_LABELS, FOUR: "All four sequences", FIGURE: "The paper's Figure 10"}
DOUBT, CORRECTIONS = "doubt", "corrections"
ADDED, REMOVED = "#3dff8f", "#9a86ff"
FIGURE_MAPS = ("truth", "prediction", "uncertainty", "discrepancy")

LOOKS = {
    DOUBT: Overlay("Where the outline may be wrong.", colormap="plasma", opacity=0.6),
    CORRECTIONS: Overlay(
        "Where your corrections differ from the prediction.",
        {1: ADDED, -1: REMOVED},
        {1: "you added", -1: "you removed"},
        opacity=0.4,
    ),
    "truth": replace(OVERLAYS["truth"], outline=False, opacity=0.5),
    "prediction": replace(OVERLAYS["prediction"], outline=False, opacity=0.5),
    "uncertainty": replace(OVERLAYS["uncertainty"], top=0.5),
    "discrepancy": replace(OVERLAYS["discrepancy"], legend={1: "missed", -1: "over-called"}),
}


def layout_of(choice: str, case: Case) -> Layout:
    """One sequence, `FOUR` with the same overlays, or the paper's `FIGURE` 10."""
    if choice != FIGURE:
        sequences = list(SEQUENCE_LABELS) if choice == FOUR else [choice]
        panes = tuple(Pane(name, (DOUBT, CORRECTIONS)) for name in sequences)
        return Layout(panes, rows=2 if choice == FOUR else 1)
    under = "flair" if "flair" in case.sequences else "t2"
    above = (Pane(name, (CORRECTIONS,)) for name in SEQUENCE_LABELS)
    below = (
        Pane(under, (name,), f"{name.capitalize()} on {SEQUENCE_LABELS[under]}")
        for name in FIGURE_MAPS
    )
    return Layout((*above, *below), rows=2)


def maps_of(opened: Opened) -> Maps:
    """The overlays that this reader may see; the others are not there to be shown by mistake."""
    result, truth = opened.result, opened.result.case.truth
    prediction = result.prediction
    known = result.has_spread and not opened.hidden.uncertainty
    arrays = {
        DOUBT: opened.doubt,
        CORRECTIONS: np.zeros(prediction.shape, np.int8),
        "truth": truth,
        "prediction": prediction,
        "uncertainty": result.uncertainty if known else None,
        "discrepancy": None if truth is None else discrepancy(prediction, truth),
    }
    maps = Maps(result.case)
    maps.arrays.clear()
    maps.complete[:] = not opened.provisional
    for name, array in arrays.items():
        if array is not None:
            maps.put_overlay(name, LOOKS[name], array)
    return maps


def why_absent(name: str, opened: Opened) -> str:
    """Why an overlay is not among the maps."""
    of_truth = name in ("truth", "discrepancy")
    if opened.hidden.truth if of_truth else opened.hidden.uncertainty:
        return f"{'Truth' if of_truth else 'Uncertainty'} is hidden until your verdict."
    return "This case has no truth." if of_truth else opened.result.doubt_note
