"""Where an evaluation's cases were found, so that the viewer can go from a score to its voxels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file
from napari_pbnn.evaluation.saved_scores import SCORES_FOLDER

FORMAT_VERSION = 1
_FILE = "places.json"


@dataclass(frozen=True)
class CaseLocations:
    """Of one entry.

    Attributes
    ----------
    model
        Where its model or its predictions were read from; empty for saved results.
    cohort, options
        The paths that `evaluate` was given, and the fields of its `ReadOptions`.
    members
        By case, the name under which this entry found it.
    worst
        By case, the working voxel of its first error, if it has one.
    """

    key: str = ""
    model: str = ""
    cohort: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    members: Mapping[str, str] = field(default_factory=dict)
    worst: Mapping[str, Sequence[int] | None] = field(default_factory=dict)


def write_places(folder: Path, by_label: Mapping[str, CaseLocations]) -> None:
    entries = {label: asdict(places) for label, places in by_label.items()}
    with atomic_file(folder / SCORES_FOLDER / _FILE) as partial:
        text = json.dumps({"format_version": FORMAT_VERSION, "entries": entries})
        partial.write_text(text, encoding="ascii")


def read_places(folder: Path) -> dict[str, CaseLocations]:
    """By label; none if the file is absent, damaged or newer, since the user can say instead."""
    try:
        record = json.loads((folder / SCORES_FOLDER / _FILE).read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            return {}
        return {label: CaseLocations(**each) for label, each in record["entries"].items()}
    except (OSError, AttributeError, KeyError, TypeError, ValueError):
        return {}
