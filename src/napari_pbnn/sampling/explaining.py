"""Why? Each sequence's part in a region's uncertainty, and in its prediction.

In a Bayesian first layer each weight reads one sequence, so drawing only one sequence's weights
gives the variance that enters through it. Taking a sequence away shows what the prediction owes it.
"""

import copy
import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from napari_pbnn.analysis.boxes import Box
from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.cases.case import SEQUENCES, Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model
from napari_pbnn.results.explanation import Explanation
from napari_pbnn.results.settings import ModelRecord, Settings
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.predictor import Block, Predictor
from napari_pbnn.sampling.slices import Slices, probabilities

Mask = NDArray[np.bool_]

FIRST_LAYER = "encoder_1a"
LEAST_SAMPLES = 2

_ALL = "all"


def explain(
    case: Case,
    model: Model,
    region: Mask,
    *,
    samples: int = 16,
    seed: int = 0,
    threshold: float = 0.5,
    device: str = "auto",
) -> Generator[float, None, Explanation]:
    """Explain the brain voxels of `region`, yielding the share of the work that is done."""
    drawing = Settings(samples=samples, seed=seed, method="posterior")
    if samples < LEAST_SAMPLES:
        raise PbnnError(f"A variance needs {LEAST_SAMPLES} samples or more.")
    if not (region := region & case.brain).any():
        raise PbnnError("The region holds no brain. Draw or choose one that does.")
    chosen, slices = choose_device(device), Slices(case, model)
    mean = _mean_predictor(model, chosen)
    drawn = {}
    if FIRST_LAYER in bayesian_layers(model.network):
        models = {**{name: _varying_in(model, name) for name in SEQUENCES}, _ALL: model}
        drawn = {
            name: Predictor(each, drawing, chosen, half=False) for name, each in models.items()
        }

    means: dict[str, list[NDArray]] = {name: [] for name in (_ALL, *SEQUENCES)}
    variances: dict[str, list[NDArray]] = {name: [] for name in drawn}
    by_draw = {name: np.zeros(samples) for name in drawn}
    indices = np.flatnonzero(region.any(axis=(1, 2))).tolist()
    for number, index in enumerate(indices):
        window = Box.around(region[index])
        block, inside = slices.block(mean, index, window), region[index][window.slices]
        done, share = number / len(indices), 1 / len(indices) / max(len(drawn), 1)
        for name, found in means.items():
            seen = block if name == _ALL else _without(block, model, name)
            members = yield from probabilities(mean, seen, len(model.members), done, 0)
            found.append(members[:, inside].mean(axis=0))
        for turn, (name, predictor) in enumerate(drawn.items()):
            draws = yield from probabilities(predictor, block, samples, done + turn * share, share)
            values = draws[:, inside].astype(np.float64)
            squares = (values - values.mean(axis=0)) ** 2
            variances[name].append((squares.sum(axis=0) / (samples - 1)).astype(np.float32))
            by_draw[name] += squares.sum(axis=1)

    without, variance = (
        {name: np.concatenate(parts) for name, parts in found.items()}
        for found in (means, variances)
    )
    return Explanation(
        case,
        ModelRecord(model.name, model.fingerprint),
        samples,
        seed,
        threshold,
        region,
        probability=without.pop(_ALL),
        without=without,
        total_variance=variance.pop(_ALL, None),
        variance=variance,
        share_error=_share_errors(by_draw) if drawn else None,
    )


def mean_probability(
    case: Case, model: Model, device: str = "auto"
) -> Generator[float, None, NDArray[np.float32]]:
    """One pass with the mean weights over the whole brain."""
    predictor, slices = _mean_predictor(model, choose_device(device)), Slices(case, model)
    probability = np.zeros(case.brain.shape, np.float32)
    indices = np.flatnonzero(case.brain.any(axis=(1, 2))).tolist()
    for number, index in enumerate(indices):
        block, done = slices.block(predictor, index), number / len(indices)
        members = yield from probabilities(predictor, block, len(model.members), done, 0)
        probability[index][block.box.slices] = members.mean(axis=0)
    return probability * case.brain


def thinned(region: Mask, step: int) -> Mask:
    """One axial slice in `step` of a region, about its middle one."""
    indices, kept = np.flatnonzero(region.any(axis=(1, 2))), np.zeros_like(region)
    chosen = indices[len(indices) // 2 % step :: step]
    kept[chosen] = region[chosen]
    return kept


def _mean_predictor(model: Model, device: torch.device) -> Predictor:
    method = "ensemble" if len(model.members) > 1 else "deterministic"
    return Predictor(model, Settings(method=method), device, half=False)


def _channels(model: Model, sequence: str) -> slice:
    """A sequence's input channels: one for each slice that the network sees at once."""
    inputs = model.card.preprocessing
    first = inputs.sequences.index(sequence) * len(inputs.slice_offsets)
    return slice(first, first + len(inputs.slice_offsets))


@torch.no_grad()
def _varying_in(model: Model, sequence: str) -> Model:
    """A copy with no spread but in the first layer's weights on `sequence`.

    Those get the same noise in draw k as they do in the model itself.
    """
    network, own = copy.deepcopy(model.network), _channels(model, sequence)
    layers = bayesian_layers(network)
    spread = layers[FIRST_LAYER].rho_kernel[:, own].clone()
    for layer in layers.values():
        for part in layer.gaussians():
            part.rho.fill_(-math.inf)
    layers[FIRST_LAYER].rho_kernel[:, own] = spread
    return Model(model.card, (network,), model.name)


@torch.inference_mode()
def _without(block: Block, model: Model, sequence: str) -> Block:
    """Zeros are what the network gets for a sequence that is missing."""
    inputs = block.inputs.clone()
    inputs[:, _channels(model, sequence)] = 0
    return replace(block, inputs=inputs)


def _share_errors(by_draw: dict[str, NDArray[np.float64]]) -> dict[str, float] | None:
    """From each draw's summed squared distance from the mean, leaving out one draw at a time."""
    squares = np.array([by_draw[name] for name in SEQUENCES])
    count = squares.shape[1]
    left = squares.sum(axis=1, keepdims=True) - squares * count / (count - 1)
    if count <= LEAST_SAMPLES or not (left.sum(axis=0) > 0).all():
        return None
    errors = (left / left.sum(axis=0)).std(axis=1) * math.sqrt(count - 1)
    return dict(zip(SEQUENCES, errors.tolist(), strict=True))
