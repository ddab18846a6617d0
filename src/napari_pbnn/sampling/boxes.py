"""The 2-D U-Net on a case, by boxes of a slice.

A change to the frames or to the boxes here needs a new `SAMPLER_VERSION`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.models.card import Architecture
from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.models.unet import STRIDE, Box
from napari_pbnn.sampling.predictor import (
    LIVE_MAPS,
    Batches,
    Mask,
    Predictor,
    Values,
    centred_frame,
    cut_out,
)

_BRAIN_MARGIN = 2
# What the decoder computes beyond a box, and its fixed cost for each box, as a margin in pixels.
_DECODER_MARGIN = 14
_BATCHES_A_TURN = 4


class BoxPredictor(Predictor):
    """The 2-D U-Net. Its encoder sees a whole slice, and its decoder runs only round some boxes."""

    # The encoder's share. Holding the features round a box fixed instead would bias a small lesion
    # by more than the sampling error.
    fixed_share = 0.4

    def _set_up(self) -> None:
        for member in self.members:
            member.to(self._dtype)

    def batches(self, indices: Sequence[int], wanted: Mask, draws: range) -> Batches:
        (index,) = indices
        x = self._on_device(self.inputs(index))[None]
        x = x.to(self._dtype, memory_format=torch.channels_last)
        inside = cut_out(wanted[0], self._frame(index))
        boxes = None if np.array_equal(wanted[0], self.brain[index]) else _boxes_around(inside)
        pixels = self._on_device(np.flatnonzero(inside))

        def run(member: int, own: range) -> Tensor:
            logits = self.members[member](x, own, windows=boxes)
            return logits.flatten(2).index_select(2, pixels).mT

        for done, logits in self._batcher.run(
            draws, self._draw_bytes(index), lambda batch: self._by_member(batch, run)
        ):
            yield done / len(draws), logits

    def turn_length(self, index: int, start: int) -> int:
        return _BATCHES_A_TURN * self._batcher.size(self._draw_bytes(index))

    def block_around(self, varying: Mask) -> Mask:
        block = np.zeros_like(varying)
        for box in _boxes_around(varying):
            block[box.slices] = True
        return block

    def inputs(self, index: int) -> Values:
        planes = slices_around(self.volume, index + np.array(self.card.preprocessing.slice_offsets))
        return cut_out(planes.reshape(-1, *planes.shape[2:]), self._frame(index))

    def _frame(self, index: int) -> list[range]:
        return centred_frame(nonzero_box(self.brain[index][None])[1:], STRIDE, _BRAIN_MARGIN)

    def _draw_bytes(self, index: int) -> int:
        shape, (rows, columns) = self.card.architecture, self._frame(index)
        assert isinstance(shape, Architecture)
        return len(rows) * len(columns) * LIVE_MAPS * shape.width * self._dtype.itemsize


def _boxes_around(mask: Mask) -> list[Box]:
    """Boxes that cover a slice's mask, joined wherever one costs the decoder less than two."""

    def cost(box: Box) -> int:
        return box.grown(_DECODER_MARGIN).area

    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    waiting = [Box(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(labels)]
    boxes: list[Box] = []
    while waiting:
        box = waiting.pop()
        near = next((b for b in boxes if cost(box.union(b)) <= cost(box) + cost(b)), None)
        if near is None:
            boxes.append(box)
        else:
            boxes.remove(near)
            waiting.append(box.union(near))
    return boxes
