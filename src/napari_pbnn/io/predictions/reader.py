"""From a prediction's file to the chance of whole tumour on a case's working grid."""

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
from napari_pbnn.data.resampling import resample
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import dataset_json
from napari_pbnn.io.file_names import SUFFIXES
from napari_pbnn.io.formats import count_channels, read_scans
from napari_pbnn.io.predictions.files import is_array
from napari_pbnn.io.predictions.placement import Placing
from napari_pbnn.io.predictions.values import Values
from napari_pbnn.io.scan import Scan

Map = NDArray[np.float32]

_NNUNET_KEYS = ("probabilities", "softmax")  # versions 2 and 1
_MOST_OUTSIDE, _SPECK_ML = 0.5, 0.2


class PredictionReader:
    """Reads the files of one case.

    Parameters
    ----------
    root
        The folder of predictions; a ``dataset.json`` in it may say which labels are tumour.

    Attributes
    ----------
    notes
        By warning code, what had to be assumed. They name no file.
    """

    def __init__(self, case: Case, root: Path) -> None:
        self.case, self.root = case, root
        self.notes: dict[str, str] = {}
        self._values, self._placing = Values(self.notes), Placing(case, self.notes)

    @property
    def only_masks(self) -> bool:
        """Whether every file so far held labels and no probabilities."""
        return self._values.only_masks

    def read(self, file: Path) -> Iterator[Map]:
        """Each sample in a file, which is usually one, as (slice, row, column) from 0 to 1."""
        samples, grid = self._as_stored(file)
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

    def _as_stored(self, file: Path) -> tuple[list[NDArray], Grid]:
        described = _description_of(file, self.root)
        tumour = dataset_json.tumour_labels(described) if described else None
        if not is_array(file):
            volumes = _volumes(file)
            samples = self._values.chances(file, [volume.array for volume in volumes], tumour)
            return samples, self._placing.grid_of(file, volumes[0])
        # nnU-Net keeps an array's position in a pickle, which is never opened.
        array, from_nnunet = _load(file)
        samples = self._values.chances(file, list(array) if array.ndim == 4 else [array], tumour)
        if mask_file := _mask_beside(file):
            return self._placing.like_mask(file, samples, mask_file, _volumes(mask_file)[0])
        return self._placing.by_shape(file, samples, from_nnunet=from_nnunet)


def companions(file: Path, root: Path) -> list[Path]:
    """The other files that decide how a prediction's file is read."""
    found = _description_of(file, root), _mask_beside(file) if is_array(file) else None
    return [each for each in found if each]


def _description_of(file: Path, root: Path) -> Path | None:
    folders = file.parents[: len(file.relative_to(root).parts)]
    return next(filter(Path.is_file, (each / dataset_json.FILE_NAME for each in folders)), None)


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
