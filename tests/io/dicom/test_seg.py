import json
import shutil

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import dcmqi, enhanced, write_study
from pydicom.dataelem import RawDataElement
from scan_files import LPS, Scans, miniature, rigid, save

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.dicom.headers import quietly
from napari_pbnn.io.dicom.seg import read_seg
from napari_pbnn.io.reader import ReadOptions, read_case
from napari_pbnn.io.truth import with_truth
from napari_pbnn.io.writer import export_regions, pseudonymised

OBLIQUE = rigid((80, 10, -5)) @ LPS @ np.diag([1, 2, -3, 1])


def export(folder, case, values, threshold=0.5):
    return export_regions(folder, case, {"whole": (values, threshold)})


def study(folder, affine=LPS, **how):
    scans = Scans({role: array[:, :, 12:24] for role, array in miniature().arrays.items()})
    files = write_study(folder / "dicom", scans, affine, **how)
    truth = save(folder / "labels.nii", scans.arrays["seg"], affine)
    return read_case(folder / "dicom", ReadOptions(truth=truth)), files["flair"]


@pytest.mark.parametrize(("affine", "change"), [(LPS, None), (OBLIQUE, None), (OBLIQUE, enhanced)])
def test_dcmqi_finds_the_mask_where_it_was(tmp_path, affine, change):
    case, _ = study(tmp_path, affine, change=change)
    (name,) = export(tmp_path, case, case.truth)
    dcmqi("segimage2itkimage", inputDICOM=tmp_path / name, outputDirectory=tmp_path)
    expected = sitk.ReadImage(tmp_path / "labels.nii") > 0
    found = sitk.ReadImage(tmp_path / "1.nrrd")
    on_source = sitk.Resample(found, expected, interpolator=sitk.sitkNearestNeighbor)
    assert sitk.GetArrayViewFromImage(expected).sum() > 500
    np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (on_source, expected)))


@pytest.mark.parametrize("change", [None, enhanced])
def test_each_frame_refers_to_the_slice_that_it_lies_on(tmp_path, change):
    case, files = study(tmp_path, OBLIQUE, change=change)
    seg = pydicom.dcmread(tmp_path / export(tmp_path, case, case.truth)[0])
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
    seg = pydicom.dcmread(tmp_path / export(tmp_path, case, probability, 0.7)[0])
    assert seg.pixel_array.sum() == (case.geometry.to_stored(probability) > 0.7).sum()


def test_a_pseudonymised_or_orphaned_case_names_no_patient(tmp_path):
    case, _ = study(tmp_path, IssuerOfPatientID="St Elsewhere")
    hidden = pseudonymised(case)
    export(tmp_path / "hidden", hidden, case.truth)
    record, arrays = case_to_record(case)
    shutil.rmtree(tmp_path / "dicom")
    reopened = case_from_record(json.loads(json.dumps(record)), arrays)
    export(tmp_path / "orphan", reopened, np.zeros_like(case.truth))
    for folder, voxels in (("hidden", case.truth.sum()), ("orphan", 0)):
        file = tmp_path / folder / "prediction.seg.dcm"
        seg = pydicom.dcmread(file)
        assert (seg.PatientID, seg.pixel_array.sum()) == (hidden.name, voxels)
        for secret in (b"ller^Zo", b"ID4711", b"19570312", b"20240131", b"Elsewhere"):
            assert secret not in file.read_bytes()


def test_each_region_is_a_segment_and_they_nest(tmp_path):
    case, _ = study(tmp_path)
    masks = {"whole": case.truth, "core": np.roll(case.truth, 2, 1), "enhancing": ~case.brain}
    (name,) = export_regions(tmp_path, case, {r: (mask, 0.5) for r, mask in masks.items()})
    seg = hd.seg.segread(tmp_path / name)
    titles = [segment.SegmentLabel for segment in seg.SegmentSequence]
    assert titles == ["Whole tumour with oedema", "Tumour core", "Enhancing tumour"]
    core = masks["whole"] & masks["core"]
    expected = [case.truth.sum(), core.sum(), (core & masks["enhancing"]).sum()]
    assert seg.get_volume().array.sum(axis=(0, 1, 2)).tolist() == expected


def regions_of(case):
    tissues = {"whole": (1, 2, 4), "core": (1, 4), "enhancing": (4,)}
    return {name: np.isin(case.truth_labels, labels) for name, labels in tissues.items()}


def assert_read_as(file, case, masks):
    found = with_truth(case.without_truth(), read_seg(file), ReadOptions())
    assert found.truth_regions == tuple(masks), (read_seg(file).segments, found.warnings)
    for name, mask in masks.items():
        assert mask.any()
        np.testing.assert_array_equal(found.truth_of(name), mask, name)


def test_our_own_seg_is_a_truth_with_its_regions_and_says_that_it_was_edited(tmp_path):
    case, _ = study(tmp_path, rigid((80, 10, -5)) @ LPS)
    masks = regions_of(case)
    (name,) = export_regions(tmp_path, case, {r: (m, 0.5) for r, m in masks.items()}, edited=True)
    assert_read_as(tmp_path / name, case, masks)
    seg = pydicom.dcmread(tmp_path / name)
    assert {each.SegmentAlgorithmType for each in seg.SegmentSequence} == {"SEMIAUTOMATIC"}
    assert "edited draft" in seg.SeriesDescription
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-900])
    with pytest.raises(PbnnError, match="truncated"):
        read_seg(tmp_path / name)


