"""Each sequence's part in the uncertainty of an area, and in its prediction.

In a Bayesian first layer each weight reads one sequence, so drawing only one sequence's weights
gives the variance that enters through it. Taking a sequence away shows what the prediction owes it.
"""

import copy
import math
from collections.abc import Callable, Generator
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.progress import part_of
from napari_pbnn.runs.explanation import Explanation
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.predictor import Mask, Predictor, Values
from napari_pbnn.sampling.sampler import predictor_for

T = TypeVar("T")

LEAST_SAMPLES = 2

_ALL = "all"
_MEAN_WEIGHTS = Settings(method="ensemble")
_FIRST_MEMBER = (
    "The shares of uncertainty are those of the ensemble's first member. They leave out how the "
    "members differ."
)


def explain(
    case: Case,
    model: Model,
    region: Mask,
    *,
    samples: int = 16,
    seed: int = 0,
    threshold: float = 0.5,
    device: str = "auto",
    tumour_region: str = WHOLE,
) -> Generator[float, None, Explanation]:
    """Explain the prediction of `tumour_region` in the brain voxels of the mask `region`.

    It yields the share of the work that is done.
    """
    drawing, card = Settings(samples=samples, seed=seed, method="posterior"), model.card
    if samples < LEAST_SAMPLES:
        raise PbnnError(f"A variance needs {LEAST_SAMPLES} samples or more.")
    if not (region := region & case.brain).any():
        raise PbnnError("The region holds no brain. Draw or choose one that does.")
    if tumour_region not in card.regions:
        raise PbnnError(f"{model.name} gives no {tumour_region!r}, only {', '.join(card.regions)}.")
    chosen, inputs = choose_device(device), card.preprocessing
    volume = standardise(case, inputs.sequences, inputs.normalisation)
    names = (_ALL, *SEQUENCES)
    drawn = names if bayesian_layers(model.network).keys() & card.architecture.input_layers else ()
    passes = np.cumsum([0, *[len(model.members)] * len(names), *[samples] * len(drawn)])
    stretches = pairwise((passes / passes[-1]).tolist())

    without: dict[str, Values] = {}
    for name in names:
        # Zeros are what the network gets for a sequence that is missing.
        kept = np.array([each != name for each in inputs.sequences]).reshape(-1, 1, 1, 1)
        predictor = predictor_for(case, model, _MEAN_WEIGHTS, chosen, volume=volume * kept)
        without[name] = yield from part_of(
            _mean(predictor, region, tumour_region), *next(stretches)
        )

    def spread(draws: Values) -> tuple[NDArray, NDArray]:
        squares = (draws - draws.mean(axis=0, dtype=np.float64)) ** 2
        return (squares.sum(axis=0) / (samples - 1)).astype(np.float32), squares.sum(axis=1)

    variance, by_draw = {}, {}
    for name in drawn:
        predictor = predictor_for(case, _varying_in(model, name), drawing, chosen, volume=volume)
        steps = _reduced(predictor, region, samples, tumour_region, spread)
        by_voxel, sums = zip(*(yield from part_of(steps, *next(stretches))), strict=True)
        variance[name], by_draw[name] = np.concatenate(by_voxel), np.sum(sums, axis=0)

    notes = card.notes | ({"first-member": _FIRST_MEMBER} if drawn and card.members > 1 else {})
    return Explanation(
        case,
        ModelRecord(model.name, model.fingerprint, notes=notes),
        samples,
        seed,
        threshold,
        region,
        probability=without.pop(_ALL),
        without=without,
        total_variance=variance.pop(_ALL, None),
        variance=variance,
        share_error=_share_errors(by_draw) if drawn else None,
        tumour_region=tumour_region,
    )


def mean_probability(
    case: Case, model: Model, device: str = "auto"
) -> Generator[float, None, Values]:
    """The whole tumour's probability from one pass of each member, with its mean weights."""
    predictor = predictor_for(case, model, _MEAN_WEIGHTS, choose_device(device))
    probability = np.zeros(case.brain.shape, np.float32)
    probability[case.brain] = yield from _mean(predictor, case.brain, WHOLE)
    return probability


def _mean(predictor: Predictor, mask: Mask, region: str) -> Generator[float, None, Values]:
    count = len(predictor.members)
    parts = yield from _reduced(predictor, mask, count, region, lambda draws: draws.mean(axis=0))
    return np.concatenate(parts)


def _reduced(
    predictor: Predictor, mask: Mask, count: int, region: str, reduce: Callable[[Values], T]
) -> Generator[float, None, list[T]]:
    """Reduce the samples of each group of slices in turn, so that few are held at once."""
    groups, parts = predictor.groups(mask), []
    for number, group in enumerate(groups):
        steps = predictor.samples(group, mask, count, region)
        draws = yield from part_of(steps, number / len(groups), (number + 1) / len(groups))
        parts.append(reduce(draws))
    return parts


def thinned(region: Mask, step: int) -> Mask:
    """One axial slice in `step` of a region, about its middle one."""
    indices, kept = np.flatnonzero(region.any(axis=(1, 2))), np.zeros_like(region)
    chosen = indices[len(indices) // 2 % step :: step]
    kept[chosen] = region[chosen]
    return kept


@torch.no_grad()
def _varying_in(model: Model, sequence: str) -> Model:
    """The first member alone, with no spread but in its first layer's weights on `sequence`.

    Those get the same noise in draw k as they do in the model itself. A residual block has two
    first layers. With `_ALL`, every weight keeps its spread.
    """
    network, card = copy.deepcopy(model.network), model.card
    inputs = card.preprocessing
    own = torch.tensor([name == sequence for name in inputs.sequences])
    own = own.repeat_interleave(len(inputs.slice_offsets))
    for name, layer in bayesian_layers(network).items() if sequence != _ALL else ():
        kernel, *others = (part.rho for part in layer.gaussians())
        if name in card.architecture.input_layers:
            # A layer that reads a whole cell has the channels of each of its voxels in turn.
            kernel[:, ~own.repeat(kernel.shape[1] // len(own))] = -math.inf
        else:
            others.append(kernel)
        for rho in others:
            rho.fill_(-math.inf)
    return Model(card, (network,), model.name)


def _share_errors(by_draw: dict[str, NDArray[np.float64]]) -> dict[str, float] | None:
    """From each draw's summed squared distance from the mean, leaving out one draw at a time."""
    squares = np.array([by_draw[name] for name in SEQUENCES])
    count = squares.shape[1]
    left = squares.sum(axis=1, keepdims=True) - squares * count / (count - 1)
    if count <= LEAST_SAMPLES or not (left.sum(axis=0) > 0).all():
        return None
    errors = (left / left.sum(axis=0)).std(axis=1) * math.sqrt(count - 1)
    return dict(zip(SEQUENCES, errors.tolist(), strict=True))
