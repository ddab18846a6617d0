"""What we need of a DICOM header. Names and birth dates are never taken."""

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pydicom
from pydicom.multival import MultiValue
from pydicom.uid import (
    EnhancedMRImageStorage,
    LegacyConvertedEnhancedMRImageStorage,
    MRImageStorage,
)

from napari_pbnn.io.file_names import role_of
from napari_pbnn.io.folders import DICOM_SUFFIXES, looks_like_dicom

_MR_IMAGES = (MRImageStorage, EnhancedMRImageStorage, LegacyConvertedEnhancedMRImageStorage)
_NO_AGENT = {"", "none", "no", "n", "0", "non", "nil", "keine", "n/a"}
_REMEMBERED_FILES, _REMEMBERED_BYTES = 2000, 2**22  # A larger file can hold hundreds of frames.
_START_BYTES = 4096


class DamagedFile(Exception):
    """A file begins as DICOM, but its header cannot be used."""

    series_uid = ""  # It stays empty if the header does not say.


@dataclass(frozen=True)
class Study:
    """One examination of one patient. `date` is YYYYMMDD; what is not known is empty."""

    uid: str
    patient_id: str = field(repr=False)
    date: str = field(compare=False, repr=False)

    @property
    def display_id(self) -> str:
        """Patient ID and study date, for the screen only."""
        date = f"{self.date[:4]}-{self.date[4:6]}-{self.date[6:8]}" if self.date else "no date"
        return f"ID {self.patient_id or 'unknown'}, {date}"


@dataclass(frozen=True)
class Acquisition:
    """How a series was measured; times are in ms, and 0 where the header has none."""

    description: str = ""
    repetition: float = 0
    echo: float = 0
    inversion: float = 0
    technique: tuple[str, ...] = ()  # ScanningSequence: SE, IR, GR, EP
    image_type: tuple[str, ...] = ()
    contrast: bool = False
    scanner: str = ""


@dataclass(frozen=True)
class Frame:
    """One slice. Positions and directions are in LPS millimetres."""

    file: Path
    number: int  # from 1 in a multi-frame file, else 0
    study: Study
    series_uid: str
    series_number: int
    time: str
    repeat: int
    instance_uid: str
    instance_number: int
    sop_class_uid: str
    frame_of_reference_uid: str
    size: tuple[int, int]  # columns, rows
    pixel_mm: tuple[float, ...]  # between columns, between rows
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    scaling: tuple[float, float]
    acquisition: Acquisition


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom's remarks on malformed values: they quote them, and so can quote a name."""
    with warnings.catch_warnings(), pydicom.config.disable_value_validation():
        warnings.simplefilter("ignore")
        yield


def read_frames(file: Path) -> list[Frame]:
    """The MR slices in a file: none in a report, a screenshot or anything that is not DICOM."""
    if not looks_like_dicom(file):
        if file.suffix.lower() in DICOM_SUFFIXES or not os.access(file, os.R_OK):
            raise DamagedFile
        return []
    try:
        with file.open("rb") as stream:
            status, start = os.fstat(stream.fileno()), stream.read(_START_BYTES)
    except OSError as error:
        raise DamagedFile from error
    if status.st_size > _REMEMBERED_BYTES:
        return _parse(file)
    # Some drives keep the time only to two seconds. The file's start has the slice's own UID.
    version = status.st_size, status.st_mtime_ns, hashlib.sha256(start).digest()
    return list(_remembered(file, version))


@lru_cache(maxsize=_REMEMBERED_FILES)
def _remembered(file: Path, version: object) -> list[Frame]:
    """Finding a study, giving its series their roles and reading them each need every header."""
    return _parse(file)


def _parse(file: Path) -> list[Frame]:
    damage, sop_class = DamagedFile(), ""
    try:
        with quietly():
            dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            declared = dataset.file_meta.get("MediaStorageSOPClassUID")
            sop_class = str(declared or dataset.get("SOPClassUID", ""))
            if "Rows" in dataset:  # Otherwise the file may end in the middle of the UID.
                damage.series_uid = str(dataset.get("SeriesInstanceUID", ""))
            return frames_of(file, dataset, is_mr=sop_class in _MR_IMAGES)
    except Exception as error:  # pydicom raises many kinds on a damaged file.
        # Screenshots and spectra are marked as MR too, and need not have a position.
        if not any(uid.startswith(sop_class) for uid in _MR_IMAGES):
            return []
        raise damage from error


