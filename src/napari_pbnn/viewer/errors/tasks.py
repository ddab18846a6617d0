"""The slow work of the error analysis, as generators that a worker runs. Nothing here knows Qt."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.runs import curves
from napari_pbnn.runs.comparison import compare
from napari_pbnn.runs.diagnosis import Outcome, outcomes_of
from napari_pbnn.runs.folder import is_result, open_result
from napari_pbnn.runs.imported import Predictions, folds_on
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors import charts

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


def draw_plots(result: Result, names: Iterable[str], risk: Any, *, has_truth: bool) -> Steps:
    """Yield each plot's name, what draws it or stands in its place, and where its line goes."""
    for name in names:
        draw: Callable | str
        mark = None
        if not result.has_probability:
            draw = f"A plain mask has no probability or uncertainty, so it has no {name} plot."
        elif name == "threshold":
            draw = partial(charts.sweep, found=curves.sweep(result))
        elif name == "uncertainty":
            groups = curves.histograms(result)
            draw = partial(charts.by_outcome, groups=groups, name=result.uncertainty_score_name)
        elif name == "convergence" and not result.has_spread:
            draw = "Convergence needs more than one sample."
        elif name == "convergence":
            counts = np.unique(np.geomspace(2, 10 * result.settings.samples, 40).round())
            volumes = curves.unsettled_ml(result, counts)
            draw = partial(charts.unsettled, counts=counts, volumes_ml=volumes)
        elif not has_truth:
            draw = f"{name.capitalize()} needs the case's truth."
        elif name == "reliability":
            draw = partial(charts.reliability, zones=curves.reliabilities(result))
        else:
            found = curves.referral(result, risk)
            draw, mark = partial(charts.referral, found=found), found.kept_now
        yield name, draw, mark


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
    saved = next(filter(is_result, (folder, folder / first.case.name)), None)
    second = open_result(saved) if saved else Predictions(folder).result(first.case)
    return compare(first.for_region(first.regions[0]), second).second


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
