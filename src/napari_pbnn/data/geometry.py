"""The map between a file's stored voxels and the working grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.limits import MAX_WORKING_VOXELS
from napari_pbnn.data.resampling import resample, same_voxels, turn_like
from napari_pbnn.errors import PbnnError

# Columns: superior, posterior and left, in RAS.
_WORKING_AXES = np.array([[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]])


@dataclass(frozen=True)
class Geometry:
    """A file's grid, and the 1 mm working grid laid on it.

    Working axes are (slice, row, column) and run superior, posterior and left. They follow the
    file's own axes, so an oblique scan stays in its own plane and is not blurred by a rotation.

    Attributes
    ----------
    stored
        The grid of the FLAIR file, or of another sequence when FLAIR is missing.
    nifti_fields
        That file's position fields, if it is NIfTI. Programs choose differently between qform and
        sform, so only a copy of both puts a result on the input in all of them.
    """

    stored: Grid
    nifti_fields: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if prod(self.shape) > MAX_WORKING_VOXELS:
            size = " x ".join(map(str, self.shape))
            raise PbnnError(
                f"The scan claims to span {size} mm, more than the limit of "
                f"{MAX_WORKING_VOXELS:,} voxels of 1 mm. Check the voxel size in its header, "
                "or crop it to the head."
            )

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> "Geometry":
        """For a working array made in memory; it is stored as BraTS is, at 1 mm in LPS order."""
        slices, rows, columns = shape
        return cls(Grid((columns, rows, slices), np.diag([-1.0, -1.0, 1.0, 1.0])))

    @cached_property
    def working(self) -> Grid:
        """The working grid; it has the stored grid's centre and extent."""
        return _working_grid(self.stored)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(slices, rows, columns) of the working grid."""
        return self.working.shape

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        """The working grid's spacing, which is the models'."""
        return (1.0, 1.0, 1.0)

    @property
    def voxel_ml(self) -> float:
        """The volume of one working voxel."""
        return 0.001

    @property
    def stored_voxel_ml(self) -> float:
        """The volume of one voxel of the file."""
        return self.stored.voxel_ml if self.resampled else self.voxel_ml

    @cached_property
    def resampled(self) -> bool:
        """Whether working voxels are interpolated, and not just the file's in another order."""
        return not same_voxels(self.stored, self.working)

    def to_stored(self, array: NDArray[Any]) -> NDArray[Any]:
        """Carry a working array onto the file's grid: floats linearly, other types exactly."""
        if array.shape != self.shape:
            raise PbnnError(f"An array of shape {array.shape} is not on the grid {self.shape}.")
        return resample(array, self.working, self.stored)

    def to_working(self, array: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `to_stored`."""
        if array.shape != self.stored.shape:
            raise PbnnError(
                f"An array of shape {array.shape} is not on the file's grid {self.stored.shape}."
            )
        return resample(array, self.stored, self.working)

    def to_patient(self, voxels: ArrayLike) -> NDArray[np.float64]:
        """Turn (..., 3) working indices into millimetres towards right, anterior and superior."""
        return self.working.to_patient(voxels)

    def to_json(self) -> dict[str, Any]:
        """The inverse of `from_json`."""
        return {"stored": self.stored.to_json(), "nifti_fields": dict(self.nifti_fields)}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Geometry":
        """The inverse of `to_json`."""
        return cls(Grid.from_json(record["stored"]), record["nifti_fields"])


@lru_cache(maxsize=16)  # The files of a case, and often of a cohort, share a grid.
def _working_grid(stored: Grid) -> Grid:
    turned = turn_like(stored, _WORKING_AXES)[2]
    left, _, right = np.linalg.svd(turned.affine[:3, :3] / turned.spacing_mm)
    axes = left @ right  # the nearest rotation: this removes shear

    def centred(size: ArrayLike) -> Grid:
        slices, rows, columns = (int(n) for n in np.asarray(size))
        affine = np.eye(4)
        affine[:3, :3] = axes
        affine[:3, 3] = turned.centre_mm - axes @ (np.asarray(size) - 1) / 2
        return Grid((slices, rows, columns), affine)

    # A header that is 1 mm but for rounding or a trace of shear is not worth a resampling.
    if np.abs(centred(turned.shape).corners_mm() - turned.corners_mm()).max() < 0.25:
        return turned
    extent_mm = np.abs(axes.T @ turned.affine[:3, :3]) @ turned.shape
    return centred(np.maximum(np.floor(extent_mm + 0.501), 1))
