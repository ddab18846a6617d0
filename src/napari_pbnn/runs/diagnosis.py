"""Where one result is wrong, and whether it knew."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.error_regions import ErrorRegion, error_regions
from napari_pbnn.metrics.outcomes import WITH_DOUBT, WITHOUT_DOUBT, Outcome, outcomes
from napari_pbnn.runs.result import Result


@dataclass(frozen=True, eq=False)
class Split:
    """The brain by `Outcome`, with the volume of each that this prediction can have."""

    codes: NDArray[np.int8] = field(repr=False)
    volumes_ml: dict[Outcome, float]

    @property
    def wrong_ml(self) -> float:
        wrong = (Outcome.CONFIDENTLY_WRONG, Outcome.WRONG_AND_FLAGGED, Outcome.WRONG)
        return sum(self.volumes_ml.get(outcome, 0) for outcome in wrong)


def truth_of(case: Case) -> NDArray[np.bool_]:
    """The truth to score against, or a refusal that says why there is none."""
    doubts = [each for each in case.warnings if each.code.startswith("truth-")]
    if case.truth is None or any(each.code == "truth-conflict" for each in doubts):
        raise PbnnError(
            " ".join(each.message for each in doubts)
            or "It has no true segmentation. Put one beside the scans, or name it with --truth."
        )
    return case.truth


def split_of(result: Result) -> Split:
    """At the result's two thresholds. It needs truth."""
    case, truth, doubt = result.case, truth_of(result.case), result.doubt
    box = nonzero_box(case.brain | truth)
    unsure = None if doubt is None else doubt[box] > result.uncertainty_threshold
    predicted = result.probability[box] > result.threshold
    part = outcomes(predicted, truth[box], unsure, case.brain[box])
    codes = np.zeros(truth.shape, np.int8)
    codes[box] = part
    volumes = {
        outcome: int(np.count_nonzero(part == int(outcome))) * case.geometry.voxel_ml
        for outcome in (WITHOUT_DOUBT if doubt is None else WITH_DOUBT)
    }
    return Split(codes, volumes)


def errors_of(result: Result) -> list[ErrorRegion]:
    """The errors as regions, the confident ones first. It needs truth."""
    truth_of(result.case)
    return error_regions(
        result.case,
        result.probability,
        result.threshold,
        result.doubt,
        result.uncertainty_threshold,
    )
