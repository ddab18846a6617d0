"""Whether each sequence looks like what it is said to be.

Traits of each image, and of each pair of images, are set against their spread in sound cases,
under every way of naming the images. No trait depends on scale or offset. ``contrast.json`` holds
each trait's mean and standard deviation, and ``benchmarks/input_checks.py --fit`` writes it.
"""

import json
from collections.abc import Mapping
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.checks.coarse_case import CoarseCase
from napari_pbnn.data.sequences import SEQUENCES

Traits = dict[tuple[str, ...], float]  # by the trait's name, and then one or two sequences

TYPICAL_FILE = Path(__file__).with_name("contrast.json")
# By how much another naming must be likelier than the given one, in nats.
_MARGIN = 12.0
_MARGIN_WITH_THREE = 20.0


def measure(coarse: CoarseCase) -> Traits:
    """Measure the traits of every image, and of every ordered pair."""
    core, traits = coarse.core, Traits()
    share_of_brain = np.maximum(ndimage.uniform_filter(coarse.brain.astype(np.float32), 15), 0.05)
    plain, fine, unshaded = {}, {}, {}
    for name, image in coarse.images.items():
        plain[name] = image[core]
        fine[name] = (image - ndimage.uniform_filter(image, 5))[core]
        unshaded[name] = (image - ndimage.uniform_filter(image, 15) / share_of_brain)[core][::3]
        traits["skew", name] = _skew(plain[name], 5)
        # Fluid in the sulci is bright only on T2; the thinnest bright things are enhancing vessels.
        traits["sulci", name] = _skew(fine[name], 1)
        traits["vessels", name] = _skew(fine[name], 0.1)
    for one, other in permutations(plain, 2):
        traits["correlation", one, other] = _correlation(fine[one], fine[other])
        # What is brightest on FLAIR is bright on T2 too, and what is brightest on T1 is not.
        for trait, values in (("brightest", plain), ("locally brightest", unshaded)):
            brightest = values[one] >= np.percentile(values[one], 99)
            above = values[other][brightest] > np.median(values[other])
            traits[trait, one, other] = float(above.mean())
        # What T1 does not explain of T1ce is bright, and the other way round it is dark.
        first, second = (unshaded[name] / (unshaded[name].std() or 1) for name in (one, other))
        traits["excess", one, other] = _skew(first - _correlation(first, second) * second, 0.3)
    return traits


def likelier_naming(traits: Traits) -> dict[str, str]:
    """What each misnamed image looks like. It is empty unless that is clearly likelier."""
    given = list(dict.fromkeys(names[0] for _, *names in traits))

    def surprise(naming: Mapping[str, str]) -> float:
        total = 0.0
        for (trait, *names), value in traits.items():
            mean, spread = _typical()[" ".join([trait, *(naming[name] for name in names)])]
            # Student's t with 4 degrees of freedom, so that one odd trait cannot decide.
            total += 2.5 * np.log1p(((value - mean) / spread) ** 2 / 4) + np.log(spread)
        return total

    namings = [dict(zip(given, p, strict=True)) for p in permutations(SEQUENCES, len(given))]
    best = min(namings, key=surprise)
    margin = _MARGIN if len(given) == len(SEQUENCES) else _MARGIN_WITH_THREE
    if surprise({name: name for name in given}) - surprise(best) <= margin:
        return {}
    return {name: looks for name, looks in best.items() if name != looks}


@cache
def _typical() -> dict[str, list[float]]:
    return dict(json.loads(TYPICAL_FILE.read_bytes()))


def _skew(values: NDArray[np.float32], percent: float) -> float:
    """How much longer the bright tail is than the dark one, from -1 to 1."""
    low, middle, high = np.percentile(values, [percent, 50, 100 - percent])
    return float((high + low - 2 * middle) / ((high - low) or 1))


def _correlation(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    spread = one.std() * other.std()
    return float(np.mean((one - one.mean()) * other) / spread) if spread else 0.0
