"""Which parts of a slice the network sees, and which of them have settled.

These rules look at a slice's own statistics at fixed draw counts and at nothing else, so neither
the view nor the number of samples asked for can change them. A change here needs a new
`SAMPLER_VERSION`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.analysis.boxes import Box, Region
from napari_pbnn.analysis.push_forward import WHOLE_BRAIN_DRAWS, Moments

SETTLED_BELOW = {WHOLE_BRAIN_DRAWS: 0.004, 16: 0.01, 32: 0.025}
"""By draw count, the deviation under which a voxel asks for no more draws.

The first are low because a voxel that flips in one draw of fifty looks almost still in eight.
"""

_BRAIN_MARGIN = 2
_CONTEXT_MARGINS = (8, 24, 48)
_NARROWED_MARGIN = 16
# A small, doubtful lesion has every voxel near its cut's edge, and is judged by its surroundings.
_LESION_AREA = 1000
_LESION_DEVIATION = 0.05
_LESION_MARGIN = 32
# How far a cut's statistics may lie from the whole slice's: in probability, or as a share of the
# deviation, whichever is more. 100 draws leave errors of about that size.
_CUT_TOLERANCE = 0.006
_CUT_SHARE = 0.12


def brain_box(brain: NDArray[np.bool_], stride: int) -> Box:
    """The block for a whole slice: its brain, centred in sides that are multiples of `stride`."""
    box = Box.around(brain).grown(_BRAIN_MARGIN)
    padded = box.within(box).coarser(stride).finer(stride)
    return padded.moved(
        (box.top + box.bottom - padded.bottom) // 2, (box.left + box.right - padded.right) // 2
    )


def first_regions(deviation: NDArray[np.float32], whole: Box, stride: int) -> list[Region]:
    """The regions that vary after the whole-brain draws. Their contexts are yet to be found."""
    varying = deviation > SETTLED_BELOW[WHOLE_BRAIN_DRAWS]
    return [Region(box) for box in _boxes(varying, _CONTEXT_MARGINS[0], whole, stride)]


def narrowed(
    regions: Sequence[Region], deviation: NDArray[np.float32], draws: int, whole: Box, stride: int
) -> list[Region]:
    """Shrink, split or close each region, to what still varies after `draws`."""
    kept = []
    for box, context in regions:
        assert context is not None
        varying = np.zeros(deviation.shape, bool)
        varying[box.slices] = deviation[box.slices] > SETTLED_BELOW[draws]
        for part in _boxes(varying, _NARROWED_MARGIN, context, stride):
            lesion = part.area < _LESION_AREA and deviation[part.slices].max() > _LESION_DEVIATION
            margin, outer = (_LESION_MARGIN, whole) if lesion else (_NARROWED_MARGIN, context)
            kept.append(Region(part, _padded(part, margin, outer, stride)))
    return kept


def _boxes(varying: NDArray[np.bool_], margin: int, outer: Box, stride: int) -> list[Box]:
    """Boxes round every varying pixel, joined wherever one costs less than two."""

    def cost(box: Box) -> int:
        return box.area + _padded(box, margin, outer, stride).area

    labels, _ = ndimage.label(varying, np.ones((3, 3)))
    waiting = [Box(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(labels)]
    boxes: list[Box] = []
    while waiting:
        box = waiting.pop()
        near = next((b for b in boxes if cost(box.union(b)) <= cost(box) + cost(b)), None)
        if near is None:
            boxes.append(box)
        else:
            boxes.remove(near)
            waiting.append(box.union(near))
    return boxes


def _padded(box: Box, margin: int, outer: Box, stride: int) -> Box:
    """`box` with at least `margin` round it, as far as `outer` goes, on that one's pooling grid."""
    aligned = box.grown(margin).within(outer).coarser(stride).finer(stride)
    return aligned.moved(outer.top, outer.left).overlap(outer)


def contexts(box: Box, whole: Box, stride: int) -> Iterator[Box]:
    """Ever larger blocks round `box`, of which `whole` is the last."""
    last = None
    for margin in _CONTEXT_MARGINS:
        if (context := _padded(box, margin, whole, stride)) not in (last, whole):
            yield (last := context)
    yield whole


def reproduces(cut: Moments, mean: NDArray[np.float32], deviation: NDArray[np.float32]) -> bool:
    """Whether the whole-brain draws, run again in a cut, gave what they gave in the whole slice."""
    mean, deviation = mean[cut.box.slices], deviation[cut.box.slices]
    varying = deviation > SETTLED_BELOW[WHOLE_BRAIN_DRAWS]

    def size(values: NDArray[np.float32]) -> float:
        return float(np.sqrt(np.mean(values[varying] ** 2)))

    cut_deviation = np.sqrt(cut.squares / (WHOLE_BRAIN_DRAWS - 1))
    error = max(size(cut.mean - mean), size(cut_deviation - deviation))
    return error <= max(_CUT_TOLERANCE, _CUT_SHARE * size(deviation))
