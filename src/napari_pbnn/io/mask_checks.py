"""Whether a mask lies as the scan does, and whether it could be a tumour at all.

Each check gives the cause in a sentence that names no file, or an empty string.
"""

from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import LPS_TO_RAS, TOLERANCE_MM, Grid, nonzero_box
from napari_pbnn.data.regions import Mask
from napari_pbnn.data.resampling import same_voxels
from napari_pbnn.data.volume import Volume

LARGEST_TUMOUR_ML = 450
MOSTLY_OUTSIDE = 0.5

_DIRECTIONS = ("top to bottom", "front to back", "left to right")
_MOST_PAIRS = 2000
# A turned mask must fit better by `_CLEARLY_BETTER`, and beyond what a small one can by chance.
_LEAST_FIT, _CHANCE_FIT, _CLEARLY_BETTER = 0.3, 25, 0.25
# Of 64 training and calibration tumours, each has twice this share among FLAIR's brightest tenth.
_LEAST_BRIGHT = 0.07


def lacks_position(volume: Volume) -> bool:
    """Whether the header has none, or what nibabel and SimpleITK write when none is copied."""
    placeholders = (np.eye(4), LPS_TO_RAS)
    return not volume.oriented or any(np.array_equal(volume.grid.affine, p) for p in placeholders)


def permuted_axes(volume: Volume, case: Case) -> str:
    """Find an array that has the scan's shape in another order, under a header that hides it."""
    grid = volume.grid
    scans = [case.geometry.stored]
    for origin in case.origins.values():
        scans += [origin.placed, origin.geometry.stored]
    if any(same_voxels(grid, scan) or grid.shape == scan.shape for scan in scans):
        return ""
    for scan in scans:
        copied = np.allclose(grid.affine[:3, :3], scan.affine[:3, :3], atol=0.01)
        if sorted(grid.shape) == sorted(scan.shape) and (copied or lacks_position(volume)):
            own, wanted = (" x ".join(map(str, each.shape)) for each in (grid, scan))
            order = "reversed" if grid.shape[::-1] == scan.shape else "in another order"
            return (
                f"Its axes are {order}: it has {own} voxels and the scan {wanted}, and its header "
                "does not say so. Transpose the array, and save it with the scan's header."
            )
    return ""


def turned(mask: Mask, case: Case) -> str:
    """Find a working mask whose outline follows the scan's edges only when flipped or transposed.

    A mask that is merely poor follows them in no position, and passes.
    """
    if not mask.any():
        return ""
    pairs, area = _pairs_across_outline(mask)
    last, fits = np.array(mask.shape) - 1, {}
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        if (last[list(order)] == last).all():
            moved = pairs[..., order]
            fits[order, flips] = _fit(np.where(flips, last - moved, moved), case)
    (order, flips), best = max(fits.items(), key=lambda item: item[1])
    as_saved = next(iter(fits.values()))
    if best <= max(_LEAST_FIT + _CHANCE_FIT / np.sqrt(area), as_saved + _CLEARLY_BETTER):
        return ""
    faults = ["its axes are exchanged"] * (order != (0, 1, 2))
    if directions := [name for name, flip in zip(_DIRECTIONS, flips, strict=True) if flip]:
        faults.append(f"it is flipped {' and '.join(directions)}")
    return (
        f"The mask does not lie as the scan does: {', and '.join(faults)}. Turned back, it follows "
        "the tumour's edge. Save it in the scan's orientation, with the scan's header."
    )


