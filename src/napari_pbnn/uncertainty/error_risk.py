"""For each voxel, the chance that the prediction there is wrong.

Neither a network's probability nor the spread of its samples is an error rate. A small perceptron,
fitted on held-out cases, turns them and their 3-D surroundings into one.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING
from napari_pbnn.uncertainty.calibration import Perceptron
from napari_pbnn.uncertainty.push_forward import PushForward

Map = NDArray[np.float32]
Mask = NDArray[np.bool_]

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
    *("deviation", "logit_spread", "deviation_2mm"),
)
NEAR_FEATURES = (
    *("logit", "mean_logit_1mm", "mean_logit_4mm", "logit_1mm", "logit_2mm", "logit_4mm"),
    *("logit_8mm", "doubt_2mm", "doubt_8mm", "softness", "mask", "mask_4mm", "mask_8mm", "depth"),
    *(f"image_{n}{part}" for n in (1, 2) for part in ("", "_outside", "_inside")),
)
"""`softness` is the whole region's closeness to 0.5, for its size. Each of two images gives its
value at the voxel, its mean outside the mask nearby, and its mean inside the mask. None looks at
the samples' spread, which does not improve the fit."""

# The two sequences on which a rater outlines a region, if they are not those for the whole tumour.
_SEEN_ON = {CORE: ("t1ce", "t2"), ENHANCING: ("t1ce", "t1")}

RATER_MM = 2
"""How far apart two raters' outlines commonly lie."""

_RATER_BALL = np.square(np.indices((2 * RATER_MM + 1,) * 3) - RATER_MM).sum(axis=0) <= RATER_MM**2
_CHUNK = 65_536
# Voxels are near possible tumour if their probability, or that blurred by 4 mm, is above these.
_POSSIBLE, _NEAR = 0.02, 0.003
_NEAR_MM = 12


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


def near_features(
    stats: PushForward, prediction: Mask, case: Case, region: str
) -> tuple[Mask, Map]:
    """Which brain voxels are near possible tumour, and their `NEAR_FEATURES` (feature, voxel)."""
    box = nonzero_box(stats.mean > _POSSIBLE, margin=_NEAR_MM)
    mean, brain, near = stats.mean[box], stats.brain[box], np.zeros_like(stats.brain)
    if not mean.size:
        return near[stats.brain], np.empty((len(NEAR_FEATURES), 0), np.float32)
    mask, blurred = prediction[box].astype(np.float32), {mm: _blur(mean, mm) for mm in (1, 2, 4)}
    at = near[box] = brain & ((mean > _POSSIBLE) | (blurred[4] > _NEAR))
    half, at_half = (slice(None, None, 2),) * 3, tuple(each // 2 for each in np.nonzero(at))

    def wide(values: NDArray, mm: int) -> Map:
        """A wide blur loses nothing at half the resolution."""
        return _blur(values[half].astype(np.float32), mm // 2)[at_half]

    logit, closeness, outside = _logit(mean), 4 * mean * (1 - mean), brain * (1 - mask)
    columns = {
        "logit": logit[at],
        "mean_logit_1mm": _blur(logit, 1)[at],
        "mean_logit_4mm": wide(logit, 4),
        **{f"logit_{mm}mm": _logit(values[at]) for mm, values in blurred.items()},
        "logit_8mm": _logit(wide(mean, 8)),
        "doubt_2mm": 2 * np.sqrt(_blur(closeness, 2)[at].clip(0)),
        "doubt_8mm": 2 * np.sqrt(wide(closeness, 8).clip(0)),
        "softness": np.log((closeness.sum() + 1) / (mean.sum() + 1)),
        "mask": mask[at],
        "mask_4mm": wide(mask, 4),
        "mask_8mm": wide(mask, 8),
        "depth": wide(brain, 4),
    }
    share_outside = wide(outside, 8) + 1e-3
    for number, name in enumerate(_SEEN_ON.get(region, ("flair", "t2")), 1):
        image = case.sequences[name]
        values = image[half][stats.brain[half]].astype(np.float64)
        z = ((image[box] - values.mean()) / (values.std() or 1)).clip(-6, 6).astype("f4") * brain
        columns[f"image_{number}"] = _blur(z, 1)[at]
        columns[f"image_{number}_outside"] = wide(z * outside, 8) / share_outside
        columns[f"image_{number}_inside"] = (z * mean).sum() / mean.sum()
    table = np.empty((len(NEAR_FEATURES), len(at_half[0])), np.float32)
    for row, name in zip(table, NEAR_FEATURES, strict=True):
        row[...] = columns[name]
    return near[stats.brain], table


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


def tumour_chance(
    model: Perceptron, stats: PushForward, prediction: Mask, case: Case, region: str
) -> Map:
    """The calibrated chance of a region for each brain voxel. `near_only` needs the images."""
    if not model.near_only:
        return apply(model, features(stats, model.features))
    near, table = near_features(stats, prediction, case, region)
    chance = np.zeros(len(near), np.float32)
    chance[near] = apply(model, table[[NEAR_FEATURES.index(name) for name in model.features]])
    return chance


def beyond_margin(risk: Map, prediction: Mask) -> Map:
    """Where the outline may be wrong by more than `RATER_MM`, from an error risk on the same grid.

    Raters disagree by a millimetre or two all round a tumour, so the error risk is high along the
    whole outline. Here a voxel within that rim keeps no more risk than the voxels just beyond the
    rim, on its own side of the outline, have near it. All other voxels keep their risk.
    """
    shown, box = risk.copy(), nonzero_box(prediction, margin=2 * RATER_MM + 2)
    if not prediction.any():
        return shown
    for side in (prediction[box], ~prediction[box]):
        deep = ndimage.binary_erosion(side, _RATER_BALL, border_value=1)
        beyond = ndimage.maximum_filter(risk[box] * deep, 2 * RATER_MM + 1)
        # A part too thin to have anything beyond its rim may be wrong as a whole.
        thick = ndimage.maximum_filter(deep, 4 * RATER_MM + 1)
        np.minimum(shown[box], beyond, out=shown[box], where=side & thick & ~deep)
    return shown


def risk_of(prediction: NDArray[np.bool_], chance: Map) -> Map:
    return np.where(prediction, 1 - chance, chance)
