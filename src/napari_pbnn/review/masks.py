"""A reader's accepted and corrected masks, as a data set to train on.

Each case that one reader accepted or edited gets `CASE/{t1,t1ce,t2,flair,seg}.nii.gz` at 1 mm.
`seg` is the judged prediction with all their corrections, as a label map. Resampled scans also get
`mask_on_input.nii.gz`, and prepared ones `mask_on_t1.nii.gz` and so on. `masks.json` gives each
case's `folder`, `verdict`, `at`, `volume_ml`, `regions`, `rulers` and annotations, the result
that was `judged`, and whether it was `corrected_after_verdict`.
"""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_folder, claim, is_vacant
from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import to_mask
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import LabelScheme, region_title, to_labels
from napari_pbnn.data.resampling import resample
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name, unique_names
from napari_pbnn.io.writer import write_nifti, write_stored_nifti
from napari_pbnn.review.approved import Scans, why_not_approved
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.store import EXPORT_VERSION
from napari_pbnn.user_folders import make_private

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
    reader = one_reader(review)
    with claim(folder):
        return _write(review, reader, folder, _earlier_export(review, folder, overwrite))


def _write(review: EventLog, reader: str, folder: Path, earlier: list[str]) -> list[str]:
    records = [record for record in review.records() if record.reader == reader]
    lines = [f"{r.name} is left out: {why}." for r in records if (why := why_not_approved(r))]
    chosen = [record for record in records if not why_not_approved(record)]
    scans, written = Scans(review), []
    with atomic_folder(folder, replaces=earlier) as partial:
        make_private(partial)  # It holds the scans, and the readers' impressions.
        # A store may have come from anywhere, so its names are not trusted as paths.
        names = unique_names(safe_name(record.name) for record in chosen)
        for name, record in zip(names, chosen, strict=True):
            assert record.verdict is not None
            try:
                case = scans.of(record.key, prepared=record.verdict.shown["prepared"])
            except PbnnError as error:
                lines.append(f"{record.name} is left out: {error}")
                continue
            masks = review.masks(record, case.geometry.working)
            labels = to_labels({n: to_mask(mask, case.geometry.shape) for n, mask in masks.items()})
            _write_case(partial / name, case, labels)
            if len(scheme := LabelScheme.ours(masks).regions) > 1:
                # The numbers alone would leave whoever reads them to guess at the scheme.
                named = {"labels": {region_title(n): numbers for n, numbers in scheme.items()}}
                (partial / name / "seg.json").write_text(json.dumps(named), encoding="utf-8")
            written.append(
                {
                    "folder": name,
                    "verdict": record.choice,
                    "at": record.verdict.event.at,
                    "corrected_after_verdict": record.corrected_after_verdict,
                    "volume_ml": record.volume_ml(),
                    "regions": {n: {"volume_ml": record.volume_ml(n)} for n in masks},
                    "rulers": [asdict(r) | {"length_mm": r.length_mm} for r in record.rulers],
                    **asdict(record.annotations),
                    "judged": record.verdict.shown,
                }
            )
            if record.verdict.shown["provisional"]:
                lines.append(f"{record.name} was judged on a provisional result, which is written.")
            if record.corrected_after_verdict:
                lines.append(f"{record.name} is written with corrections made since its verdict.")
        if not written:
            none_yet = f"{reader} has accepted or corrected no case yet."
            raise PbnnError(" ".join(["No mask can be written." if chosen else none_yet, *lines]))
        about = {"format_version": EXPORT_VERSION, "reader": reader, "cases": written}
        (partial / MASKS_FILE).write_text(json.dumps(about, indent=1) + "\n", encoding="utf-8")
    count = f"{len(written)} case{'s' * (len(written) != 1)}"
    return [f"{count} as {reader} left them -> {folder}", *lines]


def one_reader(review: EventLog) -> str:
    """The reader who is named, or else the only one who has given verdicts."""
    if review.reader:
        return review.reader
    if note := review.blinding_note():
        raise PbnnError(f"The masks would give the verdicts away. {note}")
    readers = sorted({record.reader for record in review.records() if record.verdict})
    if not readers:
        raise PbnnError("No case has a verdict yet, so there is no mask to write.")
    if len(readers) > 1:
        raise PbnnError(f"Whose masks? Choose with --reader from {', '.join(readers)}.")
    return readers[0]


def _earlier_export(review: EventLog, folder: Path, overwrite: bool) -> list[str]:
    """Refuse a folder that may not be written; give what an earlier export has put in it."""
    if review.folder and folder.resolve().is_relative_to(review.folder.resolve()):
        raise PbnnError(f"In {folder}, the masks would be taken for more cases. Choose another.")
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


def _write_case(folder: Path, case: Case, labels: NDArray[np.uint8]) -> None:
    """Write on the scans' own grid if that is at 1 mm, and else on the grid that the reader saw."""
    own = geometry = case.geometry
    if own.resampled:
        geometry = Geometry(own.working)
        write_nifti(folder / "mask_on_input.nii.gz", labels, own)
    write_nifti(folder / "seg.nii.gz", labels, geometry)
    for name, array in case.sequences.items():
        write_nifti(folder / f"{name}.nii.gz", array, geometry)
    for name, origin in case.origins.items() if case.prepared else ():
        placed = resample(labels, own.working, origin.placed)
        write_stored_nifti(folder / f"mask_on_{name}.nii.gz", placed, origin.geometry)
