"""The Muon optimiser (Jordan et al., 2024), for convolutions and for CPUs.

`torch.optim.Muon` takes only 2-D weights, and computes in bfloat16, which many CPUs emulate.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

# The quintic's coefficients, which bring every singular value to between about 0.7 and 1.2.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_MOMENTUM = 0.9
_ADAM_SHARE = 0.3  # of Muon's rate


def orthogonalise(matrix: Tensor) -> Tensor:
    """Keep a matrix's singular vectors, and make its singular values roughly 1 (Newton-Schulz)."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, _B * gram + _C * gram @ gram, x, beta=_A)
    return x


class Muon(torch.optim.AdamW):
    """Steps `matrices` along their orthogonalised momentum, and `others` by AdamW."""

    def __init__(
        self,
        matrices: Sequence[nn.Parameter],
        others: Sequence[nn.Parameter],
        rate: float,
        weight_decay: float,
    ) -> None:
        groups: list[dict[str, Any]] = [
            {"params": matrices, "lr": rate, "weight_decay": weight_decay},
            {"params": others, "lr": rate * _ADAM_SHARE, "weight_decay": 0.0},
        ]
        super().__init__(groups, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            # AdamW passes over a weight without a gradient.
            gradient, weight.grad = weight.grad, None
            state = self.state[weight]
            state.setdefault("step", torch.zeros(()))  # AdamW looks for it on loading a state.
            momentum = state.setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            direction = orthogonalise(gradient.lerp(momentum, _MOMENTUM).flatten(1))
            rate = group["lr"] * max(1, direction.shape[0] / direction.shape[1]) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape), alpha=rate)
        super().step()
