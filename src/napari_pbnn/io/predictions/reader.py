"""From a prediction's file to the probability of each region on a case's working grid."""

import zipfile
import zlib
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.limits import MAX_FILE_VOXELS
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.data.resampling import resample, same_voxels, turn_like
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import dataset_json, mask_checks
from napari_pbnn.io.file_names import SUFFIXES
from napari_pbnn.io.formats import count_channels, read_scans
from napari_pbnn.io.label_names import LabelNames
from napari_pbnn.io.options import AUTO
from napari_pbnn.io.predictions.files import is_array
from napari_pbnn.io.predictions.values import Sample, Values
from napari_pbnn.io.scan import Scan

_NNUNET_KEY = "probabilities"
_SPECK_ML = 0.2
_LEAST_AGREEMENT = 0.7
_SAME_EXTENT_MM = 10


class PredictionReader:
    """Reads the files of one case.

    Parameters
    ----------
    root
        The folder of predictions; a ``dataset.json`` in it may say which labels are tumour.
    of_tumour
        Whether the files are meant to outline a tumour. Only then can they be seen to be flipped.

    Attributes
    ----------
    notes
        By warning code, what had to be assumed. They name no file.
    only_masks
        Whether every file so far held labels and no probabilities.
    """

    def __init__(self, case: Case, root: Path, *, of_tumour: bool = True) -> None:
        self.case, self.root, self._of_tumour = case, root, of_tumour
        self.notes: dict[str, str] = {}
        self.only_masks = True

    def read(self, file: Path) -> Iterator[dict[str, NDArray[np.float32]]]:
        """Each sample in a file: by region, (slice, row, column) probabilities."""
        if is_array(file):
            array, from_nnunet = _load(file)
            samples = self._samples(file, list(array) if array.ndim == 4 else [array])
            reverse, grid = self._lay_array(file, samples, from_nnunet)
        else:
            volumes = _volumes(file)
            reverse, grid = False, self._grid_of(file, volumes[0])
            samples = self._samples(file, [each.array for each in volumes], volumes[0].segments)
        for sample in samples:
            placed = {
                region: resample(each.T if reverse else each, grid, self.case.geometry.working)
                for region, each in sample.items()
            }
            called_ml = np.count_nonzero(sample[WHOLE] > 0.5) * grid.voxel_ml
            self._check_position(file, grid, placed[WHOLE] > 0.5, called_ml)
            yield {region: each.astype(np.float32, copy=False) for region, each in placed.items()}

    def _samples(
        self, file: Path, channels: list[NDArray], segments: LabelNames | None = None
    ) -> list[Sample]:
        names = segments or dataset_json.label_names(*_descriptions_of(file, self.root))
        values = Values(file, self.case, names, bool(segments), self.notes)
        samples = values.samples(channels)
        self.only_masks &= values.only_masks
        return samples

    def _check_position(
        self, file: Path, grid: Grid, called: NDArray[np.bool_], called_ml: float
    ) -> None:
        if self._of_tumour and (
            cause := mask_checks.shifted(called, grid, self.case)
            or mask_checks.turned(called, self.case)
        ):
            raise PbnnError(f"{file.name} cannot be used. {cause}")
        inside_ml = np.count_nonzero(called[self.case.brain]) * self.case.geometry.voxel_ml
        if called_ml - inside_ml > max(mask_checks.MOSTLY_OUTSIDE * called_ml, _SPECK_ML):
            raise PbnnError(
                f"Most of {file.name} lies outside the brain of {self.case.name}. Check that "
                "it is of this case, and was saved with the scan's header."
            )

    def _grid_of(self, file: Path, volume: Volume) -> Grid:
        """Where a file with a header lies."""
        grid, stored = volume.grid, self.case.geometry.stored
        if same_voxels(grid, stored):
            return grid
        for origin in self.case.origins.values():
            if origin.geometry.stored.matches(grid):  # A raw scan, which may have been moved.
                return origin.placed
        if cause := mask_checks.permuted_axes(volume, self.case):
            raise PbnnError(f"{file.name} cannot be used. {cause}")
        if mask_checks.lacks_position(volume):
            if grid.shape == stored.shape:
                return self._scans_grid()
            own, wanted = (np.ptp(each.corners_mm(), axis=0) for each in (grid, stored))
            if np.abs(own - wanted).max() > _SAME_EXTENT_MM:
                raise PbnnError(
                    f"{file.name} has the shape {grid.shape}, the scan {stored.shape}, and its "
                    "header gives no position. Save it with the scan's size and header."
                )
        elif grid.shape == stored.shape:
            self.notes["imported-header"] = (
                "The prediction has the scans' size but another position in its header, which was "
                "believed. Check that it lies on the anatomy."
            )
        return grid

    def _scans_grid(self) -> Grid:
        self.notes["imported-unplaced"] = (
            "The prediction's file gives no position, so it was laid on the scan as stored. Check "
            "that it lies on the anatomy."
        )
        return self.case.geometry.stored

    def _lay_array(self, file: Path, samples: list[Sample], from_nnunet: bool) -> tuple[bool, Grid]:
        """Whether to reverse a bare array's axes, as nnU-Net's (z, y, x) need, and its grid then.

        nnU-Net keeps an array's position in a pickle, which is never opened.
        """
        called = np.mean([sample[WHOLE] for sample in samples], axis=0) > 0.5
        if mask_file := _mask_beside(file):
            return self._lay_like_mask(file, called, mask_file)
        stored = self.case.geometry.stored.shape
        if called.shape[::-1] == stored and (from_nnunet or called.shape != stored):
            return True, self._scans_grid()
        if called.shape == stored != stored[::-1]:
            return False, self._scans_grid()
        raise PbnnError(
            f"{file.name} has the shape {called.shape} and the scan {stored}, which does not show "
            f"how it lies. Put its mask, {file.stem}.nii.gz, beside it, or save it as NIfTI."
        )

    def _lay_like_mask(
        self, file: Path, called: NDArray[np.bool_], mask_file: Path
    ) -> tuple[bool, Grid]:
        """Turn a bare array until it fits the mask that was saved beside it."""
        volume = _volumes(mask_file)[0]
        grid = self._grid_of(mask_file, volume)
        mask = self._samples(mask_file, [volume.array], volume.segments)[0][WHOLE] > 0.5
        best, least = None, _LEAST_AGREEMENT
        for reverse, laid in ((True, grid), (False, grid), (True, turn_like(grid, np.eye(3))[2])):
            if (turned := called.T if reverse else called).shape == laid.shape:
                placed = resample(turned, laid, grid)
                sizes = np.count_nonzero(placed) + np.count_nonzero(mask)
                dice = 2 * np.count_nonzero(placed & mask) / sizes if sizes else 1.0
                if dice > least:
                    best, least = (reverse, laid), dice
        if best is None:
            raise PbnnError(
                f"The probabilities in {file.name} do not fit the mask beside them, however they "
                "are turned. Save them as NIfTI, or move them away to use the mask alone."
            )
        return best


def read_area(file: Path, case: Case) -> tuple[NDArray[np.bool_], list[str]]:
    """Read a mask of any area of interest onto the working grid, with what had to be assumed."""
    scans = case.without_truth().changed(label_choice=AUTO)
    reader = PredictionReader(scans, file.absolute().parent, of_tumour=False)
    mask = next(reader.read(file.absolute()))[WHOLE] > 0.5
    return mask, [note.replace("prediction", "region") for note in reader.notes.values()]


def companions(file: Path, root: Path) -> list[Path]:
    """The other files that decide how a prediction's file is read."""
    mask = _mask_beside(file) if is_array(file) else None
    return [each for each in (*_descriptions_of(file, root), mask) if each]


def _descriptions_of(file: Path, root: Path) -> tuple[Path | None, Path | None]:
    """The file's own description, and the nearest ``dataset.json`` within `root`."""
    folders = file.parents[: len(file.relative_to(root).parts)]
    shared = filter(Path.is_file, (each / dataset_json.FILE_NAME for each in folders))
    return dataset_json.description_beside(file), next(shared, None)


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
                known = [_NNUNET_KEY] if _NNUNET_KEY in names else names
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
    return array.astype(np.float32, copy=False), key == _NNUNET_KEY
