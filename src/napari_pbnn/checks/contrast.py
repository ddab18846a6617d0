"""Whether each sequence looks like what it is said to be.

Traits of each image, and of each pair of images, are set against their spread in sound cases,
under every way of naming the images. No trait depends on scale or offset. ``contrast.json`` holds
each trait's mean and standard deviation, and ``benchmarks/input_checks.py --fit`` writes it.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import permutations, product
from math import log, log1p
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
    least, best = namings(traits, dict.fromkeys(given, SEQUENCES))[0]
    margin = _MARGIN if len(given) == len(SEQUENCES) else _MARGIN_WITH_THREE
    if _surprise(traits, {name: name for name in given}) - least <= margin:
        return {}
    return {name: best[name] for name in given if name != best[name]}


def namings(
    traits: Traits, allowed: Mapping[str, Collection[str]]
) -> list[tuple[float, dict[str, str]]]:
    """The fullest ways to give images the sequences that they are `allowed`, likeliest first.

    Each comes with its surprise in nats.
    """
    choices = [[None, *(name for name in allowed if role in allowed[name])] for role in SEQUENCES]
    found = [
        naming
        for names in product(*choices)
        for naming in [{n: role for n, role in zip(names, SEQUENCES, strict=True) if n}]
        if len(naming) == len(SEQUENCES) - names.count(None)
    ]
    most = max(map(len, found))
    scored = [(_surprise(traits, naming), naming) for naming in found if len(naming) == most]
    return sorted(scored, key=lambda pair: pair[0])


def misfit(traits: Traits, naming: Mapping[str, str], name: str) -> float:
    """How far an image's traits lie from its sequence's: their mean, in standard deviations."""
    own = [abs(z) for key, z, _ in _scores(traits, naming) if name in key[1:]]
    return float(np.mean(own))


def _surprise(traits: Traits, naming: Mapping[str, str]) -> float:
    # Student's t with 4 degrees of freedom, so that one odd trait cannot decide.
    return sum(2.5 * log1p(z * z / 4) + log(spread) for _, z, spread in _scores(traits, naming))


def _scores(
    traits: Traits, naming: Mapping[str, str]
) -> Iterator[tuple[tuple[str, ...], float, float]]:
    """Each trait of the named images, with its z-score and the spread behind that."""
    for key, value in traits.items():
        if key[1] in naming and key[-1] in naming:
            mean, spread = _typical()[" ".join([key[0], *(naming[name] for name in key[1:])])]
            yield key, (value - mean) / spread, spread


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
