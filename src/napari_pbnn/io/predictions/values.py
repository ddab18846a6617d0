"""What a prediction's values mean: labels, probabilities, classes, regions or samples."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.limits import MAX_LABELS
from napari_pbnn.data.regions import CORE, ENHANCING, REGIONS, WHOLE, LabelScheme, to_labels
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.label_names import LabelNames, kind_of
from napari_pbnn.io.labels import LabelMap, assumed, labels_in, left_out, scheme_of
from napari_pbnn.io.predictions.files import holds_samples

Sample = dict[str, NDArray]
"""By region, a boolean mask or a float32 probability."""

_ROUNDING = 0.02
_LEAST_FILLED = 0.15  # More than any tumour fills, so one class is the background.
_LEAST_SUMMING = 0.9  # Resampling blends the edge of a crop with the zeros beyond it.
_LEAST_NESTED = 0.8


@dataclass
class Values:
    """Interprets one file's values, and adds what it assumes to `notes`.

    Attributes
    ----------
    names, segments
        As in `LabelMap`.
    only_masks
        Whether the file held labels and no probabilities.
    """

    file: Path
    case: Case
    names: LabelNames
    segments: bool
    notes: dict[str, str]
    only_masks: bool = True

    def samples(self, channels: list[NDArray]) -> list[Sample]:
        """The samples that the file's volumes stand for, which is usually one."""
        name = self.file.name
        if not all(np.isfinite(channel).all() for channel in channels):
            raise PbnnError(f"{name} holds NaN or infinite values. Predict that case again.")
        if len(channels) == 1 or holds_samples(self.file):
            return [self._of_volume(channel) for channel in channels]
        maps = [self._probability(channel) for channel in channels]
        total = np.sum(maps, axis=0)
        filled = total > 0  # Early nnU-Net 2 leaves all classes at 0 outside its crop.
        summing = np.abs(total - 1) < _ROUNDING
        if filled.mean() <= _LEAST_FILLED or summing[filled].mean() <= _LEAST_SUMMING:
            return [self._of_regions(maps)]
        if np.argmax([each.mean() for each in maps]):
            raise PbnnError(
                f"The first class in {name} is not its largest. Put the background first."
            )
        # Names of the labels 1, 2 and 4 say nothing of channels, which are numbered without gaps.
        fitting = all(label < len(maps) for labels in self.names.values() for label in labels)
        present = frozenset(label for label, each in enumerate(maps) if label and each.any())
        likeliest = np.argmax(maps, axis=0).astype(np.uint8)
        scheme = self._scheme(LabelMap(likeliest, present, names=self.names if fitting else {}))
        return [_summed(dict(enumerate(maps)), scheme)]

    def _of_volume(self, values: NDArray) -> Sample:
        if not _are_labels(values):
            return {WHOLE: self._probability(values)}
        labels = np.rint(values).astype(np.min_scalar_type(round(float(values.max()))))
        described = LabelMap(labels, labels_in(labels), names=self.names, segments=self.segments)
        return self._scheme(described).masks(labels)

    def _of_regions(self, maps: list[NDArray]) -> Sample:
        """Read volumes that overlap. Programs order regions differently, but sizes tell them."""
        named = [kind_of(name) for name, labels in self.names.items() if any(labels)]
        regions = [region for region in REGIONS if region in named]
        if not (len(regions) == len(named) == len(maps) and WHOLE in regions):
            regions = [WHOLE, CORE, ENHANCING]
            self.notes["imported-regions"] = (
                "The prediction's three volumes were read as tumour regions, whose union is the "
                "whole tumour. If they are samples, end the file's name with _samples."
            )
        if len(maps) != len(regions):
            raise PbnnError(
                f"{self.file.name} holds {len(maps)} volumes that are neither classes, which sum "
                "to 1, nor three tumour regions. If they are samples, end its name with _samples."
            )
        maps = sorted(maps, key=lambda each: (np.count_nonzero(each > 0.5), each.sum()))
        sample = dict(zip(regions, np.maximum.accumulate(maps)[::-1], strict=True))
        for inner, outer in pairwise(maps):
            if np.sum(outer[inner > 0.5] > 0.5) < _LEAST_NESTED * np.sum(inner > 0.5):
                return {WHOLE: sample[WHOLE]}  # These are tissues, in an order that is not known.
        # As a label map, the regions go by the same rule as any other.
        ours = LabelScheme.ours(regions)
        labels = to_labels({region: each > 0.5 for region, each in sample.items()})
        scheme = self._scheme(LabelMap(labels, frozenset(ours.tumour), names=ours.regions))
        if scheme == ours:
            return sample
        parts = list(-np.diff([*sample.values(), np.zeros_like(maps[0])], axis=0))
        own = [set(each) - set(inner) for each, inner in pairwise([*ours.regions.values(), ()])]
        return _summed({label: part for (label,), part in zip(own, parts, strict=True)}, scheme)

    def _scheme(self, labels: LabelMap) -> LabelScheme:
        labels = replace(labels, title=f"{self.file.name} {self.case.name}")
        choice = self.case.label_choice
        scheme = scheme_of(labels, choice, self.case)
        for code, remark in (("imported-left-out", left_out), ("imported-labels", assumed)):
            if sentence := remark(labels, scheme, choice, "the prediction's"):
                self.notes[code] = sentence
        truth, outer = self.case.truth_scheme, None if labels.names else labels.outer_label
        if truth and outer and CORE in scheme.regions.keys() & truth.regions:
            tissue = scheme.tissue(outer) or "part of the core"
            # Either the core lies outermost, or it would if it were numbered as the truth is.
            if outer in (*scheme.regions[CORE], *truth.regions[CORE]) and tissue != "enhancing":
                self.notes["imported-exchanged"] = (
                    f"The prediction's label {outer} surrounds the others, and was read as "
                    f"{tissue}. If that is wrong, name its labels in a dataset.json beside it, as "
                    "nnU-Net does."
                )
        return scheme

    def _probability(self, values: NDArray) -> NDArray[np.float32]:
        """Scale a volume to run from 0 to 1."""
        if _are_labels(values):
            return (values != 0).astype(np.float32)
        self.only_masks = False
        low, high = float(values.min()), float(values.max())
        top = high if high in (100, 255) and _are_whole(values[values != 0]) else 1
        if low < -_ROUNDING or high > top + _ROUNDING:
            raise PbnnError(
                f"{self.file.name} holds values from {low:.3g} to {high:.3g}, which are neither "
                "labels nor probabilities. If they are logits, save their sigmoid or softmax."
            )
        return np.clip(values.astype(np.float32) / np.float32(top), 0, 1)


def _summed(classes: dict[int, NDArray], scheme: LabelScheme) -> Sample:
    """Each region's probability, from that of each label."""
    nothing = np.zeros_like(next(iter(classes.values())))
    return {
        region: np.clip(sum((classes.get(label, 0) for label in labels), nothing), 0, 1)
        for region, labels in scheme.regions.items()
    }


def _are_labels(values: NDArray) -> bool:
    marked = values[values != 0]
    return _are_whole(marked) and len(np.unique(marked)) <= MAX_LABELS


def _are_whole(marked: NDArray) -> bool:
    """Whether all are whole numbers above 0, but for what scaling has left."""
    return bool((np.abs(marked - np.rint(marked)) <= _ROUNDING * marked).all())
