"""Where on a case's scans a prediction lies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import LPS_TO_RAS, Grid, nonzero_box
from napari_pbnn.data.resampling import resample, same_voxels, turn_like
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError

_LEAST_AGREEMENT = 0.7
_SAME_EXTENT_MM = 10


@dataclass(frozen=True)
class Placing:
    """Finds the grids of one case's files, adding what it assumes to `notes`."""

    case: Case
    notes: dict[str, str]

    def grid_of(self, file: Path, volume: Volume) -> Grid:
        """Where a file with a header lies."""
        grid, stored = volume.grid, self.case.geometry.stored
        if same_voxels(grid, stored):
            return grid
        for origin in self.case.origins.values():
            if origin.geometry.stored.matches(grid):  # A raw scan, which may have been moved.
                return origin.placed
        # What nibabel's users and SimpleITK write when the scan's header is not copied.
        placeholder = any(np.array_equal(grid.affine, each) for each in (np.eye(4), LPS_TO_RAS))
        if grid.shape == stored.shape:
            if placeholder or not volume.oriented:
                return self._borrowed_grid()
            self.notes["imported-header"] = (
                "The prediction has the scans' size but another position in its header, which was "
                "believed. Check that it lies on the anatomy."
            )
        elif placeholder or not volume.oriented:
            extents = (np.ptp(each.corners_mm(), axis=0) for each in (grid, stored))
            if np.abs(np.subtract(*extents)).max() > _SAME_EXTENT_MM:
                raise PbnnError(
                    f"{file.name} has the shape {grid.shape}, the scan {stored.shape}, and its "
                    "header gives no position. Save it with the scan's size and header."
                )
        return grid

    def _borrowed_grid(self) -> Grid:
        self.notes["imported-unplaced"] = (
            "The prediction's file gives no position, so it was laid on the scan as stored. Check "
            "that it lies on the anatomy."
        )
        return self.case.geometry.stored

    def by_shape(
        self, file: Path, samples: list[NDArray], *, from_nnunet: bool
    ) -> tuple[list[NDArray], Grid]:
        """Lay bare arrays on the scan as stored, or reversed, as nnU-Net's (z, y, x) are."""
        shape, stored = samples[0].shape, self.case.geometry.stored.shape
        if shape[::-1] == stored and (from_nnunet or shape != stored):
            return [sample.T for sample in samples], self._borrowed_grid()
        if shape == stored != stored[::-1]:
            return samples, self._borrowed_grid()
        raise PbnnError(
            f"{file.name} has the shape {shape} and the scan {stored}, which does not show how it "
            f"lies. Put its mask, {file.stem}.nii.gz, beside it, or save it as NIfTI."
        )

    def like_mask(
        self, file: Path, samples: list[NDArray], mask_file: Path, volume: Volume
    ) -> tuple[list[NDArray], Grid]:
        """Turn bare arrays until they fit the mask that was saved beside them."""
        grid, mask = self.grid_of(mask_file, volume), volume.array > 0.5
        called = np.mean(samples, axis=0) > 0.5
        layings = [(True, grid), (False, grid), (True, turn_like(grid, np.eye(3))[2])]
        if not any(g.shape == (called.T if flip else called).shape for flip, g in layings):
            layings = [(True, self._cropped(grid))]
        best, least = None, _LEAST_AGREEMENT
        for reverse, laid in layings:
            turned = called.T if reverse else called
            if turned.shape == laid.shape:
                placed = resample(turned, laid, grid)
                sizes = np.count_nonzero(placed) + np.count_nonzero(mask)
                dice = 2 * np.count_nonzero(placed & mask) / sizes if sizes else 1.0
                if dice > least:
                    best, least = ([s.T if reverse else s for s in samples], laid), dice
        if best is None:
            raise PbnnError(
                f"The probabilities in {file.name} do not fit the mask beside them, however they "
                "are turned. Save them as NIfTI, or move them away to use the mask alone."
            )
        return best

    def _cropped(self, grid: Grid) -> Grid:
        """The part of `grid` in which a scan has signal: nnU-Net 1 saves no more than that."""
        signal = np.logical_or.reduce([image != 0 for image in self.case.sequences.values()])
        box = nonzero_box(resample(signal, self.case.geometry.working, grid))
        affine = grid.affine.copy()
        affine[:3, 3] = grid.to_patient([axis.start for axis in box])
        first, second, third = (max(axis.stop - axis.start, 1) for axis in box)
        return Grid((first, second, third), affine)