def read_segmentation(file: Path) -> tuple[Study, bool] | None:
    """The study of a DICOM SEG, and whether a person drew it. Any other file gives None."""
    with suppress(Exception), quietly():  # pydicom raises many kinds on a damaged file.
        header = pydicom.dcmread(file, stop_before_pixels=True)
        if header.Modality == "SEG":
            kinds = {each.get("SegmentAlgorithmType") for each in header.SegmentSequence}
            drawn = kinds != {"AUTOMATIC"} and header.get("Manufacturer") != "napari-pbnn"
            return Study(header.StudyInstanceUID, str(header.get("PatientID", "")), ""), drawn
    return None


def frames_of(file: Path, dataset: pydicom.Dataset, is_mr: bool) -> list[Frame]:
    """The MR slices that a header describes."""
    if not dataset:
        raise ValueError("the file ends within its header")
    if dataset.get("Modality", "MR" if is_mr else "") != "MR":
        return []
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence")
    if not per_frame:
        if "ImagePositionPatient" not in dataset and ("Rows" in dataset or not is_mr):
            return []
        return [_frame(file, 0, dataset, [])]
    shared = _items(dataset.get("SharedFunctionalGroupsSequence") or [])
    return [
        _frame(file, number, dataset, _items([groups]) + shared)
        for number, groups in enumerate(per_frame, 1)
    ]


def _items(groups: Any) -> list[pydicom.Dataset]:
    """The public functional groups' items, in which an enhanced file keeps a frame's values."""
    return [
        element.value[0]
        for group in groups
        for element in group
        if element.VR == "SQ" and not element.tag.is_private and element.value
    ]


def _frame(file: Path, number: int, top: pydicom.Dataset, items: list[pydicom.Dataset]) -> Frame:
    def values(*keywords: str) -> list[Any]:
        for keyword in keywords:
            for dataset in (*items, top):
                value = dataset.get(keyword)
                if value is not None and value != "":
                    return list(value) if isinstance(value, MultiValue | list) else [value]
        return []

    def text(*keywords: str) -> str:
        return " ".join(map(str, values(*keywords))).strip()

    def number_of(*keywords: str, default: float = 0) -> float:
        try:
            return float(values(*keywords)[0])
        except (IndexError, ValueError):
            return default

    def vector(keyword: str, length: int) -> tuple[float, ...]:
        if len(found := tuple(map(float, values(keyword)))) != length:
            raise ValueError(keyword)
        return found

    # Enhanced MR states each of the techniques in an attribute of its own.
    enhanced = {
        "SE": text("EchoPulseSequence") in ("SPIN", "BOTH"),
        "GR": text("EchoPulseSequence") == "GRADIENT",
        "IR": text("InversionRecovery") == "YES",
        "EP": text("EchoPlanarPulseSequence") == "YES",
    }
    protocol = text("ProtocolName")  # Some scanners give one to the whole study.
    part = text("ComplexImageComponent").removeprefix("MAGNITUDE")
    image_type = f"{part} {text('FrameType', 'ImageType')} {text('AcquisitionContrast')}"
    acquisition = Acquisition(
        description=text("SeriesDescription") or (protocol if role_of(protocol) else ""),
        repetition=number_of("RepetitionTime"),
        echo=number_of("EffectiveEchoTime", "EchoTime"),
        inversion=number_of("InversionTimes", "InversionTime"),
        technique=tuple(text("ScanningSequence").upper().split() or filter(enhanced.get, enhanced)),
        image_type=tuple(image_type.upper().split()),
        contrast=text("ContrastBolusAgent").lower() not in _NO_AGENT
        or number_of("ContrastBolusVolume") > 0
        or text("ContrastBolusAgentAdministered") == "YES",
        scanner=f"{text('Manufacturer')} {text('ManufacturerModelName')}",
    )
    date = "".join(filter(str.isdigit, text("StudyDate")))  # Old archives write 1999.12.31.
    return Frame(
        file=file,
        number=number,
        study=Study(text("StudyInstanceUID"), text("PatientID"), date),
        series_uid=text("SeriesInstanceUID"),
        series_number=int(number_of("SeriesNumber")),
        time=f"{text('SeriesDate')} {text('SeriesTime')}",
        repeat=int(number_of("TemporalPositionIndex", "AcquisitionNumber")),
        instance_uid=text("SOPInstanceUID"),
        instance_number=int(number_of("InstanceNumber")),
        sop_class_uid=text("SOPClassUID"),
        frame_of_reference_uid=text("FrameOfReferenceUID"),
        size=(int(top.Columns), int(top.Rows)),
        pixel_mm=vector("PixelSpacing", 2)[::-1],
        position=vector("ImagePositionPatient", 3),
        orientation=vector("ImageOrientationPatient", 6),
        scaling=(number_of("RescaleSlope", default=1) or 1, number_of("RescaleIntercept")),
        acquisition=acquisition,
    )
