"""A model on a case: the logits of chosen voxels under chosen draws.

The sampler, the replay and the explanation all go through `Predictor`. Its subclasses differ only
in the block that the model declares, which is the least that it can predict by itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.devices import Batcher, exclusive, on_device

Mask = NDArray[np.bool_]
Values = NDArray[np.float32]
Batches = Iterator[tuple[float, Tensor | None]]

LIVE_MAPS = 8
"""The floats that are alive at once in a U-Net, for each pixel and top-level channel."""


class Predictor(ABC):
    """A model on a device, under one method and seed. Of M members, draw k takes number k mod M.

    Parameters
    ----------
    volume
        The case as `standardise` gives it for this model.
    half
        Compute in half precision.
    batch
        The draws, or windows, of one launch, in place of a number that suits the device.

    Attributes
    ----------
    flat
        Whether the context is an axial slice, so that no slice needs the pass of another.
    together
        How many axial slices are best predicted at once.
    fixed_share
        The share of a draw's cost that is paid however few voxels are wanted.
    """

    together = 1
    fixed_share = 1.0

    def __init__(
        self,
        case: Case,
        volume: Values,
        model: Model,
        settings: Settings,
        device: torch.device,
        *,
        half: bool = False,
        batch: int | None = None,
    ) -> None:
        self.case, self.brain, self.volume = case, case.brain, volume
        self.card, self.device = model.card, device
        self.flat, self.half = model.card.architecture.context == "slice", half
        self._dtype = torch.float16 if half else torch.float32
        self._batcher = Batcher(device, batch)
        method = settings.method
        members = model.members[:1] if method in ("deterministic", "dropout") else model.members
        random = {"posterior": method == "posterior", "dropout": method.endswith("dropout")}
        with exclusive(device):
            self.members = [DrawnNetwork(m, settings.seed, **random).to(device) for m in members]
            self._set_up()

    @abstractmethod
    def _set_up(self) -> None:
        """Prepare what all draws share."""

    @abstractmethod
    def batches(self, indices: Sequence[int], wanted: Mask, draws: range) -> Batches:
        """Predict the brain voxels `wanted`, a mask of the sorted axial slices `indices`.

        Run it within `on_device`.

        Yields
        ------
        The share of the work that is done, and the float32 logits (draw, voxel, region) of the
        next draws, or None if no draw has been completed since the last yield.
        """

    def turn_length(self, index: int, start: int) -> int:
        """How many draws from `start` to make of a slice before its statistics are shown."""
        return 1

    def block_around(self, varying: Mask) -> Mask:
        """The pixels of a slice that go on being sampled for the sake of those `varying`."""
        return varying

    def inputs(self, index: int) -> Values:
        """What the network gets of a slice, as (channel, row, column) on the working axes."""
        return self.volume[:, index]

    def groups(self, mask: Mask) -> list[list[int]]:
        """The axial slices of a mask, in the groups that are best predicted at once."""
        indices, step = np.flatnonzero(mask.any(axis=(1, 2))).tolist(), self.together
        return [indices[first : first + step] for first in range(0, len(indices), step)]

    def samples(
        self, indices: list[int], mask: Mask, count: int, region: str
    ) -> Generator[float, None, Values]:
        """Draws 0 to `count` - 1 of a region, as (draw, voxel of `mask` on the slices `indices`).

        It yields the share of the work that is done.
        """

        def steps() -> Generator[float, None, Values]:
            parts, place = [], self.card.regions.index(region)
            for share, logits in self.batches(indices, mask[indices], range(count)):
                if logits is not None:
                    parts.append(to_host(logits[..., place].sigmoid()))
                yield share
            return np.concatenate(parts)

        return on_device(self.device, steps())

    def _by_member(self, draws: range, run: Callable[[int, range], Tensor]) -> Tensor:
        """Call `run` with each member's number and its draws, and put the outputs in order."""
        count = len(self.members)
        parts = [run(draw % count, draws[at::count]) for at, draw in enumerate(draws[:count])]
        out = torch.empty(len(draws), *parts[0].shape[1:], device=self.device)
        for at, part in enumerate(parts):
            out[at::count] = part
        return out

    def _on_device(self, array: NDArray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def centred_frame(box: Sequence[slice], stride: int, margin: int = 0) -> list[range]:
    """By axis, a range round `box` and its `margin` whose length is a multiple of `stride`."""
    frame = []
    for axis in box:
        side = -(-(axis.stop - axis.start + 2 * margin) // stride) * stride
        start = (axis.start + axis.stop - side) // 2
        frame.append(range(start, start + side))
    return frame


def cut_out(volume: NDArray, frame: Sequence[range]) -> NDArray:
    """Copy the part `frame` of an array's last axes, with zeros where it passes their ends."""
    out = np.zeros((*volume.shape[: -len(frame)], *map(len, frame)), volume.dtype)
    source: list[Any] = [...]
    target: list[Any] = [...]
    for kept, size in zip(frame, volume.shape[-len(frame) :], strict=True):
        start = max(kept.start, 0)
        stop = max(min(kept.stop, size), start)
        source.append(slice(start, stop))
        target.append(slice(start - kept.start, stop - kept.start))
    out[tuple(target)] = volume[tuple(source)]
    return out


def to_host(values: Tensor) -> Values:
    """Refuse NaN, which compares as below any threshold and would be shown as surely healthy."""
    # This way CUDA copies into page-locked memory. Reading the sum then waits for the copy.
    on_host = values.to("cpu", non_blocking=values.is_cuda)
    if not values.sum().isfinite():
        raise PbnnError(
            "The network gave values that are not finite. On a GPU, --exact avoids half "
            "precision; otherwise the model is damaged."
        )
    return on_host.numpy()
