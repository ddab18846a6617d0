import pytest

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.predictions.files import PredictionFiles


def folder_of(root, names):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return PredictionFiles(root)


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("case_1.nii.gz", "case_10.nii.gz case_1_2.nii.gz case_1_0000.nii.gz plans.json"),
        ("CASE-1_pred.mha", "case_1_uncertainty.nii.gz case_1_gt.nii.gz ._case_1.nii.gz"),
        ("seg_case_1.nrrd", "case_1_followup.nii.gz"),
        ("case_1_swin.nii", "case_2_swin.nii"),
        ("case_1.npz", "case_1.nii.gz case_1.pkl"),
        ("case_1_prob.nii.gz", "case_1_mask.nii.gz case_1.npz"),
        ("case_1/probability.nii.gz", "case_1/prediction.nii.gz case_1/state.npz case_1/inner.nii"),
        ("case_1_flair/case_1_flair_seg.nii.gz", "case_2_flair/case_2_flair_seg.nii.gz"),
        ("case_1_0000/case_1_0000_seg.nii.gz", "case_1_0000.nii.gz case_10_0000_seg.nii.gz"),
        ("case_1/case_1_pred.nii", "case_1/case_1_seg.nii case_1/case_1_t1.nii case_1/t2.nii"),
        ("case_1.nii.gz", "postprocessed/case_1.nii.gz gt_segmentations/case_1.nii.gz"),
        ("fold_2/case_1.nii fold_10/case_1.npz", "fold_10/case_1.nii ensemble/case_1.nii"),
        ("case_1_fold0.nii case_1_fold1.nii", "case_1.nii case_2_fold0.nii"),
        ("case_1.nii.gz", "case_1_run2.nii.gz"),
        ("case_1.nii", "case_1_run1.nii case_1_run2_prob.nii model_2/case_1.nii"),
        ("case_1.nii", "case_1_seed2.nii case_1_seed3.nii"),
        ("case_1.nii", "fold_0/case_1.nii"),
        ("case_1_run1.nii case_1_run2.nii", ""),
        ("fold_3/validation/case_1.nii", "crossval_results_folds_0_1_2_3_4/case_1.nii"),
    ],
)
def test_a_case_gets_its_own_files_and_no_others(tmp_path, wanted, others):
    found = folder_of(tmp_path, f"{wanted} {others}").files_for("case_1")
    assert found == tuple(tmp_path / name for name in wanted.split())


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("case_10.nii case_1_2.nii case_1b.nii", "No file"),
        ("unet/case_1.nii swin/case_1.nii", "Both swin/case_1.nii and unet/case_1.nii"),
        ("2d/fold_0/case_1.nii 3d/fold_1/case_1.nii", "Both"),
        ("case_1_pred.nii case_1_seg.nii", "Both"),
        ("case_1_post.nii case_2_post.nii", "No file"),
        ("case_1_tp2_seg.nii case_2_tp2_seg.nii", "No file"),
        ("case_1_0000.nii case_1_0001_seg.nii", "No file"),
        ("case_1_tumor_mask.nii case_1_edema_mask.nii", "parts of one tumour"),
        ("notes.txt", "holds no predictions"),
    ],
)
def test_nothing_is_guessed(tmp_path, names, words):
    with pytest.raises(PbnnError, match=words):
        folder_of(tmp_path, names).files_for("case_1")


def test_the_unmatched_are_listed_both_ways(tmp_path):
    files = folder_of(tmp_path, "a.nii a.npz fold_0/stray.nii")
    assert files.unmatched(["a", "b"]) == [
        "Cases without a prediction (1): b.",
        "Predictions without a case (1): fold_0/stray.nii.",
    ]
    assert files.unmatched(["a", "stray"]) == []


def test_a_second_run_that_is_left_out_is_named(tmp_path):
    (sentence,) = folder_of(tmp_path, "a.nii a_run2.nii").unmatched(["a"])
    assert sentence.endswith("(1): a_run2.nii.")


def test_a_follow_up_does_not_stand_in_for_the_first_scan(tmp_path):
    files, cases = folder_of(tmp_path, "a_post.nii b_post.nii"), ["a", "a_post", "b_post"]
    files.share_among(cases)
    assert files.files_for("a_post") == (tmp_path / "a_post.nii",)
    assert files.unmatched(cases) == ["Cases without a prediction (1): a."]
    with pytest.raises(PbnnError, match="No file"):
        files.files_for("a")
