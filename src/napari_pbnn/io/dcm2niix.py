"""What dcm2niix writes for a series: copies with postfixes, and a JSON sidecar."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.data.sequences import SEQUENCES, spell
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.file_names import Name, is_derived, role_of, stem
from napari_pbnn.io.sequence_words import with_minus_signs
from napari_pbnn.io.tables import read_text

# What dcm2niix appends for an echo, a resliced or cropped copy, or a real-valued image.
_POSTFIXES = re.compile(r"(_(e\d+|(Eq|Tilt|Crop)(_\d+)?|real))+$")


def without_postfixes(name: str) -> str:
    """The name that a file has in common with others that dcm2niix made of its series."""
    return _POSTFIXES.sub("", name)


def with_sidecars(parsed: Mapping[Path, Name]) -> dict[Path, Name]:
    """Take the roles from the sidecars' series descriptions, if they tell more than the names.

    The files are named after the protocol, which some scanners give to the whole study.
    """

    def told(roles: Iterable[str | None]) -> int:
        return len(set(roles).intersection(SEQUENCES))

    by_name, texts = told(name.role for name in parsed.values()), {}
    for file in parsed if by_name < len(SEQUENCES) else ():
        # A resliced or cropped copy shares the sidecar of its original.
        name = re.sub(r"(_(Eq|Tilt|Crop)(_\d+)?)+$", "", stem(file.name) or "")
        with suppress(PbnnError, ValueError, LookupError, TypeError):
            if not (is_derived(name) or name.endswith(("_ph", "_imaginary"))):
                sidecar = json.loads(read_text(file.with_name(f"{name}.json")))
                texts[file] = str(sidecar["SeriesDescription"])
    roles = dict(zip(texts, map(role_of, with_minus_signs(list(texts.values()))), strict=True))
    changed = {f: replace(name, role=roles.get(f, name.role)) for f, name in parsed.items()}
    return changed if told(name.role for name in changed.values()) > by_name else dict(parsed)


def uneven_warnings(files: Mapping[str, Path]) -> list[CaseWarning]:
    """Warn of the sequences that dcm2niix had to reslice."""
    if not (uneven := [role for role, file in files.items() if "Eq" in _postfixes(file)]):
        return []
    message = (
        f"The slices of {spell(uneven)} were unevenly spaced, so dcm2niix's evenly resliced copy "
        "is used. If slices were lost on the way, export the series again."
    )
    return [CaseWarning("uneven-slices", message)]


def one_a_series(role: str, files: Sequence[Path]) -> list[Path]:
    """Of what dcm2niix wrote for each series, the file that shows the whole head in its place."""

    def merit(file: Path) -> tuple[int, ...]:
        postfixes = _postfixes(file)
        echo = int(m[1]) if (m := re.search(r"_e(\d+)", postfixes)) else 0
        # The first echo of a double-echo T2 is a proton density. Only in the resliced copy does
        # the header give the true position of each slice.
        return (
            -("real" in postfixes or "Crop" in postfixes),
            echo if role == "t2" else -echo,
            ("Eq" in postfixes) + ("Tilt" in postfixes),
        )

    series: dict[Path, list[Path]] = {}
    for file in files:
        series.setdefault(file.parent / without_postfixes(stem(file.name) or ""), []).append(file)
    # What is left in a tie is one name in two formats.
    return [f for own in series.values() for f in own if merit(f) == max(map(merit, own))]


def _postfixes(file: Path) -> str:
    return found[0] if (found := _POSTFIXES.search(stem(file.name) or "")) else ""
