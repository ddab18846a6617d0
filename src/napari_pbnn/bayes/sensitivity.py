"""Step 2 of the paper: which layer moves the prediction most, per parameter."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from napari_pbnn.bayes.flipout import BayesianLayer, in_mode
from napari_pbnn.bayes.priors import Prior, candidate_layers
from napari_pbnn.errors import PbnnError

_ORDERS = {"l2": 2, "l1": 1}


@dataclass(frozen=True)
class LayerSensitivity:
    """A layer's name, its number of weights and biases, and its sensitivity index."""

    layer: str
    parameters: int
    sensitivity: float


def layer_weights(network: nn.Module) -> dict[str, list[Tensor]]:
    """The weight and bias of each layer that can be Bayesian; their means where it already is."""
    candidates, weights = candidate_layers(network), {}
    for name, layer in network.named_modules():
        if isinstance(layer, BayesianLayer):
            weights[name] = [part.mu for part in layer.gaussians()]
        elif name in candidates:
            parts = (getattr(layer, word, None) for word in ("weight", "bias"))
            weights[name] = [part for part in parts if part is not None]
    return weights


def rank_layers(
    network: nn.Module,
    inputs: Iterable[Tensor],
    prediction: Callable[[Any], Tensor] = torch.sum,
    *,
    norm: Literal["l2", "l1"] = "l2",
    prior: Prior | None = None,
    draws: int = 8,
    seed: int = 0,
) -> list[LayerSensitivity]:
    """Equation 6 for every layer, most sensitive first.

    The index is the norm of the gradient of a scalar prediction by the layer's parameters,
    divided by their number, and averaged over `inputs`. `network` is left as it is.

    Parameters
    ----------
    inputs
        Batches of one example, since the norm of a larger batch's gradient lets examples cancel.
    prediction
        Maps the network's output to the scalar.
    prior, draws, seed
        With a prior, the gradient is taken not at the trained weights but at `draws` draws of the
        layer from it for each example, while the other layers stay as trained (section 3.2).
    """
    if norm not in _ORDERS or draws < 1:
        raise PbnnError(f"The norm must be l2 or l1 and draws at least 1, not {norm} and {draws}.")
    weights = layer_weights(network)
    if not weights:
        raise PbnnError("The network holds no linear, convolutional or normalisation layer.")
    names = {id(tensor): name for name, tensor in network.named_parameters()}
    fixed = {name: tensor.detach() for name, tensor in network.named_parameters()}
    generator = torch.Generator().manual_seed(seed)
    norms: dict[str, list[float]] = {layer: [] for layer in weights}

    def measure(example: Tensor, points: dict[str, list[Tensor]]) -> None:
        leaves = {
            names[id(trained)]: point.detach().requires_grad_()
            for layer in points
            for trained, point in zip(weights[layer], points[layer], strict=True)
        }
        scalar = prediction(torch.func.functional_call(network, fixed | leaves, (example,)))
        if scalar.requires_grad:  # Not so for a layer that the output does not use.
            scalar.backward(inputs=list(leaves.values()))
        for layer in points:
            gradients = (leaves[names[id(trained)]].grad for trained in weights[layer])
            total = sum(
                float(g.abs().cpu().double().pow(_ORDERS[norm]).sum())
                for g in gradients
                if g is not None
            )
            norms[layer].append(total ** (1 / _ORDERS[norm]))

    def drawn(prior: Prior, name: str, trained: Tensor) -> Tensor:
        mean, sigma = prior._moments(name, trained)
        return mean + sigma * torch.randn(mean.shape, generator=generator).to(mean)

    with in_mode(network), torch.enable_grad():
        for example in inputs:
            if prior is None:
                measure(example, weights)
                continue
            for layer in [*weights] * draws:
                parts = zip(("weight", "bias"), weights[layer], strict=False)
                measure(example, {layer: [drawn(prior, f"{layer}.{n}", w) for n, w in parts]})

    ranking = []
    for layer, measured in norms.items():
        if not measured or not all(map(math.isfinite, measured)):
            cause = f"the gradient of {layer} is not finite" if measured else "there is no input"
            raise PbnnError(f"Sensitivity cannot be measured: {cause}.")
        size = sum(tensor.numel() for tensor in weights[layer])
        ranking.append(LayerSensitivity(layer, size, sum(measured) / len(measured) / size))
    return sorted(ranking, key=lambda row: -row.sensitivity)
