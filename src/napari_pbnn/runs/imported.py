"""Another program's predictions as results. Nothing of our models enters them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import words_of
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.predictions.files import PredictionFiles
from napari_pbnn.io.predictions.reader import PredictionReader, companions
from napari_pbnn.runs.digests import file_digest
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.boxes import Box
from napari_pbnn.uncertainty.push_forward import (
    WHOLE_BRAIN_DRAWS,
    Moments,
    PushForward,
    binary_entropy,
)

_NOTABLE = 0.01


class Predictions(PredictionFiles):
    """A folder of masks, probabilities or folds, matched to cases by name."""

    @property
    def name(self) -> str:
        """What stands for the model."""
        return self.folder.resolve().name or "predictions"

    def match(
        self, members: Sequence[Member], paths: Sequence[Path], options: ReadOptions
    ) -> list[str]:
        """Share the files among the cases found at `paths`, and say what does not match.

        Cases that --only leaves out keep their files, which could otherwise pass to another.
        """
        names = list(dict.fromkeys(member.source.name for member in members))
        others: list[Member] = []
        if options.only:
            with suppress(PbnnError):
                others = find_members(paths, ReadOptions())[0]
        everyone = [*names, *(member.source.name for member in others)]
        self.share_among(everyone)
        return self.unmatched(names, everyone)

    def fingerprint(self, case: str) -> str:
        """SHA-256 of the bytes of a case's files, and of those that say how they are read."""
        return _fingerprint(self.files_for(case), self.folder)

    def result(self, case: Case) -> Result:
        """The case's prediction as a finished result, with a sample for each fold."""
        return _result(case, self.files_for(case.name), self.folder, self.name)


def _fingerprint(files: Sequence[Path], root: Path) -> str:
    read = (*files, *(other for each in files for other in companions(each, root)))
    return hashlib.sha256(bytes.fromhex("".join(map(file_digest, read)))).hexdigest()


def _result(case: Case, files: Sequence[Path], root: Path, name: str) -> Result:
    """Read `files`, which lie under `root`, as samples of a model called `name`."""
    reader, box = PredictionReader(case, root), nonzero_box(case.brain)
    samples, beyond = [], []
    for file in files:
        for sample in reader.read(file):
            called = sample > 0.5
            beyond.append(np.count_nonzero(called) - np.count_nonzero(called[box]))
            samples.append(sample[box].copy())
    stack, notes = np.stack(samples), reader.notes
    if lost_ml := float(np.mean(beyond)) * case.geometry.voxel_ml:
        notes["imported-beyond"] = (
            f"{lost_ml:.3f} mL of the prediction lies beyond the box round the brain, and is in no "
            "map or figure."
        )
    stats = _statistics(case, box, stack)
    if case.truth is not None and case.truth.any() and np.array_equal(stats.mean > 0.5, case.truth):
        notes["imported-truth"] = "The prediction equals the truth: is it the truth's own file?"
    if len(stack) > 1 and not stats.deviation.any():
        stack = stack[:1]
        stats = _statistics(case, box, stack)
        notes["imported-copies"] = "The folds are copies of one another, and count as one."
    record = ModelRecord(
        # A pseudonymised result must not keep the case's name as its model's.
        "predictions" if set(words_of(case.name)) <= set(words_of(name)) else name,
        _fingerprint(files, root),
        masks_only=reader.only_masks,
        notes=notes,
    )
    settings = Settings(samples=len(stack), exact=True, method=IMPORTED)
    return Result(case, stats, record, settings, "cpu", folds=stack)


def _statistics(
    case: Case, box: tuple[slice, slice, slice], stack: NDArray[np.float32]
) -> PushForward:
    """Of (sample, slice, row, column) in the brain's box."""
    # What they call tumour outside our brain mask is their error, and must count as that.
    where = case.brain.copy()
    where[box] |= stack.max(axis=0) > _NOTABLE
    stats, count = PushForward(where), len(stack)
    frame = Box(box[1].start, box[2].start, box[1].stop, box[2].stop)
    for index in stats.slices.tolist():
        draws = stack[:, index - box[0].start]
        squares = (draws - draws[0]).var(axis=0) * count
        entropy = binary_entropy(draws).mean(axis=0)
        stats.add(index, range(count), [Moments(frame, draws.mean(axis=0), squares, entropy)])
        stats.keep_draws(index, 0, frame, draws[:WHOLE_BRAIN_DRAWS])
    return stats


def folds_on(result: Result, index: int) -> NDArray[np.float32]:
    """Imported samples on an axial slice that holds brain, as (sample, row, column)."""
    if result.folds is None and result.has_spread:
        raise PbnnError("A saved result keeps no folds. Open the predictions themselves again.")
    if result.folds is None:
        return result.probability[index][None]
    slices, rows, columns = nonzero_box(result.case.brain)
    samples = np.zeros((len(result.folds), *result.case.brain.shape[1:]), np.float32)
    samples[:, rows, columns] = result.folds[:, index - slices.start]
    return samples
