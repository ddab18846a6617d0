"""The one rule for labels, on a tumour of three shells, as a truth and as a prediction."""

import json
from functools import cache

import numpy as np
import pytest
from scan_files import save

from napari_pbnn.data.regions import SCHEMES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.dataset_json import label_names
from napari_pbnn.io.label_names import kind_of
from napari_pbnn.io.options import LABEL_SCHEMES
from napari_pbnn.io.reader import ReadOptions, read_case
from napari_pbnn.runs.imported import Predictions

RADIUS = np.linalg.norm(np.indices((26, 28, 24)).T - (10, 12, 11), axis=-1).T
SHELL = np.digitize(RADIUS, [2, 3.5, 5, 7])
ALL = {"whole": SHELL < 4, "core": SHELL < 3, "enhancing": SHELL == 2}
PLAIN = {"whole": ALL["whole"]}
TREATED = {region: mask & (SHELL > 0) for region, mask in ALL.items()}
ENHANCING = dict.fromkeys(ALL, ALL["enhancing"])


def numbered(necrosis, enhancing, oedema, cavity=None):
    return np.choose(SHELL, [cavity or necrosis, necrosis, enhancing, oedema, 0]).astype(np.uint8)


BRATS_2021, BRATS_2023, NNUNET = numbered(1, 4, 2), numbered(1, 3, 2), numbered(2, 3, 1)
WITH_CAVITY = numbered(1, 3, 2, cavity=4)


@cache
def image(seed):
    return np.pad(np.random.default_rng(seed).uniform(90, 110, (24, 26, 22)), 1).astype(np.float32)


def case_of(root, truth, name="p01", labels="auto", described=None):
    for seed, sequence in enumerate(("t1", "t1ce", "t2", "flair")):
        save(root / name / f"{name}_{sequence}.nii", image(seed))
    if truth is not None:
        save(root / name / f"{name}_seg.nii", truth)
    if described:
        (root / name / "dataset.json").write_text(json.dumps({"labels": described}))
    return read_case(root / name, ReadOptions(labels=labels))


def imported(root, case, stored, described=None):
    save(root / "theirs" / f"{case.name}.nii", stored)
    if described:
        (root / "theirs" / "dataset.json").write_text(json.dumps({"labels": described}))
    result = Predictions(root / "theirs").result(case)
    return {region: result.for_region(region).prediction.T for region in result.regions}


NNUNET_REGIONS = {"background": 0, "whole_tumor": [1, 2, 3], "tumor core": [2, 3], "ET": [3]}
GERMAN = {
    "0": "Hintergrund",
    "1": "Nekrose",
    "2": "Ödem",
    "3": "anreichernder Tumor",
    "4": "Resektionshöhle",
}
WORDY = {"necrotic cavity": 1, "edema (no resection)": 2, "unresected enhancing": 3, "Ventricle": 4}


@pytest.mark.parametrize(
    ("stored", "told", "expected"),
    [
        (BRATS_2021, {}, ALL),
        (BRATS_2023, {"name": "BraTS-SSA-00002-000"}, ALL),
        (BRATS_2023, {}, ALL),
        (NNUNET, {}, ALL),
        (NNUNET, {"name": "BRATS_001"}, ALL),
        (numbered(3, 2, 1), {}, {"whole": ALL["whole"], "core": ALL["core"]}),
        (numbered(1, 2, 3), {}, PLAIN),
        (numbered(1, 1, 2), {}, PLAIN),
        (numbered(1, 1, 1), {"name": "BraTS2021_00001"}, PLAIN),
        (numbered(1, 1, 1), {"labels": "brats2021"}, PLAIN),
        (numbered(255, 255, 255), {"described": GERMAN}, PLAIN),
        (BRATS_2021, {"labels": "4"}, ENHANCING),
        (numbered(2, 1, 4, cavity=3), {"name": "BraTS-PED-00001-000"}, ALL),
        (numbered(2, 1, 4), {"name": "BraTS-PED-00001-000"}, ALL),
        (numbered(2, 1, 4), {}, ALL),
        (numbered(3, 1, 2), {"name": "BraTS-PED-00001-000"}, PLAIN),
        (numbered(2, 1, 4), {"labels": "brats-ped"}, ALL),
        (WITH_CAVITY, {"labels": "brats2024"}, TREATED),
        (WITH_CAVITY, {"name": "BraTS-GLI-02063-105"}, TREATED),
        (WITH_CAVITY, {"described": GERMAN}, TREATED),
        (WITH_CAVITY, {"described": WORDY}, TREATED),
        (WITH_CAVITY, {"described": {"WT": [1, 2, 3, 4], "RC": 4}}, {"whole": TREATED["whole"]}),
        (BRATS_2021, {"described": {"edema": "two"}, "labels": "brats2021"}, ALL),
        (NNUNET, {"described": NNUNET_REGIONS}, ALL),
        (numbered(1, 2, 3), {"described": ["bg", "NCR/NET", "Enhancing", "FLAIR signal"]}, ALL),
    ],
)
def test_a_truth_and_its_copy_give_the_same_regions(tmp_path, stored, told, expected):
    case = case_of(tmp_path, stored, **told)
    np.testing.assert_equal({r: case.truth_of(r).T for r in case.truth_regions}, expected)
    np.testing.assert_equal(imported(tmp_path, case, stored), expected)


def classes(labels):
    return np.eye(labels.max() + 1, dtype=np.float32)[labels] * 0.8 + 0.2 / (labels.max() + 1)


def channels(*regions):
    return np.stack([np.float32(0.9) * ALL[region] for region in regions], axis=-1)


