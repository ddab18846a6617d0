"""Results as files that lie exactly on the input."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.regions import REGIONS, WHOLE, Mask, nested, to_labels
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.user_folders import make_private

SEG_FILE = "prediction.seg.dcm"

Regions = Mapping[str, tuple[NDArray[Any], float]]
"""By name, a probability or a mask on the working grid, and the threshold to apply on a scan's."""


def write_nifti(file: Path, array: NDArray[Any], geometry: Geometry) -> None:
    """Write a working array onto the FLAIR file's own grid and affine."""
    write_stored_nifti(file, geometry.to_stored(array), geometry)


def write_stored_nifti(file: Path, array: NDArray[Any], geometry: Geometry) -> None:
    """Write an array that is on the stored grid already, as ``.nii`` or ``.nii.gz``.

    Booleans become uint8 and floats float32; integers stay exact. Whether `file` may be replaced
    is for the caller to settle.
    """
    file, grid = Path(file), geometry.stored
    if not file.name.lower().endswith((".nii", ".nii.gz")):
        raise PbnnError(f"{file.name} cannot be written: end its name with .nii.gz or .nii.")
    if array.shape != grid.shape:
        raise PbnnError(f"An array of shape {array.shape} is not on the grid {grid.shape}.")
    if array.dtype == bool:
        array = array.astype(np.uint8)
    elif array.dtype.kind == "f":
        array = array.astype(np.float32, copy=False)
    elif array.dtype.itemsize > 4:  # few programs read 64-bit integers
        array = array.astype(np.int32)
    image = nib.Nifti1Image(array, None)
    if geometry.nifti_fields:
        for name, value in geometry.nifti_fields.items():
            image.header[name] = value
    else:
        image.header.set_qform(grid.affine, "scanner")
        image.header.set_sform(grid.affine, "scanner")
        image.header.set_xyzt_units("mm")
    content = image.to_bytes()
    if file.suffix.lower() == ".gz":
        content = gzip.compress(content, compresslevel=1, mtime=0)
    with atomic_file(file) as partial:
        partial.write_bytes(content)


def export_regions(
    folder: Path, case: Case, regions: Regions, *, edited: bool = False
) -> list[str]:
    """Write what the case's origin calls for beside the NIfTI results, and return the names.

    DICOM input gets a DICOM SEG on its FLAIR series, with a segment for each region, which says
    whether a reader `edited` them. A prepared case gets the whole tumour on each of its raw scans,
    and the label map if there is more to it.
    """
    names = []
    for name, origin in case.origins.items():
        as_seg = origin is segmented_origin(case)
        if not (as_seg or case.prepared):
            continue
        masks = masks_on(origin, case, regions)
        if case.prepared:
            names.append(f"prediction_on_{name}.nii.gz")
            write_stored_nifti(Path(folder, names[-1]), masks[WHOLE], origin.geometry)
            if masks.keys() & REGIONS[1:]:
                names.append(f"labels_on_{name}.nii.gz")
                write_stored_nifti(Path(folder, names[-1]), to_labels(masks), origin.geometry)
        if as_seg:
            names.append(SEG_FILE)
            _write_seg(Path(folder, SEG_FILE), masks, origin, pseudonym(case), edited)
    return names


def segmented_origin(case: Case) -> Origin | None:
    """The DICOM series that results lie on: the FLAIR, or without one the first sequence."""
    origin = case.origins.get("flair") or next(iter(case.origins.values()), None)
    return origin if origin and origin.series else None


def masks_on(origin: Origin, case: Case, regions: Regions) -> dict[str, Mask]:
    """The regions' masks on the (column, row, slice) grid of one of the case's scans."""
    return nested(
        {
            region: resample(values, case.geometry.working, origin.placed) > threshold
            for region, (values, threshold) in regions.items()
        }
    )


def _write_seg(
    file: Path, masks: Mapping[str, Mask], origin: Origin, stand_in: str, edited: bool
) -> None:
    """Where the series' files are out of reach, `stand_in` is the patient's name and ID."""
    from pydicom import Dataset

    from napari_pbnn.io.dicom.derived import SourceSeries
    from napari_pbnn.io.dicom.headers import quietly
    from napari_pbnn.io.dicom.mask_status import MaskStatus
    from napari_pbnn.io.dicom.seg import make_seg
    from napari_pbnn.io.dicom.source_header import header_on_disk

    assert origin.series
    with quietly(), atomic_file(file) as partial:
        if (header := header_on_disk(origin.series)) is None:
            header = Dataset()
            header.PatientID, header.PatientName = stand_in, f"{stand_in}^"
        source = SourceSeries(origin.geometry.stored, origin.series, header)
        make_seg(masks, source, MaskStatus(edited)).save_as(partial)
        if header.get("PatientID") != stand_in:
            # A result's own folder is new, so the one that holds it says whether it is shared.
            make_private(partial, within=file.absolute().parent.parent)


def pseudonym(case: Case) -> str:
    """A name made from the voxels alone: the same scans always get the same one."""
    return f"case-{case.fingerprint[:12]}"


def pseudonymised(case: Case) -> Case:
    """The case under its pseudonym, with no path, file name or patient ID.

    Warnings never hold any. DICOM UIDs stay, since a SEG refers to its series by them.

    Raises
    ------
    PbnnError
        If the skull is present. Its masks and maps would then have the shape of the face.
    """
    if any(each.code == "skull" for each in case.warnings):
        raise PbnnError(
            "The scans show the skull, so their maps would show the shape of the face, which no "
            "pseudonym hides. Prepare the scans first (`napari-pbnn prepare`)."
        )
    return case.changed(
        name=pseudonym(case),
        display_id="",
        origins={name: origin.without_names() for name, origin in case.origins.items()},
    )
