"""Making the background of scans exactly zero, since every other voxel counts as brain.

`zero_background` takes an offset or the air's noise from one scan. `clear_halo` then takes what
interpolation or faint noise has left round a stripped brain, judging by all sequences together.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import fill_slices
from napari_pbnn.data.grid import nonzero_box

Image = NDArray[np.float32]

_NOISE_WIDTHS = 5
_LEAST_FOREGROUND = 0.02  # of the image's voxels
_LEAST_HEAD = 0.12
_LEAST_AIR = 0.25
# The following are shares of a scan's typical signal.
_BRIGHTEST_AIR = 0.2
_FAINT_NOISE = 0.025
_FAINT = 0.1
_DIMMEST_TISSUE = 0.15
_BRIGHTEST_HALO = 0.4

# The following are shares of the brain's voxels. Loose masks hold up to 0.022 that is faint in
# every sequence, but hardly any of that is negative or thin, as ripple is.
_LEAST_HALO = 0.05
_LEAST_RIPPLE = 0.01
_LEAST_GAP = 0.03
_HALO_PEAK = 16  # times the halo's median


def zero_background(image: Image) -> Image:
    """Return a 3-D image with NaN, infinities and its background at 0; the input is not changed.

    A constant background is subtracted, which undoes an offset or a z-score of the whole image.
    A noisy one is cut away round the head.
    """
    finite = np.isfinite(image)
    if not finite.all():
        image = np.where(finite, image, np.float32(0))
    edges = _box_edges(image)
    level = np.float32(np.median(edges))
    if np.mean(edges == level) > 0.5 and (air := _air_within(image, level)) is not None:
        edges, padding, level = air, image == level, np.float32(np.median(air))
        image = np.where(padding & finite, level, image)
    if np.mean(edges == level) > 0.5:
        return np.where(finite, image - level, np.float32(0)) if level else image
    noise = np.percentile(np.abs(edges - level), 68)
    head = ndimage.minimum_filter(np.abs(image - level) > _NOISE_WIDTHS * noise, 2)
    if head.mean() < _LEAST_FOREGROUND:
        return image
    # A lesion in tissue can look like a head in air, but it is smaller.
    faint = _FAINT if head.mean() > _LEAST_HEAD else _FAINT_NOISE
    if abs(level) > 2 * _NOISE_WIDTHS * noise and noise < faint * _signal(image - level):
        image = np.where(finite, image - level, np.float32(0))  # The noise lies on an offset.
    elif level > _BRIGHTEST_AIR * np.median(image[head]):
        return image  # The image is cropped to within the head, so its edges are tissue.
    head = ndimage.maximum_filter(head, 2, origin=-1)
    # What is dark but enclosed in every direction, such as fluid or bone, belongs to the head.
    enclosed = np.ones(image.shape, bool)
    for axis in range(3):
        enclosed &= np.logical_or.accumulate(head, axis)
        enclosed &= np.flip(np.logical_or.accumulate(np.flip(head, axis), axis), axis)
    return np.where(enclosed, image, np.float32(0))


def _air_within(image: Image, padding: np.float32) -> Image | None:
    """Samples of the air, if a constant frame or corners surround it and not the head itself.

    Scanners pad the field of view when they correct distortion. On a Philips scanner the padding
    can lie far below the air, since the rescale intercept applies to both.
    """
    lines = image[:, ::3, ::3]
    inside = lines != padding
    if inside.mean() < 0.5:
        return None
    # The outermost voxels may be blended with the padding.
    air = lines[inside & (np.cumsum(inside, axis=0) == 3)]
    if not air.size:
        return None
    level = np.median(air)
    noise, away = np.percentile(np.abs(air - level), 68), np.abs(lines[inside] - level)
    signal = np.percentile(away, 90)
    if abs(level - padding) < _FAINT * signal:  # `clear_halo` takes such faint air.
        return None
    has_head = signal > 2 * _NOISE_WIDTHS * noise
    return air if has_head and np.mean(away <= 3 * noise) > _LEAST_AIR else None


def clear_halo(images: Mapping[str, Image]) -> dict[str, Image]:
    """Zero the ripple or faint noise round the brain, in sequences that share one grid.

    Spline and sinc interpolation ring at the brain's edge, and so spread small values far beyond
    it. No single sequence shows where the brain ends, since fluid is as dark as that ripple on T1
    and FLAIR. But nothing in a brain is dark in every sequence. A sequence without a halo is
    returned as it is.
    """
    box = nonzero_box(np.logical_or.reduce([image != 0 for image in images.values()]))
    strength: dict[str, Image] = {
        name: np.divide(np.abs(image[box]), _signal(image), dtype=np.float32)
        for name, image in images.items()
        if image.any()
    }
    if not strength:
        return dict(images)
    body = fill_slices(np.logical_or.reduce([each > _FAINT for each in strength.values()]))
    haloed = [name for name in strength if _has_halo(images[name][box], body)]
    if not haloed:
        return dict(images)
    brain = _outline(strength, haloed)
    cleared = dict(images)
    for name in haloed:
        cleared[name] = np.zeros_like(images[name])
        cleared[name][box] = np.where(brain & ~_gap(strength[name], brain), images[name][box], 0)
    return cleared


def _has_halo(image: Image, body: NDArray[np.bool_]) -> bool:
    """Whether a sequence has more outside the body of the brain than a loose mask explains."""
    size, halo = np.count_nonzero(body), (image != 0) & ~body
    share = np.count_nonzero(halo) / size
    if not _LEAST_RIPPLE < share < _LEAST_HALO:
        return bool(share >= _LEAST_HALO)
    # Ripple alternates in sign. If its negative half was clipped, thin shells are left.
    return bool(np.count_nonzero(halo & ~_thick(image > 0)) > _LEAST_RIPPLE * size)


def _thick(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A mask without its parts that are one voxel thin."""
    return ndimage.maximum_filter(ndimage.minimum_filter(mask, 2), 2, origin=-1)


