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
from napari_pbnn.data.volume import Volume, check_length, check_shape, checked_grid
from napari_pbnn.errors import PbnnError

_DETACHED = (".mhd", ".nhdr")
SUFFIXES = (".mha", ".nrrd", *_DETACHED)
_DATA_FILE = re.compile(rb"^(ElementDataFile *=|data ?file:) *([^\r\n]*\S)", re.MULTILINE)


def count_channels(file: Path) -> int:
    """How many volumes the header declares."""
    with plainly_named(file) as plain:
        return prod(_header(plain)[1][3:])


def read(file: Path) -> list[Volume]:
    """Read every volume of a file, whether they are its fourth axis or its voxels' components."""
    with plainly_named(file) as plain:
        return _read(file, *_header(plain))


def data_file_of(file: Path) -> Path | None:
    """The file that holds the voxels of a detached header."""
    if file.suffix.lower() in _DETACHED:
        with suppress(OSError, ValueError):
            named = _DATA_FILE.search(file.read_bytes())
            if named and (data := file.parent / os.fsdecode(named[2])).is_file():
                return data
    return None


@contextmanager
def plainly_named(file: Path) -> Iterator[Path]:
    """The file, or a copy of it for as long as it is read.

    On Windows, ITK cannot open a path outside ASCII (SimpleITK's issue 795).
    """
    data = data_file_of(file)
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
    return [Volume(channel.T, geometry, oriented=oriented) for channel in channels]


def _header(file: Path) -> tuple[Any, tuple[int, ...]]:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if file.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(file))
    reader.ReadImageInformation()
    components = reader.GetNumberOfComponents()
    return reader, (*reader.GetSize(), *([components] if components > 1 else []))
