"""Calibrate an ensemble of folds on its own training cases, by cross-validation.

Each case is predicted by a member that never saw it. Its conformal score comes from an error risk
that was fitted on the other folds alone. One member's draws spread far less than the ensemble's,
so nothing here looks at the spread or at the agreement of draws.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.metrics.uncertainty import ranking
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.progress import Progress, Report, silent, to_the_end
from napari_pbnn.runs.assessment import has_expected_dice, unfit_reasons
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import SAMPLER_VERSION, Settings
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.training.calibrating import FITTED_SPOILERS, THRESHOLD, fitting_cases
from napari_pbnn.training.data import read_labelled
from napari_pbnn.training.risk_fitting import Voxels, fit_error_risk
from napari_pbnn.uncertainty import conformal, error_risk, novelty
from napari_pbnn.uncertainty.calibration import (
    Calibration,
    DiceRegression,
    Familiarity,
    Margins,
    Perceptron,
    RegionCalibration,
    Scope,
    case_key,
)
from napari_pbnn.uncertainty.error_risk import NEAR_FEATURES
from napari_pbnn.uncertainty.expected_dice import dice_features, expected_dice, fit_expected_dice

LEAST_ML = 1.0
"""The smallest whole tumour that gets read-outs."""

FLOOR_VOXELS = 500
"""The `floor` of the margins: half a millilitre, within which raters do not agree either."""

POOR_DICE = 0.8
# The share of good cases that the expected Dice may flag. Strange scans add about 5% to it.
_FALSE_ALARMS = 0.25
_DICE_SIGNS = ("implied_dice", "likeness", "size")
_LEAST_DICE_ROWS = 3
_FIT_STEPS = 400
# While one case is in the network, another is read or filtered.
_CASES_AT_ONCE = 2
_MEMBER_METHODS = {
    "posterior": "posterior",
    "ensemble": "deterministic",
    "ensemble-dropout": "dropout",
}
_FIGURES = {
    "cases": "cases",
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
        near, table = error_risk.near_features(stats, prediction)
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


def cross_calibrate(
    run: Run,
    cases: Sequence[CaseSource],
    *,
    spoiled: int = 0,
    device: str = "auto",
    report: Report = silent,
) -> tuple[Model, list[str]]:
    """Give the run's ensemble with a calibration in its card, and a line for all that was left out.

    `spoiled` is the number of spoiled copies of each case that are fitted on too.
    """
    card, settings = run.card, run.full
    if card.members == 1 or settings.method not in _MEMBER_METHODS:
        raise PbnnError(
            "Without CALIBRATION, calibrate needs an ensemble whose members were trained with "
            "different cases held out, and a method that uses them all."
        )
    folds = {each.name: _fold_of(card, each.name, number) for number, each in enumerate(cases)}
    left_out = [f"{name}: Every member learnt from it." for name in folds if folds[name] is None]
    _check_enough([fold for fold in folds.values() if fold is not None])
    model = load_model(run.model)
    members = [model.member(number) for number in range(card.members)]
    own = replace(settings, method=_MEMBER_METHODS[settings.method])
    predict = partial(_out_of_fold, settings=own, spoiled=spoiled, device=device)

    examples: list[Example] = []
    pool = ThreadPoolExecutor(_CASES_AT_ONCE)
    try:
        jobs = [
            pool.submit(predict, each, number, members[fold], fold)
            for number, each in enumerate(cases)
            if (fold := folds[each.name]) is not None
        ]
        for number, job in enumerate(jobs):
            report(Progress("Predicting each case by the member that lacks it", number / len(jobs)))
            found, lines = job.result()
            examples += found
            left_out += lines
    finally:
        pool.shutdown(cancel_futures=True)

    regions = {}
    for number, name in enumerate(card.regions):
        report(Progress("Fitting", number / len(card.regions)))
        try:
            regions[name] = fit_region([each for each in examples if each.region == name])
        except PbnnError as error:
            if name == WHOLE:
                raise PbnnError(" ".join([str(error), *left_out])) from error
            left_out.append(f"the region {name}, which gets no read-outs: {error}")
    whole = [each for each in examples if each.region == WHOLE]
    fitted = Calibration(
        **dict(regions.pop(WHOLE)),
        regions=regions,
        scope=Scope(
            model_fingerprint=run.fingerprint,
            threshold=THRESHOLD,
            least_samples=max(settings.samples, card.members),
            method=settings.method,
            sampler_version=SAMPLER_VERSION,
            least_ml=LEAST_ML,
            cross_validated=True,
        ),
        familiarity=_familiarity(whole),
        held_out=tuple(case_key(each.name) for each in whole if not each.spoiled),
        spoiled_by=FITTED_SPOILERS[: spoiled * len(cases)],
    )
    card = card.model_copy(update={"calibration": fitted.model_dump(mode="json")})
    return replace(model, card=card), left_out


def _fold_of(card: Card, name: str, number: int) -> int | None:
    """A member that never saw a case. Cases that several never saw are shared out among them."""
    unseen = [member for member in range(card.members) if name not in card.fitted_on_by(member)]
    return unseen[number % len(unseen)] if unseen else None


def _check_enough(folds: Sequence[int]) -> None:
    if (others := len(folds) - max(map(folds.count, folds), default=0)) < conformal.LEAST_CASES:
        raise PbnnError(
            f"Cross-validation needs {conformal.LEAST_CASES} usable cases outside each member's "
            f"fold, and there are only {others}. A case counts if one of the members never saw it."
        )


def _out_of_fold(
    source: CaseSource,
    number: int,
    member: Model,
    fold: int,
    *,
    settings: Settings,
    spoiled: int,
    device: str,
) -> tuple[list[Example], list[str]]:
    examples, left_out = [], []
    for copy, case in enumerate(fitting_cases(read_labelled(source), number, spoiled)):
        sampler = Sampler(case, member, settings, device=device)
        to_the_end(sampler.run())
        result = sampler.result
        del sampler
        if reasons := unfit_reasons(case, result.prediction, {"scope": {"least_ml": LEAST_ML}}):
            left_out.append(f"{case.name}: {' '.join(reasons)}")
        else:
            known = [name for name in result.regions if name in case.truth_regions]
            examples += [Example.of(result.for_region(n), fold, spoiled=copy > 0) for n in known]
    return examples, left_out


def fit_region(examples: Sequence[Example]) -> RegionCalibration:
    """Fit one region's read-outs on all its examples, and judge them a fold at a time."""
    _check_enough([each.fold for each in examples if not each.spoiled])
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
    folds = sorted({each.fold for each in examples})
    for fold in folds:
        risk, familiar = risk_without(fold), _familiarity([e for e in examples if e.fold != fold])
        judged += [_judge(each, risk, familiar) for each in examples if each.fold == fold]
    rows = []
    for fold in folds:
        rules = _fit_rules([each for each in judged if each.example.fold != fold])
        own = [e for e in judged if e.example.fold == fold and not e.example.spoiled]
        rows += [_outcome(each, *rules) for each in own]
    margins, dice, review_below = _fit_rules(judged)
    return RegionCalibration(
        error_risk=risk_without(None),
        margins=margins,
        expected_dice=dice,
        review_below=review_below,
        figures=_figures(rows),
    )


def _familiarity(examples: Sequence[Example]) -> Familiarity:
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
    row: dict[str, float] = {"interval_held": low <= each.true_voxels <= high}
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
    lines = [f"{'Cross-validated, for single members':<44}" + "".join(f"{r:>11}" for r in regions)]
    for name, title in _FIGURES.items():
        values = [calibration.of_region(region).figures[name] for region in regions]
        cells = ("-" if value is None else f"{value:.3g}" for value in values)
        lines.append(f"  {title:<42}" + "".join(f"{cell:>11}" for cell in cells))
    return "\n".join(lines)
