"""Which parts of a slice the network sees, and which of them have settled."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.analysis.push_forward import WHOLE_BRAIN_DRAWS, Box

CHECKPOINTS = (WHOLE_BRAIN_DRAWS, 32)
_SETTLED_BELOW = {WHOLE_BRAIN_DRAWS: 0.01, 32: 0.03}
_BRAIN_MARGIN = 2
_CONTEXT = 4


def brain_box(brain: NDArray[np.bool_], stride: int) -> Box:
    """The block for a whole slice: its brain, centred in sides that are multiples of `stride`."""
    rows, columns = ndimage.find_objects(brain.view(np.uint8))[0]
    edges = []
    for extent in (rows, columns):
        length = extent.stop - extent.start
        side = -(-(length + 2 * _BRAIN_MARGIN) // stride) * stride
        start = extent.start - (side - length) // 2
        edges.append((start, start + side))
    (top, bottom), (left, right) = edges
    return Box(top, left, bottom, right)


def open_boxes(deviation, mean, sampled, draws, whole, stride):
    varying = sampled & (deviation > _SETTLED_BELOW[draws])
    found = ndimage.find_objects(ndimage.label(varying, np.ones((3, 3)))[0])
    boxes = [Box(r.start, c.start, r.stop, c.stop) for r, c in found]
    merged = True
    while merged:
        merged = False
        for a in range(len(boxes)):
            for b in range(a):
                both = boxes[a].union(boxes[b])
                cost = lambda x: with_context(x, whole, stride).area
                if cost(both) <= cost(boxes[a]) + cost(boxes[b]):
                    boxes[b] = both
                    del boxes[a]
                    merged = True
                    break
            if merged:
                break
    return boxes


def with_context(box: Box, whole: Box, stride: int) -> Box:
    top, left, bottom, right = box.within(whole)
    starts = ((edge - _CONTEXT) // stride * stride for edge in (top, left))
    ends = (-(-(edge + _CONTEXT) // stride) * stride for edge in (bottom, right))
    return Box(*starts, *ends).moved(whole.top, whole.left).overlap(whole)
