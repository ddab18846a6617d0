"""Step 1 of the paper: train a deterministic U-Net.

Without a preset, the network is the paper's 2-D U-Net, with a quicker recipe than the paper's. With
`--preset regions`, a residual U-Net finds the tumour at 2 mm, because what counts as tumour depends
on the anatomy far round it, and a small head corrects the outline at 1 mm. A case whose truth is a
plain mask teaches it the whole tumour alone.

Crops are mirrored, turned, scaled, shaded, made noisy and thick-sliced. Flags also fade tumours,
give them cysts, move them into other brains, add harmless plaques and drop a sequence.
"""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from napari_pbnn.bayes.flipout import mean_weights
from napari_pbnn.bayes.loop import Loop, read_checkpoint
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.models.card import Architecture, Architecture3D, Card, Preprocessing
from napari_pbnn.models.case_names import CaseNames
from napari_pbnn.models.model import Model, build_network, load_model
from napari_pbnn.models.provenance import Training
from napari_pbnn.models.unet import UNet
from napari_pbnn.models.unet3d import UNet3D
from napari_pbnn.progress import Report, silent
from napari_pbnn.training.data import StoredCase, choose_held_out, stored_cases, without_test_split
from napari_pbnn.training.head import fit_head
from napari_pbnn.training.presets import PRESETS, batches_for
from napari_pbnn.training.recipes import Recipe
from napari_pbnn.uncertainty.mask_rule import DEFAULT_RULE


def train(
    sources: Sequence[CaseSource],
    recipe: Recipe,
    checkpoint: Path,
    *,
    tumour_free: Sequence[CaseSource] = (),
    resume: bool = False,
    start_from: str | Path | None = None,
    member: int | None = None,
    device: str | torch.device = "cpu",
    report: Report = silent,
) -> Model:
    """Fit a U-Net to labelled cases by Dice loss plus binary cross-entropy.

    Parameters
    ----------
    start_from, member
        A checkpoint or a model whose weights are the start, and which member of an ensemble,
        counted from 1.
    """
    sources = without_test_split(sources)
    held_out = _held_out([source.name for source in sources], recipe)
    sources = [source for source in sources if source.name not in held_out]
    shared = {name: value for name, value in vars(recipe).items() if name in Training.model_fields}
    names = [source.name for source in (*sources, *tumour_free)]
    record = Training.model_validate(shared | {"cases": names, "held_out": held_out, "steps": 0})
    card = _card_for(recipe)
    torch.manual_seed(recipe.seed)
    network = _untrained(card, recipe).to(device)
    if start_from is not None:
        record = _take_over(start_from, member, network, card, record)
    with stored_cases(sources, report, tumour_free=tumour_free) as cases:
        loop = _loop(network, card, cases, recipe)
        loop.checkpoint = checkpoint
        # A checkpoint of a 2-D network has never held the settings that only cubes have.
        free = {"learning_rate", *(() if recipe.in_3d else ("move_lesion", "plaques"))}
        loop.settings = _shape_of(card) | record.model_dump(exclude=free)
        if resume:
            loop.resume()
        loop.run(report)
        if isinstance(network, UNet3D) and loop.history:
            fit_head(network, card, cases, len(loop.history), recipe, report)
    if isinstance(network, UNet):
        network.eval().fold_normalisation()
    record = record.model_copy(update={"steps": len(loop.history)})
    return Model(card.model_copy(update={"training": record}), (network.eval().cpu(),))


class _Coarse(nn.Module):
    """The part of a `UNet3D` that works at 2 mm. It is trained first, and the head after it."""

    def __init__(self, network: UNet3D) -> None:
        super().__init__()
        # Shared, so that a checkpoint names the weights as a model file does.
        self._modules, self._coarse = network._modules, network.coarse

    def forward(self, halved: Tensor) -> Tensor:
        return self._coarse(halved)[0]


