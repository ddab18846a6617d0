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
from torch.utils.data import DataLoader, Dataset, TensorDataset, default_collate

from napari_pbnn.bayes.elbo import elbo_step
from napari_pbnn.bayes.flipout import bayesian_layers, in_mode
from napari_pbnn.bayes.loaders import LoaderBatches, input_and_target
from napari_pbnn.bayes.loop import Loop
from napari_pbnn.errors import PbnnError
from napari_pbnn.progress import silent


def fit(
    network: nn.Module,
    data: Dataset | DataLoader,
    nll: Callable[[Tensor, Tensor], Tensor],
    *,
    epochs: float,
    learning_rate: float,
    batch: int | None = None,
    examples: int | None = None,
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
        A data set or a `DataLoader`, of pairs of input and target or of dictionaries with the
        keys "image" and "label". It is read only as each batch needs it.
    nll
        Minus the log likelihood, from a batch's outputs and targets. Leave it unreduced, as
        ``reduction="none"`` does, and it is summed within each example and averaged over the
        batch. A single number must already be that. A mean over an image's P pixels would weigh
        the KL P times too heavily, and silently give another posterior.
    batch
        The examples in a step. A `DataLoader` has its own.
    examples
        N in the loss ``nll + kl_weight * KL / N``. By default it is the number of different
        examples in `data`. Give it where each of those yields several, as random crops do.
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
    loader = LoaderBatches(data, seed) if isinstance(data, DataLoader) else None
    if (batch is None) == (loader is None) and not (loader and batch == loader.size):
        raise PbnnError("Give `batch` for a data set, and not for a DataLoader, which has one.")
    size = loader.size if loader else batch or 0
    length = loader.examples if loader else len(data)  # type: ignore[arg-type]
    count = length if examples is None else examples
    if loader and loader.per_epoch and not count:
        raise PbnnError("This DataLoader does not say how many examples it has. Give `examples`.")
    if not (min(count, size, kl_weight) > 0 and (loader or length) and epochs >= 0 and seed >= 0):
        raise PbnnError(
            "Fitting needs examples, a batch and a KL weight above 0, and epochs and a seed from "
            f"0 up, not {count} examples, {size}, {kl_weight}, {epochs} and {seed}."
        )
    if loader and not loader.per_epoch:
        raise PbnnError("The DataLoader gives no batch. Lower its batch_size, or keep its last.")
    if frozen and not bayesian_layers(network):
        raise PbnnError("With the other weights frozen and no Bayesian layer, nothing is fitted.")

    def chosen(step: int, share: range) -> tuple[Tensor, ...]:
        assert not isinstance(data, DataLoader)
        indices = shuffled(length, seed, step * size + np.array(share))
        if type(data) is TensorDataset:
            return input_and_target(data[torch.from_numpy(indices)])
        return input_and_target(default_collate([data[int(index)] for index in indices]))

    def loss(output: Tensor, target: Tensor) -> tuple[Tensor, dict[str, float]]:
        terms = nll(output, target)
        if terms.numel() > 1 and len(terms) != len(target):
            raise PbnnError(
                f"nll gave the shape {tuple(terms.shape)} for {len(target)} examples. Give one "
                "number, or keep the examples on the first axis."
            )
        per_example = terms.sum() / (len(target) if terms.numel() > 1 else 1)
        return elbo_step(network, per_example, count, kl_weight)

    with in_mode(network, flipout=True, training=not frozen, frozen=frozen):
        loop = Loop(
            network=network,
            optimiser=optimiser(weight_groups(network, learning_rate, sigma_learning_rate)),
            examples=loader or chosen,
            loss=loss,
            batch=size,
            steps=math.ceil(epochs * loader.per_epoch if loader else epochs * length / size),
            seed=seed,
            checkpoint=None if checkpoint is None else Path(checkpoint),
            settings={
                "examples": count,
                "layers": tuple(bayesian_layers(network)),
                "parameters": sum(weights.numel() for weights in network.parameters()),
                "batch": size,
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