def _outline(strength: Mapping[str, Image], haloed: list[str]) -> NDArray[np.bool_]:
    """The brain, from each sequence's magnitude in units of its typical signal."""
    mean = np.mean(list(strength.values()), axis=0)
    solid = fill_slices(_thick(mean > _BRIGHTEST_HALO))
    near, around = (ndimage.binary_dilation(solid, iterations=steps) for steps in (1, 3))
    # The voxel next to the edge holds several times the ripple beyond it. Mere noise allows a far
    # lower cut, which keeps the brain's dim edge.
    beyond = mean[around & ~near]
    cut = min(_HALO_PEAK * np.median(beyond[beyond > 0]), _BRIGHTEST_HALO) if beyond.any() else 0
    clean = sum(each > 0 for name, each in strength.items() if name not in haloed)
    dim_tissue = _thick(mean > _DIMMEST_TISSUE) & ~around  # such as the scalp of a whole head
    return fill_slices(solid | (around & (mean > cut)) | dim_tissue | (clean >= 2))


def _gap(strength: Image, brain: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The part of the brain that lies beyond one sequence's field of view."""
    dark = brain & (strength < _FAINT_NOISE)
    least = _LEAST_GAP * np.count_nonzero(brain)
    if np.count_nonzero(dark) > least:
        pieces, _ = ndimage.label(ndimage.binary_opening(dark, iterations=2))
        large = np.bincount(pieces.ravel()) > least
        return large[pieces] & (pieces > 0)
    return np.zeros_like(brain)


def _signal(image: Image) -> float:
    """The typical magnitude of tissue, however much of the image is background."""
    values = np.abs(image.ravel(order="K")[:: 1 + 6 * (image.size > 100_000)])
    values = values[values >= values.mean()]
    return float(np.median(values[values > 0])) if values.any() else float(np.abs(image).max())


def _box_edges(image: Image) -> Image:
    """The voxels on the box's twelve edges, which a head misses even when tightly cropped."""
    ends = [0, -1]
    return np.concatenate(
        [np.moveaxis(image, axis, 2)[np.ix_(ends, ends)].ravel() for axis in range(3)]
    )
