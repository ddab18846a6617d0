"""Whether probabilities come true as often as they say."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BINS = 15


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


def reliability(probability: NDArray[np.floating], truth: NDArray[np.bool_]) -> Reliability | None:
    """Bin the voxels. None if there are none."""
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
