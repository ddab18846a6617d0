"""What the plots of one result show, for its region."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.metrics.referral import RETAINED, VoxelReferral
from napari_pbnn.metrics.surfaces import near_boundary
from napari_pbnn.metrics.uncertainty import Reliability, reliability
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.result import Result

Curve = NDArray[np.floating]

THRESHOLDS = np.arange(1, 100) / 100
UNCERTAINTY_EDGES = np.arange(26) / 50
"""The last bin also holds the higher values that two or three disagreeing masks reach."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """Volume and, with truth, Dice at each of `THRESHOLDS`."""

    volume_ml: Curve
    dice: Curve | None
    truth_ml: float | None


@dataclass(frozen=True, eq=False)
class Histogram:
    """The volume of some voxels in each bin of `UNCERTAINTY_EDGES`, and their mean uncertainty."""

    volume_ml: Curve
    mean: float


@dataclass(frozen=True, eq=False)
class Referral:
    """Dice of the voxels kept, at each of `RETAINED`, by the order of referral."""

    dice: dict[str, Curve]
    kept_now: float


@dataclass(frozen=True, eq=False)
class Course:
    """A slice's figures after each number of samples, from 1 up."""

    area_mm2: Curve
    deviation: Curve


def scored_voxels(result: Result) -> NDArray[np.bool_]:
    """The voxels that figures are taken over: the brain, and any tumour outside it.

    Tumour that the brain mask leaves out was missed, and must count as that.
    """
    where, truth = result.case.brain | result.prediction, result.truth
    return where if truth is None else where | truth


def sweep(result: Result) -> Sweep:
    voxel_ml, truth = result.case.geometry.voxel_ml, result.truth
    widest = result.at(THRESHOLDS[0]).over_thresholds()  # It stays within the enclosing regions.

    def above(values: NDArray[np.float32]) -> NDArray[np.intp]:
        values = np.sort(values)
        return values.size - values.searchsorted(THRESHOLDS.astype(np.float32), "right")

    called = above(result.probability[widest])
    found = above(result.probability[widest & (False if truth is None else truth)])
    for place, threshold in enumerate(THRESHOLDS if result.model.rule else ()):
        result = result.at(threshold)  # Each view hands on to the next what it has worked out.
        left_out = np.flatnonzero(result.left_out)
        called[place] -= left_out.size
        found[place] -= 0 if truth is None else np.count_nonzero(truth.flat[left_out])
    if truth is None:
        return Sweep(called * voxel_ml, None, None)
    true = int(np.count_nonzero(truth))
    sizes = called + true
    dice = np.where(sizes, 2 * found / np.maximum(sizes, 1), 1.0)
    return Sweep(called * voxel_ml, dice, true * voxel_ml)


def histograms(result: Result) -> dict[str, Histogram]:
    """The uncertainty of the voxels by their outcome or, without truth, by the prediction."""
    if (uncertainty := result.uncertainty_score) is None:
        return {}
    where = scored_voxels(result)
    values, called = uncertainty[where], result.prediction[where]
    groups = {"predicted tumour": called, "the rest": ~called}
    if (truth := result.truth) is not None:
        true = truth[where]
        groups = {
            "true positive": called & true,
            "true negative": ~called & ~true,
            "missed": ~called & true,
            "over-called": called & ~true,
        }
    bins = UNCERTAINTY_EDGES.size - 1
    place = np.minimum((values * (bins / UNCERTAINTY_EDGES[-1])).astype(np.intp), bins - 1)
    return {
        name: Histogram(
            np.bincount(place[group], minlength=bins) * result.case.geometry.voxel_ml,
            float(values[group].mean(dtype=np.float64)),
        )
        for name, group in groups.items()
        if group.any()
    }


def reliabilities(result: Result) -> dict[str, Reliability]:
    """Bin the probabilities in the brain, and within 10 mm of the true boundary."""
    truth, where = truth_of(result.case, result.region), scored_voxels(result)
    zones = {"brain": where, "near the boundary": where & near_boundary(truth)}
    found = {name: reliability(result.probability[at], truth[at]) for name, at in zones.items()}
    return {name: each for name, each in found.items() if each}


def referral(result: Result, error_risk: NDArray[np.float32] | None = None) -> Referral:
    truth, where, uncertainty = (
        truth_of(result.case, result.region),
        scored_voxels(result),
        result.uncertainty_score,
    )
    assert uncertainty is not None
    voxels = VoxelReferral(result.probability[where], result.prediction[where], truth[where])
    curves = {result.uncertainty_score_name: voxels.by(uncertainty[where])}
    if error_risk is not None:
        curves["error risk"] = voxels.by(error_risk[where])
    curves |= {"random": voxels.random(RETAINED), "ideal": voxels.ideal()}
    return Referral(
        {name: np.array(curve["dice"], np.float64) for name, curve in curves.items()},
        1 - float(np.mean(uncertainty[where] > result.uncertainty_threshold)),
    )


def unsettled_ml(result: Result, counts: NDArray) -> Curve:
    """The volume whose mean would lie within two standard errors of the threshold, by sample count.

    It is projected from the present mean and deviation, as `Convergence.could_change_ml` is.
    """
    stats = result.push_forward
    sampled = (stats.count == result.settings.samples) & (stats.deviation > 0)
    gaps = np.sort(np.abs(stats.mean[sampled] - result.threshold) / stats.deviation[sampled])
    return gaps.searchsorted(2 / np.sqrt(counts)) * result.case.geometry.voxel_ml


def course(samples: NDArray[np.float32], threshold: float) -> Course:
    """Follow one slice as its samples, (sample, row, column), are added.

    The deviation is a mean over the pixels that any sample calls tumour.
    """
    ever = (samples > threshold).any(axis=0)
    values = samples[:, ever].astype(np.float64)
    counts = np.arange(1, len(samples) + 1)[:, None]
    mean = values.cumsum(axis=0) / counts
    squares = np.maximum((values**2).cumsum(axis=0) - counts * mean**2, 0)
    deviation = np.sqrt(squares / np.maximum(counts - 1, 1)).sum(axis=1) / max(ever.sum(), 1)
    deviation[0] = np.nan
    return Course((mean > threshold).sum(axis=1).astype(np.float64), deviation)
