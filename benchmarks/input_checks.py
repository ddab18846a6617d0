"""Count the input checks' false alarms on sound cases, and their hits on faults put into them.

    python benchmarks/input_checks.py COHORT... [--fit]

``--fit`` first rewrites ``checks/contrast.json`` from these cases. Never give it a test folder.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_pbnn.checks import alignment, contrast
from napari_pbnn.checks.coarse_case import CoarseCase
from napari_pbnn.data.sequences import SEQUENCES, spell
from napari_pbnn.io.reader import find_cases, read_case

# No trait is taken to be steadier than this, since other scanners will vary more than ours.
EXTRA_SPREAD = 0.02


def typical_traits(measured: list[contrast.Traits]) -> dict[str, list[float]]:
    """Each trait's mean and standard deviation."""
    values = {" ".join(key): [traits[key] for traits in measured] for key in measured[0]}
    return {
        key: [round(float(np.mean(each)), 2), round(float(np.std(each)) + EXTRA_SPREAD, 2)]
        for key, each in values.items()
    }


def swaps(traits: contrast.Traits) -> Iterator[tuple[str, bool]]:
    """Whether `swapped` is drawn by a case as it is, with a sequence less, and after each swap."""
    yield "untouched: swapped", bool(contrast.likelier_naming(traits))
    fewer = [{k: v for k, v in traits.items() if name not in k} for name in SEQUENCES]
    yield "any one sequence left out: swapped", any(map(contrast.likelier_naming, fewer))
    for pair in combinations(SEQUENCES, 2):
        other = dict(zip(pair, pair[::-1], strict=True))
        swapped = {tuple(other.get(word, word) for word in k): v for k, v in traits.items()}
        yield f"{spell(pair)} swapped", bool(contrast.likelier_naming(swapped))


def moves(coarse: CoarseCase) -> Iterator[tuple[str, bool]]:
    """Whether `misaligned` is drawn by a case as it is, and after each fault of one sequence."""
    yield "untouched: misaligned", bool(alignment.misaligned(coarse))
    flair = coarse.images["flair"]
    to_middle = round(2 * np.nonzero(coarse.brain)[2].mean()) - flair.shape[2] + 1
    faults = {
        "moved by 6 mm": np.roll(flair, 3, 1),
        "turned by 10 degrees": ndimage.rotate(flair, 10, (1, 2), reshape=False, order=1),
        "mirrored": np.roll(flair[:, :, ::-1], to_middle, 2),
    }
    for fault, image in faults.items():
        spoilt = replace(coarse, images={**coarse.images, "flair": image})
        yield f"FLAIR {fault}", bool(alignment.misaligned(spoilt))
    for axis, way in enumerate(("up", "back", "left")):
        moved = sum(np.roll(coarse.images["t1ce"], step, axis) for step in (1, 2)) / 2
        spoilt = replace(coarse, images={**coarse.images, "t1ce": moved})
        yield f"T1ce moved {way} by 3 mm", bool(alignment.misaligned(spoilt))


def report(cases: dict[str, CoarseCase], fit: bool) -> None:
    """Print how many of the cases draw each warning."""
    traits = {name: contrast.measure(coarse) for name, coarse in cases.items()}
    if fit:
        typical = typical_traits(list(traits.values()))
        lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in typical.items())
        contrast.TYPICAL_FILE.write_text(f"{{\n{lines}\n}}\n", encoding="ascii")
    counts: Counter[str] = Counter()
    for name, coarse in cases.items():
        outcomes = dict([*swaps(traits[name]), *moves(coarse)])
        counts.update({row: int(drawn) for row, drawn in outcomes.items()})
        if false_alarms := [row for row, drawn in outcomes.items() if drawn and ":" in row]:
            print(name, *false_alarms)
    for row, count in counts.items():
        print(f"| {row} | {count} of {len(cases)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, nargs="+")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    cases = {}
    for source in find_cases(arguments.cohorts):
        case = read_case(source)
        cases[case.name] = CoarseCase.of(case)
        if case.warnings:
            print(case.name, *(warning.code for warning in case.warnings))
    report(cases, arguments.fit)


if __name__ == "__main__":
    main()
