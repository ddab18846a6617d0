"""Fitting the head of the 3-D U-Net, which turns its outline at 2 mm into one at 1 mm."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.models.card import Card
from napari_pbnn.models.unet3d import CELL, UNet3D, fold
from napari_pbnn.progress import Progress, Report
from napari_pbnn.training.cubes import as_crop, drop_a_sequence, vary_acquisition
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.muon import Muon
from napari_pbnn.training.recipes import Recipe

HEAD_LAYERS = ("hidden_layer", "output_layer")

_CELLS, _MOST_CELLS_A_PASS = 1_500_000, 15_000
_BATCH, _MOST_STEPS, _RATE = 4096, 2000, 0.01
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
    """Fit the head in place by cross-entropy, to cells that the finished U-Net has described.

    It takes about a minute, and depends only on the seed, so it keeps no checkpoint.
    """
    rng, passes = np.random.default_rng(recipe.seed), []
    count = min(_CELLS // (2 * len(cases)), _MOST_CELLS_A_PASS)
    for number, case in enumerate(cases):
        report(Progress("Describing cells", number / len(cases)))
        for varied in (False, True):
            passes.append(_cells(network, card, case, count, varied, recipe, rng))
    features, truth, counted = map(torch.cat, zip(*passes, strict=True))
    del passes
    hidden, output = (network.get_submodule(name) for name in HEAD_LAYERS)
    others = [hidden.get_parameter("bias"), *output.parameters()]
    optimiser = Muon([hidden.get_parameter("weight")], others, _RATE, 0.01)
    steps = min(steps, _MOST_STEPS)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    for step in range(steps):
        chosen = torch.from_numpy(rng.integers(len(features), size=_BATCH))
        logits = network.head(features[chosen].float())
        loss = functional.binary_cross_entropy_with_logits(
            logits, truth[chosen].float(), counted[chosen].float()
        )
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
    """Features, truth and the voxels that count, for `count` cells of a case.

    The truth plays no part in choosing them, so that the head's probabilities are not biased.
    """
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
