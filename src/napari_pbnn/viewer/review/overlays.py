"""What a review draws over the scans, and the arrays that this reader may see."""

from dataclasses import replace

import numpy as np

from napari_pbnn.metrics.overlap import discrepancy
from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import OVERLAYS, Overlay

DOUBT, CORRECTIONS = "doubt", "corrections"
ADDED, REMOVED = "#3dff8f", "#9a86ff"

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
