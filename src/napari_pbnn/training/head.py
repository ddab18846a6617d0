"""Fitting the head of the 3-D U-Net, which turns its outline at 2 mm into one at 1 mm."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.models.card import Card
from napari_pbnn.models.unet3d import CELL, UNet3D, fold
from napari_pbnn.progress import Progress, Report
from napari_pbnn.training.cubes import as_crop, drop_a_sequence, vary_acquisition
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.losses import head_loss
from napari_pbnn.training.muon import Muon
from napari_pbnn.training.recipes import Recipe

HEAD_LAYERS = ("hidden_layer", "output_layer")

_CELLS, _MOST_CELLS_A_CASE = 1_500_000, 20_000
_CASES_A_STEP, _CELLS_A_CASE_AND_STEP = 4, 1024
_MOST_STEPS, _RATE = 1000, 0.01
# Cells whose logits are all below this are plainly healthy, and few of them are taken.
_HEALTHY_LOGIT, _HEALTHY_WEIGHT = -7.0, 0.01


def fit_head(
    network: UNet3D,
    card: Card,
    cases: Sequence[StoredCase],
    steps: int,
    recipe: Recipe,
    report: Report,
) -> None:
    """Fit the head in place, to cells that the finished U-Net has described.

    The fit takes about a minute, and depends only on the seed, so it keeps no checkpoint.
    """
    rng, described = np.random.default_rng(recipe.seed), []
    count = min(_CELLS // len(cases), _MOST_CELLS_A_CASE)
    for number, case in enumerate(cases):
        report(Progress("Describing cells", number / len(cases)))
        described.append(_cells(network, card, case, count, number % 2 == 1, recipe, rng))
    features, truth, counted = map(torch.stack, zip(*described, strict=True))
    del described
    hidden, output = (network.get_submodule(name) for name in HEAD_LAYERS)
    others = [hidden.get_parameter("bias"), *output.parameters()]
    optimiser = Muon([hidden.get_parameter("weight")], others, _RATE, 0.01)
    steps = min(steps, _MOST_STEPS)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for step in range(steps):
        chosen = (
            torch.from_numpy(rng.integers(len(cases), size=(_CASES_A_STEP, 1))),
            torch.from_numpy(rng.integers(count, size=(_CASES_A_STEP, _CELLS_A_CASE_AND_STEP))),
        )
        parts = network.head(features[chosen].float()), truth[chosen], counted[chosen]
        loss = head_loss(*(p.float().view(_CASES_A_STEP, -1, len(card.regions)) for p in parts))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        report(Progress("Fitting the head", (step + 1) / steps, {"loss": loss.item()}))


@torch.no_grad()
def _cells(
    network: UNet3D,
    card: Card,
    case: StoredCase,
    count: int,
    varied: bool,
    recipe: Recipe,
    rng: np.random.Generator,
) -> tuple[Tensor, Tensor, Tensor]:
    """Features, truth and the voxels that count, for `count` cells, chosen without the truth."""
    shape = [side + -side % network.stride for side in case.volume().shape[1:]]
    planes = torch.from_numpy(case.cut((0, 0, 0), shape))
    crop = as_crop(planes[:-2], planes[-2] + planes[-1])
    if varied:
        vary_acquisition(crop, rng)
        if rng.random() < 2 * recipe.drop_sequence:
            drop_a_sequence(crop, rng)
    device = next(network.parameters()).device
    features = network.features(crop.images[None, card.preprocessing.order].to(device))
    labels = fold((planes[-2] + planes[-1])[None, None]).flatten(0, 3)
    features = features.flatten(0, 3)
    healthy = network.coarse_logits(features).amax(dim=1).cpu() < _HEALTHY_LOGIT
    weights = (torch.where(healthy, _HEALTHY_WEIGHT, 1.0) * labels.any(dim=1)).double().numpy()
    chosen = torch.from_numpy(rng.choice(len(weights), count, p=weights / weights.sum()))
    labels = labels[chosen].view(count, CELL**3, 1)
    truth = labels > torch.tensor([1 + REGIONS.index(name) for name in card.regions])
    counted = (labels > 0) & torch.tensor([name in case.regions for name in card.regions])
    return features[chosen].half(), truth.flatten(1).to(device), counted.flatten(1).to(device)
