"""One patient's scans on the working grid."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.regions import REGIONS, WHOLE, LabelScheme, to_labels
from napari_pbnn.data.resampling import field_of_view
from napari_pbnn.data.sequences import SEQUENCE_LABELS, SEQUENCES, check_sequences
from napari_pbnn.errors import PbnnError

__all__ = ["SEQUENCES", "SEQUENCE_LABELS", "Case", "CaseWarning", "Footprint", "fill_slices"]

_IMAGE_FIELDS = {"sequences", "geometry", "footprint"}
_MIDLINE_MM = 5.0
_SIDES_IN_DOUBT = ("no-orientation", "header-conflict")
_NOTABLE_GAP = 0.03  # of the brain


@dataclass(frozen=True)
class CaseWarning:
    """A warning about the input. Codes that concern only the truth start with ``truth-``."""

    code: str
    message: str


EMPTY_TRUTH = CaseWarning(
    "truth-empty",
    "The truth holds no tumour. Dice is then 0 if any is predicted, however little, so judge this "
    "case by the over-called volume.",
)
"""A case has this warning exactly when its truth is empty, however it was made."""


@dataclass(frozen=True, eq=False)
class Footprint:
    """What a case keeps of its images when they are left out. It shows no anatomy.

    `sequences` are their names. The other attributes are those of the `Case` that had them.
    """

    sequences: tuple[str, ...]
    fingerprint: str
    brain: NDArray[np.bool_]
    covered: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Case:
    """Named MRI sequences, and optionally the true tumour, on one working grid.

    Attributes
    ----------
    sequences
        (slice, row, column) by name, with a background of exactly 0. One may be absent.
        All are absent from a case that has only their `footprint`.
    truth
        The whole tumour. `truth_of` gives the other regions.
    truth_labels, truth_scheme
        The integer labels that `truth` was made from, and what they mean.
    label_choice
        What ``--labels`` said when the case was read. It holds for imported predictions too.
    truth_by_header
        While the truth's header conflicts: the whole tumour as it would lie if that of the
        "images" or of the "truth" were trusted.
    synthetic
        Whether this is a phantom.
    display_id
        DICOM patient ID and study date. For the screen only: it is never stored or logged.
    origins
        By sequence, the file or series that it came from.
    prepared
        Whether the sequences were co-registered here, so that `origins` are the raw scans.
    """

    name: str
    sequences: Mapping[str, NDArray[np.float32]] = field(repr=False)
    geometry: Geometry = field(repr=False)
    truth: NDArray[np.bool_] | None = field(default=None, repr=False)
    _: KW_ONLY
    truth_labels: NDArray[np.integer] | None = field(default=None, repr=False)
    truth_scheme: LabelScheme | None = field(default=None, repr=False)
    label_choice: str = field(default="auto", repr=False)
    truth_by_header: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict, repr=False)
    warnings: tuple[CaseWarning, ...] = ()
    synthetic: bool = False
    display_id: str = field(default="", repr=False)
    origins: Mapping[str, Origin] = field(default_factory=dict, repr=False)
    prepared: bool = False
    footprint: Footprint | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.footprint and self.sequences:
            raise PbnnError("A case has either its images or their footprint.")
        check_sequences(self.footprint.sequences if self.footprint else self.sequences)
        sequences = {}
        for name in SEQUENCES:
            if name in self.sequences:
                image = sequences[name] = np.asarray(self.sequences[name], np.float32)
                self._check_shape(SEQUENCE_LABELS[name], image)
                if not np.isfinite(image).all():
                    raise PbnnError(f"{SEQUENCE_LABELS[name]} holds NaN or infinite values.")
        object.__setattr__(self, "sequences", sequences)
        self._check_all_but_images()

    def _check_all_but_images(self) -> None:
        if not self.name.strip():
            raise PbnnError("A case needs a name.")
        warnings = [warning for warning in self.warnings if warning.code != EMPTY_TRUTH.code]
        if self.truth is not None and not self.truth.any():
            warnings.append(EMPTY_TRUTH)
        object.__setattr__(self, "warnings", tuple(warnings))
        if self.truth is not None:
            self._check_shape("The truth", self.truth)
            if self.truth.dtype != bool:
                raise PbnnError(f"The truth must be a boolean mask, not {self.truth.dtype}.")
        if self.truth_labels is not None:
            self._check_shape("The truth's labels", self.truth_labels)
        self._check_shape("The brain", self.brain)
        if not self.brain.any():
            raise PbnnError(
                f"{self.name} shows no brain: no two sequences have signal in the same place. "
                "Check that the images are not blank and belong to one examination."
            )

    def _check_shape(self, what: str, array: NDArray[Any]) -> None:
        if array.shape != self.geometry.shape:
            raise PbnnError(
                f"{what} has the shape {array.shape}, but the case's is {self.geometry.shape}."
            )

    def changed(self, **changes: Any) -> "Case":
        """As `dataclasses.replace`, but the brain and the fingerprint are not worked out again."""
        if wrong := changes.keys() - (self.__dataclass_fields__.keys() - _IMAGE_FIELDS):
            raise TypeError(f"{min(wrong)} is no field that leaves the images as they are")
        other = self._with(**changes)
        if "origins" in changes:
            vars(other).pop("covered", None)
        other._check_all_but_images()
        return other

    def renamed(self, name: str, display_id: str = "") -> "Case":
        """The same case, at once: nothing is copied or checked again."""
        return self._with(name=name, display_id=display_id)

    def with_warning(self, warning: CaseWarning) -> "Case":
        """The same case with this warning in the place of any of its code, at once."""
        return self._with(warnings=(*(w for w in self.warnings if w.code != warning.code), warning))

    def without_truth(self) -> "Case":
        """The same scans with no trace of their truth, at once."""
        warnings = tuple(w for w in self.warnings if not w.code.startswith("truth-"))
        return self._with(
            truth=None, truth_labels=None, truth_scheme=None, truth_by_header={}, warnings=warnings
        )

    def with_truth(self, masks: Mapping[str, NDArray[np.bool_]]) -> "Case":
        """The same scans with these regions, given by name, as their truth."""
        return self.without_truth().changed(
            truth=masks[WHOLE],
            truth_labels=to_labels(masks),
            truth_scheme=LabelScheme.ours(masks),
        )

    def without_images(self) -> "Case":
        """The same case with only a `Footprint` of its images."""
        names = tuple(name for name in SEQUENCES if name not in self.missing)
        footprint = Footprint(names, self.fingerprint, self.brain, self.covered)
        return self._with(sequences={}, footprint=footprint)

    def with_images_of(self, other: "Case") -> "Case":
        """This case with its images again, taken from one that was read from the same scans."""
        if not other.has_images or other.fingerprint != self.fingerprint:
            raise PbnnError(f"The scans of {other.name} are not those of {self.name}.")
        return self._with(sequences=other.sequences, footprint=None)

    def _with(self, **changes: Any) -> "Case":
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    def truth_of(self, region: str) -> NDArray[np.bool_] | None:
        """A region's true mask, or None if the truth does not say.

        A plain mask says nothing of the core or the enhancing tumour, unless it is empty.
        """
        if self.truth is None or region == WHOLE:
            return self.truth
        if region not in self.truth_regions:
            return None
        if self.truth_labels is None or self.truth_scheme is None:
            return self.truth
        labels = self.truth_scheme.regions.get(region, ())
        mask = np.zeros_like(self.truth)
        mask[self.truth] = np.isin(self.truth_labels[self.truth], list(labels))
        return mask

    @property
    def truth_regions(self) -> tuple[str, ...]:
        """The regions for which `truth_of` gives a mask."""
        if self.truth is None:
            return ()
        if not self.truth.any():
            return REGIONS
        if self.truth_labels is None or self.truth_scheme is None:
            return (WHOLE,)
        return tuple(self.truth_scheme.regions)

    @property
    def has_images(self) -> bool:
        """Whether `sequences` holds the images. A saved result can open without them."""
        return self.footprint is None

    @property
    def missing(self) -> tuple[str, ...]:
        """The sequences that the examination lacks."""
        present = self.footprint.sequences if self.footprint else self.sequences
        return tuple(name for name in SEQUENCES if name not in present)

    @cached_property
    def brain(self) -> NDArray[np.bool_]:
        """Voxels that at least two sequences cover, with holes filled in each axial slice."""
        if self.footprint:
            return self.footprint.brain
        votes = np.zeros(self.geometry.shape, np.uint8)
        for image in self.sequences.values():
            votes += image != 0
        return fill_slices(votes >= 2)

    @cached_property
    def brain_ml(self) -> float:
        return int(np.count_nonzero(self.brain)) * self.geometry.voxel_ml

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        """Voxels within every sequence's field of view."""
        if self.footprint:
            return self.footprint.covered
        covered = np.ones(self.geometry.shape, bool)
        for grid in {origin.placed for origin in self.origins.values()}:
            covered &= field_of_view(grid, self.geometry.working)
        # A scan that was resampled elsewhere shows its field of view only as a block of zeros.
        box = nonzero_box(self.brain)
        for image in self.sequences.values():
            gap = self.brain[box] & (image[box] == 0)
            if gap.sum() > _NOTABLE_GAP * self.brain[box].sum():
                covered[box] &= ~ndimage.binary_opening(gap, iterations=2)
        return covered

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the sequences on the working grid, however they were named or stored."""
        if self.footprint:
            return self.footprint.fingerprint
        digest = hashlib.sha256()
        for name, image in self.sequences.items():
            box = nonzero_box(image)
            digest.update(f"{name} {image.shape} {[(s.start, s.stop) for s in box]}".encode())
            digest.update((image[box] + 0).astype("<f4").tobytes())  # adding 0 turns -0 into 0
        return digest.hexdigest()

    @cached_property
    def _middle_column(self) -> float:
        counts = self.brain.sum(axis=(0, 1))
        return float(np.average(np.arange(counts.size), weights=counts))

    @property
    def sides_in_doubt(self) -> bool:
        """Whether the headers leave open which side is the patient's left."""
        return any(warning.code in _SIDES_IN_DOUBT for warning in self.warnings)

    def side(self, voxel: ArrayLike) -> str:
        """The patient's "left" or "right" for a working voxel, or "midline" within 5 mm of it.

        The midline is taken through the brain's centre, since a header's origin can be anywhere.
        Where the `sides_in_doubt`, either is "side in doubt".
        """
        leftwards_mm = float(np.asarray(voxel)[2]) - self._middle_column
        if abs(leftwards_mm) <= _MIDLINE_MM:
            return "midline"
        if self.sides_in_doubt:
            return "side in doubt"
        return "left" if leftwards_mm > 0 else "right"


def fill_slices(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Fill the holes in each slice of a (slice, row, column) mask."""
    filled = np.zeros(mask.shape, bool)
    if mask.any():
        box = nonzero_box(mask)
        in_plane = np.zeros((3, 3, 3), bool)
        in_plane[1] = ndimage.generate_binary_structure(2, 1)
        gaps, _ = ndimage.label(~np.pad(mask[box], ((0, 0), (1, 1), (1, 1))), in_plane)
        filled[box] = (gaps != gaps[:, :1, :1])[:, 1:-1, 1:-1]
    return filled
