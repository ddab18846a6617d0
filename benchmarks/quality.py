"""How a model fares on spoiled scans, or without a sequence.

python benchmarks/quality.py spoiled|missing MODEL TEST
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import stats

from napari_pbnn import Case, predict, read_case
from napari_pbnn.data.case import SEQUENCES
from napari_pbnn.io.reader import find_cases
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.training.calibrating import FITTED_SPOILERS
from napari_pbnn.training.out_of_fold import sampled_by
from napari_pbnn.training.spoiling import spoil

SAMPLES = 8


def spoiled(model: str, cases: Iterable[Case]) -> None:
    """Expected against true Dice: each case with motion, and with one of the other faults."""
    sample = sampled_by(Run(model=model, settings=Settings(samples=SAMPLES)))
    rows = {"noise, shading or thick slices": [], "motion": []}
    for number, case in enumerate(cases):
        kinds = (FITTED_SPOILERS[number % len(FITTED_SPOILERS)], "motion")
        for table, kind in zip(rows.values(), kinds, strict=True):
            result = sample(spoil(case, kind, 1000 + number))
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


def missing(model: str, cases: Iterable[Case]) -> None:
    """Dice with each sequence left out in turn."""
    dice = {absent: [] for absent in ("none", *SEQUENCES)}
    for case in cases:
        for absent, found in dice.items():
            left = {name: image for name, image in case.sequences.items() if name != absent}
            result = predict(replace(case, sequences=left), model, samples=SAMPLES)
            found.append(result.metrics.dice)
    for absent, found in dice.items():
        print(f"Missing {absent}: Dice {np.mean(found):.3f} (worst {min(found):.3f})")


def main() -> None:
    studies = {study.__name__: study for study in (spoiled, missing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("model")
    parser.add_argument("test")
    given = parser.parse_args()
    studies[given.study](given.model, map(read_case, find_cases(given.test)))


if __name__ == "__main__":
    main()
