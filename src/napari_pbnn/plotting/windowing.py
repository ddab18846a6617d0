"""The grey scale of a scan, and the subtraction of T1 from T1ce."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import SEQUENCE_LABELS, Case
from napari_pbnn.data.grid import nonzero_box

SUBTRACTION = "subtraction"
IMAGE_LABELS = {**SEQUENCE_LABELS, SUBTRACTION: "T1ce minus T1"}
"""Whatever can be shown in grey."""

_SAMPLED, _FEWEST = 100_000, 500  # voxels


def first_window(image: NDArray, brain: NDArray[np.bool_]) -> tuple[float, float]:
    """Choose black and white levels that show brain as mid-grey and leave room for tumour.

    They follow the brain's own intensities, so an offset or a scale of the scan changes nothing.
    """
    box = tuple(slice(each.start, each.stop, 3) for each in nonzero_box(brain))
    # A stripped brain fades to zero at its rim, which would otherwise take much of the scale.
    inner = ndimage.binary_erosion(brain[box], iterations=2)
    values = image[box][inner] if inner.sum() >= _FEWEST else image[brain if brain.any() else ...]
    values = values[values != 0] if values.any() else values  # Zero is outside the field of view.
    darkest, low, middle, high = np.percentile(values, (0.5, 16, 50, 99.9))
    black = max(darkest - 0.15 * (middle - darkest), middle - 4.5 * (middle - low))
    # Enhancing vessels would otherwise set the white level, and leave the brain dark.
    white = black + np.clip(1.06 * (high - black), 2 * (middle - black), 4.5 * (middle - black))
    white = white if white > black else high
    return float(black), float(white if white > black else black + 1)


def subtraction(case: Case) -> tuple[NDArray[np.float32], tuple[float, float]] | None:
    """T1ce minus T1 with its first window, or None if the case lacks either.

    A scanner scales each series as it likes, so T1 is first matched to T1ce by the median and the
    quartiles of the brain. Tissue that does not enhance is then near zero, in the units of T1ce.
    Where either scan has no signal the image is black.
    """
    if not {"t1", "t1ce"} <= case.sequences.keys():
        return None
    box = nonzero_box(case.brain)
    before, after = (case.sequences[name][box] for name in ("t1", "t1ce"))
    if not (both := case.brain[box] & (before != 0) & (after != 0)).any():
        return None
    pairs = np.stack([each[both][:: 1 + both.sum() // _SAMPLED] for each in (before, after)])
    low, middle, high = np.percentile(pairs, (25, 50, 75), axis=1).astype(np.float32)
    scale = (high - low)[1] / ((high - low)[0] or 1)
    differences = pairs[1] - middle[1] - scale * (pairs[0] - middle[0])
    noise = 1.48 * float(np.median(np.abs(differences))) or 1e-3 * float(np.ptp(pairs[1])) or 1.0
    black, white = -2 * noise, max(float(np.percentile(differences, 99.7)), 10 * noise)
    image = np.full(case.brain.shape, 4 * black, np.float32)
    np.copyto(image[box], after - middle[1] - scale * (before - middle[0]), where=both)
    return image, (black, white)


def readable(value: float) -> str:
    """An intensity without an exponent: whole from 100 up, and else to three digits."""
    if abs(value) >= 100:
        return f"{value:.0f}"
    return np.format_float_positional(value + 0.0, 3, fractional=False, trim="-")
