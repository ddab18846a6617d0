"""A network with its card, and the safetensors file that holds both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from napari_pbnn.atomic import atomic_file
from napari_pbnn.bayes.flipout import FlipoutConv2d, bayesian_layers
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import METADATA_KEY, Card, read_card
from napari_pbnn.models.fingerprint import fingerprint_of
from napari_pbnn.models.shipped import find_model
from napari_pbnn.models.unet import UNet


def build_network(card: Card, *, normalised: bool = False) -> UNet:
    """The network that a card describes, with untrained weights."""
    shape = card.architecture
    network = UNet(
        card.preprocessing.channels,
        width=shape.width,
        growth=shape.growth,
        dropout=shape.dropout,
        normalised=normalised,
    )
    for layer in card.posterior.layers if card.posterior else ():
        setattr(network, layer.name, FlipoutConv2d(getattr(network, layer.name)))
    return network.to(memory_format=torch.channels_last).eval()


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network, or an ensemble of them. Get one from `load_model`."""

    card: Card
    members: tuple[UNet, ...] = field(repr=False)
    name: str = "unsaved"

    @property
    def network(self) -> UNet:
        """The network; of an ensemble, the first."""
        return self.members[0]

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the stored weights and the preprocessing. Calibrating does not change it."""
        weights = {name: tensor.numpy() for name, tensor in self._stored().items()}
        return fingerprint_of(self.card.preprocessing, weights)

    def save(self, file: str | Path) -> None:
        """Write the model file, with deterministic weights in float16."""
        content = safetensors.torch.save(
            self._stored(), {METADATA_KEY: self.card.model_dump_json()}
        )
        with atomic_file(Path(file)) as partial:
            partial.write_bytes(content)

    def _stored(self) -> dict[str, torch.Tensor]:
        members = torch.nn.ModuleList(self.members)
        precise = tuple(f"{name}." for name in bayesian_layers(members))
        tensors = {}
        for name, tensor in members.state_dict().items():
            halve = not name.startswith(precise) and tensor.half().isfinite().all()
            tensors[name] = (tensor.half() if halve else tensor).cpu().contiguous()
        return tensors


def ensemble_of(models: Sequence[Model]) -> Model:
    """Join separately trained deterministic models of one architecture into a deep ensemble."""
    first = models[0]
    for model in models:
        if model.card.posterior:
            raise PbnnError(f"{model.name} is Bayesian; an ensemble takes deterministic models.")
        for part in ("architecture", "preprocessing"):
            if getattr(model.card, part) != getattr(first.card, part):
                raise PbnnError(f"{model.name} and {first.name} differ in their {part}.")
    if len({model.fingerprint for model in models}) < max(len(models), 2):
        raise PbnnError(
            "An ensemble needs two or more different models: train with several --seed."
        )
    members = tuple(member for model in models for member in model.members)
    training = first.card.training
    if training:
        seen = frozenset().union(*(model.card.fitted_on for model in models))
        held_out = tuple(name for name in training.held_out if name not in seen)
        training = training.model_copy(update={"cases": tuple(sorted(seen)), "held_out": held_out})
    card = Card(
        architecture=first.card.architecture,
        preprocessing=first.card.preprocessing,
        members=len(members),
        training=training,
        terms=first.card.terms,
    )
    return Model(card, members)


def load_model(model: str | Path = "default") -> Model:
    """Open a model file, or a shipped model by its name. No code in the file is run."""
    file = find_model(model)
    card = read_card(file)
    try:
        with torch.random.fork_rng(devices=[]):
            members = tuple(build_network(card) for _ in range(card.members))
        weights = safetensors.torch.load(file.read_bytes())
        torch.nn.ModuleList(members).load_state_dict(weights)
    except (AttributeError, RuntimeError, SafetensorError) as error:
        raise PbnnError(f"The weights in {file} do not fit the network on its card.") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise PbnnError(f"{file} is damaged: some of its weights are not finite numbers.")
    return Model(card, members, file.stem)
