"""Listing the files under a folder that could be scans."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from napari_pbnn.data.limits import MAX_FILES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import stem

_SKIPPED_FOLDERS = {"__macosx", "__pycache__", "$recycle.bin", "system volume information"}
_BIDS_SIDE_FOLDERS = {"derivatives", "sourcedata", "code"}
_BIDS_OTHER_SCANS = {"func", "dwi", "fmap", "perf", "pet", "swi"}
_NOT_DICOM = re.compile(
    r".*\.(json|txt|[ct]sv|md|xml|html?|pdf|png|jpe?g|gif|log|ini|inf|exe|dll|zip|py|np[yz]|z?raw"
    r"|bval|bvec|safetensors|xlsx)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Listing:
    """One folder's image files, and its other files, which may be DICOM."""

    folder: Path
    images: list[Path]
    others: list[Path]


def walk(root: Path) -> Iterator[Listing]:
    """List `root` and the folders under it, nearest first, leaving out hidden files."""
    waiting, seen, count = deque([root]), set(), 0
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:  # links can form a loop
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as found:
                entries = sorted((e for e in found if e.name[0] != "."), key=lambda e: e.name)
        except OSError as error:
            if folder == root:
                raise PbnnError(f"{root} cannot be listed: {error.strerror}.") from error
            continue
        if (count := count + len(entries)) > MAX_FILES:
            raise PbnnError(f"{root} holds more than {MAX_FILES:,} files: choose a part of it.")
        skipped = set(_SKIPPED_FOLDERS)
        if any(entry.name.startswith("sub-") for entry in entries):
            skipped |= _BIDS_SIDE_FOLDERS
        if any(entry.name == "anat" for entry in entries):
            skipped |= _BIDS_OTHER_SCANS
        listing = Listing(folder, [], [])
        for entry in entries:
            if entry.is_dir():
                if entry.name.lower() not in skipped:
                    waiting.append(folder / entry.name)
            elif stem(entry.name) is not None:
                listing.images.append(folder / entry.name)
            elif entry.is_file() and not _NOT_DICOM.fullmatch(entry.name):
                listing.others.append(folder / entry.name)
        yield listing


def looks_like_dicom(file: Path) -> bool:
    """Judge by a file's first bytes, since DICOM files are often named without a suffix."""
    try:
        with file.open("rb") as stream:
            start = stream.read(132)
    except OSError:
        return False
    # Old archives leave out the preamble and begin with a tag of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\10\0") and start[3:4] == b"\0")
