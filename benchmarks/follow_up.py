"""Measure how often a comparison calls a false change, finds a true one, and mistakes a patient.

    python benchmarks/follow_up.py DATA [--model NAME] [--parts changes patients landmarks]

`changes` rescans each test case twice, once with its tumour grown. The first rescan is compared
with the case, and the grown one with the first rescan, so that thick slices do not pass for growth.
With --out-of-fold it takes every third training case instead, as the interval's constants were
chosen. `patients` and `landmarks` run no model.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from rescans import rescan

from napari_pbnn import Result, load_model, read_case
from napari_pbnn.data.regions import ENHANCING
from napari_pbnn.follow_up.alignment import LEAST_SIMILARITY, register
from napari_pbnn.follow_up.change import Uncertainty, draft_reasons
from napari_pbnn.follow_up.comparison import compare
from napari_pbnn.follow_up.matching import POSSIBLY_NEW
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import find_cases
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.training.out_of_fold import Predict, fold_predictors, folds_of, sampled_by

GROWTH = 1.5
_PAIRS = 12


def cases_in(data: Path, *folders: str) -> list[CaseSource]:
    return [
        source
        for folder in folders
        for each in (data / folder, data / "africa" / folder)
        for source in find_cases([each], ReadOptions())
    ]


def predictors(arguments: argparse.Namespace) -> Iterator[tuple[CaseSource, Predict]]:
    settings = Settings(samples=arguments.samples or (4 if arguments.out_of_fold else 8))
    if not arguments.out_of_fold:
        predict = sampled_by(Run(model=arguments.model, settings=settings))
        yield from ((source, predict) for source in cases_in(arguments.data, "test"))
        return
    model = load_model(arguments.model)
    sources = sorted(cases_in(arguments.data, "train", "calibration"), key=lambda each: each.name)
    folds = folds_of(model.card, sources)
    with fold_predictors(model, settings, "auto") as members:
        yield from ((source, members[folds[source.name]]) for source in sources[1::3])


def changes(arguments: argparse.Namespace) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    widths: dict[str, list[float]] = {}
    errors, similarities = [], []
    for seed, (source, predict) in enumerate(predictors(arguments)):
        case = read_case(source)
        moved, forward = rescan(case, 2 * seed)
        grown = rescan(case, 2 * seed + 1, growth=GROWTH)[0]
        results: list[Result] = [predict(each) for each in (case, moved, grown)]
        same, points = compare(*results[:2]), np.argwhere(case.brain)[::500]
        right = points @ forward[:3, :3].T + forward[:3, 3]
        errors.append(np.linalg.norm(same.alignment.carry_point(points) - right, axis=1).mean())
        similarities.append(same.alignment.similarity)
        counts["any", "cases"] += 1
        counts["any", "new"] += bool(same.new_enhancing)
        counts["any", "possibly"] += any(
            (each.region, each.status) == (ENHANCING, POSSIBLY_NEW) for each in same.lesions
        )
        counts["any", "lesion"] += any(each.change.exceeds_uncertainty for each in same.lesions)
        counts["any", "rano"] += bool(same.rano and same.rano.crossed)
        withheld = " ".join(reason for each in results[1:] for reason in draft_reasons(each))
        print(case.name, withheld, flush=True)
        for name, change in same.regions.items():
            growth = Uncertainty(*(r.for_region(name) for r in results[1:]), withheld).of_all()
            counts[name, "judged"] += change.interval_ml is not None
            counts[name, "false"] += bool(change.exceeds_uncertainty)
            if change.interval_percent and change.before_ml >= 1:
                widths.setdefault(name, []).append(np.ptp(change.interval_percent) / 2)
            if np.any(case.truth_of(name)):
                counts[name, "grown"] += 1
                counts[name, "found"] += bool(growth.exceeds_uncertainty and growth.change_ml > 0)
            told = (f"{each.amount}, {each.range}, {each.verdict}" for each in (change, growth))
            print(f"  {name}: {' | '.join(told)}", flush=True)
    print(f"| region | rescan called changed | growth of {GROWTH - 1:.0%} found | half-width |")
    for name, width in widths.items():
        rates = (counts[name, key] for key in ("false", "judged", "found", "grown"))
        print("| {} | {} of {} | {} of {} | {:.0f}% |".format(name, *rates, np.median(width)))
    print(
        "Of {} rescans, {} had a new enhancing lesion, {} a possibly new one, {} a single lesion "
        "called changed, and {} crossed a RANO threshold.".format(
            *(counts["any", key] for key in ("cases", "new", "possibly", "lesion", "rano"))
        )
    )
    print(f"Registration: at most {max(errors):.2f} mm off; similarity {min(similarities):.2f} up.")


def patients(arguments: argparse.Namespace) -> None:
    """Neighbours by name mostly come from one site and one scanner, so they are the hardest."""
    sources = sorted(cases_in(arguments.data, "train"), key=lambda each: each.name)
    pairs = list(pairwise(sources))
    found = []
    for pair in pairs[:: len(pairs) // _PAIRS]:
        found.append(register(*map(read_case, pair)).similarity)
        print(*(each.name for each in pair), f"{found[-1]:.2f}", flush=True)
    print(f"{sum(each < LEAST_SIMILARITY for each in found)} of {len(found)} pairs are refused.")


def landmarks(arguments: argparse.Namespace) -> None:
    folders = [arguments.data / "follow-up" / name for name in ("before", "after")]
    before, after = map(read_case, folders)
    # The landmarks are millimetres towards left, posterior and superior, as ITK counts them.
    earlier, later = (
        np.loadtxt(next(folder.glob("*.csv")), delimiter=",", skiprows=1)[:, 1:] * (-1, -1, 1)
        for folder in folders
    )
    voxels = (np.c_[earlier, np.ones(6)] @ np.linalg.inv(before.geometry.working.affine).T)[:, :3]
    moved, forward = rescan(before, 0, degrees=20)
    turned = moved.geometry.to_patient(voxels @ forward[:3, :3].T + forward[:3, 3])
    for title, case, points in (("as given", before, earlier), ("prior rescanned", moved, turned)):
        began = time.process_time()
        found = register(case, after)
        seconds = time.process_time() - began
        start = np.linalg.norm(points - later, axis=1)
        points = points @ found.transform[:3, :3].T + found.transform[:3, 3]
        end = np.linalg.norm(points - later, axis=1)
        print(
            f"{title}: from {start.mean():.1f} to {end.mean():.1f} mm, at most {end.max():.1f}; "
            f"similarity {found.similarity:.2f}; {seconds:.1f} CPU-seconds",
            flush=True,
        )


def main() -> None:
    parts = {each.__name__: each for each in (landmarks, changes, patients)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--samples", type=int, help="8, or 4 out of fold")
    parser.add_argument("--out-of-fold", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
