"""Step 3 of the paper, on scans: make layers Bayesian, and fit them by the ELBO.

The chosen layers become Flipout layers, under the likelihood of equation 12::

    loss = mean cross-entropy over a batch's brain voxels + W * KL(posterior || prior) / N

N is the number of brain voxels in the training cases, and W is `--kl-weight`. A W of 1 gives the
Bayesian posterior. Neighbouring voxels are far from independent, so the default counts 100 as one,
and the card calls any W but 1 tempered. With tens of millions of voxels against a thousand weights,
sigma can otherwise shrink to nothing.

The prior `moped` is N(w, 1) about each trained weight w (Krishnan et al., 2019), and `normal` is
the paper's N(0, 10²). By default our 2-D U-Net is fitted jointly (equation 8). The other weights
stay frozen (equation 7) in our 3-D U-Net, and in an imported network, which may have learnt from
far more cases than are at hand. Those two are fitted on unaugmented patches of 160 pixels square,
or up to 96 voxels a side. Dropout is off and normalisation statistics are fixed, as in sampling.
"""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_pbnn.bayes.elbo import elbo_step, mean_sigma
from napari_pbnn.bayes.fitting import weight_groups
from napari_pbnn.bayes.flipout import in_mode
from napari_pbnn.bayes.loop import Loop
from napari_pbnn.bayes.priors import make_bayesian
from napari_pbnn.bayes.ranks import Ranks
from napari_pbnn.bayes.sensitivity import LayerSensitivity, layer_weights
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model
from napari_pbnn.models.provenance import BayesianLayer, Posterior
from napari_pbnn.models.unet import STRIDE
from napari_pbnn.progress import Report, silent
from napari_pbnn.training.batches import Batches, Patches
from napari_pbnn.training.data import StoredCase, stored_cases, without_test_split
from napari_pbnn.training.presets import PRESETS, batches_for
from napari_pbnn.training.recipes import TRAINING, VariationalRecipe
from napari_pbnn.training.sensitivity import PATCH_3D, measure_sensitivity, prior_of, window_of

# Rho is the logarithm of a small sigma and must travel several units, the means a few hundredths.
_RHO_LEARNING_RATE = 0.1
_COURSE_POINTS = 20
# An imported network may normalise by instance, so its patches are nearly whole slices.
_PATCH_2D, _PATCHES_2D = 160, 4
_FREE_ON_RESUMING = ("steps", "epochs", "minutes", "learning_rate", "float32")


def bayesianize(
    parent: Model,
    sources: Sequence[CaseSource],
    recipe: VariationalRecipe,
    checkpoint: Path,
    *,
    resume: bool = False,
    device: str | torch.device = "cpu",
    report: Report = silent,
) -> Model:
    """Turn a deterministic model into a pBNN. Without fitting, the cases need no truth."""
    sources, inputs = fitting_sources(parent, sources, recipe), parent.card.preprocessing
    with stored_cases(sources, report, labelled=recipe.fits, inputs=inputs) as cases:
        ranking = measure_sensitivity(parent, cases, recipe, device=device, report=report)
        ranking = Ranks.join().leaders(ranking)  # Rounding could part near ties between GPUs.
        return fit_posterior(
            parent, cases, ranking, recipe, checkpoint, resume=resume, device=device, report=report
        )


def fitting_sources(
    parent: Model, sources: Sequence[CaseSource], recipe: VariationalRecipe
) -> list[CaseSource]:
    """Check that `recipe` suits `parent`, and leave out the cases that it held out."""
    if parent.card.posterior or len(parent.members) > 1:
        kind = "Bayesian already" if parent.card.posterior else "an ensemble"
        raise PbnnError(
            f"{parent.name} is {kind}. Start from a model made by `napari-pbnn train` or "
            "`napari-pbnn import`."
        )
    known = list(layer_weights(parent.network))
    for name in recipe.layers:
        if name != "all" and name not in known:
            raise PbnnError(f"There is no layer {name!r}. Choose all, or from {', '.join(known)}.")
    if recipe.top > len(known):
        raise PbnnError(f"--top is {recipe.top}, but {parent.name} has {len(known)} layers.")
    stride = getattr(parent.network, "stride", STRIDE)
    if _is_ours(parent.card) and recipe.crop and recipe.crop % stride:
        raise PbnnError(f"--crop must be a multiple of {stride}, not {recipe.crop}.")
    if recipe.preset == "paper" and window_of(parent.card):
        raise PbnnError(f"--preset paper fits on slices, but {parent.name} is a 3-D network.")
    held_out = parent.card.held_out
    if kept := [source for source in without_test_split(sources) if source.name not in held_out]:
        return kept
    raise PbnnError("Every one of these cases was held out of the model's training.")


