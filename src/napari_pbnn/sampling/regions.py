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

SETTLED_BELOW = {WHOLE_BRAIN_DRAWS: 0.015, 32: 0.04}
"""By draw count, the deviation under which a voxel asks for no more draws."""

_BRAIN_MARGIN = 2
_CONTEXT_MARGINS = (8, 24, 48)
# How far a cut's statistics may lie from the whole slice's: in probability, or as a share of the
# deviation, whichever is more. 100 draws leave an error of a tenth of the deviation.
_CUT_TOLERANCE = 0.003
_CUT_SHARE = 0.06


def brain_box(brain: NDArray[np.bool_], stride: int) -> Box:
    """The block for a whole slice: its brain, centred in sides that are multiples of `stride`."""
    box = Box.around(brain).grown(_BRAIN_MARGIN)
    padded = box.within(box).coarser(stride).finer(stride)
    return padded.moved(
        (box.top + box.bottom - padded.bottom) // 2, (box.left + box.right - padded.right) // 2
    )


def first_regions(deviation: NDArray[np.float32], whole: Box, stride: int) -> list[Region]:
    """Boxes round all that varies after the whole-brain draws, joined where one costs less."""

    def cost(box: Box) -> int:
        return next(contexts(box, whole, stride)).area

    labels, _ = ndimage.label(deviation > SETTLED_BELOW[WHOLE_BRAIN_DRAWS], np.ones((3, 3)))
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
    return [Region(box) for box in boxes]


def narrowed(regions: Sequence[Region], deviation: NDArray[np.float32], draws: int) -> list[Region]:
    """Shrink each region to what still varies after `draws`, or close it."""
    kept = []
    for box, context in regions:
        if (varying := deviation[box.slices] > SETTLED_BELOW[draws]).any():
            kept.append(Region(Box.around(varying).moved(box.top, box.left), context))
    return kept


def contexts(box: Box, whole: Box, stride: int) -> Iterator[Box]:
    """Ever larger blocks round `box`, on the pooling grid of `whole`, which is the last."""
    last = None
    for margin in _CONTEXT_MARGINS:
        aligned = box.grown(margin).within(whole).coarser(stride).finer(stride)
        if (context := aligned.moved(whole.top, whole.left).overlap(whole)) not in (last, whole):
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
