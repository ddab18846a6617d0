"""How often a simulated resection is recognised: python benchmarks/surgery.py MODEL DATA

The true core of every fourth case, and a corridor 16 mm wide to the nearest surface, get the
brightness of that scan's own fluid. `cross_validation.py` counts the false alarms.
"""

import argparse
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_pbnn import Case, ReadOptions, load_model, read_case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.io.reader import find_cases
from napari_pbnn.runs.settings import Settings
from napari_pbnn.runs.treatment import treatment_warnings
from napari_pbnn.training.out_of_fold import fold_predictors, folds_of


def resected(case: Case) -> Case:
    core = case.truth_of("core") & case.brain
    centre = np.argwhere(core).mean(axis=0)
    outside = 2 * np.argwhere(~case.brain[::2, ::2, ::2])
    mouth = outside[np.linalg.norm(outside - centre, axis=1).argmin()]
    path = np.zeros_like(core)
    path[tuple(np.linspace(centre, mouth, 100).round().astype(int).T)] = True
    box = nonzero_box(path | core, margin=10)
    cavity = np.zeros_like(core)
    cavity[box] = ndimage.binary_closing(core[box], iterations=2)
    cavity[box] |= ndimage.distance_transform_edt(~path[box]) <= 8
    t1, t2, healthy = case.sequences["t1"], case.sequences["t2"], case.brain & ~case.truth
    fluid = healthy & (t2 > np.percentile(t2[healthy], 97)) & (t1 < np.median(t1[healthy]))
    sequences = {
        name: np.where(cavity & case.brain, np.median(image[fluid]), image)
        for name, image in case.sequences.items()
    }
    return replace(case, sequences=sequences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--trust-header")
    given = parser.parse_args()
    model, found = load_model(given.model), []
    sources = find_cases(given.data, ReadOptions(trust_header=given.trust_header))[::4]
    folds = folds_of(model.card, sources)
    with fold_predictors(model, Settings(method="ensemble"), "auto") as predictors:
        for source in sources:
            result = predictors[folds[source.name]](resected(read_case(source)))
            found.append(bool(treatment_warnings(result)))
            print(source.name, found[-1], flush=True)
    print(f"Recognised: {sum(found)} of {len(found)}")


if __name__ == "__main__":
    main()
