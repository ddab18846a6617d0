"""A model's card: what the weights are, how they were made, and what they are good for."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from safetensors import SafetensorError, safe_open

from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.models.imported import MonaiArchitecture, Scaling, WeightsOrigin
from napari_pbnn.models.provenance import Posterior, Record, Training
from napari_pbnn.runs import notices
from napari_pbnn.runs.settings import Settings

FORMAT_VERSION = 1
METADATA_KEY = "napari_pbnn_card"


class Architecture(Record):
    """The arguments of `UNet`."""

    kind: Literal["unet"] = "unet"
    width: int = Field(default=32, ge=1, le=256)
    growth: float = Field(default=2.0, ge=1, le=2)
    dropout: float = Field(default=0.2, ge=0, lt=1)

    @property
    def spatial_dims(self) -> int:
        return 2

    @property
    def window(self) -> None:
        """Only a 3-D network has one."""

    @property
    def input_layers(self) -> tuple[str, ...]:
        """The convolutions that read the images."""
        return ("encoder_1a",)


class Architecture3D(Record):
    """The arguments of `UNet3D`. It has one output for each of `regions`, in their order."""

    kind: Literal["unet3d"] = "unet3d"
    widths: tuple[Annotated[int, Field(ge=1, le=512)], ...] = Field(
        default=(16, 32, 64, 96), min_length=2, max_length=6
    )
    head_width: int = Field(default=32, ge=1, le=512)
    regions: tuple[str, ...] = REGIONS

    @property
    def dropout(self) -> float:
        return 0.0

    @property
    def spatial_dims(self) -> int:
        return 3

    @property
    def window(self) -> None:
        """It sees the whole brain at once."""

    @property
    def input_layers(self) -> tuple[str, ...]:
        """The layers that read the images."""
        return ("input_layer", "hidden_layer")


class Preprocessing(Record):
    """The input: for each of `sequences` in turn, the axial slices at `slice_offsets`."""

    sequences: tuple[str, ...] = SEQUENCES
    slice_offsets: tuple[int, ...] = (0,)
    normalisation: Literal["brain-z-score"] | Scaling = "brain-z-score"
    spacing_mm: float = Field(default=1.0, ge=1.0, le=1.0)

    @field_validator("sequences")
    @classmethod
    def _known(cls, sequences: tuple[str, ...]) -> tuple[str, ...]:
        if not sequences or len(set(sequences) & set(SEQUENCES)) < len(sequences):
            raise ValueError(f"must be of {', '.join(SEQUENCES)}, and none twice")
        return sequences

    @property
    def order(self) -> list[int]:
        """Each of `sequences` as its place in `SEQUENCES`."""
        return [SEQUENCES.index(name) for name in self.sequences]

    @property
    def channels(self) -> int:
        return len(self.sequences) * len(self.slice_offsets)


class Card(Record):
    """Everything about a model but its weights. `docs/formats.md` describes the fields."""

    format_version: int = FORMAT_VERSION
    architecture: Annotated[
        Architecture | Architecture3D | MonaiArchitecture, Field(discriminator="kind")
    ] = Architecture()
    preprocessing: Preprocessing = Preprocessing()
    members: int = Field(default=1, ge=1, le=64)
    origin: WeightsOrigin | None = None
    training: Training | None = None
    posterior: Posterior | None = None
    calibration: dict[str, Any] | None = None
    quality: dict[str, Any] | None = None
    terms: str = ""

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        shape, inputs = self.architecture, self.preprocessing
        if not isinstance(shape, MonaiArchitecture):
            if len(inputs.sequences) < len(SEQUENCES) or inputs.normalisation != "brain-z-score":
                raise ValueError("our U-Net takes all four sequences, as z-scores in the brain")
        elif inputs.slice_offsets != (0,) or shape.network.in_channels != inputs.channels:
            raise ValueError(
                f"the network has {shape.network.in_channels} input channels, but "
                f"{inputs.channels} are named"
            )
        return self

    @property
    def methods(self) -> tuple[str, ...]:
        """The ways in which this model can be sampled, the one that it was made for first."""
        ensemble, dropout = self.members > 1, self.architecture.dropout > 0
        possible = {
            "posterior": self.posterior is not None,
            "ensemble": ensemble,
            "deterministic": True,
            "dropout": dropout,
            "ensemble-dropout": ensemble and dropout,
        }
        return tuple(method for method, applies in possible.items() if applies)

    def resolve(self, settings: Settings, name: str) -> Settings:
        """Name the method, and give methods with a fixed number of passes that number."""
        method = self.methods[0] if settings.method == "auto" else settings.method
        if method not in self.methods:
            possible = " or ".join(self.methods)
            raise PbnnError(f"The model {name} cannot be sampled by {method}, only by {possible}.")
        passes = {"deterministic": 1, "ensemble": self.members}
        return replace(settings, method=method, samples=passes.get(method, settings.samples))

    @property
    def notes(self) -> dict[str, str]:
        """By warning code, what every result of this model must say."""
        unfitted = self.posterior is not None and not self.posterior.fitted
        return {"unfitted-posterior": notices.UNFITTED} if unfitted else {}

    @property
    def fitted_on(self) -> frozenset[str]:
        """Names of the cases that shaped the weights."""
        steps = (self.origin, self.training, self.posterior)
        return frozenset(name for step in steps if step for name in step.cases)


def read_card(file: Path) -> Card:
    """Read a model file's card, without torch and without reading its weights."""
    try:
        with safe_open(file, framework="numpy") as stored:
            fields = json.loads((stored.metadata() or {})[METADATA_KEY])
        version = int(fields["format_version"])
    except OSError as error:
        raise PbnnError(f"The model file {file} cannot be read: {error}") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PbnnError(
            f"{file} is not a napari-pbnn model, or is cut short. A model is a .safetensors file "
            "written by `napari-pbnn train`; `napari-pbnn import` makes one of a MONAI network."
        ) from error
    refuse_newer(file, version, FORMAT_VERSION)
    try:
        return Card.model_validate(fields)
    except ValidationError as error:
        raise PbnnError(f"The card of {file} is damaged: {fault_of(error)}.") from error


def fault_of(error: ValidationError) -> str:
    """The first thing that is wrong with a part of a card, and where."""
    fault = error.errors()[0]
    # Beside the fields' names, pydantic lists the members of each union that it tried.
    where = ".".join(part for part in map(str, fault["loc"]) if part.isidentifier())
    return f"{where}: ".removeprefix(": ") + fault["msg"].removeprefix("Value error, ")
