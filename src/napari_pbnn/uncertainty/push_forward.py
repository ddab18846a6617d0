"""Running statistics of a network's sampled outputs: the posterior push-forward."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.uncertainty.boxes import Box

WHOLE_BRAIN_DRAWS = 8
"""The first draws always cover the whole brain, and each leaves its own mask and histogram."""

HISTOGRAM_BINS = 100


@dataclass(frozen=True)
class Moments:
    """What a run of draws gave in one box: per pixel, the probability's mean, its summed squared
    difference from that mean, and its mean entropy in bits."""

    box: Box
    mean: NDArray[np.float32]
    squares: NDArray[np.float32]
    entropy: NDArray[np.float32]

    def part(self, box: Box) -> "Moments":
        at = box.within(self.box).slices
        return Moments(box, self.mean[at], self.squares[at], self.entropy[at])


def binary_entropy(probability: NDArray[np.float32]) -> NDArray[np.float32]:
    """Entropy in bits."""
    return (special.entr(probability) + special.entr(1 - probability)) / np.float32(np.log(2))


class PushForward:
    """Per-voxel statistics over weight draws, in memory that does not grow with their number.

    Arrays are (slice, row, column), are updated in place, and are zero outside the brain.

    Attributes
    ----------
    mean, deviation
        Mean and sample standard deviation (n - 1) of the tumour probability.
    count
        Draws that each voxel has had. A voxel with count n has had exactly draws 0 to n - 1.
    drawn
        Per slice, the draws that its most sampled voxels have had.
    regions
        For slices of which parts have settled, the boxes that still take draws; an empty list
        where none does. Other slices take every draw whole.
    box
        The brain's bounding box, as an index.
    """

    def __init__(self, brain: NDArray[np.bool_]) -> None:
        self.brain = brain
        self.box = nonzero_box(brain)
        self.slices = np.flatnonzero(brain.any(axis=(1, 2)))
        self.mean = np.zeros(brain.shape, np.float32)
        self.deviation = np.zeros(brain.shape, np.float32)
        self.count = np.zeros(brain.shape, np.uint16)
        self.drawn = np.zeros(len(brain), np.int64)
        self.regions: dict[int, list[Box]] = {}
        self._entropy = np.zeros(brain.shape, np.float32)
        packed = (brain.shape[1] * brain.shape[2] + 7) // 8
        self._masks = np.zeros((WHOLE_BRAIN_DRAWS, len(brain), packed), np.uint8)
        self._histograms = np.zeros((WHOLE_BRAIN_DRAWS, HISTOGRAM_BINS), np.int64)

    @classmethod
    def of_samples(
        cls,
        brain: NDArray[np.bool_],
        samples: NDArray[np.float32],
        corner: Sequence[int] = (0, 0, 0),
    ) -> "PushForward":
        """The statistics of a stack of probabilities, (sample, slice, row, column).

        The stack must cover the brain. Its first voxel lies at `corner`.
        """
        stats, (first, top, left) = cls(brain), corner
        box = Box(0, 0, *samples.shape[2:]).moved(top, left)
        for index in stats.slices.tolist():
            draws = samples[:, index - first]
            squares = (draws - draws[0]).var(axis=0) * len(draws)
            moments = Moments(box, draws.mean(axis=0), squares, binary_entropy(draws).mean(axis=0))
            stats.add(index, range(len(draws)), [moments])
            stats.keep_draws(index, 0, box, draws[:WHOLE_BRAIN_DRAWS])
        return stats

    def add(self, index: int, draws: range, parts: list[Moments]) -> None:
        """Merge the next `draws` of slice `index` (Chan's update).

        Only voxels that have had every earlier draw take them, so boxes may overlap, and a voxel
        that has settled stays settled.
        """
        if draws.start != self.drawn[index]:
            raise ValueError(f"slice {index} has had {self.drawn[index]} draws, not {draws.start}")
        old, new, total = draws.start, len(draws), draws.stop
        for part in parts:
            at = (index, *part.box.slices)
            due = self.brain[at] & (self.count[at] == old)
            shift = part.mean - self.mean[at]
            squares = self.deviation[at] ** 2 * max(old - 1, 0) + part.squares
            squares += shift**2 * (old * new / total)
            entropy = (self._entropy[at] * old + part.entropy * new) / total
            np.copyto(self.mean[at], (self.mean[at] + shift * (new / total)).clip(0, 1), where=due)
            np.copyto(self.deviation[at], np.sqrt(squares / max(total - 1, 1)), where=due)
            np.copyto(self._entropy[at], entropy, where=due)
            self.count[at][due] = total
        self.drawn[index] = total

    def keep_draws(self, index: int, first: int, box: Box, samples: NDArray[np.float32]) -> None:
        """Record masks and histograms of whole-brain draws (draw, row, column), from `first` on."""
        for draw, sample in enumerate(samples, first):
            mask = np.zeros(self.brain.shape[1:], bool)
            mask[box.slices] = sample > 0.5
            self._masks[draw, index] = np.packbits(mask & self.brain[index])
            bins = (sample[self.brain[index][box.slices]] * HISTOGRAM_BINS).astype(np.intp)
            bins = np.minimum(bins, HISTOGRAM_BINS - 1)
            self._histograms[draw] += np.bincount(bins, minlength=HISTOGRAM_BINS)

    def missing(self, index: int, samples: int) -> int:
        """How many more draws slice `index` needs for a run of `samples`."""
        if self.regions.get(index) == [] or not self.brain[index].any():
            return 0
        return max(samples - int(self.drawn[index]), 0)

    def finished(self, samples: int) -> bool:
        return not any(self.missing(index, samples) for index in self.slices.tolist())

    def entropy(self, where: Any = ...) -> NDArray[np.float32]:
        """Predictive entropy in bits: the entropy of the mean."""
        return binary_entropy(self.mean[where])

    def mutual_information(self, where: Any = ...) -> NDArray[np.float32]:
        """The part of the predictive entropy, in bits, that comes from draws disagreeing."""
        return np.maximum(self.entropy(where) - self._entropy[where], 0)

    @property
    def whole_draws(self) -> int:
        """How many draws have left a mask and a histogram of the whole brain."""
        return min(int(self.drawn[self.slices].min()), WHOLE_BRAIN_DRAWS)

    def draw_voxels(self, threshold: float = 0.5) -> NDArray[np.int64]:
        """Each whole-brain draw's voxels above `threshold`, which is rounded to 0.01."""
        return self._histograms[: self.whole_draws, round(threshold * HISTOGRAM_BINS) :].sum(axis=1)

    def agreement(self) -> float | None:
        """Mean Dice between pairs of whole-brain draws at 0.5; None if no pair finds anything."""
        masks = self._masks[: self.whole_draws].reshape(-1, self._masks[0].size)
        masks = masks[:, masks.any(axis=0)]
        sizes = np.bitwise_count(masks).sum(axis=1)
        scores = [
            2 * np.bitwise_count(masks[a] & masks[b]).sum() / (sizes[a] + sizes[b])
            for a in range(len(masks))
            for b in range(a)
            if sizes[a] + sizes[b]
        ]
        return float(np.mean(scores)) if scores else None

    def _stored(self) -> dict[str, NDArray]:
        return {
            "mean": self.mean[self.box],
            "deviation": self.deviation[self.box],
            "entropy": self._entropy[self.box],
            "count": self.count[self.box],
            "drawn": self.drawn,
            "masks": self._masks,
            "histograms": self._histograms,
        }

    def to_record(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """Everything needed to go on sampling, as JSON fields and arrays."""
        return {"regions": {str(i): r for i, r in self.regions.items()}}, self._stored()

    @classmethod
    def from_record(
        cls, brain: NDArray[np.bool_], fields: Mapping[str, Any], arrays: Mapping[str, NDArray]
    ) -> "PushForward":
        restored = cls(brain)
        for name, array in restored._stored().items():
            array[...] = arrays[name]
        for index, regions in fields["regions"].items():
            restored.regions[int(index)] = [Box(*box) for box in regions]
        return restored
