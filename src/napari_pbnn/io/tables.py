"""Reading users' text files, and writing CSV that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError

# A table is too short to tell more encodings apart: "Genève" would be read as Czech.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(file: Path) -> str:
    """Read a file that a person saved as Unicode, or in Excel's Western encoding."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise PbnnError(f"{file.name} cannot be read: {error.strerror}.") from error
    # Given one byte to judge the language by, the library takes the first encoding that is valid.
    readings = from_bytes(content, steps=1, chunk_size=1, threshold=9, cp_isolation=_ENCODINGS)
    return str(readings.best() or "")


def write_table(file: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write the whole file or nothing. None is an empty cell, and text is never a formula."""
    stream = io.StringIO(newline="")
    csv.writer(stream).writerows(map(_cell, row) for row in (header, *rows))
    table = stream.getvalue()
    # Excel needs the mark to read accents, but it gets in the way of plain readers.
    table = table if table.isascii() else "\ufeff" + table
    with atomic_file(file) as partial:
        partial.write_bytes(table.encode(errors="replace"))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
