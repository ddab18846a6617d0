"""Two entries of an evaluation, case by case: their difference, and where each alone is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.regions import REGIONS, WHOLE, region_title
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.catalogue import METRICS, Metric, by_region, named
from napari_pbnn.evaluation.gallery.cohort import NOT_CLASSIFIED, find_entry, saved_errors
from napari_pbnn.evaluation.gallery.saved import SavedErrors, moved
from napari_pbnn.evaluation.scoreboard import Scoreboard, evaluation_folder, read_evaluation
from napari_pbnn.evaluation.summary import FEW_CASES
from napari_pbnn.io.tables import write_table
from napari_pbnn.metrics import bootstrap
from napari_pbnn.plotting import charts
from napari_pbnn.plotting.error_colours import PAIRED_SWATCHES, PAIRED_TRUTH
from napari_pbnn.plotting.export import Draw, save_plot
from napari_pbnn.plotting.thumbnails import Thumbnail
from napari_pbnn.runs.comparison import who_is_right
from napari_pbnn.runs.error_kinds import Box, middle_of

COMPARABLE = {name: metric for name, metric in METRICS.items() if metric.better}
_VOXEL_ML = 0.001


@dataclass(frozen=True, eq=False)
class PairedCase:
    """One case's figure under A and B.

    Attributes
    ----------
    a, b
        None where the figure is undefined, as Dice is for two empty masks.
    saved
        The errors of both, if they were kept. Without them the rest is None.
    right_ml
        The volumes where A alone is right, where B alone is right, and where both are wrong.
    voxel
        The middle of the slice on which the one that is right more often leads most.
    """

    case: str
    region: str
    a: float | None
    b: float | None
    empty_truth: bool
    saved: tuple[SavedErrors, SavedErrors] | None = None
    right_ml: Sequence[float | None] = (None, None, None)
    voxel: Sequence[int] | None = None

    @property
    def difference(self) -> float | None:
        return None if self.a is None or self.b is None else self.a - self.b

    def thumbnails(self) -> list[tuple[int, Thumbnail] | None]:
        """Of B's errors the slice and picture where A is right most, and then the other way."""
        if self.saved is None:
            return [None, None]
        box, truth, a, b = masks_of(self.saved, self.region)
        codes, made = who_is_right(a, b, truth), list[tuple[int, Thumbnail] | None]()
        for code, loser in enumerate(self.saved[::-1], 1):
            suited = [n for n, error in enumerate(loser.errors) if error.wrong_ml[self.region]]
            areas = {n: int((moved(codes, box, loser.crops[n][1]) == code).sum()) for n in suited}
            if not any(areas.values()):
                made.append(None)
                continue
            crop = loser.crops[number := max(areas, key=areas.__getitem__)][1]
            outline = [(moved(truth, box, crop)[0], PAIRED_TRUTH)]
            tints = moved(codes, box, crop)[0], list(PAIRED_SWATCHES.values())
            made.append((crop[0].start, Thumbnail(loser.thumbnail(number).scan, *tints, outline)))
        return made


@dataclass(frozen=True, eq=False)
class Paired:
    """A against B on the cases that both have, from A's greatest lead to B's.

    Attributes
    ----------
    mean
        The mean of A minus B, with its 95% interval from resampling cases.
    """

    a: Scoreboard
    b: Scoreboard
    name: str
    metric: Metric
    region: str
    cases: Sequence[PairedCase]
    mean: bootstrap.Estimate

    @property
    def sign(self) -> int:
        """That of a difference in A's favour."""
        return 1 if self.metric.better == "higher" else -1

    @property
    def differences(self) -> dict[str, float]:
        """By case, those that are defined. They are the first of `cases`."""
        return {each.case: value for each in self.cases if (value := each.difference) is not None}

    @property
    def answer(self) -> str:
        """The outcome, in two sentences."""
        form, mean = "+" + self.metric.form, self.mean
        leads = [self.sign * difference for difference in self.differences.values()]
        interval, verdict = "", "These cases do not tell them apart"
        if mean["low"] is not None:
            interval = f" (95% interval {mean['low']:{form}} to {mean['high']:{form}})"
        if lead := self.sign * bootstrap.clear_sign(mean):
            verdict = f"On average {'A' if lead > 0 else 'B'} is better"
        elif mean["n"] < bootstrap.LEAST_TO_TELL:
            verdict = "So few cases do not tell them apart"
        return (
            f"{self.metric.label}, A minus B: {mean['value']:{form}}{interval}. {verdict}: "
            f"A leads in {sum(each > 0 for each in leads)} and B in "
            f"{sum(each < 0 for each in leads)} of {len(leads)} cases."
        )

    @property
    def notes(self) -> list[str]:
        notes, count = [self.a.note] * bool(self.a.note), len(self.differences)
        if others := len(self.a.cases.keys() | self.b.cases.keys()) - count:
            notes.append(f"{others} cases lack this figure for A or B, and are not in the mean.")
        if lacking := sum(case.saved is None for case in self.cases):
            notes.append(NOT_CLASSIFIED.format(lacking, "A or B").replace("they", "their volumes"))
        if empty := sum(case.empty_truth for case in self.cases):
            notes.append(f"The region's truth is empty in {empty} cases: judge those by volume.")
        if 1 < count < FEW_CASES:
            notes.append(f"With {count} cases, the interval runs narrow.")
        return notes

    def table(self) -> list[dict[str, Any]]:
        """A row for each case, as in `paired.csv`."""
        ends = {f"mean_{end}": self.mean.get(end) for end in ("low", "high")}
        return [
            {"case": case.case, "model_a": self.a.label, "model_b": self.b.label}
            | {"metric": self.name, "region": self.region}
            | {"a": case.a, "b": case.b, "difference": case.difference}
            | dict(zip(("a_right_ml", "b_right_ml", "both_wrong_ml"), case.right_ml, strict=True))
            | dict(zip(("slice", "row", "column"), case.voxel or (None, None, None), strict=True))
            | {"empty_truth": case.empty_truth, "mean_difference": self.mean["value"], **ends}
            for case in self.cases
        ]

    def plot(self, chosen: str | None = None) -> Draw:
        known: dict[str, Any] = {"mean": self.mean, "label": self.metric.label, "chosen": chosen}
        return partial(charts.differences, by_case=self.differences, **known)

    def write_table(self, file: Path) -> None:
        rows = self.table()
        write_table(file, list(rows[0]), (row.values() for row in rows))

    def save(self, folder: str | Path, *, most: int = 12) -> Path:
        """Write the table, the plot, and a page that pictures the `most` cases that differ most."""
        from napari_pbnn.evaluation.gallery.pages import PAIRED_FILES, write_paired_page

        page, table, *plots = (Path(folder) / name for name in PAIRED_FILES)
        write_paired_page(self, page, most)
        self.write_table(table)
        for file in plots:
            save_plot(self.plot(), file)
        return page


