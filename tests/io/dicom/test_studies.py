"""DICOM input, from a real case."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from itertools import chain

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import TIMING, enhanced, export, slices, uid, write_study
from pydicom.uid import JPEGLosslessSV1, MRImageStorage, RLELossless, SecondaryCaptureImageStorage
from scan_files import LPS, SEQUENCES, Scans, miniature, rigid

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.dicom import studies
from napari_pbnn.io.dicom.headers import Acquisition, read_frames
from napari_pbnn.io.dicom.role_evidence import weighting
from napari_pbnn.io.formats import read_scans
from napari_pbnn.io.reader import ReadOptions, find_cases, looks_readable, read_case
from napari_pbnn.io.source import MissingSequence, SeveralCases, UnsettledRoles
from napari_pbnn.io.writer import pseudonymised


@pytest.fixture(autouse=True)
def own_settings(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path_factory.mktemp("settings")))


@pytest.fixture
def scans():
    return Scans({role: array[:, :, 14:22] for role, array in miniature().arrays.items()})


def each_slice(change):
    def apply(datasets):
        for dataset in datasets:
            change(dataset)
        return datasets

    return apply


def rescale(dataset):
    dataset.PixelData = (dataset.pixel_array * 2 + 200).astype("<i2").tobytes()
    dataset.RescaleSlope, dataset.RescaleIntercept = 0.5, -100


def own_intercept(dataset):
    """Air is stored as 0, and each slice has an intercept of its own."""
    pixels, dataset.RescaleIntercept = dataset.pixel_array, -40 * dataset.InstanceNumber
    stored = np.where(pixels, pixels - dataset.RescaleIntercept, 0)
    dataset.PixelData, dataset.RescaleSlope = stored.astype("<i2").tobytes(), 1


CHANGES = {
    "scaled by slice": each_slice(own_intercept),
    "plain": None,
    "enhanced": enhanced,
    "rescaled": each_slice(rescale),
    "RLE": each_slice(lambda d: d.compress(RLELossless, generate_instance_uid=False)),
    "misnumbered": each_slice(lambda d: setattr(d, "InstanceNumber", d.InstanceNumber * 3 % 8)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_study_gives_the_clean_case(tmp_path, scans, change):
    files = write_study(tmp_path / "export", scans, change=CHANGES[change])
    shutil.copy(files["t2"][0], tmp_path / "export" / "again.dcm")
    (tmp_path / "export" / "README").write_text("Viewer on the disc")
    export(tmp_path / "export", slices(scans.arrays["t1"][:, :, :3], LPS, 1, **TIMING["t1"]))
    assert looks_readable(tmp_path)
    case = read_case(tmp_path)
    scans.assert_read_as(case, truth=False)
    np.testing.assert_allclose(case.geometry.stored.affine, LPS, atol=1e-5)
    assert (case.name, case.display_id) == ("export", "ID ID4711, 2024-01-31")
    kept = json.dumps(case_to_record(case)[0], ensure_ascii=False) + repr(case)
    assert not any(secret in kept for secret in ("Müller", "ID4711", "19570312", "20240131"))


def test_the_scanner_s_slice_numbers_and_the_study_are_known(tmp_path, scans):
    from_the_top = each_slice(lambda d: setattr(d, "InstanceNumber", 29 - d.InstanceNumber))
    files = write_study(tmp_path / "dicom", scans, change=from_the_top)
    case = case_from_record(*case_to_record(read_case(tmp_path / "dicom")))
    points = case.geometry.to_patient([(0, 5, 5), (7, 5, 5), (8, 5, 5)])
    assert [case.origins["t2"].slice_at(point) for point in points] == [(28, 8), (21, 8), None]
    study = studies.study_of(case)
    assert (study.uid, study.patient_id, study.date) == (uid("A"), "ID4711", "20240131")
    assert studies.study_of(pseudonymised(case)).patient_id == ""
    for file in chain(*files.values()):
        file.unlink()
    assert (studies.study_of(case).uid, studies.study_of(case).date) == (uid("A"), "")
    plain = read_case(scans.write(tmp_path / "nifti"))
    assert (plain.origins["t2"].slice_at(points[1]), studies.study_of(plain)) == ((8, 8), None)


def test_a_file_that_is_replaced_within_the_same_instant_is_read_again(tmp_path, scans):
    one, other = (export(tmp_path, slices(scans.arrays["t1"][:, :, :1], LPS, n))[0] for n in (1, 2))
    size = max(file.stat().st_size for file in (one, other)) + 8
    contents = [file.read_bytes().ljust(size, b"\0") for file in (one, other)]
    for number, content in enumerate(contents, 1):
        one.write_bytes(content)
        os.utime(one, (0, 0))
        assert [frame.series_number for frame in read_frames(one)] == [number]


def test_files_without_a_preamble(tmp_path, scans):
    for files in write_study(tmp_path, scans).values():
        for file in files:
            dataset = pydicom.dcmread(file)
            dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
            dataset.save_as(file, implicit_vr=True)
    scans.assert_read_as(read_case(files[0]), truth=False)


def test_lossless_jpeg(tmp_path, scans):
    def compress(dataset):
        rescale(dataset)
        stored = np.frombuffer(dataset.PixelData, "<i2").reshape(dataset.Rows, -1)
        sitk.WriteImage(sitk.GetImageFromArray(stored), tmp_path / "j.dcm", True, compressor="JPEG")
        packed = pydicom.dcmread(tmp_path / "j.dcm")
        assert packed.file_meta.TransferSyntaxUID == JPEGLosslessSV1
        dataset["PixelData"] = packed["PixelData"]
        dataset.file_meta.TransferSyntaxUID = JPEGLosslessSV1

    write_study(tmp_path / "study", scans, change=each_slice(compress))
    scans.assert_read_as(read_case(tmp_path / "study"), truth=False)


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is not installed")
@pytest.mark.parametrize("degrees", [(0, 0, 0), (12, -7, 20), (85, 5, 0), (3, 95, -80)])
@pytest.mark.parametrize("step", [5, -3])
def test_voxels_and_positions_agree_with_dcm2niix(tmp_path, scans, degrees, step):
    affine = rigid(degrees, (7, -30, 11)) @ LPS @ np.diag([0.8, 1.1, step, 1])
    export(tmp_path / "series", slices(scans.arrays["t2"], affine, 4, **TIMING["t2"]))
    command = ["dcm2niix", "-z", "n", "-f", "theirs", "-o", tmp_path, tmp_path / "series"]
    subprocess.run(command, check=True, capture_output=True)
    theirs = nib.as_closest_canonical(nib.load(tmp_path / "theirs.nii"))
    volume = read_scans({"t2": studies.series_at(tmp_path / "series")})["t2"]
    ours = nib.as_closest_canonical(nib.Nifti1Image(volume.array, volume.grid.affine))
    np.testing.assert_array_equal(ours.get_fdata(), theirs.get_fdata())
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)


@pytest.mark.parametrize(
    ("repetition", "echo", "inversion", "technique", "expected"),
    [
        (9000, 120, 2500, "SE IR", "flair"),
        (5000, 390, 1800, "SE IR", "flair"),
        (2300, 3, 900, "GR IR", "t1"),
        (2000, 20, 860, "SE IR", "t1"),
        (5000, 80, 160, "SE IR", "other"),
        (8, 3, 0, "GR", "t1"),
        (700, 20, 0, "GR", "other"),
        (4000, 100, 0, "SE", "t2"),
        (4000, 90, 0, "SE EP", "other"),
        (3000, 15, 0, "SE", "other"),
        (2300, 3, 0, "GR IR", "t1"),
        (2200, 24, 0, "SE IR", "t1"),
        (0, 0, 0, "", None),
    ],
)
def test_weighting(repetition, echo, inversion, technique, expected):
    how = Acquisition("", repetition, echo, inversion, tuple(technique.split()))
    assert weighting(how) == expected


@pytest.mark.parametrize(
    "names",
    [
        "T1 W_O CONTRAST|T1 W CONTRAST|T2|FLAIR",
        "T1-C|T1+C|t2_space_sag|t2_space_dark-fluid_sag_p2",
        "t1_tirm_tra_dark-fluid|MP RAGE +C|T2 PROP|CUBE FLAIR",
    ],
)
def test_descriptions_settle_it_without_timing(tmp_path, scans, names):
    for number, (role, name) in enumerate(zip(SEQUENCES, names.split("|"), strict=True)):
        export(tmp_path, slices(scans.arrays[role], LPS, 9 - number, SeriesDescription=name))
    scans.assert_read_as(read_case(tmp_path), truth=False)


def test_enhanced_files_state_their_technique_in_other_attributes(tmp_path, scans):
    spin = {"EchoPulseSequence": "SPIN", "RepetitionTime": 4000, "EchoTime": 100}
    series = [
        ("t1", spin | {"RepetitionTime": 2200, "EchoTime": 20, "InversionRecovery": "YES"}),
        ("t2", spin | {"EchoPlanarPulseSequence": "YES"}),  # a diffusion scan's first volume
        ("t2", spin),
        ("flair", spin | {"InversionRecovery": "YES", "AcquisitionContrast": "FLUID_ATTENUATED"}),
        ("t1ce", spin | {"RepetitionTime": 500, "EchoTime": 10}),
        ("t1", {"EchoPulseSequence": "GRADIENT", "RepetitionTime": 28, "EchoTime": 20}),  # SWI
    ]
    for number, (role, tags) in enumerate(series, 1):
        export(tmp_path, enhanced(slices(scans.arrays[role], LPS, number, **tags)))
    case = read_case(tmp_path, ReadOptions(confirm_roles=True))
    assert [case.origins[role].label[7] for role in SEQUENCES] == list("1534")


def blank_study(folder, scans, **tags):
    """No descriptions, no contrast tags, and a spare STIR."""
    write_study(folder, scans, described=False, ContrastBolusAgent="", **tags)
    stir = TIMING["flair"] | {"InversionTime": 160}
    export(folder, slices(scans.arrays["t2"] // 2, LPS, 2, **stir, **tags))
    return folder


def test_roles_are_confirmed_once_for_a_protocol(tmp_path, scans):
    first = blank_study(tmp_path / "first", scans)
    with pytest.raises(UnsettledRoles, match=r"(?s)T1ce: series 9.*unused: series 2") as asked:
        read_case(first)
    assert "4711" not in str(asked.value)
    scans.assert_read_as(read_case(first, ReadOptions(confirm_roles=True)), truth=False)
    second = blank_study(tmp_path / "second", scans, study="B", PatientID="other")
    scans.assert_read_as(read_case(second), truth=False)
    with pytest.raises(UnsettledRoles):
        read_case(blank_study(tmp_path / "third", scans, Manufacturer="Another"))

    # A correction counts for one reading, unless it is confirmed.
    swap = ReadOptions(t1="9", t1ce="3")
    assert read_case(first, swap).origins["t1"].label.startswith("series 9:")
    assert read_case(second).origins["t1"].label.startswith("series 3:")
    read_case(first, replace(swap, confirm_roles=True))
    assert read_case(second).origins["t1"].label.startswith("series 9:")


def test_descriptions_that_do_not_settle_it(tmp_path, scans):
    files = write_study(tmp_path, scans)
    spare = slices(scans.arrays["t2"], LPS, 7, **TIMING["t2"], SeriesDescription="COR T2")
    again = export(tmp_path, spare)
    with pytest.raises(UnsettledRoles, match="--confirm-roles"):
        read_case(tmp_path)
    scans.assert_read_as(read_case(tmp_path, ReadOptions(t2="4")), truth=False)
    for file in (*again, *files["flair"]):
        file.unlink()
    with pytest.raises(MissingSequence, match="no FLAIR"):
        read_case(tmp_path)
    assert read_case(tmp_path, ReadOptions(allow_missing=True)).missing == ("flair",)
    export(tmp_path, slices(scans.arrays["t2"], LPS, 8, **TIMING["t2"], SeriesDescription="FLAIR"))
    with pytest.raises(UnsettledRoles, match="FLAIR: not found"):
        read_case(tmp_path)


def test_two_echoes_in_one_series_come_apart(tmp_path, scans):
    write_study(tmp_path, scans)
    density = TIMING["t2"] | {"EchoTime": 15, "SeriesDescription": "AX T2 TSE"}
    export(tmp_path, slices(scans.arrays["t1"], LPS, 4, **density))
    scans.assert_read_as(read_case(tmp_path), truth=False)


def test_studies_are_never_mixed(tmp_path, scans, monkeypatch):
    write_study(tmp_path, scans)
    halved = Scans({role: array // 2 for role, array in scans.arrays.items()})
    write_study(tmp_path, halved, study="B", StudyDate="20240601")
    with pytest.raises(SeveralCases, match="2 DICOM studies") as several:
        read_case(tmp_path)
    earlier, later = sorted(several.value.sources, key=lambda source: source.display_id)
    assert later.display_id == "ID ID4711, 2024-06-01"
    scans.assert_read_as(read_case(earlier), truth=False)
    halved.assert_read_as(read_case(tmp_path, ReadOptions(only=later.name)), truth=False)
    with pytest.raises(PbnnError, match="different DICOM studies"):
        read_case(earlier, ReadOptions(t1=later.files[0], confirm_roles=True))

    # In a large archive the search takes a glance, which here sees one study only.
    monkeypatch.setattr(studies, "FEW_FILES", 0)
    for number, file in enumerate(earlier.files):
        file.rename(tmp_path / f"{'AZ'[number > 20]}{number}")
    for file in later.files[5:]:
        file.unlink()
    (glanced,) = find_cases(tmp_path)
    with pytest.raises(SeveralCases, match="mixes 2 DICOM studies"):
        read_case(glanced)


def test_series_in_folders_of_their_own(tmp_path, scans):
    for role, files in write_study(tmp_path / "study", scans, described=False).items():
        (tmp_path / "study" / role).mkdir()
        for file in files:
            file.rename(tmp_path / "study" / role / file.name)
    options = ReadOptions(**{role: tmp_path / "study" / role for role in TIMING})
    for paths in (tmp_path, []):
        scans.assert_read_as(read_case(paths, options), truth=False)


def test_lost_and_damaged_slices(tmp_path, scans):
    files = write_study(tmp_path, scans)
    files["t1"][-1].write_bytes(files["t1"][-1].read_bytes()[:400])
    assert "damaged-files" in [warning.code for warning in read_case(tmp_path).warnings]
    files["flair"][2].write_bytes(files["flair"][2].read_bytes()[:-900])
    with pytest.raises(PbnnError, match=r"series 5.*cannot be decoded"):
        read_case(tmp_path)
    files["t2"][3].unlink()
    with pytest.raises(PbnnError, match=r"series 4.*between 1 and 2 mm apart"):
        read_case(tmp_path)


@pytest.mark.parametrize(
    ("sop_class", "number"),
    [(SecondaryCaptureImageStorage, 99), (SecondaryCaptureImageStorage, 5), (MRImageStorage, 99)],
)
@pytest.mark.parametrize("lacking", ["PixelSpacing", "ImageOrientationPatient"])
def test_a_screenshot_is_no_damaged_file(tmp_path, scans, sop_class, number, lacking):
    write_study(tmp_path, scans)
    (picture,) = slices(scans.arrays["t1"][:, :, :1], LPS, number, SOPClassUID=sop_class)
    delattr(picture, lacking)
    export(tmp_path, [picture])
    scans.assert_read_as(read_case(tmp_path), truth=False)


def test_a_disc_s_dicom_folder_takes_the_name_above_it(tmp_path, scans):
    write_study(tmp_path / "disc 7" / "DICOM", scans)
    assert [source.name for source in find_cases(tmp_path / "disc 7")] == ["disc 7_DICOM"]
