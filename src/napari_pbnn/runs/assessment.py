"""The calibrated read-outs of a result's region, and whether it needs review."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from napari_pbnn.checks.input_warnings import edge_warnings, missing_warnings, withholds
from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.runs import notices
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty import conformal, error_risk, novelty
from napari_pbnn.uncertainty.calibration import Calibration, Margins, Scope
from napari_pbnn.uncertainty.expected_dice import dice_features, expected_dice
from napari_pbnn.uncertainty.push_forward import PushForward

TINY_ML = 5.0
"""A whole tumour under this volume always needs review, and gets no read-outs unless its
calibration sets a lower limit. Its parts may be as small as they like."""

LEAST_DICE_ML = 1.0
"""A part of the tumour under this volume gets no expected Dice, which a few voxels would decide."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """How far a region can be trusted, without its truth. A read-out that is withheld is None.

    Attributes
    ----------
    needs_review, review_reasons
        The review flag and its reasons. A region whose read-outs are withheld always needs review.
    withheld
        Why the read-outs are None, or an empty string if they are given.
    error_risk
        For each voxel, the chance that the prediction there is wrong.
    outline_risk
        The same without the rim that raters disagree on too: it shows where the outline may be
        wrong by more than 2 mm. This is the map for a reader.
    chance
        The calibrated chance of the region at each brain voxel, from which the rest is made.
    inner, outer
        Masks inside and around the prediction.
    expected_dice
        It is also None for a small or empty part of the tumour, which has the other read-outs.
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
    outline_risk: NDArray[np.float32] | None = field(default=None, repr=False)
    chance: NDArray[np.float32] | None = field(default=None, repr=False)

    @classmethod
    def withheld_for(cls, reasons: Sequence[str]) -> "Assessment":
        return cls(tuple(reasons), " ".join(reasons))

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


def unfit_reasons(case: Case, whole_tumour: NDArray[np.bool_], least_ml: float | None) -> list[str]:
    """Why no calibration could speak for a case with this prediction of the whole tumour."""
    reasons, least = [], least_ml or TINY_ML
    if np.count_nonzero(whole_tumour) * case.geometry.voxel_ml < least:
        reasons.append(
            f"The prediction is empty or under {least:g} mL, which does not exclude tumour: "
            "samples that all miss a lesion agree perfectly. Scroll through FLAIR and T1ce "
            "yourself."
        )
    if case.synthetic:
        reasons.append("The case is synthetic.")
    warnings = (*case.warnings, *missing_warnings(case), *edge_warnings(case, whole_tumour))
    return reasons + list(dict.fromkeys(each.message for each in warnings if withholds(each)))


def calibration_for(
    model: ModelRecord,
    settings: Settings,
    sampler_version: int,
    region: str,
    thresholds: Sequence[float],
) -> tuple[Calibration | None, list[str]]:
    """The model's calibration if it has one, and the reasons why it does not apply to a run.

    `thresholds` are those of the region and of the regions that enclose it.
    """
    if settings.method == IMPORTED:
        return None, [notices.IMPORTED]
    if model.calibration is None:
        return None, ["The model is not calibrated. `napari-pbnn calibrate` gives it intervals."]
    try:
        calibration = Calibration.model_validate(model.calibration)
    except ValidationError:
        return None, [
            "The model's calibration is damaged, or from a newer napari-pbnn. Update napari-pbnn, "
            "or calibrate the model again."
        ]
    scope = calibration.scope
    same_thresholds = all(math.isclose(each, scope.threshold) for each in thresholds)
    of_model = {
        "other weights": model.fingerprint == scope.model_fingerprint,
        "other regions": region == WHOLE or region in calibration.regions,
        "another version of the sampler": sampler_version == scope.sampler_version,
    }
    of_run = {
        f"the {scope.method} method": settings.method == scope.method,
        f"a threshold of {scope.threshold:g}": same_thresholds,
        f"{scope.least_samples} samples or more": settings.samples >= scope.least_samples,
    }
    return calibration, [
        f"The model is calibrated for {what}. {remedy}"
        for needs, remedy in ((of_model, "Calibrate it again."), (of_run, "Go back to that."))
        for what, met in needs.items()
        if not met
    ]


