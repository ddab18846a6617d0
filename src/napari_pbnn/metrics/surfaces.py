"""Distances between the surfaces of masks on the 1 mm working grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_pbnn.data.grid import nonzero_box

TOLERANCE_MM = 2.0
NEAR_MM = 10

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class SurfaceDistances:
    """From each surface voxel of one mask to the nearest of the other's, and back, in mm."""

    there: NDArray[np.float64]
    back: NDArray[np.float64]

    @classmethod
    def between(cls, first: Mask, second: Mask) -> "SurfaceDistances | None":
        """Measure two masks, or give None if either is empty."""
        one, other = _surface_points(first), _surface_points(second)
        if not (len(one) and len(other)):
            return None
        return cls(_nearest(one, other), _nearest(other, one))

    @property
    def hd95_mm(self) -> float:
        """The 95th percentile of both directions' distances together, as BraTS takes it."""
        return float(np.percentile(np.concatenate([self.there, self.back]), 95))

    @property
    def directed_hd95_mm(self) -> float:
        """The larger of the two directions' 95th percentiles, as MONAI takes it."""
        return max(float(np.percentile(each, 95)) for each in (self.there, self.back))

    @property
    def surface_dice(self) -> float:
        """The share of both surfaces' voxels that lie within `TOLERANCE_MM` of the other."""
        return float(np.mean(np.concatenate([self.there, self.back]) <= TOLERANCE_MM))

    def nsd(self, tolerance_mm: float) -> float:
        """BraTS's normalised surface distance: the mean of the two surfaces' shares in reach."""
        return float(np.mean([np.mean(each <= tolerance_mm) for each in (self.there, self.back)]))


def near_boundary(mask: Mask, within_mm: int = NEAR_MM) -> Mask:
    """Voxels, inside the mask or out, that lie within a distance of one of its surface voxels."""
    near, box = np.zeros(mask.shape, bool), nonzero_box(mask, margin=within_mm)
    # Squared distances, one axis after another and only as far as they matter, which is several
    # times quicker than a full distance transform.
    squares = ~_surface(mask[box]) * np.uint16(within_mm**2 + 1)
    for _ in range(3):
        before = np.ascontiguousarray(squares.transpose(1, 2, 0))
        squares = before.copy()
        for step in range(1, within_mm + 1):
            np.minimum(squares[step:], before[:-step] + step**2, out=squares[step:])
            np.minimum(squares[:-step], before[step:] + step**2, out=squares[:-step])
    near[box] = squares <= within_mm**2
    return near


def _surface(mask: Mask) -> Mask:
    """The mask's voxels that share a face with one outside it."""
    padded, inner = np.pad(mask, 1), mask.copy()
    for axis in range(3):
        for side in (slice(None, -2), slice(2, None)):
            inner &= padded[tuple(side if n == axis else slice(1, -1) for n in range(3))]
    return mask & ~inner


def _surface_points(mask: Mask) -> NDArray[np.intp]:
    box = nonzero_box(mask)
    return np.argwhere(_surface(mask[box])) + np.array([axis.start for axis in box])


def _nearest(start: NDArray[np.intp], to: NDArray[np.intp]) -> NDArray[np.float64]:
    return KDTree(to, balanced_tree=False).query(start)[0]
