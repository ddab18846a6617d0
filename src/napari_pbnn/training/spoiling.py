"""Scans made worse on purpose, so that the read-outs are fitted and tested on bad cases too."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from napari_pbnn.data.case import Case

Image = NDArray[np.float32]


def _noise(
    image: Image, brain: NDArray[np.bool_], strength: float, rng: np.random.Generator
) -> Image:
    """Gaussian, of up to the brain's own standard deviation."""
    return image + strength * image[brain].std() * rng.standard_normal(image.shape, np.float32)


def _bias(
    image: Image, brain: NDArray[np.bool_], strength: float, rng: np.random.Generator
) -> Image:
    """A quadratic field whose logarithm spreads by up to 0.25 over the brain."""
    axes = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in image.shape))
    field = sum(rng.normal() * axis + rng.normal() * axis**2 for axis in axes) + np.zeros_like(
        image
    )
    return image * np.exp(0.25 * strength * (field - field[brain].mean()) / field[brain].std())


def _thick(
    image: Image, brain: NDArray[np.bool_], strength: float, rng: np.random.Generator
) -> Image:
    """5 mm axial slices, interpolated back to 1 mm."""
    count = len(image)
    slab = (np.arange(count) + rng.integers(5)) // 5
    average = (slab == np.unique(slab)[:, None]) / np.bincount(slab)[:, None]
    centres = average @ np.arange(count)
    spread = np.array([np.interp(np.arange(count), centres, row) for row in np.eye(len(centres))])
    return np.tensordot((spread.T @ average).astype(np.float32), image, 1)


def _motion(
    image: Image, brain: NDArray[np.bool_], strength: float, rng: np.random.Generator
) -> Image:
    """Up to half the phase-encoding lines taken with the head some 4 mm away."""
    lines = fft.fftfreq(image.shape[1])
    moved = rng.random(len(lines)) < 0.5 * strength
    phase = np.exp(-2j * np.pi * lines * moved * rng.normal(0, 4, len(lines))).astype(np.complex64)
    return np.abs(fft.ifft(fft.fft(image, axis=1) * phase[:, None], axis=1))


SPOILERS: dict[str, Callable[[Image, NDArray[np.bool_], float, np.random.Generator], Image]] = {
    "noise": _noise,
    "bias": _bias,
    "thick": _thick,
    "motion": _motion,
}


def spoil(case: Case, kind: str, seed: int) -> Case:
    """Spoil every sequence in one of the ways in `SPOILERS`, at a random strength from 0.3 to 1."""
    rng = np.random.default_rng([seed, list(SPOILERS).index(kind)])
    strength = rng.uniform(0.3, 1)
    sequences = {
        name: (SPOILERS[kind](image, case.brain, strength, rng) * case.brain).astype(np.float32)
        for name, image in case.sequences.items()
    }
    return replace(case, name=f"{case.name}+{kind}", sequences=sequences)
