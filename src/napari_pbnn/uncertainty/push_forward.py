"""Running statistics of a network's sampled outputs: the posterior push-forward."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.grid import nonzero_box

WHOLE_BRAIN_DRAWS = 8
"""The first draws always cover the whole brain, and each leaves its own mask and histogram."""

HISTOGRAM_BINS = 100


def binary_entropy(probability: NDArray[np.float32]) -> NDArray[np.float32]:
    """Entropy in bits."""
    tiny = np.float32(1e-38)  # scipy's `entr` needs no floor, but is many times slower.
    return np.abs(sum(p * np.log2(np.maximum(p, tiny)) for p in (probability, 1 - probability)))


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
    open
        The voxels that still take draws. The rest of the brain has settled.
    settles
        Whether this run lets voxels settle. That is known once a slice has had its first draws.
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
        self.open, self.settles = brain.copy(), False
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
        for index in stats.slices.tolist():
            rows, columns = np.nonzero(brain[index])
            stats.add_samples(index, samples[:, index - first, rows - top, columns - left])
        return stats

    def add_samples(self, index: int, samples: NDArray[np.float32]) -> None:
        """Merge the next draws of a slice, given as probabilities (draw, voxel of `open`)."""
        draws = range(start := int(self.drawn[index]), start + len(samples))
        squares = (samples - samples[0]).var(axis=0) * len(samples)
        moments = np.stack([samples.mean(axis=0), squares, binary_entropy(samples).mean(axis=0)])
        self.add_moments(index, draws, moments, samples)

    def add_moments(
        self, index: int, draws: range, moments: NDArray[np.float32], samples: NDArray[np.float32]
    ) -> None:
        """Merge the next `draws` of a slice's `open` voxels, by Chan's update.

        Parameters
        ----------
        moments
            (3, voxel): the draws' mean probability, their summed squared difference from it, and
            their mean entropy in bits.
        samples
            The draws themselves, (draw, voxel), as far as they are among `WHOLE_BRAIN_DRAWS`.
        """
        if draws.start != self.drawn[index]:
            raise ValueError(f"slice {index} has had {self.drawn[index]} draws, not {draws.start}")
        old, new, total = draws.start, len(draws), draws.stop
        at = np.flatnonzero(self.open[index])
        mean, deviation, entropy, count = (
            array[index].ravel() for array in (self.mean, self.deviation, self._entropy, self.count)
        )
        # Reading memory that has never been written would make the system map it twice.
        centre, spread, bits = (array[at] if old else 0 for array in (mean, deviation, entropy))
        shift = moments[0] - centre
        squares = spread**2 * max(old - 1, 0) + moments[1] + shift**2 * (old * new / total)
        mean[at] = (centre + shift * (new / total)).clip(0, 1)
        deviation[at] = np.sqrt(squares / max(total - 1, 1))
        entropy[at] = (bits * old + moments[2] * new) / total
        if old < WHOLE_BRAIN_DRAWS:
            self._add_whole_draws(index, old, at, samples[: WHOLE_BRAIN_DRAWS - old])
        # The counts change last, so that a reader in another thread never finds them too high.
        count[at] = self.drawn[index] = total

    def _add_whole_draws(
        self, index: int, first: int, at: NDArray[np.intp], samples: NDArray[np.float32]
    ) -> None:
        """Keep each draw's mask and histogram. Most voxels are in the first bin in every draw."""
        draws = slice(first, first + len(samples))
        raised = np.flatnonzero(samples.max(axis=0) * HISTOGRAM_BINS >= 1)
        self._histograms[draws, 0] += len(at) - len(raised)
        if len(raised):
            samples = samples[:, raised]
            masks = np.zeros((len(samples), self.brain[index].size), bool)
            masks[:, at[raised]] = samples > 0.5
            self._masks[draws, index] = np.packbits(masks, axis=1)
            bins = np.minimum((samples * HISTOGRAM_BINS).astype(np.intp), HISTOGRAM_BINS - 1)
            self._histograms[draws] += [np.bincount(row, minlength=HISTOGRAM_BINS) for row in bins]

    def settle(self, index: int, still_open: NDArray[np.bool_]) -> None:
        """Give no more draws to a slice's voxels outside a mask. Once settled, they stay so."""
        self.open[index] &= still_open
        self.settles = True

    def missing(self, index: int, samples: int) -> int:
        """How many more draws slice `index` needs for a run of `samples`."""
        if not self.open[index].any():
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

    def _maps(self) -> dict[str, NDArray[np.float32]]:
        maps = {"mean": self.mean, "deviation": self.deviation, "entropy": self._entropy}
        return {name: array[self.box] for name, array in maps.items()}

    def _stored(self) -> dict[str, NDArray]:
        return {
            "count": self.count[self.box],
            "drawn": self.drawn,
            "masks": self._masks,
            "histograms": self._histograms,
        }

    def to_record(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """Everything needed to go on sampling, as JSON fields and arrays."""
        covered = self.brain[self.box] | (self.count[self.box] > 0)
        masks = {"covered": covered, "open": self.open[self.box]}
        maps = {name: array[covered] for name, array in self._maps().items()}
        fields = {"settles": self.settles, "box": [[side.start, side.stop] for side in self.box]}
        return fields, maps | self._stored() | masks

    @classmethod
    def from_record(
        cls, brain: NDArray[np.bool_], fields: Mapping[str, Any], arrays: Mapping[str, NDArray]
    ) -> "PushForward":
        # A map is stored as the voxels that it covers, which for another program's prediction may
        # be more than the brain. Format 1 stored the whole box.
        restored, covered = cls(brain), arrays.get("covered", ...)
        if "box" in fields:
            slices, rows, columns = (slice(*ends) for ends in fields["box"])
            restored.box = slices, rows, columns
        for name, array in restored._maps().items():
            array[covered] = arrays[name]
        for name, array in restored._stored().items():
            array[...] = arrays[name]
        if "open" in arrays:
            restored.open[restored.box], restored.settles = arrays["open"], bool(fields["settles"])
        # Results of format 1 list instead the boxes that are still open on each slice.
        for key, boxes in fields.get("regions", {}).items():
            index, inside = int(key), np.zeros(brain.shape[1:], bool)
            for top, left, bottom, right in boxes:
                inside[top:bottom, left:right] = True
            restored.settle(index, inside & (restored.count[index] == restored.drawn[index]))
        return restored
