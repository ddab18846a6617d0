"""Our own U-Net on a case: a box of a slice under draws k."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.models.card import Architecture
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.models.unet import STRIDE
from napari_pbnn.runs.settings import Settings
from napari_pbnn.uncertainty.boxes import Box

# Floats alive at once per pixel and top-level channel, at the widest concatenation.
LIVE_MAPS = 8


def drawn_members(model: Model, settings: Settings) -> list[DrawnNetwork]:
    """The networks that a method runs. Of M of them, draw k is taken by number k mod M."""
    method = settings.method
    members = model.members if method.startswith("ensemble") else model.members[:1]
    posterior, dropout = method == "posterior", method.endswith("dropout")
    return [
        DrawnNetwork(member, settings.seed, posterior=posterior, dropout=dropout)
        for member in members
    ]


def true_float32(device: torch.device) -> AbstractContextManager:
    """cuDNN would otherwise compute "float32" with the 10-bit mantissa of TF32."""
    cuda = device.type == "cuda"
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if cuda else nullcontext()


@dataclass(frozen=True)
class Block:
    """The network's input (1, channel, row, column) over `context`, to predict `box` within it."""

    box: Box
    context: Box
    inputs: Tensor


class Predictor:
    """A model on a device, under one method and seed.

    Attributes
    ----------
    stride
        A context's sides are multiples of it.
    """

    stride = STRIDE

    def __init__(
        self, model: Model, settings: Settings, device: torch.device, *, half: bool
    ) -> None:
        shape = model.card.architecture
        assert isinstance(shape, Architecture)
        self._dtype = torch.float16 if half else torch.float32
        self._members = [each.to(device, self._dtype) for each in drawn_members(model, settings)]
        self._offsets = np.array(model.card.preprocessing.slice_offsets)
        self.device = device
        self.bytes_per_pixel = LIVE_MAPS * shape.width * self._dtype.itemsize

    @torch.inference_mode()
    def block(self, volume: NDArray[np.float32], index: int, context: Box) -> Block:
        """Take `context`, which may reach beyond the image, from (sequence, slice, row, column)."""
        box = context.overlap(Box(0, 0, *volume.shape[2:]))
        planes = slices_around(volume[..., *box.slices], index + self._offsets)
        inputs = torch.zeros(*planes.shape[:2], *context.within(context)[2:])
        inputs[..., *box.within(context).slices] = torch.from_numpy(planes)
        inputs = inputs.flatten(0, 1)[None].to(self.device, self._dtype)
        return Block(box, context, inputs.contiguous(memory_format=torch.channels_last))

    @torch.inference_mode()
    def logits(self, block: Block, draws: range, boxes: Sequence[Box] | None = None) -> Tensor:
        """(draw, row, column) over the block's box, in float32.

        With `boxes`, only those parts are predicted, and the rest means nothing.
        """
        whole, count = block.box.within(block.context), len(self._members)
        windows = [box.within(block.context) for box in boxes] if boxes else None
        out = torch.empty(len(draws), *whole.within(whole)[2:], device=self.device)
        with true_float32(self.device):
            for first, draw in enumerate(draws[:count]):
                network = self._members[draw % count]
                logits = network(block.inputs, draws[first::count], windows=windows)
                out[first::count] = logits[:, 0, *whole.slices]
        return out
