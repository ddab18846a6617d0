"""An imported model on one labelled case, to catch a wrong order of sequences or of axes."""

import copy
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations, product
from typing import TypeVar

import numpy as np
import torch

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.models.imported import OPPOSITE, MonaiArchitecture
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.progress import part_of
from napari_pbnn.sampling.devices import choose_device, exclusive, on_device
from napari_pbnn.sampling.explaining import mean_probability

T = TypeVar("T")

LOW_DICE = 0.7
# Of some thirty wrong settings, the luckiest often gains a little.
_CLEAR_GAIN = 0.05
# Where every setting misses the tumour, the least bad one says nothing of how it was trained.
_FINDS_TUMOUR = 0.3
_SIDE, _FLAT_SLICES = 96, 3


@dataclass(frozen=True)
class Trial:
    """The Dice of the whole case, and the settings that did best on a block round its tumour.

    Attributes
    ----------
    sequences, axes
        None unless another found the tumour, and clearly better than the card's.
    block_dice
        On the block: with the card's settings, and with these.
    """

    dice: float
    sequences: tuple[str, ...] | None
    axes: str | None
    block_dice: tuple[float, float]


def try_on(case: Case, model: Model, device: str = "auto") -> Generator[float, None, Trial]:
    """Yields the share that is done."""
    if case.truth is None or not case.truth.any() or case.missing:
        raise PbnnError(
            f"{case.name} lacks a sequence or a labelled tumour. Check on another case."
        )
    probability = yield from part_of(mean_probability(case, model, device), 0, 0.3)
    shape, inputs, chosen = model.card.architecture, model.card.preprocessing, choose_device(device)
    assert isinstance(shape, MonaiArchitecture)
    block = _block(case.truth, shape.spatial_dims)
    truth, brain = case.truth[block], case.brain[block]
    images = torch.from_numpy(standardise(case, inputs.sequences, inputs.normalisation)[:, *block])
    with exclusive(chosen):
        network = copy.deepcopy(model.network).to(chosen)

    @cache
    def score(order: tuple[str, ...], axes: str) -> float:
        vars(network)["architecture"] = shape.model_copy(update={"axes": axes})
        x = images[[inputs.sequences.index(name) for name in order]].to(chosen)
        logits = network(x[None] if shape.spatial_dims == 3 else x.transpose(0, 1))
        return overlap((logits[:, 0].reshape(truth.shape) > 0).cpu().numpy() & brain, truth, 1).dice

    orders = list(permutations(inputs.sequences))
    steps = _best(orders, lambda each: score(each, shape.axes))
    order = yield from part_of(on_device(chosen, steps), 0.3, 0.8)
    turns = _best(_usual_axes(shape.axes), partial(score, order))
    axes = yield from part_of(on_device(chosen, turns), 0.8, 1)
    if score(order, axes) < _FINDS_TUMOUR:
        order, axes = inputs.sequences, shape.axes
    return Trial(
        overlap(probability > 0.5, case.truth, 1).dice,
        None if order == inputs.sequences else order,
        None if axes == shape.axes else axes,
        (score(inputs.sequences, shape.axes), score(order, axes)),
    )


def _best(choices: Sequence[T], score: Callable[[T], float]) -> Generator[float, None, T]:
    """The first choice, unless another scores clearly more."""
    scores = []
    for choice in choices:
        scores.append(score(choice))
        yield len(scores) / len(choices)
    return choices[int(np.argmax(scores)) if max(scores) > scores[0] + _CLEAR_GAIN else 0]


def _block(truth: np.ndarray, dims: int) -> tuple[slice, ...]:
    """A cube about the tumour's centre; for a 2-D network, a few whole slices through it."""
    points = np.nonzero(truth)
    if dims == 2:
        first, last = (int(at) for at in np.quantile(points[0], [0.25, 0.75]))
        return (slice(first, last + 1, max((last - first) // (_FLAT_SLICES - 1), 1)),)
    starts = [
        max(min(int(np.median(at)) - _SIDE // 2, size - _SIDE), 0)
        for at, size in zip(points, truth.shape, strict=True)
    ]
    return tuple(slice(start, start + _SIDE) for start in starts)


def _usual_axes(axes: str) -> list[str]:
    """These, then every mirroring, the first two swapped, and all reversed as in ITK's arrays."""
    mirrored = map("".join, product(*((letter, OPPOSITE[letter]) for letter in axes)))
    return [*mirrored, axes[1::-1] + axes[2:], axes[::-1]]
