"""From paths to the cases that they hold, without reading a voxel.

Images may be `.nii`, `.nii.gz`, `.nii.bz2`, `.hdr`, `.mha`, `.mhd`, `.nrrd`, `.nhdr` or DICOM. A
cohort may have a folder for each case, a folder for each sequence, or one folder for all, and BIDS
is understood. A 4-D file, or nnU-Net's `_0000` to `_0003`, takes its order from `dataset.json` or
`--order`. Cases of one name get their parent folders' names, or else `-2`, `-3` and so on.

The names of BraTS and of Siemens, GE and Philips protocols are known, such as `t2f`, `MP RAGE`,
`BRAVO +C` and `T1 ohne KM`. Masks, phase images and subtractions are passed over. A whole set of
stripped, registered or converted copies wins over the originals. A DICOM study and the files beside
it are one case if their voxels agree.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io import file_names, layouts
from napari_pbnn.io.case_names import name_uniquely
from napari_pbnn.io.folders import DICOM_SUFFIXES, Listing, looks_like_dicom, walk
from napari_pbnn.io.formats import count_channels
from napari_pbnn.io.options import DEFAULT_OPTIONS, ReadOptions, choices_of, is_wanted
from napari_pbnn.io.scan import Scan
from napari_pbnn.io.source import CaseSource, SeveralCases
from napari_pbnn.io.truth_places import with_masks_elsewhere

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_cases(paths: Paths, options: ReadOptions = DEFAULT_OPTIONS) -> list[CaseSource]:
    """List the cases in a case's folder, in loose files, or in a cohort of any layout.

    A faulty case is listed like the others, and fails when it is read. So is a dead link or an
    unreadable folder that may have been a case: its `problem` gives the cause.
    """
    given = _as_paths(paths)
    for path in given:
        if not os.path.lexists(path):
            raise PbnnError(f"{path.name} does not exist: check its path.")
    fixed = _fixed_files(options)
    sources = _search(given)
    sequences = [fixed[role] for role in SEQUENCES if role in fixed]
    if sequences and (not sources or (len(sources) > 1 and len(sequences) == len(SEQUENCES))):
        folder = sequences[-1].parent
        sources = _holding(sources, sequences)[:1] or [CaseSource(folder.name, folder)]
    if not sources:
        raise PbnnError(
            f"No scans were found in {given[0].name if given else 'the input'}. Give a folder with "
            "NIfTI, Analyze, MetaImage, NRRD or DICOM files; unpack an archive first."
        )
    sources = name_uniquely(sources)
    if options.only:
        known = ", ".join(source.name for source in sources[:5])
        sources = [source for source in sources if is_wanted(source.name, options.only)]
        if not sources:
            raise PbnnError(f"--only {options.only} matches no case; names here include {known}.")
    if fixed and len(sources) > 1:
        sources = _holding(sources, list(fixed.values()))
        if len(sources) != 1:
            raise PbnnError(
                f"--{next(iter(fixed)).replace('_', '-')} names one file, but there are several "
                'cases. Give one case, or a pattern in quotes, such as "*_t1.nii.gz".'
            )
    return [replace(source, options=options) for source in sources]


def find_one(paths: Paths | CaseSource, options: ReadOptions) -> CaseSource:
    """The one case meant, carrying the options that apply to it."""
    if isinstance(paths, CaseSource):
        return paths if options == DEFAULT_OPTIONS else replace(paths, options=options)
    given = _as_paths(paths)
    sources = find_cases(given, options)
    direct = [s for s in sources if s.folder in given and not s.dicom and len(s.files) >= 3]
    meant = direct or [source for source in sources if not source.problem] or sources
    if len(meant) > 1:
        raise several_cases(sources)
    return meant[0]


def several_cases(sources: Sequence[CaseSource]) -> SeveralCases:
    """The refusal to choose among cases or studies."""
    kind = "DICOM studies" if all(source.dicom for source in sources) else "cases"
    listed = ", ".join(source.name for source in sources[:4]) + (", ..." * (len(sources) > 4))
    return SeveralCases(
        f"There are {len(sources)} {kind} here ({listed}), and one is needed. "
        "Open its own folder, or name it with --only.",
        sources,
    )


def looks_readable(paths: Paths) -> bool:
    """Whether the paths seem to hold scans, judged by a glance at the first few folders."""
    with suppress(PbnnError, OSError):
        for path in _as_paths(paths):
            if path.is_dir():
                for listing in islice(walk(path), 100):
                    if listing.images or any(map(looks_like_dicom, listing.others[:5])):
                        return True
            elif path.is_file() and (file_names.stem(path.name) or looks_like_dicom(path)):
                return True
    return False


def _as_paths(paths: Paths) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    # Links are not resolved: a link's own name is the one that tells its role.
    absolute = (Path(os.path.abspath(path)) for path in listed)  # noqa: PTH100
    return list(dict.fromkeys(map(file_names.header_of, absolute)))


def _fixed_files(options: ReadOptions) -> dict[str, Path]:
    """The options that name one file, and so can apply to one case only."""
    fixed = {}
    for role, choice in choices_of(options).items():
        if isinstance(choice, Scan):
            fixed[role] = choice.files[0]
        elif os.path.exists(choice):  # noqa: PTH110 (a pattern is no path on Windows)
            fixed[role] = _as_paths(choice)[0]
    return fixed


def _holding(sources: Sequence[CaseSource], files: Sequence[Path]) -> list[CaseSource]:
    return [source for source in sources if set(files).intersection(source.files)]


def _search(given: Sequence[Path]) -> list[CaseSource]:
    listings: list[Listing] = []
    loose = []
    for path in given:
        if path.name.startswith("._"):
            continue
        if not os.path.isfile(path) and (os.path.isdir(path) or not file_names.stem(path.name)):  # noqa: PTH112, PTH113 (Path's can raise)
            listings += walk(path)
        elif len(given) == 1 and looks_like_dicom(path):
            listings += [replace(each, images=[]) for each in walk(path.parent)]
        elif file_names.stem(path.name) is not None:
            loose.append(path)
        else:
            listings.append(Listing(path.parent, others=[path]))
    images = {each.folder: each.images for each in listings if each.images}
    others: dict[Path, dict[Path, None]] = defaultdict(dict)
    for each in listings:
        others[each.folder] |= dict.fromkeys(each.others)
    by_folder = [list(files) for files in others.values()]
    sources = layouts.group_folders(images) + _group_loose(loose)
    if any(looks_like_dicom(f) for files in by_folder for f in (*files[:5], *files[-5:])):
        from napari_pbnn.io.dicom.studies import find_studies

        sources += find_studies(by_folder)
    if not sources and images:  # This is too little for a case, and reading says what is lacking.
        folder, files = next(iter(images.items()))
        sources = [CaseSource(folder.name, folder, tuple(files))]
    unreadable = _unreadable_cases(given, listings, sources)
    sources = with_masks_elsewhere(layouts.without_twins(sources), images) + unreadable
    return sorted(dict.fromkeys(sources), key=lambda source: source.folder / source.name)


def _unreadable_cases(
    given: Sequence[Path], listings: Sequence[Listing], sources: Sequence[CaseSource]
) -> list[CaseSource]:
    """Stand-ins for what cannot be read and may have been a case."""
    claimed = {file for source in sources for file in (*source.files, source.label_file)}
    cases_under = Counter(at for s in sources for at in (s.folder, *s.folder.parents))
    case_folders = {s.folder for s in sources if cases_under[s.folder] == 1}
    known = {*cases_under, *(path.parent for path in given), *(given if len(given) == 1 else ())}
    problems: dict[Path, str] = {}
    for listing in listings:
        # Whatever lies inside the folder of a single case is not a case of its own.
        inside = case_folders & {listing.folder, *listing.folder.parents}
        if not inside or (listing.folder in given and listing.folder in listing.unreadable):
            problems |= dict(_problems(listing, claimed, listing.folder in known))
    # A folder that is numbered as the cases beside it was meant for one, whatever it holds.
    numbered = {_numbering(folder) for folder in cases_under} - {None}
    faulty = {at for path in problems for at in (path, *path.parents)}
    for folder in (listing.folder for listing in listings):
        accounted = folder in cases_under or folder in faulty or folder in given
        if not accounted and _numbering(folder) in numbered:
            problems[folder] = "Its folder holds no scans of a case. Add them, or move it away."
    unreadable = []
    for path, problem in problems.items():
        folder = next(parent for parent in path.parents if parent in known)
        parts = path.relative_to(folder).parts
        name = "_".join(file_names.stem(part) or part for part in parts[: 1 if parts[3:] else 3])
        unreadable.append(CaseSource(name, folder, problem=f"{name} cannot be read. {problem}"))
    return unreadable


def _numbering(folder: Path) -> Path | None:
    """The path with its name's numbers left open, or None if the name has none."""
    pattern, count = re.subn(r"\d+", "#", folder.name)
    return folder.with_name(pattern) if count else None


