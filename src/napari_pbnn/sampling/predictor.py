"""All that the sampler asks of a model: predict a block under draws k."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from napari_pbnn.analysis.push_forward import Box
from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.models.unet import STRIDE
from napari_pbnn.results.settings import Settings

# Floats alive at once per pixel and top-level channel: two of each at the widest concatenation.
_LIVE_MAPS = 8


@dataclass(frozen=True)
class Block:
    """The network's input (1, channel, row, column) for one box of a slice.

    Attributes
    ----------
    surroundings
        For a box cut from a larger one: what to add to each convolution's output to make up for
        the features that the cut removed, taken under the mean weights.
    """

    box: Box
    inputs: Tensor
    surroundings: dict[nn.Module, Tensor] = field(default_factory=dict)


class Predictor:
    """A model on a device, under one method and seed.

    Attributes
    ----------
    stride
        Blocks' sides, and the offsets of boxes cut from them, are multiples of it.
    can_cut
        Whether there are mean weights to take a cut's surroundings from.
    """

    stride = STRIDE

    def __init__(
        self, model: Model, settings: Settings, device: torch.device, *, half: bool
    ) -> None:
        method = settings.method
        members = model.members if method.startswith("ensemble") else model.members[:1]
        self._dtype = torch.float16 if half else torch.float32
        self._members = [
            DrawnNetwork(
                member,
                settings.seed,
                posterior=method == "posterior",
                dropout=method.endswith("dropout"),
            ).to(device, self._dtype)
            for member in members
        ]
        self._offsets = np.array(model.card.preprocessing.slice_offsets)
        self.device = device
        self.can_cut = len(members) == 1
        self.bytes_per_pixel = _LIVE_MAPS * model.card.architecture.width * self._dtype.itemsize

    @torch.inference_mode()
    def block(self, volume: NDArray[np.float32], index: int, box: Box) -> Block:
        """Take a box, which may reach beyond the image, from (sequence, slice, row, column)."""
        seen = box.overlap(Box(0, 0, *volume.shape[2:]))
        planes = slices_around(volume[(..., *seen.index)], index + self._offsets)
        inputs = torch.zeros(*planes.shape[:2], box.bottom - box.top, box.right - box.left)
        inputs[(..., *seen.within(box).index)] = torch.from_numpy(planes)
        inputs = inputs.flatten(0, 1)[None]
        return Block(box, inputs.to(self.device, self._dtype, memory_format=torch.channels_last))

    @torch.inference_mode()
    def cut(self, whole: Block, boxes: Sequence[Box]) -> list[Block]:
        """Cut boxes from a block so that, under the mean weights, each gives the block's output.

        A draw then changes the features inside a box, while those around it keep their mean
        values. That ignores the part of a voxel's variation that arises outside its box.
        """
        network = self._members[0]
        features: dict[nn.Module, Tensor] = {}

        def record(layer: nn.Module, out: Tensor) -> None:
            features[layer] = out.clone()

        with self._watching(network.convolutions(), record):
            network(whole.inputs)

        def part(maps: Tensor, box: Box) -> Tensor:
            scale = whole.inputs.shape[-1] // maps.shape[-1]
            return maps[(..., *Box(*(edge // scale for edge in box.within(whole.box))).index)]

        def cut_one(box: Box) -> Block:
            block = Block(
                box, part(whole.inputs, box).contiguous(memory_format=torch.channels_last)
            )

            def match(layer: nn.Module, out: Tensor) -> None:
                block.surroundings[layer] = part(features[layer], box) - out
                out.copy_(part(features[layer], box))

            with self._watching(network.convolutions(), match):
                network(block.inputs)
            return block

        return [cut_one(box) for box in boxes]

    @torch.inference_mode()
    def logits(self, block: Block, draws: range) -> Tensor:
        """(draw, row, column) in float32. Of M members, draw k is taken by member k mod M."""

        def surround(layer: nn.Module, out: Tensor) -> None:
            out.add_(block.surroundings[layer])

        out = torch.empty(len(draws), *block.inputs.shape[2:], device=self.device)
        count = len(self._members)
        with self._watching(list(block.surroundings), surround):
            for first, draw in enumerate(draws[:count]):
                network = self._members[draw % count]
                out[first::count] = network(block.inputs, draws[first::count])[:, 0]
        return out

    @contextmanager
    def _watching(
        self, layers: Sequence[nn.Module], hook: Callable[[nn.Module, Tensor], None]
    ) -> Iterator[None]:
        with ExitStack() as stack:
            for layer in layers:
                stack.enter_context(layer.register_forward_hook(lambda m, _, out: hook(m, out)))
            if self.device.type == "cuda":
                # cuDNN would otherwise compute "float32" with the 10-bit mantissa of TF32.
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            yield
