"""Giving cases names that tell them apart, and that any file system takes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io import file_names, layouts
from napari_pbnn.io.source import CaseSource

_RESERVED_ON_WINDOWS = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\..*)?", re.IGNORECASE
)
_MOST_LETTERS, _MOST_BYTES = 100, 240


def name_uniquely(sources: Sequence[CaseSource]) -> list[CaseSource]:
    """Tell namesakes apart by their parent folders, and failing that by a number.

    A name such as "nifti" has namesakes even where this search has found none.
    """
    titles = [safe_name(_own_name(source)) for source in sources]
    for level in range(3):
        counts = Counter(map(folded, titles))
        for index, source in enumerate(sources):
            above = source.folder.parts[::-1][source.name == source.folder.name :]
            shared = counts[folded(titles[index])] > 1 or layouts.is_generic(titles[index])
            if shared and level < len(above) - 1:
                titles[index] = safe_name(f"{above[level]}_{titles[index]}")
    return [
        replace(source, name=name)
        for source, name in zip(sources, unique_names(titles), strict=True)
    ]


def _own_name(source: CaseSource) -> str:
    """Where the folder's name says nothing, the files' may hold the case's number."""
    if layouts.is_generic(source.name) and not source.dicom:
        scans = [
            f
            for f in source.files
            if file_names.role_of(file_names.stem(f.name) or "") in SEQUENCES
        ]
        if re.search(r"\d\d", shared := layouts.shared_name(scans)):
            return shared
    return source.name


def unique_names(names: Iterable[str]) -> list[str]:
    """Number repeats (a, a-2), taking no name that another has."""
    names = list(names)
    wanted, taken, unique = {folded(name) for name in names}, set(), []
    for name in names:
        candidate, number = name, 1
        while folded(candidate) in taken or (number > 1 and folded(candidate) in wanted):
            number += 1
            candidate = f"{name}-{number}"
        taken.add(folded(candidate))
        unique.append(candidate)
    return unique


def folded(name: str) -> str:
    """A name as macOS and Windows compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def safe_name(name: str) -> str:
    """The nearest name that a folder can have on Windows, macOS and Linux alike."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]', "_", name)[-_MOST_LETTERS:]
    name = name.encode()[-_MOST_BYTES:].decode(errors="ignore").strip(" .") or "case"
    return f"_{name}" if _RESERVED_ON_WINDOWS.fullmatch(name) else name