def _loop(network: nn.Module, card: Card, cases: Sequence[StoredCase], recipe: Recipe) -> Loop:
    preset, size = PRESETS[recipe.preset], recipe.crop
    if isinstance(network, UNet3D):
        network, cases, size = _Coarse(network), [case.halved() for case in cases], size // 2
    batches = batches_for(card, cases, recipe, size=size, batch=recipe.batch, seed=recipe.seed)
    return Loop(
        network=network,
        optimiser=preset.optimiser(network, recipe.learning_rate),
        examples=batches.at,
        loss=preset.loss(),
        batch=recipe.batch,
        steps=recipe.steps_for(batches.epoch, recipe.batch),
        seed=recipe.seed,
        minutes=recipe.minutes,
        decay=preset.decay,
        clip=preset.clip,
        half=next(network.parameters()).is_cuda and not recipe.float32,
    )


def _card_for(recipe: Recipe) -> Card:
    width = recipe.width
    if recipe.in_3d:
        widths = (width, 2 * width, 4 * width, 6 * width)
        return Card(
            architecture=Architecture3D(widths=widths, head_width=4 * width), mask_rule=DEFAULT_RULE
        )
    offsets = tuple(sorted({-recipe.neighbours, 0, recipe.neighbours}))
    return Card(
        architecture=Architecture(width=width, growth=recipe.growth, dropout=recipe.dropout),
        preprocessing=Preprocessing(slice_offsets=offsets),
    )


def _untrained(card: Card, recipe: Recipe) -> nn.Module:
    preset = PRESETS[recipe.preset]
    network, (layer, bias) = build_network(card, normalised=preset.normalised), preset.output_bias
    nn.init.constant_(network.get_parameter(f"{layer}.bias"), bias)
    return network.train()


def _held_out(names: Sequence[str], recipe: Recipe) -> tuple[str, ...]:
    if unknown := sorted(set(recipe.hold_out_cases) - set(names)):
        raise PbnnError(f"{unknown[0]} cannot be held out: there is no case of that name.")
    others = [name for name in names if name not in recipe.hold_out_cases]
    return tuple(sorted({*recipe.hold_out_cases, *choose_held_out(others, recipe.hold_out)}))


def _shape_of(card: Card) -> dict[str, Any]:
    return card.architecture.model_dump() | card.preprocessing.model_dump()


def _take_over(
    source: str | Path, member: int | None, network: nn.Module, card: Card, record: Training
) -> Training:
    """Load earlier weights, and count their cases and steps in this run's record."""
    # torch writes a checkpoint as a zip archive, which a model file is not.
    if zipfile.is_zipfile(source) or str(source).endswith(".checkpoint"):
        state = read_checkpoint(Path(source))
        earlier, weights, steps = state["settings"], state["network"], len(state["history"])
    else:
        model = load_model(source)
        if not (isinstance(model.card.architecture, Architecture3D) and model.card.training):
            raise PbnnError(
                f"Training can go on from a model only if --preset regions made it, and {source} "
                "is of another kind. Give the FILE.checkpoint of its training instead."
            )
        count = len(model.members)
        member = member or (1 if count == 1 else 0)
        if not 1 <= member <= count:
            raise PbnnError(f"Choose one of the {count} networks in {source} with --member.")
        earlier = _shape_of(model.card) | model.card.training.model_dump()
        earlier["cases"] = model.card.fitted_on_by(member - 1)
        weights, steps = mean_weights(model.members[member - 1]), earlier["steps"]
    for name, value in ({"preset": record.preset} | _shape_of(card)).items():
        if earlier.get(name) != value:
            raise PbnnError(f"{source} was made with {name} = {earlier.get(name)}, not {value}.")
    if seen := sorted(CaseNames(earlier["cases"]) & set(record.held_out)):
        raise PbnnError(f"{seen[0]} cannot be held out, since {source} was fitted on it.")
    network.load_state_dict(weights)
    return record.model_copy(
        update={
            "cases": tuple(sorted(CaseNames([*earlier["cases"], *record.cases]))),
            "earlier_steps": earlier.get("earlier_steps", 0) + steps,
        }
    )
