"""What share of the wrong volume the top five findings hold, against regions placed at random.

    python benchmarks/findings.py default DATA/train DATA/calibration

It takes the whole tumour of the cases that `clicks.py` scores. Each random region has as many
voxels as one finding, and is grown from a random voxel of the predicted boundary; like findings,
the five share no voxel. A "ball" takes the nearest voxels of the brain. A "band" takes only those
within 2 mm of the boundary, where most errors lie anyway, and so is the harder one to beat.
"""

import argparse
from collections.abc import Iterable

import numpy as np
from clicking import cases

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.runs.refining import findings_of
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.click_features import squared_depth
from napari_pbnn.uncertainty.findings import TOP, Finding

BAND_MM, BALL_MM = 2, 10
REPEATS = 8


def held_at_random(
    sizes: list[int],
    allowed: np.ndarray,
    boundary: np.ndarray,
    wrong: np.ndarray,
    random: np.random.Generator,
) -> float:
    """The mean count of wrong voxels in random regions of `allowed` voxels."""
    points, errors = np.argwhere(allowed).astype(np.float32), wrong[allowed]
    squares, edge, held = (points**2).sum(axis=1), boundary[allowed], []
    for _ in range(REPEATS):
        taken = np.zeros(len(points), bool)
        for size in sizes:
            seeds = np.flatnonzero(edge & ~taken)
            seed = points[random.choice(seeds if seeds.size else np.flatnonzero(edge))]
            distance = np.where(taken, np.inf, squares - 2 * points @ seed)
            taken[np.argpartition(distance, min(size, len(points) - 1))[:size]] = True
        held.append(errors[taken].sum())
    return float(np.mean(held))


def measure(result: Result, findings: list[Finding]) -> dict[str, float]:
    """Shares of the wrong volume, and what a reader gains who takes only the findings that help."""
    prediction, truth = result.prediction, result.truth
    wrong, sizes = prediction != truth, np.array([len(each.voxels) for each in findings], int)
    total, held = wrong.sum(), np.array([wrong.flat[each.voxels].sum() for each in findings])
    box = nonzero_box(prediction, margin=BALL_MM + 1)
    inside, brain = prediction[box], result.case.brain[box]
    away = squared_depth(inside, BALL_MM + 1) + squared_depth(~inside, BALL_MM + 1)
    boundary, random = inside & (away == 1), np.random.default_rng(0)
    baselines = {
        name: held_at_random(sizes, brain & (away <= mm**2), boundary, wrong[box], random) / total
        for name, mm in (("ball", BALL_MM), ("band", BAND_MM))
    }
    return {
        "wrong mL": total / 1000,
        "top five mL": sizes.sum() / 1000,
        "findings": held.sum() / total,
        **baselines,
        "findings that help": np.count_nonzero(2 * held > sizes),
        "removed by those": np.maximum(2 * held - sizes, 0).sum() / total,
    }


def report(results: Iterable[Result]) -> None:
    rows = [measure(result, findings_of(result)[1][:TOP]) for result in results if result.volume_ml]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    print("mean", *(f"{name} {values.mean():.3f}" for name, values in columns.items()), sep="; ")
    for name in ("ball", "band"):
        ahead = int((columns["findings"] > columns[name]).sum())
        print(f"The findings hold more than the {name} in {ahead} of {len(rows)} cases.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    cases.add_arguments(parser)
    report(cases.results(parser.parse_args()))
