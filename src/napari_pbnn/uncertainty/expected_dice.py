"""The Dice to expect of a case that has no truth."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from napari_pbnn.uncertainty.calibration import DiceRegression

_RIDGE = 0.1


def dice_features(
    prediction: NDArray[np.bool_],
    chance: NDArray[np.float32],
    agreement: float | None,
    novelty: float,
) -> dict[str, float]:
    """Four signs of a good result, each rising with it.

    They are the agreement between draws, the Dice that the error risk implies, likeness to the
    training scans, and the prediction's size.
    """
    total = np.count_nonzero(prediction) + chance.sum(dtype=np.float64)
    implied = 2 * chance[prediction].sum(dtype=np.float64) / max(total, 1)
    return {
        "agreement": _logit(agreement or 0.0),
        "implied_dice": _logit(implied),
        "likeness": -float(np.log1p(novelty)),
        "size": float(np.log1p(np.count_nonzero(prediction) / 1000)),
    }


def expected_dice(model: DiceRegression, features: Mapping[str, float]) -> float:
    terms = (weight * features[name] for name, weight in model.weights.items())
    return float(special.expit(model.bias + sum(terms)))


def fit_expected_dice(
    rows: Sequence[Mapping[str, float]], dice: Sequence[float], names: Sequence[str]
) -> DiceRegression:
    """Ridge regression with no negative weight, so that few cases cannot turn a sign round."""
    x = np.array([[row[name] for name in names] for row in rows])
    y = np.array([_logit(value) for value in dice])
    scale = x.std(axis=0) + 1e-6
    penalty = np.sqrt(_RIDGE * len(y)) * np.eye(len(names))
    design = np.vstack([(x - x.mean(axis=0)) / scale, penalty])
    weights = optimize.nnls(design, np.r_[y - y.mean(), np.zeros(len(names))])[0] / scale
    return DiceRegression(
        weights=dict(zip(names, weights.tolist(), strict=True)),
        bias=float(y.mean() - x.mean(axis=0) @ weights),
    )


def _logit(share: float) -> float:
    return float(special.logit(np.clip(share, 0.01, 0.999)))