def paired_comparison(
    evaluation: str | Path,
    a: str | None = None,
    b: str | None = None,
    *,
    metric: str = "dice",
    region: str = WHOLE,
) -> Paired:
    """Set two entries of the folder that `evaluate` wrote against each other. No scan is read.

    Parameters
    ----------
    a, b
        An entry's label, a part of it that no other has, or its number from 1. By default they are
        the first two.
    metric
        A column of `cases.csv` that has a better side, such as "hd95_mm" or "lesion_dice".
    """
    boards = read_evaluation(Path(evaluation))
    if len(boards) < 2:
        raise PbnnError(
            "This evaluation has one model. Run `evaluate` into it again with another --model, "
            "--method or --predictions."
        )
    first, second = (find_entry(boards, text) if text else None for text in (a, b))
    first = first or next(each for each in boards if each is not second)
    second = second or next(each for each in boards if each is not first)
    return pair(evaluation_folder(Path(evaluation)), first, second, metric, region)


def pair(folder: Path, a: Scoreboard, b: Scoreboard, name: str, region: str) -> Paired:
    if a.label == b.label:
        raise PbnnError(f"A and B are both '{a.label}'. Choose two entries.")
    if region not in REGIONS:
        raise PbnnError(f"There is no region {region!r}. Choose from {', '.join(REGIONS)}.")
    for inner in REGIONS[1:]:  # A column such as dice_core names its region itself.
        plain = name.removesuffix(f"_{inner}")
        if region in (WHOLE, inner) and plain != name and plain in COMPARABLE:
            name, region = plain, inner
    if name not in COMPARABLE:
        raise PbnnError(f"{name!r} is no metric to compare by. These are: {', '.join(COMPARABLE)}.")
    column, cases = named(name, region), []
    metric = by_region([name], [region])[column]
    first, second = saved_errors(folder, a), saved_errors(folder, b)
    for case, scores in a.cases.items():
        both = scores, b.cases.get(case, {})
        # A case stays although its figure is undefined, since one model may be wrong in it.
        if all(each.get(named("truth_ml", region)) is not None for each in both):
            one, other = (each.get(column) for each in both)
            saved = (first[case], second[case]) if case in first and case in second else None
            empty = scores.get(named("truth_ml", region)) == 0
            cases.append(PairedCase(case, region, one, other, empty, saved, *_where(saved, region)))
    if all(case.difference is None for case in cases):
        raise PbnnError(
            f"No case has {column} for both '{a.label}' and '{b.label}'. Both, and the truth, must "
            f"give the {region_title(region).lower()}, and a plain mask has no uncertainty."
        )
    mean = bootstrap.mean(case.difference for case in cases)  # In the order that the report has.
    sign = 1 if metric.better == "higher" else -1
    cases.sort(key=lambda case: (case.difference is None, -sign * (case.difference or 0)))
    return Paired(a, b, name, metric, region, cases, mean)


def masks_of(
    saved: Sequence[SavedErrors], region: str
) -> tuple[Box, NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """A box that holds both, and in it a region's truth, A's mask and B's mask."""
    a, b = (each.maps() for each in saved)
    boxes = [each.box for each in (a, b) if each.truth.size] or [a.box]
    box = tuple(
        slice(min(axis.start for axis in axes), max(axis.stop for axis in axes))
        for axes in zip(*boxes, strict=True)
    )
    truth, first, second = (
        moved(values > each.regions.index(region), each.box, box)
        for each, values in ((a, a.truth), (a, a.prediction), (b, b.prediction))
    )
    return box, truth, first, second


def _where(saved: Sequence[SavedErrors] | None, region: str) -> tuple[Any, ...]:
    if saved is None:
        return ()
    box, truth, first, second = masks_of(saved, region)
    codes = who_is_right(first, second, truth)
    counts = [int(np.count_nonzero(codes == code)) for code in (1, 2, 3)]
    voxel = None
    if any(counts[:2]):
        middle = middle_of((codes == (1 if counts[0] >= counts[1] else 2)).nonzero())
        voxel = [place + axis.start for place, axis in zip(middle, box, strict=True)]
    return [count * _VOXEL_ML for count in counts], voxel
