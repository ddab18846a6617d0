"""Two results of one case, set against each other."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.overlap import discrepancy, overlap
from napari_pbnn.runs import notices
from napari_pbnn.runs.result import Result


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


def compare(first: Result, second: Result) -> Comparison:
    """Compare the first's region in both, at the first's thresholds."""
    if second.case is not first.case and second.case.fingerprint != first.case.fingerprint:
        raise PbnnError(
            f"That result is of other scans ({second.case.name}) than those open "
            f"({first.case.name}). Choose a result of this case."
        )
    case, truth = first.case, first.truth
    second = replace(second, case=case).with_thresholds(first.thresholds).for_region(first.region)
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
    count = result.settings.samples
    if not result.imported:
        return f"{result.model.name}, {result.settings.method}" + f", {count} samples" * (count > 1)
    kind = "mask" if result.model.masks_only else "probability map"
    return f"{result.model.name}, imported " + (f"{count} {kind}s" if count > 1 else kind)


def cautions_of(result: Result) -> list[str]:
    """What was assumed in reading a prediction, and whether its model had seen the case."""
    return [*result.model.notes.values(), *[notices.TRAINING_CASE] * result.model.fitted_on_case]
