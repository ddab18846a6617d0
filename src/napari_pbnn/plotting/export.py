"""Writing a figure for a paper, with its text kept as text, or writing the numbers behind it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.tables import write_table

FORMATS = (".pdf", ".svg", ".png", ".csv")
MM_PER_INCH = 25.4

Numbers = Mapping[str, Any]
"""A table, as a sequence for each column."""
Draw = Callable[[Figure], Numbers | None]
"""Draws on an empty figure, and returns the numbers that it drew."""

STYLING = RLock()
"""matplotlib's style is global, so whoever sets it beside another thread holds this."""

PAPER: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "text.parse_math": False,
    "axes.formatter.useoffset": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}


@contextmanager
def paper_style(font_size: float = 7) -> Iterator[None]:
    """Black on white, whatever the user's own matplotlib settings are."""
    with STYLING, matplotlib.style.context(["default", PAPER, {"font.size": font_size}]):
        yield


def check_format(file: Path) -> None:
    if file.suffix.lower() not in FORMATS:
        raise PbnnError(f"The name must end in .csv, .png, .svg or .pdf, unlike {file.name}.")


def save_plot(
    draw: Draw,
    file: Path,
    size_mm: tuple[float, float] = (110, 65),
    *,
    font_size: float = 7,
    dpi: int = 300,
) -> None:
    """Write what `draw` draws or, if `file` ends in .csv, its numbers. It replaces `file`."""
    check_format(file)
    with paper_style(font_size):
        figure = Figure(figsize=tuple(np.divide(size_mm, MM_PER_INCH)))
        numbers = draw(figure)
        if file.suffix.lower() != ".csv":
            with atomic_file(file) as partial:
                figure.savefig(partial, dpi=dpi)
            return
    if numbers is None:
        raise PbnnError("This picture has no numbers to write. Save it as PDF, SVG or PNG.")
    rows = zip(*numbers.values(), strict=True)
    write_table(file, list(numbers), (map(_cell, row) for row in rows))


def columns_of(rows: list[dict[str, Any]]) -> Numbers:
    """The table of rows that all have the same keys."""
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and np.isnan(value) else value
