"""A network with its card, and the safetensors file that holds both."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from napari_pbnn.atomic import atomic_file
from napari_pbnn.bayes.flipout import FlipoutConv2d, bayesian_layers
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import METADATA_KEY, Card, read_card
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
    return network.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network. Get one from `load_model`."""

    card: Card
    network: UNet
    name: str = "unsaved"

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the weights, which outlasts renaming the file or editing its card."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self.network.state_dict().items()):
            digest.update(name.encode() + tensor.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def save(self, file: Path) -> None:
        """Write the model file: Bayesian layers in float32, the others in float16 where they fit."""
        precise = tuple(f"{name}." for name in bayesian_layers(self.network))
        tensors = {}
        for name, tensor in self.network.state_dict().items():
            halve = not name.startswith(precise) and tensor.half().isfinite().all()
            tensors[name] = (tensor.half() if halve else tensor).cpu().contiguous()
        content = safetensors.torch.save(tensors, {METADATA_KEY: self.card.model_dump_json()})
        with atomic_file(file) as partial:
            partial.write_bytes(content)


def load_model(model: str | Path = "default") -> Model:
    """Open a model file, or a shipped model by its name. No code in the file is run."""
    file = find_model(model)
    card = read_card(file)
    try:
        with torch.random.fork_rng(devices=[]):
            network = build_network(card)
        weights = safetensors.torch.load(file.read_bytes())
        network.load_state_dict(weights)
    except (AttributeError, RuntimeError, SafetensorError) as error:
        raise PbnnError(f"The weights in {file} do not fit the network on its card.") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise PbnnError(f"{file} is damaged: some of its weights are not finite numbers.")
    return Model(card, network, file.stem)
