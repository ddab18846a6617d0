"""Which image files belong together as a case."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import dataset_json, file_names
from napari_pbnn.io.dcm2niix import with_sidecars, without_postfixes
from napari_pbnn.io.formats import count_channels
from napari_pbnn.io.sequence_words import ACQUISITION
from napari_pbnn.io.source import CaseSource

_CHANNEL = re.compile(r"(.+)_00[01]\d")
_BIDS = re.compile(r"sub-[^_]+(_ses-[^_]+)?(?=_)")
_GENERIC = re.compile(
    r"(nifti|nii|nrrd|mha|image|img|scan|volume|file|input)s?|gz|mri?|anat|structural"
    r"|(pre)?processed|(co)?registered|converted|stripped|dicoms?|dcm|data"
)
_OF_EXPORTS = file_names.word_set("raw orig original source export exported dcm2niix dicomobj")
_NOT_OF_A_CASE = {w for w in ACQUISITION | file_names.PROCESSED if len(w) > 1}

Key = tuple[str, ...]


def group_folders(images: Mapping[Path, Sequence[Path]]) -> list[CaseSource]:
    """Find the cases among the image files of a tree, given by folder."""
    sources = [
        source
        for folder, files in _lift_role_folders(images).items()
        for source in group_files(folder, files)
        if _could_be_case(source)
    ]
    # Odds and ends inside a case's folder, or beside a cohort's, are not cases of their own.
    whole = [source for source in sources if len(_sequences_in(source)) >= 3]
    complete, case_folders = set(whole), {source.folder for source in whole}
    cohort_folders = {parent for folder in case_folders for parent in folder.parents}
    return [
        source
        for source in sources
        if source in complete
        or not (
            case_folders.intersection(source.folder.parents)
            or (source.folder in cohort_folders and len(source.files) == 1)
        )
    ]


def group_files(folder: Path, files: Sequence[Path]) -> list[CaseSource]:
    """Split one folder's image files into cases, and find their truths elsewhere."""
    parsed = {
        file: file_names.parse(file_names.words_of(without_postfixes(name)))
        for file in files
        for name in [file_names.title(file, folder)]
    }
    groups = _by_name(parsed) or _by_number(folder, parsed) or {folder.name: list(files)}
    described = next(
        (f for at in (folder, folder.parent) if (f := at / dataset_json.FILE_NAME).is_file()), None
    )
    labels = _labels_beside(folder)
    sources = []
    for name, members in groups.items():
        source = CaseSource(name or folder.name, folder, tuple(members), description=described)
        if bids := _BIDS.match(members[0].name):
            source = replace(source, name=bids[0], label_file=_bids_truth(folder, bids[0]))
        sources.append(replace(source, label_file=source.label_file or labels.get(name)))
    return sources


def without_twins(sources: Sequence[CaseSource]) -> list[CaseSource]:
    """Of a DICOM study and the files that were converted from it, keep the better stocked.

    They may be one examination if they are alone in one folder, but for subfolders with names such
    as ``DICOM`` and ``nifti``, or the one that dcm2niix named the files after. Their voxels decide.
    Otherwise both are cases, unless the study lies in the files' own folder: that draws a warning.
    """
    studies: dict[Key, list[CaseSource]] = defaultdict(list)
    converted: dict[Key, list[CaseSource]] = defaultdict(list)
    for source in sources:
        (studies if source.dicom else converted)[_place(source.folder)].append(source)
    twins = defaultdict(list)
    for place, study in ((place, each) for place, own in studies.items() for each in own):
        # Inside a disc's DICOM folder there are further folders, with any names.
        homes = [place, *(_place(at) for at in study.folder.parents if _is_dicom(at.name))]
        files = [source for home in homes for source in converted.get(home, ())] or [
            source
            for source in converted.get(place[:-1], ())
            if all(file.name.startswith(f"{study.folder.name}_") for file in source.files[:3])
        ]
        if len(set(files)) == 1:
            twins[files[0]].append(study)
    kept: dict[CaseSource, CaseSource | None] = {source: source for source in sources}
    for source, (study, *others) in twins.items():
        if not others:
            from napari_pbnn.io.dicom.conversion import is_converted_from

            names = file_names.parse_together(
                [file_names.title(f, source.folder) for f in source.files]
            )
            parsed = with_sidecars(dict(zip(source.files, names, strict=True)))
            named = {name.role for name in parsed.values()}
            has_truth = "truth" in named and len(named.intersection(SEQUENCES)) >= 3
            stocked = named >= set(SEQUENCES) or has_truth
            scans = sorted(parsed, key=lambda file: parsed[file].role not in SEQUENCES)
            if is_converted_from(scans, study.files):
                kept[study if stocked else source] = None
            elif stocked and study.folder.is_relative_to(source.folder):
                kept[study], kept[source] = None, replace(source, unread_dicom=True)
    return list(filter(None, kept.values()))


