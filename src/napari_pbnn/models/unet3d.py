"""A small 3-D U-Net that gives several tumour regions, and is cheap enough for a CPU.

The head works on cells of 2 x 2 x 2 voxels, and the U-Net's finest level on patches of 2 x 2 x 2
cells. Inside the network, channels are the last axis.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL = 2
"""The side of a cell, in voxels."""

# Brings the U-Net's outputs near the size of z-scores, beside which the head reads them.
_SCALE = 8.0


def fold(x: Tensor) -> Tensor:
    """Turn a cell's voxels into channels: (batch, C, D, H, W) to (batch, D/2, H/2, W/2, 8C)."""
    x = x.movedim(1, -1).contiguous()
    batch, depth, rows, columns, _ = x.shape
    x = x.view(batch, depth // CELL, CELL, rows // CELL, CELL, columns // CELL, -1)
    return x.permute(0, 1, 3, 5, 2, 4, 6).flatten(4)


def unfold(x: Tensor) -> Tensor:
    """The inverse of `fold`."""
    batch, *cells, _ = x.shape
    x = x.unflatten(4, (CELL, CELL, -1)).permute(0, 1, 4, 2, 5, 3, 6)
    return x.reshape(batch, *(CELL * count for count in cells), -1).movedim(-1, 1)


def halve(cells: Tensor) -> Tensor:
    """Average each cell's voxels: (..., 8C) to (..., C)."""
    return cells.unflatten(-1, (CELL**3, -1)).mean(dim=-2)


class Selection(NamedTuple):
    """Some cells of an image, for `UNet3D.logits_at`.

    Attributes
    ----------
    patches
        The flat indices of the patches that hold the cells or their neighbours.
    voxels
        (cell, 8C): the cells themselves.
    around
        (cell, 27): for the cells round each, which repeat at the image's edge, eight times their
        patch's place in `patches` plus their own place in the patch.
    """

    patches: Tensor
    voxels: Tensor
    around: Tensor


class UNet3D(nn.Module):
    """A residual U-Net that finds the tumour at 2 mm, and a head that outlines it at 1 mm.

    What is tumour is decided by the anatomy far round it, which is eight times cheaper to learn
    and to compute at half the resolution. The `head` sees only one cell's `features`, which
    include its voxels, so it can be run on any choice of cells. There are no normalisation layers:
    the output does not depend on the batch, and a model file holds all that further training needs.

    Parameters
    ----------
    channels, regions
        The number of input sequences, and of logits for each voxel.
    widths
        Channels at each level of the U-Net, from the finest down.
    head_width
        Channels of the head's hidden layer.

    Attributes
    ----------
    stride
        The sides of an input are multiples of it.
    """

    def __init__(self, channels: int, regions: int, widths: Sequence[int], head_width: int) -> None:
        super().__init__()
        self._levels, self.stride = len(widths), CELL ** (len(widths) + 1)
        inputs, self._outputs = CELL**3 * channels, CELL**3 * regions
        self._add("input_layer", nn.Linear(inputs, widths[0]))
        for level, width in enumerate(widths, 1):
            if level > 1:
                self._add(f"down_{level}", nn.Conv3d(widths[level - 2], width, 2, stride=2))
            self._add_block(f"encoder_{level}", width, level)
        for level in range(len(widths) - 1, 0, -1):
            self._add(f"up_{level}", nn.Linear(widths[level], widths[level - 1]))
            self._add_block(f"decoder_{level}", widths[level - 1], level)
        self._add("coarse_hidden", nn.Linear(widths[0] + inputs, 2 * widths[0]))
        self._add("coarse_output", nn.Linear(2 * widths[0], self._outputs), scale=0.1)
        self._add("hidden_layer", nn.Linear(self._outputs + widths[0] + inputs, head_width))
        self._add("output_layer", nn.Linear(head_width, self._outputs), scale=0.1)
        # Trilinear interpolation as a matrix, from the 27 cells round one to its eight voxels.
        line = torch.tensor([[0.25, 0.0], [0.75, 0.75], [0.0, 0.25]])
        matrix = line.kron(line).kron(line).kron(torch.eye(regions))
        self.register_buffer("_interpolation", matrix, persistent=False)

    def _add(self, name: str, layer: nn.Linear | nn.Conv3d, scale: float = 1) -> None:
        nn.init.normal_(layer.weight, std=scale / layer.weight[0].numel() ** 0.5)
        nn.init.zeros_(layer.get_parameter("bias"))
        self.add_module(name, layer)

    def _add_block(self, name: str, width: int, level: int) -> None:
        self._add(f"{name}a", nn.Conv3d(width, width, 3, padding=1))
        # At the finest level, second convolutions would make the whole pass a third dearer.
        second = nn.Linear(width, width) if level == 1 else nn.Conv3d(width, width, 3, padding=1)
        self._add(f"{name}b", second, scale=0.3)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return self.get_submodule(name)(x)

    def _convolve(self, name: str, x: Tensor) -> Tensor:
        return self.get_submodule(name)(x.movedim(-1, 1)).movedim(1, -1)

    def _block(self, part: str, level: int, x: Tensor) -> Tensor:
        second = self._linear if level == 1 else self._convolve
        return x + second(f"{part}_{level}b", self._convolve(f"{part}_{level}a", x).relu())

    def coarse(self, halved: Tensor) -> tuple[Tensor, Tensor]:
        """Run the U-Net on images at 2 mm, (batch, channels, D, H, W).

        Returns
        -------
        Logits (batch, regions, D, H, W), and the last level's maps (batch, D/2, H/2, W/2, width).
        """
        patches = fold(halved)
        logits, maps = self._finish(*self._convolutions(patches), patches)
        return unfold(logits), maps

    def _convolutions(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The U-Net as far as its last convolution, whose input and output it gives."""
        skips = [self._block("encoder", 1, self._linear("input_layer", patches))]
        for level in range(2, self._levels + 1):
            skips.append(self._block("encoder", level, self._convolve(f"down_{level}", skips[-1])))
        x = skips.pop()
        for level in range(self._levels - 1, 0, -1):
            x = skips.pop() + _doubled(self._linear(f"up_{level}", x.relu()))
            if level > 1:
                x = self._block("decoder", level, x)
        return x, self._convolve("decoder_1a", x)

    def _finish(self, x: Tensor, convolved: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The rest of the U-Net, which takes each patch by itself: its logits and its maps."""
        maps = x + self._linear("decoder_1b", convolved.relu())
        hidden = self._linear("coarse_hidden", _joined(maps, patches)).relu()
        return self._linear("coarse_output", hidden), maps

    def features(self, x: Tensor) -> Tensor:
        """Map images (batch, channels, D, H, W) to each cell's features (batch, d, h, w, F).

        They are the U-Net's logits at the cell's voxels, its last maps, and the voxels themselves.
        """
        cells = fold(x)
        logits, maps = self.coarse(halve(cells).movedim(-1, 1))
        logits = functional.interpolate(logits / _SCALE, scale_factor=2.0, mode="trilinear")
        return torch.cat([fold(logits), _doubled(maps / _SCALE), cells], dim=-1)

    def logits_at(self, patches: Tensor, chosen: Selection, at_once: int) -> Tensor:
        """What `head` gives of `features`, for some cells alone, as (draw, cell, 8 x regions).

        Only the convolutions cover the whole image, and they are the lesser part of a full pass.

        Parameters
        ----------
        patches
            One image at 2 mm, folded.
        at_once
            How many cells the head takes at a time.
        """
        whole = (*self._convolutions(patches), patches)
        picked = (each.flatten(1, 3).index_select(1, chosen.patches) for each in whole)
        logits, maps = (each / _SCALE for each in self._finish(*picked))
        logits, parts = logits.unflatten(2, (CELL**3, -1)).flatten(1, 2), []
        for first in range(0, len(chosen.voxels), at_once):
            voxels, around = (each[first : first + at_once] for each in chosen[1:])
            near = logits.index_select(1, around.flatten()).view(len(logits), len(voxels), -1)
            own = maps.index_select(1, around[:, 27 // 2] // CELL**3)
            features = _joined(near @ self.get_buffer("_interpolation"), own, voxels.unsqueeze(0))
            parts.append(self.head(features))
        return torch.cat(parts, dim=1)

    def coarse_logits(self, features: Tensor) -> Tensor:
        """The U-Net's own logits (..., 8 x regions), which the head corrects."""
        return _SCALE * features[..., : self._outputs]

    def head(self, features: Tensor) -> Tensor:
        """Map cells' features (..., F) to their logits (..., 8 x regions), ordered as by `fold`."""
        hidden = self._linear("hidden_layer", features).relu()
        return self.coarse_logits(features) + self._linear("output_layer", hidden)

    def forward(self, x: Tensor) -> Tensor:
        """Map images (batch, channels, D, H, W) to logits (batch, regions, D, H, W)."""
        return unfold(self.head(self.features(x)))


def _joined(*parts: Tensor) -> Tensor:
    """Put channels side by side. A part whose batch is 1 is shared by all draws."""
    batch = max(map(len, parts))
    return torch.cat([part.expand(batch, *part.shape[1:]) for part in parts], dim=-1)


def _doubled(x: Tensor) -> Tensor:
    """Repeat each cell of (batch, d, h, w, C) twice along each axis."""
    return functional.interpolate(x.movedim(-1, 1), scale_factor=2.0).movedim(1, -1)
