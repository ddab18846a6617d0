"""Finding a model's file, and taking its fingerprint. Neither needs torch."""

import hashlib
import json
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from numpy.typing import NDArray
from safetensors.numpy import load_file

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import Card, read_card
from napari_pbnn.models.imported import MonaiArchitecture

_FOLDER = Path(__file__).parent / "weights"


def shipped_models() -> dict[str, Path]:
    """The file of each model that has a name: ours, and those in `NAPARI_PBNN_MODELS`.

    A model in that folder takes the place of ours of the same name.
    """
    folders = [_FOLDER]
    if own := os.environ.get("NAPARI_PBNN_MODELS"):
        folders.append(Path(own).expanduser().absolute())
        if not folders[-1].is_dir():
            raise PbnnError(f"The variable NAPARI_PBNN_MODELS names {own}, which is no folder.")
    return {file.stem: file for each in folders for file in sorted(each.glob("*.safetensors"))}


def find_model(model: str | Path) -> Path:
    """The file that a shipped model's name or a path stands for."""
    shipped = shipped_models()
    if str(model) in shipped:
        return shipped[str(model)]
    if (file := Path(model).expanduser()).is_file():
        return file
    raise PbnnError(
        f"There is no model file {model}, and no shipped model of that name "
        f"(there are: {', '.join(shipped)})."
    )


def fingerprint_of(card: Card, weights: Mapping[str, NDArray]) -> str:
    """SHA-256 of the weights as they are stored, and of all else that decides the output."""
    inputs = card.preprocessing
    digest = hashlib.sha256(repr((inputs.sequences, inputs.slice_offsets)).encode())
    if isinstance(card.architecture, MonaiArchitecture):
        # Without defaults, so that a field added later leaves older fingerprints as they are.
        parts = [part.model_dump(exclude_defaults=True) for part in (card.architecture, inputs)]
        digest.update(json.dumps(parts, sort_keys=True).encode())
    elif card.regions != (WHOLE,):
        digest.update(repr(card.regions).encode())
    for name in sorted(weights):
        digest.update(name.encode() + weights[name].tobytes())
    return digest.hexdigest()


def file_fingerprint(file: Path) -> str:
    """The `Model.fingerprint` of the model in `file`. An unchanged file is read only once."""
    try:
        stat = file.stat()
    except OSError as error:
        raise PbnnError(f"The model file {file} cannot be read: {error}") from error
    return _digest(file.resolve(), (stat.st_ino, stat.st_size, stat.st_mtime_ns))


@lru_cache(maxsize=16)
def _digest(file: Path, _version: tuple[int, ...]) -> str:
    return fingerprint_of(read_card(file), load_file(file))
