import numpy as np
import pytest
from scipy import special

from napari_pbnn.uncertainty.expected_dice import dice_features, expected_dice, fit_expected_dice


def test_a_sign_of_quality_never_lowers_the_estimate():
    rng = np.random.default_rng(0)
    rows = [{"good": rng.normal(), "perverse": rng.normal()} for _ in range(200)]
    dice = [special.expit(2 + 0.5 * row["good"] - 0.2 * row["perverse"]) for row in rows]
    fitted = fit_expected_dice(rows, dice, list(rows[0]))
    assert fitted.weights == pytest.approx({"good": 0.5, "perverse": 0}, abs=0.08)
    assert expected_dice(fitted, {"good": 0, "perverse": 0}) == pytest.approx(0.88, abs=0.01)


def test_the_implied_dice_is_that_of_truths_drawn_from_the_chances():
    rng = np.random.default_rng(0)
    chance = rng.beta(0.3, 0.6, 200_000).astype(np.float32)
    prediction, truth = chance > 0.5, rng.random(chance.shape) < chance
    dice = 2 * np.sum(prediction & truth) / (prediction.sum() + truth.sum())
    implied = special.expit(dice_features(prediction, chance, 0.9, 1)["implied_dice"])
    assert implied == pytest.approx(dice, abs=0.005)
