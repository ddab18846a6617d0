"""The scores that an evaluation has made so far, kept so that it can resume."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file, check_writable
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.evaluation.entries import Entry
from napari_pbnn.evaluation.scoring import SCORING_VERSION, Scores

FORMAT_VERSION = 1
CSV_FILE, JSON_FILE, PAGE_FILE = "cases.csv", "evaluation.json", "report.html"
SCORES_FOLDER = "scores"


@dataclass(frozen=True)
class Record:
    """One case under one entry.

    Attributes
    ----------
    seen
        "training" or "calibration" if the model has met a case of this name there.
    warnings
        The codes of the result's warnings.
    files, samples
        Of imported predictions: the fingerprint of this case's files, and how many folds it has.
    worst
        The working voxel of the first of its errors.
    """

    scores: Scores
    seen: str
    warnings: list[str]
    device: str
    files: str = ""
    samples: int = 0
    worst: list[int] | None = None


@dataclass(frozen=True)
class Store:
    """An evaluation's folder. Each record is a file named by its case's content and its entry."""

    folder: Path

    @property
    def _index(self) -> Path:
        return self.folder / SCORES_FOLDER / "index.json"

    def earlier(self, cases: Collection[str], *, overwrite: bool) -> list[Entry]:
        """The entries of earlier runs, having checked that this run may write here."""
        if self.folder.exists() and not self.folder.is_dir():
            raise PbnnError(f"{self.folder} is a file. Give --out a folder.")
        check_writable(self.folder / PAGE_FILE)
        if not self._index.exists():
            for name in (CSV_FILE, JSON_FILE, PAGE_FILE):
                if (self.folder / name).exists():
                    raise PbnnError(
                        f"{self.folder} holds a {name} that is not from an evaluation, or has "
                        f"lost its {SCORES_FOLDER} folder. Choose another --out."
                    )
            return []
        if overwrite:
            return []
        try:
            index = json.loads(self._index.read_bytes())
            refuse_newer(self.folder, index["format_version"], FORMAT_VERSION)
            if index["cases"] and set(index["cases"]).isdisjoint(cases):
                raise PbnnError(
                    f"{self.folder} holds the evaluation of another cohort. Pass --overwrite to "
                    "replace it, or choose another --out."
                )
            return [Entry(**entry) for entry in index["entries"]]
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise PbnnError(
                f"{self._index} is damaged ({error}). Pass --overwrite: the scores are kept."
            ) from error

    def remember(self, entries: Sequence[Entry], cases: Sequence[str]) -> None:
        index = {"entries": [asdict(entry) for entry in entries], "cases": list(cases)}
        _write(self._index, {"format_version": FORMAT_VERSION, **index})

    def write(self, content: str, entry: Entry, record: Record) -> None:
        _write(self._file(content, entry), {"format_version": SCORING_VERSION, **asdict(record)})

    def forget(self, content: str, entry: Entry) -> None:
        self._file(content, entry).unlink(missing_ok=True)

    def read(self, content: str, entry: Entry) -> Record | None:
        """None if there is no such record, or it is damaged or scored by other definitions."""
        try:
            fields = json.loads(self._file(content, entry).read_bytes())
            if fields.pop("format_version") != SCORING_VERSION:
                return None
            return Record(Scores(**fields.pop("scores")), **fields)
        except (OSError, AttributeError, KeyError, TypeError, ValueError):
            return None

    def _file(self, content: str, entry: Entry) -> Path:
        return self.folder / SCORES_FOLDER / f"{content[:20]}-{entry.key}.json"


def _write(file: Path, fields: dict[str, Any]) -> None:
    text = json.dumps(fields, allow_nan=False)
    with atomic_file(file) as partial:
        partial.write_text(text, encoding="ascii")
