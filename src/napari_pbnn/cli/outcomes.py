"""What became of cases, as lines for the terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from napari_pbnn.runs.notices import AGAINST_TRUTH, EXPECTED_DICE, INTERVAL

if TYPE_CHECKING:
    from napari_pbnn.runs.inputs import Skipped


def list_skipped(skipped: Sequence["Skipped"]) -> str:
    return "".join(f"\n  {each.case}: {each.reason}" for each in skipped)


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    """A `Result.summary` for the terminal."""
    undecided = summary["undecided_ml"]
    yield (
        f"Volume: {summary['volume_ml']:.1f} mL ({summary['volume_of']}); "
        f"undecided: {'not known' if undecided is None else f'{undecided:.1f} mL'}"
    )
    if interval := summary["volume_interval_ml"]:
        yield INTERVAL.format(*interval)
    if summary["expected_dice"] is not None:
        yield EXPECTED_DICE.format(summary["expected_dice"])
    reasons = summary["review_reasons"]
    if withheld := summary["withheld"]:
        yield f"Withheld: {withheld}"
        reasons = [reason for reason in reasons if reason != withheld]
    verdict = "Needs review." if summary["needs_review"] else "Not flagged for review."
    yield " ".join(["Verdict:", verdict, *reasons])
    if metrics := summary.get("metrics"):
        yield AGAINST_TRUTH.format_map(metrics)
    if summary["sampling"]["more_samples_would_help"]:
        yield summary["sampling"]["advice"]
    for warning in summary["warnings"]:
        yield f"Warning: {warning}"
