"""The overlays that the error analysis adds to a case."""

from collections.abc import Iterable

from napari_pbnn.plotting import palette
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.runs.diagnosis import Outcome
from napari_pbnn.viewer.overlays import Overlay

# The names of the layers that several tabs show.
OUTCOMES, TRUTH = "outcomes", "truth outline"

# The two kinds of error differ in lightness too, for colour-blind readers.
OUTCOME_COLOURS = {
    Outcome.CONFIDENTLY_WRONG: "#ff2a1f",
    Outcome.WRONG_AND_HESITANT: "#c4ff6b",
    Outcome.RIGHT_BUT_HESITANT: "#3fa9f5",
    Outcome.RIGHT_AND_CONFIDENT: "#1f8f8f",
    Outcome.WRONG: "#ff7ad9",
    Outcome.RIGHT: "#1f8f8f",
}
SIDES = {"A": palette.PREDICTION.colour, "B": "#ff7ad9"}
_FAINT = "1c"  # Most of the brain is right, and its anatomy must stay visible.


def of_outcomes(outcomes: Iterable[Outcome]) -> Overlay:
    *marked, best = outcomes
    return Overlay(
        "Each voxel by whether the prediction is right, and whether the model was confident.",
        {int(best): OUTCOME_COLOURS[best] + _FAINT}
        | {int(each): OUTCOME_COLOURS[each] for each in marked},
        {int(each): each.label for each in marked},
        opacity=0.85,
    )


def outline(name: str, colour: str) -> Overlay:
    return Overlay(f"The outline of {name}.", {1: colour}, {1: name}, outline=True)


def coded(meaning: str, swatches: Iterable[Swatch]) -> Overlay:
    """For a map in which n stands for the nth swatch."""
    numbered = dict(enumerate(swatches, 1))
    colours = {code: each.colour for code, each in numbered.items()}
    return Overlay(meaning, colours, {n: each.name for n, each in numbered.items()}, opacity=0.75)


def uncertainty(top: float = 0.5) -> Overlay:
    meaning = "A map of uncertainty. It is transparent where it is low."
    return Overlay(meaning, colormap=palette.UNCERTAINTY_COLORMAP, top=top)


TRUTH_OUTLINE = outline(*palette.TRUTH)
ONE_SAMPLE = outline("this sample", "#ffffff")
EVERY_SAMPLE = Overlay(
    "The outlines of all the samples on this slice.", {1: "#ff7ad9"}, {1: "any sample"}, opacity=0.8
)
DISAGREEMENT = Overlay(
    "Where only one of the two calls tumour.",
    {1: SIDES["A"], -1: SIDES["B"]},
    {1: "A", -1: "B"},
    opacity=0.85,
)
AREA = Overlay("The area to explain.", {1: "#ffffff"}, {1: "area"}, outline=True, editable=True)
TAKEN_AWAY = Overlay(
    "How the prediction changes when this sequence is taken away.",
    {1: palette.REMOVED.colour, -1: palette.ADDED.colour},
    {1: "lost without it", -1: "gained without it"},
    opacity=0.9,
)
