"""Where a case's masks lie when they are not among its scans."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_pbnn.data.regions import REGIONS
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io import file_names, layouts
from napari_pbnn.io.file_names import NOT_TRUTH, PREDICTED, TRUTH_WORDS, role_of, words_of
from napari_pbnn.io.label_names import NECROTIC, OEDEMA, kind_of
from napari_pbnn.io.source import CaseSource

_PARTS = (*REGIONS, OEDEMA, NECROTIC)
_OF_MASKS = file_names.word_set("mask masks annotation annotations roi rois")
_LEVELS = 3  # How far above a case's folder the folder of truths may branch off.


def with_masks_elsewhere(
    sources: Sequence[CaseSource], images: Mapping[Path, Sequence[Path]]
) -> list[CaseSource]:
    """Add to each case the masks in its subfolders, or else those in a folder of truths.

    `images` are the image files that the search found, by folder.
    """
    sharing = Counter(at for source in sources for at in (source.folder, *source.folder.parents))
    claimed = {file for source in sources for file in source.files}
    below: dict[Path, list[Path]] = {}
    for folder, files in images.items():
        for owner in (folder, *folder.parents[:2]):
            if sharing[owner] == 1:
                below.setdefault(owner, []).extend(_masks_among(files, owner))
    shelves = _Shelves()
    found = []
    for source in sources:
        own = [*below.get(source.folder, ())]
        if not source.dicom and sharing[source.folder] == 1:
            own += [file for file in shelves.files(source.folder) if is_seg_name(file)]
        masks = [*source.other_masks, *(file for file in own if file not in claimed)]
        if not (source.label_file or any(map(_is_truth, (*source.files[:50], *masks)))):
            masks += shelves.truths_of(source)
        found.append(replace(source, other_masks=tuple(dict.fromkeys(masks))))
    return found


def mask_name(file: Path, case_folder: Path) -> str:
    """The text that says what a mask shows. Its folder's name counts if it speaks of masks."""
    own = file_names.stem(file.name) or file.stem
    if not file.is_relative_to(case_folder):
        return f"{own} label"  # It was found in a folder of truths.
    words = words_of(" ".join(file.parent.relative_to(case_folder).parts))
    telling = [w for w in words if kind_of(w) or w == "non" or file_names.is_derived(w)]
    return " ".join([own, *telling])


def is_seg_name(file: Path) -> bool:
    """Whether a file is named as a truth in DICOM."""
    return file.suffix.lower() == ".dcm" and role_of(file.stem) == "truth"


def _is_truth(file: Path) -> bool:
    return role_of(file_names.stem(file.name) or "") == "truth" or is_seg_name(file)


def _masks_among(files: Sequence[Path], case_folder: Path) -> list[Path]:
    """The files of a folder within a case's that could be its truth, or a part of it."""
    folder = " ".join(files[0].parent.relative_to(case_folder).parts)
    names = {file: file_names.stem(file.name) or "" for file in files}
    if NOT_TRUTH.intersection(words_of(folder)) or (
        folder and any(PREDICTED.intersection(words_of(name)) for name in names.values())
    ):
        return []  # These are results.
    of_masks = _is_of_truths(folder) or TRUTH_WORDS.issuperset(words_of(folder))
    return [
        file
        for file, name in names.items()
        if role_of(name) not in SEQUENCES and (of_masks or kind_of(f"{name} {folder}") in _PARTS)
    ]


def _is_of_truths(name: str) -> bool:
    words = words_of(name)
    named = any(word in _OF_MASKS or role_of(word) == "truth" for word in words)
    return named and NOT_TRUTH.isdisjoint(words)


class _Shelves:
    """The folders of truths near the cases of one search, each listed only once."""

    def __init__(self) -> None:
        self.files: Callable[[Path], list[Path]] = cache(_listed)
        self._within = cache(self._folders_of_truths)
        self._by_case = cache(self._index)

    def truths_of(self, source: CaseSource) -> list[Path]:
        """The masks that bear the case's name, in the nearest folder of truths that has any."""
        names = [source.name, "" if source.dicom else layouts.shared_name(source.files), ""]
        for folder in self._folders(source):
            # Beside a case's own "images", its "labels" need not repeat the name.
            own = layouts.is_generic(source.name) and folder.parent == source.folder.parent
            for words in map(_case_words, names):
                if (words or own) and (found := self._by_case(folder).get(words)):
                    return found
        return []

    def _folders(self, source: CaseSource) -> Iterator[Path]:
        path_words = words_of(" ".join(source.folder.parts[-_LEVELS:]))
        for branch in (source.folder, *source.folder.parents)[:_LEVELS]:
            rest = source.folder.relative_to(branch)
            for shelf, extra in self._within(branch.parent):
                # "labels_test" is for "images_test" alone, and "brain_masks" for nobody.
                if shelf != branch and extra.issubset(path_words):
                    yield from dict.fromkeys([shelf / rest, shelf / rest.parent])

    def _folders_of_truths(self, parent: Path) -> list[tuple[Path, set[str]]]:
        """Each with the other words in its name. Those called "masks" come last."""
        found = [
            (path, set(_case_words(path.name)))
            for path in self.files(parent)
            # labelsTr belongs to imagesTr, and the cases of imagesTs may be numbered alike.
            if _is_of_truths(path.name) and path.name.lower() != "labelstr"
        ]
        return sorted(found, key=lambda pair: role_of(pair[0].name) != "truth")

    def _index(self, folder: Path) -> dict[tuple[str, ...], list[Path]]:
        """A folder's masks by case. A case may have a folder of its own in it."""
        index: dict[tuple[str, ...], list[Path]] = {}
        for path in self.files(folder):
            inside = self.files(path)
            for file in inside or [path]:
                if name := file_names.stem(file.name) or is_seg_name(file) * file.stem:
                    owner = name if not inside else path.name
                    index.setdefault(_case_words(owner), []).append(file)
        if not _is_of_truths(folder.name):  # It may be the case's own.
            index.setdefault(_case_words(folder.name), index.get((), []))
        return index


def _case_words(name: str) -> tuple[str, ...]:
    """A name without the words that say that it is a mask, or of which part."""
    return tuple(
        word
        for word in words_of(name)
        if not (word in TRUTH_WORDS | _OF_MASKS or role_of(word) == "truth")
        and (kind_of(word) not in _PARTS and word != "non")
    )


def _listed(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if name[0] != "."]  # noqa: PTH208 (it is quicker)
    return []
