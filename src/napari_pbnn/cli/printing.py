"""Results, progress and messages on the terminal. Only results go to standard output."""

import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from napari_pbnn.progress import relay, to_the_end
from napari_pbnn.runs.notices import AGAINST_TRUTH, EXPECTED_DICE, INTERVAL, left_out

if TYPE_CHECKING:
    from napari_pbnn.runs.inputs import Skipped

T = TypeVar("T")

_LOG_EVERY_S = 20.0
_PRINTED_LESIONS = 3

ShowProgress = Callable[[str, float, str], None]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[ShowProgress]:
    """Yield `show(stage, done, detail)`: a bar on a terminal, and a line now and then in a log."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
        rich.TextColumn("{task.fields[detail]}", markup=False),
    )
    with rich.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1, detail="")
        current, logged = "", time.monotonic()

        def show(stage: str, done: float, detail: str) -> None:
            nonlocal current, logged
            if stage != current:
                current = stage
                bar.reset(task, description=stage, detail=detail)
            bar.update(task, completed=done, detail=detail)
            if not console.is_terminal and time.monotonic() - logged > _LOG_EVERY_S:
                logged = time.monotonic()
                say(f"{stage}: {done:.0%} {detail}".rstrip())

        yield show


def with_progress(stage: str, steps: Generator[float | tuple[str, float], None, T]) -> T:
    """Run a generator that yields the share done, or (detail, share), and give what it returns."""
    with progress() as show:

        def tell(step: float | tuple[str, float]) -> None:
            detail, done = step if isinstance(step, tuple) else ("", step)
            show(stage, done, detail)

        return to_the_end(relay(steps, tell))


def list_skipped(skipped: Sequence["Skipped"]) -> str:
    return "".join(f"\n  {each.case}: {each.reason}" for each in skipped)


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    """A `Result.summary` for the terminal."""
    from napari_pbnn.data.regions import region_title
    from napari_pbnn.measures.location import Location

    undecided = summary["undecided_ml"]
    yield (
        f"Volume: {summary['volume_ml']:.1f} mL ({summary['volume_of']}); "
        f"undecided: {'not known' if undecided is None else f'{undecided:.1f} mL'}"
    )
    if summary["left_out_ml"]:
        yield left_out(summary["left_out_ml"])
    if interval := summary["volume_interval_ml"]:
        yield INTERVAL.format(*interval)
    if summary["expected_dice"] is not None:
        yield EXPECTED_DICE.format(summary["expected_dice"])
    reasons = summary["review_reasons"]
    if withheld := summary["withheld"]:
        yield f"Withheld: {withheld}"
        reasons = [reason for reason in reasons if reason not in withheld]
    flag = "Needs review." if summary["needs_review"] else "Not flagged for review."
    yield " ".join([flag, *reasons])
    if metrics := summary.get("metrics"):
        yield AGAINST_TRUTH.format_map(metrics)
    for region, own in list(summary["regions"].items())[1:]:
        parts = [f"{region_title(region)}: {own['volume_ml']:.1f} mL"]
        if own["left_out_ml"]:
            parts.append(left_out(own["left_out_ml"]))
        if interval := own["volume_interval_ml"]:
            parts.append(INTERVAL.format(*interval))
        if metrics := own.get("metrics"):
            parts.append(f"Dice {metrics['dice']:.3f}")
        yield "; ".join(parts)
    for number, lesion in enumerate(summary["lesions"][:_PRINTED_LESIONS], 1):
        parts, rano = [f"{lesion['volume_ml']:.1f} mL"], lesion["rano"]
        if lesion["location"]:
            parts.append(Location(**lesion["location"]).describe())
        if rano["long_mm"]:
            fault = f", not measurable ({rano['note']})" * (not rano["measurable"])
            parts.append(f"RANO {rano['long_mm']} x {rano['perpendicular_mm']} mm{fault}")
        yield f"Lesion {number} of {summary['lesion_count']}: {'; '.join(parts)}"
    if summary["sampling"]["more_samples_would_help"]:
        yield summary["sampling"]["advice"]
    for warning in summary["warnings"]:
        yield f"Warning: {warning}"
