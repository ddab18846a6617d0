"""What a slice is called: by the scanner's own number, and by its position."""

from collections.abc import Sequence

import numpy as np

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import LPS_TO_RAS, Grid
from napari_pbnn.plotting.planes import PLANES

_PARALLEL = 0.9  # The least cosine between the normals of slices that count as one plane.


def position(grid: Grid, axis: int, index: float) -> str:
    """Where the middle of a working slice lies in DICOM's frame, such as "z 41.0 mm".

    It names no side, since a header's origin can be anywhere.
    """
    middle = (np.array(grid.shape) - 1) / 2
    middle[axis] = index
    mm = float(LPS_TO_RAS[:3, :3].dot(grid.to_patient(middle))[2 - axis])
    return f"{'zyx'[axis]} {mm:z.1f} mm"


def describe_slice(case: Case, axis: int, voxel: Sequence[float], sequence: str = "flair") -> str:
    """Name the slice across `axis` through a working voxel: "axial image 23 of 30, z 41.0 mm".

    The number is that of `sequence`'s own series or file, or else of T1ce's, as for a subtraction.
    A plane in which that was not acquired is a reformat, and has no number.
    """
    grid, name = case.geometry.working, PLANES[axis]
    if origin := case.origins.get(sequence) or case.origins.get("t1ce"):
        normal = np.linalg.inv(origin.placed.affine)[origin.slice_axis, :3]
        if abs(normal @ grid.affine[:3, axis]) < _PARALLEL * np.linalg.norm(normal):
            name += " reformat"
        elif found := origin.slice_at(grid.to_patient(voxel)):
            number, count = found
            name += f" image {number}" + f" of {count}" * (number <= count)
    return f"{name}, {position(grid, axis, voxel[axis])}"
