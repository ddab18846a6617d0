"""Reading users' text files, and writing CSV that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError


def read_text(file: Path) -> str:
    """Read a file that a person saved, in whichever encoding."""
    try:
        readings = from_bytes(file.read_bytes(), threshold=1)
    except OSError as error:
        raise PbnnError(f"{file.name} cannot be read: {error.strerror}.") from error
    # The library ranks some short UTF-8 texts as Japanese, though only UTF-8 is ever valid as such.
    return str(max(readings, key=lambda each: "utf_8" in each.could_be_from_charset, default=""))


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
