"""A study's folder. Every file is written whole or not at all, so a kill at any point is safe."""

import json
import re
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_file, check_writable, clear_leftovers
from napari_pbnn.errors import PbnnError, refuse_newer

FORMAT_VERSION = 1
JSON_FILE, CSV_FILE = "study.json", "layers.csv"
PLOTS = ("sensitivity", "elbo", "d_norm", "pareto", "correlations", "floors")
_REPORT = (JSON_FILE, CSV_FILE, *(f"{plot}.png" for plot in PLOTS))
_MODELS, _WORK, _SETTINGS = "models", "work", "settings"
_MODEL_FILE = re.compile(r"\d{2,}-\w+\.safetensors")
_WAY_OUT = "Pass --overwrite to start afresh, or choose another --out."


@dataclass(frozen=True)
class StudyFolder:
    """The report at the top, the fitted models in `models`, and what resuming needs in `work`."""

    path: Path

    def check(self, settings: Mapping[str, Any], *, overwrite: bool) -> None:
        """Refuse a folder that holds others' files, or a study with other settings."""
        if self.path.exists() and not self.path.is_dir():
            raise PbnnError(f"{self.path} is a file. Give --out a folder.")
        check_writable(self.path / JSON_FILE)
        if not self._json(_SETTINGS).exists():
            for name in (*_REPORT, _MODELS, _WORK):
                if _holds_anything(self.path / name):
                    raise PbnnError(
                        f"{self.path / name} is not from a layer study, or the study has lost its "
                        "settings. Choose another --out."
                    )
        elif not overwrite:
            earlier = self.read_json(_SETTINGS) or {}
            refuse_newer("This study", earlier.get("format_version", 0), FORMAT_VERSION)
            for key, value in settings.items():
                if earlier.get(key) != value:
                    raise self._mixed(_difference(key, earlier.get(key), value))

    def begin(
        self, settings: Mapping[str, Any], scans: Mapping[str, int], *, overwrite: bool
    ) -> None:
        """Bind the folder to these settings, and to the cases with these checksums."""
        self.check(settings, overwrite=overwrite)
        if overwrite and self._json(_SETTINGS).exists():
            self._clear()
        for place in (self.path, self.path / _MODELS, self.path / _WORK):
            clear_leftovers(place)
        if not (earlier := self.read_json(_SETTINGS)):
            fields = {"format_version": FORMAT_VERSION, **settings, "scans": scans}
            self.write_json(_SETTINGS, fields)
        elif changed := [name for name in scans if scans[name] != earlier["scans"].get(name)]:
            raise self._mixed(f"other scans or another truth for {changed[0]}")

    def _mixed(self, difference: str) -> PbnnError:
        return PbnnError(f"The study in {self.path} was begun with {difference}. {_WAY_OUT}")

    def _clear(self) -> None:
        # The settings go last: a kill must not leave one study's files under another's settings.
        models = (f for f in (self.path / _MODELS).glob("*") if _MODEL_FILE.fullmatch(f.name))
        work = set((self.path / _WORK).iterdir()) - {self._json(_SETTINGS)}
        try:
            for file in (*(self.path / name for name in _REPORT), *work, *models):
                shutil.rmtree(file) if file.is_dir() else file.unlink(missing_ok=True)
            self._json(_SETTINGS).unlink()
        except OSError as error:
            raise PbnnError(f"The study in {self.path} cannot be cleared: {error}") from error

    def model(self, name: str) -> Path:
        return self.path / _MODELS / f"{name}.safetensors"

    def checkpoint(self, name: str) -> Path:
        return self.path / _WORK / f"{name}.checkpoint"

    def read_json(self, name: str) -> dict[str, Any] | None:
        file = self._json(name)
        try:
            return dict(json.loads(file.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, TypeError, ValueError) as error:
            raise PbnnError(f"{file} is damaged ({error}). {_WAY_OUT}") from error

    def write_json(self, name: str, fields: Mapping[str, Any]) -> None:
        with atomic_file(self._json(name)) as partial:
            partial.write_text(json.dumps(fields), encoding="ascii")

    def read_arrays(self, name: str) -> dict[str, NDArray] | None:
        """None if they are absent or damaged: they can always be made again."""
        try:
            with (self.path / _WORK / f"{name}.npz").open("rb") as stream:
                return dict(np.load(stream))
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            return None

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        with atomic_file(self.path / _WORK / f"{name}.npz") as partial:
            np.savez(partial, **arrays)

    def _json(self, name: str) -> Path:
        return self.path / _WORK / f"{name}.json"


def file_name(position: int, layer: str) -> str:
    """A name for a layer's files that is its own, and allowed, on any file system."""
    return f"{position:02}-{re.sub(r'[^A-Za-z0-9_]', '_', layer)[-80:]}"


def _holds_anything(place: Path) -> bool:
    if place.is_dir():
        return any(not entry.name.startswith((".partial-", ".lock-")) for entry in place.iterdir())
    return place.exists()


def _difference(key: str, was: Any, now: Any) -> str:
    if isinstance(was, list) and (odd := {*was} ^ {*now}):
        return f"other cases ({min(odd)} is new, is gone, or would play another part)"
    return "another model" if key == "model_fingerprint" else f"{key} = {was}, not {now}"
