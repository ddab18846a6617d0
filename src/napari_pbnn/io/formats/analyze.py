"""Analyze 7.5 and NIfTI pairs: a ``.hdr`` header beside its ``.img`` voxels."""

from math import prod
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.volume import Volume, check_length, check_shape, checked_grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import other_of_pair
from napari_pbnn.io.formats import nifti


def count_channels(file: Path) -> int:
    """How many volumes the header declares."""
    return prod(_load(file).shape[3:])


def read(file: Path) -> list[Volume]:
    """Read every volume. Analyze has a position only if SPM's ``.mat`` file lies beside it."""
    image, data = _load(file), other_of_pair(file)
    shape = tuple(map(int, image.shape))
    check_shape(file.name, shape)
    if data is None:
        raise PbnnError(f"{file.name} is only a header. Put its .img file beside it.")
    dtype = image.get_data_dtype()
    if dtype.kind not in "iuf":
        raise PbnnError(f"{file.name} holds colour or complex values: export its magnitude.")
    check_length(data, prod(shape) * dtype.itemsize, deflated=data.suffix.lower() == ".gz")
    if isinstance(image, nib.Nifti1Pair):
        geometry, oriented, disagree = nifti.position(file, image.header, shape)
    else:
        geometry, disagree = Geometry(checked_grid(file.name, shape, image.affine)), False
        oriented = Path(image.file_map["mat"].filename).is_file()
    array = np.asarray(image.dataobj, np.float32).reshape((*shape[:3], -1), order="F")
    return [
        Volume(array[..., channel], geometry, oriented=oriented, forms_disagree=disagree)
        for channel in range(array.shape[3])
    ]


def _load(file: Path) -> Any:
    try:
        return nib.load(file, mmap=False)
    except (ImageFileError, HeaderDataError) as error:
        raise ValueError("no Analyze header") from error
