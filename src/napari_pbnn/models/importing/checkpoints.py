"""The tensors in a checkpoint, however it is wrapped, read without running any of it.

torch's `weights_only` refuses a whole file for one unknown object, and Lightning saves
hyper-parameters as such. Here every name that a pickle asks for, but for those that make a tensor,
gets an inert stand-in. So nothing is imported or called, and the owner's classes are not needed.
"""

import pickle
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from napari_pbnn.errors import PbnnError

_STORAGES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
}
# Steps on the way to a weight that are no part of its name: of a pickled module, and of
# `torch.compile`.
_UNNAMED = ("_modules", "_parameters", "_buffers", "_orig_mod")


@dataclass(frozen=True)
class Stored:
    """A tensor that is read only if it is wanted: most of a checkpoint is the optimiser's."""

    shape: tuple[int, ...]
    read: Callable[[], Tensor]

    def __setstate__(self, _: Any) -> None:
        """A pickle has no say in it."""


def read_checkpoint(file: Path) -> dict[str, Stored]:
    """Every tensor, by the keys that lead to it, joined with dots."""
    try:
        with file.open("rb") as stream:
            start = stream.read(32)
        if start.startswith(b"version https://git-lfs"):
            raise PbnnError(f"{file} only points to the weights. Fetch them with `git lfs pull`.")
        zipped = start.startswith(b"PK")
        content = _unpickle(file) if zipped else safetensors.torch.load(file.read_bytes())
        tensors = dict(_tensors(content, (), set()))
    except (PbnnError, MemoryError):
        raise
    except OSError as error:
        raise PbnnError(f"{file} cannot be read: {error}") from error
    except Exception as error:  # A damaged pickle may raise anything.
        raise PbnnError(
            f"{file} is no PyTorch or safetensors checkpoint, or is cut short. If it is a zipped "
            "bundle, unpack it; otherwise save it again with torch 1.6 or later, as "
            "torch.save(network.state_dict(), FILE)."
        ) from error
    if not tensors:
        raise PbnnError(f"{file} holds no weights.")
    return tensors


def _tensors(node: Any, path: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Stored]]:
    if isinstance(node, Tensor):
        node = Stored(tuple(node.shape), node.detach)
    if isinstance(node, Stored):
        yield ".".join(step for step in path if step not in _UNNAMED), node
    elif isinstance(node, dict | _Inert) and id(node) not in seen:
        seen.add(id(node))
        for key, child in (node.content if isinstance(node, _Inert) else node).items():
            if isinstance(key, str | int):
                yield from _tensors(child, (*path, *str(key).split(".")), seen)


class _Inert:
    """Takes whatever a pickle does to an object, and keeps only its items and attributes."""

    content: dict[Any, Any]

    def __new__(cls, *_: Any, **__: Any) -> "_Inert":
        made = super().__new__(cls)
        made.content = {}
        return made

    def __call__(self, *_: Any, **__: Any) -> "_Inert":
        return _Inert()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.content[key] = value

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.content.update(state)

    def append(self, _: Any) -> None:
        pass

    extend = add = append


def _unpickle(file: Path) -> Any:
    with zipfile.ZipFile(file) as archive:
        (name,) = (n for n in archive.namelist() if n.split("/")[1:] == ["data.pkl"])
        with archive.open(name) as stream:
            return _Unpickler(stream, file, name.removesuffix("data.pkl")).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: Any, file: Path, folder: str) -> None:
        super().__init__(stream)
        self._file, self._folder = file, folder

    def find_class(self, module: str, name: str) -> Any:
        """Functions are made anew each time, since a pickle can set their attributes."""
        if module == "torch" and name in _STORAGES:
            return name
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *parts: self._stored(*parts[:4])
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if (module, name) == ("torch._tensor", "_rebuild_from_type_v2"):  # MONAI's MetaTensor
            return lambda make, _, parts, __: make(*parts)
        return _Inert

    def persistent_load(self, reference: Any) -> tuple[Any, Any]:
        _, kind, key, *_ = reference
        return kind, key

    def _stored(self, storage: Any, offset: int, shape: Any, strides: Any) -> Stored | None:
        kind, key = storage
        if kind not in _STORAGES:
            return None
        place = (self._file, f"{self._folder}data/{key}", _STORAGES[kind])
        return Stored(tuple(shape), partial(_read, *place, (shape, strides, offset)))


def _read(file: Path, member: str, dtype: torch.dtype, layout: tuple) -> Tensor:
    try:
        with zipfile.ZipFile(file) as archive:
            return torch.frombuffer(bytearray(archive.read(member)), dtype=dtype).as_strided(
                *layout
            )
    except (zipfile.BadZipFile, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise PbnnError(f"{file} is damaged. Copy or download it again.") from error
