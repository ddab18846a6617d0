"""MetaImage and NRRD, through SimpleITK."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import LPS_TO_RAS
from napari_pbnn.data.limits import MAX_LABELS
from napari_pbnn.data.volume import Volume, channels_last, check_length, check_shape, checked_grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import SUFFIXES, other_of_pair
from napari_pbnn.io.label_names import join_masks, name_or_type

_DETACHED = (".mhd", ".nhdr")
_DATA_FILE = re.compile(rb"^(ElementDataFile *=|data ?file:) *([^\r\n]*\S)", re.MULTILINE)


def count_channels(file: Path) -> int:
    """How many volumes the header declares."""
    with plainly_named(file) as plain:
        reader, shape = _header(plain)
    return 1 if _segments(reader) else prod(channels_last(shape)[3:])


def read(file: Path) -> list[Volume]:
    """Read every volume of a file, whether they are its fourth axis or its voxels' components."""
    with plainly_named(file) as plain:
        return _read(file, *_header(plain))


def data_file_of(file: Path) -> Path | None:
    """The file that holds the voxels of a detached header, be it ITK's or Analyze's."""
    if file.suffix.lower() in _DETACHED:
        with suppress(OSError, ValueError):
            named = _DATA_FILE.search(file.read_bytes())
            if named and (data := file.parent / os.fsdecode(named[2])).is_file():
                return data
    return other_of_pair(file)


@contextmanager
def plainly_named(file: Path) -> Iterator[Path]:
    """The file, or a copy of it for as long as it is read.

    On Windows, ITK cannot open a path outside ASCII (SimpleITK's issue 795).
    """
    data = data_file_of(file) if file.suffix.lower() in _DETACHED else None
    if f"{file}{data or ''}".isascii():
        yield file
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if os.name == "nt" and not folder.isascii():
            raise PbnnError(
                f"{file.name} cannot be opened here, since its path and that of the temporary "
                "folder have letters outside A to Z. Move it to a folder such as C:\\scans, "
                "under a plain name."
            )
        copy = Path(folder, f"scan{file.suffix if file.suffix.lower() in SUFFIXES else ''}")
        if data:
            shutil.copyfile(data, copy.with_name("voxels"))
            copy.write_bytes(_DATA_FILE.sub(rb"\1 voxels", file.read_bytes()))
        else:
            shutil.copyfile(file, copy)
        yield copy


def _read(file: Path, reader: Any, shape: tuple[int, ...]) -> list[Volume]:
    import SimpleITK as sitk

    check_shape(file.name, shape)
    axes = reader.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    geometry = Geometry(checked_grid(file.name, shape, LPS_TO_RAS @ affine))
    if file.suffix.lower() not in _DETACHED:
        check_length(file, prod(shape), deflated=True)
    array = sitk.GetArrayFromImage(reader.Execute())
    if reader.GetNumberOfComponents() > 1:
        array = np.moveaxis(array, -1, 0)
    with np.errstate(over="ignore"):
        channels = array.astype(np.float32).reshape(-1, *shape[2::-1])
    # A header without a position reads as one at the origin, along the axes.
    oriented = bool(
        reader.HasMetaDataKey("NRRD_space")
        or file.suffix.lower() in (".mha", ".mhd")
        or (affine != np.diag(np.diag(affine))).any()
    )
    if not (segments := _segments(reader)):
        return [Volume(channel.T, geometry, oriented=oriented) for channel in channels]
    if len(segments) > MAX_LABELS:
        raise PbnnError(f"{file.name} has more than {MAX_LABELS} segments. Export the tumour's.")
    if any(not 0 <= layer < len(channels) for _, layer, _ in segments):
        raise ValueError("a segment lies in no layer")
    if len(channels) > 1:  # Slicer gives segments that overlap a layer each.
        array, names = join_masks([(name, channels[at] == label) for name, at, label in segments])
    else:
        array = channels[0]
        names = {name: [n for other, _, n in segments if other == name] for name, _, _ in segments}
    return [Volume(array.T, geometry, oriented=oriented, segments=names)]


def _segments(reader: Any) -> list[tuple[str, int, int]]:
    """The name, layer and label of each segment in a 3D Slicer segmentation."""
    fields: dict[str, str] = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    # Before version 4.11, Slicer wrote each segment as 1 in a layer of its own.
    found = {int(m[1]): m[0] for key in fields if (m := re.match(r"Segment(\d+)_(?=Name$)", key))}
    return [
        (
            name_or_type(fields[f"{key}Name"], _coded_type(fields.get(f"{key}Tags", ""))),
            int(fields.get(f"{key}Layer") or number),
            int(fields.get(f"{key}LabelValue", 1)),
        )
        for number, key in sorted(found.items())
    ]


def _coded_type(tags: str) -> str:
    """What the segment was said to be in Slicer's terminology, unless that is its default."""
    entry = re.search(r"TerminologyEntry:[^~|]*~[^~|]*~[^~|]*\^([^~|]*)", tags)
    return entry[1] if entry and entry[1] != "Tissue" else ""


def _header(file: Path) -> tuple[Any, tuple[int, ...]]:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if file.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(file))
    reader.ReadImageInformation()
    components = reader.GetNumberOfComponents()
    return reader, (*reader.GetSize(), *([components] if components > 1 else []))
