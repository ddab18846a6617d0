"""Score an ensemble of folds on its own cases, each by the members that never saw it.

    python benchmarks/cross_validation.py MODEL DATA [--against OTHER] [--trust-header images]

The samples are those of `calibrate`, and come from the store. OTHER runs at its mean weights, on
those of the cases that it did not learn from, for a paired comparison of the whole tumour.
"""

import argparse

import numpy as np
from scipy import ndimage

from napari_pbnn import ReadOptions, load_model, predict
from napari_pbnn.checks.input_warnings import LEAST_LESION_ML
from napari_pbnn.data.grid import TOUCHING
from napari_pbnn.io.reader import find_cases
from napari_pbnn.metrics.overlap import lesion_scores
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings
from napari_pbnn.runs.treatment import treatment_warnings
from napari_pbnn.training.out_of_fold import out_of_fold


def lost_to_the_rule(result: Result) -> int:
    """True lesions of 1 mL or more that the network touched, but only with what is left out."""
    pieces = ndimage.label(result.truth, TOUCHING)[0]
    large = np.bincount(pieces.ravel()) * result.case.geometry.voxel_ml >= LEAST_LESION_ML
    lost = set(np.unique(pieces[result.left_out])) - {0, *np.unique(pieces[result.prediction])}
    return int(large[list(lost)].sum())


def summarise(title: str, rows: list[dict[str, float]]) -> None:
    print(f"{title}: {len(rows)} cases")
    for name in (name for name in rows[0] if name not in ("fold", "other")):
        values = [row[name] for row in rows]
        spread = f"median {np.median(values):.3f}, least {min(values):.3f}"
        print(f"  {name}: mean {np.mean(values):.3f}, {spread}")
    if paired := [(row["whole"], row["other"]) for row in rows if "other" in row]:
        ours, theirs = np.transpose(paired)
        print(
            f"  on the {len(paired)} that OTHER did not learn from: {ours.mean():.3f} against "
            f"{theirs.mean():.3f}, better in {np.sum(ours > theirs)}; the difference has a "
            f"standard error of {np.std(ours - theirs) / len(paired) ** 0.5:.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--against")
    parser.add_argument("--trust-header")
    parser.add_argument("--samples", type=int, default=4)
    given = parser.parse_args()
    model, other = load_model(given.model), given.against and load_model(given.against)
    sources, rows = find_cases(given.data, ReadOptions(trust_header=given.trust_header)), {}
    for fold, result in out_of_fold(model, sources, Settings(samples=given.samples)):
        case, lesions = result.case, lesion_scores(result.prediction, result.truth)
        row = {name: result.for_region(name).metrics.dice for name in result.regions}
        row |= {"false lesions": lesions.false, "missed lesions": lesions.missed, "fold": fold + 1}
        row["lesions lost to the rule"] = lost_to_the_rule(result)
        row["taken for operated"] = len(treatment_warnings(result))
        if other and case.name not in other.card.fitted_on:
            row["other"] = predict(case, other, method="deterministic").metrics.dice
        rows[case.name] = row
        print(case.name, *(f"{value:.3g}" for value in row.values()), flush=True)
    summarise("All", list(rows.values()))
    summarise("BraTS", [row for name, row in rows.items() if "SSA" not in name])
    summarise("BraTS-Africa", [row for name, row in rows.items() if "SSA" in name])


if __name__ == "__main__":
    main()
