"""Carrying an array from one grid to another."""

from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.grid import TOLERANCE_MM, Grid

Axes = tuple[int, ...]

# Halfway points must round the same way whatever rounding error the header brought.
_TIE = 1e-3


def turn_like(grid: Grid, axes: NDArray[np.float64]) -> tuple[Axes, Axes, Grid]:
    """Find the transposition and flips that bring a grid's axes nearest to the columns of `axes`.

    Returns
    -------
    The order for `transpose`, the axes to flip after it, and the grid that results.
    """
    cosines = (axes / np.linalg.norm(axes, axis=0)).T @ (grid.affine[:3, :3] / grid.spacing_mm)
    a, b, c = np.abs(cosines).tolist()
    order = max(permutations(range(3)), key=lambda p: a[p[0]] + b[p[1]] + c[p[2]])
    flips = tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0)
    first, second, third = shape = [grid.shape[axis] for axis in order]
    affine = grid.affine[:, [*order, 3]]
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
        affine[:, axis] *= -1
    return order, flips, Grid((first, second, third), affine)


def same_voxels(one: Grid, other: Grid) -> bool:
    """Whether two grids hold the same voxels, in whatever storage order."""
    return turn_like(one, other.affine[:3, :3])[2].matches(other)


def resample(array: NDArray[Any], source: Grid, target: Grid) -> NDArray[Any]:
    """Carry an array onto `target`, with zeros beyond the source's field of view.

    Floats are interpolated linearly; booleans and integers take the nearest voxel. Where voxels
    coincide, values are copied exactly. The result may share memory with `array`.
    """
    # Turning first makes the arithmetic the same for all 48 storage orientations.
    order, flips, source = turn_like(source, target.affine[:3, :3])
    array = np.flip(array.transpose(order), flips)
    if source.matches(target):
        return np.ascontiguousarray(array)
    linear = array.dtype.kind == "f"
    if linear and array.dtype.itemsize < 4:
        array = array.astype(np.float32)
    index = np.linalg.solve(source.affine, target.affine)
    steps = np.diag(index)[:3]
    drift = np.abs(index[:3, :3] - np.diag(steps)) @ target.shape * source.spacing_mm
    if drift.max() <= TOLERANCE_MM:
        for axis in np.argsort(-steps, kind="stable"):  # shrink before growing
            at = index[axis, 3] + steps[axis] * np.arange(target.shape[axis])
            if np.abs(at - np.rint(at)).max() * source.spacing_mm[axis] <= TOLERANCE_MM / 5:
                at = np.rint(at)
            array = _along(array, int(axis), at, linear)
        return np.ascontiguousarray(array)
    moved = ndimage.affine_transform(
        np.ascontiguousarray(array),
        index[:3, :3],
        index[:3, 3] + (0 if linear else _TIE),
        target.shape,
        order=int(linear),
        mode="nearest",
    )
    moved[~field_of_view(source, target)] = 0
    return moved


def resample_image(image: NDArray[np.float32], source: Grid, target: Grid) -> NDArray[np.float32]:
    """Like `resample`, for a scan whose background is zero.

    The background is not blended into the brain's edge, which would make a dark rim and a larger
    brain; and much finer voxels are averaged, not skipped.
    """
    order, flips, source = turn_like(source, target.affine[:3, :3])
    image = np.ascontiguousarray(np.flip(image.transpose(order), flips))
    if source.matches(target):
        return image
    weight = (image != 0).astype(np.float32)
    ratio = target.spacing_mm / source.spacing_mm
    sigma = np.where(ratio > 1.4, (ratio - 1) / 2, 0)
    if sigma.any():
        image, weight = (ndimage.gaussian_filter(each, sigma) for each in (image, weight))
    image, weight = resample(image, source, target), resample(weight, source, target)
    return np.divide(image, weight, out=np.zeros_like(image), where=weight >= 0.5)


def field_of_view(source: Grid, target: Grid) -> NDArray[np.bool_]:
    """The voxels of `target` whose centres lie within `source`."""
    inside = np.ones(target.shape, bool)
    if same_voxels(source, target):
        return inside
    first, second, third = (np.arange(size, dtype=np.float32) for size in target.shape)
    index = np.linalg.solve(source.affine, target.affine).astype(np.float32)
    for (a, b, c, offset), size in zip(index[:3], source.shape, strict=True):
        at = (a * first[:, None] + b * second + offset)[..., None] + c * third
        inside &= (at >= -0.5 - _TIE) & (at <= size - 0.5 + _TIE)
    return inside


def _along(array: NDArray[Any], axis: int, at: NDArray[np.float64], linear: bool) -> NDArray[Any]:
    """Sample one axis at fractional indices."""
    size = array.shape[axis]
    outside = (at < -0.5 - _TIE) | (at > size - 0.5 + _TIE)
    at = np.clip(at, 0, size - 1)
    low = np.floor(at if linear else at + 0.5 + _TIE).astype(np.intp)
    taken = array.take(low, axis)
    if linear and (at != low).any():
        share = (at - low).astype(array.dtype).reshape([-1 if n == axis else 1 for n in range(3)])
        taken += (array.take(np.minimum(low + 1, size - 1), axis) - taken) * share
    np.moveaxis(taken, axis, 0)[outside] = 0
    return taken
