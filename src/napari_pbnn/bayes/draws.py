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

from napari_pbnn.bayes.flipout import BayesianLayer, bayesian_layers, replace_layer
from napari_pbnn.errors import PbnnError

_CACHE_BYTES = 32 * 2**20
_CONVOLUTIONS: dict[type, tuple[Any, torch.memory_format]] = {
    nn.Conv2d: (functional.conv2d, torch.channels_last),
    nn.Conv3d: (functional.conv3d, torch.channels_last_3d),
}


class _Drawn(nn.Module):
    """A random layer that gives one output per draw in `draws`, or its mean where that is None."""

    def __init__(self, seed: int, position: int) -> None:
        super().__init__()
        self.draws: Sequence[int] | None = None
        self.has_run = False
        self._key = (seed, position)

    def generator(self, draw: int) -> np.random.Generator:
        self.has_run = True
        return np.random.default_rng([*self._key, draw])


class _DrawnLayer(_Drawn):
    def __init__(self, layer: BayesianLayer, seed: int, position: int, cached_draws: int) -> None:
        super().__init__(seed, position)
        self.layer = layer
        self._cached_draws = cached_draws
        self._cache: dict[int, list[Tensor]] = {}

    def __getattr__(self, name: str) -> Any:
        """A parent that reads its layer's weights, as attention does, gets the draw's."""
        if name == "layer" or name.startswith("_"):
            return super().__getattr__(name)
        if name in ("weight", "bias") and self.draws is not None:
            (weights,) = self.weights(self.draws)
            return (*weights, None)[name == "bias"]
        return getattr(self.layer, name)

    def weights(self, draws: Sequence[int]) -> list[list[Tensor]]:
        """Each draw's weight and bias. The noise of all new draws goes to the device at once."""
        known = self._cache
        if new := [draw for draw in draws if draw not in known]:
            generators, stacks = list(map(self.generator, new)), []
            for part in self.layer.gaussians():
                noise = np.stack([each.standard_normal(part.mu.shape, "f4") for each in generators])
                stacks.append(part.mu + part.sigma * torch.from_numpy(noise).to(part.mu))
            known = known | dict(zip(new, map(list, zip(*stacks, strict=True)), strict=True))
            if len(known) <= self._cached_draws:
                self._cache = known
        return [known[draw] for draw in draws]

    def forward(self, x: Tensor, *args: Any, **options: Any) -> Tensor:
        layer = self.layer
        if self.draws is None:
            return layer(x, *args, **options)
        count, weights = len(self.draws), self.weights(self.draws)
        if count == 1:
            return layer.under(weights[0], x, *args, **options)
        if type(layer.operation) is nn.Linear:
            matrices, *shifts = map(torch.stack, zip(*weights, strict=True))
            rows = x.reshape(len(x), -1, x.shape[-1]).expand(count, -1, -1)
            out = torch.bmm(rows, matrices.mT)
            out = out.add_(shifts[0].unsqueeze(1)) if shifts else out
            return out.view(count, *x.shape[1:-1], -1)
        if type(layer.operation) not in _CONVOLUTIONS or layer.padding_mode != "zeros":
            raise ValueError("Only a Linear or a zero-padded convolution takes several draws.")
        # One launch for all draws: their filters side by side, over one shared input or, where
        # an earlier layer was random too, over one group of channels each.
        convolve, layout = _CONVOLUTIONS[type(layer.operation)]
        kernel, *bias = map(torch.cat, zip(*weights, strict=True))
        groups = 1
        if len(x) > 1 or layer.groups > 1:
            x = x.expand(count, *x.shape[1:]).reshape(1, -1, *x.shape[2:])
            groups = count * layer.groups
        shift = bias[0] if bias else None
        out = convolve(x, kernel, shift, layer.stride, layer.padding, layer.dilation, groups)
        return out.squeeze(0).unflatten(0, (count, -1)).contiguous(memory_format=layout)


