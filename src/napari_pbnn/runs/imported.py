"""Another program's predictions as results. Nothing of our models enters them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import words_of
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.predictions.files import PredictionFiles
from napari_pbnn.io.predictions.reader import PredictionReader, companions
from napari_pbnn.runs.cache import file_digest
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import (
    PushForward,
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
        files = self.files_for(case)
        read = (*files, *(other for each in files for other in companions(each, self.folder)))
        return hashlib.sha256(bytes.fromhex("".join(map(file_digest, read)))).hexdigest()

    def result(self, case: Case) -> Result:
        """The case's prediction as a finished result, with a sample for each fold.

        It has the regions that every fold gives.
        """
        reader, box = PredictionReader(case, self.folder), nonzero_box(case.brain)
        samples, beyond = [], []
        for file in self.files_for(case.name):
            for sample in reader.read(file):
                called = sample[WHOLE] > 0.5
                beyond.append(np.count_nonzero(called) - np.count_nonzero(called[box]))
                samples.append({region: each[box].copy() for region, each in sample.items()})
        notes = reader.notes
        if lost_ml := float(np.mean(beyond)) * case.geometry.voxel_ml:
            notes["imported-beyond"] = (
                f"{lost_ml:.3f} mL of the prediction lies beyond the box round the brain, and is "
                "in no map or figure."
            )
        regions = [region for region in REGIONS if all(region in each for each in samples)]
        folds = {region: np.stack([each[region] for each in samples]) for region in regions}
        if len(samples) > 1 and all((stack == stack[0]).all() for stack in folds.values()):
            folds = {region: stack[:1] for region, stack in folds.items()}
            notes["imported-copies"] = "The folds are copies of one another, and count as one."
        # What they call tumour outside our brain mask is their error, and must count as that.
        where, corner = case.brain.copy(), [axis.start for axis in box]
        where[box] |= folds[WHOLE].max(axis=0) > _NOTABLE
        statistics = {r: PushForward.of_samples(where, stack, corner) for r, stack in folds.items()}
        called = statistics[WHOLE].mean > 0.5
        if case.truth is not None and called.any() and np.array_equal(called, case.truth):
            notes["imported-truth"] = "The prediction equals the truth: is it the truth's own file?"
        record = ModelRecord(
            # A pseudonymised result must not keep the case's name as its model's.
            "predictions" if set(words_of(case.name)) <= set(words_of(self.name)) else self.name,
            self.fingerprint(case.name),
            masks_only=reader.only_masks,
            notes=notes,
        )
        settings = Settings(samples=len(folds[WHOLE]), exact=True, method=IMPORTED)
        return Result(case, statistics, record, settings, "cpu", folds=folds)


def folds_on(result: Result, index: int) -> NDArray[np.float32]:
    """The region's imported samples on an axial slice with brain, as (sample, row, column)."""
    if result.folds is None and result.has_spread:
        raise PbnnError("A saved result keeps no folds. Open the predictions themselves again.")
    if result.folds is None:
        return result.probability[index][None]
    slices, rows, columns = nonzero_box(result.case.brain)
    folds = result.folds[result.region]
    samples = np.zeros((len(folds), *result.case.brain.shape[1:]), np.float32)
    samples[:, rows, columns] = folds[:, index - slices.start]
    return samples
