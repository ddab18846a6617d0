"""Layouts and names: each is made from a real case and gives the clean case."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scan_files import SEQUENCES, miniature, save

from napari_pbnn.errors import PbnnError
from napari_pbnn.io import formats
from napari_pbnn.io.reader import ReadOptions, find_cases, looks_readable, read_case
from napari_pbnn.io.source import MissingSequence, SeveralCases, UnsettledRoles

DECATHLON = ("flair", "t1", "t1ce", "t2")


@pytest.fixture
def scans():
    return miniature()


def stacked(scans):
    return np.stack([scans.arrays[role] for role in DECATHLON], axis=-1)


@pytest.mark.parametrize(
    "names",
    [
        "B-001-t1n.nii.gz|B-001-t1c.nii.gz|B-001-t2w.nii.gz|B-001-t2f.nii.gz|B-001-seg.nii.gz",
        "t1.nii|t1ce.nii.bz2|t2.nii.gz|flair.nii.gz|gt.nii",
        "Zoë T1.NII|Zoë T1 Gd.NII.GZ|Zoë T2.nii|Zoë T2_FLAIR.nii|Zoë Truth.nii",
        "3_AX_T1_t1.nii|9_AX_T1_POST_GD_FLAIR_5mm_t1c.nii|4_AX_t2.nii|5_COR_fla.nii|seg.nii",
        "p_t1_n4_bet.nii|p_t1_post_n4_bet.nii|p_t2_n4_bet.nii|p_flair_n4_bet.nii|p_tumor_mask.nii",
        "T1/a.nii|T1c/b.nii|T2/c.nii|FLAIR/d.nii|seg/e.nii",
    ],
)
def test_names_among_strays(tmp_path, scans, names):
    folder = scans.write(tmp_path / "my case", [*names.split("|")])
    for stray in ("mask", "p_pred", "prediction_seg", "t1_brain_mask", "old/flair"):
        save(folder / f"{stray}.nii.gz", np.ones((4, 4, 4), np.uint8))
    for junk in ("._flair.nii.gz", ".DS_Store", "notes.txt", "Thumbs.db"):
        (folder / junk).write_bytes(b"\0\5\26\7")
    assert [source.name for source in find_cases(folder)] == ["my case"]
    scans.assert_read_as(read_case(folder))


def test_loose_files_one_file_and_named_files(tmp_path, scans):
    scans.write(tmp_path, "a_{}.nii")
    scans.write(tmp_path, "b_{}.nii")
    for paths in (sorted(tmp_path.glob("b_*")), tmp_path / "b_t2.nii", str(tmp_path / "b_t1.nii")):
        case = read_case(paths)
        scans.assert_read_as(case)
        assert (case.name, case.origins["flair"].label) == ("b", "b_flair.nii")
    named = ReadOptions(**{role: tmp_path / f"b_{role}.nii" for role in SEQUENCES})
    scans.assert_read_as(read_case([], named), truth=False)
    assert read_case(tmp_path, named).name == "b"
    assert read_case(tmp_path, ReadOptions(only="B")).name == "b"
    with pytest.raises(SeveralCases, match="--only") as several:
        read_case(tmp_path)
    assert [source.name for source in several.value.sources] == ["a", "b"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("HGG/{case}/{case}_{{}}.nii", ["p01", "p02"]),
        ("{case}_{{}}.nii", ["p01", "p02"]),
        ("{{}}_{case}.nii", ["p01", "p02"]),
        ("{{}}/{case}.nii", ["p01", "p02"]),
        ("{case}/baseline/{{}}.nii", ["p01_baseline", "p02_baseline"]),
    ],
)
def test_cohorts(tmp_path, scans, pattern, expected):
    for case in ("p01", "p02"):
        scans.write(tmp_path, pattern.format(case=case))
        save(tmp_path / "predictions" / f"{case}.nii", scans.arrays["seg"])
    sources = pickle.loads(pickle.dumps(find_cases(tmp_path)))
    assert [source.name for source in sources] == expected
    for case, source in zip(("p01", "p02"), sources, strict=True):
        assert all(case in str(file.relative_to(tmp_path)) for file in source.files)
        scans.assert_read_as(read_case(source))


@pytest.mark.parametrize(
    ("scan", "truth", "decoy"),
    [
        ("images_structural/{0}/{0}", "images_segm/{0}_segm", "automated_segm/{0}_segm"),
        ("images/{0}", "masks/{0}_mask", "brain_masks/{0}"),
        ("images/train/{0}/mr", "labels/train/{0}/seg", "labels/test/{0}/seg"),
        ("test_scans/{0}/{0}", "test_annotations/{0}", "train_annotations/{0}"),
        ("{0}/images/mr", "{0}/segmentation/tumor", "{0}/predictions/tumor"),
    ],
)
def test_truths_in_a_sibling_folder(tmp_path, scans, scan, truth, decoy):
    for case in ("GBM-1_11", "GBM-1_1"):
        scans.write(tmp_path, scan.format(case) + "_{}.nii", roles=SEQUENCES)
        save(tmp_path / f"{decoy.format(case)}.nii", np.flip(scans.arrays["seg"]))
    save(tmp_path / f"{truth.format('GBM-1_11')}.nii", scans.arrays["seg"])
    unlabelled, labelled = sorted(find_cases(tmp_path), key=lambda source: len(source.name))
    scans.assert_read_as(read_case(unlabelled), truth=False)
    scans.assert_read_as(read_case(labelled))
    scans.assert_read_as(read_case(labelled.files[0]))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("{}_bet", ["T1", "T1ce", "T2", "FLAIR", "T1_bet_mask"]),
        ("brain_{}", ["T1_to_SRI", "T1CE_to_SRI", "T2_to_SRI", "FL_to_SRI", "brainMask_SRI"]),
        ("{}", ["T1_brain", "T1_brain_pve_0", "T1_brain_restore", "T2_Crop_1", "rFLAIR"]),
        ("T1_reg|T1ce|T2_reg|FLAIR_reg", ["T1", "T2", "FLAIR"]),
        ("3_T1|9_T1_post|4_T2_e2|5_FLAIR", ["3_T1_n4", "4_T2_e1", "5_FLAIR_ROI1", "9_T1_post_SUB"]),
    ],
)
def test_what_tools_leave_beside_the_scans_is_passed_over(tmp_path, scans, right, wrong):
    names = [f"{name}.nii" for name in right.split("|")]
    scans.write(tmp_path, names if names[1:] else names[0], roles=SEQUENCES)
    for name in wrong:
        save(tmp_path / f"{name}.nii", np.ones((4, 4, 4), np.uint8))
    (source,) = find_cases(tmp_path)
    scans.assert_read_as(read_case(source), truth=False)


def test_two_planes_are_one_case_and_the_axial_ones_are_proposed(tmp_path, scans):
    scans.write(tmp_path, "AX {}.nii", roles=SEQUENCES)
    scans.write(tmp_path, "COR {}.nii", roles=("t1", "t2"))
    scans.write(tmp_path, "SAG {}.nii", roles=("t1ce", "flair"))
    with pytest.raises(UnsettledRoles) as asked:
        read_case(tmp_path)
    assert {scan.label[:2] for scan in asked.value.proposed.values()} == {"AX"}


def test_bids(tmp_path, scans):
    for visit in ("sub-01/ses-pre", "sub-01/ses-post"):
        start = visit.replace("/", "_")
        ends = ("T1w", "ce-gadolinium_T1w", "T2w", "FLAIR")
        scans.write(tmp_path / visit / "anat", [f"{start}_{end}.nii.gz" for end in ends])
        save(tmp_path / visit / "dwi" / f"{start}_dwi.nii", stacked(scans))
        for maker, labels in (("manual", scans.arrays["seg"]), ("model", scans.arrays["t1"])):
            save(tmp_path / "derivatives" / maker / visit / "anat" / f"{start}_dseg.nii", labels)
    sources = find_cases(tmp_path)
    assert [source.name for source in sources] == ["sub-01_ses-post", "sub-01_ses-pre"]
    for source in sources:
        scans.assert_read_as(read_case(source))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_decathlon(tmp_path, scans, encoding):
    for name in ("BRATS_0001", "BRATS_0002"):
        save(tmp_path / "imagesTr" / f"{name}.nii.gz", stacked(scans))
        save(tmp_path / "labelsTr" / f"{name}.nii.gz", scans.arrays["seg"])
    save(tmp_path / "imagesTs" / "BRATS_485.nii.gz", stacked(scans))
    record = {"name": "Gliöm", "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}}
    (tmp_path / "dataset.json").write_text(json.dumps(record, ensure_ascii=False), encoding)
    first, _, unlabelled = find_cases(tmp_path)
    assert (first.name, unlabelled.name) == ("BRATS_0001", "BRATS_485")
    scans.assert_read_as(read_case(first))
    scans.assert_read_as(read_case(unlabelled), truth=False)
    scans.assert_read_as(read_case(tmp_path / "imagesTr" / "BRATS_0002.nii.gz"))


def test_nnunet_takes_order_and_labels_from_its_description(tmp_path, scans):
    for case in ("a_001", "a_002"):
        names = [f"imagesTr/{case}_{DECATHLON.index(role):04}.nii" for role in SEQUENCES]
        scans.write(tmp_path, [*names, f"labelsTr/{case}.nii"])
    record = {
        "channel_names": {"3": "T2", "0": "FLAIR", "1": "T1", "2": "T1ce", "note": "new"},
        "labels": {"background": 0, "whole tumor": [1, 2], "resection cavity": 4},
    }
    (tmp_path / "dataset.json").write_text(json.dumps(record))
    (tmp_path / "imagesTr" / "a_002_0001.nii").unlink()
    whole, lacking = find_cases(tmp_path / "imagesTr")
    scans.assert_read_as(read_case(whole, ReadOptions(labels="brats2021")))
    np.testing.assert_array_equal(read_case(whole).truth, np.isin(scans.arrays["seg"].T, (1, 2)))
    with pytest.raises(MissingSequence, match=r"no T1\..*--allow-missing"):
        read_case(lacking)
    case = read_case(lacking, ReadOptions(allow_missing=True))
    assert case.missing == ("t1",)
    assert [w.code for w in case.warnings] == ["missing-sequence", "truth-labels"]
    np.testing.assert_array_equal(case.sequences["t2"], scans.arrays["t2"].T)
    record["labels"]["resection cavity"] = float("inf")
    (tmp_path / "dataset.json").write_text(json.dumps(record))
    with pytest.raises(PbnnError, match="'resection cavity' has no whole number"):
        read_case(whole)
    (tmp_path / "dataset.json").write_text("{")
    with pytest.raises(PbnnError, match=r"dataset\.json is not a valid"):
        read_case(whole)


@pytest.mark.parametrize("form", ["4-D", "x_000{}.nii", "scan{}.nii"])
def test_an_order_is_never_guessed(tmp_path, scans, form):
    for case in ("a", "b"):
        if form == "4-D":
            save(tmp_path / case / "image.nii", stacked(scans))
        else:
            start = 0 if "_" in form else 8  # so that 10 must sort after 9
            names = [form.format(start + DECATHLON.index(role)) for role in SEQUENCES]
            scans.write(tmp_path / case, names)
        save(tmp_path / case / "seg.nii", scans.arrays["seg"])
    with pytest.raises(UnsettledRoles, match="--order") as unsettled:
        read_case(tmp_path / "a")
    assert set(unsettled.value.proposed) == {"truth"}
    with pytest.raises(UnsettledRoles, match="4 volumes, but --order names 3"):
        read_case(tmp_path / "a", ReadOptions(order="t1,t2,flair"))
    sources = find_cases(tmp_path, ReadOptions(order="FLAIR, T1, T1Gd, T2"))
    assert [source.name for source in sources] == ["a", "b"]
    for source in sources:
        scans.assert_read_as(read_case(source))


def test_nameless_files_are_asked_about(tmp_path, scans):
    scans.write(tmp_path, ["w.nii", "x.nii", "y.nii", "z.nii"])
    with pytest.raises(UnsettledRoles, match="--t1 --t1ce --t2 --flair"):
        read_case(tmp_path)
    options = ReadOptions(t1="w.nii", t1ce="X.nii", t2=tmp_path / "y.nii", flair="z*")
    scans.assert_read_as(read_case(tmp_path, options), truth=False)
    with pytest.raises(PbnnError, match=r"--t1 q\.nii is no file"):
        read_case(tmp_path, ReadOptions(t1="q.nii"))


def test_rivals_are_settled_once_for_a_cohort_and_never_by_one_file(tmp_path, scans):
    for case in ("a", "b"):
        scans.write(tmp_path / case, "p_{}_bias.nii", roles=SEQUENCES)
        for role in SEQUENCES:
            save(tmp_path / case / f"p_{role}.nii", scans.arrays[role] // 2)
    with pytest.raises(UnsettledRoles, match=r"p_t1\.nii or p_t1_bias\.nii is T1;"):
        read_case(tmp_path / "a")
    options = ReadOptions(**{role: f"*_{role}_bias.*" for role in SEQUENCES})
    for source in find_cases(tmp_path, options):
        scans.assert_read_as(read_case(source), truth=False)
    elsewhere = save(tmp_path / "seg.nii", scans.arrays["seg"])
    with pytest.raises(PbnnError, match="--truth names one file, but there are several cases"):
        find_cases(tmp_path, ReadOptions(truth=elsewhere))


def test_a_segmentation_of_unknown_make_is_not_the_truth(tmp_path, scans):
    scans.write(tmp_path, "p_{}.nii", roles=SEQUENCES)
    save(tmp_path / "p_swin_seg.nii", (scans.arrays["t1"] > 0).astype(np.uint8))
    case = read_case(tmp_path)
    assert (case.truth, [w.code for w in case.warnings]) == (None, ["truth-ambiguous"])
    save(tmp_path / "p_seg.nii", scans.arrays["seg"])
    scans.assert_read_as(read_case(tmp_path))
    scans.assert_read_as(read_case(tmp_path, ReadOptions(truth="none")), truth=False)


def test_a_large_cohort_is_listed_without_opening_a_file(tmp_path, monkeypatch):
    for number in range(1000):
        (folder := tmp_path / f"c{number:04}").mkdir()
        for role in SEQUENCES[: 2 if number == 7 else 4]:
            (folder / f"{role}.nii.gz").touch()
    monkeypatch.setattr(formats, "_opened", None)
    sources = find_cases(tmp_path)
    monkeypatch.undo()
    assert len(sources) == 1000
    with pytest.raises(MissingSequence, match="c0007 has no T2 and FLAIR"):
        read_case(sources[7])


def test_names_are_unique_and_safe_on_windows(tmp_path):
    for name in ("x/Case", "y/case", "aux", "a:b"):
        try:
            (folder := tmp_path / name).mkdir(parents=True)
        except OSError:
            pytest.skip("this file system forbids such names")
        for role in SEQUENCES:
            (folder / f"{role}.nii").touch()
    assert {s.name for s in find_cases(tmp_path)} == {"x_Case", "y_case", "_aux", "a_b"}


def test_places_without_scans(tmp_path, scans):
    (tmp_path / "notes.txt").touch()
    assert not looks_readable(tmp_path)
    assert not looks_readable([tmp_path / "notes.txt", Path("nowhere")])
    with pytest.raises(PbnnError, match="No scans were found"):
        find_cases(tmp_path)
    with pytest.raises(PbnnError, match="does not exist"):
        find_cases(tmp_path / "nowhere")
    scans.write(tmp_path / "deep" / "down")
    assert looks_readable(tmp_path)


@pytest.mark.parametrize(
    ("folder", "prefix", "name"),
    [
        ("p1/nifti", "", "p1_nifti"),
        ("p1/data", "", "p1_data"),
        ("p1/processed/NIfTI files", "", "p1_processed_NIfTI files"),
        ("p1/nifti", "case_017_", "case_017"),
        ("p1/nifti", "scan_", "p1_nifti"),
    ],
)
def test_a_generic_folder_gives_no_name_of_its_own(tmp_path, folder, prefix, name):
    (tmp_path / folder).mkdir(parents=True)
    for role in SEQUENCES:
        (tmp_path / folder / f"{prefix}{role}.nii").touch()
    for path in (tmp_path / folder, tmp_path):
        assert [source.name for source in find_cases(path)] == [name]
