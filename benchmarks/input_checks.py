"""Count the input checks' false alarms on real cases, and their hits on faults put into them.

    python benchmarks/input_checks.py DATA [--cache DIR] [--fit]

DATA holds cohorts of clean cases, one of them named ``train``. The thresholds were chosen on that
one, so it is counted apart. ``--fit`` prints the table of ``checks/contrast.py`` instead.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from napari_pbnn.atomic import atomic_file
from napari_pbnn.checks import alignment, contrast
from napari_pbnn.checks.half_resolution import Sketch
from napari_pbnn.checks.input_warnings import edge_warnings
from napari_pbnn.data.sequences import SEQUENCES, spell
from napari_pbnn.io.reader import CaseSource, find_cases, read_case

# A 5 mm slice's profile on the sketch's 2 mm voxels, and the axis that each sequence gets it on.
SLICE_PROFILE = (0.08, 0.24, 0.36, 0.24, 0.08)
THICK_AXES = {"t1": 2, "t1ce": 0, "t2": 0, "flair": 1}
CODES = ("swapped", "misaligned", "skull", "partial-coverage", "small-brain", "tumour-at-edge")


def measure(source: CaseSource) -> dict[str, Any]:
    """A case's warnings, its contrast traits, and whether moving FLAIR is noticed."""
    case = read_case(source)
    # The truth stands in for a prediction.
    at_edge = () if case.truth is None else edge_warnings(case, case.truth)
    sketch = Sketch.of(case)
    thick = {
        name: ndimage.convolve1d(image, SLICE_PROFILE, THICK_AXES[name])
        for name, image in sketch.images.items()
    }
    flair = sketch.images["flair"]
    to_middle = round(2 * np.nonzero(sketch.brain)[2].mean()) - flair.shape[2] + 1
    moved = {
        "moved 4 mm": np.roll(flair, 2, 1),
        "turned 5 degrees": ndimage.rotate(flair, 5, (1, 2), reshape=False, order=1),
        "mirrored": np.roll(flair[:, :, ::-1], to_middle, 2),
    }
    edges = alignment.edges_of(replace(sketch, images={"t2": sketch.images["t2"], **moved}))
    return {
        "warnings": [warning.code for warning in (*case.warnings, *at_edge)],
        "traits": [
            [[*key, value] for key, value in contrast.measure(each).items()]
            for each in (sketch, replace(sketch, images=thick))
        ],
        "noticed": {fault: alignment.fit(edges[fault], edges["t2"]).poor for fault in moved},
    }


def traits_of(rows: list[list[Any]], swap: tuple[str, ...] = ()) -> contrast.Traits:
    """Traits as they would be measured with two files exchanged."""
    other = dict(zip(swap, swap[::-1], strict=True))
    return {(other.get(a, a), other.get(b, b)): value for a, b, value in rows}


def outcomes(record: dict[str, Any]) -> dict[str, bool]:
    """For each row of the table, whether this case draws the warning."""

    def doubted(rows: list[list[Any]], swap: tuple[str, ...] = ()) -> bool:
        return bool(contrast.best_naming(traits_of(rows, swap))[1] > contrast.MARGIN)

    plain, thick = record["traits"]
    return {
        **{f"untouched: {code}": code in record["warnings"] for code in CODES},
        "untouched: any other": bool(set(record["warnings"]) - set(CODES)),
        "5 mm slices: swapped": doubted(thick),
        **{f"{spell(pair)} swapped": doubted(plain, pair) for pair in combinations(SEQUENCES, 2)},
        **{f"FLAIR {fault}": noticed for fault, noticed in record["noticed"].items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps each case's measurements")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()

    groups: dict[str, list[dict[str, Any]]] = {"train": [], "others": []}
    for source in find_cases(arguments.data):
        file = arguments.cache and arguments.cache / f"{source.name}.json"
        if file and file.exists():
            record = json.loads(file.read_bytes())
        else:
            record = measure(source)
            if file:
                with atomic_file(file) as partial:
                    partial.write_text(json.dumps(record), encoding="ascii")
        groups["train" if source.folder.parent.name == "train" else "others"].append(record)
        if record["warnings"]:
            print(source.name, *record["warnings"])

    if arguments.fit:
        measured = [traits_of(rows) for record in groups["train"] for rows in record["traits"]]
        for key in measured[0]:
            values = [traits[key] for traits in measured]
            print(f"{key}: ({np.mean(values):.2f}, {np.std(values):.2f}),")
        return
    counts = {group: Counter() for group in groups}
    for group, records in groups.items():
        for record in records:
            counts[group].update({row: int(hit) for row, hit in outcomes(record).items()})
    print("| |", " | ".join(f"{group} ({len(records)})" for group, records in groups.items()), "|")
    for row in counts["train"]:
        print(f"| {row} |", " | ".join(str(count[row]) for count in counts.values()), "|")


if __name__ == "__main__":
    main()
