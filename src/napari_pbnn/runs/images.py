"""Finding the images of a saved result again, by their fingerprint.

Scans that `predict` read from files are listed in an index in the user's settings folder. Other
images, such as those of a case that was made in memory, are kept in the cache. Both are private.

A result that has a pseudonym is not listed there. Without its images, a result opens with every map
and figure, but cannot be sampled or explained.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import safe_name
from napari_pbnn.io.case_record import case_from_record, case_to_record
from napari_pbnn.io.options import ABSENT, ReadOptions, options_record
from napari_pbnn.io.reader import find_cases, read_case
from napari_pbnn.io.source import CaseSource
from napari_pbnn.io.writer import pseudonym
from napari_pbnn.runs.cache import Cache, digest, record_name
from napari_pbnn.user_folders import config_folder, make_private, make_private_folder

_MOST_NEARBY = 3  # Reading a case takes seconds, and nobody has asked for these.


def remember_scans(case: Case, source: CaseSource | None = None) -> None:
    """List in the index where the case was read from, and the DICOM files that a SEG needs."""
    entry: dict[str, Any] = {}
    if files := {name: o.series.file for name, o in case.origins.items() if o.series}:
        entry["series"] = {name: file for name, file in files.items() if file}
    if source:
        entry["source"] = {
            "folder": str(source.folder.absolute()),
            "files": [str(file.absolute()) for file in source.files],
            "dicom": source.dicom,
            "description": source.description and str(source.description.absolute()),
            "options": options_record(replace(source.options, truth=ABSENT, confirm_roles=False)),
        }
    if entry := {key: value for key, value in entry.items() if value}:
        file = _index_file(case)
        with suppress(OSError, PbnnError):  # Without an index, the user names the scans.
            make_private_folder(file.parent)
            with atomic_file(file) as partial:
                partial.write_text(json.dumps(_index_entry(case) | entry), encoding="ascii")
                make_private(partial)


def keep_images(case: Case) -> None:
    """See to it that `with_images` finds this case's images, where the cache can be written."""
    remember_scans(case)
    cache, source = Cache(), _indexed_source(case)
    listed = source is not None and all(file.exists() for file in source.files)
    if case.has_images and not listed and not cache.holds(_cached_name(case)):
        bare = Case(pseudonym(case), case.sequences, case.geometry)
        with suppress(PbnnError):
            cache.put(_cached_name(case), *case_to_record(bare))


def without_files(case: Case) -> Case:
    """The case without the paths of its DICOM files."""
    return _with_series_files(case, {})


def with_images(case: Case, result_folder: Path, options: ReadOptions) -> Case:
    """The case with its images, if they can be found.

    Raises
    ------
    PbnnError
        If they are not found although `options.scans` says where they are.
    """
    if case.has_images:
        return case
    for found, source in _candidates(case, result_folder, options):
        if found.fingerprint == case.fingerprint:
            remember_scans(found, source)
            return with_series_files(case.with_images_of(found))
    if options.scans:
        raise PbnnError(
            f"None of the scans in {options.scans} has the voxels that {case.name} was made of. "
            "Give the folder that was sampled, with the flags that it was read with."
        )
    return with_series_files(case)


def with_series_files(case: Case) -> Case:
    """The case with the paths of its DICOM files from the index, unless it has a pseudonym."""
    files = {} if case.name == pseudonym(case) else _index_entry(case).get("series", {})
    return _with_series_files(case, files) if files else case


def _candidates(
    case: Case, result_folder: Path, options: ReadOptions
) -> Iterator[tuple[Case, CaseSource | None]]:
    """Cases that may have the images, the quickest to read first."""
    if cached := Cache().get(_cached_name(case), case_from_record):
        yield cached, None
    for source in _sources(case, result_folder, options):
        with suppress(PbnnError, OSError):
            yield read_case(source), source


def _sources(case: Case, result_folder: Path, options: ReadOptions) -> Iterator[CaseSource]:
    if indexed := _indexed_source(case):
        yield indexed
    reading = replace(options, truth=ABSENT, only=None, scans=None, allow_missing=True)
    if options.scans:
        named = find_cases([Path(options.scans).expanduser()], reading)
        yield from sorted(named, key=lambda source: source.name != case.name)
    # Beside the result are loose files in its folder, and folders that have the case's name.
    here = result_folder.absolute().parent
    folders = [here, here.parent]
    with suppress(OSError):
        folders += sorted(here.parent.iterdir())
    nearby = [[folder / safe_name(case.name)] for folder in folders]
    for paths in (sorted(here.glob("*.nii*")), *nearby):
        with suppress(PbnnError, OSError):
            if paths and paths != [result_folder] and paths[0].exists():
                yield from find_cases(paths, reading)[:_MOST_NEARBY]


def _with_series_files(case: Case, files: dict[str, str]) -> Case:
    origins = {
        name: replace(origin, series=replace(origin.series, file=files.get(name, "")))
        for name, origin in case.origins.items()
        if origin.series
    }
    return case.changed(origins={**case.origins, **origins}) if origins else case


def _cached_name(case: Case) -> str:
    return record_name(case.fingerprint, "images")


def _index_file(case: Case) -> Path:
    return config_folder() / "scans" / f"{digest(case.fingerprint)}.json"


def _index_entry(case: Case) -> dict[str, Any]:
    with suppress(OSError, TypeError, ValueError):
        return dict(json.loads(_index_file(case).read_bytes()))
    return {}


def _indexed_source(case: Case) -> CaseSource | None:
    with suppress(KeyError, PbnnError, TypeError):
        source = _index_entry(case)["source"]
        return CaseSource(
            case.name,
            Path(source["folder"]),
            tuple(map(Path, source["files"])),
            source["dicom"],
            description=source["description"] and Path(source["description"]),
            options=ReadOptions(**source["options"]),
        )
    return None
