import numpy as np
import pytest
from sklearn.metrics import auc, f1_score

from napari_pbnn.metrics.qu_brats import null_score, qu_brats

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(2000) < 0.2
PREDICTION = TRUTH ^ (RANDOM.random(2000) < 0.1)


def test_the_score_matches_filtering_voxel_by_voxel():
    doubt = RANDOM.integers(3, 60, 2000) + 40 * (PREDICTION != TRUTH)
    thresholds, rows = np.linspace(0, 100, 41), []
    for threshold in thresholds:
        kept = doubt <= threshold
        p, t = PREDICTION & kept, TRUTH & kept
        dice = 2 * (p & t).sum() / (p.sum() + t.sum()) if (p | t).any() else 1
        rows.append(
            [dice, *((~kept)[m].mean() for m in (PREDICTION & TRUTH, ~PREDICTION & ~TRUTH))]
        )
    dice, positives, negatives = (auc(thresholds, curve) / 100 for curve in np.transpose(rows))
    expected = (dice + (1 - positives) + (1 - negatives)) / 3
    assert qu_brats(doubt / 100, PREDICTION, TRUTH) == pytest.approx(expected)


def test_a_map_of_zeros_gets_the_null_score():
    expected = null_score(f1_score(TRUTH, PREDICTION))
    assert qu_brats(np.zeros(2000), PREDICTION, TRUTH) == pytest.approx(expected)
