"""Two results of one case, set against each other."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import Mask
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.overlap import discrepancy, overlap
from napari_pbnn.runs import notices
from napari_pbnn.runs.folder import is_result, read_state
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.result import Result

_CORRECTED = (
    "A reader has corrected this mask, so its errors are those that are left. The plots are of the "
    "model's own prediction."
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Where two predictions differ.

    Attributes
    ----------
    second
        The second result, with the first's region, thresholds and truth.
    disagreement
        +1 where only the first calls tumour, -1 where only the second does.
    only_ml, right_ml
        For each of the two: what it alone calls tumour; and, with truth, the part of the whole
        disagreement in which it is right.
    """

    second: Result
    disagreement: NDArray[np.int8] = field(repr=False)
    dice: float
    only_ml: tuple[float, float]
    right_ml: tuple[float, float] | None


def on_same_case(first: Result, second: Result) -> Result:
    """The second result with the first's case, and so its truth. Other scans are refused."""
    if second.case is not first.case and second.case.fingerprint != first.case.fingerprint:
        raise PbnnError(
            f"That result is of other scans ({second.case.name}) than those open "
            f"({first.case.name}). Choose a result of this case."
        )
    return replace(second, case=first.case)


def second_in(
    folder: Path, first: Result, predictions: Callable[[Path], Predictions] = Predictions
) -> Result:
    """The saved result or the predictions that a folder has for the first's case."""
    saved = next(filter(is_result, (folder, folder / first.case.name)), None)
    return on_same_case(
        first, read_state(saved) if saved else predictions(folder).result(first.case)
    )


def who_is_right(first: Mask, second: Mask, truth: Mask) -> NDArray[np.uint8]:
    """1 where the first alone is right, 2 where the second alone is, 3 where both are wrong."""
    return (second != truth).view(np.uint8) + 2 * (first != truth).view(np.uint8)


def compare(first: Result, second: Result) -> Comparison:
    """Compare the first's region in both, at the first's thresholds."""
    case, truth = first.case, first.truth
    second = on_same_case(first, second).with_thresholds(first.thresholds).for_region(first.region)
    one, other, voxel_ml = first.prediction, second.prediction, case.geometry.voxel_ml
    shared, right = overlap(other, one, voxel_ml), None
    if truth is not None:
        differ = one != other
        wins = int(np.count_nonzero(one[differ] == truth[differ]))
        right = (wins * voxel_ml, (int(np.count_nonzero(differ)) - wins) * voxel_ml)
    only = (shared.missed_ml, shared.overcalled_ml)
    return Comparison(second, discrepancy(other, one), shared.dice, only, right)


def maker_of(result: Result) -> str:
    """The model and method, in a few words."""
    count, kind = result.settings.samples, "mask" if result.model.masks_only else "probability map"
    if result.imported:
        how = "imported " + (f"{count} {kind}s" if count > 1 else kind)
    else:
        how = result.settings.method + f", {count} samples" * (count > 1)
    return f"{result.model.name}, {how}" + ", corrected by a reader" * result.edited


def cautions_of(result: Result) -> list[str]:
    """What was assumed in reading it, and whether it is corrected or its model saw the case."""
    seen = [notices.TRAINING_CASE] * result.model.fitted_on_case
    return [*[_CORRECTED] * result.edited, *result.model.notes.values(), *seen]
