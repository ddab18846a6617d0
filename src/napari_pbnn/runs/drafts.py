"""Corrections that have not been saved yet. They cannot be made again, so they are not cached."""

from pathlib import Path

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.cache import DAMAGE, open_record, write_record
from napari_pbnn.user_folders import data_folder, make_private, make_private_folder


def keep(case: Case, corrections: Corrections) -> None:
    """Replace the draft of the case's scans. Without marks, that deletes it."""
    file = _file(case)
    try:
        if not corrections.regions:
            file.unlink(missing_ok=True)
            return
        make_private_folder(file.parent)
        with atomic_file(file) as partial:
            write_record(partial, {}, corrections.to_arrays())
            make_private(partial)
    except OSError as error:
        raise PbnnError(f"{file.parent} cannot be written: {error.strerror}.") from error


def recall(case: Case) -> Corrections | None:
    """The draft of the case's scans, if there is one."""
    try:
        with open_record(file := _file(case)) as (_, arrays):
            return Corrections.from_arrays(arrays)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (PbnnError, *DAMAGE) as error:
        raise PbnnError(f"The unsaved corrections in {file} cannot be read: {error}") from error


def _file(case: Case) -> Path:
    return data_folder() / "drafts" / f"{case.fingerprint[:32]}.npz"
