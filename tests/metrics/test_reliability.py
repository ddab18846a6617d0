import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

from napari_pbnn.metrics.reliability import BINS, reliability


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
