"""The overlays that the error analysis adds to a case."""

from napari_pbnn.metrics.outcomes import WITH_DOUBT, WITHOUT_DOUBT, Outcome
from napari_pbnn.viewer.overlays import MISSED, OVERCALLED, PREDICTED, TRUE, Overlay

# The two kinds of error differ in lightness too, for colour-blind readers.
OUTCOME_COLOURS = {
    Outcome.CONFIDENTLY_WRONG: "#ff2a1f",
    Outcome.WRONG_AND_FLAGGED: "#c4ff6b",
    Outcome.RIGHT_BUT_UNSURE: "#3fa9f5",
    Outcome.RIGHT_AND_SURE: "#1f8f8f",
    Outcome.WRONG: "#ff7ad9",
    Outcome.RIGHT: "#1f8f8f",
}
SECOND, SAMPLE = "#ff7ad9", "#ffffff"
_FAINT = "1c"  # Most of the brain is right, and its anatomy must stay visible.


def did_it_know(*, has_doubt: bool) -> Overlay:
    *marked, usual = WITH_DOUBT if has_doubt else WITHOUT_DOUBT
    return Overlay(
        "Each voxel by whether the prediction is right, and whether it was in doubt.",
        {int(usual): OUTCOME_COLOURS[usual] + _FAINT}
        | {int(each): OUTCOME_COLOURS[each] for each in marked},
        {int(each): each.label for each in marked},
        opacity=0.85,
    )


def outline(name: str, colour: str) -> Overlay:
    return Overlay(f"The outline of {name}.", {1: colour}, {1: name}, outline=True)


def doubt(top: float = 0.5) -> Overlay:
    return Overlay("A map of doubt. It is transparent where it is low.", colormap="plasma", top=top)


TRUE_OUTLINE = outline("truth", TRUE)
EVERY_SAMPLE = Overlay(
    "The outlines of all the samples on this slice.", {1: SECOND}, {1: "any sample"}, opacity=0.8
)
DISAGREEMENT = Overlay(
    "Where only one of the two calls tumour.",
    {1: PREDICTED, -1: SECOND},
    {1: "A", -1: "B"},
    opacity=0.85,
)
REGION = Overlay(
    "The region to explain.", {1: "#7dff8a"}, {1: "region"}, outline=True, editable=True
)
TAKEN_AWAY = Overlay(
    "How the prediction changes when this sequence is taken away.",
    {1: MISSED, -1: OVERCALLED},
    {1: "lost without it", -1: "gained without it"},
    opacity=0.9,
)
