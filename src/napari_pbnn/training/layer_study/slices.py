"""The fixed slices on which all networks of a study are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.models.card import Card
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.sensitivity import PATCH_3D, window_of


@dataclass(frozen=True)
class Slices:
    """Squares cut from axial slices.

    Attributes
    ----------
    inputs
        (slice, channel, row, column). For a 3-D network (slice, channel, depth, row, column), of
        which the middle plane is the slice.
    truth, brain
        (slice, row, column).
    """

    inputs: NDArray[np.float32]
    truth: NDArray[np.bool_]
    brain: NDArray[np.bool_]


def cut_slices(card: Card, cases: Sequence[StoredCase], count: int, size: int, seed: int) -> Slices:
    """Share `count` slices among the cases, at even steps through each brain's volume.

    The truth plays no part, so that they hold as much tumour as any others would.
    """
    rng, cuts = np.random.default_rng(seed), []
    for number, case in enumerate(cases):
        share = len(range(number, count, len(cases)))
        brain = case.volume()[-1] > 0
        below = brain.sum(axis=(1, 2)).cumsum()
        for index in np.searchsorted(below, below[-1] * (np.arange(share) + 0.5) / share):
            cuts.append(_cut(card, case, index, rng.choice(np.argwhere(brain[index])), size))
    return Slices(*map(np.stack, zip(*cuts, strict=True)))


def _cut(
    card: Card, case: StoredCase, index: int, centre: NDArray, size: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The square about `centre`, moved as far into the brain's box as it fits."""
    inputs, window = card.preprocessing, window_of(card)
    plane = np.minimum(size, window[1:] if window else (size, size))
    corner = np.clip(centre - plane // 2, 0, np.maximum(case.volume().shape[2:] - plane, 0))

    def planes(offset: int, depth: int = 1) -> NDArray[np.float32]:
        return case.cut((index + offset, *corner), (depth, *plane))

    if window:
        depth = min(window[0], PATCH_3D)
        images = planes(-(depth // 2), depth)[inputs.order]
    else:
        images = np.concatenate([planes(o) for o in inputs.slice_offsets], 1)[inputs.order]
        images = images.reshape(-1, *plane)
    truth, brain = planes(0)[-2:, 0] > 0
    return images, truth, brain
