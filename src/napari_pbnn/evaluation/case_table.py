"""Reading the user's table of cases, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from napari_pbnn.errors import PbnnError
from napari_pbnn.io.case_names import folded

FEW_NUMBERS = 5
"""Up to so many different numbers in a column are taken for categories."""

_BLANK = frozenset(("", "-", "?", "na", "n/a", "nan", "null"))
_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")

Rows = list[tuple[int, list[str]]]


def plain(text: str) -> str:
    """A cell as it is compared: in one letter case and one kind of space."""
    return " ".join(folded(unicodedata.normalize("NFKC", text)).split())


def is_blank(text: str) -> bool:
    return plain(text) in _BLANK or bool(_SPREADSHEET_ERROR.fullmatch(plain(text)))


def read_column(file: Path, column: str, cases: Collection[str]) -> dict[str, str]:
    """A column's cells by case. The cases are looked up in whichever column names most of them."""
    readings = list(_readings(file))
    for rows in readings:
        for at, (_, header) in enumerate(rows):
            places = [i for i, cell in enumerate(header) if plain(cell) == plain(column)]
            if places and sum(map(bool, header)) > 1:
                if len(places) > 1:
                    raise PbnnError(f"{file} has {len(places)} columns named {column!r}.")
                return _look_up(file, rows[at + 1 :], places[0], cases)
    widest = max((cells for rows in readings for _, cells in rows[:20]), key=len, default=[])
    raise PbnnError(
        f"{file} has no column {column!r} beside one of case names. "
        f"Its columns are: {', '.join(widest)[:300] or 'none'}."
    )


def _readings(file: Path) -> Iterator[Rows]:
    """The file's numbered rows under each usual separator."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise PbnnError(f"{file} cannot be read: {error.strerror}.") from error
    # Left to itself, charset_normalizer takes some short UTF-8 tables for Cyrillic or Japanese.
    matches = from_bytes(content, cp_isolation=["utf_8"], threshold=1) or from_bytes(content)
    if (text := matches.best()) is None or content.startswith(b"PK\x03\x04"):
        raise PbnnError(f"{file} is not a CSV file. Save it as CSV from your spreadsheet.")
    for separator in ",;\t|":
        stream = io.StringIO(str(text).replace("\0", ""), newline="")
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise PbnnError(f"{file}, line {reader.line_num}, is not CSV: {error}.") from error
        yield rows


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
            f"No column of {file} names the cohort's cases, such as {next(iter(cases))}."
        )
    values: dict[str, str] = {}
    for case, line, text in columns[0]:
        if plain(values.setdefault(case, text)) != plain(text):
            raise PbnnError(
                f"{file}, line {line}, gives {case} the value {text!r}, but an earlier line gave "
                f"it {values[case]!r}. Keep one row a case."
            )
    for other in columns[1:]:  # Numbered cases also match a column of row numbers.
        rival = {case: text for case, _, text in other}
        if len(rival) == len(values) and rival != values:
            raise PbnnError(f"Two columns of {file} could be the case names. Remove one.")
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
