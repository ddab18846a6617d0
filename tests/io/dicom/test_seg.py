import json
import shutil
import subprocess
import sysconfig

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import enhanced, write_study
from scan_files import LPS, Scans, miniature, rigid, save

from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.reader import ReadOptions, read_case
from napari_pbnn.io.writer import pseudonymised, write_exports

DCMQI = shutil.which("segimage2itkimage", path=sysconfig.get_path("scripts")) or shutil.which(
    "segimage2itkimage"
)
OBLIQUE = rigid((80, 10, -5)) @ LPS @ np.diag([1, 2, -3, 1])


def study(folder, affine=LPS, **how):
    scans = Scans({role: array[:, :, 12:24] for role, array in miniature().arrays.items()})
    files = write_study(folder / "dicom", scans, affine, **how)
    truth = save(folder / "labels.nii", scans.arrays["seg"], affine)
    return read_case(folder / "dicom", ReadOptions(truth=truth)), files["flair"]


@pytest.mark.skipif(not DCMQI, reason="dcmqi is not installed")
@pytest.mark.parametrize(("affine", "change"), [(LPS, None), (OBLIQUE, None), (OBLIQUE, enhanced)])
def test_dcmqi_finds_the_mask_where_it_was(tmp_path, affine, change):
    case, _ = study(tmp_path, affine, change=change)
    (name,) = write_exports(tmp_path, case, case.truth)
    command = [DCMQI, "--inputDICOM", tmp_path / name, "--outputDirectory", tmp_path, "-t", "nrrd"]
    subprocess.run(command, check=True, capture_output=True)
    expected = sitk.ReadImage(tmp_path / "labels.nii") > 0
    found = sitk.ReadImage(tmp_path / "1.nrrd")
    on_source = sitk.Resample(found, expected, interpolator=sitk.sitkNearestNeighbor)
    assert sitk.GetArrayViewFromImage(expected).sum() > 500
    np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (on_source, expected)))


@pytest.mark.parametrize("change", [None, enhanced])
def test_each_frame_refers_to_the_slice_that_it_lies_on(tmp_path, change):
    case, files = study(tmp_path, OBLIQUE, change=change)
    seg = pydicom.dcmread(tmp_path / write_exports(tmp_path, case, case.truth)[0])
    sources = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, files)}
    assert len(seg.PerFrameFunctionalGroupsSequence) == 12
    for frame in seg.PerFrameFunctionalGroupsSequence:
        reference = frame.DerivationImageSequence[0].SourceImageSequence[0]
        source = place = sources[reference.ReferencedSOPInstanceUID]
        assert reference.ReferencedSOPClassUID == source.SOPClassUID
        if change:
            groups = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
            place = groups.PlanePositionSequence[0]
        position = frame.PlanePositionSequence[0].ImagePositionPatient
        np.testing.assert_allclose(position, place.ImagePositionPatient, atol=1e-4)
    (series,) = seg.ReferencedSeriesSequence
    assert series.SeriesInstanceUID == source.SeriesInstanceUID
    listed = [each.ReferencedSOPInstanceUID for each in series.ReferencedInstanceSequence]
    assert sorted(listed) == sorted(sources)
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert seg[keyword].value == source[keyword].value


def test_a_probability_gives_the_mask_that_the_nifti_has(tmp_path):
    case, _ = study(tmp_path, OBLIQUE)
    probability = np.random.default_rng(0).random(case.geometry.shape, np.float32)
    seg = pydicom.dcmread(tmp_path / write_exports(tmp_path, case, probability, 0.7)[0])
    assert seg.pixel_array.sum() == (case.geometry.to_stored(probability) > 0.7).sum()


def test_a_pseudonymised_or_orphaned_case_names_no_patient(tmp_path):
    case, _ = study(tmp_path)
    hidden = pseudonymised(case)
    write_exports(tmp_path / "hidden", hidden, case.truth)
    record, arrays = case_to_record(case)
    shutil.rmtree(tmp_path / "dicom")
    reopened = case_from_record(json.loads(json.dumps(record)), arrays)
    write_exports(tmp_path / "orphan", reopened, np.zeros_like(case.truth))
    for folder, voxels in (("hidden", case.truth.sum()), ("orphan", 0)):
        file = tmp_path / folder / "prediction.seg.dcm"
        seg = pydicom.dcmread(file)
        assert (seg.PatientID, seg.pixel_array.sum()) == (hidden.name, voxels)
        for secret in (b"ller^Zo", b"ID4711", b"19570312", b"20240131"):
            assert secret not in file.read_bytes()
