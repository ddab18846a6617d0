"""Whether the sequences show the same anatomy in the same place."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from napari_pbnn.checks.half_resolution import STEP_MM, Sketch

_REACH = 6  # voxels of the sketch
MAX_SHIFT_MM = 2.5
MIN_LIKENESS = 0.15


@dataclass(frozen=True)
class Fit:
    """How one sequence's edges lie on another's.

    Attributes
    ----------
    shift_mm
        The shift that fits best. Each eighth of the brain finds its own, so that rotations show,
        and the third largest is taken, so that a tumour in one or two of them does not.
    likeness
        The correlation of the edges as they lie; a mirrored or foreign scan has little.
    """

    shift_mm: float
    likeness: float

    @property
    def poor(self) -> bool:
        """Whether the two are misaligned."""
        return self.shift_mm > MAX_SHIFT_MM or self.likeness < MIN_LIKENESS


def edges_of(sketch: Sketch) -> dict[str, NDArray[np.float32]]:
    """Edge strength about its local mean, which is alike whatever the contrast."""
    edges = {}
    for name, image in sketch.images.items():
        strength = np.sqrt(np.sqrt(sum(slope**2 for slope in np.gradient(image))))
        edges[name] = (strength - ndimage.uniform_filter(strength, 7)) * sketch.core
    return edges


def fit(one: NDArray[np.float32], other: NDArray[np.float32]) -> Fit:
    """Compare two images of `edges_of`."""
    shifts = []
    near = np.arange(-_REACH, _REACH + 1)
    for part in product(*((slice(size // 2), slice(size // 2, None)) for size in one.shape)):
        shape = [fft.next_fast_len(size + _REACH, real=True) for size in one[part].shape]
        spectrum = fft.rfftn(one[part], shape) * fft.rfftn(other[part], shape).conj()
        overlap = fft.irfftn(spectrum, shape)[np.ix_(near, near, near)]
        shifts.append(_peak_distance(overlap) if overlap.any() else 0.0)
    norm = float(np.linalg.norm(one) * np.linalg.norm(other)) or 1.0
    return Fit(sorted(shifts)[-3] * STEP_MM, float(np.vdot(one, other)) / norm)


def _peak_distance(overlap: NDArray[np.float32]) -> float:
    """From the middle to the peak, which a parabola along each axis places between voxels."""
    peak = np.array(np.unravel_index(overlap.argmax(), overlap.shape))
    offset = peak.astype(float) - _REACH
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if 0 < peak[axis] < 2 * _REACH:
            before, top, after = (overlap[tuple(peak + n * step)] for n in (-1, 0, 1))
            offset[axis] += 0.5 * (before - after) / ((before - 2 * top + after) or 1)
    return float(np.linalg.norm(offset))
