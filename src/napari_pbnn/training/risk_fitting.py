"""Fitting the error risk's perceptron."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from napari_pbnn.uncertainty.calibration import Perceptron
from napari_pbnn.uncertainty.error_risk import FEATURES

_VOXELS = 20_000
_FULL_CASE_VOXELS = 10_000
_HIDDEN = 16
_STEPS = 1500


@dataclass(frozen=True)
class Voxels:
    """A weighted sample of one case's brain: features (voxel, feature), truth and weights."""

    features: NDArray[np.float32]
    truth: NDArray[np.bool_]
    weights: NDArray[np.float64]
    names: Sequence[str] = FEATURES

    @classmethod
    def sample(
        cls, table: NDArray[np.float32], truth: NDArray[np.bool_], names: Sequence[str] = FEATURES
    ) -> "Voxels":
        """Favour uncertain places, and weigh each voxel by the inverse to keep the true rates."""
        interest = table[names.index("doubt_2mm")].astype(np.float64) + 0.03 + 0.3 * truth
        interest /= interest.sum()
        chosen = np.random.default_rng(0).choice(len(truth), _VOXELS, p=interest)
        # A handful of voxels must not count as much as a whole case.
        weights = 1 / (interest[chosen] * max(len(truth), _FULL_CASE_VOXELS))
        return cls(table[:, chosen].T, truth[chosen], weights, names)


@torch.enable_grad()
def fit_error_risk(
    cases: Sequence[Voxels], names: Sequence[str] = FEATURES, steps: int | None = None
) -> Perceptron:
    """Minimise the cross-entropy with the truth, each case counting the same."""
    steps = steps or _STEPS
    columns = [cases[0].names.index(name) for name in names]
    x = torch.from_numpy(np.concatenate([case.features[:, columns] for case in cases]))
    x = x.contiguous()  # It comes feature by feature, which makes picking voxels slow.
    y = torch.from_numpy(np.concatenate([case.truth for case in cases])).float()
    weights = torch.from_numpy(np.concatenate([case.weights for case in cases])).float()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        hidden, linear = nn.Linear(len(names), _HIDDEN), nn.Linear(len(names), 1)
        output = nn.Linear(_HIDDEN, 1, bias=False)
        # It starts as the network's own logit, so that where data is thin it stays near that.
        nn.init.zeros_(output.weight)
        nn.init.zeros_(linear.bias)
        linear.weight.data[0] = 4 * torch.tensor([name == "logit" for name in names])
        groups = [
            {"params": [*hidden.parameters(), output.weight], "weight_decay": 0.3},
            {"params": list(linear.parameters()), "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(groups, 0.01)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for _ in range(steps):
            batch = torch.randint(len(x), (2048,))
            inputs, truth, weight = (each.index_select(0, batch) for each in (x, y, weights))
            logits = (output(hidden(inputs).relu()) + linear(inputs))[:, 0]
            optimiser.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, truth, weight).backward()
            optimiser.step()
            schedule.step()
    return Perceptron(
        features=tuple(names),
        hidden_weights=tuple(map(tuple, hidden.weight.tolist())),
        hidden_biases=tuple(hidden.bias.tolist()),
        output_weights=tuple(output.weight[0].tolist()),
        linear_weights=tuple(linear.weight[0].tolist()),
        bias=linear.bias.item(),
    )
