"""What a prediction's values mean: labels, probabilities, classes, regions or samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.limits import MAX_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.labels import more_than_tumour
from napari_pbnn.io.predictions.files import holds_samples

_ROUNDING = 0.02
_REGIONS = 3  # whole tumour, core and enhancing tumour, in whichever order
_LEAST_FILLED = 0.15  # More than any tumour fills, so one class is the background.
_LEAST_SUMMING = 0.9  # Resampling blends the edge of a crop with the zeros beyond it.


@dataclass
class Values:
    """Interprets files, adding what it assumes to `notes`.

    Attributes
    ----------
    only_masks
        Whether every file so far held labels and no probabilities.
    """

    notes: dict[str, str]
    only_masks: bool = True

    def chances(
        self, file: Path, channels: list[NDArray], tumour: tuple[int, ...] | None
    ) -> list[NDArray]:
        """Each sample's chance of whole tumour. `tumour` is its labels, if they are described."""
        if not all(np.isfinite(channel).all() for channel in channels):
            raise PbnnError(f"{file.name} holds NaN or infinite values. Predict that case again.")
        if len(channels) == 1 or holds_samples(file):
            return [self._chance(file, channel, tumour) for channel in channels]
        maps = [self._chance(file, channel, None) for channel in channels]
        total = sum(each.astype(np.float32, copy=False) for each in maps)
        filled = np.asarray(total > 0)  # Early nnU-Net 2 leaves all classes at 0 outside its crop.
        summing = np.abs(total - 1) < _ROUNDING
        if filled.mean() > _LEAST_FILLED and summing[filled].mean() > _LEAST_SUMMING:
            if np.argmax([each.mean() for each in maps]):
                raise PbnnError(
                    f"The first class in {file.name} is not its largest. Put the background first."
                )
            if not tumour or max(tumour) >= len(maps):  # Labels 1, 2 and 4 number no channels.
                tumour = tuple(range(1, len(maps)))
                self._note_all_counted(tumour)
            chance = sum(each for label, each in enumerate(maps) if label in tumour)
            return [np.clip(chance, 0, 1).astype(np.float32)]
        if len(maps) != _REGIONS:
            raise PbnnError(
                f"{file.name} holds {len(maps)} volumes that are neither classes, which sum to 1, "
                "nor three tumour regions. If they are samples, end its name with _samples."
            )
        self.notes["imported-regions"] = (
            "The prediction's three volumes were read as tumour regions, whose union is the whole "
            "tumour. If they are samples, end the file's name with _samples."
        )
        return [np.maximum.reduce(maps)]

    def _chance(self, file: Path, values: NDArray, tumour: tuple[int, ...] | None) -> NDArray:
        """A boolean mask for labels, and float32 for probabilities."""
        levels = np.unique(values[values != 0]).astype(np.float64)
        low, high = levels.min(initial=0), levels.max(initial=0)
        whole = bool((np.abs(levels - np.rint(levels)) <= _ROUNDING * levels).all())
        if whole and low >= 0 and levels.size <= MAX_LABELS:
            present = set(np.rint(levels).astype(int).tolist())
            if tumour and present != {255}:
                if left := sorted(present.difference(tumour, [0])):
                    self.notes["imported-left-out"] = (
                        f"Some of the prediction's labels ({', '.join(map(str, left))}) are not "
                        "counted, since the dataset.json beside it does not list them as tumour."
                    )
                return np.isin(np.rint(values), tumour)
            self._note_all_counted(sorted(present))
            return values != 0
        self.only_masks = False
        top = high if whole and high in (100, 255) else 1
        if low < -_ROUNDING or high > top + _ROUNDING:
            raise PbnnError(
                f"{file.name} holds values from {low:.3g} to {high:.3g}, which are neither labels "
                "nor probabilities. If they are logits, save their sigmoid or softmax."
            )
        return np.clip(values.astype(np.float32) / np.float32(top), 0, 1)

    def _note_all_counted(self, labels: Sequence[int]) -> None:
        if more_than_tumour(labels):
            self.notes["imported-labels"] = (
                f"All the prediction's labels ({', '.join(map(str, labels))}) are counted as "
                "tumour. A dataset.json beside it can say otherwise."
            )
