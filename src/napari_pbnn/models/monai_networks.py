"""MONAI's networks, made to take the working grid's axes and to give one logit a region.

They are subclasses, so that layers and weights keep the names that their owner knows.
"""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pbnn.models.imported import MonaiArchitecture

# Imported first in one of napari's workers, MONAI leaves `warnings.showwarning` calling itself.
with warnings.catch_warnings():
    from monai.networks import nets


def region_logits(outputs: Tensor, architecture: MonaiArchitecture) -> Tensor:
    """Join (batch, output, ...) into (batch, region, ...)."""
    logits = []
    for chosen in architecture.outputs:
        own = torch.stack([outputs[:, index] for index in chosen])
        if architecture.activation == "sigmoid":
            logits.append(own.amax(0))  # At any threshold, this is the union of the outputs.
        else:
            rest = [each for index, each in enumerate(outputs.unbind(1)) if index not in chosen]
            logits.append(own.logsumexp(0) - torch.stack(rest).logsumexp(0))
    return torch.stack(logits, dim=1)


class _OnWorkingAxes(nn.Module):
    architecture: MonaiArchitecture
    takes_any_size = False

    def forward(self, x: Tensor, *, joined: bool = True) -> Tensor:
        """Map (batch, channel, [slice,] row, column), of any size, to (batch, region, ...).

        Without `joined`, give all the network's outputs.
        """
        shape = self.architecture
        order = [0, 1, *(2 + axis for axis in shape.order)]
        flipped = [2 + axis for axis, backwards in enumerate(shape.backwards) if backwards]
        x = x.permute(order).flip(flipped)
        margins = self._margins(x.shape[2:])
        padded = functional.pad(x, [side for pair in reversed(margins) for side in pair])
        outputs = super().forward(padded.contiguous())
        for axis, (before, _) in enumerate(margins, 2):
            outputs = outputs.narrow(axis, before, x.shape[axis])
        outputs = outputs.flip(flipped).movedim(list(range(x.ndim)), order)
        return region_logits(outputs, shape) if joined else outputs

    def _margins(self, size: torch.Size) -> list[tuple[int, int]]:
        """The zeros to add before and after each axis, shared out as MONAI's pads do."""
        reduction = self.architecture.network.reduction
        sides = [
            max(side, step) if self.takes_any_size else -(-side // step) * step
            for side, step in zip(size, reduction, strict=True)
        ]
        if all(side < 2 * step for side, step in zip(sides, reduction, strict=True)):
            sides[0] = 2 * reduction[0]  # Instance normalisation refuses a single voxel.
        extra = [new - old for new, old in zip(sides, size, strict=True)]
        return [(each // 2, each - each // 2) for each in extra]


class UNet(_OnWorkingAxes, nets.UNet):
    pass


class SegResNet(_OnWorkingAxes, nets.SegResNet):
    pass


class DynUNet(_OnWorkingAxes, nets.DynUNet):
    pass


class BasicUNet(_OnWorkingAxes, nets.BasicUNet):
    takes_any_size = True


_CLASSES: dict[str, Any] = {each.__name__: each for each in (UNet, SegResNet, DynUNet, BasicUNet)}


def monai_network(architecture: MonaiArchitecture) -> nn.Module:
    """With untrained weights."""
    arguments = architecture.network.model_dump()
    network = _CLASSES[arguments.pop("name")](**arguments)
    network.architecture = architecture
    return network
