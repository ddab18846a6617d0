import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from napari_pbnn.metrics.ranking import ranking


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
