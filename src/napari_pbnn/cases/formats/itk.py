"""MetaImage and NRRD, through SimpleITK."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.cases.geometry import Geometry
from napari_pbnn.cases.grid import LPS_TO_RAS
from napari_pbnn.cases.volume import Volume, check_length, check_shape, checked_grid

_DETACHED = (".mhd", ".nhdr")
SUFFIXES = (".mha", ".nrrd", *_DETACHED)


def count_channels(file: Path) -> int:
    """How many volumes the header declares."""
    return prod(_header(file)[1][3:])


def read(file: Path) -> list[Volume]:
    """Read every volume of a file, whether they are its fourth axis or its voxels' components."""
    import SimpleITK as sitk

    reader, shape = _header(file)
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
