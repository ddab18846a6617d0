import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from napari_pbnn.metrics.referral import VoxelReferral, refer_cases

SHARES = (0.5, 0.501, 0.7, 0.95, 1.0)


def voxels(decimals):
    random = np.random.default_rng(decimals)
    probability = random.random(1000).round(decimals).astype(np.float32)
    return probability, probability > 0.4, random.random(1000) < probability


@pytest.mark.parametrize("decimals", [1, 5])
def test_voxel_curves_are_scikit_learns_on_what_is_kept(decimals):
    probability, prediction, truth = voxels(decimals)
    uncertainty = np.minimum(probability, 1 - probability)
    curves = VoxelReferral(probability, prediction, truth).by(uncertainty, SHARES)
    below, tied = (
        (uncertainty < uncertainty[:, None]).sum(axis=1),
        (uncertainty == uncertainty[:, None]).sum(axis=1),
    )
    for index, share in enumerate(SHARES):
        kept = {"sample_weight": np.clip((share * 1000 - below) / tied, 0, 1)}
        assert {name: curve[index] for name, curve in curves.items()} == pytest.approx(
            {
                "accuracy": accuracy_score(truth, prediction, **kept),
                "auc": roc_auc_score(truth, probability, **kept),
                "dice": f1_score(truth, prediction, **kept),
                "tumour_kept": kept["sample_weight"][truth].mean(),
            }
        )


def test_random_is_no_uncertainty_and_ideal_drops_errors_first():
    probability, prediction, truth = voxels(3)
    referral = VoxelReferral(probability, prediction, truth)
    for name, curve in referral.by(np.zeros(1000), SHARES).items():
        assert referral.random(SHARES)[name] == pytest.approx(curve)
    right = np.mean(prediction == truth)
    assert referral.ideal(SHARES)["accuracy"] == pytest.approx([min(right / s, 1) for s in SHARES])


def test_keeping_no_tumour_is_not_a_perfect_score():
    truth = np.arange(10) < 2
    curves = VoxelReferral(truth * 1.0, truth, truth).by(truth * 1.0, (0.5, 1.0))
    assert curves["dice"] == curves["auc"] == [None, 1]


def test_cases_worked_by_hand():
    dice, uncertainty = np.array([0.2, 0.9, 0.6, 0.8]), np.array([np.inf, 0, 1, 1])
    copies = np.array([[1.0, 1, 1, 1], [2, 0, 2, 0]])
    np.testing.assert_allclose(
        refer_cases(dice, uncertainty, copies, (0.5, 0.75, 1)),
        [[(0.9 + 0.7) / 2, 2.3 / 3, 2.5 / 4], [0.6, 1.4 / 3, 0.4]],
    )