@pytest.mark.parametrize("labels", ["auto", "brats2021", "4"])
@pytest.mark.parametrize(
    ("stored", "described"),
    [
        (NNUNET, None),
        (BRATS_2023, None),
        (numbered(1, 2, 3), {"necrosis": 1, "enhancing": 2, "edema": 3}),
        (classes(NNUNET), None),
        (channels("core", "whole", "enhancing"), None),
        (channels("whole", "core", "enhancing"), NNUNET_REGIONS),
    ],
    ids=["nnU-Net", "2023", "described", "softmax", "MONAI's regions", "nnU-Net's regions"],
)
def test_another_numbering_counts_the_same_tissues(tmp_path, stored, described, labels):
    case = case_of(tmp_path, BRATS_2021, labels=labels)
    expected = ENHANCING if labels == "4" else ALL
    np.testing.assert_equal(imported(tmp_path, case, stored, described), expected)


@pytest.mark.parametrize("stored", [NNUNET, classes(NNUNET)], ids=["labels", "softmax"])
def test_swapped_core_and_oedema_are_not_put_right_unless_they_are_named(tmp_path, stored):
    case = case_of(tmp_path, BRATS_2023, "BraTS-SSA-00002-000")
    swapped = ALL | {"core": ALL["whole"] & (SHELL > 1)}
    np.testing.assert_equal(imported(tmp_path, case, stored), swapped)
    assert "imported-exchanged" in Predictions(tmp_path / "theirs").result(case).model.notes
    np.testing.assert_equal(imported(tmp_path, case, stored, NNUNET_REGIONS), ALL)


@pytest.mark.parametrize("described", [None, {"background": 0, "tumor": 1}])
def test_a_plain_mask_is_tumour_whatever_labels_are_chosen(tmp_path, described):
    case, mask = case_of(tmp_path, BRATS_2021, labels="4"), ALL["enhancing"]
    found = imported(tmp_path, case, mask.astype(np.uint8), described)
    np.testing.assert_equal(found, {"whole": mask})


def test_chosen_labels_hold_without_a_truth_and_are_never_guessed(tmp_path):
    case = case_of(tmp_path, None, labels="brats2024")
    np.testing.assert_equal(imported(tmp_path, case, WITH_CAVITY), TREATED)
    with pytest.raises(PbnnError, match="not numbered as the truth's"):
        imported(tmp_path, case_of(tmp_path, BRATS_2021, labels="4"), numbered(1, 2, 3))


@pytest.mark.parametrize("labels", ["auto", "nonzero", "brats2021", "4"])
def test_an_empty_truth_takes_nothing_from_a_prediction(tmp_path, labels):
    case = case_of(tmp_path, 0 * BRATS_2021, labels=labels)
    expected = ENHANCING if labels == "4" else ALL
    np.testing.assert_equal(imported(tmp_path, case, BRATS_2021), expected)


def test_a_record_of_version_1_regains_its_regions(tmp_path):
    record, arrays = case_to_record(case_of(tmp_path, BRATS_2021))
    old = {key: value for key, value in record.items() if key not in ("truth_scheme", "footprint")}
    case = case_from_record(old | {"version": 1}, arrays)
    np.testing.assert_equal({r: case.truth_of(r).T for r in case.truth_regions}, ALL)


KINDS = {
    "whole": "WT|Whole tumor (edema + core)|complete_tumour|whole brain tumour",
    "core": "TC|tumor_core|Tumorkern",
    "enhancing": "ET|GD-enhancing tumor|enhancing core|tumeur rehaussée|EnhancingTumor",
    "necrotic": "NETC|non-enhancing tumor core|nicht anreichernder Tumor|nécrose|cystic cavity",
    "oedema": "SNFH|ED|œdème|peritumoral edema|non-enhancing FLAIR hyperintensity|水肿"
    "|invaded tissue",
    "tumour": "tumor without cavity|unresected tumour|Läsion|lesión|GTV|abnormal tissue",
    "other": "RC|tumor bed|cavité de résection|non-tumor|white matter|whole brain|CSF|ignore"
    "|outside tumor|tumour-free brain|entire brain|complete resection cavity|soft tissue",
    None: "Segment_1|label 2|foreground|tumor surroundings|scar tissue",
}


@pytest.mark.parametrize("kind", KINDS)
def test_names_tell_their_kind(kind):
    names = KINDS[kind].split("|")
    assert {name: kind_of(name) for name in names} == dict.fromkeys(names, kind)


@pytest.mark.parametrize(
    "record",
    [
        {"labels": {"1": "edema", "2": "core"}},
        {"Labels": {"edema": "1", "core": 2.0}},
        {"labels": {"edema": [1], "core": "(2,)"}},
        {"classes": [{"name": "core", "value": 2}, {"label": "edema", "id": "1"}]},
        {"labels": {"1": {"Name": "edema"}, "2": {"Name": "core"}}},
    ],
)
def test_a_description_is_read_in_each_of_its_forms(tmp_path, record):
    (file := tmp_path / "dataset.json").write_text(json.dumps(record))
    assert label_names(file) == {"edema": [1], "core": [2]}


@pytest.mark.parametrize("labels", ["edema", {"edema": 1.5}, {"edema": None}, [1, 2], {"x": -1}])
def test_a_description_that_is_not_understood_is_refused(tmp_path, labels):
    (file := tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    with pytest.raises(PbnnError, match=r"In dataset\.json"):
        label_names(file)


def test_the_flag_offers_every_scheme():
    assert set(LABEL_SCHEMES) == {"nonzero", *SCHEMES}
