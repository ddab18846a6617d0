"""Reading the user's table of cases, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import folded
from napari_pbnn.io.tables import read_text

FEW_NUMBERS = 5
"""Up to so many different numbers in a column are taken for categories."""

_SEPARATORS = "\t;|,"  # A header that has several is split by the first of these.
_BLANK = frozenset(("", "-", "?", "na", "n/a", "nan", "null"))
_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")

Rows = list[tuple[int, list[str]]]


def plain(text: str) -> str:
    """A cell as it is compared: in one letter case and one kind of space."""
    return " ".join(folded(unicodedata.normalize("NFKC", text)).split())


def is_blank(text: str) -> bool:
    """Whether a cell stands for no value."""
    return plain(text) in _BLANK or bool(_SPREADSHEET_ERROR.fullmatch(plain(text)))


def read_column(file: Path, column: str, cases: Collection[str]) -> dict[str, str]:
    """A column's cells by case. The cases are looked up in whichever column names most of them."""
    lines = io.StringIO(read_text(file).replace("\0", ""), newline="").readlines()
    sniffer, widest = csv.Sniffer(), list[str]()
    sniffer.preferred = list(_SEPARATORS)
    for at, line in enumerate(lines):  # A title may stand above the header.
        if set(line).isdisjoint(_SEPARATORS):
            continue
        try:
            separator = sniffer.sniff(line, _SEPARATORS).delimiter
            reader = csv.reader(lines[at:], delimiter=separator, skipinitialspace=True)
            header = [cell.strip() for cell in next(reader)]
            found = [index for index, cell in enumerate(header) if plain(cell) == plain(column)]
            if len(found) > 1:
                raise PbnnError(f"{file.name} has {len(found)} columns named {column!r}.")
            if found and sum(map(bool, header)) > 1:
                rows = [(at + reader.line_num, [cell.strip() for cell in row]) for row in reader]
                return _look_up(file, rows, found[0], cases)
        except csv.Error as error:
            raise PbnnError(f"{file.name} is not CSV from line {at + 1} on: {error}.") from error
        widest = max(widest, header, key=len)
    listed = ", ".join(widest)[:300]
    if not (listed and listed.isprintable()):
        raise PbnnError(f"{file.name} has no column {column!r}. Save it as CSV, with a header.")
    raise PbnnError(
        f"{file.name} has no column {column!r} beside one of case names. Its columns are: {listed}."
    )


def _look_up(file: Path, rows: Rows, wanted: int, cases: Collection[str]) -> dict[str, str]:
    names = {plain(case): case for case in cases}
    # A spreadsheet takes the zeros off 007.
    bare = [name.lstrip("0") for name in names if name.isdigit()]
    for name, case in list(names.items()):
        if name.isdigit() and bare.count(name.lstrip("0")) == 1:
            names.setdefault(name.lstrip("0"), case)

    def matches(index: int) -> list[tuple[str, int, str]]:
        return [
            (names[plain(cells[index])], line, cells[wanted] if wanted < len(cells) else "")
            for line, cells in rows
            if index < len(cells) and plain(cells[index]) in names
        ]

    width = max((len(cells) for _, cells in rows), default=0)
    columns = sorted(
        (matches(index) for index in range(width)),
        key=lambda found: -len({case for case, *_ in found}),
    )
    if not (columns and columns[0]):
        raise PbnnError(
            f"No column of {file.name} names the cohort's cases, such as {next(iter(cases))}."
        )
    values: dict[str, str] = {}
    for case, line, text in columns[0]:
        if plain(values.setdefault(case, text)) != plain(text):
            raise PbnnError(
                f"{file.name}, line {line}, gives {case} the value {text!r}, but an earlier line "
                f"gave it {values[case]!r}. Keep one row a case."
            )
    for other in columns[1:]:  # Numbered cases also match a column of row numbers.
        rival = {case: text for case, _, text in other}
        if len(rival) == len(values) and rival != values:
            raise PbnnError(f"Two columns of {file.name} could be the case names. Remove one.")
    return values


def as_numbers(texts: set[str], column: str) -> dict[str, float] | None:
    """The texts as numbers, if they all are. Only their order is used, and must be sure."""
    readings, strays = [], []
    for point, thousands in (".,", ",."):
        whole = rf"(\d+|\d{{1,3}}([{thousands}'\u2019\s]\d{{3}})+)"
        number = re.compile(
            rf"[-+\u2212]?({whole}([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?\s*%?"
        )
        strays.append({text for text in texts if not number.fullmatch(plain(text))})
        if not strays[-1]:
            marks = str.maketrans(f"{point}\u2212", ".-", f"{thousands}'\u2019%")
            readings.append({t: float("".join(plain(t).translate(marks).split())) for t in texts})
    if len({tuple(sorted(sorted(texts), key=each.__getitem__)) for each in readings}) > 1:
        example = min(text for text in texts if re.search("[.,]", text))
        raise PbnnError(
            f"In the column {column!r}, {example} could have a decimal mark or a thousands mark. "
            "Write numbers without thousands marks, and with other than three decimals."
        )
    odd = min(strays, key=len)
    if odd and len(texts - odd) > max(len(odd), FEW_NUMBERS):
        raise PbnnError(
            f"The column {column!r} holds numbers, but {min(odd)!r} is not one like the others. "
            "Mend that cell, or leave it empty."
        )
    return readings[0] if readings else None
