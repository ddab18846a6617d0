"""Fit one region's read-outs on out-of-fold predictions, and judge them a fold at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.metrics.uncertainty import ranking
from napari_pbnn.models.card import Card
from napari_pbnn.runs.assessment import has_expected_dice
from napari_pbnn.runs.result import Result
from napari_pbnn.training.risk_fitting import Voxels, fit_error_risk
from napari_pbnn.uncertainty import conformal, error_risk, novelty
from napari_pbnn.uncertainty.calibration import (
    Calibration,
    DiceRegression,
    Familiarity,
    Margins,
    Perceptron,
    RegionCalibration,
)
from napari_pbnn.uncertainty.error_risk import NEAR_FEATURES
from napari_pbnn.uncertainty.expected_dice import dice_features, expected_dice, fit_expected_dice

FLOOR_VOXELS = 500
"""The `floor` of the margins: half a millilitre, within which raters do not agree either."""

POOR_DICE = 0.8
# The share of good cases that the expected Dice may flag. Strange scans add about 5% to it.
_FALSE_ALARMS = 0.25
_DICE_SIGNS = ("implied_dice", "likeness", "size")
_LEAST_DICE_ROWS = 3
_FIT_STEPS = 400
_FIGURES = {
    "cases": "cases",
    "dice": "Dice, mean",
    "interval_held": "interval held the true volume",
    "interval_width": "its width over the volume, median",
    "inner_share": "inner contour over prediction, median",
    "inner_precision": "share of it that is true, mean",
    "outer_share": "outer contour over prediction, median",
    "outer_recall": "share of the truth that it holds, mean",
    "auprc_ratio": "error risk's AUPRC over that of closeness",
    "dice_error": "error of the expected Dice, mean",
    "poor_cases": f"cases under Dice {POOR_DICE}",
    "poor_flagged": "share of those flagged",
    "others_flagged": "share of the others flagged",
}


@dataclass(frozen=True, eq=False)
class Example:
    """One region of one out-of-fold prediction, at the voxels that are true or near the tumour.

    Attributes
    ----------
    spoiled
        A spoiled copy is fitted on, but sets no margin and counts in no figure.
    near, features
        Which of the voxels are near possible tumour, and their (feature, voxel) table.
    true_voxels, brain_voxels
        Of the whole case.
    """

    name: str
    region: str
    fold: int
    spoiled: bool
    descriptors: dict[str, float]
    prediction: NDArray[np.bool_]
    truth: NDArray[np.bool_]
    near: NDArray[np.bool_]
    features: NDArray[np.float16]
    true_voxels: int
    brain_voxels: int

    @classmethod
    def of(cls, result: Result, fold: int, *, spoiled: bool) -> "Example":
        stats, prediction, truth = result.push_forward, result.prediction, result.truth
        assert truth is not None
        near, table = error_risk.near_features(stats, prediction, result.case, result.region)
        kept = near | (inside := truth[stats.brain])
        return cls(
            *(result.case.name, result.region, fold, spoiled, novelty.describe(result.case)),
            *(prediction[stats.brain][kept], inside[kept], near[kept], table.astype(np.float16)),
            true_voxels=int(np.count_nonzero(truth)),
            brain_voxels=len(near),
        )

    @property
    def voxels(self) -> int:
        return int(np.count_nonzero(self.prediction))

    @property
    def dice(self) -> float:
        both = np.count_nonzero(self.prediction & self.truth)
        return 2 * both / total if (total := self.voxels + self.true_voxels) else 1.0

    def chance(self, risk: Perceptron) -> NDArray[np.float32]:
        chance = np.zeros(len(self.near), np.float32)
        chance[self.near] = error_risk.apply(risk, self.features.astype(np.float32))
        return chance


@dataclass(frozen=True, eq=False)
class _Judged:
    """An example as it is seen by an error risk and a familiarity from the other folds."""

    example: Example
    chance: NDArray[np.float32]
    strange: bool
    signs: dict[str, float] | None
    score: conformal.Nonconformity


def check_enough(folds: Sequence[int]) -> None:
    if (others := len(folds) - max(map(folds.count, folds), default=0)) < conformal.LEAST_CASES:
        raise PbnnError(
            f"Cross-validation needs {conformal.LEAST_CASES} usable cases outside each "
            f"fold, and there are only {others}. A case counts if some member never saw it."
        )


def fit_region(examples: Sequence[Example]) -> dict[int | None, RegionCalibration]:
    """For each fold, the read-outs fitted without it; and under None, those fitted on all."""
    check_enough([each.fold for each in examples if not each.spoiled])
    samples = {
        each: Voxels.sample(each.features.astype(np.float32), each.truth[each.near], NEAR_FEATURES)
        for each in examples
        if each.near.any()
    }

    def risk_without(fold: int | None) -> Perceptron:
        if not (voxels := [own for each, own in samples.items() if each.fold != fold]):
            raise PbnnError("It is predicted in too few cases.")
        return fit_error_risk(voxels, NEAR_FEATURES, _FIT_STEPS).model_copy(
            update={"near_only": True}
        )

    judged: list[_Judged] = []
    risks = {fold: risk_without(fold) for fold in (*{each.fold for each in examples}, None)}
    for fold, risk in risks.items():
        familiar = familiarity_of([each for each in examples if each.fold != fold])
        judged += [_judge(each, risk, familiar) for each in examples if each.fold == fold]
    rows, fitted = [], {}
    for fold, risk in risks.items():
        margins, dice, limit = _fit_rules([each for each in judged if each.example.fold != fold])
        own = [e for e in judged if e.example.fold == fold and not e.example.spoiled]
        rows += [_outcome(each, margins, dice, limit) for each in own]
        fitted[fold] = RegionCalibration(
            error_risk=risk,
            margins=margins,
            expected_dice=dice,
            review_below=limit,
            figures=_figures(rows) if fold is None else {},
        )
    return fitted


def familiarity_of(examples: Sequence[Example]) -> Familiarity:
    return novelty.fit_familiarity([each.descriptors for each in examples if not each.spoiled])


def _judge(each: Example, risk: Perceptron, familiar: Familiarity) -> _Judged:
    chance, (strangeness, _) = each.chance(risk), novelty.novelty(each.descriptors, familiar)
    sized = has_expected_dice(each.region, each.voxels / 1000)
    signs = dice_features(each.prediction, chance, None, strangeness) if sized else None
    score = conformal.Nonconformity.of(
        each.name, each.prediction, chance, each.truth, each.true_voxels, FLOOR_VOXELS
    )
    return _Judged(each, chance, strangeness > familiar.limit, signs, score)


def _fit_rules(judged: Sequence[_Judged]) -> tuple[Margins, DiceRegression | None, float]:
    """The margins, the expected Dice, and the expected Dice under which a case is flagged."""
    margins = conformal.fit_margins(
        [e.score for e in judged if not e.example.spoiled], FLOOR_VOXELS
    )
    rows = [(each.signs, each.example) for each in judged if each.signs]
    if len(rows) < _LEAST_DICE_ROWS:
        return margins, None, POOR_DICE
    fitted = fit_expected_dice([row[0] for row in rows], [row[1].dice for row in rows], _DICE_SIGNS)
    good = [expected_dice(fitted, s) for s, e in rows if e.dice >= POOR_DICE and not e.spoiled]
    limit = float(np.quantile(good, _FALSE_ALARMS)) if good else 1.0
    return margins, fitted, max(round(limit, 2), POOR_DICE)


def _outcome(
    judged: _Judged, margins: Margins, dice: DiceRegression | None, review_below: float
) -> dict[str, float]:
    """How one case fares. A figure that it does not have is left out."""
    each, chance = judged.example, judged.chance
    low, high = conformal.volume_interval(each.prediction, chance, margins)
    inner, outer = conformal.contours(each.prediction, chance, margins)
    row: dict[str, float] = {"dice": each.dice, "interval_held": low <= each.true_voxels <= high}
    if each.voxels >= FLOOR_VOXELS:
        row["interval_width"] = (high - low) / each.voxels
        row["inner_share"] = inner.sum() / each.voxels
        row["outer_share"] = (
            outer.sum() if margins.outer >= 0 else each.brain_voxels
        ) / each.voxels
    if inner.any():
        row["inner_precision"] = each.truth[inner].mean()
    if each.true_voxels:
        row["outer_recall"] = each.truth[outer].sum() / each.true_voxels
    wrong = (each.prediction != each.truth)[each.near]
    scores = {
        "risk": error_risk.risk_of(each.prediction, chance)[each.near],
        "closeness": -np.abs(each.features[NEAR_FEATURES.index("logit")].astype(np.float32)),
    }
    row |= {name: r.auprc for name, score in scores.items() if (r := ranking(score, wrong))}
    flagged = judged.strange
    if dice and judged.signs:
        expected = expected_dice(dice, judged.signs)
        row["dice_error"], flagged = abs(expected - each.dice), flagged or expected < review_below
    row["poor_flagged" if each.dice < POOR_DICE else "others_flagged"] = flagged
    return row


def _figures(rows: Sequence[dict[str, float]]) -> dict[str, float | None]:
    def over_cases(name: str) -> float | None:
        values = [row[name] for row in rows if name in row]
        middle = np.median if "median" in _FIGURES.get(name, "") else np.mean
        return round(float(middle(values)), 4) if values else None

    risk, closeness = over_cases("risk"), over_cases("closeness")
    return {name: over_cases(name) for name in _FIGURES} | {
        "cases": len(rows),
        "poor_cases": sum("poor_flagged" in row for row in rows),
        "auprc_ratio": round(risk / closeness, 4) if risk and closeness else None,
    }


def table_of_figures(card: Card) -> str:
    """The cross-validated figures of a card's calibration, with a column for each region."""
    calibration = Calibration.model_validate(card.calibration)
    regions = (WHOLE, *calibration.regions)
    lines = [f"{'Cross-validated':<44}" + "".join(f"{r:>11}" for r in regions)]
    for name, title in _FIGURES.items():
        values = [calibration.of_region(region).figures[name] for region in regions]
        cells = ("-" if value is None else f"{value:.3g}" for value in values)
        lines.append(f"  {title:<42}" + "".join(f"{cell:>11}" for cell in cells))
    return "\n".join(lines)
