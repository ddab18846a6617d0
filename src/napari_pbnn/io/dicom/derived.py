"""What the DICOM objects that we derive from a series share: its patient, frames and our UIDs."""

import hashlib
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, Protocol

import highdicom as hd
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.uid import MRImageStorage
from pydicom.valuerep import DA, TM, DSfloat, validate_value

from napari_pbnn.data.grid import LPS_TO_RAS, Grid
from napari_pbnn.data.origin import SeriesReference
from napari_pbnn.io.dicom.mask_status import MaskStatus

MAKER = "napari-pbnn"
_UTF_8 = "ISO_IR 192"
# highdicom needs these of a source image, and refuses values that archives often hold.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


_NUMBER_STEP = 10  # From one of our objects to the next of its kind, so that the kinds stay apart.


class HeldSeries(Protocol):
    """A series as an archive lists it."""

    @property
    def uid(self) -> str: ...

    @property
    def number(self) -> str: ...

    @property
    def description(self) -> str: ...


@dataclass(frozen=True, eq=False)
class SourceSeries:
    """The series that an object lies on, with its (column, row, slice) grid.

    An archive files an object by patient and study, so those are copied from `header`. `held`
    are the series that the study has there already.
    """

    grid: Grid
    series: SeriesReference
    header: pydicom.Dataset
    held: Sequence[HeldSeries] = ()

    @cached_property
    def slices(self) -> list[pydicom.Dataset]:
        """The source images to give to highdicom. What it makes of them needs `finish`."""
        return _source_slices(self.grid, self.series)

    def uid(self, *content: object) -> str:
        """A UID that depends only on the patient, the series and `content`.

        So the same object keeps its UID however often it is made, and any change gives a new one.
        """
        digest = hashlib.sha256()
        for part in (self.header.get("PatientID"), self.series.series_uid, *content):
            if isinstance(part, np.ndarray):
                part = hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()
            digest.update(repr(part).encode())
        return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, digest.hexdigest()).int}"

    def arguments(self, uid: str, number: int, title: str, status: MaskStatus) -> dict[str, Any]:
        """What each of highdicom's constructors takes. Every object gets a series of its own.

        That has the highest number of its kind in the study. So an object is the same as one that
        is held only while that is the latest, and going back to an earlier mask makes a new one.
        """
        ours = [s for s in self.held if s.description.startswith(f"{title}, ")]
        numbers = {each.uid: int(each.number) for each in ours if each.number.isdecimal()}
        number = max([number, *numbers.values()])
        if {own for own in numbers if numbers[own] == number} - {self.uid(uid, number)}:
            number += _NUMBER_STEP
        return {
            "sop_instance_uid": self.uid(uid, number, "instance"),
            "instance_number": 1,
            "series_instance_uid": self.uid(uid, number),
            "series_number": number,
            "series_description": f"{title}, {status.words}: not for diagnosis",
            "manufacturer": MAKER,
            "manufacturer_model_name": MAKER,
            "software_versions": version(MAKER),
            "device_serial_number": "none",
            "specific_character_set": _UTF_8,
        }

    def finish(self, derived: hd.SOPClass) -> None:
        """Give an object its patient and study, and an image its references to the real slices."""
        identity = _mended(self.header)
        identity.pop("StudyInstanceUID", None)
        identity.SOPClassUID, identity.SOPInstanceUID = MRImageStorage, hd.UID()
        derived.copy_patient_and_study_information(identity)
        if "PerFrameFunctionalGroupsSequence" in derived:
            derived.BodyPartExamined = "BRAIN"
            _point_to_instances(derived, self.series)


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


def _point_to_instances(image: pydicom.Dataset, series: SeriesReference) -> None:
    """Turn references to the stand-ins into references to the real instances and frames."""

    def real(stand_in: pydicom.Dataset, with_frame: bool) -> pydicom.Dataset:
        item = deepcopy(stand_in)  # Segments and lists share their items.
        uid, frame = series.instances[int(item.ReferencedSOPInstanceUID.rpartition(".")[2])]
        item.ReferencedSOPInstanceUID = uid
        item.ReferencedSOPClassUID = series.sop_class_uid or MRImageStorage
        if frame and with_frame:
            item.ReferencedFrameNumber = frame
        return item

    for groups in image.PerFrameFunctionalGroupsSequence:
        derivation = deepcopy(groups.DerivationImageSequence[0])
        derivation.SourceImageSequence = [real(derivation.SourceImageSequence[0], True)]
        groups.add_new("DerivationImageSequence", "SQ", [derivation])
    for owner, keyword in (
        (image.ReferencedSeriesSequence[0], "ReferencedInstanceSequence"),
        (image, "SourceImageSequence"),
    ):
        if keyword in owner:
            items = [real(item, False) for item in getattr(owner, keyword)]
            setattr(owner, keyword, list({i.ReferencedSOPInstanceUID: i for i in items}.values()))
