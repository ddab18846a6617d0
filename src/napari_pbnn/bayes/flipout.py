"""Flipout layers (Wen et al., 2018) on bayesian-torch's parameters, with corrected arithmetic.

bayesian-torch 0.5 holds the variational parameters well, but these subclasses replace five things:

- It draws a convolution's signs per pixel, so that later layers average the noise away. Flipout
  draws them per example and channel.
- Its KL divergence is a mean over the weights. The ELBO needs the sum.
- It overwrites its noise in place, so two forward passes before a backward pass corrupt the
  gradients.
- It leaves the prior out of `state_dict`, so a reloaded MOPED prior becomes zero, and gives a
  transposed convolution's prior the wrong shape.
- It knows no padding modes. Here the replaced layer itself, stripped of its weights, computes.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from bayesian_torch import layers as library
from torch import Tensor, nn
from torch.nn import functional

SIGMA_FLOOR = 1e-6


@dataclass(frozen=True)
class Gaussians:
    """One tensor's independent Gaussian posterior and prior."""

    mu: Tensor
    rho: Tensor
    prior_mu: Tensor
    prior_sigma: Tensor

    @property
    def sigma(self) -> Tensor:
        return functional.softplus(self.rho)

    def kl(self) -> Tensor:
        """KL(posterior || prior), summed over the elements."""
        ratio = self.sigma / self.prior_sigma
        shift = (self.mu - self.prior_mu) / self.prior_sigma
        return (0.5 * (ratio**2 + shift**2 - 1) - ratio.log()).sum()

    @torch.no_grad()
    def set_posterior(self, mu: Tensor, sigma: Tensor) -> None:
        sigma = sigma.clamp(min=SIGMA_FLOOR)
        self.mu.copy_(mu)
        self.rho.copy_(sigma + torch.log(-torch.expm1(-sigma)))


@dataclass(frozen=True)
class Noise:
    """Random numbers for one part of a batch, the same as if the batch had not been split.

    Attributes
    ----------
    generator
        None for torch's global one.
    share, batch
        This process's examples, and the size of the whole batch.
    """

    generator: torch.Generator | None = None
    share: range = range(0)
    batch: int = 0

    def deviation(self, part: Gaussians) -> Tensor:
        """A draw's distance from the mean."""
        normal = part.mu.new_empty(part.mu.shape).normal_(generator=self.generator)
        return part.sigma * normal

    def signs(self, like: Tensor, shape: Sequence[int]) -> Tensor:
        split = shape[0] == len(self.share)
        signs = like.new_empty(self.batch if split else shape[0], *shape[1:])
        signs.bernoulli_(generator=self.generator).mul_(2).sub_(1)
        return signs[self.share.start : self.share.stop] if split else signs


