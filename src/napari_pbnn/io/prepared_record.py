"""``prepared.json``: where a prepared case's raw scans lie, so that results can go back.

Version 1 holds the prepared `grid`, the `warnings` that only the raw scans raise, and each
sequence's `origins`: its raw `geometry`, that grid as `placed` by the registration, and any DICOM
`series`. Without the file, the folder reads as plain scans. It holds no path: the user's settings
folder remembers the raw DICOM files, so for another user a SEG gets a pseudonym.
"""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.origin import Origin
from napari_pbnn.data.resampling import same_voxels
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.data.volume import Volume
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.io.scan import Scan
from napari_pbnn.user_folders import config_folder, make_private, make_private_folder

FILE_NAME = "prepared.json"
VERSION = 1


def write_record(
    folder: Path, grid: Grid, origins: Mapping[str, Origin], warnings: Iterable[CaseWarning]
) -> None:
    """Record the prepared grid, the raw scans' positions on it, and the warnings about them.

    The paths of raw DICOM files may name the patient, so they go into the user's private settings.
    """
    files = {role: o.series.file for role, o in origins.items() if o.series and o.series.file}
    record = {
        "format_version": VERSION,
        "grid": grid.to_json(),
        "origins": {role: _with_file(origin, "").to_json() for role, origin in origins.items()},
        "warnings": [asdict(warning) for warning in warnings],
    }
    if files:
        record["raw_key"] = key = uuid.uuid4().hex
        with suppress(OSError, PbnnError):  # Without it, a SEG is filed under a pseudonym.
            make_private_folder(_index_file(key).parent)
            with atomic_file(_index_file(key)) as partial:
                partial.write_text(json.dumps(files), encoding="ascii")
                make_private(partial)
    with atomic_file(folder / FILE_NAME) as partial:
        partial.write_text(json.dumps(record, indent=1), encoding="utf-8")


def read_record(
    scans: Mapping[str, Scan], volumes: Mapping[str, Volume]
) -> tuple[dict[str, Origin], list[CaseWarning]]:
    """The raw origins and warnings of a prepared case; nothing for any other case."""
    files = {role: scans[role].files[0] for role in SEQUENCES if role in scans}
    folder = next(iter(files.values())).parent
    if any(file.parent != folder for file in files.values()) or not (folder / FILE_NAME).is_file():
        return {}, []
    try:
        record = json.loads((folder / FILE_NAME).read_bytes())
        refuse_newer(folder / FILE_NAME, record["format_version"], VERSION)
        grid = Grid.from_json(record["grid"])
        if not all(same_voxels(volumes[role].grid, grid) for role in files):
            raise ValueError("the scans beside it are on another grid")
        raw = {role: Origin.from_json(each) for role, each in record["origins"].items()}
        for role, file in _raw_files(record.get("raw_key", "")).items():
            raw[role] = _with_file(raw[role], file)
        # By file name, as the user may have given the prepared files other roles since.
        origins = {
            role: replace(raw[file.name.partition(".")[0]], label=file.name)
            for role, file in files.items()
        }
        return origins, [CaseWarning(**warning) for warning in record["warnings"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PbnnError(
            f"{FILE_NAME} in {folder.name} does not fit the case ({error}). Prepare the case "
            "again, or remove that file to do without results on the raw scans."
        ) from error


def _with_file(origin: Origin, file: str) -> Origin:
    return replace(origin, series=origin.series and replace(origin.series, file=file))


def _index_file(key: str) -> Path:
    return config_folder() / "raw-scans" / f"{key}.json"


def _raw_files(key: str) -> dict[str, str]:
    """By role, the raw DICOM files of a case that this user has prepared."""
    with suppress(OSError, TypeError, ValueError):
        if re.fullmatch(r"[0-9a-f]{32}", key):
            return dict(json.loads(_index_file(key).read_bytes()))
    return {}
