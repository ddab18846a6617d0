"""Writes that either happen whole or not at all."""

import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_pbnn.errors import PbnnError


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, with the target's suffixes, and then move it onto `target`."""
    partial = _beside(target, "partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(target)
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
    partial, earlier = _beside(target, "partial"), _beside(target, "earlier")
    try:
        partial.mkdir(parents=True)
        yield partial
        if not target.exists():
            partial.rename(target)
            return
        target.rename(earlier)
        try:
            partial.rename(target)
        except OSError:
            earlier.rename(target)
            raise
        for entry in earlier.iterdir():
            if entry.name not in replaces and not (target / entry.name).exists():
                entry.rename(target / entry.name)
        shutil.rmtree(earlier, ignore_errors=True)
    except OSError as error:
        raise _refusal(target, error) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def check_writable(target: Path) -> None:
    """Refuse at once, and leave nothing behind, where `target` could not be made."""
    nearest = next(folder for folder in target.absolute().parents if folder.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(bytes(4096))
    except OSError as error:
        raise _refusal(target, error) from error


def _beside(target: Path, state: str) -> Path:
    return target.with_name(f".{state}-{uuid.uuid4().hex[:8]}-{target.name}")


def _refusal(target: Path, error: OSError) -> PbnnError:
    return PbnnError(f"{target} cannot be written: {error.strerror or error}.")
