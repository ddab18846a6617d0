"""CSV that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import atomic_file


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
