"""Fit a frozen model's error risk, expected Dice and conformal margins, for each region.

There are two ways to do so. *On separate cases*, the error risk and the expected Dice are fitted on
three or more held-out cases, and the margins on ten or more others. With only ten, the interval
must cover the worst of them, so it is wide. The guarantees hold for scans that are exchangeable
with those.

*By cross-validation*, each member of an ensemble has had one fold held out of both `train` and
`bayesianize`, and ten or more cases must lie outside each fold. Each fold is judged by what was
fitted on the others. The members that outlined those others did see this one, which is a slight
leak. The margins are then applied to the mean of all members, which is nearer to 0.5 where they
differ, so its intervals should be wider.

The error risk is a perceptron with 16 hidden units.
    By cross-validation, it reads the mean probability, the mask and two of the images within 8 mm,
    and is 0 far from any possible tumour. On separate cases, it reads the mean probability within
    8 mm, the depth in the brain and the samples' spread.
The volume interval comes from conformal prediction.
    By cross-validation, it is a factor either side of the predicted volume plus 0.5 mL, whose
    logarithm grows with the expected wrong share to the power 1.5. On separate cases, it reaches
    down from the expected volume with the expected over-call, and up with the expected miss.
The contours come from conformal risk control.
    They are levels of the fitted chance of tumour. By cross-validation, a region under 0.5 mL
    counts as that large.
The expected Dice comes from a regression.
    It uses the Dice that the error risk implies, and likeness to the training scans. Its third sign
    is size by cross-validation, and the samples' agreement on separate cases.
The limit for review is an expected Dice.
    By cross-validation, it is that which three quarters of the good cases exceed, and at least 0.8.
    On separate cases it is 0.85.

Likeness compares 31 descriptors of contrast, shading, sharpness and size with those of the training
scans, and flags a scan that is stranger than 95% of them. Spoiled copies set no margin.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource, read_case
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.progress import Progress, Report, silent
from napari_pbnn.runs.assessment import has_expected_dice
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import SAMPLER_VERSION, Settings
from napari_pbnn.training.data import read_labelled
from napari_pbnn.training.out_of_fold import sampled_by
from napari_pbnn.training.risk_fitting import Voxels, fit_error_risk
from napari_pbnn.training.spoiling import spoil
from napari_pbnn.uncertainty import conformal, error_risk, novelty
from napari_pbnn.uncertainty.calibration import (
    Calibration,
    Familiarity,
    Perceptron,
    RegionCalibration,
    Scope,
    case_key,
)
from napari_pbnn.uncertainty.expected_dice import dice_features, fit_expected_dice

T = TypeVar("T")

THRESHOLD = 0.5
LEAST_HELD_OUT = 3
# Motion is left out, so that the review flag can be tested on a kind that it has never seen.
FITTED_SPOILERS = ("noise", "bias", "thick")
_DICE_SIGNS = ("agreement", "implied_dice", "likeness")


def calibrate(
    run: Run,
    training: Sequence[CaseSource],
    calibration: Sequence[CaseSource],
    *,
    stand_in: str | None = None,
    spoiled: int = 1,
    device: str = "auto",
    report: Report = silent,
) -> tuple[Model, list[str]]:
    """Give the run's model with a calibration in its card, and a line for all that was left out.

    Parameters
    ----------
    training
        The cases that the model was fitted on, which say what a familiar scan is, and others held
        out of it, on which the error risk and the expected Dice are fitted.
    calibration
        Further cases, for the conformal quantiles alone.
    stand_in
        A model made by the same recipe from fewer cases. Its predictions for those that it lacks
        are fitted on, so that the model itself may have learnt from them all.
    spoiled
        Spoiled copies of each held-out case to fit on too.
    """
    run = run.changed(threshold=THRESHOLD)
    other = run.changed(model=stand_in or run.model, settings=run.full)
    held_out = [source for source in training if source.name not in other.card.fitted_on]
    _check(run.card, other.card, held_out, calibration)
    sampled, unseen = sampled_by(run, device), sampled_by(other, device)
    left_out: dict[str, None] = {}

    def read(sources: Sequence[CaseSource], stage: str) -> Iterator[Case]:
        for number, source in enumerate(sources):
            report(Progress(stage, number / len(sources)))
            yield read_labelled(source)

    def usable(results: Iterable[Result]) -> Iterator[Result]:
        """A view of each region that has a truth, unless its read-outs would be withheld."""
        for result in results:
            if reasons := result.unfit_reasons:
                left_out[f"{result.case.name}: {' '.join(reasons)}"] = None
            else:
                known = result.case.truth_regions
                yield from (result.for_region(name) for name in result.regions if name in known)

    def fitting(stage: str) -> Iterator[Result]:
        for number, case in enumerate(read(held_out, stage)):
            yield from usable(map(unseen, fitting_cases(case, number, spoiled)))

    voxels = defaultdict(list)
    for result in fitting("Sampling the held-out cases"):
        voxels[result.region].append(_voxels_of(result))
    if len(voxels[WHOLE]) < LEAST_HELD_OUT:
        raise PbnnError(
            f"Only {len(voxels[WHOLE])} held-out results are usable, and calibrate needs "
            f"{LEAST_HELD_OUT}. {' '.join(left_out)}"
        )
    report(Progress("Fitting the error risk", 0))
    risks = {name: fit_error_risk(v) for name, v in voxels.items() if len(v) >= LEAST_HELD_OUT}

    familiar, rows, scores = _familiarity(training, report), defaultdict(list), defaultdict(list)
    for result in fitting("Fitting the expected Dice"):
        if result.region in risks and has_expected_dice(result.region, result.volume_ml):
            rows[result.region].append(_dice_row(result, risks[result.region], familiar))
    for result in usable(map(sampled, read(calibration, "Sampling the calibration cases"))):
        if result.region in risks:
            scores[result.region].append(_nonconformity(result, risks[result.region]))

    lines = list(left_out)
    regions = fit_regions(run.card, lambda n: _of_region(risks.get(n), rows[n], scores[n]), lines)
    names = [source.name for source in held_out]
    fitted = as_card_field(regions, scope_of(run.fingerprint, run.full), familiar, names, spoiled)
    card = run.card.model_copy(update={"calibration": fitted, "fold_calibrations": ()})
    return replace(load_model(run.model), card=card), lines


def fit_regions(card: Card, fit: Callable[[str], T], left_out: list[str]) -> dict[str, T]:
    """Fit each region. One that fails is added to `left_out`, but the whole tumour must not."""
    fitted = {}
    for name in card.regions:
        try:
            fitted[name] = fit(name)
        except PbnnError as error:
            if name == WHOLE:
                raise PbnnError(" ".join([str(error), *left_out])) from error
            left_out.append(f"the region {name}, which gets no read-outs: {error}")
    return fitted


def scope_of(fingerprint: str, settings: Settings, **more: Any) -> Scope:
    return Scope(
        model_fingerprint=fingerprint,
        threshold=THRESHOLD,
        least_samples=settings.samples,
        method=settings.method,
        sampler_version=SAMPLER_VERSION,
        **more,
    )


def as_card_field(
    regions: Mapping[str, RegionCalibration],
    scope: Scope,
    familiarity: Familiarity,
    held_out: Sequence[str],
    spoiled: int,
) -> dict[str, Any]:
    """Join the regions' calibrations, with the names of the cases that they were fitted on."""
    return Calibration(
        **dict(regions[WHOLE]),
        regions={name: each for name, each in regions.items() if name != WHOLE},
        scope=scope,
        familiarity=familiarity,
        held_out=tuple(map(case_key, held_out)),
        spoiled_by=FITTED_SPOILERS[: spoiled * len(held_out)],
    ).model_dump(mode="json")


