"""What a network receives of a case. Training and sampling share this code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.cases.case import Case

Z_LIMIT = 6.0


def standardise(case: Case, order: Sequence[str]) -> NDArray[np.float32]:
    """Z-score each sequence inside the brain.

    Returns
    -------
    (sequence, slice, row, column), clipped to `Z_LIMIT`. Zero outside the brain, and throughout
    a sequence that is missing or constant.
    """
    brain = case.brain
    volume = np.zeros((len(order), *brain.shape), np.float32)
    for channel, name in zip(volume, order, strict=True):
        if name in case.sequences:
            values = case.sequences[name][brain].astype(np.float64)
            if values.size and (spread := values.std()) > 0:
                channel[brain] = np.clip((values - values.mean()) / spread, -Z_LIMIT, Z_LIMIT)
    return volume


def slices_around(volume: NDArray, indices: NDArray[np.integer]) -> NDArray[np.float32]:
    """Take slices from (sequence, slice, row, column), with zeros for those beyond its ends."""
    inside = (indices >= 0) & (indices < volume.shape[1])
    taken = np.zeros((len(volume), len(indices), *volume.shape[2:]), np.float32)
    taken[:, inside] = volume[:, indices[inside]]
    return taken
