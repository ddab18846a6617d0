"""The three ways to redraw an outline from a click, each fitted on the same simulated clicks."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from clicking.examples import Table, spread_ratio
from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.uncertainty.click_features import Surroundings
from napari_pbnn.uncertainty.clicks import Method

_NOT_FEATURES = ("wrong", "gain", "spread")
_WIDTHS, _EPOCHS, _BATCH, _DECAY = (64, 32), 6, 1024, 0.1


def fit_network(table: Table, file: Path) -> None:
    """Fit the perceptron that `napari_pbnn.uncertainty.clicks.learnt` runs."""
    torch.manual_seed(0)
    names = [name for name in table if name not in _NOT_FEATURES]
    inputs = torch.from_numpy(np.column_stack([table[name] for name in names]))
    wrong, sizes = torch.from_numpy(table["wrong"]), (len(names), *_WIDTHS, 1)
    layers = torch.nn.ModuleList(map(torch.nn.Linear, sizes, sizes[1:]))
    # There are many voxels but few clicks, so what describes the click is easily learnt by heart.
    of_click = [name.endswith("_at_click") or name in ("contrast", "own_share") for name in names]
    noise = torch.tensor([0.25 if each else 0.03 for each in of_click])
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=_DECAY)
    batches = [b for _ in range(_EPOCHS) for b in torch.randperm(len(wrong)).split(_BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
    for batch in batches:
        values = inputs[batch] + noise * torch.randn(len(batch), len(names))
        for number, layer in enumerate(layers):
            values = layer(values.relu() if number else values)
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(values[:, 0], wrong[batch]).backward()
        optimiser.step()
        schedule.step()
    save_file(layers.state_dict(), file, {"features": " ".join(names)})


def conditioned(
    table: Table, length: float, likeness: float, said: float, power: float
) -> np.ndarray:
    """Gaussian-process conditioning of the logits on the click, which observes a logit of `said`.

    The covariance is the product of the samples' spreads at both voxels, a kernel of their distance
    in mm, and a kernel of their likeness in the four images.
    """
    unlike = sum((2 * table[f"{name}_apart"]) ** 2 for name in SEQUENCES)
    kernel = np.exp(-((15 * table["distance"] / length) ** 2 + unlike / likeness**2) / 2)
    surprise = np.maximum(said - 4 * table["logit_at_click"], 0)
    return 4 * table["logit"] + table["spread"] ** power * kernel * surprise


def brushed(table: Table, radius: float, edge_mm: float) -> np.ndarray:
    """A ball of geodesic distance, in which a step of one standard score counts as `edge_mm`."""
    return radius - 15 * table["distance"] - edge_mm * np.expm1(table["path_edges"])


SETTINGS = {conditioned: (9, 4, 0.5, 0), brushed: (44, 64)}
"""What `tuned` gave."""
_GRIDS = {
    conditioned: ((4, 6, 9, 13, 20, 30), (0.5, 1, 2, 4, 16), (0.2, 0.5, 1.5, 3, 6), (0, 0.5, 1)),
    brushed: ((4, 6, 9, 12, 16, 20, 26, 34, 44, 60, 80), (0, 2, 4, 8, 16, 32, 64)),
}


def tuned(table: Table) -> dict:
    """For each of the two other methods, the settings under which it gains most Dice."""
    sound = {name: values[table["gain"] != 0][::3] for name, values in table.items()}
    return {
        odds: max(product(*grid), key=lambda each: sound["gain"] @ (odds(sound, *each) > 0))
        for odds, grid in _GRIDS.items()
    }


def method_of(odds: Callable[..., np.ndarray], settings: tuple, deviation: np.ndarray) -> Method:
    """Make a `Method` of `conditioned` or `brushed`, for a region with this standard deviation."""

    def method(near: Surroundings, at: np.ndarray) -> np.ndarray:
        return odds(near.features(at) | {"spread": spread_ratio(near, at, deviation)}, *settings)

    return method
