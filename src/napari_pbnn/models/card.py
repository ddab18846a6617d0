"""A model's card: what the weights are, how they were made, and what they are good for.

The card is JSON under the key `napari_pbnn_card` of the safetensors file's metadata, and
`load_model(...).card` in Python. Version 2 has these fields:

`architecture`, `members`
    The network with its regions, of `kind` `unet`, `unet3d` or `monai`; and the number of networks.
`preprocessing`
    The order of the `sequences`, the spacing and the `normalisation`.
`training`, `origin`, `unseen_by`
    The cases and the recipe; an imported network's `source` and `cases`; and for each member, the
    cases that it never saw. Cases are given by hashes of their names, so ask
    `name in card.fitted_on` or `name in card.held_out`.
`posterior`
    Each Bayesian layer with its rank and sensitivity, the prior, and how it was fitted: `fitted`,
    `tempered`, the ELBO's `data_count` and the `sigma_course`.
`calibration`, `mask_rule`
    The fitted read-outs with their `scope`, and what the mask leaves out.
`quality`, `terms`
    For shipped models, their measured figures and their terms of use.
"""

import json
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from safetensors import SafetensorError, safe_open

from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.models.case_names import CaseNames, StoredNames
from napari_pbnn.models.imported import MonaiArchitecture, RegionName, Scaling, WeightsOrigin
from napari_pbnn.models.provenance import Posterior, Record, Training
from napari_pbnn.uncertainty.mask_rule import MaskRule

FORMAT_VERSION = 2
METADATA_KEY = "napari_pbnn_card"

UNFITTED = (
    "The model's posterior is MOPED's start, with no fitting: the size of its uncertainty was "
    "set by hand, not learnt from data. Fit it with `napari-pbnn bayesianize`."
)


class Architecture(Record):
    """The arguments of `UNet`.

    Every architecture also declares the following, which is all that the sampler knows of it.

    Attributes
    ----------
    regions
        The names of its outputs, with the whole tumour first.
    block
        The least that it can predict by itself: a "box" of a slice, a "cell" or a "window".
    context
        What a voxel's prediction depends on: its axial "slice" (with those at `slice_offsets`),
        or the "volume".
    window
        The (slices, rows, columns) that a 3-D network sees at once, or None for all of its context.
    input_layers
        The first layers, each of whose weights reads one sequence.
    """

    kind: Literal["unet"] = "unet"
    width: int = Field(default=32, ge=1, le=256)
    growth: float = Field(default=2.0, ge=1, le=2)
    dropout: float = Field(default=0.2, ge=0, lt=1)

    regions: ClassVar[tuple[str, ...]] = (WHOLE,)
    block: ClassVar = "box"
    context: ClassVar = "slice"
    spatial_dims: ClassVar = 2
    window: ClassVar[None] = None
    input_layers: ClassVar = ("encoder_1a",)


class Architecture3D(Record):
    """The arguments of `UNet3D`. It has one output for each of `regions`, in their order."""

    kind: Literal["unet3d"] = "unet3d"
    widths: tuple[Annotated[int, Field(ge=1, le=512)], ...] = Field(
        default=(16, 32, 64, 96), min_length=2, max_length=6
    )
    head_width: int = Field(default=32, ge=1, le=512)
    regions: tuple[RegionName, ...] = REGIONS

    block: ClassVar = "cell"
    context: ClassVar = "volume"
    spatial_dims: ClassVar = 3
    window: ClassVar[None] = None
    input_layers: ClassVar = ("input_layer",)
    dropout: ClassVar = 0.0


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
    """Everything about a model but its weights.

    Attributes
    ----------
    unseen_by
        For each member of an ensemble, the cases that it did not learn from although others did.
    fold_calibrations
        For each of `folds`, the calibration that was fitted without its cases. It serves to judge
        the read-outs by cross-validation.
    """

    format_version: int = FORMAT_VERSION
    architecture: Annotated[
        Architecture | Architecture3D | MonaiArchitecture, Field(discriminator="kind")
    ] = Architecture()
    preprocessing: Preprocessing = Preprocessing()
    members: int = Field(default=1, ge=1, le=64)
    unseen_by: tuple[StoredNames, ...] = ()
    origin: WeightsOrigin | None = None
    training: Training | None = None
    posterior: Posterior | None = None
    mask_rule: MaskRule | None = None
    calibration: dict[str, Any] | None = None
    fold_calibrations: tuple[dict[str, Any], ...] = ()
    quality: dict[str, Any] | None = None
    terms: str = ""

    @model_validator(mode="after")
    def _inputs_fit(self) -> Self:
        shape, inputs = self.architecture, self.preprocessing
        if self.regions[:1] != (WHOLE,) or len(set(self.regions)) < len(self.regions):
            raise ValueError(f"the regions must differ, and the first must be {WHOLE}")
        if len(self.unseen_by) not in (0, self.members):
            raise ValueError("unseen_by must have one entry for each member")
        if len(self.fold_calibrations) not in (0, len(self.folds)):
            raise ValueError("fold_calibrations must have one entry for each fold")
        if shape.context == "volume" and inputs.slice_offsets != (0,):
            raise ValueError("a 3-D network takes no neighbouring slices as channels")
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
    def regions(self) -> tuple[str, ...]:
        """The names of the regions that the model gives, with the whole tumour first."""
        return self.architecture.regions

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

    @property
    def notes(self) -> dict[str, str]:
        """By warning code, what every result of this model must say."""
        unfitted = self.posterior is not None and not self.posterior.fitted
        return {"unfitted-posterior": UNFITTED} if unfitted else {}

    @property
    def fitted_on(self) -> CaseNames:
        """The cases that shaped the weights."""
        steps = (self.origin, self.training, self.posterior)
        return CaseNames(name for step in steps if step for name in step.cases)

    @property
    def held_out(self) -> CaseNames:
        """The cases that `train` kept out of all fitting."""
        return CaseNames(self.training.held_out if self.training else ())

    @property
    def folds(self) -> tuple[tuple[int, ...], ...]:
        """The members' numbers, in groups that lack the same cases."""
        lacked = self.unseen_by or ((),) * self.members
        return tuple(
            tuple(number for number, own in enumerate(lacked) if own == cases)
            for cases in dict.fromkeys(lacked)
        )

    def fitted_on_by(self, member: int) -> CaseNames:
        """The cases that shaped one member's weights."""
        unseen = CaseNames(self.unseen_by[member] if self.unseen_by else ())
        return CaseNames(self.fitted_on - unseen)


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
        # Later formats have only added fields, so an older card is a valid present one.
        return Card.model_validate(fields | {"format_version": FORMAT_VERSION})
    except ValidationError as error:
        raise PbnnError(f"The card of {file} is damaged: {fault_of(error)}.") from error


def fault_of(error: ValidationError) -> str:
    """The first thing that is wrong with a part of a card, and where."""
    fault = error.errors()[0]
    # Beside the fields' names, pydantic lists the members of each union that it tried.
    where = ".".join(part for part in map(str, fault["loc"]) if part.isidentifier())
    return f"{where}: ".removeprefix(": ") + fault["msg"].removeprefix("Value error, ")
