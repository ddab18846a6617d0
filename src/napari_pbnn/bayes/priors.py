"""Turning deterministic layers into Bayesian ones, each with a prior and a starting posterior."""

import math
from collections.abc import Iterable
from typing import Literal

import torch
from torch import nn

from napari_pbnn.bayes.flipout import FlipoutConv2d

Prior = Literal["moped", "normal"]
Start = Literal["trained", "random"]

NORMAL_PRIOR_SIGMA = 10.0
MOPED_PRIOR_SIGMA = 1.0


@torch.no_grad()
def make_bayesian(
    network: nn.Module,
    layers: Iterable[str],
    *,
    prior: Prior = "moped",
    start: Start = "trained",
    delta: float = 0.1,
) -> None:
    """Replace the named convolutions of `network` with Flipout layers, in place.

    Parameters
    ----------
    prior
        "moped" is N(w, 1) about each trained weight w (Krishnan et al., 2019); "normal" is the
        N(0, 10^2) of Prabhudesai et al. (2023).
    start
        "trained" starts the posterior at N(w, (delta |w|)^2), as MOPED does. "random" forgets w
        and takes He-uniform values in its place, for mean-field VI from scratch.
    """
    for name in layers:
        source = network.get_submodule(name)
        if not isinstance(source, nn.Conv2d):
            raise TypeError(f"{name} is a {type(source).__name__}, not a Conv2d")
        layer = FlipoutConv2d(source)
        bound = math.sqrt(6 / source.weight[0].numel())
        for part, trained in zip(layer.gaussians(), source.parameters(), strict=True):
            mean: torch.Tensor = trained
            if start == "random":
                mean = torch.empty_like(trained).uniform_(-bound, bound) * (trained.ndim > 1)
            part.set_posterior(mean, delta * mean.abs())
            part.prior_mu.copy_(trained if prior == "moped" else torch.zeros_like(trained))
            part.prior_sigma.fill_(MOPED_PRIOR_SIGMA if prior == "moped" else NORMAL_PRIOR_SIGMA)
        network.set_submodule(name, layer)
