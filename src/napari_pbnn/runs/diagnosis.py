"""Where one result is wrong, and whether the model was confident there."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import WHOLE, Mask, region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.result import Result

CONFIDENT = 0.9
"""The least probability that the model must give its own answer to count as confident of it."""

MISSED, OVERCALLED = "missed", "over-called"
LEAST_VOXELS = 10
_REACH = 3


class Outcome(IntEnum):
    """What became of a voxel. The last two are for a plain mask, which has no confidence."""

    RIGHT_AND_CONFIDENT = 1
    RIGHT_BUT_HESITANT = 2
    CONFIDENTLY_WRONG = 3
    WRONG_AND_HESITANT = 4
    RIGHT = 5
    WRONG = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True, eq=False)
class OutcomeMap:
    """Each voxel's `Outcome`, and the volume of each outcome, from the worst to the best.

    The code is 0 outside the brain, unless the truth or the prediction has tumour there.
    """

    codes: NDArray[np.int8] = field(repr=False)
    volumes_ml: dict[Outcome, float]
    wrong_ml: float


@dataclass(frozen=True, eq=False)
class ErrorComponent:
    """One connected place where the prediction is wrong.

    Attributes
    ----------
    confident_ml, uncertainty
        The part that is confidently wrong, and the mean uncertainty. A plain mask has neither.
    tissues
        For missed tumour, the share of each of the truth's labels, with the largest first.
    voxel
        The voxel to show: the deepest that is confidently wrong, or else the deepest.
    voxels
        Flat indices of the working grid.
    """

    kind: str
    side: str
    volume_ml: float
    confident_ml: float | None
    uncertainty: float | None
    probability: float
    tissues: dict[str, float]
    voxel: tuple[int, int, int]
    voxels: NDArray[np.intp] = field(repr=False)


def truth_of(case: Case, region: str = WHOLE) -> Mask:
    """The truth to score a region against, or a refusal that says why there is none."""
    warnings = [each for each in case.warnings if each.code.startswith("truth-")]
    if case.truth is None or any(each.code == "truth-conflict" for each in warnings):
        raise PbnnError(
            " ".join(each.message for each in warnings)
            or "It has no true segmentation. Put one beside the scans, or name it with --truth."
        )
    if (truth := case.truth_of(region)) is None:
        raise PbnnError(f"Its labels do not say which part is the {region_title(region).lower()}.")
    return truth


def lack_of_truth(case: Case, region: str = WHOLE) -> str:
    """Why `truth_of` would refuse, or an empty string."""
    try:
        truth_of(case, region)
    except PbnnError as error:
        return str(error)
    return ""


def empty_truth_note(region: str) -> str:
    """The sentence that goes with a Dice for which the region's truth is empty."""
    what = "is empty" if region == WHOLE else f"has no {region_title(region).lower()}"
    return f"The truth {what}, so that Dice is 1 if nothing is predicted and 0 otherwise."


def confident(result: Result, index: Any = ...) -> Mask | None:
    """Where the model is confident of its answer, in `index`. A plain mask gives None.

    The model must give that answer a probability of `CONFIDENT` or more, wherever the prediction
    threshold lies, and its uncertainty must not be over the uncertainty threshold. Samples that
    merely agree on a probability of 0.55 are not confident.
    """
    if (uncertainty := result.uncertainty_score) is None:
        return None
    probability, predicted = result.probability[index], result.prediction_in(index)
    likely = np.where(predicted, probability >= CONFIDENT, probability <= 1 - CONFIDENT)
    return likely & (uncertainty[index] <= result.uncertainty_threshold)


