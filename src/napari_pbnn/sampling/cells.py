"""The 3-D U-Net on a case, by cells of 2 x 2 x 2 voxels.

A change to the frame or to the blocks here needs a new `SAMPLER_VERSION`.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.models.card import Architecture3D
from napari_pbnn.models.unet3d import CELL, Selection, UNet3D, fold, halve, unfold
from napari_pbnn.sampling.devices import FastConvolutions
from napari_pbnn.sampling.predictor import Batches, Mask, Predictor, centred_frame, cut_out
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS

_CELL_VOXELS = CELL**3
# On a CPU, the features of so many cells stay in the caches.
_CPU_CELLS = 4096
# A turn holds its whole-brain draws in memory, and a cancelled turn is lost.
_WHOLE_DRAWS_A_TURN, _DRAWS_A_TURN, _CUDA_DRAWS_A_TURN = 4, 16, 128


class CellPredictor(Predictor):
    """The 3-D U-Net. Its convolutions see the whole brain, and the rest runs only on some cells.

    The convolutions before a member's first random layer run once.
    """

    # The convolutions' share.
    fixed_share = 0.25

    def _set_up(self) -> None:
        shape = self.card.architecture
        assert isinstance(shape, Architecture3D)
        for member in self.members:
            layers = member.to(self._dtype).network.named_children()
            convolutions = (name for name, layer in layers if isinstance(layer, nn.Conv3d))
            member.keep_upstream([*shape.input_layers, *convolutions])
        self.together = len(self.brain)
        stride = cast(UNet3D, self.members[0].network).stride
        self._frame = centred_frame(nonzero_box(self.brain), stride)
        self._framed_brain = cut_out(self.brain, self._frame)
        # Only the cells that hold brain are kept, in a list. A voxel's slot is its cell's place in
        # that list times eight, plus its own place in the cell.
        self._kept = _any_in_cells(self._framed_brain)
        self._cells = np.flatnonzero(self._kept)
        self._slots = _slots(torch.from_numpy(_places(self._kept))).numpy()
        head = len(self._cells) * (shape.head_width + _CELL_VOXELS * len(shape.regions))
        self._draw_bytes = 8 * head + 2 * self._kept.size * shape.widths[0]

    def batches(self, indices: Sequence[int], wanted: Mask, draws: range) -> Batches:
        depth, *plane = self._frame
        slots = self._slots[np.subtract(indices, depth.start)][cut_out(wanted, plane)]
        own_cell = slots // _CELL_VOXELS
        used = np.zeros(len(self._cells), bool)
        used[own_cell] = True
        skipped = (~used).cumsum(dtype=np.int32) * _CELL_VOXELS
        voxels = self._on_device(slots - skipped.take(own_cell))
        chosen, (_, patches) = self._selection(np.flatnonzero(used)), self._inputs
        at_once = _CPU_CELLS if self.device.type == "cpu" else len(used)

        def run(member: int, own: range) -> Tensor:
            with FastConvolutions():
                logits = self.members[member].under(own).logits_at(patches, chosen, at_once)
            return logits.view(len(logits), -1, len(self.card.regions)).index_select(1, voxels)

        for done, logits in self._batcher.run(
            draws, self._draw_bytes, lambda batch: self._by_member(batch, run)
        ):
            yield done / len(draws), logits

    def turn_length(self, index: int, start: int) -> int:
        """The first draw is shown by itself, except on CUDA, where all come almost as soon."""
        if self.device.type == "cuda":
            return _CUDA_DRAWS_A_TURN
        length = _WHOLE_DRAWS_A_TURN if start < WHOLE_BRAIN_DRAWS else _DRAWS_A_TURN
        return length - start % length if start else 1

    def block_around(self, varying: Mask) -> Mask:
        """A voxel that has not varied yet is likeliest to do so next to one that has."""
        block = varying.copy()
        block[1:] |= varying[:-1]
        block[:-1] |= varying[1:]
        block[:, 1:] |= varying[:, :-1]
        block[:, :-1] |= varying[:, 1:]
        return block

    def _selection(self, places: NDArray[np.intp]) -> Selection:
        """The cells at these places in the list, with what their interpolation needs."""
        needed = np.zeros_like(self._kept)
        needed.ravel()[self._cells[places]] = True
        for axis in range(3):
            along = needed.swapaxes(0, axis)
            along[1:] |= along[:-1]
            along[:-1] |= along[1:]
        patches = _any_in_cells(needed)
        steps = torch.arange(-1, 2, dtype=torch.int32, device=self.device)
        around = steps.new_zeros(len(places), 1)
        positions = np.unravel_index(self._cells[places], needed.shape)
        for at, side in zip(positions, needed.shape, strict=True):
            line = (self._on_device(at.astype(np.int32)).unsqueeze(1) + steps).clamp(0, side - 1)
            around = (around.unsqueeze(2) * side + line.unsqueeze(1)).flatten(1)
        slots = _slots(self._on_device(_places(patches))).flatten()
        return Selection(
            self._on_device(np.flatnonzero(patches)),
            self._inputs[0].index_select(0, self._on_device(places)),
            slots.index_select(0, around.flatten()).view_as(around),
        )

    @cached_property
    def _inputs(self) -> tuple[Tensor, Tensor]:
        """The listed cells (cell, 8C), and the folded image at 2 mm. Only the brain is not zero."""
        box, channels = nonzero_box(self.brain), len(self.volume)
        values = self._on_device(np.stack([image[box][self.brain[box]] for image in self.volume]))
        voxels = values.new_zeros(len(self._cells) * _CELL_VOXELS, channels)
        voxels.index_put_((self._on_device(self._slots[self._framed_brain]),), values.T)
        cells = voxels.view(len(self._cells), -1)
        halved = values.new_zeros(self._kept.size, channels)
        halved.index_put_((self._on_device(self._cells),), halve(cells))
        patches = fold(halved.view(1, *self._kept.shape, channels).movedim(-1, 1))
        return cells.to(self._dtype), patches.to(self._dtype)


def _any_in_cells(mask: Mask) -> Mask:
    """Halve a mask's sides. Three reductions are far quicker than one over three axes."""
    by_cell = [count for side in mask.shape for count in (side // CELL, CELL)]
    halved: Any = mask.reshape(by_cell)
    return halved.any(1).any(2).any(3)


def _places(mask: Mask) -> NDArray[np.int32]:
    """Number a mask's true elements from 0."""
    return mask.cumsum(dtype=np.int32).reshape(mask.shape) - 1


def _slots(places: Tensor) -> Tensor:
    """Double the sides: eight times the place of an element's cell, plus its own in the cell."""
    within = torch.arange(_CELL_VOXELS, dtype=places.dtype, device=places.device)
    slots = (places * _CELL_VOXELS).view(1, *places.shape, 1) + within
    return unfold(slots).squeeze((0, 1))
