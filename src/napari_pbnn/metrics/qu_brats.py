"""The QU-BraTS score: does dropping the uncertain voxels drop errors and spare the rest?"""

import numpy as np
from numpy.typing import NDArray

_THRESHOLDS = np.linspace(0, 100, 41)


def qu_brats(
    doubt: NDArray[np.floating], prediction: NDArray[np.bool_], truth: NDArray[np.bool_]
) -> float:
    """Score a map of doubt from 0 to 1, given for the brain's voxels. Read it beside `null_score`.

    The map is rounded to whole numbers from 0 to 100, and at each of 41 thresholds the voxels
    above it are dropped. The score is the mean of three areas: under the Dice of what is kept, and
    under the kept shares of the true positives and of the true negatives.
    """
    level = np.rint(doubt.clip(0, 1) * 100).astype(np.intp).ravel()
    outcome = (prediction.view(np.uint8) + truth.view(np.uint8)).ravel()
    counts = np.bincount(3 * level + outcome, minlength=303).reshape(101, 3)
    negatives, errors, positives = counts.cumsum(axis=0)[_THRESHOLDS.astype(np.intp)].T

    def share(part: NDArray[np.intp], whole: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.where(whole > 0, part / np.maximum(whole, 1), 1)

    curves = (
        share(2 * positives, 2 * positives + errors),
        share(positives, positives[-1]),
        share(negatives, negatives[-1]),
    )
    return float(np.trapezoid(np.mean(curves, axis=0), _THRESHOLDS / 100))


def null_score(dice: float) -> float:
    """What a map of zeros scores."""
    return (dice + 2) / 3
