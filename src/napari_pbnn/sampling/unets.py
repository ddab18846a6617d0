"""Our own networks on a case: boxes of a slice for the 2-D U-Net, and cells for the 3-D one.

A change to the frames or to the blocks here needs a new `SAMPLER_VERSION`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.models.card import Architecture, Architecture3D
from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.models.unet import STRIDE, Box
from napari_pbnn.models.unet3d import CELL, halve, unfold
from napari_pbnn.sampling.devices import FastConvolutions
from napari_pbnn.sampling.predictor import LIVE_MAPS, Batches, Mask, Predictor, Values, cut_out

_BRAIN_MARGIN = 2
# What the decoder computes beyond a box, and its fixed cost for each box, as a margin in pixels.
_DECODER_MARGIN = 14
_BATCHES_A_TURN = 4

_CELL_VOXELS = CELL**3
_HEAD_LAYERS = {"hidden_layer", "output_layer"}
# On a CPU, the logits of so many slices stay in the caches.
_CPU_SLICES = 8
_HEAD_DRAWS_A_TURN = 128


def centred_frame(box: Sequence[slice], stride: int, margin: int = 0) -> list[range]:
    """By axis, a range round `box` and its `margin` whose length is a multiple of `stride`."""
    frame = []
    for axis in box:
        side = -(-(axis.stop - axis.start + 2 * margin) // stride) * stride
        start = (axis.start + axis.stop - side) // 2
        frame.append(range(start, start + side))
    return frame


class _OwnPredictor(Predictor):
    def _set_up(self) -> None:
        self._dtype = torch.float16 if self.half else torch.float32
        for member in self.members:
            member.to(self._dtype)


class BoxPredictor(_OwnPredictor):
    """The 2-D U-Net. Its encoder sees a whole slice, and its decoder runs only round some boxes."""

    # The encoder's share. Holding the features round a box fixed instead would bias a small lesion
    # by more than the sampling error.
    fixed_share = 0.4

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


class _Cells(NamedTuple):
    """The brain's cells, by position (3, cell) and voxels (cell, 8C), and the image at 2 mm."""

    positions: Tensor
    cells: Tensor
    halved: Tensor


class CellPredictor(_OwnPredictor):
    """The 3-D U-Net. Its trunk sees the whole brain, and its head runs only on some cells.

    Where the head alone is random, each member's trunk runs once. Otherwise every draw passes
    through the trunk, and only the convolutions before its first random layer run once.
    """

    def _set_up(self) -> None:
        super()._set_up()
        shape = self.card.architecture
        assert isinstance(shape, Architecture3D)
        self._cell_bytes = 8 * (shape.head_width + _CELL_VOXELS * len(shape.regions))
        self._random_trunk = not self.members[0].random_layers <= _HEAD_LAYERS
        self.fixed_share = float(self._random_trunk)
        at_once = self._random_trunk or self.device.type != "cpu"
        self.together = len(self.brain) if at_once else _CPU_SLICES
        if self._random_trunk:
            for member in self.members:
                member.keep_upstream(nn.Conv3d)
        self._trunks: dict[int, Callable[[Tensor, Tensor], Tensor]] = {}
        self._frame = centred_frame(nonzero_box(self.brain), self.members[0].under(None).stride)
        # Only the cells that hold brain are kept, in a list. A voxel's slot is its cell's place in
        # that list times eight, plus its own place in the cell.
        self._framed_brain = cut_out(self.brain, self._frame)
        by_cell = [n for side in self._framed_brain.shape for n in (side // CELL, CELL)]
        self._kept = np.asarray(self._framed_brain.reshape(by_cell).any(1).any(2).any(3))
        first = (self._kept.cumsum(dtype=np.int32) - 1) * _CELL_VOXELS
        slots = torch.from_numpy(first).view(1, *self._kept.shape, 1)
        self._slots = unfold(slots + torch.arange(_CELL_VOXELS, dtype=torch.int32))[0, 0].numpy()

    def batches(self, indices: Sequence[int], wanted: Mask, draws: range) -> Batches:
        depth, *plane = self._frame
        slots = self._slots[np.subtract(indices, depth.start)][cut_out(wanted, plane)]
        own_cell = slots // _CELL_VOXELS
        used = np.zeros(len(self._inputs.cells), bool)
        used[own_cell] = True
        skipped = (~used).cumsum(dtype=np.int32) * _CELL_VOXELS
        voxels = self._on_device(slots - skipped.take(own_cell))
        chosen = self._on_device(np.flatnonzero(used))
        positions = self._inputs.positions.index_select(1, chosen)
        cells = self._inputs.cells.index_select(0, chosen)
        features: dict[int, Tensor] = {}

        def run(member: int, own: range) -> Tensor:
            if self._random_trunk:
                features[member] = self._trunk(member, own)(positions, cells)
            logits = self.members[member].under(own).head(features[member][None])
            by_voxel = logits.reshape(len(logits), -1, len(self.card.regions))
            return by_voxel.index_select(1, voxels)

        if self._random_trunk:
            for done in range(len(draws)):
                yield (done + 1) / len(draws), self._by_member(draws[done : done + 1], run)
            return
        for member in {draw % len(self.members) for draw in draws}:
            if member not in self._trunks:
                self._trunks[member] = self._trunk(member, None)
                yield 0, None
            features[member] = self._trunks[member](positions, cells)
        for done, logits in self._batcher.run(
            draws, len(cells) * self._cell_bytes, lambda batch: self._by_member(batch, run)
        ):
            yield done / len(draws), logits

    def turn_length(self, index: int, start: int) -> int:
        """The first outline needs the first member alone, unless a GPU gives all draws as soon."""
        if not start and (self._random_trunk or self.device.type != "cuda"):
            return 1
        return _BATCHES_A_TURN if self._random_trunk else _HEAD_DRAWS_A_TURN

    def block_around(self, varying: Mask) -> Mask:
        """A voxel that has not varied yet is likeliest to do so next to one that has."""
        block = varying.copy()
        block[1:] |= varying[:-1]
        block[:-1] |= varying[1:]
        block[:, 1:] |= varying[:, :-1]
        block[:, :-1] |= varying[:, 1:]
        return block

    def _trunk(self, member: int, draws: range | None) -> Callable[[Tensor, Tensor], Tensor]:
        with FastConvolutions():
            return self.members[member].under(draws).features_on_demand(self._inputs.halved)

    @cached_property
    def _inputs(self) -> _Cells:
        """Only the brain's voxels go to the device, since all others are zero."""
        box, channels = nonzero_box(self.brain), len(self.volume)
        values = self._on_device(np.stack([image[box][self.brain[box]] for image in self.volume]))
        slots = self._on_device(self._slots[self._framed_brain])
        kept = np.flatnonzero(self._kept)
        voxels = values.new_zeros(len(kept) * _CELL_VOXELS, channels)
        cells = voxels.index_put_((slots,), values.T).view(len(kept), -1)
        halved = values.new_zeros(self._kept.size, channels)
        halved.index_put_((self._on_device(kept),), halve(cells))
        return _Cells(
            self._on_device(np.stack(np.unravel_index(kept, self._kept.shape))),
            cells.to(self._dtype),
            halved.view(1, *self._kept.shape, channels).movedim(-1, 1).to(self._dtype),
        )
