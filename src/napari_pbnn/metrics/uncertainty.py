"""Scores of uncertainty: whether it finds the wrong voxels, and whether probabilities come true."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Map = NDArray[np.floating]

BINS = 15
_QU_THRESHOLDS = np.linspace(0, 100, 41)


@dataclass(frozen=True)
class Ranking:
    """Areas under the precision-recall curve (as average precision) and the ROC curve."""

    auprc: float
    auroc: float


def ranking(score: Map, positive: Mask) -> Ranking | None:
    """Measure how well a score puts the positives first, or give None if all are alike.

    Both areas are exact, ties included. The curves turn only at the positives' scores, so a plain
    sort is enough, which for a brain is many times quicker than scikit-learn.
    """
    negatives = np.sort(score[~positive])
    levels, counts = np.unique(score[positive], return_counts=True)
    if not (negatives.size and levels.size):
        return None
    below, up_to = (np.searchsorted(negatives, levels, side) for side in ("left", "right"))
    found = counts[::-1].cumsum()[::-1]
    precision = found / (found + negatives.size - below)
    return Ranking(
        auprc=float(np.average(precision, weights=counts)),
        auroc=float(np.average((below + up_to) / 2, weights=counts) / negatives.size),
    )


def qu_brats(uncertainty: Map, prediction: Mask, truth: Mask) -> float:
    """The QU-BraTS score of a map from 0 to 1 over the brain. Read it beside `null_score`.

    The map is rounded to whole numbers from 0 to 100, and at each of 41 thresholds the voxels
    above it are dropped. The score is the mean of three areas: under the Dice of what is kept, and
    under the kept shares of the true positives and of the true negatives.
    """
    level = np.rint(uncertainty.clip(0, 1) * 100).astype(np.intp).ravel()
    outcome = (prediction.view(np.uint8) + truth.view(np.uint8)).ravel()
    counts = np.bincount(3 * level + outcome, minlength=303).reshape(101, 3)
    negatives, errors, positives = counts.cumsum(axis=0)[_QU_THRESHOLDS.astype(np.intp)].T

    def share(part: NDArray[np.intp], whole: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.where(whole > 0, part / np.maximum(whole, 1), 1)

    curves = (
        share(2 * positives, 2 * positives + errors),
        share(positives, positives[-1]),
        share(negatives, negatives[-1]),
    )
    return float(np.trapezoid(np.mean(curves, axis=0), _QU_THRESHOLDS / 100))


def null_score(dice: float) -> float:
    """The QU-BraTS score of a map of zeros."""
    return (dice + 2) / 3


@dataclass(frozen=True, eq=False)
class Reliability:
    """Sums over `BINS` equal bins of probability. Those of several cases can be added.

    Attributes
    ----------
    voxels, expected, found
        Per bin: its voxels, the sum of their probabilities, and how many of them are positive.
    brier
        Mean squared difference between probability and truth.
    """

    voxels: NDArray[np.int64]
    expected: NDArray[np.float64]
    found: NDArray[np.int64]
    brier: float

    @property
    def error(self) -> float:
        """Expected calibration error: each bin's |probability - frequency|, weighted by size."""
        return float(np.abs(self.expected - self.found).sum() / self.voxels.sum())


def reliability(probability: Map, truth: Mask) -> Reliability | None:
    """Bin the voxels by probability, or give None if there are no voxels."""
    if not truth.size:
        return None
    chance, truth = probability.astype(np.float64).ravel(), truth.ravel()
    bins = np.minimum((chance * BINS).astype(np.intp), BINS - 1)
    return Reliability(
        voxels=np.bincount(bins, minlength=BINS),
        expected=np.bincount(bins, chance, BINS).astype(np.float64),
        found=np.bincount(bins[truth], minlength=BINS),
        brier=float(np.mean((chance - truth) ** 2)),
    )
