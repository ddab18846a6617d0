"""How a predicted mask differs from the truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Overlap:
    """Dice, which is 1 where both masks are empty, and the volumes of the two kinds of error."""

    dice: float
    truth_ml: float
    missed_ml: float
    overcalled_ml: float


def overlap(prediction: NDArray[np.bool_], truth: NDArray[np.bool_], voxel_ml: float) -> Overlap:
    predicted, true, both = (
        int(np.count_nonzero(m)) for m in (prediction, truth, prediction & truth)
    )
    return Overlap(
        dice=2 * both / (predicted + true) if predicted + true else 1.0,
        truth_ml=true * voxel_ml,
        missed_ml=(true - both) * voxel_ml,
        overcalled_ml=(predicted - both) * voxel_ml,
    )


def discrepancy(prediction: NDArray[np.bool_], truth: NDArray[np.bool_]) -> NDArray[np.int8]:
    """Truth minus prediction: +1 where tumour is missed, -1 where it is over-called."""
    return truth.view(np.int8) - prediction.view(np.int8)