@pytest.mark.parametrize("kept", [range(12), "one", [3, 7], [3, 4, 8]], ids=str)
def test_a_seg_from_dcmqi_is_a_truth_whichever_slices_it_leaves_out(tmp_path, kept):
    affine = rigid((10, 0, 5)) @ LPS @ np.diag([1, 1, -1, 1])
    case, files = study(tmp_path, affine)
    stored = case.geometry.to_stored(case.truth_labels)
    if kept == "one":  # Which slice has every tissue depends on whether the brain is a real one.
        kept = [np.min([(stored == label).sum(axis=(0, 1)) for label in (1, 2, 4)], 0).argmax()]
    stored = stored * np.isin(range(12), kept)
    save(tmp_path / "drawn.nii", stored[..., ::-1].astype(np.int16), affine)  # as it was written

    def code(value, meaning, scheme="SCT"):
        return {"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning}

    # One is known by its code alone, one by its label alone, and one by its code above its label.
    segments = [
        (1, "Segment_1", code("6574001", "Necrosis")),
        (2, "Oedema", code("85756007", "Tissue")),
        (4, "Tumor", code("C113842", "Enhancing Lesion", "NCIt")),
    ]
    attributes = [
        {
            "labelID": number,
            "SegmentLabel": label,
            "SegmentAlgorithmType": "MANUAL",
            "SegmentedPropertyCategoryCodeSequence": code("85756007", "Tissue"),
            "SegmentedPropertyTypeCodeSequence": kind,
        }
        for number, label, kind in segments
    ]
    about = {"ContentCreatorName": "A", "SeriesNumber": "9", "InstanceNumber": "1"}
    (tmp_path / "about.json").write_text(json.dumps(about | {"segmentAttributes": [attributes]}))
    dcmqi(
        "itkimage2segimage",
        inputImageList=tmp_path / "drawn.nii",
        inputDICOMList=",".join(map(str, files)),
        inputMetadata=tmp_path / "about.json",
        outputDICOM=tmp_path / "theirs.dcm",
    )
    drawn = case.geometry.to_working(stored) > 0
    assert_read_as(
        tmp_path / "theirs.dcm", case, {r: m & drawn for r, m in regions_of(case).items()}
    )


@pytest.mark.parametrize("kind", ["FRACTIONAL", "LABELMAP"])
def test_other_kinds_of_seg_are_truths_too(tmp_path, kind):
    case, files = study(tmp_path, PatientSex="", AccessionNumber="", StudyID="")
    lesion = pydicom.sr.codedict.codes.SCT.Lesion
    frames = case.geometry.to_stored(case.truth).T
    hd.seg.Segmentation(
        list(map(pydicom.dcmread, files)),
        frames.astype(np.uint8) if kind == "LABELMAP" else np.where(frames, 0.6, 0.4),
        kind,
        [hd.seg.SegmentDescription(1, "Drawing", lesion, lesion, "MANUAL")],
        *(hd.UID(), 9, hd.UID(), 1, "maker", "model", "1", "1"),
    ).save_as(tmp_path / "theirs.dcm")
    assert_read_as(tmp_path / "theirs.dcm", case, {"whole": case.truth})
    with pytest.raises(PbnnError, match="is no DICOM Segmentation"):
        read_seg(files[0])


def with_bytes(**values):
    """Put values into each slice as they are, past pydicom's checks."""

    def change(datasets):
        for dataset in datasets:
            for keyword, value in values.items():
                tag = pydicom.tag.Tag(keyword)
                padded = value + b" " * (len(value) % 2)
                kind = pydicom.datadict.dictionary_VR(tag)
                dataset[tag] = RawDataElement(tag, kind, len(padded), padded, 0, False, True)
            dataset["PixelData"].VR = "OW"
            dataset.set_original_encoding(False, True, ["latin_1"])
        return datasets

    return change


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "PatientSex": (b"U", ""),
            "PatientBirthDate": (b"00000000", ""),
            "StudyDate": (b"20240230", ""),
            "StudyTime": (b"noon", ""),
            "PatientAge": (b"67", None),
            "PatientWeight": (b"70,5", None),
            "PatientName": (b"a^b^c^d^e^f=g=h=i", "a^b^c^d^e^f=g=h=i"),
            "AccessionNumber": (b"A" * 30, "A" * 30),
        },
        {
            "PatientSex": (b"f", "F"),
            "PatientBirthDate": (b"1957-03-12", "19570312"),
            "StudyTime": (b"10:15:00", "101500"),
            "PatientAge": (b"067Y", "067Y"),
            "PatientID": (b"47\\11", ["47", "11"]),
            "IssuerOfPatientID": ("H\u00f4pital".encode("latin-1"), "H\u00f4pital"),
            "ReferringPhysicianName": (b"Dr No", "Dr No"),
        },
    ],
    ids=["left out", "mended or kept"],
)
def test_odd_attributes_cost_no_result(tmp_path, attributes):
    issuer = pydicom.Dataset()
    issuer.SpecificCharacterSet, issuer.LocalNamespaceEntityID = "ISO_IR 100", "Z\u00fcrich"
    change = with_bytes(**{keyword: given for keyword, (given, _) in attributes.items()})
    with quietly():
        case, _ = study(tmp_path, change=change, IssuerOfAccessionNumberSequence=[issuer])
    (name,) = export(tmp_path, case, case.truth)
    with quietly():
        seg = pydicom.dcmread(tmp_path / name)
        found = {keyword: seg.get(keyword) for keyword in attributes}
    assert found == {keyword: expected for keyword, (_, expected) in attributes.items()}
    assert seg.IssuerOfAccessionNumberSequence[0].LocalNamespaceEntityID == "Z\u00fcrich"
    assert seg.pixel_array.sum() == case.truth.sum()
