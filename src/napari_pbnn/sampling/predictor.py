"""All that the sampler asks of a model: predict a box of a slice under draws k."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_pbnn.analysis.boxes import Box
from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.models.model import Model
from napari_pbnn.models.preprocessing import slices_around
from napari_pbnn.models.unet import STRIDE, computed_boxes
from napari_pbnn.results.settings import Settings

# Floats alive at once per pixel and top-level channel, at the widest concatenation.
_LIVE_MAPS = 8


@dataclass(frozen=True)
class Block:
    """The network's input (1, channel, row, column) over `context`, to predict `box` within it.

    Attributes
    ----------
    features
        Each layer's output under the mean weights, kept once a block has been cut from this one.
    surroundings
        In a cut: what to add to each layer's output to make up for the features cut away.
    """

    box: Box
    context: Box
    inputs: Tensor
    features: dict[str, Tensor] = field(default_factory=dict)
    surroundings: dict[str, Tensor] = field(default_factory=dict)


class Predictor:
    """A model on a device, under one method and seed.

    Attributes
    ----------
    stride
        A context's sides, and its offset in a block that it is cut from, are multiples of it.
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
    def block(self, volume: NDArray[np.float32], index: int, context: Box) -> Block:
        """Take `context`, which may reach beyond the image, from (sequence, slice, row, column)."""
        box = context.overlap(Box(0, 0, *volume.shape[2:]))
        planes = slices_around(volume[..., *box.slices], index + self._offsets)
        inputs = torch.zeros(*planes.shape[:2], *context.within(context)[2:])
        inputs[..., *box.within(context).slices] = torch.from_numpy(planes)
        inputs = inputs.flatten(0, 1)[None].to(self.device, self._dtype)
        return Block(box, context, inputs.contiguous(memory_format=torch.channels_last))

    @torch.inference_mode()
    def cut(self, whole: Block, box: Box, context: Box) -> Block:
        """Cut a block from a larger one so that, under the mean weights, both predict `box` alike.

        A draw then changes the features inside `context`, while those around it keep their mean
        values. That leaves out whatever part of a voxel's variation arises further away.
        """
        inside = context.within(whole.context)
        inputs = whole.inputs[..., *inside.slices].contiguous(memory_format=torch.channels_last)
        block = Block(box, context, inputs)
        if context == whole.context:
            return block
        network, window = self._members[0], box.within(context)
        computed = computed_boxes(context.within(context), window)

        def record(layer: str, out: Tensor) -> None:
            whole.features[layer] = out.clone()

        def match(layer: str, out: Tensor) -> None:
            scale, covered = computed[layer]
            covered = covered.moved(*inside.coarser(scale)[:2])
            wanted = whole.features[layer][..., *covered.slices]
            block.surroundings[layer] = out.neg().add_(wanted)
            out.copy_(wanted)

        if not whole.features:
            with self._running(computed, record):
                network(whole.inputs)
        with self._running(computed, match):
            network(inputs, window=window)
        return block

    @torch.inference_mode()
    def logits(self, block: Block, draws: range) -> Tensor:
        """(draw, row, column) in float32. Of M members, draw k is taken by member k mod M."""

        def surround(layer: str, out: Tensor) -> None:
            out.add_(block.surroundings[layer])

        window, count = block.box.within(block.context), len(self._members)
        out = torch.empty(len(draws), *window.within(window)[2:], device=self.device)
        with self._running(block.surroundings, surround):
            for first, draw in enumerate(draws[:count]):
                network = self._members[draw % count]
                out[first::count] = network(block.inputs, draws[first::count], window=window)[:, 0]
        return out

    @contextmanager
    def _running(
        self, layers: Iterable[str], hook: Callable[[str, Tensor], None]
    ) -> Iterator[None]:
        """Let `hook` see, and change in place, the output of each of `layers`."""
        with ExitStack() as stack:
            for name in layers:
                layer = getattr(self._members[0].network, name)
                stack.enter_context(layer.register_forward_hook(lambda *a, n=name: hook(n, a[2])))
            if self.device.type == "cuda":
                # cuDNN would otherwise compute "float32" with the 10-bit mantissa of TF32.
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            yield
