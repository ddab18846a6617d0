"""Reading a series' voxels."""

from itertools import groupby

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian

from napari_pbnn.cases.dicom.headers import DamagedFile, quietly, read_frames
from napari_pbnn.cases.dicom.series import grid_of
from napari_pbnn.cases.geometry import Geometry
from napari_pbnn.cases.origin import SeriesReference
from napari_pbnn.cases.scan import Scan
from napari_pbnn.cases.volume import Volume
from napari_pbnn.errors import PbnnError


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
        try:
            with quietly():
                dataset = pydicom.dcmread(file, force=True)
                dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
                pixels = dataset.pixel_array.reshape(-1, *array.shape[1:])
            if dataset.get("SamplesPerPixel", 1) != 1:
                raise ValueError("colour")
            for index, frame in members:
                slope, intercept = frame.scaling
                array[index] = pixels[max(frame.number - 1, 0)] * float(slope) + intercept
        except Exception as error:  # each decoder has its own kinds
            raise PbnnError(
                f"A slice of {scan.label} cannot be decoded: it is truncated, in colour, or "
                "compressed in an unusual way. Export the series again, uncompressed; for lossless "
                'JPEG, pip install "napari-pbnn[jpeg]".'
            ) from error
    first = frames[0]
    reference = SeriesReference(
        first.study.uid,
        first.series_uid,
        first.frame_of_reference_uid,
        first.sop_class_uid,
        tuple((frame.instance_uid, frame.number) for frame in frames),
        str(first.file),
    )
    return Volume(array.T, Geometry(grid), scan.label, series=reference)
