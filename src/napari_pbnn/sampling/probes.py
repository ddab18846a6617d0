"""A model's samples in a part of a case, for looking at them and for explaining them."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.models.card import Architecture
from napari_pbnn.models.model import Model
from napari_pbnn.progress import part_of
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling import settling
from napari_pbnn.sampling.batching import Batcher
from napari_pbnn.sampling.predictor import Block, Predictor
from napari_pbnn.sampling.statistics import check_finite
from napari_pbnn.sampling.windows import WindowPredictor
from napari_pbnn.uncertainty.boxes import Box

Mask = NDArray[np.bool_]
Values = Generator[float, None, NDArray[np.float32]]


class SliceProbe:
    """For our own U-Net. Every slice is seen whole, as in exact sampling."""

    def __init__(
        self, case: Case, volume: NDArray, model: Model, settings: Settings, device: torch.device
    ) -> None:
        self._brain, self._volume, self._batcher = case.brain, volume, Batcher(device)
        self._predictor = Predictor(model, settings, device, half=False)

    def groups(self, region: Mask) -> list[list[int]]:
        """The slices of a region, in the groups that `values` takes."""
        return [[index] for index in _slices_of(region)]

    def values(
        self,
        group: Sequence[int],
        count: int,
        region: Mask | None = None,
        without: slice = slice(0),
    ) -> Values:
        """Draws 0 to `count` - 1, as (draw, voxel) of `region`, or of the brain, in a group.

        Yields the share that is done after each batch. The channels `without` are zeroed.
        """
        (index,) = group
        block = self._block(index, without)
        if region is not None:
            block = replace(block, box=Box.around(region[index]))
        inside = (self._brain if region is None else region)[index][block.box.slices]
        run = partial(self._predictor.logits, block, boxes=[block.box])
        draw_bytes = block.context.area * self._predictor.bytes_per_pixel
        parts: list[NDArray] = []
        while len(parts) < count:
            logits = self._batcher.first(range(len(parts), count), draw_bytes, run)
            parts.extend(check_finite(logits.sigmoid().cpu()).numpy())
            yield len(parts) / count
        return np.stack(parts)[:, inside]

    def inputs(self, index: int) -> NDArray[np.float32]:
        """What the network gets of a slice, as (channel, row, column)."""
        return self._block(index, slice(0)).inputs[0].cpu().numpy()

    @torch.inference_mode()
    def _block(self, index: int, without: slice) -> Block:
        context = settling.brain_box(self._brain[index], self._predictor.stride)
        block = self._predictor.block(self._volume, index, context)
        block.inputs[:, without] = 0
        return block


class WindowProbe:
    """For an imported network, with the methods of `SliceProbe`."""

    def __init__(
        self, case: Case, volume: NDArray, model: Model, settings: Settings, device: torch.device
    ) -> None:
        self._brain, self._volume = case.brain, volume
        self._predictor = WindowPredictor(case, volume, model, settings, device)

    def groups(self, region: Mask) -> list[list[int]]:
        indices, step = _slices_of(region), self._predictor.together
        return [indices[first : first + step] for first in range(0, len(indices), step)]

    def values(
        self,
        group: Sequence[int],
        count: int,
        region: Mask | None = None,
        without: slice = slice(0),
    ) -> Values:
        region = self._brain if region is None else region
        wanted = region[list(group)]
        values = np.empty((count, np.count_nonzero(wanted)), np.float32)
        for draw in range(count):
            passing = self._predictor.logits(group, region, draw, without)
            box, logits = yield from part_of(passing, draw / count, (draw + 1) / count)
            values[draw] = check_finite(logits.sigmoid().cpu()).numpy()[wanted[:, *box.slices]]
        return values

    def inputs(self, index: int) -> NDArray[np.float32]:
        """On the working grid's axes, before the network's own turning and windows."""
        return self._volume[:, index]


def probe(
    case: Case, volume: NDArray, model: Model, settings: Settings, device: torch.device
) -> SliceProbe | WindowProbe:
    """`volume` is the case as `standardise` gives it for this model."""
    kind = SliceProbe if isinstance(model.card.architecture, Architecture) else WindowProbe
    return kind(case, volume, model, settings, device)


def _slices_of(region: Mask) -> list[int]:
    return np.flatnonzero(region.any(axis=(1, 2))).tolist()
