"""The arrays on screen. Layers share them, and they are rewritten in place."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import CORE, ENHANCING
from napari_pbnn.metrics.overlap import discrepancy
from napari_pbnn.plotting.windowing import SUBTRACTION, first_window, subtraction
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.left_out import box_over
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.push_forward import binary_entropy
from napari_pbnn.viewer.overlays import (
    NON_ENHANCING,
    OVERLAYS,
    REGION_OUTLINES,
    Overlay,
    outlines_for,
)

NO_SUBTRACTION = "The subtraction needs both T1 and T1ce. Open the case with both."
_SLICES_AT_ONCE = 16  # So many stay in the processor's cache from one overlay to the next.


class Maps:
    """A case's overlays by name, each (slice, row, column). It is slow to make, so use a worker.

    Attributes
    ----------
    images
        The sequences, and their subtraction.
    overlays
        How each of `arrays` looks.
    windows
        The black and white levels of each sequence whose `first_windows` were changed.
    box
        The bounding box of brain and truth, as an index. Overlays are zero outside it.
    draws, complete
        Per slice, the samples that the overlays show, and whether those are all that it needs.
    """

    def __init__(self, case: Case) -> None:
        self.case = case
        shape = case.geometry.shape
        self.box = nonzero_box(case.brain if case.truth is None else case.brain | case.truth)
        self.has_brain = np.asarray(case.brain.any(axis=(1, 2)))
        self.draws = np.zeros(shape[0], int)
        self.complete = np.zeros(shape[0], bool)
        self.has_contours = False
        self._rewritten: set[str] = set()
        self._threshold = 0.0
        self.windows: dict[str, tuple[float, float]] = {}
        self.first_windows = {
            name: first_window(image, case.brain) for name, image in case.sequences.items()
        }
        self.images = dict(case.sequences)
        if subtracted := subtraction(case):
            self.images[SUBTRACTION], self.first_windows[SUBTRACTION] = subtracted
        self._no_scan = np.zeros(shape, np.float32)
        if not case.has_images:  # The shape of the brain, in dark grey, shows where the maps lie.
            self._no_scan[case.brain] = 0.2
        self.overlays = OVERLAYS | REGION_OUTLINES
        self.arrays: dict[str, NDArray] = {}
        self._keep(OVERLAYS, present=True)
        self._take_truth(case.truth)
        self._likely_slice = self._brightest_slice()

    def image(self, name: str) -> NDArray:
        """A sequence or an overlay, or a stand-in for one that is absent."""
        return self.images.get(name, self.arrays.get(name, self._no_scan))

    def window_of(self, name: str) -> tuple[float, float]:
        """The black and white levels of a sequence, or of a map that stands in for one."""
        if name not in self.first_windows and name in self.arrays:
            self.first_windows[name] = first_window(self.arrays[name], self.case.brain)
        return self.windows.get(name) or self.first_windows.get(name, (0, 1))

    def put_overlay(self, name: str, overlay: Overlay, array: NDArray) -> bool:
        """Add an overlay and return True, or note that its array was rewritten and return False."""
        if overlay.colours:
            array = array.view(np.int8) if array.itemsize == 1 else array.astype(np.int8)
        known = self.arrays.get(name)
        same_memory = known is not None and known.__array_interface__ == array.__array_interface__
        if same_memory and overlay == self.overlays[name]:
            self._rewritten.add(name)
            return False
        self.overlays[name], self.arrays[name] = overlay, array
        self.first_windows.pop(name, None)
        return True

    def clear(self) -> None:
        """Show no samples, as at the start of a run."""
        if self.draws.any():
            for name in (self.arrays.keys() & (OVERLAYS | REGION_OUTLINES).keys()) - {"truth"}:
                self.arrays[name][self.has_brain, *self.box[1:]] = 0
            self._rewritten |= self.arrays.keys()
            self.draws[:] = 0
            self.complete[:] = False
        self._put("not sampled", self.box, self.case.brain[self.box])

    def outline(self, regions: Collection[str]) -> bool:
        """Keep an overlay for each of these regions and for no other. Say whether that is new."""
        before, wanted = set(self.arrays), outlines_for(regions)
        self._keep(REGION_OUTLINES.keys() - wanted, present=False)
        self._keep(wanted, present=True)
        return before != self.arrays.keys()

    def take_result(self, result: Result, uncertainty_map: str) -> None:
        """Show the region of `result` in every slice that has samples. Overlays may come or go."""
        self.outline(result.regions)
        self._take_truth(result.truth)
        self.take_slices(result, result.push_forward.slices, uncertainty_map)

    def take_slices(self, result: Result, slices: Iterable[int], uncertainty_map: str) -> None:
        """Copy slices that have had new samples."""
        statistics, taken = result.statistics.values(), np.zeros_like(self.complete)
        for index in slices:
            # The worker may be adding more: counts are read first, so they never overstate.
            complete = not any(each.missing(index, result.settings.samples) for each in statistics)
            if draws := result.push_forward.drawn[index]:
                self.draws[index], self.complete[index], taken[index] = draws, complete, True
        for at in _blocks(taken, self.box):
            self._put("not sampled", at, 0)
            self._put("probability", at, result.probability[at])
            self._take_uncertainty(result, at, uncertainty_map)
            self._predict(result, at)
            self._abstain(result, at)
        self._threshold = result.threshold

    def take_threshold(self, result: Result) -> None:
        """Follow a move of the prediction threshold, which changes nothing under both values."""
        slices, *plane = box_over(result.push_forward, min(self._threshold, result.threshold))
        self._threshold, reached = result.threshold, np.zeros_like(self.complete)
        reached[slices] = self.draws[slices] > 0
        for at in _blocks(reached, (slices, *plane)):
            self._predict(result, at)

    def take_uncertainty_threshold(self, result: Result) -> None:
        for at in _blocks(self.draws > 0, self.box):
            self._abstain(result, at)

    def take_uncertainty(self, result: Result, name: str, assessment: Assessment | None) -> None:
        """Fill the uncertainty layer with another of `UNCERTAINTY_MAPS`."""
        if name == "error risk" and assessment is not None:
            self._put("uncertainty", ..., assessment.error_risk)
            return
        for at in _blocks(self.draws > 0, self.box):
            self._take_uncertainty(result, at, name)

    def take_contours(self, assessment: Assessment | None) -> None:
        """Show the inner and outer contours, or remove them."""
        given = assessment is not None and assessment.inner is not None
        if given or self.has_contours:
            for name in ("inner", "outer"):
                self._put(name, ..., getattr(assessment, name) if given else 0)
        self.has_contours = given

    def pop_rewritten(self) -> set[str]:
        """Return the names of the arrays that have been written to since the last call."""
        names, self._rewritten = self._rewritten, set()
        return names

    def tumour_point(self) -> tuple[int, ...]:
        """Find a voxel deep in the slice with the most predicted tumour, or most bright FLAIR."""
        areas = [np.count_nonzero(image) for image in self.arrays["prediction"]]
        index = int(np.argmax(areas)) if any(areas) else self._likely_slice
        inside = (self.arrays["prediction"] if any(areas) else self.case.brain)[index]
        depth = ndimage.distance_transform_cdt(np.pad(inside, 1))[1:-1, 1:-1]
        return (index, *map(int, np.unravel_index(depth.argmax(), depth.shape)))

    def _keep(self, names: Iterable[str], *, present: bool) -> None:
        """Make empty arrays for those of these overlays that have none, or drop their arrays."""
        for name in names:
            if not present:
                self.arrays.pop(name, None)
            elif name not in self.arrays:
                kind = np.int8 if self.overlays[name].colours else np.float32
                self.arrays[name] = np.zeros(self.case.geometry.shape, kind)

    def _take_truth(self, truth: NDArray[np.bool_] | None) -> None:
        self._keep(("truth", "discrepancy"), present=truth is not None)
        if truth is not None:
            self._put("truth", self.box, truth[self.box])
            # No run reaches slices without brain, so whatever is true there is missed.
            self._put("discrepancy", ~self.has_brain, truth[~self.has_brain])

    def _put(self, name: str, at: Any, values: Any) -> None:
        # Later samples often leave a mask as it was, and each layer costs a refresh.
        if getattr(values, "dtype", None) == np.bool_:
            values = values.view(np.int8)  # Casting would take longer than all the rest.
        if name in self._rewritten or (self.arrays[name][at] != values).any():
            self.arrays[name][at] = values
            self._rewritten.add(name)

    def _take_uncertainty(self, result: Result, at: Any, name: str) -> None:
        read: dict[str, Callable[[Any], NDArray]] = {
            "uncertainty": result.uncertainty.__getitem__,
            "predictive entropy": lambda at: binary_entropy(result.probability[at]),
            # It is a part of the entropy, and so falls with it where a reader has decided.
            "mutual information": lambda at: np.minimum(
                result.push_forward.mutual_information(at), binary_entropy(result.probability[at])
            ),
        }
        self._put("uncertainty", at, read[name](at))

    def _predict(self, result: Result, at: Any) -> None:
        predicted = result.prediction_in(at)
        self._put("prediction", at, predicted)
        if "truth" in self.arrays:
            self._put(
                "discrepancy", at, discrepancy(predicted, self.arrays["truth"][at].view(bool))
            )
        outlined = outlines_for(result.regions)
        masks = {
            name: predicted if name == result.region else result.for_region(name).prediction_in(at)
            for name in (result.regions if outlined else ())
        }
        for name in filter(self.arrays.__contains__, outlined):
            rest = name == NON_ENHANCING
            self._put(name, at, masks[CORE] & ~masks[ENHANCING] if rest else masks[name])

    def _abstain(self, result: Result, at: Any) -> None:
        self._put("undecided", at, result.uncertainty[at] > result.uncertainty_threshold)

    def _brightest_slice(self) -> int:
        sequences, brain = self.case.sequences, self.case.brain
        image = sequences.get("flair", next(iter(sequences.values()), self._no_scan))
        bright = brain & (image > np.percentile(image[brain][::7], 98))
        areas = bright.sum(axis=(1, 2)) if bright.any() else brain.sum(axis=(1, 2))
        return int(ndimage.uniform_filter1d(areas.astype(float), 5).argmax())


def _blocks(chosen: NDArray[np.bool_], box: tuple[slice, ...]) -> Iterator[tuple[slice, ...]]:
    """Index the rows and columns of a box in the chosen slices, a few neighbours at a time."""
    for start, stop in np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2):
        for first in range(start, stop, _SLICES_AT_ONCE):
            yield slice(first, min(first + _SLICES_AT_ONCE, stop)), *box[1:]
