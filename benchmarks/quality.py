"""The studies of docs/quality.md that `napari-pbnn evaluate` does not make.

    python benchmarks/quality.py STUDY MODEL TRAIN TEST [--stand-in M] [--parents M M]

Whatever a study fits, it fits on the cases held out of TRAIN. Cases are sampled as they were for
the calibration, and those that are still in the cache are not sampled again.
For `ablation`, TEST may hold the results of `napari-pbnn predict` instead.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

from napari_pbnn import Case, Model, Result, load_model, open_result, predict, read_case
from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.io.reader import find_cases
from napari_pbnn.metrics.surfaces import near_boundary
from napari_pbnn.metrics.uncertainty import ranking, reliability
from napari_pbnn.runs.folder import is_result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.training.calibrating import FITTED_SPOILERS, chance_of, fitting_cases, voxels_of
from napari_pbnn.training.out_of_fold import sampled_by
from napari_pbnn.training.risk_fitting import fit_error_risk
from napari_pbnn.training.spoiling import spoil
from napari_pbnn.uncertainty import error_risk
from napari_pbnn.uncertainty.calibration import Calibration, case_key


@dataclass(frozen=True)
class Study:
    model: Model
    given: argparse.Namespace

    @property
    def calibration(self) -> Calibration:
        return Calibration.model_validate(self.model.card.calibration)

    def held_out(self) -> Iterator[Case]:
        return (
            read_case(s)
            for s in find_cases(self.given.train)
            if case_key(s.name) in self.calibration.held_out
        )

    def tests(self) -> Iterator[Case]:
        return map(read_case, find_cases(self.given.test))

    def sample(self, case: Case, model: str | None = None) -> Result:
        scope = self.calibration.scope
        settings = Settings(samples=scope.least_samples, method=scope.method)
        return sampled_by(Run(model=model or self.given.model, settings=settings))(case)


def ablation(study: Study) -> None:
    """The error risk's AUPRC, also when refitted without its inputs from the samples' spread."""
    voxels = [
        voxels_of(study.sample(copy, study.given.stand_in))
        for number, case in enumerate(study.held_out())
        for copy in fitting_cases(case, number, study.given.spoiled)
    ]
    plain = [name for name in error_risk.FEATURES if name not in error_risk.SAMPLE_FEATURES]
    risks = (study.calibration.error_risk, fit_error_risk(voxels, plain))
    rows = []
    saved = sorted(filter(is_result, Path(study.given.test).iterdir()))
    for result in map(open_result, saved) if saved else map(study.sample, study.tests()):
        brain = result.case.brain
        predicted = result.prediction[brain]
        maps = [error_risk.risk_of(predicted, chance_of(result, r)) for r in risks]
        maps.append(-np.abs(result.probability[brain] - 0.5))
        rows.append([ranking(score, predicted != result.case.truth[brain]).auprc for score in maps])
    print(
        "AUPRC: error risk {:.3f}, without spread {:.3f}, closeness {:.3f}".format(
            *np.mean(rows, 0)
        )
    )


def parent(study: Study) -> None:
    """The deterministic parent's Dice, and its calibration error after temperature scaling."""
    model, stand_in = map(load_model, study.given.parents)

    def near_edge(case: Case, model: Model = model) -> tuple[np.ndarray, np.ndarray, float]:
        result = predict(case, model, method="deterministic")
        near = near_boundary(case.truth) & (case.brain | case.truth)
        logits = special.logit(result.probability[near].astype(float).clip(1e-7, 1 - 1e-7))
        return logits, case.truth[near], result.metrics.dice

    fitting = [near_edge(case, stand_in) for case in study.held_out()]

    def loss(temperature: float) -> float:
        return sum(np.logaddexp(0, np.where(y, -z, z) / temperature).mean() for z, y, _ in fitting)

    temperature = optimize.minimize_scalar(loss, bounds=(0.2, 5)).x
    rows = [
        (dice, reliability(special.expit(logits / temperature), truth).error)
        for logits, truth, dice in map(near_edge, study.tests())
    ]
    dice, error = np.mean(rows, axis=0)
    print(f"Parent: Dice {dice:.4f}; at temperature {temperature:.2f}, boundary error {error:.4f}")


def spoiled(study: Study) -> None:
    """Expected against true Dice: each case with motion, and with one of the kinds fitted on."""
    rows = {"fitted kinds": [], "motion": []}
    for number, case in enumerate(study.tests()):
        kinds = (FITTED_SPOILERS[number % len(FITTED_SPOILERS)], "motion")
        for table, kind in zip(rows.values(), kinds, strict=True):
            result = study.sample(spoil(case, kind, 1000 + number))
            found, metrics = result.assessment(), result.metrics
            low, high = found.volume_interval_ml or (np.nan, np.nan)
            held = low <= metrics.truth_ml <= high
            table.append((found.expected_dice or np.nan, metrics.dice, found.needs_review, held))
            print(result.case.name, np.round(table[-1], 3), flush=True)
    for kind, table in (*rows.items(), ("all", [row for part in rows.values() for row in part])):
        expected, dice, flagged, held = np.array(table).T
        print(
            f"{kind}: Dice {dice.mean():.3f} (worst {dice.min():.3f}), "
            f"expected {np.nanmean(expected):.3f}, "
            f"rank correlation {stats.spearmanr(expected, dice, nan_policy='omit')[0]:.2f}; "
            f"of {len(dice)}: flagged {flagged.sum():.0f}, interval held {held.sum():.0f}, "
            f"withheld {np.isnan(expected).sum()}"
        )


def missing(study: Study) -> None:
    """Dice with each sequence left out in turn, at the mean weights."""
    dice = {absent: [] for absent in ("none", *SEQUENCES)}
    for case in study.tests():
        for absent, found in dice.items():
            left = {name: image for name, image in case.sequences.items() if name != absent}
            result = predict(replace(case, sequences=left), study.model, method="deterministic")
            found.append(result.metrics.dice)
    for absent, found in dice.items():
        print(f"Missing {absent}: Dice {np.mean(found):.3f} (worst {min(found):.3f})")


def main() -> None:
    studies = {study.__name__: study for study in (ablation, parent, spoiled, missing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    for name in ("model", "train", "test"):
        parser.add_argument(name)
    parser.add_argument("--stand-in", help="as given to calibrate")
    parser.add_argument("--parents", nargs=2, help="what MODEL and its stand-in were made from")
    parser.add_argument("--spoiled", type=int, default=1, help="as given to calibrate")
    given = parser.parse_args()
    studies[given.study](Study(load_model(given.model), given))


if __name__ == "__main__":
    main()
