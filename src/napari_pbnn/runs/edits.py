"""A reader's corrections applied to a result: its masks, its maps and its read-outs.

The standard deviation and the error risk fall to zero at a click, and recover within about 8 mm.
They are zero under the brush. This is a rule, and not a calibration. A correction does not move the
true volume, so the widened interval holds the truth whenever the model's own does.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.corrections import (
    ADDED,
    CLICKED_IN,
    CLICKED_OUT,
    EXCLUDED,
    IN,
    INCLUDED,
    OUT,
    REMOVED,
    Corrections,
    enclosing,
)
from napari_pbnn.data.regions import LabelScheme, Mask
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs import notices
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.memo import Memo, samples_key
from napari_pbnn.uncertainty.error_risk import beyond_margin

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

REDRAWN_RISK = 0.2
"""The chance that a voxel which a click has moved across the outline is now wrong."""
_CLICK_MM = 4.0  # The length over which a click tells of its neighbours.
_REACH_MM = 10  # Beyond this it tells nothing.
_LEAST_DICE = 0.5  # Of the reader's mask with the model's, for the model's read-outs to apply.


def corrections_for(result: "Result", labels: ArrayLike) -> Corrections:
    """The result's corrections, with those that turn its masks into `labels`."""
    labels, shape, scheme = np.asarray(labels), result.case.geometry.shape, LabelScheme.ours()
    if labels.shape != shape:
        raise PbnnError(f"The labels have the shape {labels.shape}, and the working grid {shape}.")
    if labels.dtype == bool:
        wanted = {result.region: labels}
    elif np.isin(labels[labels != 0], list(scheme.known)).all():
        wanted = scheme.masks(labels)
    else:
        raise PbnnError("Labels are 0, 1 (non-enhancing core), 2 (oedema) or 3 (enhancing).")
    # From the outside in, since restoring a region also restores the model's regions within it.
    for name in filter(wanted.__contains__, result.regions):
        now, corrections = result.for_region(name).prediction, result.corrections
        for state, voxels in ((INCLUDED, wanted[name] & ~now), (EXCLUDED, now & ~wanted[name])):
            corrections = corrections.marked(np.flatnonzero(voxels), state, name)
        result = result.with_corrections(corrections)
    return result.corrections


def changed_ml(before: "Result", after: "Result") -> tuple[float, float]:
    """The mL that the region's mask has gained, and those that it has lost."""
    old, new, voxel_ml = before.prediction, after.prediction, after.case.geometry.voxel_ml
    return np.count_nonzero(new & ~old) * voxel_ml, np.count_nonzero(old & ~new) * voxel_ml


def slices_between(before: Corrections, after: Corrections, shape: tuple[int, ...]) -> range:
    """The axial slices in which the maps can differ between two sets of corrections."""
    if not (changed := after.difference(before).regions.values()):
        return range(0)
    slices = np.concatenate([marks.voxels[[0, -1]] for marks in changed]) // (shape[1] * shape[2])
    return range(max(slices.min() - _REACH_MM, 0), min(slices.max() + _REACH_MM + 1, shape[0]))


def changes_masks(result: "Result") -> bool:
    """Do the work of `Result.edited`."""
    for name in filter(result.corrections.regions.__contains__, result.regions):
        view = result.for_region(name)
        at = np.unravel_index(result.corrections[name].voxels, result.case.geometry.shape)
        if (view.prediction_in(at) != view.uncorrected.prediction_in(at)).any():
            return True
    return False


def prediction(result: "Result", known: Memo, index: Any) -> Mask:
    """The model's mask at `index`, with the reader's marks."""
    side = _sides(result, known)[index]
    return (side > 0) | (result.uncorrected.prediction_in(index) & (side == 0))


def unmarked(result: "Result", known: Memo, mask: Mask) -> Mask:
    """The part of a mask that the reader has put neither in the region nor out of it."""
    return mask & (_sides(result, known) == 0) if result.corrections.regions else mask


def probability(result: "Result", known: Memo) -> NDArray[np.float32]:
    """The mean, which is 1 or 0 where the reader drew, and on their side where a click did."""

    def make() -> NDArray[np.float32]:
        values, side = result.push_forward.mean.copy(), _sides(result, known)
        at = np.flatnonzero(side)
        inside, left = side.flat[at] > 0, _doubt_left(result, known).flat[at]
        against = np.where(inside, 1 - values.flat[at], values.flat[at])
        against = np.minimum(against, REDRAWN_RISK) * left
        values.flat[at] = np.where(inside, 1 - against, against)
        return values

    if not result.corrections.regions:
        return result.push_forward.mean
    return known.remembered(("mean", result.region), samples_key(result.push_forward), make)


