"""A block of voxels and where it lies in the patient."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.errors import PbnnError

# DICOM and ITK count towards left and posterior, NIfTI towards right and anterior.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

# Headers hold positions as float32 or short decimals, so equal grids differ a little.
TOLERANCE_MM = 0.05

# For `ndimage.label`: voxels that share a face, an edge or a corner are of one piece.
TOUCHING = np.ones((3, 3, 3), bool)


@dataclass(frozen=True, eq=False)
class Grid:
    """An array's shape, and the 4 x 4 affine from its indices to RAS millimetres."""

    shape: tuple[int, int, int]
    affine: NDArray[np.float64]

    def __post_init__(self) -> None:
        affine = np.array(self.affine, np.float64)
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise PbnnError(f"A scan needs three axes, but its shape is {tuple(self.shape)}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all():
            raise PbnnError("A scan's position must be a 4 x 4 affine of finite numbers.")
        lengths = np.linalg.norm(affine[:3, :3], axis=0)
        if abs(np.linalg.det(affine[:3, :3])) <= 0.1 * lengths.prod():
            raise PbnnError("A scan's affine is flat: its three axes do not span a volume.")
        affine.flags.writeable = False
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        object.__setattr__(self, "affine", affine)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grid)
            and self.shape == other.shape
            and np.array_equal(self.affine, other.affine)
        )

    def __hash__(self) -> int:
        return hash((self.shape, *self.affine.ravel().tolist()))

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        """The step along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        """One voxel's volume; right for sheared voxels too."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def centre_mm(self) -> NDArray[np.float64]:
        """The middle of the block."""
        return self.to_patient((np.array(self.shape) - 1) / 2)

    def to_patient(self, voxels: ArrayLike) -> NDArray[np.float64]:
        """Turn (..., 3) indices into (..., 3) RAS millimetres."""
        return np.asarray(voxels, np.float64) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def corners_mm(self) -> NDArray[np.float64]:
        """The centres of the eight corner voxels, (8, 3)."""
        return self.to_patient(list(product(*((0, size - 1) for size in self.shape))))

    def matches(self, other: "Grid") -> bool:
        """Whether the same indices mean the same places."""
        return self.shape == other.shape and bool(
            np.abs(self.corners_mm() - other.corners_mm()).max() <= TOLERANCE_MM
        )

    def moved(self, transform: NDArray[np.float64]) -> "Grid":
        """The same block after a 4 x 4 transform of RAS millimetres."""
        return Grid(self.shape, transform @ self.affine)

    def to_json(self) -> dict[str, Any]:
        """The inverse of `from_json`."""
        return {"shape": list(self.shape), "affine": self.affine.tolist()}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Grid":
        """The inverse of `to_json`."""
        return cls(tuple(record["shape"]), record["affine"])


def nonzero_box(array: NDArray[Any], margin: int = 0) -> tuple[slice, slice, slice]:
    """The smallest box round a 3-D array's non-zero voxels; empty slices if there are none."""
    filled = array if array.dtype == bool else array != 0
    plane = np.asarray(filled.any(axis=0))
    lines = filled.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)
    if not lines[0].any():
        return slice(0, 0), slice(0, 0), slice(0, 0)
    first, second, third = (
        slice(max(int(at[0]) - margin, 0), min(int(at[-1]) + 1 + margin, size))
        for at, size in zip(map(np.flatnonzero, lines), array.shape, strict=True)
    )
    return first, second, third
