"""From a prediction's file to the chance of whole tumour on a case's working grid."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.cases import description
from napari_pbnn.cases.case import Case
from napari_pbnn.cases.formats import count_channels, read_scans
from napari_pbnn.cases.grid import LPS_TO_RAS, Grid, nonzero_box
from napari_pbnn.cases.limits import MAX_FILE_VOXELS
from napari_pbnn.cases.names import SUFFIXES
from napari_pbnn.cases.predictions.matching import holds_samples, is_array
from napari_pbnn.cases.resampling import resample, same_voxels, turn_like
from napari_pbnn.cases.scan import Scan
from napari_pbnn.cases.volume import Volume
from napari_pbnn.errors import PbnnError

Map = NDArray[np.float32]

_NNUNET_KEYS = ("probabilities", "softmax")  # versions 2 and 1
_MOST_LABELS = 32
_ROUNDING = 0.02
_REGIONS = 3  # whole tumour, core and enhancing tumour, in whichever order
_LEAST_FILLED = 0.15  # More than any tumour fills, so one class is the background.
_LEAST_SUMMING = 0.9  # Resampling blends the edge of a crop with the zeros beyond it.
_LEAST_AGREEMENT = 0.7
_SAME_EXTENT_MM = 10
_MOST_OUTSIDE, _SPECK_ML = 0.5, 0.2


@dataclass
class PredictionReader:
    """Reads the files of one case.

    Attributes
    ----------
    root
        The folder of predictions; a ``dataset.json`` in it may say which labels are tumour.
    only_masks
        Whether every file so far held labels and no probabilities.
    notes
        By warning code, what had to be assumed. They name no file.
    """

    case: Case
    root: Path
    only_masks: bool = True
    notes: dict[str, str] = field(default_factory=dict)

    def read(self, file: Path) -> Iterator[Map]:
        """Each sample in a file, which is usually one, as (slice, row, column) from 0 to 1."""
        if is_array(file):
            samples, grid = self._from_array(file)
        else:
            volumes = _volumes(file)
            samples = self._chances(file, [volume.array for volume in volumes])
            grid = self._grid_of(file, volumes[0])
        for sample in samples:
            placed = resample(sample, grid, self.case.geometry.working)
            called_ml = np.count_nonzero(sample > 0.5) * grid.voxel_ml
            inside_ml = (
                np.count_nonzero(placed[self.case.brain] > 0.5) * self.case.geometry.voxel_ml
            )
            if called_ml - inside_ml > max(_MOST_OUTSIDE * called_ml, _SPECK_ML):
                raise PbnnError(
                    f"Most of {file.name} lies outside the brain of {self.case.name}. Check that "
                    "it is of this case, and was saved with the scan's header."
                )
            yield placed.astype(np.float32, copy=False)

    # What the values mean

    def _chances(self, file: Path, channels: list[NDArray]) -> list[NDArray]:
        if not all(np.isfinite(channel).all() for channel in channels):
            raise PbnnError(f"{file.name} holds NaN or infinite values. Predict that case again.")
        tumour = self._tumour_labels(file)
        if len(channels) == 1 or holds_samples(file):
            return [self._chance(file, channel, tumour) for channel in channels]
        maps = [self._chance(file, channel, None) for channel in channels]
        total = sum(each.astype(np.float32, copy=False) for each in maps)
        filled = np.asarray(total > 0)  # Early nnU-Net 2 leaves all classes at 0 outside its crop.
        summing = np.abs(total - 1) < _ROUNDING
        if filled.mean() > _LEAST_FILLED and summing[filled].mean() > _LEAST_SUMMING:
            if np.argmax([each.mean() for each in maps]):
                raise PbnnError(
                    f"The first class in {file.name} is not its largest. Put the background first."
                )
            if not tumour or max(tumour) >= len(maps):  # Labels 1, 2 and 4 number no channels.
                tumour = tuple(range(1, len(maps)))
            chance = sum(each for label, each in enumerate(maps) if label in tumour)
            return [np.clip(chance, 0, 1).astype(np.float32)]
        if len(maps) != _REGIONS:
            raise PbnnError(
                f"{file.name} holds {len(maps)} volumes that are neither classes, which sum to 1, "
                "nor three tumour regions. If they are samples, end its name with _samples."
            )
        self.notes["imported-regions"] = (
            "The prediction's three volumes were read as tumour regions, whose union is the whole "
            "tumour. If they are samples, end the file's name with _samples."
        )
        return [np.maximum.reduce(maps)]

    def _chance(self, file: Path, values: NDArray, tumour: tuple[int, ...] | None) -> NDArray:
        """A boolean mask for labels, and float32 for probabilities."""
        levels = np.unique(values[values != 0]).astype(np.float64)
        low, high = levels.min(initial=0), levels.max(initial=0)
        whole = bool((np.abs(levels - np.rint(levels)) <= _ROUNDING * levels).all())
        if whole and low >= 0 and levels.size <= _MOST_LABELS:
            present = set(np.rint(levels).astype(int).tolist())
            if tumour and present != {255}:
                if left := sorted(present.difference(tumour, [0])):
                    self.notes["imported-left-out"] = (
                        f"Some of the prediction's labels ({', '.join(map(str, left))}) are not "
                        "counted, since the dataset.json beside it does not list them as tumour."
                    )
                return np.isin(np.rint(values), tumour)
            if len(present) > 1 and ({3, 4} <= present or max(present) > 4):
                self.notes["imported-labels"] = (
                    f"All the prediction's labels ({', '.join(map(str, sorted(present)))}) are "
                    "counted as tumour. A dataset.json beside it can say otherwise."
                )
            return values != 0
        self.only_masks = False
        top = high if whole and high in (100, 255) else 1
        if low < -_ROUNDING or high > top + _ROUNDING:
            raise PbnnError(
                f"{file.name} holds values from {low:.3g} to {high:.3g}, which are neither labels "
                "nor probabilities. If they are logits, save their sigmoid or softmax."
            )
        return np.clip(values.astype(np.float32) / np.float32(top), 0, 1)

    def _tumour_labels(self, file: Path) -> tuple[int, ...] | None:
        described = _description_of(file, self.root)
        return description.tumour_labels(described) if described else None

    # Where they lie

    def _grid_of(self, file: Path, volume: Volume) -> Grid:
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

    def _from_array(self, file: Path) -> tuple[list[NDArray], Grid]:
        """nnU-Net stores (class, z, y, x), and its position in a pickle, which is never opened.

        The mask that it writes beside the array has a header, and shows how the array lies.
        """
        array, from_nnunet = _load(file)
        samples = self._chances(file, list(array) if array.ndim == 4 else [array])
        if mask_file := _mask_beside(file):
            return self._like_mask(file, samples, mask_file)
        shape, stored = samples[0].shape, self.case.geometry.stored.shape
        if shape[::-1] == stored and (from_nnunet or shape != stored):
            return [sample.T for sample in samples], self._borrowed_grid()
        if shape == stored != stored[::-1]:
            return samples, self._borrowed_grid()
        raise PbnnError(
            f"{file.name} has the shape {shape} and the scan {stored}, which does not show how it "
            f"lies. Put its mask, {file.stem}.nii.gz, beside it, or save it as NIfTI."
        )

    def _like_mask(
        self, file: Path, samples: list[NDArray], mask_file: Path
    ) -> tuple[list[NDArray], Grid]:
        volume = _volumes(mask_file)[0]
        grid, mask = self._grid_of(mask_file, volume), volume.array > 0.5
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


def companions(file: Path, root: Path) -> list[Path]:
    """The other files that decide how a prediction's file is read."""
    found = _description_of(file, root), _mask_beside(file) if is_array(file) else None
    return [each for each in found if each]


