"""Reading the voxels of a series, or of a segmentation."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.origin import SeriesReference
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import DamagedFile, Frame, quietly, read_frames
from napari_pbnn.io.dicom.series import grid_of
from napari_pbnn.io.formats.itk import plainly_named
from napari_pbnn.io.scan import Scan


def count_channels(file: Path) -> int:
    """A segmentation gives one label map."""
    return 1


def read(file: Path) -> list[Volume]:
    """Read a DICOM SEG."""
    from napari_pbnn.io.dicom.seg import read_seg

    return [read_seg(file)]


def read_series(scan: Scan) -> Volume:
    """Read the slices that a scan lists into a (column, row, slice) volume."""
    try:
        known = {(f.file, f.number): f for file in set(scan.files) for f in read_frames(file)}
        frames = [known[key] for key in zip(scan.files, scan.frames, strict=True)]
    except (DamagedFile, KeyError) as error:
        raise PbnnError(f"The files of {scan.label} have changed: open it again.") from error
    grid = grid_of(frames, scan.label)
    array = np.empty(grid.shape[::-1], np.float32)
    for file, members in groupby(enumerate(frames), lambda pair: pair[1].file):
        indices, in_file = zip(*members, strict=True)
        try:
            with quietly():
                array[list(indices)] = decode(file, in_file)
        except Exception as error:  # each decoder has its own kinds
            raise PbnnError(
                f"A slice of {scan.label} cannot be decoded: it is truncated, in colour, or "
                "compressed in an unusual way. Export the series again, uncompressed."
            ) from error
    if len({frame.scaling for frame in frames}) > 1:
        _level_air(array)
    first = frames[0]
    reference = SeriesReference(
        first.study.uid,
        first.series_uid,
        first.frame_of_reference_uid,
        first.sop_class_uid,
        tuple((frame.instance_uid, frame.number) for frame in frames),
        str(first.file),
    )
    numbers = tuple(frame.number or frame.instance_number for frame in frames)
    numbers = numbers if len(set(numbers)) == len(numbers) else ()  # The export lost them.
    return Volume(array.T, Geometry(grid), scan.label, series=reference, slice_numbers=numbers)


def _level_air(slices: NDArray[np.float32]) -> None:
    """Zero the masked air of slices that are each scaled on their own, as Philips's can be."""
    for plane in slices:
        border = np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])
        if np.mean(border == (level := np.median(border))) > 0.5:
            plane[plane == level] = 0


def decode(file: Path, frames: Sequence[Frame]) -> NDArray[np.float64]:
    """Some frames of one file, rescaled: (frame, row, column)."""
    dataset = pydicom.dcmread(file, force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    if dataset.get("SamplesPerPixel", 1) != 1:
        raise ValueError("colour")
    shape = (-1, *frames[0].size[::-1])
    wanted = [max(frame.number - 1, 0) for frame in frames]
    scalings = np.array([frame.scaling for frame in frames], np.float64)
    if dataset.file_meta.TransferSyntaxUID in (JPEGLossless, JPEGLosslessSV1, JPEGExtended12Bit):
        # Archives use these often. pydicom needs a plugin for them, and ITK has one built in.
        import SimpleITK as sitk

        if np.ptp(scalings, axis=0).any():
            raise ValueError("ITK rescales every frame alike")
        with plainly_named(file) as plain:
            image = sitk.ReadImage(str(plain), sitk.sitkFloat64, "GDCMImageIO")
        return np.asarray(sitk.GetArrayFromImage(image).reshape(shape)[wanted])
    slopes, intercepts = scalings.T[..., None, None]
    return np.asarray(dataset.pixel_array.reshape(shape)[wanted] * slopes + intercepts)
