"""What an evaluation keeps beside its report, so that it can resume and be opened in the viewer."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file, clear_leftovers
from napari_pbnn.errors import PbnnError, refuse_newer
from napari_pbnn.evaluation.entries import Entry
from napari_pbnn.evaluation.scoring import SCORING_VERSION, Scores
from napari_pbnn.runs.cache import digest
from napari_pbnn.runs.settings import IMPORTED
from napari_pbnn.user_folders import make_private

FORMAT_VERSION = 2
CSV_FILE, JSON_FILE, PAGE_FILE = "cases.csv", "evaluation.json", "report.html"
SCORES_FOLDER = "scores"
_INDEX, _LOCATIONS = "index.json", "places.json"
_DAMAGE = (OSError, AttributeError, KeyError, TypeError, ValueError)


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
        The working voxel of the largest of the whole tumour's errors.
    content
        All of `content_of` the case. Scores that were made before there were regions have none.
    errors
        The name of the file beside it that holds its classified errors, if there is one.
    """

    scores: Scores
    seen: str
    warnings: list[str]
    device: str
    files: str = ""
    samples: int = 0
    worst: list[int] | None = None
    content: str = ""
    errors: str = ""


@dataclass(frozen=True)
class CaseLocations:
    """Where the cases of one entry were found, so that the viewer can go from a score to voxels.

    Attributes
    ----------
    model
        Where its model or its predictions were read from; empty for saved results.
    cohort, options
        The paths that `evaluate` was given, and the fields of its `ReadOptions`.
    members
        By case, the name under which this entry found it.
    worst, errors
        Those of each case's `Record`.
    """

    key: str = ""
    model: str = ""
    cohort: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    members: Mapping[str, str] = field(default_factory=dict)
    worst: Mapping[str, Sequence[int] | None] = field(default_factory=dict)
    errors: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ScoreFolder:
    """An evaluation's folder. Each record is a file named by its case's content and its entry."""

    folder: Path

    def earlier(self, *, overwrite: bool) -> tuple[list[Entry], dict[str, str]]:
        """The entries of earlier runs, and the fingerprints of their cases where those are known.

        Raises
        ------
        PbnnError
            If the folder holds files that an evaluation may not replace.
        """
        clear_leftovers(self.folder / SCORES_FOLDER)
        if not (file := self.folder / SCORES_FOLDER / _INDEX).exists():
            for name in (CSV_FILE, JSON_FILE, PAGE_FILE):
                if (self.folder / name).exists():
                    raise PbnnError(
                        f"{self.folder} holds a {name} that is not from an evaluation, or has "
                        f"lost its {SCORES_FOLDER} folder. Choose another --out."
                    )
        if overwrite or not file.exists():
            return [], {}
        try:
            index = json.loads(file.read_bytes())
            refuse_newer(self.folder, index["format_version"], FORMAT_VERSION)
            cases = dict.fromkeys(index["cases"], "") | index.get("fingerprints", {})
            return [Entry(**entry) for entry in index["entries"]], cases
        except _DAMAGE as error:
            raise PbnnError(
                f"{file} is damaged ({error}). Pass --overwrite: the scores are kept."
            ) from error

    def remember(
        self,
        entries: Sequence[Entry],
        fingerprints: Mapping[str, str],
        locations: Mapping[str, CaseLocations],
    ) -> None:
        """Write what `earlier` and `locations` read."""
        index = {"cases": list(fingerprints), "fingerprints": fingerprints}
        self._write(_INDEX, FORMAT_VERSION, entries=list(map(asdict, entries)), **index)
        by_label = {label: asdict(each) for label, each in locations.items()}
        self._write(_LOCATIONS, FORMAT_VERSION, entries=by_label)

    def locations(self) -> dict[str, CaseLocations]:
        """By label. There are none if their file is absent, damaged or newer."""
        try:
            entries = self._read(_LOCATIONS, FORMAT_VERSION)[1]["entries"]
            return {label: CaseLocations(**each) for label, each in entries.items()}
        except _DAMAGE:
            return {}

    def write(self, case: str, entry: Entry, record: Record) -> None:
        name = _file_names(case, record.content, entry)[0]
        self._write(name, SCORING_VERSION, **asdict(record))

    def errors_file(self, case: str, content: str, entry: Entry) -> Path:
        """Where a record's classified errors belong."""
        name = _file_names(case, content, entry)[0]
        return (self.folder / SCORES_FOLDER / name).with_suffix(".npz")

    def forget(self, case: str, content: str, entry: Entry) -> None:
        self.errors_file(case, content, entry).unlink(missing_ok=True)
        for name in _file_names(case, content, entry):
            (self.folder / SCORES_FOLDER / name).unlink(missing_ok=True)

    def read(self, case: str, content: str, entry: Entry) -> Record | None:
        """None if there is no such record, or it is damaged, or newer, or of other regions."""
        for name in _file_names(case, content, entry):
            with suppress(*_DAMAGE):
                version, fields = self._read(name, SCORING_VERSION)
                scores = Scores(**fields.pop("scores"))
                record = Record(scores.from_version_1() if version == 1 else scores, **fields)
                return record if record.content in ("", content) else None
        return None

    def _read(self, name: str, version: int) -> tuple[int, dict[str, Any]]:
        fields = json.loads((self.folder / SCORES_FOLDER / name).read_bytes())
        if (found := fields.pop("format_version")) not in (1, version):
            raise ValueError(f"{name} is not of format {version}")
        return found, fields

    def _write(self, name: str, version: int, /, **fields: Any) -> None:
        text = json.dumps({"format_version": version, **fields}, allow_nan=False)
        with atomic_file(self.folder / SCORES_FOLDER / name) as partial:
            partial.write_text(text, encoding="ascii")
            make_private(partial.parent)
            make_private(partial)


def _file_names(case: str, content: str, entry: Entry) -> list[str]:
    """The file of a record, and then the one in which an older evaluation may have it.

    Predictions are matched to cases by name, so the same scans under two names can differ in them.
    """
    plain = f"{content[:20]}-{entry.key}"
    named = [f"{plain}-{digest(case)[:8]}"] if entry.method == IMPORTED else []
    return [f"{name}.json" for name in (*named, plain)]