class BayesianLayer(nn.Module):
    """A layer with Gaussian weights: Flipout while training, its mean weights otherwise.

    It takes the shape and options of `source`; `bayes.priors` sets the values.
    """

    _weight = "weight"  # bayesian-torch's word in `mu_weight` or `mu_kernel`

    def __init__(self, source: nn.Module, **shape: Any) -> None:
        super().__init__(**shape)
        self._buffers.clear()
        vars(self).pop("bias", None)  # bayesian-torch's flag would hide the tensor.
        self.noise = Noise()
        self._options = source.extra_repr()
        self.operation = copy.deepcopy(source)
        for name, stored in (("weight", self._weight), ("bias", "bias")):
            trained = getattr(source, name, None)
            self.operation._parameters.pop(name, None)
            for moment in ("mu", "rho"):
                values = None if trained is None else nn.Parameter(torch.zeros_like(trained))
                setattr(self, f"{moment}_{stored}", values)
            for moment in ("mu", "sigma"):
                prior = None if trained is None else torch.ones_like(trained)
                self.register_buffer(f"prior_{name}_{moment}", prior)
        # Flipout needs an output that is linear in the weights, which a subclass may not keep.
        self._linear = type(source).forward.__module__.startswith("torch.nn.modules.")
        self.train(source.training)

    def __getattr__(self, name: str) -> Any:
        """Stand in for the source to a parent that reads its options or, as attention does, its
        weights."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            if "operation" not in vars(self).get("_modules", ()) or name.startswith("_"):
                raise
        if name in ("weight", "bias"):
            return (*self._one_draw(), None)[name == "bias"]
        return getattr(self.operation, name)

    def __repr__(self) -> str:
        """`operation` cannot describe itself without its weights."""
        return f"{type(self).__name__}({self._options})"

    def gaussians(self) -> Iterator[Gaussians]:
        """The weight's distributions, then the bias's if there is one."""
        for name, stored in (("weight", self._weight), ("bias", "bias")):
            names = (f"mu_{stored}", f"rho_{stored}", f"prior_{name}_mu", f"prior_{name}_sigma")
            if getattr(self, names[0]) is not None:
                yield Gaussians(*(getattr(self, each) for each in names))

    def kl_loss(self) -> Tensor:
        return torch.stack([part.kl() for part in self.gaussians()]).sum()

    def under(self, weights: list[Tensor], x: Tensor, *args: Any, **options: Any) -> Tensor:
        """What the source gives with this weight and bias."""
        held = vars(self.operation)
        held["weight"], held["bias"], *_ = *weights, None, None
        try:
            return self.operation.forward(x, *args, **options)
        finally:
            del held["weight"], held["bias"]

    def forward(self, x: Tensor, *args: Any, **options: Any) -> Tensor:
        if not (self.training and self._linear):
            return self.under(self._one_draw(), x, *args, **options)
        parts = list(self.gaussians())
        means, deviations = [part.mu for part in parts], list(map(self.noise.deviation, parts))
        return self._flipout(means, deviations, x, *args, **options)

    def _one_draw(self) -> list[Tensor]:
        return [p.mu + self.noise.deviation(p) if self.training else p.mu for p in self.gaussians()]

    def _flipout(
        self, means: list[Tensor], deviations: list[Tensor], x: Tensor, *args: Any, **options: Any
    ) -> Tensor:
        mean = self.under(means, x, *args, **options)
        change = self.under(deviations, x * self._signs(x), *args, **options)
        return mean + change * self._signs(mean)

    def _channel_axes(self, ndim: int) -> range:
        return range(ndim - 1, ndim)

    def _signs(self, like: Tensor) -> Tensor:
        """One for each example and channel."""
        kept = (0, *self._channel_axes(like.ndim))
        return self.noise.signs(like, [n if a in kept else 1 for a, n in enumerate(like.shape)])


class FlipoutLinear(BayesianLayer, library.LinearFlipout):
    def __init__(self, source: nn.Linear) -> None:
        super().__init__(source, in_features=source.in_features, out_features=source.out_features)


class _FlipoutConv(BayesianLayer):
    _weight = "kernel"

    def __init__(self, source: Any) -> None:
        names = ("in_channels", "out_channels", "stride", "padding", "dilation", "groups")
        size = source.kernel_size
        shape = {name: getattr(source, name) for name in names}
        super().__init__(source, kernel_size=size if len(size) > 1 else size[0], **shape)
        self.kernel_size, self.output_padding = size, source.output_padding

    def _channel_axes(self, ndim: int) -> range:
        axis = ndim - len(self.kernel_size) - 1
        return range(axis, axis + 1)


class FlipoutConv1d(_FlipoutConv, library.Conv1dFlipout): ...


class FlipoutConv2d(_FlipoutConv, library.Conv2dFlipout): ...


class FlipoutConv3d(_FlipoutConv, library.Conv3dFlipout): ...


class FlipoutConvTranspose1d(_FlipoutConv, library.ConvTranspose1dFlipout): ...


class FlipoutConvTranspose2d(_FlipoutConv, library.ConvTranspose2dFlipout): ...


class FlipoutConvTranspose3d(_FlipoutConv, library.ConvTranspose3dFlipout): ...


class FlipoutNorm(BayesianLayer):
    """A normalisation whose scale and shift are Gaussian."""

    def _channel_axes(self, ndim: int) -> range:
        if hasattr(self.operation, "normalized_shape"):
            return range(ndim - self.mu_weight.ndim, ndim)
        return range(1, 2)

    def _flipout(
        self, means: list[Tensor], deviations: list[Tensor], x: Tensor, *args: Any, **options: Any
    ) -> Tensor:
        # One pass, or a batch normalisation would count the batch twice.
        out, axes = self.under([], x), self._channel_axes(x.ndim)
        shape = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
        scale, *shift = (
            mean.reshape(shape) + deviation.reshape(shape) * self._signs(out)
            for mean, deviation in zip(means, deviations, strict=True)
        )
        return sum(shift, out * scale)


_NORMS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm),
    *(nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d),
    *(nn.GroupNorm, nn.LayerNorm, nn.RMSNorm),
)
_VERSIONS: dict[type[nn.Module], type[BayesianLayer]] = {
    nn.Linear: FlipoutLinear,
    nn.Conv1d: FlipoutConv1d,
    nn.Conv2d: FlipoutConv2d,
    nn.Conv3d: FlipoutConv3d,
    nn.ConvTranspose1d: FlipoutConvTranspose1d,
    nn.ConvTranspose2d: FlipoutConvTranspose2d,
    nn.ConvTranspose3d: FlipoutConvTranspose3d,
    **dict.fromkeys(_NORMS, FlipoutNorm),
}


def can_be_bayesian(layer: nn.Module) -> bool:
    """Whether it is of a known kind, and its weight a parameter rather than computed or absent."""
    return isinstance(layer, tuple(_VERSIONS)) and layer._parameters.get("weight") is not None


def bayesian_version(layer: nn.Module) -> BayesianLayer:
    """The Bayesian twin of a layer that `can_be_bayesian`, with its values yet to be set."""
    version = next(twin for kind, twin in _VERSIONS.items() if isinstance(layer, kind))
    with torch.random.fork_rng(devices=[]):
        return version(layer)


def bayesian_layers(network: nn.Module) -> dict[str, BayesianLayer]:
    return {name: m for name, m in network.named_modules() if isinstance(m, BayesianLayer)}


def replace_layer(network: nn.Module, old: nn.Module, new: nn.Module) -> None:
    """Put `new` wherever `old` is: a network may hold one layer in several places."""
    holders = [
        (parent, name)
        for parent in network.modules()
        for name, child in parent._modules.items()
        if child is old
    ]
    for parent, name in holders:
        setattr(parent, name, new)


def mean_weights(network: nn.Module) -> dict[str, Tensor]:
    """The `state_dict` of the deterministic network that has this one's mean weights."""
    plain = copy.deepcopy(network)
    for layer in bayesian_layers(plain).values():
        for name, part in zip(("weight", "bias"), layer.gaussians(), strict=False):
            setattr(layer.operation, name, part.mu)
        replace_layer(plain, layer, layer.operation)
    return plain.state_dict()


@contextmanager
def in_mode(
    network: nn.Module, *, flipout: bool = False, training: bool = False, frozen: bool = False
) -> Iterator[None]:
    """Set the modes, and put each module's own back afterwards.

    Parameters
    ----------
    flipout
        Bayesian layers perturb their weights.
    training
        Dropout is on, and batch normalisation follows the batches.
    frozen
        Only the Bayesian layers get gradients (equation 7).
    """
    modes = [(module, module.training) for module in network.modules()]
    learning = [(weights, weights.requires_grad) for weights in network.parameters()]
    network.train(training)
    if frozen:
        network.requires_grad_(False)
    for layer in bayesian_layers(network).values():
        layer.training = flipout
        layer.requires_grad_(True)
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode
        for weights, learns in learning:
            weights.requires_grad_(learns)
