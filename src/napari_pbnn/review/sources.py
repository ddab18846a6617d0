"""Digests that tell a case by its files: by their times, by samples of bytes, or by every byte."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from napari_pbnn.io import file_names, prepared_record
from napari_pbnn.io.formats.itk import data_file_of
from napari_pbnn.io.options import choices_of
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs.cache import digest, file_digest
from napari_pbnn.runs.saving import STATE_FILE

Source = CaseSource | Path
"""Scans, or the folder of a saved result."""

# Round the middle of a file, because an uncompressed scan begins and ends with air.
_SAMPLED_AT = (0.31, 0.373, 0.42, 0.467, 0.51, 0.563, 0.61, 0.677)
_SAMPLED_FILES = 8


def stamp(source: Source) -> str:
    """Changes when a file is touched, or is to be read in another way. It opens no scan."""
    return digest(glance(_files(source)), _reading(source))


def glance(files: Iterable[Path]) -> str:
    """Stands for the files' names, sizes and times."""
    seen = []
    for file in files:
        with suppress(OSError):
            status = file.stat()
            seen.append((file.name, status.st_size, status.st_mtime_ns))
    return digest(seen)


def likeness(source: Source) -> str:
    """The same for the same scans, wherever they lie and whatever they are called."""
    files = [source / STATE_FILE] if isinstance(source, Path) else _with_data(source.files)
    scans = [file for file in files if file_names.role_of(file.name.partition(".")[0]) != "truth"]
    samples = []
    files = sorted(scans or files, key=lambda file: file.parts)  # Windows's own order ignores case.
    # From all through a series, whose first slices may be the same air in every patient.
    for file in files[:: max(len(files) // _SAMPLED_FILES, 1)][:_SAMPLED_FILES]:
        with suppress(OSError), file.open("rb", buffering=0) as stream:
            size, sample = os.fstat(stream.fileno()).st_size, hashlib.sha256()
            for share in _SAMPLED_AT:
                stream.seek(int(size * share))
                sample.update(stream.read(2048))
            samples.append((size, sample.hexdigest()))
    return digest(sorted(samples))


def whole(source: Source) -> str:
    """Stands for all that reading the case depends on, but for `answers`."""
    base = source if isinstance(source, Path) else source.folder
    named = [
        (f"{file.parent.name}/" * (file.parent != base) + file.name, file_digest(file))
        for file in _files(source)
    ]
    return digest(sorted(named), _reading(source))


def answers(source: Source) -> str:
    """Changes when other roles are confirmed for DICOM series, which touches none of their files.

    It covers every protocol, since only the headers tell a study's own. A change costs a reading
    of each study, and a sampling only of those that then read otherwise.
    """
    if isinstance(source, Path) or not source.dicom:
        return ""
    from napari_pbnn.io.dicom.protocols import all_answers

    return digest(all_answers())


def _files(source: Source) -> list[Path]:
    if isinstance(source, Path):
        return [source / STATE_FILE]
    files = [
        *source.files,
        *source.other_masks,
        *filter(None, (source.label_file, source.description)),
    ]
    for choice in choices_of(source.options).values():
        if isinstance(choice, Scan):
            files += choice.files
        elif os.path.isfile(choice):  # noqa: PTH113 (a pattern is no path on Windows)
            files.append(Path(choice))
        elif source.dicom:  # A pattern may mean an image file beside the series.
            files += sorted(f for f in source.folder.glob("[!.]*") if file_names.stem(f.name))
    if (prepared := source.folder / prepared_record.FILE_NAME).is_file():
        files.append(prepared)
    return _with_data(dict.fromkeys(files))


def _with_data(files: Iterable[Path]) -> list[Path]:
    """Add the voxels' files of detached headers."""
    found = list(files)
    return found + [data for file in found if (data := data_file_of(file))]


def _reading(source: Source) -> dict[str, str]:
    if isinstance(source, Path):
        return {}
    given = {each.name: getattr(source.options, each.name) for each in fields(source.options)}
    moot = ("only", "confirm_roles", "scans")
    return {name: str(value) for name, value in given.items() if value and name not in moot}
