"""Remembering, for each scanning protocol, the roles that a person confirmed."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_pbnn.atomic import atomic_file
from napari_pbnn.data.sequences import SEQUENCES
from napari_pbnn.io.dicom.role_evidence import weighting
from napari_pbnn.io.dicom.series import Series
from napari_pbnn.io.scan import Scan
from napari_pbnn.user_folders import config_folder

VERSION = 1


@dataclass(frozen=True)
class Protocol:
    """A study's series in order, and a hash of the kinds of series that they are."""

    key: str
    scans: tuple[Scan, ...]

    @property
    def file(self) -> Path:
        """Where the answer is kept. A file each means that two processes never lose one."""
        return _folder() / f"{self.key}.json"

    def recall(self) -> dict[str, Scan]:
        """The confirmed roles; none if there is no usable record, so that the user is asked."""
        try:
            record = json.loads(self.file.read_bytes())
            if record["format_version"] != VERSION:
                return {}
            indices = record["roles"]
            return {role: self.scans[indices[role]] for role in SEQUENCES if role in indices}
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def remember(self, roles: Mapping[str, Scan]) -> None:
        """Keep each role as an index into the order of series."""
        indices = {r: self.scans.index(roles[r]) for r in SEQUENCES if roles.get(r) in self.scans}
        with atomic_file(self.file) as partial:
            partial.write_text(
                json.dumps({"format_version": VERSION, "roles": indices}), encoding="utf-8"
            )


def protocol_of(series: Sequence[Series]) -> Protocol | None:
    """Identify a study's protocol; None if its headers say too little to know it again."""
    kinds = []
    for each in series:
        how = each.acquisition
        # Scanners adjust TR to the number of slices, so it counts only through the weighting.
        echo = round(4 * math.log(how.echo)) if 0 < how.echo < math.inf else None
        kinds.append((how.description, echo, weighting(how), how.contrast, each.plane, how.scanner))
    if sum(bool(description or echo is not None) for description, echo, *_ in kinds) < 3:
        return None
    key = hashlib.sha256(json.dumps(kinds).encode()).hexdigest()[:20]
    return Protocol(key, tuple(each.scan for each in series))


def all_answers() -> dict[str, str]:
    """What is remembered, as text by protocol."""
    answers = {}
    for file in _folder().glob("[!.]*.json"):
        with suppress(OSError):
            answers[file.stem] = file.read_text(encoding="utf-8", errors="replace")
    return answers


def _folder() -> Path:
    return config_folder() / "protocols"
