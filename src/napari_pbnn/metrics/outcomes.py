"""Did it know? Each voxel by whether the prediction is right, and whether it was in doubt."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Outcome(IntEnum):
    """The last two are for a prediction without doubt, which is neither sure nor unsure."""

    RIGHT_AND_SURE = 1
    RIGHT_BUT_UNSURE = 2
    CONFIDENTLY_WRONG = 3
    WRONG_AND_FLAGGED = 4
    RIGHT = 5
    WRONG = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


WITH_DOUBT = (
    Outcome.CONFIDENTLY_WRONG,
    Outcome.WRONG_AND_FLAGGED,
    Outcome.RIGHT_BUT_UNSURE,
    Outcome.RIGHT_AND_SURE,
)
WITHOUT_DOUBT = (Outcome.WRONG, Outcome.RIGHT)


def outcomes(prediction: Mask, truth: Mask, unsure: Mask | None, brain: Mask) -> NDArray[np.int8]:
    """Each voxel's `Outcome`; 0 outside the brain, unless either mask has tumour there."""
    wrong = (prediction != truth).view(np.int8)
    codes = wrong + np.int8(5) if unsure is None else 2 * wrong + unsure.view(np.int8) + np.int8(1)
    return codes * (brain | truth | prediction)
