"""Fit a frozen model's error risk, verdict and conformal margins."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource, read_case
from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.models.model import Model
from napari_pbnn.progress import Progress, Report, silent, to_the_end
from napari_pbnn.runs.folder import STATE_FILE, is_result, open_result, write_state
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import SAMPLER_VERSION, Settings
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.training.data import read_labelled
from napari_pbnn.training.risk_fitting import Voxels, fit_error_risk
from napari_pbnn.training.spoiling import spoil
from napari_pbnn.uncertainty import conformal, error_risk, novelty
from napari_pbnn.uncertainty.calibration import (
    Calibration,
    Familiarity,
    Perceptron,
    Scope,
    case_key,
)
from napari_pbnn.uncertainty.expected_dice import dice_features, fit_expected_dice

THRESHOLD = 0.5
LEAST_HELD_OUT = 3
# Motion is left out, so that the verdict can be tested on a kind that it has never seen.
FITTED_SPOILERS = ("noise", "bias", "thick")


@dataclass(frozen=True)
class SampledCases:
    """Samples cases once, keeping the results in `folder`, so that a stopped run goes on."""

    model: Model
    settings: Settings
    folder: Path
    device: str = "auto"

    def sample(self, case: Case) -> Path:
        """The folder from which `open_result` gives this case's result."""
        truth = b"" if case.truth is None else case.truth.tobytes()
        key = (self.model.fingerprint, self.settings, SAMPLER_VERSION, case.name, case.fingerprint)
        kept = self.folder / hashlib.sha256(repr(key).encode() + truth).hexdigest()[:24]
        if not is_result(kept):
            sampler = Sampler(case, self.model, self.settings, device=self.device)
            to_the_end(sampler.run())
            with atomic_file(kept / STATE_FILE) as partial:
                write_state(sampler.result, partial)
        return kept


def calibrate(
    model: Model,
    training: Sequence[CaseSource],
    calibration: Sequence[CaseSource],
    folder: Path,
    *,
    settings: Settings,
    stand_in: Model | None = None,
    spoiled: int = 1,
    device: str = "auto",
    report: Report = silent,
) -> tuple[Model, list[str]]:
    """Give the model with a calibration in its card, and a line for each case left out.

    Parameters
    ----------
    training
        The cases that the model was fitted on, which say what a familiar scan is, and others held
        out of it, on which the error risk and the expected Dice are fitted.
    calibration
        Further cases, for the conformal quantiles alone.
    stand_in
        A model made by the same recipe from fewer cases. Its predictions for those that it lacks
        are fitted on, so that `model` itself may have learnt from them all.
    spoiled
        Spoiled copies of each held-out case to fit on too.
    """
    stand_in = stand_in or model
    held_out = [source for source in training if source.name not in stand_in.card.fitted_on]
    _check(model, stand_in, held_out, calibration)
    sampled = SampledCases(model, model.card.resolve(settings, model.name), folder, device)
    unseen = SampledCases(
        stand_in, stand_in.card.resolve(sampled.settings, stand_in.name), folder, device
    )
    left_out: list[str] = []

    def usable(folders: Sequence[Path]) -> Iterator[Result]:
        # A result whose read-outs would be withheld is no example of one that gets them.
        for result in map(open_result, folders):
            if not (reasons := result.unfit_reasons):
                yield result
            elif (line := f"{result.case.name}: {' '.join(reasons)}") not in left_out:
                left_out.append(line)

    def read(sources: Sequence[CaseSource], first: int) -> Iterator[Case]:
        for number, source in enumerate(sources, first):
            report(Progress("Sampling", number / (len(held_out) + len(calibration))))
            yield read_labelled(source)

    fitting: list[Path] = []
    for number, case in enumerate(read(held_out, 0)):
        fitting += map(unseen.sample, fitting_cases(case, number, spoiled))
    voxels = [voxels_of(result) for result in usable(fitting)]
    if len(voxels) < LEAST_HELD_OUT:  # Known now, before the longer part of the sampling.
        raise PbnnError(
            f"Only {len(voxels)} held-out results are usable, and calibrate needs "
            f"{LEAST_HELD_OUT}. {' '.join(left_out)} `napari-pbnn predict` explains each warning."
        )
    conformal_folders = list(map(sampled.sample, read(calibration, len(held_out))))

    familiar = _familiarity(training, report)
    report(Progress("Fitting", 0))
    risk = fit_error_risk(voxels)
    report(Progress("Fitting", 0.3))
    rows, dice = zip(*(_dice_row(r, risk, familiar) for r in usable(fitting)), strict=True)
    report(Progress("Fitting", 0.6))
    scores = [_nonconformity(result, risk) for result in usable(conformal_folders)]
    try:
        margins = conformal.fit_margins(scores)
    except PbnnError as error:
        raise PbnnError(" ".join([str(error), *left_out])) from error
    fitted = Calibration(
        scope=Scope(
            model_fingerprint=model.fingerprint,
            threshold=THRESHOLD,
            least_samples=sampled.settings.samples,
            method=sampled.settings.method,
            sampler_version=SAMPLER_VERSION,
        ),
        error_risk=risk,
        margins=margins,
        familiarity=familiar,
        expected_dice=fit_expected_dice(rows, dice),
        held_out=tuple(case_key(source.name) for source in held_out),
        spoiled_by=FITTED_SPOILERS[: spoiled * len(held_out)],
    )
    card = model.card.model_copy(update={"calibration": fitted.model_dump(mode="json")})
    return replace(model, card=card), left_out


def fitting_cases(case: Case, number: int, spoiled: int) -> Iterator[Case]:
    """The held-out case of this number, then its spoiled copies; the kinds take turns."""
    yield case
    for turn in range(number * spoiled, (number + 1) * spoiled):
        yield spoil(case, FITTED_SPOILERS[turn % len(FITTED_SPOILERS)], turn)


def voxels_of(result: Result) -> Voxels:
    assert result.case.truth is not None
    stats = result.push_forward
    return Voxels.sample(error_risk.features(stats), result.case.truth[stats.brain])


def _check(
    model: Model, stand_in: Model, held_out: Sequence[CaseSource], calibration: Sequence[CaseSource]
) -> None:
    for part in ("architecture", "preprocessing"):
        if getattr(model.card, part) != getattr(stand_in.card, part):
            raise PbnnError(f"{stand_in.name} cannot stand in: its {part} is not {model.name}'s.")
    if len(held_out) < LEAST_HELD_OUT:
        way_out = "Train it, or a --stand-in, with --hold-out."
        if model.card.origin:
            way_out = "Add cases that neither its training nor `bayesianize` has used."
        raise PbnnError(
            f"Only {len(held_out)} of the training cases were held out of the model's fitting, and "
            f"calibrate needs {LEAST_HELD_OUT}. {way_out}"
        )
    used = model.card.fitted_on | stand_in.card.fitted_on | {source.name for source in held_out}
    if both := sorted(used & {source.name for source in calibration}):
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
    assert result.case.truth is not None
    stats = result.push_forward
    features = dice_features(
        result.prediction[stats.brain],
        error_risk.tumour_chance(risk, stats),
        stats.agreement(),
        novelty.novelty(result.descriptors or {}, familiar)[0],
    )
    return features, overlap(result.prediction, result.case.truth, 1).dice


def _nonconformity(result: Result, risk: Perceptron) -> conformal.Nonconformity:
    truth, stats = result.case.truth, result.push_forward
    assert truth is not None
    return conformal.Nonconformity.of(
        result.case.name,
        result.prediction[stats.brain],
        error_risk.tumour_chance(risk, stats),
        truth[stats.brain],
        int(truth.sum()),
    )