class _DrawnDropout(_Drawn):
    def __init__(self, rate: float, seed: int, position: int) -> None:
        super().__init__(seed, position)
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if self.draws is None:
            return x
        kept = np.stack([self.generator(k).random(x.shape[1]) >= self.rate for k in self.draws])
        scale = torch.from_numpy(kept).to(x) / (1 - self.rate)
        return x * scale.reshape(*kept.shape, *[1] * (x.ndim - 2))


class _Upstream(nn.Module):
    """A layer that keeps its first output if none of the `random` layers has run before it."""

    def __init__(self, layer: nn.Module, random: list[_Drawn]) -> None:
        super().__init__()
        self.layer, self._random = layer, random
        self._output: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self._output is None and not any(each.has_run for each in self._random):
            self._output = self.layer(x)
        # The copy protects the kept output from operations that work in place.
        return self.layer(x) if self._output is None else self._output.clone()


class DrawnNetwork(nn.Module):
    """A private copy of a network whose randomness is numbered.

    Parameters
    ----------
    posterior
        Draw the Bayesian layers' weights; otherwise they stay at their means.
    dropout
        Draw the spatial dropout's masks (MC dropout); otherwise it is off.

    Attributes
    ----------
    random_layers
        The names of the layers that are drawn.
    """

    def __init__(self, network: nn.Module, seed: int, *, posterior: bool, dropout: bool) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        modules = dict(self.network.named_modules())
        layers = bayesian_layers(self.network).values()
        draw_bytes = sum(part.mu.nbytes for layer in layers for part in layer.gaussians())
        self._random: list[_Drawn] = []
        self.random_layers: set[str] = set()
        for name, module in modules.items():
            position = len(self._random)
            if posterior and isinstance(module, BayesianLayer):
                self._random.append(_DrawnLayer(module, seed, position, _CACHE_BYTES // draw_bytes))
            elif dropout and isinstance(module, nn.Dropout2d | nn.Dropout3d):
                self._random.append(_DrawnDropout(module.p, seed, position))
            else:
                continue
            replace_layer(self.network, module, self._random[-1])
            self.random_layers.add(name)

    def keep_upstream(self, names: Sequence[str]) -> None:
        """Run only once each of these children that comes before the first random layer.

        From now on the network must always be given the same input.
        """
        for name in names:
            if name not in self.random_layers:
                setattr(self.network, name, _Upstream(getattr(self.network, name), self._random))

    def under(self, draws: Sequence[int] | None) -> Any:
        """The network, set to these draws, for calling one of its own methods."""
        for module in self._random:
            module.draws = draws
        return self.network

    def forward(self, x: Tensor, draws: Sequence[int] | None = None, **options: Any) -> Tensor:
        """Run `x` under each of `draws`, or once under the mean weights.

        One draw suits any network and any batch. Several need one input (1, ...) and a network
        that broadcasts it, and then what lies upstream of the first random layer runs once.
        """
        out = self.under(draws)(x, **options)
        return out if draws is None or len(draws) == 1 else out.expand(len(draws), *out.shape[1:])


@torch.no_grad()
def sample(network: nn.Module, inputs: Tensor, samples: int, *, seed: int = 0) -> Tensor:
    """The posterior push-forward of a batch, as (sample, example, ...).

    A sample is one set of weights for the whole batch, and depends only on the seed and its
    number. Dropout is off, and `network` is left as it is.
    """
    if not bayesian_layers(network).keys() - {""}:
        raise PbnnError("The network holds no Bayesian layer, so its samples would all agree.")
    if samples < 1 or seed < 0:
        raise PbnnError(f"Give at least 1 sample and a seed from 0 up, not {samples} and {seed}.")
    drawn = DrawnNetwork(network, seed, posterior=True, dropout=False)
    return torch.stack([drawn(inputs, [draw]) for draw in range(samples)])
