"""What share of the wrong volume the top five findings hold, against regions placed at random.

    napari-pbnn predict TEST --out results
    python benchmarks/findings.py results

Each random region has as many voxels as one finding, and is grown from a random voxel of the
predicted boundary; like findings, the five share no voxel. A "ball" takes the nearest voxels of the
brain. A "band" takes only those within 2 mm of the boundary, where most errors lie anyway, and so
is the harder one to beat.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.runs.folder import is_result, open_result
from napari_pbnn.uncertainty.findings import TOP, find, uncalibrated_risk

BAND_MM = 2
REACH_MM = 20


def held_at_random(
    sizes: list[int],
    allowed: np.ndarray,
    boundary: np.ndarray,
    wrong: np.ndarray,
    random: np.random.Generator,
    repeats: int,
) -> float:
    """The mean count of wrong voxels in random regions of `allowed` voxels."""
    points, errors = np.argwhere(allowed).astype(np.float32), wrong[allowed]
    squares, edge, held = (points**2).sum(axis=1), boundary[allowed], []
    for _ in range(repeats):
        taken = np.zeros(len(points), bool)
        for size in sizes:
            seeds = np.flatnonzero(edge & ~taken)
            seed = points[random.choice(seeds if seeds.size else np.flatnonzero(edge))]
            distance = np.where(taken, np.inf, squares - 2 * points @ seed)
            taken[np.argpartition(distance, min(size, len(points) - 1))[:size]] = True
        held.append(errors[taken].sum())
    return float(np.mean(held))


def measure(folder: Path, repeats: int, *, calibrated: bool) -> dict[str, float] | None:
    result = open_result(folder)
    case, prediction = result.case, result.prediction
    if case.truth is None or not prediction.any():
        return None
    doubt = result.assessment().error_risk if calibrated else None
    if doubt is None:
        doubt = uncalibrated_risk(result.probability, prediction)
    findings, wrong = find(case, prediction, doubt)[:TOP], prediction != case.truth
    total, sizes = wrong.sum(), [len(finding.voxels) for finding in findings]
    held = sum(wrong.flat[finding.voxels].sum() for finding in findings)

    box = nonzero_box(prediction, margin=REACH_MM)
    inside, brain = prediction[box], case.brain[box]
    away = ndimage.distance_transform_edt(inside) + ndimage.distance_transform_edt(~inside)
    boundary, random = inside & (away == 1), np.random.default_rng(0)
    baselines = {
        name: held_at_random(sizes, brain & (away <= mm), boundary, wrong[box], random, repeats)
        / total
        for name, mm in (("ball", REACH_MM), ("band", BAND_MM))
    }
    return {
        "tumour mL": result.volume_ml,
        "wrong mL": total / 1000,
        "top five mL": sum(sizes) / 1000,
        "findings": held / total,
        **baselines,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("results", type=Path, help="a folder of saved results, with truth")
    parser.add_argument("--repeats", type=int, default=50, help="random placements a case")
    parser.add_argument("--uncalibrated", action="store_true", help="do without the error risk")
    asked = parser.parse_args()
    rows = {}
    for folder in filter(is_result, sorted(asked.results.iterdir())):
        if row := measure(folder, asked.repeats, calibrated=not asked.uncalibrated):
            rows[folder.name] = row
            print(folder.name, *(f"{name} {value:.3f}" for name, value in row.items()), sep="; ")
    columns = {
        name: np.array([row[name] for row in rows.values()]) for name in next(iter(rows.values()))
    }
    print("mean", *(f"{name} {values.mean():.3f}" for name, values in columns.items()), sep="; ")
    for name in ("ball", "band"):
        ahead = int((columns["findings"] > columns[name]).sum())
        print(f"The findings hold more than the {name} in {ahead} of {len(rows)} cases.")


if __name__ == "__main__":
    main()
