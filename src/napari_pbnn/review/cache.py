"""Results on disk by content, model and settings. All of it can be made again, so it may go."""

import json
import os
import re
import shutil
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.sources import digest
from napari_pbnn.review.strip import Strip
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.folder import STATE_FILE, open_result, write_state
from napari_pbnn.runs.inputs import content_of
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.user_folders import cache_folder

VERSION = 1
"""Raised whenever scans are read, or read-outs or findings made, in another way."""

KEPT_DAYS = 30
"""A case's results go once no review has listed them for so long, since they hold its images."""

_FAMILY = re.compile(r"results-\d+/[0-9a-f]{32}")
_DAMAGE = (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile)


class Standstill(PbnnError):
    """The fault is no case's own, so there is no use in going on to the next."""


def content_key(case: Case) -> str:
    """Stands for all that a case's result depends on, and for none of its names."""
    labels = (
        b"" if case.truth_labels is None else case.truth_labels[case.truth_labels > 0].tobytes()
    )
    places = {name: origin.without_names().to_json() for name, origin in case.origins.items()}
    return digest(content_of(case), labels.hex(), case.geometry.to_json(), places)


class Cache:
    """An entry, named FAMILY/SAMPLES/VIEW, is a result's state and its read-outs at two thresholds.

    A family is the results of one case that share their draws. Every file is written whole or not
    at all, and what is damaged counts as absent, so processes can share a cache without a lock.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_folder() / f"results-{VERSION}"

    def recall(self, name: str) -> Any:
        """What `note` was given under this name, or None."""
        with suppress(OSError, ValueError):
            return json.loads((self.folder / "notes" / name).read_bytes())
        return None

    def note(self, name: str, value: Any) -> None:
        with self._writing(self.folder / "notes" / name) as partial:
            partial.write_bytes(json.dumps(value).encode())

    def best(self, family: str, most: int | None) -> int | None:
        """The most samples, up to `most`, that a result of the family has."""
        counts = (int(file.parent.name) for file in self._states(family))
        return max((count for count in counts if most is None or count <= most), default=None)

    def holds(self, entry: str) -> bool:
        """Whether the entry is here. Asking counts as using it."""
        file = self._readouts(entry)
        if held := file.is_file() and file.with_name(STATE_FILE).is_file():
            with suppress(OSError):
                os.utime(file.parents[1])
        return held

    def expire(self) -> None:
        """Delete what `holds` has not been asked about for `KEPT_DAYS`, of any release."""
        oldest = time.time() - KEPT_DAYS * 86_400
        for family in self.folder.parent.glob("results-*/*"):
            with suppress(OSError):
                ours = _FAMILY.fullmatch(f"{family.parent.name}/{family.name}")
                if ours and family.stat().st_mtime < oldest:
                    shutil.rmtree(family)

    def result(self, family: str, samples: int) -> Result | None:
        folder = self.folder / family / str(samples)
        try:
            return open_result(folder)
        except PbnnError:
            shutil.rmtree(folder, ignore_errors=True)
            return None

    def put_result(self, family: str, result: Result) -> None:
        with self._writing(
            self.folder / family / str(result.settings.samples) / STATE_FILE
        ) as file:
            write_state(result, file)

    def drop_result(self, family: str, samples: int) -> None:
        shutil.rmtree(self.folder / family / str(samples), ignore_errors=True)

    def put_readouts(self, entry: str, opened: Opened) -> Figures:
        """Keep what takes seconds to read off a result that is here already."""
        figures, where = Figures.of(opened, entry), opened.result.push_forward.brain
        parts = {each.name: getattr(opened.assessment, each.name) for each in fields(Assessment)}
        maps = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
        if opened.doubt is not None and not opened.calibrated:
            maps["doubt"] = opened.doubt
        record = {
            "figures": asdict(figures),
            "assessment": {name: part for name, part in parts.items() if name not in maps},
            "findings": [asdict(finding) | {"voxels": None} for finding in opened.findings],
        }
        arrays: dict[str, Any] = {
            "fields": np.frombuffer(json.dumps(record).encode(), np.uint8),
            **{f"map.{name}": _packed(values[where]) for name, values in maps.items()},
            **{f"finding.{n}": f.voxels.astype(np.uint32) for n, f in enumerate(opened.findings)},
        }
        with self._writing(self._readouts(entry)) as partial:
            np.savez(partial, **arrays)
        return figures

    def figures(self, entry: str) -> Figures | None:
        if self.holds(entry):
            with suppress(*_DAMAGE), self._stored(entry) as (record, _):
                return Figures(**record["figures"])
        return None

    def open(self, entry: str) -> Opened | None:
        """None, and the entry is no more, if any of it is missing or damaged."""
        family, samples, _ = entry.split("/")
        if self.holds(entry) and (result := self.result(family, int(samples))):
            with suppress(*_DAMAGE), self._stored(entry) as (record, arrays):
                return _opened(result, record, arrays)
        with suppress(OSError):
            self._readouts(entry).unlink()
        return None

    def _states(self, family: str) -> list[Path]:
        found = (self.folder / family).glob(f"*/{STATE_FILE}")
        return [file for file in found if file.parent.name.isdecimal()]

    def _readouts(self, entry: str) -> Path:
        # The name comes from a store, which may have come from anywhere.
        if not all(part.isalnum() for part in entry.split("/")):
            raise PbnnError(f"The review is damaged: {entry!r} is no name of a result.")
        return self.folder / f"{entry}.npz"

    @contextmanager
    def _stored(self, entry: str) -> Iterator[tuple[dict[str, Any], Any]]:
        with self._readouts(entry).open("rb") as stream, np.load(stream) as arrays:
            yield json.loads(arrays["fields"].tobytes()), arrays

    @contextmanager
    def _writing(self, file: Path) -> Iterator[Path]:
        try:
            with atomic_file(file) as partial:
                yield partial
        except PbnnError as error:
            raise Standstill(
                f"{error} The cache needs about 40 MB a case: make room, or point the "
                "NAPARI_PBNN_CACHE variable at another folder."
            ) from error


def _packed(values: NDArray[Any]) -> NDArray[Any]:
    return np.packbits(values) if values.dtype == bool else values


def _opened(result: Result, record: dict[str, Any], arrays: Any) -> Opened:
    shown, where = record["figures"]["shown"], result.push_forward.brain
    result = result.at(shown["threshold"], shown["uncertainty_threshold"])
    maps: dict[str, Any] = {}
    for name in arrays:
        if name.startswith("map."):
            if (values := arrays[name]).dtype == np.uint8:
                values = np.unpackbits(values, count=np.count_nonzero(where)).view(bool)
            whole = maps[name.removeprefix("map.")] = np.zeros(where.shape, values.dtype)
            whole[where] = values
    doubt = maps.pop("doubt", maps.get("error_risk"))
    findings = tuple(
        Finding(**_with_tuples(each) | {"voxels": arrays[f"finding.{number}"].astype(np.intp)})
        for number, each in enumerate(record["findings"])
    )
    assessment = Assessment(**_with_tuples(record["assessment"]) | maps)
    strip = Strip.of(result.case, result.prediction, doubt)
    return Opened(result, assessment, doubt, findings, strip, provisional=shown["provisional"])


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(part) if isinstance(part, list) else part for name, part in record.items()}
