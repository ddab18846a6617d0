"""Whole-network weight draws, for sampling.

Flipout gives every example its own noise, which suits training. A sample of a volume needs one
set of weights for all its slices, or errors cancel between them and volumes look too sure. Here
draw k depends only on (seed, k), on any device and in any batch.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pbnn.bayes.flipout import FlipoutConv2d

_CACHE_BYTES = 32 * 2**20


class _Drawn(nn.Module):
    """A random layer that gives one output per draw in `draws`, or its mean where that is None."""

    def __init__(self, seed: int, position: int) -> None:
        super().__init__()
        self.draws: Sequence[int] | None = None
        self._key = (seed, position)

    def generator(self, draw: int) -> np.random.Generator:
        return np.random.default_rng([*self._key, draw])


class _DrawnConv(_Drawn):
    def __init__(self, layer: FlipoutConv2d, seed: int, position: int, cached_draws: int) -> None:
        super().__init__(seed, position)
        self.layer = layer
        self._cached_draws = cached_draws
        self._cache: dict[int, list[Tensor]] = {}

    def weights(self, draw: int) -> list[Tensor]:
        if (weights := self._cache.get(draw)) is None:
            normal = self.generator(draw).standard_normal
            weights = [
                part.mu + part.sigma * torch.from_numpy(normal(part.mu.shape, "f4")).to(part.mu)
                for part in self.layer.gaussians()
            ]
            if len(self._cache) < self._cached_draws:
                self._cache[draw] = weights
        return weights

    def forward(self, x: Tensor) -> Tensor:
        layer = self.layer
        if self.draws is None:
            return layer(x)
        count = len(self.draws)
        if count == 1:
            return layer.convolve(x, *self.weights(self.draws[0]))
        # One launch for all draws: their filters side by side, over one shared input or, where
        # an earlier layer was random too, over one group of channels each.
        kernel, *bias = map(torch.cat, zip(*map(self.weights, self.draws), strict=True))
        groups = 1
        if len(x) > 1 or layer.groups > 1:
            x = x.expand(count, -1, -1, -1).reshape(1, -1, *x.shape[2:])
            groups = count * layer.groups
        out = functional.conv2d(
            x,
            kernel,
            bias[0] if bias else None,
            layer.stride,
            layer.padding,
            layer.dilation,
            groups,
        )
        return out[0].unflatten(0, (count, -1)).contiguous(memory_format=torch.channels_last)


class _DrawnDropout(_Drawn):
    def __init__(self, rate: float, seed: int, position: int) -> None:
        super().__init__(seed, position)
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if self.draws is None:
            return x
        kept = np.stack([self.generator(k).random(x.shape[1]) >= self.rate for k in self.draws])
        return x * (torch.from_numpy(kept).to(x) / (1 - self.rate))[:, :, None, None]


class DrawnNetwork(nn.Module):
    """A private copy of a network whose randomness is numbered.

    Parameters
    ----------
    posterior
        Draw the Bayesian layers' weights; otherwise they stay at their means.
    dropout
        Draw the spatial dropout's masks (MC dropout); otherwise it is off.
    """

    def __init__(self, network: nn.Module, seed: int, *, posterior: bool, dropout: bool) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        modules = list(self.network.named_modules())
        draw_bytes = sum(
            4 * m.mu_kernel.numel() for _, m in modules if isinstance(m, FlipoutConv2d)
        )
        self._random: list[_Drawn] = []
        for name, module in modules:
            position = len(self._random)
            if posterior and isinstance(module, FlipoutConv2d):
                self._random.append(_DrawnConv(module, seed, position, _CACHE_BYTES // draw_bytes))
            elif dropout and isinstance(module, nn.Dropout2d):
                self._random.append(_DrawnDropout(module.p, seed, position))
            else:
                continue
            self.network.set_submodule(name, self._random[-1])

    def forward(self, x: Tensor, draws: Sequence[int] | None = None, **options: Any) -> Tensor:
        """Run one input (1, ...) under each of `draws`, or once under the mean weights.

        What lies upstream of the first random layer is computed once for all of them.
        """
        for module in self._random:
            module.draws = draws
        out = self.network(x, **options)
        return out if draws is None else out.expand(len(draws), *out.shape[1:])
