"""Score an ensemble of folds on its own cases, each by the member that never saw it.

    python benchmarks/cross_validation.py MODEL DATA [--against OTHER] [--trust-header images]

Each member runs once, at its mean weights and with the card's mask rule. OTHER runs likewise, on
those of the cases that it did not learn from, for a paired comparison of the whole tumour.
"""

import argparse

import numpy as np

from napari_pbnn import ReadOptions, load_model, predict, read_case
from napari_pbnn.io.reader import find_cases
from napari_pbnn.metrics.overlap import lesion_scores


def summarise(title: str, rows: list[dict[str, float]]) -> None:
    print(f"{title}: {len(rows)} cases")
    for name in ("whole", "core", "enhancing", "false lesions", "missed lesions"):
        values = [row[name] for row in rows]
        spread = f"median {np.median(values):.3f}, least {min(values):.3f}"
        print(f"  {name}: mean {np.mean(values):.3f}, {spread}")
    if paired := [(row["whole"], row["other"]) for row in rows if "other" in row]:
        ours, theirs = np.transpose(paired)
        print(
            f"  on the {len(paired)} that OTHER did not learn from: {ours.mean():.3f} against "
            f"{theirs.mean():.3f}, better in {np.sum(ours > theirs)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--against")
    parser.add_argument("--trust-header")
    given = parser.parse_args()
    model, other = load_model(given.model), given.against and load_model(given.against)
    rows = {}
    for source in find_cases(given.data, ReadOptions(trust_header=given.trust_header)):
        fold = next(n for n, names in enumerate(model.card.unseen_by) if source.name in names)
        case = read_case(source)
        result = predict(case, model.member(fold), method="deterministic")
        lesions = lesion_scores(result.prediction, case.truth)
        row = {name: result.for_region(name).metrics.dice for name in result.regions}
        row |= {"false lesions": lesions.false, "missed lesions": lesions.missed, "fold": fold + 1}
        if other and case.name not in other.card.fitted_on:
            row["other"] = predict(case, other, method="deterministic").metrics.dice
        rows[case.name] = row
        print(case.name, {name: round(value, 3) for name, value in row.items()}, flush=True)
    summarise("BraTS", [row for name, row in rows.items() if "SSA" not in name])
    summarise("BraTS-Africa", [row for name, row in rows.items() if "SSA" in name])
    for fold in range(1, len(model.members) + 1):
        summarise(f"Fold {fold}", [row for row in rows.values() if row["fold"] == fold])


if __name__ == "__main__":
    main()
