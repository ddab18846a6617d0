"""Writes that either happen whole or not at all, by one run at a time."""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from napari_pbnn.errors import PbnnError

# Windows cannot move what a program holds open, as virus scanners briefly hold every new file.
_HELD_OPEN = (5, 32, 33)  # access denied, sharing violation, lock violation
_WAITS_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_LONGEST_PATH = 259 if os.name == "nt" else 4095
_LITTER = frozenset((".ds_store", "desktop.ini", "thumbs.db"))
_LEFTOVER = re.compile(r"\.(?:partial|lock)-([0-9a-f]{8})(?:\..*)?")


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, with the target's suffixes, and then move it onto `target`."""
    partial = _beside(target, "".join(target.suffixes[-2:])[-20:])
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(_lock_of(partial)):
            yield partial
            _move(partial, target)
    except OSError as error:
        raise _refusal(target, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def atomic_folder(target: Path, *, replaces: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, and then put it in the place of `target`.

    Of what `target` held, entries named in `replaces` or written anew go; the others are kept.
    """
    target = target.resolve()
    partial = _beside(target)
    earlier = _beside(target, f"-{target.name[:20]}".rstrip(" ."), "earlier")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        clear_leftovers(target.parent)
        with _locked(_lock_of(partial)):
            partial.mkdir()
            yield partial
            if not target.exists():
                _move(partial, target)
                return
            _move(target, earlier)
            try:
                _move(partial, target)
            except OSError:
                _move(earlier, target)
                raise
    except OSError as error:
        raise _refusal(target, error) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    try:
        for entry in list(earlier.iterdir()):
            if entry.name not in replaces and not (target / entry.name).exists():
                _move(entry, target / entry.name)
    except OSError as error:
        raise PbnnError(
            f"{target} was written, but files that you had added to it could not be moved back "
            f"({error.strerror}). They are in {earlier}."
        ) from error
    shutil.rmtree(earlier, ignore_errors=True)


@contextmanager
def claim(target: Path) -> Iterator[None]:
    """Keep other runs from claiming `target`, or refuse if one has. Claims may be nested.

    Check what lies at `target` inside the claim, so that the answer holds until it is written.
    """
    target = Path(os.path.realpath(target))
    name = hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:8]
    made = [folder for folder in target.parents if not folder.exists()]
    with ExitStack() as stack:
        for folder in reversed(made):
            stack.callback(_remove_if_empty, folder)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(target.with_name(f".lock-{name}")))
        except TimeoutError:
            raise PbnnError(
                f"Another run is writing {target}. Wait until it ends, or choose another place."
            ) from None
        except OSError as error:
            raise _refusal(target, error) from error
        clear_leftovers(target.parent)
        yield


def clear_leftovers(folder: Path) -> None:
    """Delete the unfinished files and folders of runs that were killed, and of no living run."""
    for entry in list(folder.glob(".*-*")):
        if _LEFTOVER.fullmatch(entry.name):
            with suppress(OSError), _locked(_lock_of(entry), wait_s=0) as newly:
                if newly and entry.is_dir():
                    shutil.rmtree(entry)
                elif newly and entry != _lock_of(entry):
                    entry.unlink()


def check_writable(target: Path) -> None:
    """Refuse at once, and leave nothing behind, where `target` could not be made."""
    nearest = next(filter(os.path.exists, target.absolute().parents), None)
    if nearest is None:
        raise PbnnError(f"{target} cannot be written: there is no drive or share {target.anchor}.")
    # Not tempfile's: on Windows it tries name after name, for days, in a read-only folder.
    probe = _beside(nearest / "probe")
    try:
        with probe.open("xb", buffering=0) as stream:
            stream.write(bytes(4096))
    except OSError as error:
        raise _refusal(target, error) from error
    finally:
        with suppress(OSError):
            probe.unlink()


def is_vacant(folder: Path) -> bool:
    """Whether nothing is there, or a folder with only what file managers leave behind."""
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.name.lower() in _LITTER for entry in folder.iterdir())


def _beside(target: Path, ending: str = "", state: str = "partial") -> Path:
    """A hidden name. It is short whatever the target's, since paths and names have limits."""
    return target.with_name(f".{state}-{uuid.uuid4().hex[:8]}{ending}")


def _lock_of(partial: Path) -> Path:
    """The lock that a run holds for as long as it writes `partial`."""
    return partial.with_name(".lock-" + partial.name.partition("-")[2][:8])


@contextmanager
def _locked(file: Path, wait_s: float = 0.3) -> Iterator[bool]:
    """Hold a lock that ends with the process, and yield whether this thread did not hold it yet.

    Raises
    ------
    TimeoutError
        If another thread or process holds it.
    """
    from filelock import FileLock

    # The file is empty, and whoever else may write in the folder must be able to try the lock.
    lock = FileLock(file, mode=0o666, is_singleton=True)
    with lock.acquire(timeout=wait_s):
        try:
            yield lock.lock_counter == 1
        finally:
            if lock.lock_counter == 1:
                with suppress(OSError):  # On Windows it is filelock that deletes the file.
                    file.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _move(source: Path, target: Path) -> None:
    for wait in _WAITS_S:
        try:
            source.replace(target)
            return
        except OSError as error:
            if not _held_open(error):
                raise
        time.sleep(wait)
    source.replace(target)


def _held_open(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _HELD_OPEN


def _refusal(target: Path, error: OSError) -> PbnnError:
    way_out = ""
    if _held_open(error):
        way_out = " If it, or a file in it, is open in another program, close that and try again."
    elif len(str(error.filename or target)) > _LONGEST_PATH - 12:  # Folders get 12 fewer.
        way_out = " Its path is too long for this system: choose a place nearer the drive's top."
    return PbnnError(f"{target} cannot be written: {error.strerror or error}.{way_out}")