def fit_posterior(
    parent: Model,
    cases: Sequence[StoredCase],
    ranking: Sequence[LayerSensitivity],
    recipe: VariationalRecipe,
    checkpoint: Path,
    *,
    resume: bool = False,
    device: str | torch.device = "cpu",
    report: Report = silent,
) -> Model:
    """Equation 7 or 8, with the likelihood of equation 12, on cases that are stored and ranked."""
    wanted = recipe.layers or [row.layer for row in ranking[: recipe.top]]
    layers = tuple(
        BayesianLayer(name=r.layer, parameters=r.parameters, rank=rank, sensitivity=r.sensitivity)
        for rank, r in enumerate(ranking, 1)
        if r.layer in wanted or "all" in wanted
    )
    if dead := [each.name for each in layers if not each.sensitivity and "all" not in wanted]:
        raise PbnnError(
            f"{dead[0]} has a sensitivity of zero: it does not move the prediction, so every "
            "sample would look sure. Choose another layer."
        )
    torch.manual_seed(recipe.seed)
    network = copy.deepcopy(parent.network)
    names = [layer.name for layer in layers]
    make_bayesian(network, names, prior=prior_of(recipe), start=recipe.start, delta=recipe.delta)
    network.to(device)
    # Somebody else's weights may come from far more cases than these, and our 3-D network's owe
    # much to augmentation that its patches lack here, so both stay as they are.
    frozen = parent.card.architecture.kind != "unet" if recipe.frozen is None else recipe.frozen
    batches = _batches(parent.card, cases, recipe)
    fitted_on = tuple(case.name for case in cases) if recipe.fits else ()
    history = []
    if recipe.fits:
        # The weights are the only noise that sampling will have, so dropout is off here too.
        with in_mode(network, flipout=True, frozen=frozen):
            loop = _loop(network, batches, recipe, checkpoint)
            loop.settings |= {"model": parent.fingerprint, "cases": fitted_on, "chosen": names}
            if resume:
                loop.resume()
            loop.run(report)
        history = loop.history
    steps = len(history)
    course = [(s, history[s]["sigma"]) for s in range(0, steps, steps // _COURSE_POINTS + 1)]
    posterior = Posterior(
        layers=layers,
        norm=recipe.norm,
        over_prior=recipe.over_prior,
        prior=recipe.prior,
        prior_mean=recipe.prior_mean,
        prior_sigma=recipe.sigma_of_prior,
        start=recipe.start,
        delta=recipe.delta,
        fitted=recipe.fits,
        frozen=frozen,
        preset="paper" if recipe.preset == "paper" else "default",
        kl_weight=recipe.kl_weight,
        tempered=recipe.fits and recipe.kl_weight != 1,
        data_count=batches.observations if recipe.fits else 0,
        cases=fitted_on,
        steps=steps,
        learning_rate=recipe.learning_rate,
        seed=recipe.seed,
        sigma_course=(*course, (steps, mean_sigma(network))),
    )
    card = parent.card.model_copy(
        update={"posterior": posterior, "calibration": None, "quality": None}
    )
    return Model(card, (network.cpu(),))


def _is_ours(card: Card) -> bool:
    return card.architecture.kind != "monai"


def _batches(card: Card, cases: Sequence[StoredCase], recipe: VariationalRecipe) -> Batches:
    """No example is steered toward tumour, so that a batch stands for the data in the ELBO."""
    window, ranks = window_of(card), Ranks.join().count
    trained = card.training or TRAINING["default"]
    if _is_ours(card) and not window:
        size, batch = trained.crop, trained.batch
    else:
        size, batch = (PATCH_3D, ranks) if window else (_PATCH_2D, max(_PATCHES_2D, ranks))
    shared: dict[str, Any] = {
        "size": recipe.crop or size,
        "batch": recipe.batch or batch,
        "seed": recipe.seed + 2**32,
    }
    if recipe.preset == "paper":
        return batches_for(card, cases, TRAINING["paper"], **shared)
    if _is_ours(card) and not window:
        return batches_for(card, cases, trained, on_tumour=0.0, **shared)
    return Patches(
        cases=cases, inputs=card.preprocessing, regions=card.regions, window=window, **shared
    )


def _loop(
    network: nn.Module, batches: Batches, recipe: VariationalRecipe, checkpoint: Path
) -> Loop:
    observations = batches.observations

    def loss(logits: Tensor, truth: Tensor, counted: Tensor) -> tuple[Tensor, dict[str, float]]:
        nll = functional.binary_cross_entropy_with_logits(logits, truth, counted, reduction="sum")
        # A voxel is one observation, whose likelihood is the product over its regions.
        voxels = counted.amax(dim=1).sum().clamp(min=1)
        return elbo_step(network, nll / voxels, observations, recipe.kl_weight)

    preset, paper = PRESETS[recipe.preset], recipe.preset == "paper"
    groups = weight_groups(network, recipe.learning_rate, None if paper else _RHO_LEARNING_RATE)
    return Loop(
        network=network,
        optimiser=torch.optim.NAdam(groups, betas=(0.9, 0.999 if paper else 0.99)),
        examples=batches.at,
        loss=loss,
        batch=batches.batch,
        steps=recipe.steps_for(batches.epoch, batches.batch),
        seed=recipe.seed,
        checkpoint=checkpoint,
        settings={k: v for k, v in asdict(recipe).items() if k not in _FREE_ON_RESUMING},
        minutes=recipe.minutes,
        decay=preset.decay,
        clip=preset.clip,
        half=next(network.parameters()).is_cuda and not recipe.float32,
    )
