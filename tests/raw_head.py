"""A raw clinical study made from one real head: thick slices, three planes, and movement."""

import nibabel as nib
import numpy as np
from scan_files import Scans, acquire, head, rigid

from napari_pbnn.io.reader import find_cases
from napari_pbnn.preprocess import preparation
from napari_pbnn.progress import to_the_end

# Axis across the slices, tilt of the slab in degrees, and how the head had moved.
SETUP = {
    "t1": (0, (0, 3, -4), rigid((3, -2, 4), (3, -4, 2))),
    "t1ce": (2, (-6, 0, 2), rigid((-2, 3, -3), (-2, 3, 4))),
    "t2": (1, (10, 0, 0), rigid((4, 1, 2), (4, 2, -3))),
    "flair": (2, (8, -3, 0), np.eye(4)),
}
# The head has only a T1, so the other contrasts are functions of it.
GREY_LEVELS = (0, 15, 35, 85, 115, 255)
CONTRASTS = {
    "t1": GREY_LEVELS,
    "t1ce": (0, 15, 45, 90, 105, 300),
    "t2": (0, 20, 250, 120, 75, 150),
    "flair": (0, 10, 25, 130, 95, 150),
}


def raw_head():
    """The scans, and the affine of each."""
    image, _, affine = head()
    rng = np.random.default_rng(0)
    arrays, affines = {}, {}
    for role, (axis, tilt, move) in SETUP.items():
        contrast = np.interp(np.arange(256), GREY_LEVELS, CONTRASTS[role]).astype(np.float32)
        array, placed = acquire(4 * contrast[image], affine, axis, tilt)
        noisy = np.hypot(array + rng.normal(0, 6, array.shape), rng.normal(0, 6, array.shape))
        across_last = [*(n for n in range(3) if n != axis), axis]
        arrays[role] = noisy.astype(np.int16).transpose(across_last)
        affines[role] = move @ placed[:, [*across_last, 3]]
    return Scans(arrays), affines


def prepared(folder):
    return to_the_end(preparation.prepare_steps(find_cases(folder)[0]))


def error_mm(origin, move, points):
    """How far, on average, points are from where they were before the head moved."""
    found = origin.placed.affine @ np.linalg.inv(origin.geometry.stored.affine)
    return np.linalg.norm(nib.affines.apply_affine(found @ move, points) - points, axis=1).mean()
