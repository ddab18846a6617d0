"""Making a scan's background exactly zero, however it was saved."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

_NOISE_WIDTHS = 5
_LEAST_FOREGROUND = 0.02
_BRIGHTEST_AIR = 0.2  # of the head's signal


def zero_background(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a 3-D image with NaN, infinities and its background at 0; the input is not changed.

    A constant background is subtracted, which undoes an offset or a z-score of the whole image.
    A noisy one is cut away round the head.
    """
    finite = np.isfinite(image)
    if not finite.all():
        image = np.where(finite, image, np.float32(0))
    edges = _box_edges(image)
    level = np.float32(np.median(edges))
    if np.mean(edges == level) > 0.5:
        return np.where(finite, image - level, np.float32(0)) if level else image
    noise = np.percentile(np.abs(edges - level), 68)
    head = ndimage.minimum_filter(np.abs(image - level) > _NOISE_WIDTHS * noise, 2)
    # In an image cropped to within the head, the edges are tissue and not air.
    if head.mean() < _LEAST_FOREGROUND or level > _BRIGHTEST_AIR * np.median(image[head]):
        return image
    head = ndimage.maximum_filter(head, 2, origin=-1)
    # What is dark but enclosed in every direction, such as fluid or bone, belongs to the head.
    enclosed = np.ones(image.shape, bool)
    for axis in range(3):
        enclosed &= np.logical_or.accumulate(head, axis)
        enclosed &= np.flip(np.logical_or.accumulate(np.flip(head, axis), axis), axis)
    return np.where(enclosed, image, np.float32(0))


def _box_edges(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """The voxels on the box's twelve edges, which a head misses even when tightly cropped."""
    ends = [0, -1]
    return np.concatenate(
        [np.moveaxis(image, axis, 2)[np.ix_(ends, ends)].ravel() for axis in range(3)]
    )
