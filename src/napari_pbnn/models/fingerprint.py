"""A model file's fingerprint, without torch."""

import hashlib
from functools import lru_cache
from pathlib import Path

from safetensors import safe_open

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import read_card


def file_fingerprint(file: Path) -> str:
    """The `Model.fingerprint` of the model in `file`. An unchanged file is read only once."""
    try:
        stat = file.stat()
    except OSError as error:
        raise PbnnError(f"The model file {file} cannot be read: {error}") from error
    return _digest(file.resolve(), (stat.st_ino, stat.st_size, stat.st_mtime_ns))


@lru_cache(maxsize=16)
def _digest(file: Path, _version: tuple[int, ...]) -> str:
    inputs = read_card(file).preprocessing
    digest = hashlib.sha256(repr((inputs.sequences, inputs.slice_offsets)).encode())
    with safe_open(file, framework="numpy") as stored:
        for name in sorted(stored.keys()):
            digest.update(name.encode() + stored.get_tensor(name).tobytes())
    return digest.hexdigest()
