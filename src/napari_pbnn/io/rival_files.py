"""Choosing among files that are named for one sequence, where a tool made one from the other."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from napari_pbnn.io.dcm2niix import one_a_series
from napari_pbnn.io.file_names import PROCESSED, REGISTERED, STRIPPED, Name, stem, words_of

Rivals = dict[str, list[Path]]


def narrow(offered: Mapping[str, Sequence[Path]], parsed: Mapping[Path, Name]) -> Rivals:
    """By sequence, the files that remain when copies and by-products have given way."""
    rivals = {role: one_a_series(role, files) for role, files in offered.items() if files}

    def keep(wanted: Callable[[Path], bool]) -> None:
        for role, files in rivals.items():
            rivals[role] = list(filter(wanted, files)) or files

    # The models need stripped and registered scans, but only a whole set of them will do. The
    # scan that the others were registered to needs no copy.
    for words, spared in ((STRIPPED, 0), (REGISTERED, 1)):
        counts = {file: _count(file, words) for files in rivals.values() for file in files}
        marked = {file for file, count in counts.items() if count == max(counts.values())}
        if sum(map(marked.isdisjoint, rivals.values())) <= spared:
            keep(marked.__contains__)
    usual = {parsed[files[0]].rest for files in rivals.values() if len(files) == 1}
    if len(usual) == 1:
        keep(lambda file: parsed[file].rest in usual)
    if usual:  # Where every sequence has a processed copy, the user may mean either set.
        for role, files in rivals.items():
            rivals[role] = [f for f in files if not any(_is_made_from(f, each) for each in files)]
    return rivals


def _count(file: Path, words: frozenset[str]) -> int:
    return sum(word in words for word in words_of(stem(file.name) or ""))


def _is_made_from(file: Path, other: Path) -> bool:
    """Whether a name is another with a tool's word appended. Any other may be a second scan."""
    words, start = (words_of(stem(each.name) or "") for each in (file, other))
    return words[: len(start)] == start and not PROCESSED.isdisjoint(words[len(start) :])