def is_generic(name: str) -> bool:
    """Whether a folder's name, such as "nifti", says nothing of whose scans it holds."""
    return bool(words := file_names.words_of(name)) and all(map(_GENERIC.fullmatch, words))


def _place(folder: Path) -> Key:
    return tuple(
        word
        for part in folder.parts
        if (word := " ".join(w for w in file_names.words_of(part) if not _says_nothing(w)))
    )


def _says_nothing(word: str) -> bool:
    return word in _OF_EXPORTS or is_generic(word)


def _is_dicom(name: str) -> bool:
    return name.lower() in ("dicom", "dicoms", "dcm", "dicomobj")


def shared_name(files: Iterable[Path]) -> str:
    """The whole words with which all the files' names begin."""
    start = os.path.commonprefix([f"{file_names.stem(file.name)}_" for file in files])  # noqa: RUF071
    return re.sub(r"[\W_]*[^\W_]*$", "", start, count=1)


def _by_name(parsed: Mapping[Path, file_names.Name]) -> dict[str, list[Path]]:
    """Group files that are named for their sequences; empty if they are not."""
    scans = {file: name for file, name in parsed.items() if name.role in SEQUENCES}
    counts = Counter(name.role for name in scans.values())
    if len(counts) < 2:
        return {}
    keys: list[Callable[[Path, file_names.Name], Key]] = [
        lambda file, name: file_names.words_of(m[0]) if (m := _BIDS.match(file.name)) else (),
        lambda file, name: tuple(word for word in name.before if word not in _NOT_OF_A_CASE),
        lambda file, name: _up_to_last_number(name.rest),  # t1_007, but not t1_bias
    ]
    for key_of in keys if max(counts.values()) > 1 else ():
        groups: dict[Key, list[Path]] = defaultdict(list)
        for file, name in scans.items():
            groups[key_of(file, name)].append(file)
        if sum(len({scans[f].role for f in group}) >= 2 for group in groups.values()) < 2:
            continue
        titles = {
            key: shared
            if file_names.words_of(shared := shared_name(group)) == key
            else "_".join(key)
            for key, group in groups.items()
        }
        for file in sorted(parsed.keys() - scans.keys()):
            rest = parsed[file].rest
            plain = tuple(word for word in rest if word not in file_names.TRUTH_WORDS)
            starts = (words[:n] for words in (rest, plain) for n in range(len(words), 0, -1))
            if owner := next((start for start in starts if start in groups), None):
                groups[owner].append(file)
        return {titles[key]: group for key, group in groups.items()}
    return {"": list(parsed)}


def _up_to_last_number(words: Key) -> Key:
    numbered = [at for at, word in enumerate(words) if re.search(r"\d\d|^\d$", word)]
    return words[: numbered[-1] + 1] if numbered else ()


