"""A network with its card, and the safetensors file that holds both."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from napari_pbnn.atomic import atomic_file
from napari_pbnn.bayes.flipout import bayesian_layers, bayesian_version, replace_layer
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import METADATA_KEY, Architecture, Architecture3D, Card, read_card
from napari_pbnn.models.case_names import CaseNames
from napari_pbnn.models.imported import WeightsOrigin
from napari_pbnn.models.model_file import find_model, fingerprint_of
from napari_pbnn.models.unet import UNet
from napari_pbnn.models.unet3d import UNet3D

UNBUILDABLE = (AssertionError, LookupError, RuntimeError, TypeError, ValueError)
"""What MONAI and torch raise for arguments that do not go together."""


def build_network(card: Card, *, normalised: bool = False) -> nn.Module:
    """The network that a card describes, with untrained weights.

    `normalised` concerns only our own `UNet`.
    """
    shape = card.architecture
    network: nn.Module
    if isinstance(shape, Architecture):
        network = UNet(
            card.preprocessing.channels,
            width=shape.width,
            growth=shape.growth,
            dropout=shape.dropout,
            normalised=normalised,
        )
    elif isinstance(shape, Architecture3D):
        channels = card.preprocessing.channels
        network = UNet3D(channels, len(shape.regions), shape.widths, shape.head_width)
    else:
        from napari_pbnn.models.monai_networks import monai_network  # MONAI takes seconds to load.

        network = monai_network(shape)
    for layer in card.posterior.layers if card.posterior else ():
        plain = network.get_submodule(layer.name)
        replace_layer(network, plain, bayesian_version(plain))
    if isinstance(network, UNet):
        network.to(memory_format=torch.channels_last)
    return network.eval()


def weight_names(network: nn.Module) -> dict[str, str]:
    """For each key of `state_dict`, the first that holds the same tensor. DynUNet has two each."""
    first: dict[int, str] = {}
    tensors = network.state_dict(keep_vars=True)
    return {name: first.setdefault(id(tensor), name) for name, tensor in tensors.items()}


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network, or an ensemble of them. Get one from `load_model`."""

    card: Card
    members: tuple[nn.Module, ...] = field(repr=False)
    name: str = "unsaved"

    @property
    def network(self) -> nn.Module:
        """The network; of an ensemble, the first."""
        return self.members[0]

    @cached_property
    def folds(self) -> tuple["Model", ...]:
        """Each `fold`, made once."""
        return tuple(map(self.fold, range(len(self.card.folds))))

    def fold(self, number: int) -> "Model":
        """The members of one of `card.folds`, with their own cases and calibration."""
        card, members = self.card, self.card.folds[number]
        seen = card.fitted_on_by(members[0])
        own = card.fold_calibrations[number] if card.fold_calibrations else None
        changes: dict[str, object] = {"members": len(members), "unseen_by": (), "quality": None}
        for name in ("origin", "training", "posterior"):
            if step := getattr(card, name):
                cases = tuple(each for each in step.cases if each in seen)
                changes[name] = step.model_copy(update={"cases": cases})
        card = card.model_copy(update=changes | {"calibration": own, "fold_calibrations": ()})
        return Model(card, tuple(self.members[each] for each in members), self.name)

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of all that decides the output. Calibrating does not change it."""
        weights = {name: tensor.numpy() for name, tensor in self._stored().items()}
        return fingerprint_of(self.card, weights)

    def save(self, file: str | Path) -> None:
        """Write the model file, with our own U-Net's deterministic weights in float16."""
        content = safetensors.torch.save(
            self._stored(), {METADATA_KEY: self.card.model_dump_json()}
        )
        with atomic_file(Path(file)) as partial:
            partial.write_bytes(content)

    def _stored(self) -> dict[str, torch.Tensor]:
        members = nn.ModuleList(self.members)
        precise = tuple(f"{name}." for name in bayesian_layers(members))
        own, state = self.card.architecture.kind != "monai", members.state_dict()
        tensors = {}
        for name in dict.fromkeys(weight_names(members).values()):
            tensor = state[name]
            if own and not name.startswith(precise) and _is_finite(halved := tensor.half()):
                tensor = halved
            tensors[name] = tensor.cpu().contiguous()
        return tensors


def _is_finite(tensor: torch.Tensor) -> bool:
    """The extremes show any infinity or NaN, far sooner than `isfinite` does."""
    return not tensor.numel() or all(map(math.isfinite, tensor.aminmax()))


def ensemble_of(models: Sequence[Model]) -> Model:
    """Join separately trained models of one architecture into a deep ensemble.

    Either none is Bayesian, or all are and in the same layers. The card keeps the first model's
    account of its fitting, with the cases of all.
    """
    first = models[0]
    for model in models:
        for part, value in _design(model.card).items():
            if value != _design(first.card)[part]:
                raise PbnnError(f"{model.name} and {first.name} differ in their {part}.")
    if len({model.fingerprint for model in models}) < max(len(models), 2):
        raise PbnnError(
            "An ensemble needs two or more different models: train with several --seed."
        )
    members = tuple(member for model in models for member in model.members)
    cards = [model.card for model in models]
    origin, training, posterior = first.card.origin, first.card.training, first.card.posterior
    seen = tuple(sorted(CaseNames(name for card in cards for name in card.fitted_on)))
    if origin:
        sources = ", ".join(card.origin.source for card in cards if card.origin)
        origin = WeightsOrigin(source=sources, cases=seen)
    if training:
        held_out = tuple(first.card.held_out - CaseNames(seen))
        training = training.model_copy(update={"cases": seen, "held_out": held_out})
    if posterior:
        fitted = all(card.posterior and card.posterior.fitted for card in cards)
        posterior = posterior.model_copy(update={"cases": seen, "fitted": fitted})
    card = Card(
        architecture=first.card.architecture,
        preprocessing=first.card.preprocessing,
        members=len(members),
        unseen_by=tuple(
            tuple(CaseNames(seen) - card.fitted_on_by(member))
            for card in cards
            for member in range(card.members)
        ),
        origin=origin,
        training=training,
        posterior=posterior,
        mask_rule=first.card.mask_rule,
        terms=first.card.terms,
    )
    return Model(card, members)


def _design(card: Card) -> dict[str, object]:
    """What the members of an ensemble must have in common."""
    return {
        "architecture": card.architecture,
        "preprocessing": card.preprocessing,
        "Bayesian layers": {layer.name for layer in card.posterior.layers}
        if card.posterior
        else {},
    }


def load_model(model: str | Path = "default") -> Model:
    """Open a model file, or a shipped model by its name. No code in the file is run."""
    file = find_model(model)
    card = read_card(file)
    try:
        with torch.random.fork_rng(devices=[]):
            first = build_network(card)
        # A copy is five times as quick as drawing random weights that are about to be replaced.
        members = (first, *(copy.deepcopy(first) for _ in range(card.members - 1)))
        weights = safetensors.torch.load(file.read_bytes())
        together = nn.ModuleList(members)
        again = {name: weights[same] for name, same in weight_names(together).items()}
        together.load_state_dict(weights | again)
    except (*UNBUILDABLE, AttributeError, StopIteration, SafetensorError) as error:
        raise PbnnError(f"The weights in {file} do not fit the network on its card.") from error
    if not all(map(_is_finite, weights.values())):
        raise PbnnError(f"{file} is damaged: some of its weights are not finite numbers.")
    return Model(card, members, file.stem)
