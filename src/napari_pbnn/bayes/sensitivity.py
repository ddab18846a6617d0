"""Step 2 of the paper: which layer moves the prediction most, per parameter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_pbnn.bayes.flipout import FlipoutConv2d


@dataclass(frozen=True)
class LayerSensitivity:
    layer: str
    parameters: int
    sensitivity: float


def layer_weights(network: nn.Module) -> dict[str, list[Tensor]]:
    """The kernel and bias of each layer that can be Bayesian; their means where it already is."""
    weights = {}
    for name, module in network.named_modules():
        if isinstance(module, FlipoutConv2d):
            weights[name] = [part.mu for part in module.gaussians()]
        elif isinstance(module, nn.Conv2d):
            weights[name] = list(module.parameters())
    return weights


def rank_layers(
    network: nn.Module, inputs: Iterable[Tensor], prediction: Callable[[Tensor], Tensor]
) -> list[LayerSensitivity]:
    """Equation 6 for every layer, most sensitive first.

    The index is the L2 norm of the gradient of a scalar prediction by the layer's parameters,
    divided by their number, and averaged over `inputs`.

    Parameters
    ----------
    inputs
        One example at a time, since the norm of a batch's gradient lets examples cancel.
    prediction
        Maps the network's output to the scalar.
    """
    weights = layer_weights(network)
    flat = [tensor for tensors in weights.values() for tensor in tensors]
    norms: dict[str, list[float]] = {name: [] for name in weights}
    was_training = network.training
    network.eval()
    try:
        for example in inputs:
            gradients = iter(torch.autograd.grad(prediction(network(example)), flat))
            for name, tensors in weights.items():
                squares = sum(float(next(gradients).double().square().sum()) for _ in tensors)
                norms[name].append(squares**0.5)
    finally:
        network.train(was_training)
    ranking = []
    for name, tensors in weights.items():
        size = sum(tensor.numel() for tensor in tensors)
        ranking.append(LayerSensitivity(name, size, sum(norms[name]) / len(norms[name]) / size))
    return sorted(ranking, key=lambda row: -row.sensitivity)
