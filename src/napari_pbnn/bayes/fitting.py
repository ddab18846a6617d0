"""Step 3 of the paper, for any network and data."""

import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import Dataset, TensorDataset, default_collate

from napari_pbnn.bayes.elbo import elbo_step
from napari_pbnn.bayes.flipout import bayesian_layers, in_mode
from napari_pbnn.bayes.loop import Loop
from napari_pbnn.errors import PbnnError
from napari_pbnn.progress import silent


def fit(
    network: nn.Module,
    data: Dataset,
    nll: Callable[[Tensor, Tensor], Tensor],
    *,
    epochs: float,
    batch: int,
    learning_rate: float,
    sigma_learning_rate: float | None = None,
    optimiser: Callable[..., torch.optim.Optimizer] = torch.optim.NAdam,
    decay: bool = False,
    kl_weight: float = 1.0,
    frozen: bool = False,
    float32: bool = False,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    resume: bool = False,
    report: Callable[[dict[str, float]], None] | None = None,
) -> list[dict[str, float]]:
    """Maximise the ELBO, in place; without Bayesian layers, the likelihood.

    It runs on the network's device, and under torchrun splits each batch among the processes.

    Parameters
    ----------
    data
        Pairs of input and target, read only as each batch needs them.
    nll
        From a batch's outputs and targets, the mean over its examples of minus their log
        likelihood. Within an example, such as over an image's pixels, it must sum.
    sigma_learning_rate
        The rate of the posterior's spreads, where it is to differ.
    decay
        Warm the rates up briefly, then let them fall linearly to zero.
    kl_weight
        1 gives the Bayesian posterior, and anything else a tempered one.
    frozen
        Fit the Bayesian layers alone, with dropout off and running statistics fixed (equation
        7), rather than all weights jointly (equation 8).
    float32
        Keep to float32 on a CUDA GPU too, rather than mixed precision.
    checkpoint, resume
        A file that is kept at the last good state, and whether to go on from it.
    report
        Is given each step's figures.

    Returns
    -------
    For each step: `loss` (minus the ELBO per example), `nll`, `kl` and the mean `sigma`.
    """
    count = len(data)  # type: ignore[arg-type]
    if not (count and batch > 0 and epochs >= 0 and kl_weight > 0 and seed >= 0):
        raise PbnnError(
            "Fitting needs examples, a batch and a KL weight above 0, and epochs and a seed from "
            f"0 up, not {count} examples, {batch}, {kl_weight}, {epochs} and {seed}."
        )
    if frozen and not bayesian_layers(network):
        raise PbnnError("With the other weights frozen and no Bayesian layer, nothing is fitted.")

    def examples(step: int, share: range) -> tuple[Tensor, ...]:
        chosen = shuffled(count, seed, step * batch + np.array(share))
        if type(data) is TensorDataset:
            return data[torch.from_numpy(chosen)]
        return tuple(default_collate([data[int(index)] for index in chosen]))

    with in_mode(network, flipout=True, training=not frozen, frozen=frozen):
        loop = Loop(
            network=network,
            optimiser=optimiser(weight_groups(network, learning_rate, sigma_learning_rate)),
            examples=examples,
            loss=lambda out, target: elbo_step(network, nll(out, target), count, kl_weight),
            batch=batch,
            steps=math.ceil(epochs * count / batch),
            seed=seed,
            checkpoint=None if checkpoint is None else Path(checkpoint),
            settings={
                "examples": count,
                "layers": tuple(bayesian_layers(network)),
                "parameters": sum(weights.numel() for weights in network.parameters()),
                "batch": batch,
                "kl_weight": kl_weight,
                "frozen": frozen,
                "seed": seed,
            },
            decay=decay,
            half=next(network.parameters()).is_cuda and not float32,
        )
        if resume:
            loop.resume()
        loop.run((lambda at: report(at.figures)) if report else silent)
    return loop.history


def weight_groups(
    network: nn.Module, rate: float, sigma_rate: float | None
) -> list[dict[str, Any]]:
    """For an optimiser: the weights that learn, and apart from them the posterior's spreads."""
    spreads = [part.rho for m in bayesian_layers(network).values() for part in m.gaussians()]
    apart = set(map(id, spreads))
    others = [each for each in network.parameters() if each.requires_grad and id(each) not in apart]
    groups = ((others, rate), (spreads, rate if sigma_rate is None else sigma_rate))
    return [{"params": weights, "lr": lr} for weights, lr in groups if weights]


def shuffled(count: int, seed: int, positions: NDArray[np.integer]) -> NDArray[np.int64]:
    """The examples at `positions` of an endless run of epochs, each in an order of its own."""
    epochs, indices = np.divmod(positions, count)
    return np.array([_order(count, seed, int(e))[i] for e, i in zip(epochs, indices, strict=True)])


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)
