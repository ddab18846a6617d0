"""Whether image files were converted from a DICOM study, by the voxels of a few of its slices."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from napari_pbnn.data.grid import LPS_TO_RAS
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import Frame, quietly, read_frames
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.formats.dicom import decode
from napari_pbnn.io.scan import Scan

_MOST_SCANS, _MOST_SLICES, _LEAST_VOXELS = 4, 40, 100
_LEAST_CORRELATION = 0.95  # Within the tissue, two patients in one atlas's space stay well below.


def is_converted_from(files: Sequence[Path], dicom: Sequence[Path]) -> bool:
    """Whether one of the first `files` shows what a slice does, where the headers place it."""
    for file in files[:_MOST_SCANS]:
        try:
            volume = read_scans({"": Scan.of_file(file, 0)})[""]
        except PbnnError:
            continue
        for each in dicom[:: max(len(dicom) // _MOST_SLICES, 1)]:
            with suppress(Exception), quietly():  # Each decoder has its own kinds.
                frames = read_frames(each)
                if frames and _shows(volume, frames[len(frames) // 2]):
                    return True
    return False


def _shows(volume: Volume, frame: Frame) -> bool:
    pixels = decode(frame.file, [frame])[0].T
    step = max(len(pixels) // 64, 1)
    at = np.argwhere(pixels[::step, ::step] > pixels.mean()) * step  # Air is alike in all scans.
    axes = np.reshape(frame.orientation, (2, 3)) * np.reshape(frame.pixel_mm, (2, 1))
    to_voxels = np.linalg.inv(volume.grid.affine) @ LPS_TO_RAS
    places = apply_affine(to_voxels, frame.position + at @ axes)
    values = ndimage.map_coordinates(volume.array, places.T.round(), order=0)
    both = values != 0  # The skull may have been stripped.
    return bool(
        both.sum() >= _LEAST_VOXELS
        and np.corrcoef(values[both], pixels[*at[both].T])[0, 1] >= _LEAST_CORRELATION
    )
