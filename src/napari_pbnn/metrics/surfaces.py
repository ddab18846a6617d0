"""Distances between the surfaces of masks on the 1 mm working grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from napari_pbnn.data.grid import nonzero_box

TOLERANCE_MM = 2.0
NEAR_MM = 10


@dataclass(frozen=True)
class SurfaceScores:
    """HD95, and the share of both surfaces' voxels that lie within `TOLERANCE_MM` of the other."""

    hd95_mm: float
    surface_dice: float


def surface_scores(prediction: NDArray[np.bool_], truth: NDArray[np.bool_]) -> SurfaceScores:
    """HD95 is the larger of the two directions' 95th percentiles.

    Where only one mask is empty it is the grid's diagonal: leaving such a case out of a mean would
    reward a total miss.
    """
    first, second = (_surface_points(mask) for mask in (prediction, truth))
    if not (len(first) or len(second)):
        return SurfaceScores(0.0, 1.0)
    if not (len(first) and len(second)):
        return SurfaceScores(float(np.linalg.norm(truth.shape)), 0.0)
    distances = [KDTree(to).query(start)[0] for start, to in ((first, second), (second, first))]
    return SurfaceScores(
        hd95_mm=max(float(np.percentile(each, 95)) for each in distances),
        surface_dice=float(np.mean(np.concatenate(distances) <= TOLERANCE_MM)),
    )


def near_boundary(mask: NDArray[np.bool_], within_mm: int = NEAR_MM) -> NDArray[np.bool_]:
    """Voxels, inside the mask or out, that lie within a distance of one of its surface voxels."""
    near = np.zeros(mask.shape, bool)
    if mask.any():
        box = nonzero_box(mask, margin=within_mm)
        near[box] = ndimage.distance_transform_edt(~_surface(mask[box])) <= within_mm
    return near


def _surface(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The mask's voxels that share a face with one outside it."""
    return mask & ~ndimage.binary_erosion(mask)


def _surface_points(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    box = nonzero_box(mask)
    return np.argwhere(_surface(mask[box])) + np.array([axis.start for axis in box])
