"""DICOM studies as an archive exports them, and other people's tools that read DICOM."""

import hashlib
import io
import pickle
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage
from scan_files import LPS

PATIENT = {"PatientName": "Müller^Zoë", "PatientID": "ID4711", "PatientBirthDate": "19570312"}
TIMING = {
    "t1": {"RepetitionTime": 500, "EchoTime": 12, "ScanningSequence": "SE"},
    "t2": {"RepetitionTime": 4000, "EchoTime": 100, "ScanningSequence": "SE"},
    "flair": {
        "RepetitionTime": 9000,
        "EchoTime": 120,
        "InversionTime": 2500,
        "ScanningSequence": ["SE", "IR"],
    },
    "t1ce": {
        "RepetitionTime": 500,
        "EchoTime": 12,
        "ScanningSequence": "SE",
        "ContrastBolusAgent": "Gadobutrol",
    },
}
DESCRIPTIONS = {"t1": "AX T1", "t2": "AX T2 TSE", "flair": "AX T2 FLAIR", "t1ce": "AX T1 POST GD"}
NUMBERS = {"t1": 3, "t2": 4, "flair": 5, "t1ce": 9}
# pydicom is slow to write, and many tests want the same series.
_written = {}


def uid(*parts):
    return f"2.25.{int(hashlib.sha256(repr(parts).encode()).hexdigest()[:30], 16)}"


def decimals(values):
    return [f"{value:.6f}" for value in values]


def slices(array, affine, number, study="A", **tags):
    """One dataset for each slice of a (column, row, slice) array with a RAS affine."""
    lps = np.diag([-1, -1, 1, 1]) @ affine
    steps = np.linalg.norm(lps[:3, :3], axis=0)
    shared = {
        "SpecificCharacterSet": "ISO_IR 100",
        **PATIENT,
        "Modality": "MR",
        "Manufacturer": "Generic",
        "SOPClassUID": MRImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "StudyDate": "20240131",
        "StudyTime": "101500",
        "StudyInstanceUID": uid(study),
        "FrameOfReferenceUID": uid(study, "frame"),
        "SeriesInstanceUID": uid(study, number),
        "SeriesNumber": number,
        "PixelSpacing": decimals(steps[1::-1]),
        "SliceThickness": decimals([0.8 * steps[2]])[0],  # with a gap, as is usual
        "ImageOrientationPatient": decimals((lps[:3, :2] / steps[:2]).T.ravel()),
        "Columns": array.shape[0],
        "Rows": array.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        **tags,
    }
    datasets = []
    for index in range(array.shape[2]):
        dataset = Dataset()
        for keyword, value in shared.items():
            setattr(dataset, keyword, value)
        dataset.SOPInstanceUID = uid(study, number, index, tags.get("EchoTime"))
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = decimals(lps[:3, 3] + index * lps[:3, 2])
        dataset.PixelData = array[:, :, index].T.astype("<i2").tobytes()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        datasets.append(dataset)
    return datasets


def enhanced(datasets):
    """The slices as one enhanced multi-frame dataset."""

    def group(**sequences):
        groups = Dataset()
        for sequence, values in sequences.items():
            item = Dataset()
            item.update(values)
            setattr(groups, sequence, [item])
        return groups

    whole = datasets[0]
    whole.PerFrameFunctionalGroupsSequence = [
        group(PlanePositionSequence={"ImagePositionPatient": each.ImagePositionPatient})
        for each in datasets
    ]
    whole.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": whole.ImageOrientationPatient},
            PixelMeasuresSequence={"PixelSpacing": whole.PixelSpacing},
            MREchoSequence={"EffectiveEchoTime": float(whole.EchoTime)},
            MRTimingAndRelatedParametersSequence={"RepetitionTime": whole.RepetitionTime},
        )
    ]
    whole.PixelData = b"".join(each.PixelData for each in datasets)
    whole.NumberOfFrames, whole.SOPClassUID = len(datasets), EnhancedMRImageStorage
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing
    del whole.EchoTime, whole.RepetitionTime
    return [whole]


def export(folder, datasets):
    return write_files(folder, encoded(datasets))


def encoded(datasets):
    """Each file's name and bytes. Names have no suffix or meaning, so their order says nothing."""
    contents = []
    for dataset in datasets:
        dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
        contents.append((f"I{dataset.SOPInstanceUID[-9:]}", stream.getvalue()))
    return contents


def write_files(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents:
        (folder / name).write_bytes(content)
    return [folder / name for name, _ in contents]


def write_study(folder, scans, affine=LPS, *, described=True, change=None, **tags):
    """Write four series into one folder, and return their files by sequence."""
    files = {}
    for role, timing in TIMING.items():
        own = timing | {"SeriesDescription": DESCRIPTIONS[role] if described else ""} | tags
        series = scans.arrays[role], affine, NUMBERS[role]
        if change:
            files[role] = export(folder, change(slices(*series, **own)))
            continue
        if (key := hashlib.sha256(pickle.dumps((series, own))).digest()) not in _written:
            _written[key] = encoded(slices(*series, **own))
        files[role] = write_files(folder, _written[key])
    return files


def dcmqi(tool, **flags):
    """Run one of dcmqi's programs, without the Python launcher that comes with them."""
    if not (package := find_spec("dcmqi")):
        pytest.skip("dcmqi is not installed")
    words = [word for flag, value in flags.items() for word in (f"--{flag}", value)]
    program = Path(package.origin).with_name("bin") / tool
    ran = subprocess.run([program, *words], capture_output=True, text=True, errors="replace")
    assert ran.returncode == 0, ran.stdout + ran.stderr


def dciodvfy(file):
    """The ways in which a file breaks the standard, according to dicom3tools."""
    if not shutil.which("dciodvfy"):
        pytest.skip("dicom3tools is not installed")
    ran = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace")
    return [line for line in ran.stderr.splitlines() if "Error" in line.split(" - ")]
