"""Where the package keeps things between runs, and who may read them."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs

_NAME = "napari-pbnn"
# The folders of an absolute path, which may hold spaces but do not end in one.
_FOLDERS = re.compile(
    r"""(?<![^\s'"(=]) (?:[A-Za-z]:|~)? [/\\]+ (?=\S) (?:[^/\\\n]* [^/\\\s'"(:] [/\\]+)* (?=\S)""",
    re.VERBOSE,
)


def cache_folder() -> Path:
    """For what can be made again: samples, a review's cases, and the sample case."""
    chosen = os.environ.get("NAPARI_PBNN_CACHE")
    return Path(chosen or platformdirs.user_cache_path(_NAME, appauthor=False)).absolute()


def config_folder() -> Path:
    """For remembered answers."""
    chosen = os.environ.get("NAPARI_PBNN_CONFIG")
    return Path(chosen or platformdirs.user_config_path(_NAME, appauthor=False)).absolute()


def data_folder() -> Path:
    """For drafts, worklists and the reviews of read-only folders, which are never evicted."""
    chosen = os.environ.get("NAPARI_PBNN_DATA")
    return Path(chosen or platformdirs.user_data_path(_NAME, appauthor=False)).absolute()


def make_private(path: Path, within: Path | None = None) -> None:
    """Let only its owner read a file or folder, unless it lies in a shared folder.

    A folder is shared with those who may write in it, and they then get the owner's rights. That
    does not go for folders such as /tmp, nor for the package's own in the user's home.
    `within` is the folder that decides, where that is not the path's parent.
    """
    with suppress(OSError):  # It may be a colleague's, or on a disk that knows no permissions.
        outer = (within or path.absolute().parent).stat().st_mode
        everyone = outer & stat.S_IWOTH
        if path.name == _NAME or (everyone and outer & stat.S_ISVTX):
            mode = 0o700
        else:
            mode = 0o777 if everyone else 0o770 if outer & stat.S_IWGRP else 0o700
        path.chmod(mode | outer & stat.S_ISGID if path.is_dir() else mode & 0o666)


def make_private_folder(folder: Path) -> None:
    """Make a folder, and those above it that are missing, as `make_private` would leave them."""
    if not folder.parent.exists() or folder.parent.name == _NAME:
        make_private_folder(folder.parent)
    folder.mkdir(0o700, exist_ok=True)
    make_private(folder)


def without_paths(message: str) -> str:
    """Cut each absolute path in a message down to its last name, so that it can be stored."""
    return _FOLDERS.sub("", message)
