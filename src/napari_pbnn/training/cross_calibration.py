"""Calibrate an ensemble of folds on its own training cases, by cross-validation.

Each case is predicted by the members that never saw it. Its conformal score comes from an error
risk that was fitted on the other folds alone. The draws of a few members spread less than the
ensemble's, so nothing here looks at their spread or their agreement.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.progress import Progress, Report, silent
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.runs.trust import why_unfit
from napari_pbnn.training.calibrating import as_card_field, fit_regions, fitting_cases, scope_of
from napari_pbnn.training.data import read_labelled
from napari_pbnn.training.fold_fitting import Example, check_enough, familiarity_of, fit_region
from napari_pbnn.training.out_of_fold import (
    Predict,
    fold_predictors,
    folds_of,
    settings_for_fold,
)

LEAST_ML = 1.0
"""The smallest whole tumour that gets read-outs."""

# While one case is in the network, another is read or filtered.
_CASES_AT_ONCE = 2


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
    if len(card.folds) == 1 or settings.method in ("deterministic", "dropout"):
        raise PbnnError(
            "Without CALIBRATION, calibrate needs an ensemble whose members were trained with "
            "different cases held out, and a method that uses them all."
        )
    folds = folds_of(card, cases)
    left_out = [f"{s.name}: Every member learnt from it." for s in cases if s.name not in folds]
    check_enough(list(folds.values()))
    model, examples = load_model(run.model), list[Example]()
    with fold_predictors(model, settings, device) as predictors:
        pool = ThreadPoolExecutor(_CASES_AT_ONCE)
        try:
            jobs = [
                pool.submit(_examples, source, number, predictors[fold], fold, spoiled)
                for number, source in enumerate(cases)
                if (fold := folds.get(source.name)) is not None
            ]
            for number, job in enumerate(jobs):
                report(Progress("Predicting each case out of fold", number / len(jobs)))
                found, lines = job.result()
                examples += found
                left_out += lines
        finally:
            pool.shutdown(cancel_futures=True)

    report(Progress("Fitting", 0))
    fitted = fit_regions(
        card, lambda name: fit_region([e for e in examples if e.region == name]), left_out
    )

    def calibration(of: Model, own: Settings, without: int | None) -> dict[str, Any]:
        whole = [each for each in examples if each.region == WHOLE and each.fold != without]
        own = replace(own, samples=max(own.samples, of.card.members))
        return as_card_field(
            {name: each.get(without, each[None]) for name, each in fitted.items()},
            scope_of(of.fingerprint, own, least_ml=LEAST_ML, cross_validated=True),
            familiarity_of(whole),
            [each.name for each in whole if not each.spoiled],
            spoiled,
        )

    changes = {
        "calibration": calibration(model, settings, None),
        "fold_calibrations": tuple(
            calibration(part, settings_for_fold(part, settings), fold)
            for fold, part in enumerate(model.folds)
        ),
    }
    return replace(model, card=card.model_copy(update=changes)), left_out


def _examples(
    source: CaseSource, number: int, predict: Predict, fold: int, spoiled: int
) -> tuple[list[Example], list[str]]:
    examples, left_out = [], []
    for copy, case in enumerate(fitting_cases(read_labelled(source), number, spoiled)):
        result = predict(case)
        if reasons := why_unfit(result, LEAST_ML):
            left_out.append(f"{case.name}: {' '.join(reasons)}")
        else:
            known = [name for name in result.regions if name in case.truth_regions]
            examples += [Example.of(result.for_region(n), fold, spoiled=copy > 0) for n in known]
    return examples, left_out