def outcomes_of(result: Result) -> OutcomeMap:
    """Sort the voxels by whether the prediction is right and confident. It needs truth."""
    case, truth = result.case, truth_of(result.case, result.region)
    box = nonzero_box(case.brain | truth)
    predicted, true = result.prediction_in(box), truth[box]
    wrong = predicted != true
    right = ~wrong & (case.brain[box] | true)
    masks = {Outcome.WRONG: wrong, Outcome.RIGHT: right}
    if (sure := confident(result, box)) is not None:
        masks = {
            Outcome.CONFIDENTLY_WRONG: wrong & sure,
            Outcome.WRONG_AND_HESITANT: wrong & ~sure,
            Outcome.RIGHT_BUT_HESITANT: right & ~sure,
            Outcome.RIGHT_AND_CONFIDENT: right & sure,
        }
    codes, voxel_ml = np.zeros(truth.shape, np.int8), case.geometry.voxel_ml
    for outcome, mask in masks.items():
        codes[box][mask] = outcome
    volumes = {outcome: int(np.count_nonzero(mask)) * voxel_ml for outcome, mask in masks.items()}
    return OutcomeMap(codes, volumes, int(np.count_nonzero(wrong)) * voxel_ml)


def errors_of(result: Result) -> list[ErrorComponent]:
    """List the errors: the most confidently wrong volume first, then the largest."""
    case, prediction = result.case, result.prediction
    truth = truth_of(case, result.region)
    box = nonzero_box(prediction != truth, margin=2)
    predicted, true, sure = prediction[box], truth[box], confident(result, box)
    if not true.size:
        return []
    corner, voxel_ml = np.array([axis.start for axis in box]), case.geometry.voxel_ml
    uncertainty, errors = result.uncertainty_score, []
    for kind, wrong in ((MISSED, true & ~predicted), (OVERCALLED, predicted & ~true)):
        for part, piece in thick_parts(wrong, true & predicted):
            points = np.argwhere(piece) + [axis.start for axis in part] + corner
            at = tuple(points.T)
            depth = ndimage.distance_transform_edt(np.pad(piece, 1))[1:-1, 1:-1, 1:-1][piece]
            sure_here = np.ones(depth.size, bool) if sure is None else sure[part][piece]
            voxel = tuple(points[np.argmax(depth + depth.max() * sure_here)].tolist())
            error = ErrorComponent(
                kind=kind,
                side=case.side(voxel),
                volume_ml=depth.size * voxel_ml,
                confident_ml=None if sure is None else int(sure_here.sum()) * voxel_ml,
                uncertainty=None if uncertainty is None else float(uncertainty[at].mean()),
                probability=float(result.probability[at].mean()),
                tissues=_tissues(case, at) if kind == MISSED else {},
                voxel=voxel,
                voxels=np.ravel_multi_index(at, prediction.shape),
            )
            errors.append(error)
    return sorted(errors, key=lambda each: (-(each.confident_ml or 0), -each.volume_ml))


def thick_parts(wrong: Mask, agreed: Mask) -> Iterator[tuple[tuple[slice, ...], Mask]]:
    """Yield each error's box, and its mask within that box.

    Nearly every outline is a voxel or two off, and that rim would join all errors into one. So an
    error is a thick part with what lies close to it, or a piece that touches no agreed tumour.
    """
    whole, count = ndimage.label(wrong, TOUCHING)
    attached = np.zeros(count + 1, bool)
    attached[whole[ndimage.maximum_filter(agreed, 3)]] = True
    in_rim = wrong & attached[whole]
    thick = ndimage.binary_dilation(ndimage.binary_erosion(in_rim), iterations=_REACH, mask=in_rim)
    labels, _ = ndimage.label(thick | (wrong & ~in_rim), TOUCHING)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if np.count_nonzero(piece := labels[box] == number) >= LEAST_VOXELS:
            yield box, piece


def _tissues(case: Case, at: Any) -> dict[str, float]:
    """The share of each of the truth's labels among these voxels, by name where it has one."""
    labels, scheme = case.truth_labels, case.truth_scheme
    if labels is None or scheme is None or len(scheme.tumour) < 2:
        return {}
    values, counts = np.unique(labels[at], return_counts=True)
    shares: Counter[str] = Counter()
    for label, count in zip(values.tolist(), counts.tolist(), strict=True):
        shares[scheme.tissue(label) or f"label {label}"] += count
    return {name: count / shares.total() for name, count in shares.most_common()}
