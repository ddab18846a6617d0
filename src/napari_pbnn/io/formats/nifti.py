"""NIfTI-1 and NIfTI-2, plain or compressed."""

import bz2
import gzip
import io
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import LPS_TO_RAS, Grid
from napari_pbnn.data.volume import Volume, channels_last, check_length, check_shape, checked_grid
from napari_pbnn.errors import PbnnError

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns
_ROUNDING_MM = 1e-4
_MAX_HEADER_BYTES = 2**26
_POSITION_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim"),
)


def count_channels(file: Path) -> int:
    """How many volumes the header declares."""
    with _open(file) as stream:
        return prod(channels_last(_header(file, stream).get_data_shape())[3:])


def read(file: Path) -> list[Volume]:
    """Read every volume of a file."""
    with _open(file) as stream:
        header = _header(file, stream)
        stored = tuple(int(size) for size in header.get_data_shape())
        shape = channels_last(stored)
        check_shape(file.name, shape)
        geometry, oriented, forms_disagree = position(file, header, shape)
        try:
            dtype = header.get_data_dtype()
            slope, intercept = header.get_slope_inter()
        except (KeyError, HeaderDataError) as error:
            raise ValueError("bad type or scaling") from error
        if dtype.kind not in "iuf":
            raise PbnnError(f"{file.name} holds colour or complex values: export its magnitude.")
        offset = max(header.get_data_offset(), header.single_vox_offset)
        if offset > _MAX_HEADER_BYTES:
            raise ValueError("bad offset")
        length = offset + prod(shape) * dtype.itemsize
        if not isinstance(stream, bz2.BZ2File):
            check_length(file, length, deflated=isinstance(stream, gzip.GzipFile))
        stream.seek(0)
        # Asking for more than there is makes the decompressor verify its checksum.
        content = stream.read(length + 1)
    if len(content) < length:
        raise EOFError
    layout = (stored, dtype, offset, 1.0 if slope is None else slope, intercept or 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        array = np.asarray(ArrayProxy(io.BytesIO(content), layout, mmap=False), np.float32)
    if moved := shape != stored:
        array = np.moveaxis(array, 0, -1)
    array = array.reshape((*shape[:3], -1), order="F")
    first = Volume(array[..., 0], geometry, "", oriented, forms_disagree, channels_first=moved)
    return [replace(first, array=array[..., channel]) for channel in range(array.shape[3])]


def _open(file: Path) -> io.BufferedIOBase:
    """Open by content: browsers and archivers unpack files and keep their names."""
    with file.open("rb") as stream:
        magic = stream.read(3)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(file)
    return bz2.BZ2File(file) if magic == b"BZh" else file.open("rb")


def _header(file: Path, stream: io.BufferedIOBase) -> nib.Nifti1Header:
    block = stream.read(nib.Nifti2Header.sizeof_hdr)
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if len(block) >= kind.sizeof_hdr:
            header = kind(block[: kind.sizeof_hdr], check=False)
            if header["magic"].item() == kind.single_magic:
                return header
    raise PbnnError(
        f"{file.name} is not a NIfTI file, or is truncated within its header. Export it again as "
        ".nii, .nii.gz, .mha or .nrrd."
    )


def position(
    file: Path, header: nib.Nifti1Header, shape: tuple[int, ...]
) -> tuple[Geometry, bool, bool]:
    """The geometry, whether the header gave one, and whether it gave two that conflict."""
    unit = int(header["xyzt_units"]) & 7
    to_mm = np.diag([*[_MM_PER_UNIT.get(unit, 1.0)] * 3, 1.0])
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    forms = [_form(header, name) for name in ("sform", "qform")]
    grids = [Grid((shape[0], shape[1], shape[2]), to_mm @ f) for f in forms if f is not None]
    if not grids:
        affine = to_mm @ LPS_TO_RAS @ np.diag([*header["pixdim"][1:4], 1.0])
    else:
        affine = grids[0].affine
    grid = checked_grid(file.name, shape, affine)
    fields: dict[str, Any] = {
        name: np.nan_to_num(header[name]).tolist() for name in _POSITION_FIELDS
    }
    fields["xyzt_units"] = unit
    for name, form in zip(("sform", "qform"), forms, strict=True):
        if form is None:
            fields[f"{name}_code"] = 0
    disagree = False
    if len(grids) == 2 and np.abs(grids[0].affine - grids[1].affine).max() > _ROUNDING_MM:
        # An sform may differ by a registration or a shear, but not by a flip or another scale.
        turned = nib.aff2axcodes(grids[0].affine) != nib.aff2axcodes(grids[1].affine)
        same_space = header["sform_code"] == header["qform_code"]
        scaled = not np.allclose(grids[0].spacing_mm, grids[1].spacing_mm, rtol=0.02)
        apart = np.abs(grids[0].corners_mm() - grids[1].corners_mm()).max() > 10
        disagree = bool(turned or scaled or (same_space and apart))
    return Geometry(grid, fields), bool(grids), disagree


def _form(header: nib.Nifti1Header, name: str) -> NDArray[np.float64] | None:
    """The sform or qform, if it is set and spans a volume."""
    if header[f"{name}_code"] <= 0:
        return None
    try:
        return Grid((2, 2, 2), getattr(header, f"get_{name}")()).affine
    except (PbnnError, ValueError, HeaderDataError):
        return None
