"""A tumour's regions as a DICOM Segmentation that refers to its source series."""

import re
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.sr.codedict import codes
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DA, TM, DSfloat, validate_value

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.grid import LPS_TO_RAS, Grid
from napari_pbnn.data.origin import SeriesReference
from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.io.dicom.headers import quietly

_UTF_8 = "ISO_IR 192"
# highdicom needs these of a source image, and refuses values that archives often hold.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def write_seg(
    file: Path,
    masks: Mapping[str, NDArray[np.bool_]],
    grid: Grid,
    series: SeriesReference,
    pseudonym: str,
) -> None:
    """Write one segment for each region's (column, row, slice) mask, on a series' own grid.

    An archive files the result by patient and study, so those are copied from the series. Where
    its files are out of reach, or the case is pseudonymised, `pseudonym` stands for the patient.
    """
    own_version = version("napari-pbnn")
    segments = [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=region_title(region)[:64] + " with oedema" * (region == WHOLE),
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=codes.SCT.Neoplasm,
            algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
            algorithm_identification=hd.AlgorithmIdentificationSequence(
                "napari-pbnn", codes.DCM.ArtificialIntelligence, own_version
            ),
            anatomic_regions=[codes.SCT.Brain],
        )
        for number, region in enumerate(masks, start=1)
    ]
    with quietly():
        seg = hd.seg.Segmentation(
            source_images=_source_slices(grid, series),
            pixel_array=np.stack([mask.T for mask in masks.values()], -1, dtype=np.uint8),
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=segments,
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
            specific_character_set=_UTF_8,
        )
        seg.copy_patient_and_study_information(_identity(series, pseudonym))
        _point_to_instances(seg, series)
        with atomic_file(file) as partial:
            seg.save_as(partial)


def _identity(series: SeriesReference, pseudonym: str) -> pydicom.Dataset:
    """The header from which the patient and the study are copied."""
    identity = pydicom.Dataset()
    identity.PatientID, identity.PatientName = pseudonym, f"{pseudonym}^"
    with suppress(Exception):  # The file may have been moved or changed since.
        source = pydicom.dcmread(series.file, stop_before_pixels=True, force=True)
        if source.SeriesInstanceUID == series.series_uid:
            identity = _mended(source)
    identity.pop("StudyInstanceUID", None)
    identity.SOPClassUID, identity.SOPInstanceUID = MRImageStorage, hd.UID()
    return identity


def _mended(dataset: pydicom.Dataset) -> pydicom.Dataset:
    """Copy the standard attributes of a header, leaving out any that could not be written.

    Names and identifiers stay exactly as they are, since an archive matches on them. Dates and
    times lose their separators. A malformed date, time, age, number or sex is left out.
    """
    mended = pydicom.Dataset()
    for tag in list(dataset.keys()):
        with suppress(Exception):  # pydicom raises many kinds on a malformed value.
            kind, value = dictionary_VR(tag), dataset[tag].value
            if kind == "SQ":
                value = [_mended(item) for item in value]
            elif kind == "PN":  # As text, it forgets the bytes of its old character set.
                value = "\\".join(map(str, value)) if dataset[tag].VM > 1 else str(value)
            elif kind == "DA":
                value = DA(re.sub(r"[-./ ]", "", value))
            elif kind == "TM":
                value = TM(re.sub(r"[: ]", "", value))
            elif kind in ("AS", "DS", "IS"):
                validate_value(kind, str(value), pydicom.config.RAISE)
            element = pydicom.DataElement(tag, kind, value)
            if element.keyword == "PatientSex":
                element.value = hd.PatientSexValues(value.upper()).value
            trial = DicomBytesIO()
            trial.is_little_endian, trial.is_implicit_VR = True, False
            write_data_element(trial, element, _UTF_8)
            mended.add(element)
    mended.pop("SpecificCharacterSet", None)
    return mended


def _source_slices(grid: Grid, series: SeriesReference) -> list[pydicom.Dataset]:
    """Stand-ins for the source's headers, so that a saved result can be exported without them.

    Each has a made-up UID that ends in its index, which `_point_to_instances` replaces.
    """

    def decimals(values: NDArray[np.float64]) -> list[DSfloat]:
        return [DSfloat(round(float(value), 8), auto_format=True) for value in values]

    affine = LPS_TO_RAS @ grid.affine
    directions = affine[:3, :2] / grid.spacing_mm[:2]
    step_mm = abs(np.cross(*directions.T) @ affine[:3, 2])
    shared = dict.fromkeys(_REQUIRED, "") | {
        "Modality": "MR",
        "SOPClassUID": MRImageStorage,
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

    def real(stand_in: pydicom.Dataset, with_frame: bool) -> pydicom.Dataset:
        item = deepcopy(stand_in)  # Segments and lists share their items.
        uid, frame = series.instances[int(item.ReferencedSOPInstanceUID.rpartition(".")[2])]
        item.ReferencedSOPInstanceUID = uid
        item.ReferencedSOPClassUID = series.sop_class_uid or MRImageStorage
        if frame and with_frame:
            item.ReferencedFrameNumber = frame
        return item

    for groups in seg.PerFrameFunctionalGroupsSequence:
        derivation = deepcopy(groups.DerivationImageSequence[0])
        derivation.SourceImageSequence = [real(derivation.SourceImageSequence[0], True)]
        groups.add_new("DerivationImageSequence", "SQ", [derivation])
    for owner, keyword in (
        (seg.ReferencedSeriesSequence[0], "ReferencedInstanceSequence"),
        (seg, "SourceImageSequence"),
    ):
        if keyword in owner:
            items = [real(item, False) for item in getattr(owner, keyword)]
            setattr(owner, keyword, list({i.ReferencedSOPInstanceUID: i for i in items}.values()))
