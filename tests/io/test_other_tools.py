"""What dcm2niix, dcmqi and DCMTK really write."""

import json
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from dicom_files import write_study
from scan_files import SEQUENCES, Scans, miniature, save

from napari_pbnn.io.reader import ReadOptions, find_cases, read_case


@pytest.fixture
def scans():
    return Scans({role: array[:, :, 12:24] for role, array in miniature().arrays.items()})


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"not checked, for want of {program}: its output is read")
    subprocess.run([program, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("dicom", "nifti", "protocol"),
    [("DICOM/ST01", ".", {}), ("raw", "nifti", {"ProtocolName": "Head"}), (".", ".", {})],
)
def test_dcm2niix_s_output_beside_its_dicom_is_one_case(tmp_path, scans, dicom, nifti, protocol):
    files = write_study(tmp_path / dicom, scans, **protocol)
    for file in files["t1ce"]:
        dataset = pydicom.dcmread(file)
        size = [dataset.Rows, dataset.Columns]
        overlay = {0x10: size[0], 0x11: size[1], 0x40: "G", 0x50: [1, 1], 0x100: 1, 0x102: 0}
        for element, value in (overlay | {0x3000: b"\x0f\0" * (np.prod(size) // 16 + 1)}).items():
            kind = {0x40: "CS", 0x50: "SS", 0x3000: "OW"}.get(element, "US")
            dataset.add_new((0x6000, element), kind, value)
        dataset.save_as(file)
    files["t2"][2].unlink()
    (tmp_path / nifti).mkdir(exist_ok=True)
    names = [] if protocol else ["-f", "%s_%d"]
    run("dcm2niix", *names, "-o", tmp_path / nifti, tmp_path / dicom)
    assert all(list(tmp_path.rglob(f"*_{end}.nii")) for end in ("ROI1", "Eq_1"))
    assert [source.dicom for source in find_cases(files["t1"][0])] == [True]
    (source,) = find_cases(tmp_path)
    case = read_case(source)
    assert [warning.code for warning in case.warnings] == ["uneven-slices"]
    for role in SEQUENCES:
        # dcm2niix interpolates the lost slice, and drops the last.
        kept = ~np.isin(np.arange(12), (2, 11) if role == "t2" else ())
        np.testing.assert_allclose(case.sequences[role][kept], scans.arrays[role].T[kept], atol=1)


def test_another_patient_s_dicom_beside_image_files_is_not_lost(tmp_path, scans):
    other = Scans({role: scans.arrays[role][::-1, ::-1] for role in SEQUENCES})
    write_study(tmp_path / "dicom", other)
    scans.write(tmp_path / "nifti", roles=SEQUENCES)
    assert [source.dicom for source in find_cases(tmp_path)] == [True, False]
    (tmp_path / "dicom").rename(tmp_path / "nifti" / "dicom")
    assert [warning.code for warning in read_case(tmp_path).warnings] == ["unread-dicom"]


def test_dcmqi_s_segmentation_is_the_truth_if_a_person_drew_it(tmp_path, scans):
    labels, study = scans.arrays["seg"], tmp_path / "study"
    write_study(study / "MR", scans)
    code = {"CodeValue": "4147007", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Mass"}

    def write(file, how):
        segments = [
            {"labelID": label, "SegmentLabel": name, "SegmentDescription": name}
            | {f"SegmentedProperty{part}CodeSequence": code for part in ("Category", "Type")}
            | {"SegmentAlgorithmType": how, "SegmentAlgorithmName": "brush"}
            for label, name in {1: "Necrosis", 2: "Edema", 4: "Enhancing tumor"}.items()
        ]
        record = {"SeriesNumber": "300", "InstanceNumber": "1", "segmentAttributes": [segments]}
        (tmp_path / "meta.json").write_text(json.dumps(record))
        run(
            "itkimage2segimage",
            *("--inputImageList", save(tmp_path / "in.nii", labels.astype(np.int16))),
            *("--inputDICOMDirectory", study / "MR", "--inputMetadata", tmp_path / "meta.json"),
            *("--outputDICOM", file),
        )

    write(study / "1.dcm", "AUTOMATIC")
    scans.assert_read_as(read_case(study), truth=False)
    scans.assert_read_as(read_case(study, ReadOptions(truth=study / "1.dcm")))
    write(study / "2.dcm", "MANUAL")
    converted = scans.write(tmp_path / "converted", roles=SEQUENCES)
    shutil.copy(study / "2.dcm", converted / "seg.dcm")
    for case in map(read_case, (study, converted)):
        scans.assert_read_as(case)
        np.testing.assert_array_equal(case.truth_of("core"), np.isin(labels.T, (1, 4)))
    shutil.copy(study / "2.dcm", study / "3.dcm")
    assert [warning.code for warning in read_case(study).warnings] == ["truth-ambiguous"]


def test_12_bit_jpeg_is_decoded_as_dcmtk_does(tmp_path, scans):
    scans = Scans({role: np.minimum(scans.arrays[role][:, :, :6], 4095) for role in SEQUENCES})
    tags = {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": 0}
    expected = []
    for file in write_study(tmp_path / "study", scans, **tags)["flair"]:
        run("dcmcjpeg", "+ee", "+bt", "+un", file, file)
        assert pydicom.dcmread(file).file_meta.TransferSyntaxUID == "1.2.840.10008.1.2.4.51"
        run("dcmdjpeg", file, tmp_path / "plain")
        plain = pydicom.dcmread(tmp_path / "plain")
        expected.append(pydicom.pixels.apply_modality_lut(plain.pixel_array, plain))
    flair = read_case(tmp_path / "study").sequences["flair"]
    inside = scans.arrays["flair"].T > 200
    np.testing.assert_allclose(flair[inside], np.array(expected)[inside], atol=1.01)
