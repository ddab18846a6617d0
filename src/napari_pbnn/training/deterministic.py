"""Step 1 of the paper: train the deterministic U-Net."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_pbnn.bayes.checkpoints import read_checkpoint
from napari_pbnn.bayes.loop import Loop
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.models.card import Architecture, Card, Preprocessing
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.models.provenance import Training
from napari_pbnn.progress import Report, silent
from napari_pbnn.training.batches import Batches, Crops, PaperSlices
from napari_pbnn.training.data import StoredCase, choose_held_out, stored_cases, without_test_split
from napari_pbnn.training.recipes import Recipe

CLIP = 2.0


def train(
    sources: Sequence[CaseSource],
    recipe: Recipe,
    checkpoint: Path,
    *,
    resume: bool = False,
    start_from: Path | None = None,
    device: str | torch.device = "cpu",
    report: Report = silent,
) -> Model:
    """Fit a U-Net to labelled cases by Dice loss plus binary cross-entropy."""
    from monai.losses import DiceCELoss

    paper = recipe.preset == "paper"
    sources = without_test_split(sources)
    held_out = choose_held_out([source.name for source in sources], recipe.hold_out)
    sources = [source for source in sources if source.name not in held_out]
    record = Training(
        cases=tuple(source.name for source in sources),
        held_out=held_out,
        steps=0,
        preset=recipe.preset,
        batch=recipe.batch,
        crop=recipe.crop,
        learning_rate=recipe.learning_rate,
        drop_sequence=recipe.drop_sequence,
        vary_lesion=recipe.vary_lesion,
        fade_margin=recipe.fade_margin,
        seed=recipe.seed,
    )
    offsets = tuple(sorted({-recipe.neighbours, 0, recipe.neighbours}))
    card = Card(
        architecture=Architecture(width=recipe.width, growth=recipe.growth, dropout=recipe.dropout),
        preprocessing=Preprocessing(slice_offsets=offsets),
    )
    torch.manual_seed(recipe.seed)
    network: Any = build_network(card, normalised=not paper).to(device).train()
    nn.init.constant_(network.output_layer.bias, 0.0 if paper else -2.0)  # Tumour is rare.
    if start_from is not None:
        record = _take_over(start_from, network, card, record)
    dice, entropy = (0.9, 0.1) if paper else (0.5, 1.0)
    # Without `batch`, crops that hold no tumour would dominate the Dice term.
    criterion = DiceCELoss(
        sigmoid=True, batch=True, lambda_dice=dice, lambda_ce=entropy, smooth_nr=1, smooth_dr=1
    )

    def loss(logits: Tensor, truth: Tensor, _: Tensor) -> tuple[Tensor, dict[str, float]]:
        return criterion(logits, truth), {}

    weights, rate = network.parameters(), recipe.learning_rate
    with stored_cases(sources, report) as cases:
        batches = _batches(cases, card.preprocessing, recipe)
        loop = Loop(
            network=network,
            optimiser=(
                torch.optim.Adam(weights, rate)
                if paper
                else torch.optim.AdamW(weights, rate, (0.9, 0.99), 1e-8, 0.05)
            ),
            examples=batches.at,
            loss=loss,
            batch=recipe.batch,
            steps=recipe.steps_for(batches.epoch, recipe.batch),
            seed=recipe.seed,
            checkpoint=checkpoint,
            settings=_shape_of(card) | record.model_dump(exclude={"learning_rate"}),
            minutes=recipe.minutes,
            decay=not paper,
            clip=None if paper else CLIP,
            half=torch.device(device).type == "cuda" and not recipe.float32,
        )
        if resume:
            loop.resume()
        loop.run(report)
    network.eval().fold_normalisation()
    record = record.model_copy(update={"steps": len(loop.history)})
    return Model(card.model_copy(update={"training": record}), (network.cpu(),))


def _batches(cases: Sequence[StoredCase], inputs: Preprocessing, recipe: Recipe) -> Batches:
    shared: dict[str, Any] = {"size": recipe.crop, "batch": recipe.batch, "seed": recipe.seed}
    if recipe.preset == "paper":
        return PaperSlices(cases=cases, inputs=inputs, **shared)
    return Crops(
        cases=cases,
        inputs=inputs,
        drop_sequence=recipe.drop_sequence,
        vary_lesion=recipe.vary_lesion,
        fade_margin=recipe.fade_margin,
        **shared,
    )


def _shape_of(card: Card) -> dict[str, Any]:
    return card.architecture.model_dump() | card.preprocessing.model_dump()


def _take_over(file: Path, network: nn.Module, card: Card, record: Training) -> Training:
    """Load another run's weights, and count its cases and steps in this run's record."""
    state = read_checkpoint(file)
    earlier = state["settings"]
    for name, value in (_shape_of(card) | {"preset": record.preset}).items():
        if earlier.get(name) != value:
            raise PbnnError(f"{file} was made with {name} = {earlier.get(name)}, not {value}.")
    if seen := sorted(set(earlier["cases"]) & set(record.held_out)):
        raise PbnnError(f"{seen[0]} cannot be held out, since {file} was fitted on it.")
    network.load_state_dict(state["network"])
    return record.model_copy(
        update={
            "cases": tuple(sorted({*record.cases, *earlier["cases"]})),
            "earlier_steps": earlier.get("earlier_steps", 0) + len(state["history"]),
        }
    )
