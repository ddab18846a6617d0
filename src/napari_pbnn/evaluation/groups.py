"""Splitting a cohort: by tumour size, or by a column of the user's table."""

from bisect import bisect_right
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.case_table import FEW_NUMBERS, as_numbers, is_blank, plain, read_column

SIZE = "size"
NOT_GIVEN = "(not given)"
MOST_GROUPS = 30

_SIZE_EDGES_ML = (10, 50, 100)
_SIZE_NAMES = ("under 10 mL", "10 to 50 mL", "50 to 100 mL", "100 mL or more")


@dataclass(frozen=True)
class Split:
    """The names of the cases in each group, groups in the order in which they are shown."""

    by: str
    groups: dict[str, list[str]]


def split_by_size(truth_ml: Mapping[str, float]) -> Split:
    """Fixed bands of true volume, so that cohorts can be set side by side."""
    groups: dict[str, list[str]] = {name: [] for name in _SIZE_NAMES}
    for case, volume in truth_ml.items():
        groups[_SIZE_NAMES[bisect_right(_SIZE_EDGES_ML, volume)]].append(case)
    return Split("true tumour size", groups)


def split_by_column(file: Path, column: str, cases: Collection[str]) -> Split:
    """Group by a column's values or, for a column of many numbers, by their thirds."""
    values = read_column(file, column, cases)
    given = {case: text for case, text in values.items() if not is_blank(text)}
    numbers = as_numbers(set(given.values()), column)
    groups: dict[str, list[str]] = {}
    if numbers:
        ranked = sorted(given, key=lambda case: numbers[given[case]])
        levels = np.array([numbers[given[case]] for case in ranked])
        edges = np.unique(levels)
        if edges.size > FEW_NUMBERS:
            edges = np.quantile(levels, [1 / 3, 2 / 3], method="inverted_cdf")
        bands = np.searchsorted(edges, levels)
        for band in np.unique(bands):
            inside = [ranked[index] for index in np.flatnonzero(bands == band)]
            least, most = given[inside[0]], given[inside[-1]]
            groups[least if numbers[least] == numbers[most] else f"{least} to {most}"] = inside
    else:
        spelt: dict[str, str] = {}
        for case in sorted(given, key=lambda case: plain(given[case])):
            groups.setdefault(spelt.setdefault(plain(given[case]), given[case]), []).append(case)
    if len(groups) > MOST_GROUPS:
        raise PbnnError(
            f"The column {column!r} has {len(groups)} different values that are not all plain "
            f"numbers, and a split can have {MOST_GROUPS}. Add a column that groups them."
        )
    if absent := [case for case in cases if case not in given]:
        groups.setdefault(NOT_GIVEN, []).extend(absent)
    return Split(column, groups)
