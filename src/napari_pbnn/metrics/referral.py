"""The MOPED paper's referral protocol: keep what is least uncertain, and score what is kept.

Where the cut falls among equally uncertain voxels or cases, each is kept in the same part, so that
no figure depends on their order. Where all are equal, that is random referral.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

RETAINED = (
    *(0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.96, 0.97),
    *(0.98, 0.985, 0.99, 0.9925, 0.995, 0.998, 0.999, 1.0),
)
"""Shares kept. They crowd towards 1 because only about one brain voxel in a hundred is wrong."""

Curves = dict[str, list[float | None]]


def _order(values: NDArray[np.floating]) -> NDArray[np.intp]:
    """As `np.argsort`, but several times quicker for float32 values from 0 up.

    The bits of those sort as integers, so each can carry its index through a plain sort.
    """
    if values.dtype != np.float32 or np.signbit(values).any():
        return np.argsort(values)
    keys = values.view(np.int32).astype(np.int64) << 32 | np.arange(values.size)
    keys.sort()
    return keys & 0xFFFFFFFF


class VoxelReferral:
    """One case's voxels, as flat arrays, ready to be referred by any map of uncertainty.

    Curves give, for each share kept: "accuracy"; "auc", of the probability against the truth;
    "dice"; and "tumour_kept", the share of the true tumour that is kept. None is undefined.
    """

    def __init__(
        self,
        probability: NDArray[np.floating],
        prediction: NDArray[np.bool_],
        truth: NDArray[np.bool_],
    ) -> None:
        # Neighbours in probability with one outcome count alike in every figure, so a kept set is
        # summed up by how many voxels it has of each such run.
        order = _order(probability)
        level = probability[order]
        outcome = (2 * truth.view(np.uint8) + prediction.view(np.uint8))[order]
        starts = np.flatnonzero(np.r_[True, level[1:] != level[:-1]])
        least, most = (each.reduceat(outcome, starts) for each in (np.minimum, np.maximum))
        pure = least == most
        joins = np.r_[False, pure[1:] & pure[:-1] & (least[1:] == least[:-1])]
        runs = np.repeat(np.cumsum(~joins) - 1, np.diff(np.r_[starts, level.size]))
        self._codes = np.empty(level.size, np.intp)
        self._codes[order] = 4 * runs + outcome
        self._size = 4 * (int(runs[-1]) + 1)
        self._wrong = prediction != truth
        self._tumour = int(np.count_nonzero(truth))

    def by(self, uncertainty: NDArray[np.floating], retained: Sequence[float] = RETAINED) -> Curves:
        """Refer the most uncertain voxels first. `retained` rises."""
        return self._curves(self._kept(uncertainty, retained))

    def random(self, retained: Sequence[float] = RETAINED) -> Curves:
        counts = self._count(self._codes)
        return self._curves(counts * share for share in retained)

    def ideal(self, retained: Sequence[float] = RETAINED) -> Curves:
        """Refer the wrong voxels first."""
        return self.by(self._wrong.astype(np.float32), retained)

    def _count(self, codes: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.bincount(codes, minlength=self._size).reshape(-1, 4).astype(np.float64)

    def _kept(
        self, uncertainty: NDArray[np.floating], retained: Sequence[float]
    ) -> Iterator[NDArray[np.float64]]:
        order = _order(uncertainty)
        uncertainty, codes = uncertainty[order], self._codes[order]
        below = tied = self._count(codes[:0])
        start = stop = 0
        for share in retained:
            wanted = share * uncertainty.size
            if wanted > stop:
                cut = uncertainty[int(np.ceil(wanted)) - 1]
                passed, start = stop, int(uncertainty.searchsorted(cut, "left"))
                stop = int(uncertainty.searchsorted(cut, "right"))
                below = below + tied + self._count(codes[passed:start])
                tied = self._count(codes[start:stop])
            yield below + tied * ((wanted - start) / (stop - start))

    def _curves(self, kept: Iterator[NDArray[np.float64]]) -> Curves:
        curves: Curves = {"accuracy": [], "auc": [], "dice": [], "tumour_kept": []}
        for counts in kept:
            healthy, overcalled, missed, found = (float(column.sum()) for column in counts.T)
            negatives, positives = counts[:, 0] + counts[:, 1], counts[:, 2] + counts[:, 3]
            in_order = float(positives @ (negatives.cumsum() - negatives / 2))
            ratios = {
                "accuracy": (healthy + found, healthy + found + overcalled + missed),
                "auc": (in_order, (missed + found) * (healthy + overcalled)),
                "dice": (2 * found, 2 * found + overcalled + missed),
                "tumour_kept": (missed + found, self._tumour),
            }
            for name, (part, whole) in ratios.items():
                curves[name].append(min(part / whole, 1.0) if whole else None)
        return curves


def refer_cases(
    values: NDArray[np.float64],
    uncertainty: NDArray[np.float64],
    copies: NDArray[np.float64],
    retained: Sequence[float],
) -> NDArray[np.float64]:
    """The mean of `values` (case) over the least uncertain cases, as (cohort, share kept).

    `copies` (cohort, case) says how often each case occurs in each cohort: a row of ones for the
    cohort itself, or the rows of a bootstrap.
    """
    order = np.argsort(uncertainty, kind="stable")
    starts = np.unique(uncertainty[order], return_index=True)[1]
    sizes = np.add.reduceat(copies[:, order], starts, axis=1)
    means = np.add.reduceat((copies * values)[:, order], starts, axis=1) / np.maximum(sizes, 1)
    before, total = sizes.cumsum(axis=1) - sizes, sizes.sum(axis=1, keepdims=True)
    kept = (np.clip(share * total - before, 0, sizes) for share in retained)
    return np.stack([np.average(means, axis=1, weights=each) for each in kept], axis=1)
