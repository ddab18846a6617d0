import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, average_precision_score, brier_score_loss, f1_score, roc_auc_score

from napari_pbnn.metrics.uncertainty import BINS, null_score, qu_brats, ranking, reliability


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_areas_are_scikit_learns_with_and_without_ties(decimals):
    random = np.random.default_rng(decimals)
    positive = random.random(5000) < 0.05
    score = (random.normal(size=5000) + positive).round(decimals).astype(np.float32)
    found = ranking(score, positive)
    assert found.auprc == pytest.approx(average_precision_score(positive, score), abs=1e-12)
    assert found.auroc == pytest.approx(roc_auc_score(positive, score), abs=1e-12)


def test_a_constant_score_is_chance():
    found = ranking(np.zeros(10), np.arange(10) < 2)
    assert (found.auprc, found.auroc) == (0.2, 0.5)


@pytest.mark.parametrize("value", [True, False])
def test_one_class_alone_has_no_ranking(value):
    assert ranking(np.arange(4.0), np.full(4, value)) is None


RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(2000) < 0.2
PREDICTION = TRUTH ^ (RANDOM.random(2000) < 0.1)


def test_the_score_matches_filtering_voxel_by_voxel():
    uncertainty = RANDOM.integers(3, 60, 2000) + 40 * (PREDICTION != TRUTH)
    thresholds, rows = np.linspace(0, 100, 41), []
    for threshold in thresholds:
        kept = uncertainty <= threshold
        p, t = PREDICTION & kept, TRUTH & kept
        dice = 2 * (p & t).sum() / (p.sum() + t.sum()) if (p | t).any() else 1
        rows.append(
            [dice, *((~kept)[m].mean() for m in (PREDICTION & TRUTH, ~PREDICTION & ~TRUTH))]
        )
    dice, positives, negatives = (auc(thresholds, curve) / 100 for curve in np.transpose(rows))
    expected = (dice + (1 - positives) + (1 - negatives)) / 3
    assert qu_brats(uncertainty / 100, PREDICTION, TRUTH) == pytest.approx(expected)


def test_a_map_of_zeros_gets_the_null_score():
    expected = null_score(f1_score(TRUTH, PREDICTION))
    assert qu_brats(np.zeros(2000), PREDICTION, TRUTH) == pytest.approx(expected)


def test_bins_error_and_brier_are_scikit_learns():
    random = np.random.default_rng(0)
    chance = np.r_[random.random(4000), 0, 1]
    truth = random.random(chance.size) < chance**2
    found = reliability(chance, truth)
    frequency, said = calibration_curve(truth, chance, n_bins=BINS)
    np.testing.assert_allclose(found.found / found.voxels, frequency)
    np.testing.assert_allclose(found.expected / found.voxels, said)
    sizes = np.histogram(chance, BINS, (0, 1))[0]
    assert found.error == pytest.approx(np.average(abs(frequency - said), weights=sizes))
    assert found.brier == pytest.approx(brier_score_loss(truth, chance))


def test_no_voxels_give_no_figure():
    assert reliability(np.zeros(0), np.zeros(0, bool)) is None
