"""How well a score puts the positives first."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Ranking:
    """Areas under the precision-recall curve (as average precision) and the ROC curve."""

    auprc: float
    auroc: float


def ranking(score: NDArray[np.floating], positive: NDArray[np.bool_]) -> Ranking | None:
    """Both areas, exactly, ties included. None unless there are positives and negatives.

    The curves turn only at the positives' scores, so a plain sort does, which for a brain is many
    times quicker than scikit-learn's.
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
