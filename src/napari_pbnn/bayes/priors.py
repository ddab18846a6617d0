"""Turning deterministic layers into Bayesian ones, each with a prior and a starting posterior."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from napari_pbnn.bayes.flipout import (
    FlipoutNorm,
    bayesian_version,
    can_be_bayesian,
    replace_layer,
)
from napari_pbnn.errors import PbnnError

_PARTS = ("weight", "bias")


@dataclass(frozen=True)
class Prior:
    """Independent Gaussians on a layer's weights.

    `Prior()` is MOPED's N(w, 1) about each trained weight w (Krishnan et al., 2019), and
    `Prior(0, 10)` is that of Prabhudesai et al. (2023).

    Attributes
    ----------
    mean, sigma
        One number for all weights, or tensors by name, as in a `state_dict`. A mean of None
        stands for the trained weights.
    """

    mean: float | Mapping[str, Tensor] | None = None
    sigma: float | Mapping[str, Tensor] = 1.0

    def _moments(self, name: str, trained: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and sigma for the parameter `name`, in the shape of `trained`."""
        moments = []
        for word, given in (("mean", self.mean), ("sigma", self.sigma)):
            if isinstance(given, Mapping) and name not in given:
                raise PbnnError(f"The prior's {word} has no entry {name!r}.")
            chosen = given[name] if isinstance(given, Mapping) else given
            values = torch.as_tensor(trained if chosen is None else chosen).detach().to(trained)
            if values.ndim and values.shape != trained.shape:
                raise PbnnError(
                    f"The prior's {word} for {name} has the shape {tuple(values.shape)}, "
                    f"not {tuple(trained.shape)}."
                )
            moments.append(values.expand_as(trained))
        mean, sigma = moments
        if not (mean.isfinite().all() and sigma.isfinite().all() and (sigma > 0).all()):
            raise PbnnError(f"The prior of {name} needs a finite mean, and a sigma above 0.")
        return mean, sigma


def candidate_layers(network: nn.Module) -> dict[str, nn.Module]:
    """The layers that can be made Bayesian. One that shares a weight with another cannot."""
    owners = Counter(id(p) for m in network.modules() for p in m.parameters(recurse=False))
    return {
        name: layer
        for name, layer in network.named_modules()
        if name and can_be_bayesian(layer) and all(owners[id(p)] == 1 for p in layer.parameters())
    }


@torch.no_grad()
def make_bayesian(
    network: nn.Module,
    layers: str | Iterable[str] | None = None,
    *,
    prior: Prior | None = None,
    start: Literal["trained", "random"] = "trained",
    delta: float = 0.1,
    sigma: float | None = None,
) -> None:
    """Replace layers of `network` with Flipout layers, in place. An error changes nothing.

    Parameters
    ----------
    layers
        Names as in `network.named_modules()`; None for every linear, convolutional and
        normalisation layer.
    prior
        MOPED's, unless given.
    start
        "trained" starts the posterior's means at the trained weights, as MOPED does. "random"
        takes He-uniform values in their place, for mean-field VI from scratch.
    delta, sigma
        The posterior's sigma starts at `sigma`, or without it at `delta` times `|mean|`.
    """
    known, prior = candidate_layers(network), prior or Prior()
    names = list(known if layers is None else [layers] if isinstance(layers, str) else layers)
    if not known or not names:
        raise PbnnError(
            "No layer was chosen, or the network holds no deterministic linear, convolutional or "
            "normalisation layer. Put a lone layer inside an nn.Sequential."
        )
    if unknown := [name for name in names if name not in known]:
        raise PbnnError(
            f"There is no layer {unknown[0]!r} that can be made Bayesian: it must be linear, "
            "convolutional or normalising, with weights of its own. "
            f"Choose from {', '.join(known)}."
        )
    if start not in ("trained", "random") or not 0 < (delta if sigma is None else sigma) < math.inf:
        raise PbnnError('start must be "trained" or "random", and delta and sigma above 0.')
    twins = {name: bayesian_version(known[name]) for name in names}
    for name, twin in twins.items():
        for word, part in zip(_PARTS, twin.gaussians(), strict=False):
            mean = trained = getattr(known[name], word)
            prior_mean, prior_sigma = prior._moments(f"{name}.{word}", trained)
            part.prior_mu.copy_(prior_mean)
            part.prior_sigma.copy_(prior_sigma)
            if start == "random":
                mean = _fresh(trained, word, isinstance(twin, FlipoutNorm))
            spread = delta * mean.abs() if sigma is None else torch.full_like(mean, sigma)
            part.set_posterior(mean, spread)
    for name, twin in twins.items():
        replace_layer(network, known[name], twin)


def _fresh(like: Tensor, word: str, normalising: bool) -> Tensor:
    if word == "bias" or normalising:
        return torch.full_like(like, word == "weight")
    return nn.init.kaiming_uniform_(torch.empty_like(like), nonlinearity="relu")
