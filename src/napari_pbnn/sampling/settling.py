"""Which parts of a slice the network sees, and which of them have settled.

These rules look at a slice's own statistics at fixed draw counts and at nothing else, so neither
the view nor the number of samples asked for can change them. A change here needs a new
`SAMPLER_VERSION`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.uncertainty.boxes import Box
from napari_pbnn.uncertainty.push_forward import WHOLE_BRAIN_DRAWS

SETTLED_BELOW = {WHOLE_BRAIN_DRAWS: 0.004, 16: 0.01, 32: 0.025, 64: 0.1}
"""By draw count, the deviation under which a voxel asks for no more draws.

The first are low because a voxel that flips in one draw of fifty looks almost still in eight.
"""

_BRAIN_MARGIN = 2
# What the decoder computes beyond a box, and its fixed cost a box, as a margin in pixels.
_DECODER_MARGIN = 14
# The encoder's share of a pass. It always sees the whole slice: holding the features round a box
# fixed instead biases a small lesion by more than the sampling error.
_ENCODER_SHARE = 0.4


def brain_box(brain: NDArray[np.bool_], stride: int) -> Box:
    """The block for a whole slice: its brain, centred in sides that are multiples of `stride`."""
    box = Box.around(brain).grown(_BRAIN_MARGIN)
    padded = box.within(box).coarser(stride).finer(stride)
    return padded.moved(
        (box.top + box.bottom - padded.bottom) // 2, (box.left + box.right - padded.right) // 2
    )


def still_varying(deviation: NDArray[np.float32], draws: int) -> list[Box]:
    """Boxes round every pixel that has not settled, joined wherever one costs less than two.

    `deviation` is zero wherever pixels have settled before.
    """
    labels, _ = ndimage.label(deviation > SETTLED_BELOW[draws], np.ones((3, 3)))
    waiting = [Box(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(labels)]
    boxes: list[Box] = []
    while waiting:
        box = waiting.pop()
        near = next((b for b in boxes if _area(box.union(b)) <= _area(box) + _area(b)), None)
        if near is None:
            boxes.append(box)
        else:
            boxes.remove(near)
            waiting.append(box.union(near))
    return boxes


def cost(boxes: Sequence[Box], whole: Box) -> float:
    """Of one draw in `boxes`, where a draw of the whole slice costs its area."""
    decoded = min(sum(map(_area, boxes)), whole.area)
    return _ENCODER_SHARE * whole.area + (1 - _ENCODER_SHARE) * decoded


def _area(box: Box) -> int:
    return box.grown(_DECODER_MARGIN).area
