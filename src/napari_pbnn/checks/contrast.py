"""Whether each sequence looks like what it is said to be.

Three traits of each image and the correlation of each pair are set against their spread in
labelled gliomas, under every way of naming the images. None depends on scale or offset.
``benchmarks/input_checks.py --fit`` prints the table below, and measures the check.
"""

from collections.abc import Mapping
from itertools import combinations, permutations

import numpy as np

from napari_pbnn.checks.half_resolution import Sketch
from napari_pbnn.data.sequences import SEQUENCES

Traits = Mapping[tuple[str, str], float]

# (mean, standard deviation) in 36 training cases, each as it is and with 5 mm slices.
TYPICAL: dict[tuple[str, str], tuple[float, float]] = {
    ("t1", "skew"): (-0.13, 0.14),
    ("t1", "sulci"): (-0.15, 0.08),
    ("t1", "vessels"): (-0.13, 0.09),
    ("t1ce", "skew"): (-0.11, 0.14),
    ("t1ce", "sulci"): (0.05, 0.12),
    ("t1ce", "vessels"): (0.24, 0.12),
    ("t2", "skew"): (0.54, 0.13),
    ("t2", "sulci"): (0.29, 0.05),
    ("t2", "vessels"): (0.26, 0.05),
    ("flair", "skew"): (0.25, 0.28),
    ("flair", "sulci"): (-0.05, 0.08),
    ("flair", "vessels"): (0.03, 0.11),
    ("t1", "t1ce"): (0.4, 0.15),
    ("t1", "t2"): (-0.56, 0.17),
    ("t1", "flair"): (0.17, 0.17),
    ("t1ce", "t2"): (-0.46, 0.16),
    ("t1ce", "flair"): (0.07, 0.16),
    ("t2", "flair"): (-0.07, 0.18),
}

# How much less strained another naming must be before the given one is doubted.
MARGIN = 3.5
MARGIN_WITH_THREE = 10.0


def measure(sketch: Sketch) -> dict[tuple[str, str], float]:
    """Traits by (sequence, trait), and correlations of fine detail by (sequence, sequence)."""
    traits = {}
    details = {name: detail[sketch.core] for name, detail in sketch.details.items()}
    for name, image in sketch.images.items():
        low, middle, high = np.percentile(image[sketch.core], [5, 50, 95])
        traits[name, "skew"] = (high + low - 2 * middle) / ((high - low) or 1)
        # Fluid in the sulci is bright only on T2; the thinnest bright things are enhancing vessels.
        for trait, share in (("sulci", 1.0), ("vessels", 0.1)):
            low, middle, high = np.percentile(details[name], [share, 50, 100 - share])
            traits[name, trait] = (high + low - 2 * middle) / ((high - low) or 1)
    for one, other in combinations(details, 2):
        with np.errstate(invalid="ignore", divide="ignore"):
            traits[one, other] = np.nan_to_num(np.corrcoef(details[one], details[other])[0, 1])
    return {key: float(value) for key, value in traits.items()}


def best_naming(traits: Traits) -> tuple[dict[str, str], float]:
    """What each image most looks like, and by how much that beats the given names."""
    given = list(dict.fromkeys(name for name, _ in traits))

    def strain(naming: Mapping[str, str]) -> float:
        total = 0.0
        for (name, trait), value in traits.items():
            key = naming[name], naming.get(trait, trait)
            mean, spread = TYPICAL.get(key) or TYPICAL[key[1], key[0]]
            # Student's t with 4 degrees of freedom, so that one odd trait cannot decide.
            total += 2.5 * np.log1p(((value - mean) / spread) ** 2 / 4) + np.log(spread)
        return total

    namings = [dict(zip(given, p, strict=True)) for p in permutations(SEQUENCES, len(given))]
    best = min(namings, key=strain)
    return best, strain({name: name for name in given}) - strain(best)
