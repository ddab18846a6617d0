"""Listing the files under a folder that could be scans."""

import errno
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_pbnn.data.limits import MAX_FILES
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import header_of, stem

DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")

_SYSTEM_FOLDERS = {
    *("__macosx", "__pycache__", "$recycle.bin", "system volume information", "lost+found")
}
_BIDS_SIDE_FOLDERS = {"derivatives", "sourcedata", "code"}
_BIDS_OTHER_SCANS = {"func", "dwi", "fmap", "perf", "pet", "swi"}
_NOT_DICOM = re.compile(
    r".*\.(json|txt|[ct]sv|md|xml|html?|pdf|png|jpe?g|gif|log|ini|inf|exe|dll|zip|py|np[yz]|z?raw"
    r"|bval|bvec|safetensors|xlsx)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Listing:
    """What one folder holds.

    Attributes
    ----------
    images, others
        Its image files, and its other files, which may be DICOM. Dead links are among them.
    unreadable
        The cause, for each dead link that may have led to a folder, or for the folder itself.
    """

    folder: Path
    images: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)


def walk(root: Path) -> Iterator[Listing]:
    """List `root` and the folders under it, nearest first, leaving out hidden files.

    Links are followed last, so a folder that has several names is listed once, under its own.
    A link to a folder above itself is not followed.
    """
    folders, links = deque([(root, Path(os.path.realpath(root)))]), deque[tuple[Path, Path]]()
    seen, count = set(), 0
    while folders or links:
        folder, real = (folders or links).popleft()
        if real in seen:
            continue
        seen.add(real)
        try:
            entries = _entries(folder)
        except OSError as error:
            yield Listing(folder, unreadable={folder: cause(folder, error)})
            continue
        if (count := count + len(entries)) > MAX_FILES:
            raise PbnnError(f"{root.name} holds more than {MAX_FILES:,} files: choose a part.")
        listing = Listing(folder)
        for entry in entries:
            path, problem = folder / entry.name, ""
            try:
                if entry.is_symlink():
                    entry.stat()
            except OSError as error:
                problem = cause(path, error)
            if not problem and entry.is_dir():
                if not entry.is_symlink():
                    folders.append((path, real / entry.name))
                elif not real.is_relative_to(target := Path(os.path.realpath(path))):
                    links.append((path, target))
            elif stem(entry.name) is not None:
                listing.images.append(path)
            elif header_of(path) != path:
                continue
            elif (problem or entry.is_file()) and not _NOT_DICOM.fullmatch(entry.name):
                listing.others.append(path)
                if problem:
                    listing.unreadable[path] = problem
        yield listing


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without those that hold no anatomical scans."""
    # A folder can allow listing and still refuse access, or leave no room for a file's name.
    with suppress(FileNotFoundError):
        (folder / "a file with a name of ordinary length").lstat()
    with os.scandir(folder) as found:
        entries = sorted((e for e in found if e.name[0] != "."), key=lambda e: e.name)
    skipped = set(_SYSTEM_FOLDERS)
    if any(entry.name.startswith("sub-") for entry in entries):
        skipped |= _BIDS_SIDE_FOLDERS
    if any(entry.name == "anat" for entry in entries):
        skipped |= _BIDS_OTHER_SCANS
    return [entry for entry in entries if entry.name.lower() not in skipped]


def cause(path: Path, error: OSError) -> str:
    """Say why a file or folder could not be opened, without giving its path."""
    if error.errno == errno.ELOOP:
        return "it is a loop of links"
    if error.errno == errno.ENAMETOOLONG:
        return "its folders are nested too deeply"
    if isinstance(error, FileNotFoundError | NotADirectoryError) and os.path.islink(path):  # noqa: PTH114 (Path.is_symlink can raise)
        return "it is a link to something that is not there"
    return error.strerror or "the system gave no reason"


def looks_like_dicom(file: Path) -> bool:
    """Judge by a file's first bytes, since DICOM files are often named without a suffix."""
    try:
        with file.open("rb") as stream:
            start = stream.read(132)
    except OSError:
        return False
    # Old archives leave out the preamble and begin with a tag of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\10\0") and start[3:4] == b"\0")
