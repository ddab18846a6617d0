import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from cohort_fixtures import made_result

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.scoring import score_result
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.imported import Predictions, folds_on

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MADE, DRAWS, _ = made_result(0)
CASE, CHANCE = MADE.case, DRAWS[0]
MASK = CHANCE > 0.5
CLASSES = np.stack([1 - CHANCE, 0.25 * CHANCE, 0.75 * CHANCE])


def nifti(file, array, affine=LPS):
    """Write working arrays as the scans are stored, with any channels last."""
    file.parent.mkdir(exist_ok=True)
    array = array.astype(np.uint8) if array.dtype == bool else array
    nib.save(nib.Nifti1Image(array.T, affine), file)


def read(folder, case=CASE):
    return Predictions(folder).result(case)


def codes(result):
    return {warning.code for warning in result.warnings}


def test_a_mask_has_no_uncertainty_anywhere(tmp_path):
    nifti(tmp_path / "made_0.nii.gz", MASK * np.uint8(255))
    for result in (read(tmp_path), open_result(read(tmp_path).save(tmp_path / "saved"))):
        assert np.array_equal(result.prediction, MASK)
        assert (result.imported, result.has_probability, result.uncertainty_score) == (
            True,
            False,
            None,
        )
        assert "plain-mask" in codes(result)
        summary = result.summary()
        assert summary["undecided_ml"] is summary["expected_dice"] is None
        assert result.assessment().error_risk is None
    assert not (tmp_path / "saved" / "uncertainty.nii.gz").exists()
    values = score_result(result).values
    assert values["dice"] == 2 * (MASK & CASE.truth).sum() / (MASK.sum() + CASE.truth.sum())
    needing_more = (
        "auc",
        "aup",
        "aur",
        "ece",
        "brier",
        "qu_",
        "agree",
        "entropy",
        "needs",
        "raw",
    )
    assert {values[name] for name in values if name.startswith(needing_more)} == {None}


@pytest.mark.parametrize(
    "stored",
    [CHANCE, CLASSES, np.stack([0.2 * CHANCE, CHANCE, 0.1 * CHANCE]), np.rint(255 * CHANCE)],
    ids=["sigmoid", "softmax", "regions", "bytes"],
)
def test_probabilities_of_every_kind_give_the_whole_tumour(tmp_path, stored):
    nifti(tmp_path / "made_0.nii", stored)
    result = read(tmp_path)
    assert np.allclose(result.probability, CHANCE, atol=0.002)
    assert np.allclose(result.uncertainty_score, np.minimum(CHANCE, 1 - CHANCE), atol=0.002)
    assert (result.has_spread, result.has_probability) == (False, True)


@pytest.mark.parametrize("stacked", [False, True])
def test_folds_are_samples(tmp_path, stacked):
    if stacked:
        nifti(tmp_path / "made_0_samples.nii", DRAWS)
    for number, draw in enumerate(() if stacked else DRAWS):
        nifti(tmp_path / f"fold_{number}" / "made_0.nii", draw)
    result = read(tmp_path)
    assert np.allclose(result.probability, DRAWS.mean(axis=0), atol=1e-6)
    assert np.allclose(result.uncertainty, DRAWS.std(axis=0, ddof=1), atol=1e-6)
    assert np.array_equal(folds_on(result, 4), DRAWS[:, 4])
    assert result.push_forward.agreement() == MADE.push_forward.agreement()
    assert result.assessment().withheld


def test_copies_are_not_taken_for_folds_that_agree(tmp_path):
    for number in range(3):
        nifti(tmp_path / f"made_0_fold{number}.nii", MASK)
    assert not read(tmp_path).has_probability


@pytest.mark.parametrize(
    ("key", "laid", "with_mask"),
    [
        ("probabilities", CLASSES, True),
        ("probabilities", CLASSES, False),
        ("probabilities", CLASSES[:, :, ::-1, ::-1], True),
    ],
    ids=["beside its mask", "alone", "turned to RAS"],
)
def test_nnunets_arrays_land_on_the_scan(tmp_path, key, laid, with_mask):
    np.savez(tmp_path / "made_0.npz", **{key: laid})
    (tmp_path / "made_0.pkl").write_bytes(b"not a pickle")
    if with_mask:
        nifti(tmp_path / "made_0.nii.gz", MASK)
    result = read(tmp_path)
    assert np.allclose(result.probability, CHANCE, atol=0.002)
    assert ("imported-unplaced" in codes(result)) == (not with_mask)


def test_headers_are_followed_and_a_placeholder_is_not(tmp_path):
    flipped = np.diag([1.0, -1.0, 1.0, 1.0])
    flipped[0, 3] = 1 - MASK.shape[2]
    nifti(tmp_path / "a" / "made_0.nii", MASK[:, :, ::-1], flipped)
    nifti(tmp_path / "b" / "made_0.nii", MASK, np.eye(4))
    for folder in "ab":
        result = read(tmp_path / folder)
        assert np.array_equal(result.prediction, MASK)
        assert ("imported-unplaced" in codes(result)) == (folder == "b")


