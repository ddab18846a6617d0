"""Whether the sequences show the same anatomy in the same place."""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from napari_pbnn.checks.coarse_case import STEP_MM, CoarseCase

Edges = NDArray[np.float32]

_REACH = 6  # coarse voxels
_MAX_SHIFT_MM = 3.5
_MAX_LONE_SHIFT_MM = 2.0  # No sequence of 68 sound cases is over 1.7 mm from all the others.
# Correlations of edges. Sound pairs mostly have 0.3 to 0.8, and unrelated brains up to 0.2.
_SOME_LIKENESS, _CLEAR_PEAK, _CLEAR_LIKENESS = 0.04, 0.15, 0.25
_FAR_BETTER = 1.7


def misaligned(coarse: CoarseCase) -> list[str]:
    """The sequences outside the largest group that lines up.

    A sequence belongs to a group if it lines up with any member, so one poor contrast between two
    of them does not count.
    """
    # T2 has the clearest edges, and T1 the next.
    names = sorted(coarse.images, key=("t2", "t1", "t1ce", "flair").index)
    edges = {name: _edges(coarse.images[name]) * coarse.core for name in names}
    columns = coarse.brain.sum(axis=(0, 1))
    midline = np.average(np.arange(columns.size), weights=columns)

    def lines_up(one: Edges, other: str) -> bool:
        return _same_anatomy(one, edges[other], midline) and not _shifted(one, edges[other])

    groups: list[list[str]] = []
    for name in names:
        joined = [group for group in groups if any(lines_up(edges[name], n) for n in group)]
        merged = [other for group in joined for other in group]
        groups = [*(group for group in groups if group not in joined), [*merged, name]]
    largest = max(groups, key=len)
    return [name for name in coarse.images if name not in largest] or _lone(edges)


def _lone(edges: dict[str, Edges]) -> list[str]:
    """The sequences that a small shift of the whole brain would fit better to every other one.

    Thick slices leave two sequences 3 mm from the other two in sound cases, so one match will do,
    and all four sequences are needed.
    """

    @cache
    def apart(one: str, other: str) -> bool:
        overlap = _overlap(edges[one], edges[other])
        shift_mm = np.linalg.norm(_peak(overlap)) * STEP_MM
        return bool(overlap.max() > _CLEAR_PEAK and shift_mm > _MAX_LONE_SHIFT_MM)

    return [
        name
        for name in edges
        if len(edges) > 3 and all(apart(*sorted((name, other))) for other in edges if other != name)
    ]


def _edges(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Edge strength about its local mean, which is alike whatever the contrast."""
    strength = np.sqrt(np.sqrt(sum(slope**2 for slope in np.gradient(image))))
    return np.asarray(strength - ndimage.uniform_filter(strength, 7))


def _same_anatomy(one: Edges, other: Edges, midline: float) -> bool:
    """Whether two images of edges are of one brain, and the same way round.

    Noise or movement lowers their correlation, so it is compared with that of a mirror image,
    which shares only what all brains have in common.
    """
    mirrored = np.roll(one[:, :, ::-1], round(2 * midline) - one.shape[2] + 1, axis=2)
    likeness, by_chance = (np.vdot(each, other) / _norm(one, other) for each in (one, mirrored))
    if likeness > _CLEAR_LIKENESS:
        return bool(_FAR_BETTER * likeness > by_chance)
    return bool(likeness > max(_SOME_LIKENESS, _FAR_BETTER * by_chance))


def _shifted(one: Edges, other: Edges) -> bool:
    """Whether a notable shift would make two images of edges fit clearly, and far better.

    Each eighth of the brain finds its own shift, so that rotations show. Three must be off, so
    that a tumour in one or two of them does not count.
    """
    count = 0
    for part in product(*((slice(size // 2), slice(size // 2, None)) for size in one.shape)):
        overlap = _overlap(one[part], other[part])
        # Across thick slices the peak is broad, and its place says little.
        if overlap.max() > max(_FAR_BETTER * overlap[_REACH, _REACH, _REACH], _CLEAR_PEAK):
            count += float(np.linalg.norm(_peak(overlap))) * STEP_MM > _MAX_SHIFT_MM
    return count >= 3


def _overlap(one: Edges, other: Edges) -> NDArray[np.float32]:
    """The correlation under every shift within reach. No shift is in the middle."""
    near = np.arange(-_REACH, _REACH + 1)
    shape = [fft.next_fast_len(size + _REACH, real=True) for size in one.shape]
    spectrum = fft.rfftn(one, shape) * fft.rfftn(other, shape).conj()
    return np.asarray(fft.irfftn(spectrum, shape)[np.ix_(near, near, near)] / _norm(one, other))


def _norm(one: Edges, other: Edges) -> float:
    return float(np.linalg.norm(one) * np.linalg.norm(other)) or 1.0


def _peak(overlap: NDArray[np.float32]) -> NDArray[np.float64]:
    """The best shift, which a parabola along each axis places between voxels."""
    peak = np.array(np.unravel_index(overlap.argmax(), overlap.shape))
    offset = peak.astype(float) - _REACH
    for axis, step in enumerate(np.eye(3, dtype=int)):
        if 0 < peak[axis] < 2 * _REACH:
            before, top, after = (overlap[tuple(peak + n * step)] for n in (-1, 0, 1))
            offset[axis] += 0.5 * (before - after) / ((before - 2 * top + after) or 1)
    return offset
