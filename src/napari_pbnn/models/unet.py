"""The U-Net of Prabhudesai et al. (2023), under that paper's layer names."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

LEVELS = 5
STRIDE = 2 ** (LEVELS - 1)
_DROPOUT_AFTER = ("encoder_3a", "encoder_4a")


class Box(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def area(self) -> int:
        return max(self.bottom - self.top, 0) * max(self.right - self.left, 0)

    def moved(self, rows: int, columns: int) -> "Box":
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def within(self, outer: "Box") -> "Box":
        """This box as seen from the corner of `outer`."""
        return self.moved(-outer.top, -outer.left)

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def coarser(self, factor: int) -> "Box":
        """The box that covers this one on a grid of pixels `factor` times as wide."""
        top, left, bottom, right = self
        return Box(top // factor, left // factor, -(-bottom // factor), -(-right // factor))

    def finer(self, factor: int) -> "Box":
        return Box(*(edge * factor for edge in self))

    def overlap(self, other: "Box") -> "Box":
        top, left, bottom, right = zip(self, other, strict=True)
        return Box(max(top), max(left), min(bottom), min(right))

    def union(self, other: "Box") -> "Box":
        top, left, bottom, right = zip(self, other, strict=True)
        return Box(min(top), min(left), max(bottom), max(right))


def level_widths(width: int, growth: float) -> list[int]:
    """Channels at each level; from 16 up they are multiples of 8, which vector units prefer."""
    exact = [width * growth**level for level in range(1, LEVELS)]
    return [width, *(round(c) if c < 16 else 8 * round(c / 8) for c in exact)]


def _decoded_boxes(frame: Box, window: Box) -> dict[int, Box]:
    """For each decoder level, the pixels that it must compute to predict `window`."""
    boxes = {}
    for level in range(1, LEVELS):
        # One pixel for each convolution, then one for the interpolation.
        boxes[level] = window.grown(2).overlap(frame.coarser(2 ** (level - 1)))
        window = boxes[level].grown(1).coarser(2)
    return boxes


class UNet(nn.Module):
    """A 2-D U-Net of 19 convolutions that returns one logit a pixel.

    Parameters
    ----------
    channels
        Input channels.
    width, growth
        Channels at the top level, and their factor per level. The defaults give the paper's
        7,846,945 parameters.
    dropout
        Rate of the spatial dropout in encoder levels 3 and 4.
    normalised
        Follow each 3 x 3 convolution with batch normalisation. That only speeds up training:
        `fold_normalisation` leaves the paper's network.
    """

    def __init__(
        self,
        channels: int = 4,
        *,
        width: int = 32,
        growth: float = 2.0,
        dropout: float = 0.2,
        normalised: bool = False,
    ) -> None:
        super().__init__()
        widths = level_widths(width, growth)
        shapes = {}
        for level, out in enumerate(widths, 1):
            shapes[f"encoder_{level}a"] = (widths[level - 2] if level > 1 else channels, out)
            shapes[f"encoder_{level}b"] = (out, out)
        for level in range(LEVELS - 1, 0, -1):
            out = widths[level - 1]
            shapes[f"decoder_{level}a"] = (widths[level] + out, out)
            shapes[f"decoder_{level}b"] = (out, out)
        for name, (inputs, outputs) in shapes.items():
            layer = nn.Conv2d(inputs, outputs, 3, padding=1)
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.get_parameter("bias"))
            self.add_module(name, layer)
        self.output_layer = nn.Conv2d(width, 1, 1)
        self.norms = nn.ModuleDict(
            {name: nn.BatchNorm2d(out) for name, (_, out) in shapes.items() if normalised}
        )
        self.dropouts = nn.ModuleDict({name: nn.Dropout2d(dropout) for name in _DROPOUT_AFTER})

    def forward(self, x: Tensor, windows: Sequence[Box] | None = None) -> Tensor:
        """Map (batch, channels, H, W) to logits (batch, 1, H, W); H and W are multiples of 16.

        With `windows`, the decoder runs round those boxes alone. Their logits are the same as
        without, and the others are zero.
        """
        frame = Box(0, 0, *x.shape[2:])
        features = [self._level("encoder_1", x)]
        for level in range(2, LEVELS + 1):
            features.append(self._level(f"encoder_{level}", functional.max_pool2d(features[-1], 2)))
        if windows is None:
            return self._decode(features, frame, frame)
        parts = [self._decode(features, frame, window) for window in windows]
        logits = x.new_zeros(len(parts[0]), 1, *x.shape[2:])
        for window, part in zip(windows, parts, strict=True):
            logits[..., *window.slices] = part
        return logits

    def _decode(self, features: Sequence[Tensor], frame: Box, window: Box) -> Tensor:
        x, covered = features[-1], frame.coarser(STRIDE)
        for level, box in reversed(_decoded_boxes(frame, window).items()):
            x = functional.interpolate(x, scale_factor=2.0, mode="bilinear")
            x = x[..., *box.within(covered.finer(2)).slices]
            # While sampling, what lies upstream of the Bayesian layer has a batch of one.
            skip = features[level - 1][..., *box.slices].expand(len(x), -1, -1, -1)
            x, covered = self._level(f"decoder_{level}", torch.cat([x, skip], dim=1)), box
        return self.output_layer(x)[..., *window.within(covered).slices]

    def _level(self, level: str, x: Tensor) -> Tensor:
        for name in (f"{level}a", f"{level}b"):
            x = getattr(self, name)(x)
            if name in self.norms:
                x = self.norms[name](x)
            x = x.relu_()
            if name in self.dropouts:
                x = self.dropouts[name](x)
        return x

    def fold_normalisation(self) -> None:
        """Merge each batch normalisation's running statistics into its convolution."""
        for name in list(self.norms):
            layer, norm = getattr(self, name), getattr(self.norms, name)
            layer.weight, layer.bias = fuse_conv_bn_weights(
                layer.weight,
                layer.bias,
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
            )
        self.norms.clear()
