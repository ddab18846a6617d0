"""The parts of a card that describe someone else's network, and how it was meant to be run."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import Field, FiniteFloat, model_validator

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.models.case_names import StoredNames
from napari_pbnn.models.monai_arguments import Arguments, SegResNetArguments
from napari_pbnn.models.provenance import Record

T = TypeVar("T")

WORKING_AXES = "SPL"
OPPOSITE = dict(zip("LRAPSI", "RLPAIS", strict=True))

# What stands for a side of the window where the network takes the whole image.
_NOMINAL_SIDE = 128

Side = Annotated[int, Field(ge=1, le=1024)]
Outputs = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]
RegionName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
"""A region's name becomes part of the names of files and columns."""


class Scaling(Record):
    """One of MONAI's ways of normalising intensities.

    Attributes
    ----------
    kind
        "z-score"; "percentiles" or "range", which map `limits` to `onto`; or "none".
    nonzero
        A z-score counts and changes only the voxels that are not zero.
    channel_wise, per_slice
        Each sequence, and each axial slice, has statistics of its own.
    """

    kind: Literal["z-score", "percentiles", "range", "none"]
    nonzero: bool = False
    channel_wise: bool = True
    per_slice: bool = False
    limits: tuple[FiniteFloat, FiniteFloat] = (0.0, 100.0)
    onto: tuple[FiniteFloat, FiniteFloat] = (0.0, 1.0)
    clip: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        low, high = self.limits
        if low >= high or (self.kind == "percentiles" and (low < 0 or high > 100)):
            raise ValueError(f"{low:g} to {high:g} are no {self.kind} to scale by")
        return self

    def describe(self) -> str:
        (low, high), (bottom, top) = self.limits, self.onto
        onto = f"{low:g} to {high:g} onto {bottom:g} to {top:g}{', clipped' * self.clip}"
        if self.kind in ("none", "range"):
            return "none" if self.kind == "none" else f"intensities {onto}"
        how = f"z-score of {'the non-zero' if self.nonzero else 'all'} voxels"
        over = "for each sequence" if self.channel_wise else "over all sequences together"
        how = how if self.kind == "z-score" else f"percentiles {onto}"
        return f"{how}, {over}{', slice by slice' * self.per_slice}"


class MonaiArchitecture(Record):
    """A MONAI network, the way round that it sees a head, and what its outputs mean.

    Attributes
    ----------
    axes
        The direction in which each of the network's axes runs, as nibabel spells it: BraTS files
        are "LPS". A 2-D network has two, and sees axial slices.
    activation, tumour
        Tumour is the likeliest of these sigmoid outputs, or the sum of these softmax classes.
    other_regions
        The outputs that make up each further region in the same way, by its name.
    roi, overlap, blend, sigma_scale
        As for MONAI's `SlidingWindowInferer`, on the network's axes. A side of None is the image's.
    crop_margin, crop_inside, pad_multiple
        The image is first cropped to so many voxels round its signal, if that is not None, with
        `crop_inside` never past its edge; and then padded to a multiple.
    """

    kind: Literal["monai"] = "monai"
    network: Arguments
    axes: str
    activation: Literal["sigmoid", "softmax"]
    tumour: Outputs
    other_regions: dict[RegionName, Outputs] = Field(default={})
    roi: tuple[Side | None, ...]
    overlap: float = Field(default=0.25, ge=0, le=0.9)
    blend: Literal["constant", "gaussian"] = "constant"
    sigma_scale: float = Field(default=0.125, gt=0, le=100)
    crop_margin: int | None = Field(default=None, ge=0, le=1024)
    crop_inside: bool = False
    pad_multiple: Side = 1

    block: ClassVar = "window"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        dims, outputs = self.spatial_dims, self.network.out_channels
        lines = sorted(map(_line, self.axes))
        if lines != list(range(3 - dims, 3)):
            wanted = "three letters, such as LPS or RAS" if dims == 3 else "axial, such as LP or RA"
            raise ValueError(f"the axes of a {dims}-D network are {wanted}, not {self.axes}")
        if len(self.roi) != dims or len(self.network.reduction) != dims:
            raise ValueError(f"the window of a {dims}-D network has {dims} sides")
        for chosen in self.outputs:
            if max(chosen) >= outputs or len(set(chosen)) < len(chosen):
                raise ValueError(
                    f"a region's outputs must be different, and from 0 to {outputs - 1}"
                )
            if self.activation == "softmax" and len(chosen) == outputs:
                raise ValueError("a softmax needs a class that is not tumour")
        return self

    @property
    def regions(self) -> tuple[str, ...]:
        return (WHOLE, *self.other_regions)

    @property
    def outputs(self) -> tuple[tuple[int, ...], ...]:
        """The network's outputs that make up each of `regions`."""
        return (self.tumour, *self.other_regions.values())

    @property
    def context(self) -> str:
        return "volume" if self.spatial_dims == 3 else "slice"

    @property
    def spatial_dims(self) -> int:
        return self.network.spatial_dims

    @property
    def dropout(self) -> float:
        """The rate of a dropout of whole channels. Only that is one draw for a whole volume."""
        network = self.network
        return (network.dropout_prob or 0.0) if isinstance(network, SegResNetArguments) else 0.0

    @property
    def input_layers(self) -> tuple[str, ...]:
        return self.network.input_layers

    @property
    def order(self) -> tuple[int, ...]:
        """For each of the network's axes, which of a working volume's, or slice's, it is."""
        return tuple(_line(letter) - 3 + self.spatial_dims for letter in self.axes)

    @property
    def backwards(self) -> tuple[bool, ...]:
        """For each of the network's axes, whether it runs against the working grid's."""
        return tuple(letter not in WORKING_AXES for letter in self.axes)

    def on_working_axes(self, values: Sequence[T]) -> tuple[T, ...]:
        """Put what is given for each of the network's axes in the working grid's order."""
        return tuple(values[self.order.index(axis)] for axis in range(self.spatial_dims))

    @property
    def window(self) -> tuple[int, ...] | None:
        """The (slices, rows, columns) that a 3-D network sees at once."""
        sides = self.on_working_axes([side or _NOMINAL_SIDE for side in self.roi])
        return sides if self.spatial_dims == 3 else None


class WeightsOrigin(Record):
    """Where imported weights came from.

    Attributes
    ----------
    source
        The name of the bundle or checkpoint.
    cases
        Those that it was trained on, as far as they were named.
    """

    source: str
    cases: StoredNames = ()


def _line(letter: str) -> int:
    """The working axis along which a direction lies; -1 for what is no direction."""
    return max(WORKING_AXES.find(letter), WORKING_AXES.find(OPPOSITE.get(letter, "?")))
