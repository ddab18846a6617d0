"""Telling DICOM files apart by patient and study."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.data.limits import MAX_STUDY_FILES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.dicom.headers import DamagedFile, Frame, Study, read_frames, read_segmentation
from napari_pbnn.io.dicom.series import stack
from napari_pbnn.io.folders import walk
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource

# Up to this many files, a search reads every header.
FEW_FILES = 1500
_MOST_OTHER_FILES = 50


def find_studies(folders: Sequence[Sequence[Path]]) -> list[CaseSource]:
    """One source for each study among files, given folder by folder.

    In a large archive, a folder whose first, middle and last files agree is taken to hold one
    study. Reading the case then checks every header, so studies are never mixed.
    """
    glance = sum(map(len, folders)) > FEW_FILES
    files: dict[Study, list[Path]] = defaultdict(list)
    masks: dict[Study, list[Path]] = defaultdict(list)
    for members in filter(None, folders):
        studies: dict[Study, list[Frame]] = {}
        if glance:
            studies, _ = read_studies({members[0], members[len(members) // 2], members[-1]})
        if len(studies) == 1:
            files[next(iter(studies))].extend(members)
            continue
        studies, damaged = read_studies(members)
        for study, frames in studies.items():
            files[study].extend([*dict.fromkeys(frame.file for frame in frames), *damaged])
        images = {frame.file for frames in studies.values() for frame in frames}
        # A segmentation is one file, so a folder of many others is CT or the like.
        for file in [file for file in members if file not in images][:_MOST_OTHER_FILES]:
            if found := read_segmentation(file):
                masks[found[0]].append(file)
    sources = zip(files, sources_of(files), strict=True)
    return [replace(source, other_masks=tuple(masks[study])) for study, source in sources]


def sources_of(files: Mapping[Study, Sequence[Path]]) -> list[CaseSource]:
    """Name studies after their folders, never after their patients."""
    folders = {study: _common_folder(members) for study, members in files.items()}
    sharing = Counter(folders.values())
    sources = []
    for study, folder in folders.items():
        source = CaseSource(
            folder.name, folder, tuple(files[study]), dicom=True, display_id=study.display_id
        )
        if sharing[folder] > 1:
            tag = hashlib.sha256(study.uid.encode()).hexdigest()[:6]
            source = replace(source, name=f"{folder.name}_study-{tag}")
        sources.append(source)
    return sources


def _common_folder(files: Sequence[Path]) -> Path:
    try:
        return Path(os.path.commonpath({file.parent for file in files}))
    except ValueError:  # On Windows, two drives share no folder.
        return files[0].parent


def read_studies(files: Iterable[Path]) -> tuple[dict[Study, list[Frame]], dict[Path, str]]:
    """Every MR slice by study, and the damaged files, each with its series UID if it has one."""
    studies, damaged = defaultdict(list), {}
    for file in files:
        try:
            for frame in read_frames(file):
                studies[frame.study].append(frame)
        except DamagedFile as damage:
            damaged[file] = damage.series_uid
    return studies, damaged


def study_of(case: Case) -> Study | None:
    """The DICOM study that a case was read or prepared from, or None for any other case.

    No case holds the patient's ID or the date, so that no saved result can. They are read again
    from a file of the study, and are empty if that has gone or the case has a pseudonym.
    """
    series = [origin.series for origin in case.origins.values() if origin.series]
    for each in series:
        with suppress(DamagedFile):
            for frame in read_frames(Path(each.file))[:1]:
                if frame.series_uid == each.series_uid:
                    return frame.study
    return Study(series[0].study_uid, "", "") if series else None


def check_count(name: str, files: Sequence[Path]) -> None:
    """Refuse more files than any study has."""
    if len(files) > MAX_STUDY_FILES:
        raise PbnnError(
            f"{name} has {len(files):,} files, more than the limit of {MAX_STUDY_FILES:,} for one "
            "study. Export only its anatomical series."
        )


def series_at(path: Path) -> Scan:
    """The one series in a folder, or the series that a file belongs to."""
    files = [f for at in walk(path if path.is_dir() else path.parent) for f in at.others]
    check_count(path.name, files)
    found = [series.scan for frames in read_studies(files)[0].values() for series in stack(frames)]
    found = [scan for scan in found if path.is_dir() or path in scan.files]
    if len(found) != 1:
        raise PbnnError(
            f"{path.name} holds {len(found)} MR series where one is needed. Give the study's "
            "folder as the case, and choose series by their numbers."
        )
    return found[0]
