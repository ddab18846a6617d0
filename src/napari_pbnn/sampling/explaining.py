"""Why? Each sequence's part in a region's uncertainty, and in its prediction.

In a Bayesian first layer each weight reads one sequence, so drawing only one sequence's weights
gives the variance that enters through it. Taking a sequence away shows what the prediction owes it.
"""

import copy
import math
from collections.abc import Generator
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.progress import part_of
from napari_pbnn.runs.explanation import Explanation
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.probes import probe

Mask = NDArray[np.bool_]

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
    chosen, inputs = choose_device(device), model.card.preprocessing
    volume = standardise(case, inputs.sequences, inputs.normalisation)
    mean = probe(case, volume, model, _mean_settings(model), chosen)
    drawn = {}
    if bayesian_layers(model.network).keys() & model.card.architecture.input_layers:
        models = {**{name: _varying_in(model, name) for name in SEQUENCES}, _ALL: model}
        drawn = {name: probe(case, volume, each, drawing, chosen) for name, each in models.items()}

    means: dict[str, list[NDArray]] = {name: [] for name in (_ALL, *SEQUENCES)}
    variances: dict[str, list[NDArray]] = {name: [] for name in drawn}
    by_draw = {name: np.zeros(samples) for name in drawn}
    groups, members = mean.groups(region), len(model.members)
    passes = np.cumsum([0, *([members] * len(means) + [samples] * len(drawn)) * len(groups)])
    stretches = pairwise((passes / passes[-1]).tolist())
    for group in groups:
        for name, found in means.items():
            # Zeros are what the network gets for a sequence that is missing.
            steps = mean.values(group, members, region, _channels(model, name))
            found.append((yield from part_of(steps, *next(stretches))).mean(axis=0))
        for name, each in drawn.items():
            draws = yield from part_of(each.values(group, samples, region), *next(stretches))
            values = draws.astype(np.float64)
            squares = (values - values.mean(axis=0)) ** 2
            variances[name].append((squares.sum(axis=0) / (samples - 1)).astype(np.float32))
            by_draw[name] += squares.sum(axis=1)

    without, variance = (
        {name: np.concatenate(parts) for name, parts in found.items()}
        for found in (means, variances)
    )
    return Explanation(
        case,
        ModelRecord(model.name, model.fingerprint, notes=model.card.notes),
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
    inputs = model.card.preprocessing
    volume = standardise(case, inputs.sequences, inputs.normalisation)
    mean = probe(case, volume, model, _mean_settings(model), choose_device(device))
    groups, parts = mean.groups(case.brain), []
    for number, group in enumerate(groups):
        stretch = number / len(groups), (number + 1) / len(groups)
        parts.append((yield from part_of(mean.values(group, len(model.members)), *stretch)))
    probability = np.zeros(case.brain.shape, np.float32)
    probability[case.brain] = np.concatenate([part.mean(axis=0) for part in parts])
    return probability


def thinned(region: Mask, step: int) -> Mask:
    """One axial slice in `step` of a region, about its middle one."""
    indices, kept = np.flatnonzero(region.any(axis=(1, 2))), np.zeros_like(region)
    chosen = indices[len(indices) // 2 % step :: step]
    kept[chosen] = region[chosen]
    return kept


def _mean_settings(model: Model) -> Settings:
    return Settings(method="ensemble" if len(model.members) > 1 else "deterministic")


def _channels(model: Model, sequence: str) -> slice:
    """A sequence's input channels: one for each slice that the network sees at once."""
    inputs = model.card.preprocessing
    if sequence not in inputs.sequences:
        return slice(0)
    first = inputs.sequences.index(sequence) * len(inputs.slice_offsets)
    return slice(first, first + len(inputs.slice_offsets))


@torch.no_grad()
def _varying_in(model: Model, sequence: str) -> Model:
    """A copy with no spread but in the first layer's weights on `sequence`.

    Those get the same noise in draw k as they do in the model itself. A residual block has two
    first layers.
    """
    network, own = copy.deepcopy(model.network), _channels(model, sequence)
    for name, layer in bayesian_layers(network).items():
        kernel = next(layer.gaussians()).rho
        spread = kernel[:, own].clone() if name in model.card.architecture.input_layers else None
        for part in layer.gaussians():
            part.rho.fill_(-math.inf)
        if spread is not None:
            kernel[:, own] = spread
    return Model(model.card, (network,), model.name)


def _share_errors(by_draw: dict[str, NDArray[np.float64]]) -> dict[str, float] | None:
    """From each draw's summed squared distance from the mean, leaving out one draw at a time."""
    squares = np.array([by_draw[name] for name in SEQUENCES])
    count = squares.shape[1]
    left = squares.sum(axis=1, keepdims=True) - squares * count / (count - 1)
    if count <= LEAST_SAMPLES or not (left.sum(axis=0) > 0).all():
        return None
    errors = (left / left.sum(axis=0)).std(axis=1) * math.sqrt(count - 1)
    return dict(zip(SEQUENCES, errors.tolist(), strict=True))
