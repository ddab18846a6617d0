"""The slow work of the error analysis, as generators that a worker runs. Nothing here knows Qt."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.evaluation.gallery.paired import masks_of
from napari_pbnn.evaluation.gallery.saved import SavedErrors, moved
from napari_pbnn.plotting import charts
from napari_pbnn.plotting.error_colours import KIND_SWATCHES, PAIRED_SWATCHES
from napari_pbnn.runs.comparison import compare, second_in, who_is_right
from napari_pbnn.runs.diagnosis import Outcome, outcomes_of
from napari_pbnn.runs.error_kinds import Box
from napari_pbnn.runs.imported import folds_on
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors import overlays
from napari_pbnn.viewer.overlays import Overlay

if TYPE_CHECKING:
    from napari_pbnn.sampling.replay import Replay

Steps = Generator[Any, None, Any]
MOST_REPLAYED = 200


@dataclass(frozen=True, eq=False)
class Replayed:
    """One axial slice's samples (sample, row, column), and what draws the network's input."""

    index: int
    samples: NDArray[np.float32]
    inputs: Callable | None = None


@dataclass(frozen=True, eq=False)
class AsScored:
    """Overlays of what an evaluation kept of a case, and each pane's overlays and caption."""

    fingerprint: str
    overlays: dict[str, tuple[Overlay, NDArray]]
    panes: tuple[tuple[tuple[str, ...], str], ...]


def kinds_as_scored(saved: SavedErrors) -> AsScored:
    style = overlays.coded("Each wrong voxel by its kind of error.", KIND_SWATCHES.values())
    kinds = {"kinds of error": (style, _on_grid(saved, saved.box, saved.maps().codes))}
    panes = (tuple(kinds), "Errors, as scored"), ((overlays.TRUTH, "prediction"), "")
    return AsScored(saved.fingerprint, kinds, panes)


def paired_as_scored(saved: Sequence[SavedErrors], region: str) -> AsScored:
    box, truth, a, b = masks_of(saved, region)
    style = overlays.coded("Where only one model is right, or neither.", PAIRED_SWATCHES.values())
    maps = {
        "which is right": (style, who_is_right(a, b, truth)),
        "truth, as scored": (overlays.TRUTH_OUTLINE, truth),
    }
    for (side, colour), mask in zip(overlays.SIDES.items(), (a, b), strict=True):
        maps[f"{side}, as scored"] = overlays.outline(side, colour), mask
    first, *outlines = maps
    placed = {name: (how, _on_grid(saved[0], box, each)) for name, (how, each) in maps.items()}
    panes = ((first,), "Which is right, as scored"), (tuple(outlines), "")
    return AsScored(saved[0].fingerprint, placed, panes)


def _on_grid(saved: SavedErrors, box: Box, values: NDArray) -> NDArray:
    return moved(values, box, tuple(slice(0, size) for size in saved.shape))


def draw_plots(result: Result, names: Iterable[str], risk: Any, *, has_truth: bool) -> Steps:
    """Yield each plot's name, what draws it or stands in its place, and where its line goes."""
    for name in names:
        yield name, *charts.case_plot(result, name, risk, has_truth=has_truth)


def replay_slice(
    result: Result, index: int, replay: "Replay | None", models: list[str], device: str
) -> Steps:
    """Give the `Replay`, to use again, and one slice of it."""
    yield
    if result.imported:
        return None, Replayed(index, folds_on(result, index))
    from napari_pbnn.sampling.replay import Replay, model_of

    replay = replay or Replay(result, model_of(result, models), device)
    samples = yield from replay.samples(index, min(result.settings.samples, MOST_REPLAYED))
    inputs = partial(charts.inputs, tensor=replay.inputs(index), preprocessing=replay.preprocessing)
    return replay, Replayed(index, samples, inputs)


def explain_area(
    result: Result, area: NDArray[np.bool_], samples: int, models: list[str], device: str
) -> Steps:
    yield
    from napari_pbnn.sampling.explaining import explain
    from napari_pbnn.sampling.replay import model_of

    run: dict[str, Any] = {"seed": result.settings.seed, "threshold": result.threshold}
    run |= {"samples": samples, "device": device, "tumour_region": result.region}
    return (yield from explain(result.case, model_of(result, models), area, **run))


def read_second(folder: Path, first: Result) -> Steps:
    """Give the saved result or the predictions that a folder has for the first's case."""
    yield
    return second_in(folder, first)


def compare_with(first: Result, second: Result, *, has_truth: bool) -> Steps:
    """Give the `Comparison`, and the figures of both results under their headings."""
    yield
    comparison = compare(first, second)
    both = (first, comparison.second)
    rows: dict[str, list[float | None]] = {
        "Volume, mL": [each.volume_ml for each in both],
        "Called by it alone, mL": list(comparison.only_ml),
        "Undecided, mL": [each.undecided_ml if each.has_spread else None for each in both],
    }
    if has_truth and comparison.right_ml is not None:
        yield
        metrics = [each.metrics for each in both if each.metrics]
        wrong = [outcomes_of(each).volumes_ml.get(Outcome.CONFIDENTLY_WRONG) for each in both]
        rows |= {
            "Dice" + " (empty truth)" * (not metrics[0].truth_ml): [m.dice for m in metrics],
            "Missed, mL": [each.missed_ml for each in metrics],
            "Over-called, mL": [each.overcalled_ml for each in metrics],
            "Right where they disagree, mL": list(comparison.right_ml),
            "Confidently wrong, mL": wrong,
        }
    return comparison, rows
