"""The calibrated read-outs of a result, and its verdict."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from napari_pbnn.checks.input_warnings import edge_warnings
from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.runs.notices import IMPORTED
from napari_pbnn.uncertainty import conformal, error_risk, novelty
from napari_pbnn.uncertainty.calibration import Calibration, Scope
from napari_pbnn.uncertainty.expected_dice import dice_features, expected_dice

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result

TINY_ML = 5.0
REVIEW_BELOW_DICE = 0.85


@dataclass(frozen=True, eq=False)
class Assessment:
    """How far a result can be trusted, without its truth. A read-out that is withheld is None.

    Attributes
    ----------
    needs_review, review_reasons
        The verdict. A case whose read-outs are withheld always needs review.
    withheld
        Why read-outs are None; empty where all are given.
    error_risk
        Per voxel, the chance that the prediction there is wrong.
    inner, outer
        Masks inside and around the prediction.
    promises
        One plain sentence for each read-out that is given, by its attribute's name.
    """

    review_reasons: tuple[str, ...]
    withheld: str = ""
    error_risk: NDArray[np.float32] | None = field(default=None, repr=False)
    inner: NDArray[np.bool_] | None = field(default=None, repr=False)
    outer: NDArray[np.bool_] | None = field(default=None, repr=False)
    volume_interval_ml: tuple[float, float] | None = None
    expected_dice: float | None = None
    promises: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reasons)

    def summary(self) -> dict[str, Any]:
        return {
            "volume_interval_ml": self.volume_interval_ml and list(self.volume_interval_ml),
            "expected_dice": self.expected_dice,
            "needs_review": self.needs_review,
            "review_reasons": list(self.review_reasons),
            "withheld": self.withheld or None,
            "promises": self.promises,
        }


def assess(result: "Result") -> Assessment:
    reasons = unfit_input(result)
    if result.imported:
        reasons.append(IMPORTED)
    elif result.model.calibration is None:
        reasons.append("The model is not calibrated.")
    else:
        try:
            calibration = Calibration.model_validate(result.model.calibration)
        except ValidationError:
            reasons.append("The model's calibration is damaged, or from a newer napari-pbnn.")
        else:
            reasons += _out_of_scope(result, calibration.scope)
            if not reasons:
                return _read_out(result, calibration)
    return Assessment(tuple(reasons), " ".join(reasons))


def unfit_input(result: "Result") -> list[str]:
    """Why no calibration could speak for this result."""
    if not result.finished:
        return ["The run is unfinished."]
    case = result.case
    reasons = []
    if result.volume_ml < TINY_ML:
        reasons.append(
            f"The prediction is empty or under {TINY_ML:g} mL, which does not exclude tumour: "
            "samples that all miss a lesion agree perfectly."
        )
    if case.synthetic:
        reasons.append("The case is synthetic.")
    reasons += [f"{SEQUENCE_LABELS[name]} is missing." for name in case.missing]
    codes = {w.code for w in (*case.warnings, *edge_warnings(case, result.prediction))}
    if doubts := sorted(c for c in codes - {"missing-sequence"} if not c.startswith("truth-")):
        reasons.append(f"The input has a warning ({', '.join(doubts)}).")
    return reasons


def _out_of_scope(result: "Result", scope: Scope) -> list[str]:
    settings = result.settings
    needs = {
        "other weights": result.model.fingerprint == scope.model_fingerprint,
        "another version of the sampler": result.sampler_version == scope.sampler_version,
        f"the {scope.method} method": settings.method == scope.method,
        f"a threshold of {scope.threshold:g}": math.isclose(result.threshold, scope.threshold),
        f"{scope.least_samples} samples or more": settings.samples >= scope.least_samples,
    }
    return [f"The model is calibrated for {what}." for what, met in needs.items() if not met]


def _read_out(result: "Result", calibration: Calibration) -> Assessment:
    stats, margins = result.push_forward, calibration.margins
    predicted = result.prediction[stats.brain]
    chance = error_risk.tumour_chance(calibration.error_risk, stats)
    strangeness, strangest = novelty.novelty(novelty.describe(result.case), calibration.familiarity)
    dice = expected_dice(
        calibration.expected_dice, dice_features(predicted, chance, stats.agreement(), strangeness)
    )
    reasons = []
    if dice < REVIEW_BELOW_DICE:
        reasons.append(f"The expected Dice, {dice:.2f}, is under {REVIEW_BELOW_DICE}.")
    if strangeness > calibration.familiarity.limit:
        reasons.append(
            f"The scan is unlike the training scans, most of all in {strangest}, so the interval "
            "and contours may not keep their promises."
        )

    def volume(values: NDArray) -> NDArray:
        full = np.zeros(stats.brain.shape, values.dtype)
        full[stats.brain] = values
        return full

    inner, outer = conformal.contours(predicted, chance, margins)
    low, high = conformal.volume_interval(predicted, chance, margins)
    voxel_ml = result.case.geometry.voxel_ml
    like = f"scans like the {len(margins.cases)} used for calibration"
    share = f"{margins.coverage:.0%}"
    return Assessment(
        tuple(reasons),
        error_risk=volume(error_risk.risk_of(predicted, chance)),
        inner=volume(inner),
        outer=volume(outer),
        volume_interval_ml=(round(low * voxel_ml, 3), round(high * voxel_ml, 3)),
        expected_dice=round(dice, 4),
        promises={
            "error_risk": "The estimated chance that the prediction is wrong at each voxel.",
            "volume_interval_ml": f"Holds the true volume in at least {share} of {like}.",
            "inner": f"On average over {like}, at least {share} of the inner contour is tumour.",
            "outer": f"On average over {like}, the outer contour holds {share} or more of the "
            "tumour.",
            "expected_dice": "An estimate without a guarantee: a lesion that every sample misses "
            "does not lower it.",
        },
    )
