"""The names and colours of the kinds of error, and of the ways in which two models differ."""

from napari_pbnn.plotting import palette
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.runs.error_kinds import CONFUSION, FALSE_LESION, MARGIN, MISSED_LESION

# By the keys that `--colour` takes.
KIND_SWATCHES = {
    "missed-lesion": Swatch(MISSED_LESION, "#e0185c"),
    "false-lesion": Swatch(FALSE_LESION, "#ffc4f0"),
    "missed": Swatch(f"{MARGIN}, {palette.MISSED.name}", palette.MISSED.colour),
    "over-called": Swatch(f"{MARGIN}, {palette.OVERCALLED.name}", palette.OVERCALLED.colour),
    "confusion": Swatch(CONFUSION, "#8dff6b"),
}
"""In the order of `ClassifiedError.code`, from 1."""

PAIRED_SWATCHES = {
    "a-right": Swatch("A right, B wrong", "#1e90ff"),
    "b-right": Swatch("B right, A wrong", "#ffb000"),
    "both-wrong": Swatch("both wrong", "#b0306a"),
}
"""In the order of the codes of `who_is_right`, from 1."""

PAIRED_TRUTH = Swatch(palette.TRUTH.name, "#ffffff")
"""The truth's outline among those, where its usual yellow would pass for B's colour."""
