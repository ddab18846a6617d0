"""A mask as a DICOM Segmentation that refers to its source series."""

from contextlib import suppress
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.grid import LPS_TO_RAS, Grid
from napari_pbnn.data.origin import SeriesReference
from napari_pbnn.io.dicom.headers import quietly

_MR_IMAGE = "1.2.840.10008.5.1.4.1.1.4"
_IDENTITY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def write_seg(
    file: Path, mask: NDArray[np.bool_], grid: Grid, series: SeriesReference, pseudonym: str
) -> None:
    """Write a (column, row, slice) mask on a series' own grid.

    An archive files the result by patient and study, so those are copied from the series. Where
    its files are out of reach, or the case is pseudonymised, `pseudonym` stands for the patient.
    """
    own_version = version("napari-pbnn")
    segment = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label="Whole tumour with oedema",
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Neoplasm,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            "napari-pbnn", codes.DCM.ArtificialIntelligence, own_version
        ),
        anatomic_regions=[codes.SCT.Brain],
    )
    with quietly():
        seg = hd.seg.Segmentation(
            source_images=_source_slices(grid, series, _identity(series, pseudonym)),
            pixel_array=np.ascontiguousarray(mask.T, np.uint8),
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=[segment],
            series_instance_uid=hd.UID(),
            series_number=9901,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="napari-pbnn",
            manufacturer_model_name="napari-pbnn",
            software_versions=own_version,
            device_serial_number="none",
            series_description="Predicted tumour: for research, not for diagnosis",
            omit_empty_frames=False,
            specific_character_set="ISO_IR 192",
        )
        _point_to_instances(seg, series)
        with atomic_file(file) as partial:
            seg.save_as(partial)


def _identity(series: SeriesReference, pseudonym: str) -> dict[str, str]:
    if series.file:
        with suppress(Exception):  # moved or changed since: the pseudonym will do
            source = pydicom.dcmread(series.file, stop_before_pixels=True, force=True)
            if source.SeriesInstanceUID == series.series_uid:
                return {keyword: str(source.get(keyword) or "") for keyword in _IDENTITY}
    return dict.fromkeys(_IDENTITY, "") | {"PatientID": pseudonym, "PatientName": f"{pseudonym}^"}


def _source_slices(
    grid: Grid, series: SeriesReference, identity: dict[str, str]
) -> list[pydicom.Dataset]:
    """Stand-ins for the source's headers, so that a saved result can be exported without them.

    Each has a made-up UID that ends in its index, which `_point_to_instances` replaces.
    """

    def decimals(values: NDArray[np.float64]) -> list[DSfloat]:
        return [DSfloat(round(float(value), 8), auto_format=True) for value in values]

    affine = LPS_TO_RAS @ grid.affine
    directions = affine[:3, :2] / grid.spacing_mm[:2]
    step_mm = abs(np.cross(*directions.T) @ affine[:3, 2])
    shared = identity | {
        "Modality": "MR",
        "SOPClassUID": _MR_IMAGE,
        "StudyInstanceUID": series.study_uid or hd.UID(),
        "SeriesInstanceUID": series.series_uid or hd.UID(),
        "FrameOfReferenceUID": series.frame_of_reference_uid or hd.UID(),
        "Columns": grid.shape[0],
        "Rows": grid.shape[1],
        "PixelSpacing": decimals(grid.spacing_mm[1::-1]),
        "SliceThickness": decimals(np.array([step_mm]))[0],
        "SpacingBetweenSlices": decimals(np.array([step_mm]))[0],
        "ImageOrientationPatient": decimals(directions.T.ravel()),
    }
    slices = []
    for index in range(grid.shape[2]):
        dataset = pydicom.Dataset()
        for keyword, value in shared.items():
            setattr(dataset, keyword, value)
        dataset.SOPInstanceUID = f"2.25.{index}"
        dataset.ImagePositionPatient = decimals(affine[:3, 3] + index * affine[:3, 2])
        slices.append(dataset)
    return slices


def _point_to_instances(seg: pydicom.Dataset, series: SeriesReference) -> None:
    """Turn references to the stand-ins into references to the real instances and frames."""

    def point(item: pydicom.Dataset, with_frame: bool) -> str:
        uid, frame = series.instances[int(item.ReferencedSOPInstanceUID.rpartition(".")[2])]
        item.ReferencedSOPInstanceUID = uid
        item.ReferencedSOPClassUID = series.sop_class_uid or _MR_IMAGE
        if frame and with_frame:
            item.ReferencedFrameNumber = frame
        return uid

    for groups in seg.PerFrameFunctionalGroupsSequence:
        point(groups.DerivationImageSequence[0].SourceImageSequence[0], with_frame=True)
    for owner, keyword in (
        (seg.ReferencedSeriesSequence[0], "ReferencedInstanceSequence"),
        (seg, "SourceImageSequence"),
    ):
        if keyword in owner:
            # The lists can share their items, and each item is to be changed once.
            items = [deepcopy(item) for item in getattr(owner, keyword)]
            setattr(owner, keyword, list({point(item, False): item for item in items}.values()))