def _by_number(folder: Path, parsed: Mapping[Path, file_names.Name]) -> dict[str, list[Path]]:
    """Group 4-D files and numbered files; empty if there are none."""
    stems = {file: file_names.stem(file.name) or "" for file in parsed}
    scans = [file for file in parsed if not file_names.is_derived(stems[file])]
    groups: dict[str, list[Path]] = defaultdict(list)
    if any(map(_is_4d, scans[:3])):
        groups.update({stems[file]: [file] for file in scans})
    elif scans and all(_CHANNEL.fullmatch(stems[file]) for file in scans):
        for file in scans:
            groups[stems[file][:-5]].append(file)
    else:
        for file in scans:
            groups[re.sub(r"[\W_]*\d+$", "", stems[file])].append(file)
        if not folder.name.lower().startswith("imagest") and (
            sum(len(group) >= 3 for group in groups.values()) < 2
        ):
            return {}
    if len(groups) == 1 and not folder.name.lower().startswith("images"):
        return {}
    owners = {file_names.words_of(name): group for name, group in groups.items()}
    for file, name in parsed.items():
        if name.role == "truth":
            plain = tuple(word for word in name.rest if word not in file_names.TRUTH_WORDS)
            only = next(iter(groups.values())) if len(groups) == 1 else []
            owners.get(plain, only).append(file)
    return groups


def _is_4d(file: Path) -> bool:
    with suppress(PbnnError):
        return count_channels(file) >= 3
    return False


def _lift_role_folders(images: Mapping[Path, Sequence[Path]]) -> dict[Path, list[Path]]:
    """Count the files of folders such as ``T1/`` and ``labels/`` as their parent's."""
    roles = {
        folder: role
        for folder, files in images.items()
        if (role := file_names.role_of(folder.name))
        and all(
            file_names.role_of(file_names.title(file, folder)) in (role, None) for file in files
        )
    }
    offered = defaultdict(set)
    for folder, role in roles.items():
        offered[folder.parent].add(role)
    for folder in offered.keys() & images.keys():
        offered[folder].update(
            file_names.role_of(file_names.title(f, folder)) or "" for f in images[folder]
        )
    lifted: dict[Path, list[Path]] = defaultdict(list)
    for folder, files in images.items():
        lift = folder in roles and len(offered[folder.parent].intersection(SEQUENCES)) >= 2
        lifted[folder.parent if lift else folder].extend(files)
    return {folder: files for folder, files in lifted.items() if files}


def _sequences_in(source: CaseSource) -> set[str]:
    roles = {file_names.role_of(file_names.title(file, source.folder)) for file in source.files}
    return {role for role in SEQUENCES if role in roles}


def _could_be_case(source: CaseSource) -> bool:
    """Tell scans, even too few of them, from a folder of labels or results."""
    if _sequences_in(source) or source.folder.name.lower().startswith("imagest"):
        return True
    if file_names.is_derived(source.folder.name):
        return False
    scans = [
        f for f in source.files if not file_names.is_derived(file_names.title(f, source.folder))
    ]
    # A case that is named after its file and not its folder was grouped as 4-D already.
    return len(scans) >= 3 or source.name != source.folder.name or any(map(_is_4d, scans))


def _labels_beside(folder: Path) -> dict[str, Path]:
    """For ``imagesTr``, the files of ``labelsTr`` by case name."""
    if not folder.name.lower().startswith("images"):
        return {}
    wanted = "labels" + folder.name.lower().removeprefix("images")
    with suppress(OSError):
        return {
            stem: file
            for sibling in folder.parent.iterdir()
            if sibling.name.lower() == wanted
            for file in sibling.iterdir()
            if (stem := file_names.stem(file.name))
        }
    return {}


def _bids_truth(folder: Path, subject: str) -> Path | None:
    """A subject's one segmentation among derivatives whose name says that people made them."""
    parts = subject.split("_")
    if len(folder.parents) <= len(parts):
        return None
    found = [
        file
        for pipeline in (folder.parents[len(parts)] / "derivatives").glob("*")
        if file_names.CERTAIN_TRUTH.union(["labels"]).intersection(
            file_names.words_of(pipeline.name)
        )
        for file in pipeline.joinpath(*parts, "anat").glob(f"{subject}_*")
        if file_names.role_of(file_names.stem(file.name) or "") == "truth"
    ]
    return found[0] if len(found) == 1 else None