def uncertainty(result: "Result", known: Memo) -> NDArray[np.float32]:
    """The samples' standard deviation, scaled down where the reader has decided."""
    deviation = result.push_forward.deviation
    if not result.corrections.regions:
        return deviation
    name, key = ("deviation", result.region), samples_key(result.push_forward)
    return known.remembered(name, key, lambda: deviation * _doubt_left(result, known))


def assessment(result: "Result", known: Memo) -> Assessment:
    """The model's read-outs, as far as they hold for the corrected mask.

    A correction does not move the true volume. So the range is the model's, widened by the change
    in volume on that side: it holds the truth whenever the model's does, and the reader's volume.
    """
    model = result.uncorrected
    theirs = model.assessment()

    def make() -> Assessment:
        assert theirs.error_risk is not None
        assert theirs.inner is not None
        assert theirs.outer is not None
        assert theirs.volume_interval_ml is not None
        added, removed = changed_ml(model, result)
        if added + removed > (1 - _LEAST_DICE) * (model.volume_ml + result.volume_ml):
            return Assessment.withheld_for([notices.REDRAWN])
        mask, side, (low, high) = (
            result.prediction,
            _sides(result, known),
            theirs.volume_interval_ml,
        )
        low, high = max(low + min(added - removed, 0), 0), high + max(added - removed, 0)
        promises, risk = dict(theirs.promises), risk_after(result, theirs.error_risk)
        if added or removed:
            promises.pop("expected_dice", None)
            promises["volume_interval_ml"] += " It is widened by the reader's change in volume."
        return replace(
            theirs,
            error_risk=risk,
            outline_risk=beyond_margin(risk, mask),
            inner=theirs.inner & mask,
            outer=(theirs.outer & (side == 0)) | mask,
            volume_interval_ml=(round(low, 3), round(high, 3)),
            expected_dice=None if added or removed else theirs.expected_dice,
            promises=promises,
        )

    if theirs.withheld:
        return theirs
    return known.remembered(("read-outs", result.region), theirs, make)


def risk_after(result: "Result", risk: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn the chance that the model's mask is wrong into the chance that the corrected one is."""
    if not result.corrections.regions:
        return risk
    known, risk = result._edits, risk.copy()
    at = np.nonzero(_sides(result, known))
    moved = result.prediction_in(at) != result.uncorrected.prediction_in(at)
    risk[at] = np.minimum(np.where(moved, 1 - risk[at], risk[at]), REDRAWN_RISK)
    return risk * _doubt_left(result, known)


def _sides(result: "Result", known: Memo) -> NDArray[np.int8]:
    """By voxel: 1 where the reader has put it in the region, -1 where out of it, and else 0."""

    def make() -> NDArray[np.int8]:
        side = np.zeros(result.case.geometry.shape, np.int8)
        side.flat[result.corrections[result.region].having(*IN)] = 1
        for name in (result.region, *enclosing(result.region)):
            side.flat[result.corrections[name].having(*OUT)] = -1
        return side

    return known.remembered(("sides", result.region), (), make)


def _doubt_left(result: "Result", known: Memo) -> NDArray[np.float32]:
    """The share of each voxel's standard deviation that the corrections leave.

    Round a click it is that of a Gaussian process with a squared-exponential kernel, given one
    exact observation. A painted voxel tells of itself alone.
    """

    def make() -> NDArray[np.float32]:
        shape, reach = result.case.geometry.shape, _REACH_MM
        left = np.ones(np.add(shape, 2 * reach), np.float32)
        own = result.corrections[result.region]
        outer = [result.corrections[name] for name in enclosing(result.region)]
        squares = (np.mgrid[(slice(-reach, reach + 1),) * 3] ** 2).sum(axis=0)
        stamp = np.sqrt(1 - np.exp(-squares / _CLICK_MM**2), dtype=np.float32)
        clicks = [own.having(CLICKED_IN, CLICKED_OUT), *(m.having(CLICKED_OUT) for m in outer)]
        for corner in zip(*np.unravel_index(np.concatenate(clicks), shape), strict=True):
            near = left[tuple(slice(at, at + len(stamp)) for at in corner)]
            np.minimum(near, stamp, out=near)
        left = np.ascontiguousarray(left[(slice(reach, -reach),) * 3])
        left.flat[own.having(ADDED, REMOVED)] *= 0.5
        for voxels in (own.having(INCLUDED, EXCLUDED), *(m.having(EXCLUDED) for m in outer)):
            left.flat[voxels] = 0
        return left

    return known.remembered(("doubt", result.region), (), make)
