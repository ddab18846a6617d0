"""The pBNN paper's two figures, which empty slices and background make look high."""

import numpy as np
from numpy.typing import NDArray


def slice_dice(prediction: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    """Mean Dice over all the slices of (slice, row, column) masks; an empty slice scores 1."""
    both, predicted, true = (
        np.array([np.count_nonzero(plane) for plane in mask])
        for mask in (prediction & truth, prediction, truth)
    )
    total = predicted + true
    return float(np.where(total > 0, 2 * both / np.maximum(total, 1), 1).mean())


def slice_accuracy(prediction: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    """Share of all pixels that are right, background included."""
    return int(np.count_nonzero(prediction == truth)) / truth.size