def _problems(listing: Listing, claimed: set[Path | None], top: bool) -> Iterator[tuple[Path, str]]:
    """What in a folder belongs to no case and cannot be read, each with a sentence on why.

    `top` says that the folder is a cohort's, so that a file in it stands for itself.
    """
    folder = listing.folder
    for path, reason in listing.unreadable.items():
        if path not in claimed and path.suffix.lower() not in DICOM_SUFFIXES:
            yield path, f"{reason[0].upper()}{reason[1:]}."
    if file_names.is_derived(folder.name):
        return
    strays = [f for f in listing.images if f not in claimed and not file_names.is_derived(f.name)]
    alone = not top and len(strays) == 1 and claimed.isdisjoint(listing.images)
    for file in strays:
        try:
            count_channels(file)
        except PbnnError as error:
            yield folder if alone else file, str(error)
    if claimed.isdisjoint(listing.others):
        slices = [f for f in listing.others if f.suffix.lower() in DICOM_SUFFIXES]
        if slices := slices or [f for f in listing.others[:5] if looks_like_dicom(f)]:
            from napari_pbnn.io.dicom.studies import read_studies

            if read_studies([slices[len(slices) // 2]])[1]:
                yield folder, "Its DICOM files are damaged, or are dead links. Export them again."


def _group_loose(files: Sequence[Path]) -> list[CaseSource]:
    if len(files) == 1:  # one file stands for the case that it is part of
        folder = files[0].parent
        beside = layouts.group_files(folder, next(walk(folder)).images or files)
        return _holding(beside, files) or [CaseSource(folder.name, folder, tuple(files))]
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parent].append(file)
    if len(by_folder) > 1 and len(files) <= len(SEQUENCES) + 1:  # one case, gathered by hand
        with suppress(ValueError):  # on Windows, files on two drives share no folder
            by_folder = defaultdict(list, {Path(os.path.commonpath(files)): list(files)})
    return [
        replace(source, name=layouts.shared_name(source.files) or source.name)
        if source.name == folder.name
        else source
        for folder, members in by_folder.items()
        for source in layouts.group_files(folder, members)
    ]
