"""A reviewed case as a `Result` with the reader's masks, to measure, compare, report and send."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections, to_mask
from napari_pbnn.data.regions import WHOLE, to_labels
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.review import sources
from napari_pbnn.review.annotations import TREATED, Annotations
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.figures import Snapshot
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.pipeline import read_as_judged
from napari_pbnn.review.record import USABLE, CaseRecord
from napari_pbnn.runs.inputs import Member, find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward


def why_not_approved(record: CaseRecord) -> str:
    """Why a record has no approved mask, or an empty string if it has one."""
    if record.choice not in USABLE and not (record.annotations.no_tumour and record.is_judged):
        return f"its verdict is {record.choice}" if record.choice else "it has no verdict"
    if record.choice == "unreadable":
        return "its verdict is unreadable"
    unedited = not (record.corrected or record.annotations.no_tumour)
    return "it needs edits, and has none" * (record.choice != "accept" and unedited)


def approved_result(review: EventLog, record: CaseRecord, scans: "Scans | None" = None) -> Result:
    """The masks that a record's verdict judged, with all its reader's corrections.

    It takes a second or two, so call it in a worker. If the samples that were judged are no longer
    at hand, as after a change of model, the result is a plain mask under the judged model's name.

    Raises
    ------
    PbnnError
        If `why_not_approved` has a reason, or the case's scans cannot be found.
    """
    if why := why_not_approved(record):
        raise PbnnError(f"{record.name} has no approved mask: {why}. Correct it and judge it.")
    assert record.verdict is not None
    opened = review.load(record.key, record.reader)
    if opened and opened.result.case.has_images:
        corrections = review.corrections_on(opened, record.reader)
        return standing_result(opened, corrections, record.annotations)
    case = (scans or Scans(review)).of(record.key, prepared=record.verdict.shown["prepared"])
    case, grid = case.renamed(record.name, record.display_id), case.geometry.working
    judged = review.snapshot(record.verdict.event, grid)
    result = _plain(case.with_warning(TREATED) if record.annotations.treated else case, judged)
    corrections = review.corrections(record.key, grid, record.reader)
    return _as_read(result, corrections, record.annotations)


def standing_result(opened: Opened, corrections: Corrections, annotations: Annotations) -> Result:
    """The result that a reader has before them, with their corrections, judged or not.

    It holds nothing that is hidden from them: without uncertainty, it is a plain mask.
    """
    result = opened.result.for_region(WHOLE)
    if opened.earlier or opened.hidden.uncertainty:
        plain = _plain(result.case, opened.snapshot)
        result = replace(plain, stored_placement=result.stored_placement)
    return _as_read(result, corrections, annotations)


def _as_read(result: Result, corrections: Corrections, annotations: Annotations) -> Result:
    grid = result.case.geometry.working
    if result.corrections.regions:  # It was saved with corrections, and these lie over its masks.
        saved = {n: np.flatnonzero(result.for_region(n).prediction) for n in result.regions}
        masks = {n: to_mask(voxels, grid.shape) for n, voxels in corrections.apply(saved).items()}
        result = result.corrected(to_labels(masks))
    elif corrections.regions:
        result = result.with_corrections(corrections)
    drawn = [Diameters.drawn(*each.ends(grid)) for each in annotations.diameters]
    return result.with_diameters(drawn) if drawn else result


def _plain(case: Case, snapshot: Snapshot) -> Result:
    """A snapshot's masks as a result that says nothing of uncertainty."""
    masks = {n: to_mask(voxels, case.geometry.shape) for n, voxels in snapshot.predicted.items()}
    where, shown = case.brain | masks[WHOLE], snapshot.figures.shown
    statistics = {
        name: PushForward.of_samples(where, mask[None].astype(np.float32))
        for name, mask in masks.items()
    }
    model = ModelRecord(shown["model"], shown["model_fingerprint"], masks_only=True)
    method = IMPORTED if shown["method"] == IMPORTED else "deterministic"
    return Result(case, statistics, model, Settings(samples=1, exact=True, method=method), "cpu")


class Scans:
    """Cases from the cache or, if that has been cleared, from the review's folder."""

    def __init__(self, review: EventLog) -> None:
        self._review = review
        self._members: dict[str, Member] | None = None

    def of(self, key: str, *, prepared: bool) -> Case:
        if (opened := self._review.load(key, latest=True)) and opened.result.case.has_images:
            return opened.result.case
        if self._members is None:
            self._members = {sources.likeness(each.source): each for each in self._found()}
        likeness = next(case.likeness for case in self._review.cases() if case.key == key)
        if not (member := self._members.get(likeness)):
            raise PbnnError("its scans are neither in the cache nor in the review's folder.")
        if not (case := read_as_judged(member, prepared=prepared)).has_images:
            raise PbnnError("its scans were not found. Open the review with --scans first.")
        return case

    def _found(self) -> list[Member]:
        if folder := self._review.folder:
            with suppress(PbnnError):
                options = ReadOptions(**self._review.store.setting("options") or {})
                return find_members([folder], options)[0]
        return []
