"""What a preset of `train` decides that no flag does. `recipes.py` has its values of the flags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from torch import nn, optim

from napari_pbnn.models.card import Card
from napari_pbnn.models.provenance import Training
from napari_pbnn.training.batches import Batches, Crops, PaperSlices
from napari_pbnn.training.cubes import Cubes
from napari_pbnn.training.data import StoredCase
from napari_pbnn.training.head import HEAD_LAYERS
from napari_pbnn.training.losses import Loss, region_loss, slice_loss
from napari_pbnn.training.muon import Muon
from napari_pbnn.training.recipes import Recipe


@dataclass(frozen=True, kw_only=True)
class Preset:
    """How a network starts, what it is shown, and how it is stepped.

    Attributes
    ----------
    optimiser
        Makes one of the network and the learning rate.
    output_bias
        The last layer's name, and its bias at the start. Below zero, it says that tumour is rare.
    normalised
        Whether the 2-D U-Net trains with batch normalisation.
    decay, clip
        As for `Loop`. `bayesianize` takes them too.
    """

    batches: type[Batches]
    loss: Callable[[], Loss]
    optimiser: Callable[[nn.Module, float], optim.Optimizer]
    output_bias: tuple[str, float]
    normalised: bool = False
    decay: bool = True
    clip: float | None = 2.0


def _muon_without_head(network: nn.Module, rate: float) -> Muon:
    weights = {n: each for n, each in network.named_parameters() if not n.startswith(HEAD_LAYERS)}
    hidden = [name for name in weights if name.endswith(".weight") and "output" not in name]
    return Muon([weights.pop(name) for name in hidden], list(weights.values()), rate, 0.03)


PRESETS = {
    "default": Preset(
        batches=Crops,
        loss=lambda: slice_loss(0.5, 1.0),
        optimiser=lambda net, rate: optim.AdamW(net.parameters(), rate, (0.9, 0.99), 1e-8, 0.05),
        output_bias=("output_layer", -2.0),
        normalised=True,
    ),
    "paper": Preset(
        batches=PaperSlices,
        loss=lambda: slice_loss(0.9, 0.1),
        optimiser=lambda net, rate: optim.Adam(net.parameters(), rate),
        output_bias=("output_layer", 0.0),
        decay=False,
        clip=None,
    ),
    "regions": Preset(
        batches=Cubes,
        loss=lambda: region_loss,
        optimiser=_muon_without_head,
        output_bias=("coarse_output", -3.0),
    ),
}


def batches_for(
    card: Card, cases: Sequence[StoredCase], recipe: Recipe | Training, **options: Any
) -> Batches:
    """The batches of a recipe's preset, with its augmentation, and with `options` as fields."""
    kind = PRESETS[recipe.preset].batches
    given: dict[str, Any] = vars(recipe) | options | {"cases": cases, "inputs": card.preprocessing}
    given["regions"] = card.regions
    return kind(**{each.name: given[each.name] for each in fields(kind) if each.name in given})
