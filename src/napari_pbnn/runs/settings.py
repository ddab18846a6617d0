"""What decides a result: the model, the settings of its run, and two thresholds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

from napari_pbnn.errors import PbnnError

if TYPE_CHECKING:
    from napari_pbnn.models.card import Card
    from napari_pbnn.uncertainty.mask_rule import MaskRule

MAX_SAMPLES = 10_000
MAX_SEED = 2**32 - 1
DEFAULT_THRESHOLD = 0.5
DEFAULT_UNCERTAINTY_THRESHOLD = 0.15

SAMPLER_VERSION = 1
"""Raised whenever draw k or the rule for settling changes: older results then take no more
samples, and older calibrations no longer apply."""

METHODS = {
    "posterior": "Draw the Bayesian layers' weights, in each member of an ensemble in turn",
    "deterministic": "One pass with the mean weights, which says nothing of uncertainty",
    "dropout": "MC dropout, for a model trained with dropout",
    "ensemble": "One pass of each member of an ensemble",
    "ensemble-dropout": "MC dropout in each member of an ensemble in turn",
}

IMPORTED = "imported"
"""The method of predictions that another program made."""


def check_thresholds(threshold: float, uncertainty_threshold: float = 0) -> None:
    if not 0 < threshold < 1:
        raise PbnnError(f"The threshold must lie between 0 and 1, not at {threshold}.")
    if not 0 <= uncertainty_threshold <= 1:
        raise PbnnError(
            f"The uncertainty threshold must be from 0 to 1, not {uncertainty_threshold}."
        )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a case is sampled.

    Attributes
    ----------
    samples
        Weight draws.
    exact
        Give every brain voxel every draw, in float32.
    method
        One of `METHODS`, or "auto" for the one that the model was made for.
    """

    samples: int = 100
    seed: int = 0
    exact: bool = False
    method: str = "auto"

    def __post_init__(self) -> None:
        for name, least, most in (("samples", 1, MAX_SAMPLES), ("seed", 0, MAX_SEED)):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                raise PbnnError(
                    f"{name} must be a whole number from {least} to {most}, not {value}."
                )
            object.__setattr__(self, name, int(value))
        if self.method not in ("auto", IMPORTED, *METHODS):
            raise PbnnError(
                f"There is no method {self.method!r}. Choose from {', '.join(METHODS)}."
            )

    def for_model(self, card: "Card", name: str) -> "Settings":
        """Name the method, and give a method with a fixed number of passes that number."""
        method = card.methods[0] if self.method == "auto" else self.method
        if method not in card.methods:
            possible = " or ".join(card.methods)
            raise PbnnError(f"The model {name} cannot be sampled by {method}, only by {possible}.")
        passes = {"deterministic": 1, "ensemble": card.members}
        return replace(self, method=method, samples=passes.get(method, self.samples))


@dataclass(frozen=True)
class ModelRecord:
    """What a result keeps of its model.

    Attributes
    ----------
    fitted_on_case
        The model's card lists a case of this name among those it learnt from.
    calibration
        The card's calibration, so that the result opens whole without the model.
    masks_only
        Imported predictions that came without probabilities.
    notes
        By warning code: the model's own caveats, or what was assumed in reading predictions.
    mask_rule
        The card's `MaskRule` as JSON, so that a saved result keeps its masks.
    """

    name: str
    fingerprint: str
    fitted_on_case: bool = False
    calibration: dict[str, Any] | None = None
    masks_only: bool = False
    notes: dict[str, str] = field(default_factory=dict)
    mask_rule: dict[str, Any] | None = None

    @cached_property
    def rule(self) -> "MaskRule | None":
        """What the masks leave out, or None if they are all that lies over the thresholds."""
        from napari_pbnn.uncertainty.mask_rule import MaskRule  # Printing the help needs no scipy.

        return None if self.mask_rule is None else MaskRule.model_validate(self.mask_rule)

    @classmethod
    def of(
        cls,
        name: str,
        fingerprint: str,
        card: "Card",
        case_name: str,
        earlier: "ModelRecord | None" = None,
    ) -> "ModelRecord":
        """The record of a model for a case. `earlier` is from another run of the same two."""
        trained, notes = case_name in card.fitted_on, card.notes
        if earlier is not None:
            # Under a pseudonym, only the earlier run knows that the model has seen the case.
            trained |= earlier.fitted_on_case
            notes |= {c: note for c, note in earlier.notes.items() if c == "calibration-case"}
        rule = None if card.mask_rule is None else card.mask_rule.model_dump()
        return cls(name, fingerprint, trained, card.calibration, notes=notes, mask_rule=rule)