def shifted(mask: Mask, grid: Grid, case: Case) -> str:
    """Find a working mask whose array was cropped or padded, and saved with the scan's header.

    `grid` is its file's. Networks crop to the brain, or crop or pad evenly or at one end.
    """
    stored = case.geometry.stored
    copied = np.allclose(grid.affine, stored.affine, atol=TOLERANCE_MM)
    if grid.shape == stored.shape or not (copied and mask.any()):
        return ""
    pairs, area = _pairs_across_outline(mask)
    spare = np.subtract(stored.shape, grid.shape)
    brain_corner = [axis.start for axis in nonzero_box(case.geometry.to_stored(case.brain))]
    to_working = np.linalg.solve(case.geometry.working.affine, stored.affine)[:3, :3]
    best = max(
        _fit(pairs + np.rint(to_working @ offset).astype(np.intp), case)
        for offset in (spare // 2, spare, brain_corner)
    )
    if best <= max(_LEAST_FIT, _fit(pairs, case) + 2 / np.sqrt(min(area, _MOST_PAIRS))):
        return ""
    own, wanted = (" x ".join(map(str, each.shape)) for each in (grid, stored))
    return (
        f"The mask does not lie as the scan does: it was cropped or padded to {own} voxels, but "
        f"has the header of the scan's {wanted}. Undo that before saving it."
    )


def _fit(pairs: NDArray[np.intp], case: Case) -> float:
    """The share of an outline that is brighter inside, less the share that is brighter outside."""
    bright = "t2" if "flair" in case.missing else "flair"
    images = [case.sequences.get(bright), case.sequences.get("t1ce"), case.truth]
    at = tuple(np.moveaxis(np.clip(pairs, 0, np.array(case.brain.shape) - 1), -1, 0))
    in_brain = case.brain[at].all(axis=0)
    steps = [np.subtract(*image[at], dtype=float) for image in images if image is not None]
    return max((float(np.mean(np.sign(step) * in_brain)) for step in steps), default=0)


def _pairs_across_outline(mask: Mask) -> tuple[NDArray[np.intp], int]:
    """Voxels just inside and just outside a mask as (2, pair, axis), and its surface in mm²."""
    box = nonzero_box(mask)
    padded, corner = np.pad(mask[box], 1).view(np.int8), [axis.start - 1 for axis in box]
    found = []
    for axis, unit in enumerate(np.eye(3)):
        steps = np.diff(padded, axis=axis)
        faces, inwards = np.argwhere(steps) + unit / 2 + corner, steps[steps != 0, None] * unit
        found.append([faces + 1.5 * inwards, faces - 1.5 * inwards])
    pairs = np.concatenate(found, axis=1)
    area = pairs.shape[1]
    return np.rint(pairs[:, :: area // _MOST_PAIRS + 1]).astype(np.intp), area


def unlike_tumour(mask: Mask, case: Case, *, chosen: bool = False) -> str:
    """Find a working mask of the brain, of one of its tissues or of its fluid.

    Labels that the user has `chosen` may be dark on FLAIR, as necrosis and cavities are.
    """
    inside = mask[case.brain]
    share, volume_ml = inside.mean(), inside.sum() * case.geometry.voxel_ml
    if share > 0.6 or volume_ml > LARGEST_TUMOUR_ML or (share > 0.08 and _is_diffuse(mask, case)):
        return (
            f"It spreads widely and fills {share:.0%} of the brain ({volume_ml:,.0f} mL), "
            "as a map of tissues does and a tumour does not."
        )
    if not chosen and volume_ml > 5 and "flair" in case.sequences:
        flair = case.sequences["flair"][case.brain]
        if np.percentile(flair[inside], 75) < np.percentile(flair[::7], 15):
            return "It is dark on FLAIR throughout, as fluid is and a tumour is not."
        bright = flair[inside] > np.percentile(flair[~inside][::7], 90)
        if volume_ml > 100 and bright.mean() < _LEAST_BRIGHT:
            return (
                f"Its {volume_ml:,.0f} mL are no brighter on FLAIR than the rest of the brain, as "
                "healthy tissue is and a tumour is not."
            )
    return ""


def _is_diffuse(mask: Mask, case: Case) -> bool:
    """Whether a mask is spread nearly as widely as the brain, along every axis."""
    own, brain = (np.argwhere(each[::2, ::2, ::2]) for each in (mask & case.brain, case.brain))
    return len(own) > 0 and bool((own.std(axis=0) > 0.8 * brain.std(axis=0)).all())