def test_a_header_that_puts_the_tumour_off_the_scan_is_refused(tmp_path):
    away = LPS.copy()
    away[0, 3] = 500
    nifti(tmp_path / "made_0.nii", MASK, away)
    with pytest.raises(PbnnError, match="outside the brain"):
        read(tmp_path)


def test_a_description_says_which_labels_are_tumour(tmp_path):
    labels = MASK * np.uint8(3)
    labels[4, 12, 30:34] = 4
    nifti(tmp_path / "made_0.nii", labels)
    assert "imported-labels" in codes(read(tmp_path))
    described = {"labels": {"background": 0, "enhancing": 3, "resection cavity": 4}}
    before = Predictions(tmp_path).fingerprint("made_0")
    (tmp_path / "dataset.json").write_text(json.dumps(described))
    assert np.array_equal(read(tmp_path).prediction, labels == 3)
    assert "(4) are not counted" in read(tmp_path).model.notes["imported-left-out"]
    assert Predictions(tmp_path).fingerprint("made_0") != before  # Or old scores would be kept.


@pytest.mark.parametrize(
    "stored",
    [MASK * np.uint8(255), np.stack([~MASK, MASK]), np.stack([1 - CHANCE, *[CHANCE / 3] * 3])],
    ids=["0 and 255", "one-hot", "four classes"],
)
def test_a_description_of_other_numbers_takes_no_tumour_away(tmp_path, stored):
    nifti(tmp_path / "made_0.nii", stored)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"oedema": 2, "enhancing": 4}}))
    assert np.array_equal(read(tmp_path).prediction, MASK)


def test_classes_with_a_blended_edge_are_not_taken_for_regions(tmp_path):
    blended = CLASSES.copy()
    blended[..., 0] /= 2
    nifti(tmp_path / "made_0.nii", blended)
    assert np.allclose(read(tmp_path).probability, CHANCE, atol=0.002)


def test_simpleitks_placeholder_is_not_a_position(tmp_path):
    affine = LPS.copy()
    affine[1, 3] = 3
    case = replace(CASE, geometry=Geometry(Grid(MASK.shape[::-1], affine)))
    nifti(tmp_path / "made_0.nii", MASK)
    result = read(tmp_path, case)
    assert np.array_equal(result.prediction, MASK) and "imported-unplaced" in codes(result)
    nifti(tmp_path / "made_0.nii", MASK[:, :, 4:-10])
    with pytest.raises(PbnnError, match="gives no position"):
        read(tmp_path)


def test_tumour_called_outside_our_brain_mask_still_counts(tmp_path):
    notched = {name: image.copy() for name, image in CASE.sequences.items()}
    for image in notched.values():
        image[:, :6, 30:] = 0
    case, mask = replace(CASE, sequences=notched), CASE.truth.copy()
    mask[4, 2:4, 32:37] = True
    mask[0, 0, 30:35] = True  # Beyond the box round the brain, too.
    nifti(tmp_path / "made_0.nii", mask)
    reopened = open_result(read(tmp_path, case).save(tmp_path / "saved"))
    again = open_result(reopened.save(tmp_path / "saved again"))
    assert reopened.metrics.overcalled_ml == again.metrics.overcalled_ml == pytest.approx(0.015)


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        (20 * CHANCE - 10, "logits"),
        (np.where(MASK, np.nan, CHANCE), "NaN"),
        (DRAWS, "_samples"),
        (CLASSES[::-1], "background first"),
    ],
)
def test_what_is_no_prediction_is_refused(tmp_path, stored, words):
    nifti(tmp_path / "made_0.nii", stored)
    with pytest.raises(PbnnError, match=words):
        read(tmp_path)


def test_bad_arrays_are_refused(tmp_path):
    file = tmp_path / "made_0.npz"
    for words, write in {
        "damaged": lambda: file.write_bytes(b"PK"),
        "no array of numbers": lambda: np.savez(file, probabilities=np.array([{}])),
        "does not show how it lies": lambda: np.savez(file, probabilities=CLASSES[..., 1:]),
    }.items():
        write()
        with pytest.raises(PbnnError, match=words):
            read(tmp_path)
    np.savez(file, probabilities=CLASSES)
    nifti(tmp_path / "made_0.nii", np.roll(MASK, 12, axis=2))
    with pytest.raises(PbnnError, match="do not fit the mask"):
        read(tmp_path)


@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_that_may_be_the_cavity_is_not_counted_in_silence(tmp_path, classes):
    nifti(tmp_path / "made_0.nii", np.stack([1 - CHANCE, *[CHANCE / classes] * classes]))
    assert ("imported-labels" in codes(read(tmp_path))) == (classes == 4)
