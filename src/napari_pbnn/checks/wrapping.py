"""Finding, and undoing, intensities that overflowed a 16-bit integer."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]

_PERIOD = 2**16
_RIPPLE = 2**12  # Interpolation leaves values up to this far below zero.
_FEWEST = 10


def unwrapped(image: Image) -> Image | None:
    """The true intensities, if one turn of the range makes an image smoother."""
    low, high = image.min(), image.max()
    if not _PERIOD / 2 < high - low < _PERIOD or (image != np.rint(image)).any():
        return None
    if low < 0:  # What was too bright for int16 has become negative.
        starts = [0, -_RIPPLE]
    elif ((image > _PERIOD / 2) == (image > _PERIOD - _RIPPLE)).all():  # The reverse, in uint16.
        starts = [-_RIPPLE]
    else:
        return None
    scanned = (image != 0) & (image != image[0, 0, 0])  # A corner may hold a padding value.

    def roughness(values: Image) -> float:
        pairs = zip(_neighbours(values), _neighbours(scanned), strict=True)
        return sum(np.abs(a - b).sum(where=x & y, dtype=float) for (a, b), (x, y) in pairs)

    best = min([image, *((image - start) % _PERIOD + start for start in starts)], key=roughness)
    return None if best is image or is_wrapped(best) else best


def is_wrapped(image: Image) -> bool:
    """Whether the brightest voxels lie beside the darkest as often as beside middling ones."""
    low, high = float(image.min()), float(image.max())
    # A header may have scaled a signed range, which then shows only by its symmetry.
    if not (0.97 < (high - low) / _PERIOD <= 1 or abs(high + low) < 0.03 * high):
        return False
    beside = [
        other[(one > high - 0.03 * (high - low)) & (one < high) & (other != 0)]
        for pair in _neighbours(image)
        for one, other in (pair, pair[::-1])
    ]
    shares = (np.concatenate(beside) - low) / (high - low)
    darkest, _, middling = np.histogram(shares, 3, (0, 0.45))[0]
    return bool(darkest >= max(0.8 * middling, _FEWEST))


def _neighbours(image: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    for axis in range(3):
        lines = np.moveaxis(image, axis, 0)
        yield lines[1:], lines[:-1]