def _of_region(
    risk: Perceptron | None,
    rows: Sequence[tuple[dict[str, float], float]],
    scores: Sequence[conformal.Nonconformity],
) -> RegionCalibration:
    if risk is None:
        raise PbnnError(f"Fewer than {LEAST_HELD_OUT} held-out results have a truth that tells it.")
    dice = None
    if len(rows) >= LEAST_HELD_OUT:
        dice = fit_expected_dice([row[0] for row in rows], [row[1] for row in rows], _DICE_SIGNS)
    return RegionCalibration(
        error_risk=risk, margins=conformal.fit_margins(scores), expected_dice=dice
    )


def fitting_cases(case: Case, number: int, spoiled: int) -> Iterator[Case]:
    """The held-out case of this number, then its spoiled copies; the kinds take turns."""
    yield case
    for turn in range(number * spoiled, (number + 1) * spoiled):
        yield spoil(case, FITTED_SPOILERS[turn % len(FITTED_SPOILERS)], turn)


def _voxels_of(result: Result) -> Voxels:
    truth, stats = result.truth, result.push_forward
    assert truth is not None
    return Voxels.sample(error_risk.features(stats), truth[stats.brain])


def _chance_of(result: Result, risk: Perceptron) -> NDArray[np.float32]:
    stats = result.push_forward
    return error_risk.tumour_chance(risk, stats, result.prediction, result.case, result.region)


def _check(
    model: Card, stand_in: Card, held_out: Sequence[CaseSource], calibration: Sequence[CaseSource]
) -> None:
    for part in ("architecture", "preprocessing"):
        if getattr(model, part) != getattr(stand_in, part):
            raise PbnnError(f"That model cannot stand in: its {part} is not that of MODEL.")
    if len(held_out) < LEAST_HELD_OUT:
        way_out = "Train it, or a --stand-in, with --hold-out."
        if model.origin:
            way_out = "Add cases that neither its training nor `bayesianize` has used."
        raise PbnnError(
            f"Only {len(held_out)} of the training cases were held out of the model's fitting, and "
            f"calibrate needs {LEAST_HELD_OUT}. {way_out}"
        )
    used = model.fitted_on | stand_in.fitted_on | {source.name for source in held_out}
    if both := sorted(source.name for source in calibration if source.name in used):
        raise PbnnError(
            f"{both[0]} is among both the training and the calibration cases, which would void "
            "the guarantees. Give calibration cases of their own."
        )
    if len(calibration) < conformal.LEAST_CASES:
        raise PbnnError(
            f"A {conformal.COVERAGE:.0%} guarantee needs at least {conformal.LEAST_CASES} "
            f"calibration cases; there are {len(calibration)}."
        )


def _familiarity(training: Sequence[CaseSource], report: Report) -> Familiarity:
    scans = []
    for number, source in enumerate(training):
        report(Progress("Describing the training scans", number / len(training)))
        if not (case := read_case(source)).missing:
            scans.append(novelty.describe(case))
    return novelty.fit_familiarity(scans)


def _dice_row(
    result: Result, risk: Perceptron, familiar: Familiarity
) -> tuple[dict[str, float], float]:
    stats, metrics = result.push_forward, result.metrics
    assert metrics is not None
    features = dice_features(
        result.prediction[stats.brain],
        _chance_of(result, risk),
        stats.agreement(),
        novelty.novelty(result.descriptors or {}, familiar)[0],
    )
    return features, metrics.dice


def _nonconformity(result: Result, risk: Perceptron) -> conformal.Nonconformity:
    truth, stats = result.truth, result.push_forward
    assert truth is not None
    return conformal.Nonconformity.of(
        result.case.name,
        result.prediction[stats.brain],
        _chance_of(result, risk),
        truth[stats.brain],
        int(truth.sum()),
    )
