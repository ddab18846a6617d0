"""Where a folder's review is kept: in the folder, or with the user where that is read-only."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from napari_pbnn.atomic import check_writable
from napari_pbnn.errors import PbnnError
from napari_pbnn.review.store import Store
from napari_pbnn.runs.cache import digest
from napari_pbnn.user_folders import data_folder, make_private_folder

STORE_FILE = "napari-pbnn-review.sqlite"


def open_store(folder: Path, likenesses: Callable[[], Collection[str]] = tuple) -> Store:
    """Open or make the folder's store, and merge in what was saved for it in the other place.

    Parameters
    ----------
    likenesses
        Gives the likenesses of its cases, by which a read-only folder is known after it has moved.
    """
    inside, here = folder / STORE_FILE, str(folder.resolve())
    others = list(_kept_by_user(here, likenesses))
    if _writable(inside):
        store = Store(inside, create=True)
    else:
        with suppress(OSError):  # `store_at` then names the cause.
            make_private_folder(_user_folder())
        store = others.pop(0) if others else store_at(_user_folder() / f"{digest(here)}.sqlite")
        if inside.is_file():
            store.merge(Store(inside))
    for other in others:
        store.merge(other)
        other.set(folder=here)
    if store.file.parent == _user_folder():
        store.set(folder=here)
    return store


def store_at(file: Path) -> Store:
    """Open or make a store in a file of the user's choice."""
    if file.is_dir():
        raise PbnnError(f"{file} is a folder. Give the store a file's name, such as {STORE_FILE}.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PbnnError(f"{file} cannot be written: {error.strerror}.") from error
    return Store(file, create=True)


def find_store(path: Path, likenesses: Callable[[], Collection[str]] = tuple) -> Store | None:
    """Find the store that `path` is, or that a review of that folder has made."""
    if path.is_file():
        return Store(path)
    if any(_kept_by_user(str(path.resolve()), likenesses)):
        return open_store(path, likenesses)
    return Store(path / STORE_FILE) if (path / STORE_FILE).is_file() else None


def _writable(file: Path) -> bool:
    with suppress(PbnnError):
        check_writable(file)  # The journal needs the folder, too.
        return not file.exists() or os.access(file, os.W_OK)
    return False


def _user_folder() -> Path:
    return data_folder() / "reviews"


def _kept_by_user(here: str, likenesses: Callable[[], Collection[str]]) -> Iterator[Store]:
    """The user's stores of this folder, or of one that is gone and held mostly the same scans."""
    for file in sorted(_user_folder().glob("*.sqlite")):
        try:
            store = Store(file)
            folder = store.setting("folder")
        except PbnnError:
            if file.stem == digest(here):
                raise
            continue
        if folder == here:
            yield store
        elif folder and not any(Path(folder).glob("*")):
            theirs = {case.likeness for case in store.cases()}
            if 2 * len(theirs.intersection(likenesses())) > len(theirs):
                yield store
