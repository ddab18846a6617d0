"""One image as its file holds it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.limits import MAX_CHANNELS, MAX_FILE_VOXELS, SPACING_MM
from napari_pbnn.data.origin import Origin, SeriesReference
from napari_pbnn.errors import PbnnError

_BEST_DEFLATE_RATIO = 1032
_MOST_LEADING = 8  # A longer first axis may be the slices of a time series.


@dataclass(frozen=True, eq=False)
class Volume:
    """Stored voxels, scaled as the header says and otherwise untouched.

    Attributes
    ----------
    oriented
        Whether the header gives a position. If not, `geometry` assumes LPS order.
    forms_disagree
        Whether a NIfTI header's qform and sform contradict each other.
    segments
        The labels of each named segment, if the file is a drawing that names them.
    file
        Where it was read from, unless it is a DICOM series.
    channels_first
        Whether its file had the volumes on the first axis, which the header does not describe.
    """

    array: NDArray[np.float32]
    geometry: Geometry
    label: str = ""
    oriented: bool = True
    forms_disagree: bool = False
    series: SeriesReference | None = None
    segments: Mapping[str, Collection[int]] = field(default_factory=dict)
    file: Path | None = None
    slice_numbers: tuple[int, ...] = ()
    channels_first: bool = False

    @property
    def grid(self) -> Grid:
        """Where the stored voxels lie."""
        return self.geometry.stored

    def origin(self, placed: Grid) -> Origin:
        """What a case keeps of this scan, which lies at `placed` in it."""
        return Origin(self.label, self.geometry, placed, self.series, self.slice_numbers)


def channels_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A stored shape with its channels last, although networks put them first."""
    first = len(shape) == 4 and shape[0] <= _MOST_LEADING and min(shape[1:]) > MAX_CHANNELS
    return (*shape[1:], shape[0]) if first else shape


def check_shape(label: str, shape: tuple[int, ...]) -> None:
    """Refuse a header's shape, three axes and then any channels, before memory is spent on it."""
    size = " x ".join(map(str, shape))
    if prod(shape) > MAX_FILE_VOXELS:
        raise PbnnError(
            f"{label} claims {size} voxels, more than the limit of {MAX_FILE_VOXELS:,}. "
            "Its header is probably damaged: export it again."
        )
    if channels_last(shape) != shape:
        raise PbnnError(
            f"{label} has {size} voxels: its channels come first, and its header does not say "
            "where the other axes lie. Save it with the channels last, or as one file each."
        )
    if len(shape) < 3 or min(shape[:3]) < 2 or min(shape) < 1:
        raise PbnnError(
            f"{label} has {size} voxels, which is no 3-D scan. Export the whole series."
        )
    if prod(shape[3:]) > MAX_CHANNELS:
        raise PbnnError(
            f"{label} holds {prod(shape[3:])} volumes, more than the limit of {MAX_CHANNELS}. "
            "Give the anatomical scans, not a time or diffusion series."
        )


def check_length(file: Path, claimed_bytes: int, deflated: bool) -> None:
    """Refuse a file that is too short for what its header claims."""
    if file.stat().st_size * (_BEST_DEFLATE_RATIO if deflated else 1) < claimed_bytes:
        raise PbnnError(
            f"{file.name} is truncated: its header promises {claimed_bytes:,} bytes, and it has "
            f"{file.stat().st_size:,}. Copy or export it again."
        )


def checked_grid(label: str, shape: tuple[int, ...], affine: NDArray[np.float64]) -> Grid:
    """Make a header's grid, if its voxels could be those of a head scan."""
    try:
        grid = Grid((shape[0], shape[1], shape[2]), affine)
        Geometry(grid)
    except PbnnError as error:
        raise PbnnError(f"{label}: {error}") from error
    low, high = SPACING_MM
    if grid.spacing_mm.min() < low or grid.spacing_mm.max() > high:
        size = " x ".join(f"{step:g}" for step in grid.spacing_mm)
        raise PbnnError(
            f"{label} claims voxels of {size} mm, outside the limits of {low:g} to {high:g} mm. "
            "Correct the voxel size or its unit in the header."
        )
    return grid
