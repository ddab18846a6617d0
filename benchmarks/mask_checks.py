"""How often a turned mask is caught, and a sound or merely poor one refused.

Usage: python benchmarks/mask_checks.py FOLDER...
"""

import sys
from collections import Counter

import numpy as np
from scipy import ndimage

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.io.mask_checks import turned
from napari_pbnn.io.reader import find_cases, read_case

tried: Counter[str] = Counter()
refused: Counter[str] = Counter()
previous = None
for source in find_cases(sys.argv[1:]):
    case = read_case(source)
    tried["the truth"] += 1
    if (truth := case.truth) is None:
        refused["the truth"] += 1
        continue
    box, shrunk = nonzero_box(truth), np.zeros_like(truth)
    shrunk[box] = ndimage.binary_erosion(truth[box], iterations=3)
    masks = {
        "a truth flipped left to right": (truth[:, :, ::-1], case.without_truth()),
        "a truth flipped top to bottom": (truth[::-1], case.without_truth()),
        "a truth with rows and columns exchanged": (truth.transpose(0, 2, 1), case.without_truth()),
        "a prediction 3 mm too small, flipped left to right": (shrunk[:, :, ::-1], case),
        "a prediction 3 mm too small": (shrunk, case),
        "a prediction 15 mm out of place": (np.roll(truth, 15, 1), case),
    }
    if previous is not None:
        masks["another patient's tumour"] = (previous, case)
    for kind, (mask, scans) in masks.items():
        tried[kind] += 1
        refused[kind] += bool(turned(mask, scans))
    previous = truth
for kind, count in tried.items():
    print(f"{kind}: {refused[kind]} of {count} refused")