def has_expected_dice(region: str, volume_ml: float) -> bool:
    """Whether a predicted region is large enough for its Dice to be estimated."""
    return region == WHOLE or volume_ml >= LEAST_DICE_ML


def read_out(
    calibration: Calibration,
    region: str,
    stats: PushForward,
    prediction: NDArray[np.bool_],
    chance: NDArray[np.float32],
    descriptors: Mapping[str, float],
    voxel_ml: float,
) -> Assessment:
    """Apply a calibration to one region of a result that lies within its scope.

    `chance` is the region's `error_risk.tumour_chance`.
    """
    fitted, predicted = calibration.of_region(region), prediction[stats.brain]
    strangeness, strangest = novelty.novelty(descriptors, calibration.familiarity)
    margins, volume_ml = fitted.margins, np.count_nonzero(predicted) * voxel_ml
    promises = _promises(region, margins, calibration.scope)
    reasons, dice = [], None
    if region == WHOLE and volume_ml < TINY_ML:
        reasons.append(
            f"The prediction is under {TINY_ML:g} mL, and may be part of a larger tumour. Look at "
            "the tissue round it."
        )
    if fitted.expected_dice and has_expected_dice(region, volume_ml):
        features = dice_features(predicted, chance, stats.agreement(), strangeness)
        dice = round(expected_dice(fitted.expected_dice, features), 4)
        promises["expected_dice"] = (
            "An estimate without a guarantee: a lesion that every sample misses does not lower it."
        )
        if dice < fitted.review_below:
            limit = f"{fitted.review_below:.2f}"
            under = "just under the limit" if f"{dice:.2f}" == limit else f"under {limit}"
            reasons.append(
                f"The expected Dice, {dice:.2f}, is {under}. Go through the findings, and check "
                "every slice."
            )
    if strangeness > calibration.familiarity.limit:
        reasons.append(
            f"The scan is unlike the training scans, most of all in {strangest}, so the interval "
            "and contours may not keep their promises. Check the outline on every slice."
        )

    def placed(values: NDArray) -> NDArray:
        full = np.zeros(stats.brain.shape, values.dtype)
        full[stats.brain] = values
        return full

    inner, outer = conformal.contours(predicted, chance, margins)
    low, high = conformal.volume_interval(predicted, chance, margins)
    high = min(high, len(predicted))  # No tumour is larger than the brain.
    risk = placed(error_risk.risk_of(predicted, chance))
    return Assessment(
        tuple(reasons),
        error_risk=risk,
        chance=chance,
        outline_risk=error_risk.beyond_margin(risk, prediction),
        inner=placed(inner),
        outer=placed(outer),
        volume_interval_ml=(round(low * voxel_ml, 3), round(high * voxel_ml, 3)),
        expected_dice=dice,
        promises=promises,
    )


def _promises(region: str, margins: Margins, scope: Scope) -> dict[str, str]:
    like, share = f"scans like the {len(margins.cases)} used for calibration", margins.coverage
    what = "tumour" if region == WHOLE else region_title(region).lower()
    promises = {
        "volume_interval_ml": f"Holds the true volume in at least {share:.0%} of {like}.",
        "inner": f"On average over {like}, at least {share:.0%} of the inner contour is {what}.",
        "outer": f"On average over {like}, the outer contour holds {share:.0%} or more of the "
        f"{what}.",
    }
    if scope.cross_validated:
        basis = (
            f"It was set on {len(margins.cases)} scans, each outlined by the members of this "
            "ensemble that had not seen it, and is no guarantee for the ensemble."
        )
        aims = {
            "volume_interval_ml": f"hold the true volume in {share:.0%} of similar scans",
            "inner": f"be {share:.0%} {what}, on average over similar scans",
            "outer": f"hold {share:.0%} of the {what}, on average over similar scans",
        }
        promises = {name: f"Aims to {aim}. {basis}" for name, aim in aims.items()}
    return {
        "error_risk": "The estimated chance that the prediction is wrong at each voxel."
    } | promises
