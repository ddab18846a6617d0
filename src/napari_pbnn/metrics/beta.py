"""Beta distributions for sampled probabilities, and the KL divergence between them.

Section 6 of Prabhudesai et al. (2023) compares two networks pixel by pixel in this way. Most pixels
are all but certain, with next to no variance, and the divergence between two such spikes has no
bound. So the variance gets a floor, which says how finely probabilities are told apart.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

# Below it, float32 logits' rounding counts as spread, and the divergence's terms cancel.
LEAST_FLOOR = 1e-12
# Draws that are all 0 or 1 have the variance of a Beta with alpha + beta = 0, which is none.
_LEAST_CONCENTRATION = 0.01

Values = NDArray[np.float64]


@dataclass
class Moments:
    """The running mean and variance (over n, as the method of moments takes it) of probabilities.

    They are made from logits, in float64. In float32 every logit above 17 is a probability of
    exactly 1, while those below -17 stay apart, so tumour and background would be treated unlike.
    """

    count: int
    mean: Values
    variance: Values

    @classmethod
    def empty(cls, pixels: int) -> "Moments":
        return cls(0, np.zeros(pixels), np.zeros(pixels))

    def add(self, logits: NDArray[np.floating]) -> None:
        """Take in further draws, (draw, pixel)."""
        for row in logits:
            self.count += 1
            step = special.expit(row.astype(np.float64)) - self.mean
            self.mean += step / self.count
            self.variance += step**2 / self.count
            self.variance *= 1 - 1 / self.count


@dataclass(frozen=True)
class Betas:
    """One Beta distribution a pixel."""

    alpha: Values
    beta: Values

    @classmethod
    def fit(cls, moments: Moments, floor: float) -> "Betas":
        """Match the mean and the variance, having raised the variance to `floor`.

        A mean of 1e-20 allows no such variance. So the mean is also kept the floor's standard
        deviation away from 0 and 1, where the Beta is then nearly an exponential distribution.
        """
        margin = floor**0.5
        mean = np.clip(moments.mean, margin, 1 - margin)
        concentration = mean * (1 - mean) / np.maximum(moments.variance, floor) - 1
        concentration = np.maximum(concentration, _LEAST_CONCENTRATION)
        return cls(mean * concentration, (1 - mean) * concentration)

    def kl(self, other: "Betas") -> Values:
        """KL(self || other) of each pixel, in nats."""
        total = special.digamma(self.alpha + self.beta)
        divergence = (
            special.betaln(other.alpha, other.beta)
            - special.betaln(self.alpha, self.beta)
            + (self.alpha - other.alpha) * (special.digamma(self.alpha) - total)
            + (self.beta - other.beta) * (special.digamma(self.beta) - total)
        )
        return np.maximum(divergence, 0)
