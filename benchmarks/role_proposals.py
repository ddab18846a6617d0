"""Count how often the images' contrast proposes the right roles for nameless scans.

    python benchmarks/role_proposals.py COHORT...

Each case is judged by a table of contrasts that was made without it, as it is and as a raw head:
in a drawn skull, in 5 mm slices, with noise, and with each sequence moved by up to 3 mm an axis.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from input_checks import typical_traits
from input_harm import SCALP
from scipy import ndimage

from napari_pbnn.checks import contrast
from napari_pbnn.checks.coarse_case import STEP_MM, CoarseCase
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io.background import zero_background
from napari_pbnn.io.reader import find_cases, read_case
from napari_pbnn.io.role_proposal import brain_of, likeliest

AXES = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1 / STEP_MM]]) * STEP_MM


def as_raw(coarse: CoarseCase, rng: np.random.Generator) -> CoarseCase | None:
    """The brain that the proposal finds in a raw head made of this case."""
    depth = ndimage.distance_transform_edt(~np.pad(coarse.brain, 8)) * STEP_MM
    shell = np.select([depth == 0, depth <= 6, depth <= 12], [0, 0.1, 1])
    images = {}
    for name, image in coarse.images.items():
        signal = np.median(image[coarse.brain])
        head = np.pad(image, 8) + (shell * SCALP[name] * signal).astype(np.float32)
        slabs = ndimage.convolve1d(head, [0.3, 0.4, 0.3], axis=int(rng.integers(3)))
        noise = rng.standard_normal((2, *head.shape), np.float32) * 0.02 * signal
        affine = AXES.copy()
        affine[:3, 3] = rng.uniform(-3, 3, 3)
        scan = zero_background(np.hypot(slabs + noise[0], noise[1]))
        images[name] = scan, Grid(head.shape, affine)
    return brain_of(images)


def outcomes(traits: contrast.Traits) -> Iterator[tuple[str, str]]:
    """What is proposed for all four sequences, and for each three of them."""
    for absent in (None, *SEQUENCES):
        names = [name for name in SEQUENCES if name != absent]
        naming, close = likeliest(traits, dict.fromkeys(names, SEQUENCES)) if traits else ({}, True)
        right = naming == {name: name for name in names}
        outcome = "right" if right else "flagged" if close else "wrong"
        yield "three scans" if absent else "four scans", outcome


def report(traits: dict[str, tuple[contrast.Traits, contrast.Traits]]) -> None:
    """Print the counts, from each case's traits as it is and as a raw head."""
    counts: dict[str, Counter[str]] = {}
    for name, both in traits.items():
        africa = "SSA" in name
        # BraTS-Africa is judged by the other cases alone, as a new hospital would be.
        others = [
            own for n, (own, _) in traits.items() if n != name and not (africa and "SSA" in n)
        ]
        with patch.object(contrast, "_typical", partial(dict, typical_traits(others))):
            for form, measured in zip(("stripped", "raw"), both, strict=True):
                for scans, outcome in outcomes(measured):
                    row = f"{'BraTS-Africa' if africa else 'Others'}, {form}, {scans}"
                    counts.setdefault(row, Counter())[outcome] += 1
    print("| Cases | Right | Wrong, called close | Wrong, not called close |")
    for row, count in sorted(counts.items()):
        print(f"| {row} | {count['right']} | {count['flagged']} | {count['wrong']} |")


def measure(coarse: CoarseCase, seed: int) -> tuple[contrast.Traits, contrast.Traits]:
    """A case's traits as it is and as a raw head."""
    raw = as_raw(coarse, np.random.default_rng(seed))
    return contrast.measure(coarse), contrast.measure(raw) if raw else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, nargs="+")
    sources = sorted(find_cases(parser.parse_args().cohorts), key=lambda source: source.name)
    report({s.name: measure(CoarseCase.of(read_case(s)), n) for n, s in enumerate(sources)})


if __name__ == "__main__":
    main()
