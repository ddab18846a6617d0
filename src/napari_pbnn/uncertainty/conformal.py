"""Margins with a guarantee, by split conformal prediction and conformal risk control.

Each guarantee is an average over cases that are exchangeable with the calibration cases. None
holds for one patient. Arrays hold one value for each brain voxel of a case.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from napari_pbnn.errors import PbnnError
from napari_pbnn.uncertainty.calibration import Margins, case_key

COVERAGE = 0.9
# Nine would do for the interval, but leave the contours no error at all: nothing, and everything.
LEAST_CASES = 10

# The chances at which a contour may be drawn: -1 takes in the whole brain, and 1 nothing.
_LEVELS = np.array([-1, *special.expit(np.linspace(-12, 12, 481)), 1], np.float32)


def contours(
    prediction: NDArray[np.bool_], chance: NDArray[np.float32], margins: Margins
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The inner and the outer mask, which always enclose the prediction between them."""
    return prediction & (chance > margins.inner), prediction | (chance > margins.outer)


def volume_interval(
    prediction: NDArray[np.bool_], chance: NDArray[np.float32], margins: Margins
) -> tuple[float, float]:
    """In voxels, and always round the prediction's own volume.

    From the expected volume it reaches down with the expected over-call, and up with the expected
    miss. Margins with a `floor` give a factor either side of the prediction's volume instead.
    """
    volume = float(np.count_nonzero(prediction))
    if (floor := margins.floor) is not None:
        factor = math.exp(margins.volume * _wrong_share(prediction, chance, floor))
        return max((volume + floor) / factor - floor, 0.0), (volume + floor) * factor - floor
    centre, overcalled, missed = _expected(prediction, chance)
    low, high = centre - margins.volume * overcalled, centre + margins.volume * missed
    return max(min(low, volume), 0.0), max(high, volume)


def _expected(prediction: NDArray[np.bool_], chance: NDArray[np.float32]) -> tuple[float, ...]:
    """The tumour's voxels, and the over-called and the missed ones, which are never none."""
    parts = (chance, 1 - chance[prediction], chance[~prediction])
    centre, overcalled, missed = (float(part.sum(dtype=np.float64)) for part in parts)
    return centre, overcalled + 1, missed + 1


def _wrong_share(prediction: NDArray[np.bool_], chance: NDArray[np.float32], floor: int) -> float:
    """The expected wrong volume over the prediction's, at most 1, and to the power of 1.5.

    Over-call and miss are pooled, because a failed case seldom shows in which direction it errs.
    In a good case they lie along the outline and mostly cancel, and in a poor one they do not. So
    the volume's error rises faster than their sum.
    """
    _, overcalled, missed = _expected(prediction, chance)
    share = (overcalled + missed + floor) / (int(np.count_nonzero(prediction)) + floor)
    return min(share, 1.0) ** 1.5


@dataclass(frozen=True)
class Nonconformity:
    """How one calibration case fares.

    Attributes
    ----------
    volume
        The least margin at which `volume_interval` would hold the true volume by its reach.
    inner, outer
        At each level, the share of the inner mask that is no tumour, and the share of the tumour
        that lies beyond the outer mask.
    """

    name: str
    volume: float
    inner: NDArray[np.float64]
    outer: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        name: str,
        prediction: NDArray[np.bool_],
        chance: NDArray[np.float32],
        truth: NDArray[np.bool_],
        true_voxels: int,
        floor: int | None = None,
    ) -> "Nonconformity":
        """`true_voxels` also counts tumour that was labelled outside the brain.

        `floor` is that of `Margins`.
        """

        def above(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
            values = np.sort(chance[mask])
            return len(values) - np.searchsorted(values, _LEVELS, side="right")

        false_share = above(prediction & ~truth) / np.maximum(above(prediction), floor or 1)
        held = np.count_nonzero(prediction & truth) + above(~prediction & truth)
        if floor is None:
            centre, overcalled, missed = _expected(prediction, chance)
            volume = max((centre - true_voxels) / overcalled, (true_voxels - centre) / missed)
        else:
            ratio = (true_voxels + floor) / (np.count_nonzero(prediction) + floor)
            volume = abs(math.log(ratio)) / _wrong_share(prediction, chance, floor)
        return cls(
            name,
            volume,
            # Risk control needs a loss that never rises as the mask shrinks; this share can.
            np.maximum.accumulate(false_share[::-1])[::-1],
            (true_voxels - held) / max(true_voxels, floor or 1),
        )


def fit_margins(cases: Sequence[Nonconformity], floor: int | None = None) -> Margins:
    """The tightest margins that keep the guarantees, allowing for one case not yet seen."""
    count = len(cases)
    if count < LEAST_CASES:
        raise PbnnError(
            f"A {COVERAGE:.0%} guarantee needs at least {LEAST_CASES} usable calibration cases; "
            f"there are {count}."
        )
    rank = math.ceil(round((count + 1) * COVERAGE, 9))
    allowed = (1 - COVERAGE) * (count + 1) - 1 + 1e-9
    inner = np.flatnonzero(sum(case.inner for case in cases) <= allowed)
    outer = np.flatnonzero(sum(case.outer for case in cases) <= allowed)
    if not outer.size:
        raise PbnnError(
            "No outer contour can hold these cases' tumours, since part of them is labelled "
            "outside the brain. Add calibration cases, or check the labels."
        )
    return Margins(
        coverage=COVERAGE,
        volume=sorted(case.volume for case in cases)[rank - 1],
        inner=float(_LEVELS[inner[0]]),
        outer=float(_LEVELS[outer[-1]]),
        cases=tuple(case_key(case.name) for case in cases),
        floor=floor,
    )
