"""The reading layouts."""

from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.viewer.layout import Layout, Pane
from napari_pbnn.viewer.review.overlays import CORRECTIONS, DOUBT

FOUR, FIGURE = "four", "figure"
LAYOUTS = {**SEQUENCE_LABELS, FOUR: "All four sequences", FIGURE: "The paper's Figure 10"}
FIGURE_MAPS = ("truth", "prediction", "uncertainty", "discrepancy")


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
