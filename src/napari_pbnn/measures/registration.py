"""Affine registration of a case to the atlas's template, by least squares, and its check.

No random number and no thread is used, so a case gets the same answer everywhere. The transform
starts from the header's directions and can never mirror, so it cannot swap left and right.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.measures import atlas

Array = NDArray[np.float64]

BRAIN_ML = (800.0, 2200.0)
LEAST_OVERLAP = 0.925
_MOST_STRETCH = 1.3
_STEP = 3
_PITCHES = (0, -25, 25)  # degrees
_REACH_MM = 60.0  # Unknowns are scaled so that a unit of each moves the cortex about 1 mm.


class Fit(NamedTuple):
    """A registration, and the figures by which it is checked.

    Attributes
    ----------
    to_atlas
        The 4 x 4 transform from working voxels to the atlas's millimetres.
    overlap
        The Dice of the two brains.
    stretch
        The most that one direction is scaled against another.
    backwards
        Whether the brain fits better when it is turned to face the other way. A header that has
        front and back wrong may well have left and right wrong too.
    """

    to_atlas: Array
    overlap: float
    stretch: float
    backwards: bool

    @property
    def passes(self) -> bool:
        shaped = self.overlap >= LEAST_OVERLAP and self.stretch <= _MOST_STRETCH
        # The working axes are left-handed and the atlas's are not, so a true fit is negative.
        return shaped and not self.backwards and np.linalg.det(self.to_atlas) < 0


def fit_template(case: Case) -> Fit:
    """Register a case's T1, or else its T1ce."""
    box = nonzero_box(case.brain)
    brain = case.brain[box]
    scan = case.sequences["t1" if "t1" in case.sequences else "t1ce"][box]
    low, high = np.percentile(scan[brain][::17], (0.5, 75))
    low = min(low, 0)
    image = _shrunk(np.clip((scan - low) / max(high - low, 1e-6), 0, 1.1) * brain)
    inside = _shrunk(brain)
    # The unknown transform takes the template's millimetres, from its centre, to shrunk voxels.
    centre = np.array(ndimage.center_of_mass(inside))
    size = (brain.sum() / (np.count_nonzero(atlas.template()) * atlas.STEP_MM**3)) ** (1 / 3)
    by_header = np.linalg.inv(case.geometry.working.affine[:3, :3]) * size / _STEP
    by_slices = np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]]) * size / _STEP
    turns = (Rotation.from_euler("x", pitch, degrees=True).as_matrix() for pitch in _PITCHES)
    starts = [by_slices @ turn for turn in turns]
    starts += [by_header] * (not np.allclose(by_header, by_slices, atol=0.03))
    rough = (_refine(image, np.column_stack([each, centre]), 6, 10) for each in starts)
    start, cost = min(rough, key=lambda each: each[1])
    turned = np.column_stack([by_slices * (-1, -1, 1), centre])
    backwards = _refine(image, turned, 6, 10)[1]
    matrix = _refine(image, start, 2, 6)[0]

    points, _, tissue, middle = _samples(2, 6)
    at = matrix @ points
    covered = ndimage.map_coordinates(inside, at, order=1) > 0.5
    to_working = np.eye(4)
    to_working[:3] = matrix * _STEP
    to_working[:3, 3] += [each.start + (_STEP - 1) / 2 for each in box] - to_working[
        :3, :3
    ] @ middle
    scales = np.linalg.svd(matrix[:, :3], compute_uv=False)
    brains = tissue.sum() + brain.sum() / abs(np.linalg.det(to_working)) / 6**3
    return Fit(
        np.asarray(np.linalg.pinv(to_working), np.float64),
        float(2 * (covered & tissue).sum() / brains),
        float(scales[0] / scales[-1]),
        backwards < cost,
    )


def _shrunk(image: NDArray) -> NDArray[np.float32]:
    """The means of blocks of `_STEP` voxels."""
    means: NDArray = np.pad(
        image.astype(np.float32), [(0, -size % _STEP + _STEP) for size in image.shape]
    )
    for axis in range(3):
        means = np.add.reduceat(means, np.arange(0, means.shape[axis], _STEP), axis) / _STEP
    return means


@cache
def _samples(blur_mm: int, step_mm: int) -> tuple[NDArray, ...]:
    """Points in and round the template's brain.

    Returns
    -------
    Their (4, n) homogeneous millimetres from the brain's centre; the blurred template there;
    whether each is in the brain; and the centre.
    """
    image, every = atlas.template(), (slice(None, None, step_mm // atlas.STEP_MM),) * 3
    image = np.clip(image / np.percentile(image[image > 0], 75), 0, 1.1)
    blurred = ndimage.gaussian_filter(image, blur_mm / atlas.STEP_MM, mode="constant")[every]
    tissue = image[every] > 0
    near = ndimage.binary_dilation(tissue)
    middle = np.argwhere(tissue).mean(axis=0) * step_mm + atlas.CORNER_MM
    points = np.argwhere(near) * step_mm + atlas.CORNER_MM - middle
    return (
        np.vstack([points.T, np.ones(len(points))]),
        blurred[near],
        tissue[near],
        middle,
    )


def _refine(image: NDArray, start: Array, blur_mm: int, step_mm: int) -> tuple[Array, float]:
    """The best 3 x 4 transform near `start`, and its cost."""
    points, wanted = _samples(blur_mm, step_mm)[:2]
    border = 6
    blurred = ndimage.gaussian_filter(np.pad(image, border), blur_mm / _STEP)
    slopes, units = np.gradient(blurred), np.array([1 / _REACH_MM] * 3 + [1]) / _STEP

    def matrix(unknowns: Array) -> Array:
        return start + unknowns[:12].reshape(3, 4) * units

    def read(array: NDArray, unknowns: Array) -> Array:
        return ndimage.map_coordinates(array, matrix(unknowns) @ points + border, order=1)

    def residuals(unknowns: Array) -> Array:  # The last unknown is the gain, in per cent.
        return read(blurred, unknowns) - wanted * (1 + unknowns[12] / 100)

    def jacobian(unknowns: Array) -> Array:
        rows = [read(slope, unknowns) * points * units[:, None] for slope in slopes]
        return np.vstack([*rows, -wanted / 100]).T

    found = optimize.least_squares(
        residuals, np.zeros(13), jacobian, method="lm", ftol=1e-3, max_nfev=20
    )
    return matrix(found.x), found.cost
