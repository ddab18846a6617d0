"""The user's cache: private, limited in size, and holding only what can be made again."""

import hashlib
import json
import os
import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_file, clear_leftovers
from napari_pbnn.errors import PbnnError
from napari_pbnn.user_folders import cache_folder, make_private, make_private_folder

T = TypeVar("T")
Fields = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

VERSION = 3
"""Raised whenever scans are read, or read-outs or findings made, in another way."""
KEPT_DAYS = 30
DEFAULT_LIMIT_GB = 20.0
DAMAGE = (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)
"""What reading a damaged record raises."""

_PROBED_VALUES = 20_000
_CASE_FOLDER = re.compile(r"[0-9a-f]{32}")


class SetupError(PbnnError):
    """The model, the device or the cache is at fault, so the next case would fail too."""


def json_digest(content: Any) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def digest(*content: Any) -> str:
    """A short name for anything that JSON can hold. Reviews store it, so it must not change."""
    return json_digest(content)[:32]


def file_digest(file: Path) -> str:
    """SHA-256 of a file's bytes."""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise PbnnError(f"{file} cannot be read: {error.strerror}.") from error


def write_record(file: Path, fields: Fields, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write JSON fields and arrays as one .npz file, without pickles."""
    arrays = {"fields": np.frombuffer(json.dumps(fields).encode(), np.uint8), **arrays}
    # np.savez_compressed has no level to set, and its own takes several times as long.
    with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            archive.compression = zipfile.ZIP_DEFLATED if _shrinks(array) else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.ascontiguousarray(array), allow_pickle=False)


def _shrinks(array: NDArray[Any]) -> bool:
    """Whether compressing is worth its time. Probabilities would lose a tenth, in seconds."""
    probe = array.flat[:: array.size // _PROBED_VALUES + 1].tobytes()
    return len(zlib.compress(probe, 1)) < 0.75 * len(probe)


@contextmanager
def open_record(file: Path) -> Iterator[tuple[Fields, Arrays]]:
    """Yield what `write_record` wrote. Each array is read when it is asked for."""
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        yield json.loads(arrays["fields"].tobytes()), arrays


def record_name(fingerprint: str, name: str) -> str:
    """The full name of a record that belongs to the scans with this fingerprint."""
    return f"{fingerprint[:32]}/{name}"


class Cache:
    """Records, in a folder for each case's scans, and small notes.

    Every file is written whole or not at all, and what is damaged counts as absent, so processes
    can share a cache. A case's folder is deleted after `KEPT_DAYS` without use, or sooner if it is
    the least recently used while the cache is over its limit.
    """

    def __init__(self) -> None:
        self.folder = cache_folder() / f"results-{VERSION}"
        limit = os.environ.get("NAPARI_PBNN_CACHE_GB") or str(DEFAULT_LIMIT_GB)
        if not re.fullmatch(r"\d*\.?\d+", limit):
            raise PbnnError(f"NAPARI_PBNN_CACHE_GB must be a number of gigabytes, not {limit!r}.")
        self.limit_gb = float(limit)

    def put(self, name: str, fields: Fields, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Keep a record under its `record_name`, and make room for it."""
        with self._writing(self._file(name)) as partial:
            write_record(partial, fields, arrays)
        self.expire(sparing=self._file(name).parent)

    def get(self, name: str, read: Callable[[Fields, Arrays], T]) -> T | None:
        """What `read` makes of a record. A damaged record is deleted, and gives None."""
        if self.holds(name):
            with suppress(PbnnError, *DAMAGE), open_record(self._file(name)) as record:
                return read(*record)
            self.drop(name)
        return None

    def holds(self, name: str) -> bool:
        """Whether there is such a record. Asking counts as using its case."""
        # The name may be from a review's file, which may have come from anywhere.
        held = bool(re.fullmatch(r"\w+/[\w-]+", name)) and os.path.isfile(self._file(name))  # noqa: PTH113 (it never raises)
        if held:
            with suppress(OSError):
                os.utime(self._file(name).parent)
        return held

    def endings(self, start: str) -> list[str]:
        """What follows `start` in the name of each record that begins with it."""
        file = self._file(start)
        with suppress(OSError):
            return [f.stem.removeprefix(file.stem) for f in file.parent.glob(f"{file.stem}*.npz")]
        return []

    def drop(self, name: str) -> None:
        with suppress(OSError):
            self._file(name).unlink()

    def note(self, name: str, value: Any) -> None:
        """Keep a small value that JSON can hold. It must hold no path."""
        with self._writing(self.folder / "notes" / name) as partial:
            partial.write_bytes(json.dumps(value).encode())

    def recall(self, name: str) -> Any:
        """What `note` was given under this name, or None."""
        with suppress(OSError, ValueError):
            value = json.loads((self.folder / "notes" / name).read_bytes())
            os.utime(self.folder / "notes" / name)
            return value
        return None

    def expire(self, sparing: Path | None = None) -> None:
        """Delete what is too old or does not fit, whichever release wrote it."""
        oldest, cases = time.time() - KEPT_DAYS * 86_400, []
        for version in self.folder.parent.glob("results-[0-9]"):
            make_private(version)
            for entry in (*version.glob("*"), *version.glob("notes/*")):
                with suppress(OSError):  # Another process may be deleting it too.
                    used = entry.stat().st_mtime
                    if entry.parent != version and used < oldest:
                        entry.unlink()
                    elif entry.parent == version and _CASE_FOLDER.fullmatch(entry.name):
                        size = sum(file.stat().st_size for file in entry.rglob("*"))
                        cases.append((entry == sparing, used, size, entry))
        for series in self.folder.parent.glob("pacs/study-*/series-*"):  # They name the patient.
            with suppress(OSError):
                if (seen := series.parent.stat()).st_mtime < oldest:
                    shutil.rmtree(series)
                    os.utime(series.parent, (seen.st_atime, seen.st_mtime))
                    series.parent.rmdir()  # Whatever the user has put there stays.
        room = self.limit_gb * 1e9
        for spared, used, size, folder in sorted(cases, reverse=True):
            room -= size
            if not spared and (room < 0 or used < oldest):
                shutil.rmtree(folder, ignore_errors=True)

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    @contextmanager
    def _writing(self, file: Path) -> Iterator[Path]:
        try:
            for folder in (self.folder, file.parent):
                make_private_folder(folder)
            clear_leftovers(file.parent)
            with atomic_file(file) as partial:
                yield partial
                make_private(partial)
        except (OSError, PbnnError) as error:
            raise SetupError(
                f"The cache cannot be written ({str(error).rstrip('.')}). It needs about 50 MB a "
                "case: make room, or point the NAPARI_PBNN_CACHE variable at another folder."
            ) from error
