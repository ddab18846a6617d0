"""Another program's predictions or samples as results. Nothing of our models enters them."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.grid import Grid, nonzero_box
from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import mask_checks
from napari_pbnn.io.arrays import as_array
from napari_pbnn.io.file_names import words_of
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.predictions.files import PredictionFiles
from napari_pbnn.io.predictions.reader import PredictionReader, companions
from napari_pbnn.runs.cache import file_digest
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

_NOTABLE = 0.01
_ROUNDING = 1e-3  # A sum of classes in half precision can pass 1.


class _Sample(NamedTuple):
    """The probabilities of each region in `box`, outside which the whole tumour's are zero."""

    box: tuple[slice, slice, slice]
    maps: dict[str, NDArray[np.float32]]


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
        reader = PredictionReader(case, self.folder)
        samples = [_cut(each) for file in self.files_for(case.name) for each in reader.read(file)]
        record = ModelRecord(
            # A pseudonymised result must not keep the case's name as its model's.
            "predictions" if set(words_of(case.name)) <= set(words_of(self.name)) else self.name,
            self.fingerprint(case.name),
            masks_only=reader.only_masks,
            notes=reader.notes,
        )
        return _result(case, samples, record)


def result_from_samples(
    case: Case,
    samples: ArrayLike | Mapping[str, ArrayLike],
    *,
    name: str = "samples",
    grid: Literal["stored", "working"] | None = None,
) -> Result:
    """Make a result of your own network's samples, which can be shown, saved and evaluated.

    It has their mean and standard deviation, and none of the read-outs that need a calibration.

    Parameters
    ----------
    samples
        Probabilities or masks of the whole tumour, as an array or tensor of (sample, three axes).
        For several regions, give such a stack for "whole" and any of "core" and "enhancing". One
        sample needs no axis of its own.
    name
        What reports call the model.
    grid
        "stored" if the samples lie as the case's files or arrays did, and "working" if they lie as
        `case.sequences` do. It is needed only where their shape fits both.

    Raises
    ------
    PbnnError
        If the samples are logits or labels, or do not lie on the case.
    """
    given = samples if isinstance(samples, Mapping) else {WHOLE: samples}
    if WHOLE not in given or not given.keys() <= set(REGIONS):
        raise PbnnError(f"Samples are of {WHOLE!r}, and may be of {' and '.join(REGIONS[1:])} too.")
    stacks = {
        region: _probabilities(region, given[region]) for region in REGIONS if region in given
    }
    if len(shapes := {stack.shape for stack in stacks.values()}) > 1:
        raise PbnnError(f"The regions' samples must have one shape, not {sorted(shapes)}.")
    source, working = _grid_of(stacks[WHOLE].shape[1:], case, grid), case.geometry.working
    parts = [
        _cut({r: resample(each, source, working) for r, each in zip(stacks, sample, strict=True)})
        for sample in zip(*stacks.values(), strict=True)
    ]
    digest = hashlib.sha256(repr((list(stacks), source.to_json())).encode())
    for stack in stacks.values():
        digest.update(np.ascontiguousarray(stack).data)
    masks_only = not any(((stack > 0) & (stack < 1)).any() for stack in stacks.values())
    result = _result(case, parts, ModelRecord(name, digest.hexdigest(), masks_only=masks_only))
    if cause := mask_checks.turned(result.prediction, case):
        raise PbnnError(f"The samples cannot be used. {cause}")
    return result


def _probabilities(region: str, values: ArrayLike) -> NDArray[np.float32]:
    stack = as_array(values)
    stack = stack[:, 0] if stack.ndim == 5 and stack.shape[1] == 1 else stack
    if stack.ndim not in (3, 4) or not stack.size:
        raise PbnnError(
            f"The samples of {region!r} have the shape {stack.shape}, but (sample, three axes) is "
            "needed. Give channels by name, as in {'whole': stack[:, 1], 'core': stack[:, 0]}."
        )
    low, high = stack.min(), stack.max()
    if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
        raise PbnnError(
            f"The samples of {region!r} run from {low:.3g} to {high:.3g}, so they are no "
            "probabilities. Give the sigmoid or softmax of logits, or the masks of labels."
        )
    return (stack.clip(0, 1) if low < 0 or high > 1 else stack).reshape(-1, *stack.shape[-3:])


def _grid_of(shape: tuple[int, ...], case: Case, choice: str | None) -> Grid:
    grids = {"stored": case.geometry.stored, "working": case.geometry.working}
    fitting = [g for name, g in grids.items() if g.shape == shape and choice in (None, name)]
    if not fitting:
        raise PbnnError(
            f"The samples have {shape} voxels, but the case has {grids['stored'].shape} with "
            f"grid='stored' and {grids['working'].shape} with grid='working'."
        )
    if not fitting[0].matches(fitting[-1]):
        raise PbnnError(
            "The samples' shape does not show how they lie. Give grid='stored' if they lie as the "
            "case's files or arrays did, or grid='working' if they lie as case.sequences do."
        )
    return fitting[0]


def _cut(sample: Mapping[str, NDArray[np.float32]]) -> _Sample:
    box = nonzero_box(sample[WHOLE] > 0)
    return _Sample(box, {region: each[box].copy() for region, each in sample.items()})


def _result(case: Case, samples: Sequence[_Sample], record: ModelRecord) -> Result:
    """A finished result of the regions that every sample gives."""
    # What they call tumour outside our brain mask is their error, and must count as that.
    where, notes = case.brain.copy(), dict(record.notes)
    for sample in samples:
        where[sample.box] |= sample.maps[WHOLE] > _NOTABLE
    box, folds, full = nonzero_box(where), {}, np.zeros(where.shape, np.float32)
    for region in (name for name in REGIONS if all(name in each.maps for each in samples)):
        folds[region] = np.empty((len(samples), *where[box].shape), np.float32)
        for fold, sample in zip(folds[region], samples, strict=True):
            full[box] = 0
            full[sample.box] = sample.maps[region]
            fold[...] = full[box]
    if len(samples) > 1 and all((stack == stack[0]).all() for stack in folds.values()):
        folds = {region: stack[:1] for region, stack in folds.items()}
        notes["imported-copies"] = (
            "The folds or samples are copies of one another, and count as one. Give ones that "
            "differ to see their spread."
        )
    corner = [axis.start for axis in box]
    statistics = {r: PushForward.of_samples(where, stack, corner) for r, stack in folds.items()}
    called = {region: stats.mean > 0.5 for region, stats in statistics.items()}
    told = called.keys() & case.truth_regions
    if told and called[WHOLE].any() and all((called[r] == case.truth_of(r)).all() for r in told):
        notes["imported-truth"] = (
            "The prediction equals the truth. Check that it is not the truth's own file."
        )
    settings = Settings(samples=len(folds[WHOLE]), exact=True, method=IMPORTED)
    return Result(case, statistics, replace(record, notes=notes), settings, "cpu", folds=folds)


def folds_on(result: Result, index: int) -> NDArray[np.float32]:
    """The region's imported samples on an axial slice with brain, as (sample, row, column)."""
    if result.folds is None and result.has_spread:
        raise PbnnError("A saved result keeps no folds. Open the predictions themselves again.")
    if result.folds is None:
        return result.probability[index][None]
    slices, rows, columns = result.push_forward.box
    folds = result.folds[result.region]
    samples = np.zeros((len(folds), *result.case.brain.shape[1:]), np.float32)
    samples[:, rows, columns] = folds[:, index - slices.start]
    return samples
