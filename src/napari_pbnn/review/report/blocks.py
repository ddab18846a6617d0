"""The parts that a report is made of, which are set as HTML, as PDF and as plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal[
    "title", "page", "heading", "lead", "text", "small", "caution", "table", "pictures", "legend"
]


@dataclass(frozen=True)
class Block:
    """One part. All its strings are text, never markup.

    Attributes
    ----------
    kind
        A "title" begins a case, and a "page" is a heading on a new page.
    lines
        Its paragraphs, or the headings of a table.
    rows
        A table's cells, each picture's data URL and caption, or a legend's names and colours.
    """

    kind: Kind
    lines: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = field(default=(), repr=False)


def paragraphs(kind: Kind, lines: Iterable[str], heading: str = "") -> list[Block]:
    """A block of the lines that are not empty, under its heading; or nothing if there are none."""
    kept = list(filter(None, lines))
    return [Block("heading", [heading])] * bool(kept and heading) + [Block(kind, kept)] * bool(kept)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Block]:
    """A table without its empty columns, or nothing if it has no rows."""
    kept = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    cells = [[row[at] for at in kept] for row in rows]
    return [Block("table", [headings[at] for at in kept], cells)] * bool(rows)


def as_text(blocks: Iterable[Block]) -> str:
    """To paste into a letter, whose font may be proportional: a table is a line for each row."""
    lines: list[str] = []
    for block in blocks:
        if block.kind in ("title", "page") and lines:
            lines.append("")
        if block.kind == "table":
            lines += [_row(block.lines, row) for row in block.rows]
        else:
            lines += [line + ":" * (block.kind == "heading") for line in block.lines]
    return "\n".join(lines)


def _row(headings: Sequence[str], row: Sequence[str]) -> str:
    cells = [f"{name.lower()} {cell}" for name, cell in zip(headings, row, strict=True) if cell]
    rest = "; ".join(cells[sum(map(bool, row[:2])) :])
    return ": ".join(row[:2]) + f" ({rest})" * bool(rest)
