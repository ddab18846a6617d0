"""Step 2 of the paper, on scans.

A layer's sensitivity is the norm of the gradient of the summed probability by its parameters, over
their number (equation 6). The `l1` norm favours small layers less. `--over-prior` takes each
gradient at a fresh draw from the prior (section 3.2), though a wide prior mostly saturates the
output.
"""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from napari_pbnn.bayes.priors import Prior
from napari_pbnn.bayes.sensitivity import LayerSensitivity, rank_layers
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model
from napari_pbnn.models.unet import STRIDE
from napari_pbnn.progress import Progress, Report, silent
from napari_pbnn.training.batches import Patches
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.recipes import VariationalRecipe

PATCH_3D = 96


def prior_of(recipe: VariationalRecipe) -> Prior:
    return Prior(None if recipe.prior == "moped" else recipe.prior_mean, recipe.sigma_of_prior)


def window_of(card: Card) -> tuple[int, ...] | None:
    """The largest patch that a 3-D network is given in fitting, or None for a 2-D network."""
    if card.architecture.spatial_dims == 2:
        return None
    return card.architecture.window or (PATCH_3D,) * 3


def examples_for(card: Card, recipe: VariationalRecipe) -> int:
    """How many slices, or patches of a 3-D network, the sensitivity is averaged over."""
    return recipe.slices or (16 if window_of(card) else 64)


def measure_sensitivity(
    model: Model,
    cases: Sequence[StoredCase],
    recipe: VariationalRecipe,
    *,
    device: str | torch.device = "cpu",
    report: Report = silent,
) -> list[LayerSensitivity]:
    """Rank the layers by the gradient of an example's summed probability.

    The examples are slices taken at random from the brain's box, of each case in turn, or patches
    for a 3-D network. Over the prior, each example has one fresh draw of each layer.
    """
    inputs, window = model.card.preprocessing, window_of(model.card)
    count, rng = examples_for(model.card, recipe), np.random.default_rng(recipe.seed)
    patches = Patches(
        cases=cases, inputs=inputs, size=PATCH_3D, batch=1, seed=recipe.seed, window=window
    )

    def whole_slice(case: StoredCase) -> Tensor:
        depth, *plane = case.volume().shape[1:]
        index, shape = int(rng.integers(depth)), [1, *(side + -side % STRIDE for side in plane)]
        planes = np.concatenate(
            [case.cut((index + o, 0, 0), shape) for o in inputs.slice_offsets], 1
        )
        x = torch.from_numpy(planes[inputs.order])
        return x.flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)

    def examples() -> Iterator[Tensor]:
        for number in range(count):
            report(Progress("Measuring sensitivity", number / count))
            x = patches.at(number)[0] if window else whole_slice(cases[number % len(cases)])
            yield x.to(device)

    # A copy, since another thread may be sampling the model.
    return rank_layers(
        copy.deepcopy(model.network).to(device),
        examples(),
        lambda logits: logits.sigmoid().sum(),
        norm=recipe.norm,
        prior=prior_of(recipe) if recipe.over_prior else None,
        draws=1,
        seed=recipe.seed,
    )
