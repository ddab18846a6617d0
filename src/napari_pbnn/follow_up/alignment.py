"""Laying an earlier study on a later one, and checking that both show the same brain.

The registration is rigid, and volumes are measured before it. Two studies are refused if the folds
of their brains correlate by less than 0.4.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import Grid, nonzero_box
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError

if TYPE_CHECKING:  # SimpleITK is loaded only to register, and not with every window.
    from napari_pbnn.preprocess.registration import Head, Matrix

LEAST_SIMILARITY = 0.4
"""Of two studies of one brain. docs/quality.md gives the figures that it lies between."""

_SEQUENCES = ("t1", "t2", "t1ce", "flair")  # By how well they show the folds of the cortex.
_BLOCK = 14  # Voxels of a `Head`, which makes 21 mm.
_NODS = (-25.0, 25.0)  # degrees


@dataclass(frozen=True, eq=False)
class Alignment:
    """A rigid registration. It bends nothing, so it cannot hide growth.

    Attributes
    ----------
    transform
        4 x 4, from the earlier study's RAS millimetres to the later one's.
    earlier, later
        The two working grids, both in the later study's millimetres.
    similarity
        The median correlation of their fine anatomy, up to 1.
    """

    transform: "Matrix"
    earlier: Grid
    later: Grid
    similarity: float

    def carry(self, array: NDArray[Any], only: int | None = None) -> NDArray[Any]:
        """An array of the earlier study on the later one's working grid, or `only` one slice."""
        carried, box = np.zeros(self.later.shape, array.dtype), nonzero_box(array, margin=2)
        if array[box].size:  # Only the part that is filled is worth resampling.
            source = _part(self.earlier, box)
            corners = _to_voxels(self.later, source.corners_mm())
            low = np.maximum(np.floor(corners.min(axis=0)), 0).astype(int)
            high = np.minimum(np.ceil(corners.max(axis=0)) + 1, self.later.shape).astype(int)
            if only is not None:
                low[0], high[0] = max(low[0], only), min(high[0], only + 1)
            if (low < high).all():
                target = tuple(map(slice, low, high))
                carried[target] = resample(array[box], source, _part(self.later, target))
        return carried

    def carry_point(self, voxel: Any, *, back: bool = False) -> NDArray[np.float64]:
        """(..., 3) working indices of the earlier study as those of the later one, or `back`."""
        source, target = (self.later, self.earlier) if back else (self.earlier, self.later)
        return _to_voxels(target, source.to_patient(voxel))


_known: dict[tuple, Alignment] = {}  # Each is a few numbers, and serves after every correction.


def align(before: Case, after: Case) -> Alignment:
    """Register two studies, in a few seconds and always to the same answer.

    Raises
    ------
    PbnnError
        If their anatomy differs, as that of two patients does.
    """
    for case in (before, after):
        if not case.has_images:
            raise PbnnError(
                f"The scans of {case.name} were not found, and studies are registered by their "
                "images. Say where they are with --scans."
            )
    key = tuple((case.fingerprint, case.geometry.working) for case in (before, after))
    alignment = _known[key] = _known.get(key) or register(before, after)
    if alignment.similarity < LEAST_SIMILARITY:
        raise PbnnError(
            f"{before.name} and {after.name} seem to be two different patients: after registration "
            f"their anatomy has a similarity of {alignment.similarity:.2f}, where one patient's "
            f"has at least {LEAST_SIMILARITY}. If they are one patient, check with `napari-pbnn "
            "check` that both are skull-stripped, and look whether one is mirrored."
        )
    return alignment


def register(before: Case, after: Case) -> Alignment:
    """The best registration that was found, however poor."""
    from napari_pbnn.preprocess.registration import Head, refine, register_roughly

    name = next(name for name in _SEQUENCES if name not in before.missing + after.missing)
    moving, fixed = (Head.of(*_cropped(case, name)) for case in (before, after))
    best = register_roughly(moving, fixed)
    similarity = _similarity(moving, fixed, best)
    # Heads differ most in how far they nod, and a start that is far off can end in a false fit.
    for degrees in _NODS:
        if similarity < LEAST_SIMILARITY:
            start = np.eye(4)
            start[:3, :3] = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
            start[:3, 3] = fixed.centre_mm - start[:3, :3] @ moving.centre_mm
            other = register_roughly(Head(moving.image, moving.grid.moved(start)), fixed) @ start
            if (found := _similarity(moving, fixed, other)) > similarity:
                best, similarity = other, found
    best = refine(moving, fixed, best, fixed.image != 0)
    earlier = before.geometry.working.moved(best)
    return Alignment(best, earlier, after.geometry.working, _similarity(moving, fixed, best))


def _cropped(case: Case, sequence: str) -> tuple[NDArray[np.float32], Grid]:
    box = nonzero_box(case.brain, margin=6)
    return case.sequences[sequence][box], _part(case.geometry.working, box)


def _similarity(moving: "Head", fixed: "Head", transform: "Matrix") -> float:
    """The median, over blocks within both brains, of the correlation of detail finer than 1 cm.

    Any two brains match in outline and ventricles, but not in their folds. The median ignores
    the blocks that a tumour or an operation has changed.
    """
    images = resample(moving.image, moving.grid.moved(transform), fixed.grid), fixed.image
    # Every stripped brain fades alike over its outer 6 mm.
    inside = ndimage.minimum_filter((images[0] != 0) & (images[1] != 0), 9, mode="nearest")

    def block_sums(array: NDArray[Any]) -> NDArray[np.float64]:
        array = np.where(inside, array, 0).astype(np.float64)
        for axis in range(3):
            array = np.add.reduceat(array, np.arange(0, array.shape[axis], _BLOCK), axis)
        return array

    def detail(image: NDArray[np.float32]) -> NDArray[np.float32]:
        weight = ndimage.uniform_filter(inside.astype(np.float32), 5)
        image = ndimage.gaussian_filter(image, 0.8)
        return image - ndimage.uniform_filter(image * inside, 5) / np.maximum(weight, 1e-6)

    one, other = map(detail, images)
    filled = block_sums(inside)
    power = np.sqrt(block_sums(one**2) * block_sums(other**2))
    judged = (filled >= filled.max() / 4) & (power > 0)
    return float(np.median(block_sums(one * other)[judged] / power[judged])) if judged.any() else 0


def _part(grid: Grid, box: tuple[slice, ...]) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_patient([each.start for each in box])
    slices, rows, columns = (each.stop - each.start for each in box)
    return Grid((slices, rows, columns), affine)


def _to_voxels(grid: Grid, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    return (points_mm - grid.affine[:3, 3]) @ np.linalg.inv(grid.affine[:3, :3]).T
