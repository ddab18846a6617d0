"""Flipout layers (Wen et al., 2018) on bayesian-torch's parameters, with corrected arithmetic.

bayesian-torch 0.5 holds the variational parameters well, but these subclasses replace four things:

- It draws a convolution's signs per pixel, so that later layers average the noise away. Flipout
  draws them per example and channel.
- Its KL divergence is a mean over the weights. The ELBO needs the sum.
- It overwrites its noise in place, so two forward passes before a backward pass corrupt the
  gradients.
- It leaves the prior out of `state_dict`, so a reloaded MOPED prior becomes zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from bayesian_torch.layers import Conv2dFlipout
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


class FlipoutConv2d(Conv2dFlipout):
    """A Bayesian `nn.Conv2d`: Flipout while training, its mean weights otherwise."""

    def __init__(self, source: nn.Conv2d) -> None:
        """Take the shape and options of `source`; `bayes.priors` sets the values."""
        super().__init__(
            source.in_channels,
            source.out_channels,
            source.kernel_size,
            stride=source.stride,
            padding=source.padding,
            dilation=source.dilation,
            groups=source.groups,
            bias=source.bias is not None,
        )
        for name, buffer in list(self.named_buffers()):
            self.register_buffer(name, buffer, persistent=name.startswith("prior_"))
        self.to(source.weight.device, source.weight.dtype)
        self.train(source.training)

    def gaussians(self) -> Iterator[Gaussians]:
        """The kernel's distributions, then the bias's if there is one."""
        yield Gaussians(
            self.mu_kernel, self.rho_kernel, self.prior_weight_mu, self.prior_weight_sigma
        )
        if self.mu_bias is not None:
            yield Gaussians(self.mu_bias, self.rho_bias, self.prior_bias_mu, self.prior_bias_sigma)

    def kl_loss(self) -> Tensor:
        return torch.stack([part.kl() for part in self.gaussians()]).sum()

    def convolve(self, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
        return functional.conv2d(
            x, kernel, bias, self.stride, self.padding, self.dilation, self.groups
        )

    def forward(self, x: Tensor) -> Tensor:
        mean = self.convolve(x, *(part.mu for part in self.gaussians()))
        if not self.training:
            return mean
        noise = (part.sigma * torch.randn_like(part.mu) for part in self.gaussians())
        return mean + self.convolve(x * _signs(x), *noise) * _signs(mean)


def _signs(like: Tensor) -> Tensor:
    return like.new_empty(*like.shape[:2], 1, 1).bernoulli_().mul_(2).sub_(1)


def bayesian_layers(network: nn.Module) -> dict[str, FlipoutConv2d]:
    return {name: m for name, m in network.named_modules() if isinstance(m, FlipoutConv2d)}
