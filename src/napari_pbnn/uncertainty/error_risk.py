"""For each voxel, the chance that the prediction there is wrong.

Neither a network's probability nor the spread of its samples is an error rate. A small perceptron,
fitted on held-out cases, turns them and their 3-D surroundings into one.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from napari_pbnn.uncertainty.calibration import Perceptron
from napari_pbnn.uncertainty.push_forward import PushForward

Map = NDArray[np.float32]

SAMPLE_FEATURES = ("deviation", "logit_spread", "deviation_2mm")
# Calibrations store these names. The two that begin with "doubt" are the closeness to 0.5, blurred.
FEATURES = (
    "logit",
    "logit_1mm",
    "logit_2mm",
    "logit_4mm",
    "logit_8mm",
    "logit_across_slices",
    "mean_logit_1mm",
    "doubt_2mm",
    "doubt_8mm",
    "depth",
    *SAMPLE_FEATURES,
)
_CHUNK = 65_536


def features(stats: PushForward, names: Sequence[str] = FEATURES) -> Map:
    """(feature, brain voxel), each of order one; voxels in the order of `array[stats.brain]`."""
    brain = stats.brain[stats.box]
    table = np.empty((len(names), np.count_nonzero(brain)), np.float32)
    for name, values in _maps(stats.mean[stats.box], stats.deviation[stats.box], brain):
        if name in names:
            table[names.index(name)] = values[brain]
    return table


def _maps(mean: Map, deviation: Map, brain: NDArray[np.bool_]) -> Iterator[tuple[str, Map]]:
    logit = _logit(mean)
    yield "logit", logit
    yield "mean_logit_1mm", _blur(logit, 1)
    yield "logit_across_slices", _logit(ndimage.gaussian_filter1d(mean, 2, axis=0))
    for mm in (1, 2, 4, 8):
        yield f"logit_{mm}mm", _logit(_blur(mean, mm))
    closeness = 4 * mean * (1 - mean)
    for mm in (2, 8):
        yield f"doubt_{mm}mm", 2 * np.sqrt(_blur(closeness, mm).clip(0))
    yield "depth", _blur(np.pad(brain, 2).astype(np.float32), 2)[2:-2, 2:-2, 2:-2]
    yield "deviation", 3 * np.sqrt(deviation)
    yield "logit_spread", np.log1p(4 * deviation / (closeness + np.float32(0.004)))
    yield "deviation_2mm", 3 * np.sqrt(_blur(deviation, 2).clip(0))


def _logit(probability: Map) -> Map:
    probability = probability.clip(1e-4, 1 - 1e-4)
    return np.log(probability / (1 - probability)) / 4


def _blur(values: Map, sigma_mm: int) -> Map:
    if sigma_mm <= 2:
        return ndimage.gaussian_filter(values, sigma_mm, truncate=2.5)
    # Two box filters come close to a Gaussian, at a cost that does not grow with its width.
    side = round((6 * sigma_mm**2 + 1) ** 0.5) | 1
    return ndimage.uniform_filter(ndimage.uniform_filter(values, side), side)


def apply(model: Perceptron, table: Map) -> Map:
    """The chance of tumour for each column of `features`."""
    hidden, biases, output, linear = (
        np.array(weights, np.float32)
        for weights in (
            model.hidden_weights,
            model.hidden_biases,
            model.output_weights,
            model.linear_weights,
        )
    )
    logits = [
        output @ np.maximum(hidden @ chunk + biases[:, None], 0) + linear @ chunk + model.bias
        for chunk in np.split(table, range(_CHUNK, table.shape[1], _CHUNK), axis=1)
    ]
    return special.expit(np.concatenate(logits))


def tumour_chance(model: Perceptron, stats: PushForward) -> Map:
    """The calibrated chance of tumour for each brain voxel."""
    return apply(model, features(stats, model.features))


def risk_of(prediction: NDArray[np.bool_], chance: Map) -> Map:
    return np.where(prediction, 1 - chance, chance)