def _description_of(file: Path, root: Path) -> Path | None:
    folders = file.parents[: len(file.relative_to(root).parts)]
    return next(filter(Path.is_file, (each / description.FILE_NAME for each in folders)), None)


def _mask_beside(file: Path) -> Path | None:
    return next(filter(Path.is_file, (file.with_name(file.stem + end) for end in SUFFIXES)), None)


def _volumes(file: Path) -> list[Volume]:
    scans = {str(channel): Scan.of_file(file, channel) for channel in range(count_channels(file))}
    return list(read_scans(scans or {"": Scan.of_file(file)}).values())


def _load(file: Path) -> tuple[NDArray, bool]:
    """A file's array, and whether nnU-Net wrote it."""
    try:
        key = ""
        if file.suffix.lower() == ".npy":
            array = np.array(np.load(file, mmap_mode="r", allow_pickle=False))
        else:
            with zipfile.ZipFile(file) as archive:
                names = [name.removesuffix(".npy") for name in archive.namelist()]
                known = [name for name in _NNUNET_KEYS if name in names] or names
                if len(known) != 1:
                    raise PbnnError(
                        f"{file.name} holds {len(names)} arrays. Name the prediction among them "
                        "'probabilities'."
                    )
                with archive.open(f"{(key := known[0])}.npy") as stream:
                    array = np.lib.format.read_array(stream, allow_pickle=False)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise PbnnError(
            f"{file.name} is damaged, cut short, or no array of numbers. Save it again."
        ) from error
    sized = array.ndim in (3, 4) and 0 < prod(array.shape) <= MAX_FILE_VOXELS
    if not sized or array.dtype.kind not in "biuf":
        raise PbnnError(
            f"{file.name} holds {array.dtype} in the shape {array.shape}. A prediction is a volume "
            "of numbers, or one for each class."
        )
    return array.astype(np.float32, copy=False), key in _NNUNET_KEYS
