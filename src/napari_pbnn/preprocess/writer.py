"""Writing a prepared case as a folder that reads like any other."""

from pathlib import Path

import numpy as np

from napari_pbnn.atomic import atomic_folder, check_writable, is_vacant
from napari_pbnn.data.sequences import ROLES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.prepared_record import FILE_NAME, write_record
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource
from napari_pbnn.io.writer import write_nifti
from napari_pbnn.preprocess.preparation import Preparation

PREVIEW_FILE = "preview.png"


def check_destination(folder: Path, source: CaseSource, *, overwrite: bool) -> None:
    """Refuse a folder that holds input, or anything but an earlier preparation that may go."""
    chosen = [
        c.files[0] if isinstance(c, Scan) else Path(c) for c in source.options.chosen.values()
    ]
    held = {source.folder, *(file.parent for file in (*source.files, *chosen) if file.exists())}
    if any(each.resolve().is_relative_to(folder.resolve()) for each in held):
        raise PbnnError(f"{folder} holds the raw scans, which are never replaced. Choose another.")
    check_writable(folder)
    if not is_vacant(folder):
        if not (folder / FILE_NAME).is_file():
            raise PbnnError(f"{folder} holds something other than a prepared case. Choose another.")
        if not overwrite:
            raise PbnnError(
                f"{folder} holds an earlier preparation. Choose another folder, or replace it with "
                "--overwrite."
            )


def save(preparation: Preparation, folder: Path, preview: bytes) -> None:
    """Write the whole folder or nothing. `check_destination` says whether that is allowed."""
    case = preparation.case
    arrays: dict[str, np.ndarray] = {**case.sequences, "brain_mask": case.brain}
    if case.truth is not None and case.truth_labels is not None:
        arrays["truth"] = case.truth_labels * case.truth
    with atomic_folder(folder, replaces=[f"{role}.nii.gz" for role in ROLES]) as partial:
        for role, array in arrays.items():
            write_nifti(partial / f"{role}.nii.gz", array, case.geometry)
        write_record(partial, case.geometry.stored, case.origins, preparation.doubts)
        (partial / PREVIEW_FILE).write_bytes(preview)
