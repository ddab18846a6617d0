"""A reader's accepted and corrected masks, as a data set to train on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_pbnn.atomic import atomic_folder, check_writable, is_vacant
from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name, unique_names
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.writer import write_nifti, write_stored_nifti
from napari_pbnn.review import sources
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.pipeline import read_as_judged
from napari_pbnn.review.store import FORMAT_VERSION, Listed
from napari_pbnn.review.verdicts import USABLE, Verdict
from napari_pbnn.runs.inputs import Member, find_members

MASKS_FILE = "masks.json"


def write_masks(review: EventLog, folder: Path, *, overwrite: bool = True) -> list[str]:
    """Write the cases that one reader accepted or edited as a data set, and say how that went.

    Each mask is the prediction that the verdict was given on, with the reader's corrections.

    Parameters
    ----------
    overwrite
        Replace an earlier export there. Nothing else is ever replaced.
    """
    review.refresh()
    reader, earlier = _one_reader(review), _earlier_export(review, folder, overwrite)
    chosen, lines = [], []
    for listed in review.listed():
        verdict = review.verdict(listed.key, reader)
        if why := _unfit(verdict, review.corrected(listed.key, reader)):
            lines.append(f"{listed.name} is left out: {why}.")
        elif verdict:
            chosen.append((listed, verdict))
    scans, written = _Scans(review), []
    with atomic_folder(folder, replaces=earlier) as partial:
        # A store may have come from anywhere.
        names = unique_names(safe_name(listed.name) for listed, _ in chosen)
        for name, (listed, verdict) in zip(names, chosen, strict=True):
            try:
                case = scans.of(listed, verdict)
            except PbnnError as error:
                lines.append(f"{listed.name} is left out: {error}")
                continue
            mask = review.mask(listed.key, verdict, case.geometry.working)[0]
            _write_case(partial / name, case, mask.apply(np.zeros(case.geometry.shape, np.bool_)))
            about = {"folder": name, "verdict": verdict.choice, "at": verdict.at}
            volume_ml = round(mask.voxels.size * case.geometry.voxel_ml, 3)
            written.append(about | {"volume_ml": volume_ml, "judged": verdict.shown})
            if verdict.shown["provisional"]:
                lines.append(f"{listed.name} was judged on a provisional result, which is written.")
            if review.corrected_since(listed.key, verdict):
                lines.append(f"{listed.name} is written with corrections made since its verdict.")
        if not written:
            raise PbnnError(" ".join([f"{reader} has accepted or corrected no case yet.", *lines]))
        record = {"format_version": FORMAT_VERSION, "reader": reader, "cases": written}
        (partial / MASKS_FILE).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    count = f"{len(written)} case{'s' * (len(written) != 1)}"
    return [f"{count} as {reader} left them -> {folder}", *lines]


def _unfit(verdict: Verdict | None, corrected: bool) -> str:
    if verdict is None:
        return "it has corrections, but no verdict" * corrected
    if verdict.choice not in USABLE:
        return f"its verdict is {verdict.choice}"
    return "it needs edits, and has none" * (verdict.choice != "accept" and not corrected)


def _one_reader(review: EventLog) -> str:
    readers = [review.reader] if review.reader else review.readers()
    if not readers:
        raise PbnnError("No case has a verdict yet, so there is no mask to write.")
    if len(readers) > 1:
        raise PbnnError(f"Whose masks? Choose with --reader from {', '.join(readers)}.")
    return readers[0]


def _earlier_export(review: EventLog, folder: Path, overwrite: bool) -> list[str]:
    """Refuse a folder that may not be written; give what an earlier export has put in it."""
    if review.folder and folder.resolve().is_relative_to(review.folder.resolve()):
        raise PbnnError(f"In {folder}, the masks would be taken for more cases. Choose another.")
    check_writable(folder)
    if is_vacant(folder):
        return []
    try:
        names = [case["folder"] for case in json.loads((folder / MASKS_FILE).read_bytes())["cases"]]
    except (OSError, KeyError, TypeError, ValueError):
        raise PbnnError(f"{folder} holds something else. Choose a new or empty folder.") from None
    if not overwrite:
        raise PbnnError(
            f"{folder} holds an earlier export. Choose another, or replace it with "
            "`napari-pbnn report --overwrite`."
        )
    return names


def _write_case(folder: Path, case: Case, mask: np.ndarray) -> None:
    """On the scans' own grid if that is at 1 mm, and else on the grid that the reader saw."""
    own = geometry = case.geometry
    if own.resampled:
        geometry = Geometry(own.working)
        write_nifti(folder / "mask_on_input.nii.gz", mask, own)
    for name, array in {**case.sequences, "seg": mask}.items():
        write_nifti(folder / f"{name}.nii.gz", array, geometry)
    for name, origin in case.origins.items() if case.prepared else ():
        placed = resample(mask, own.working, origin.placed)
        write_stored_nifti(folder / f"mask_on_{name}.nii.gz", placed, origin.geometry)


class _Scans:
    """Cases from the cache or, if that has been cleared, from the review's folder."""

    def __init__(self, review: EventLog) -> None:
        self._review = review
        self._members: dict[str, Member] | None = None

    def of(self, listed: Listed, verdict: Verdict) -> Case:
        if opened := self._review.load(listed.key):
            return opened.result.case
        if self._members is None:
            self._members = {sources.likeness(each.source): each for each in self._found()}
        if not (member := self._members.get(listed.likeness)):
            raise PbnnError("its scans are neither in the cache nor in the review's folder.")
        return read_as_judged(member, prepared=verdict.shown["prepared"])

    def _found(self) -> Iterator[Member]:
        if folder := self._review.folder:
            with suppress(PbnnError):
                options = ReadOptions(**self._review.store.setting("options") or {})
                yield from find_members([folder], options)[0]
