"""One case's part of a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.review import wording
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.report import pictures
from napari_pbnn.review.verdicts import Verdict, provenance
from napari_pbnn.uncertainty.findings import Finding

_PICTURED_FINDINGS = 4


@dataclass(frozen=True)
class Sheet:
    """Text, and pictures as (data URL, caption).

    Attributes
    ----------
    blocks
        Lines under their headings.
    legend
        What each colour of outline means.
    findings
        Each with what the readers ruled.
    """

    name: str
    blocks: dict[str, list[str]]
    cautions: Sequence[str] = ()
    slices: Sequence[tuple[str, str]] = ()
    legend: Mapping[str, str] = field(default_factory=dict)
    findings: Sequence[tuple[Finding, str]] = ()
    findings_note: str = ""
    close_ups: Sequence[tuple[str, str]] = ()
    doubt_name: str = ""
    provenance: Sequence[str] = ()


def sheet_in(review: EventLog, key: str, on_screen: Opened | None = None) -> Sheet:
    """With every reader's verdict and corrections. Without `on_screen` the case is loaded."""
    readers = review.readers_shown(key)
    verdicts = [verdict for reader in readers if (verdict := review.verdict(key, reader))]
    if opened := on_screen.hiding(review.hidden(key)) if on_screen else review.load(key):
        opened = opened if on_screen else review.as_judged(opened, readers)
        grid = opened.result.case.geometry.working
        return sheet_of(opened, {r: review.corrections_on(grid, key, r) for r in readers}, verdicts)
    why = review.outcome(key).get("cause") or (
        "Its result is not in this computer's cache: open the review here to make it."
    )
    return Sheet(review.case(key).name, _verdict_blocks(verdicts, None), [f"No pictures. {why}"])


def sheet_of(
    opened: Opened, edits: Mapping[str, Corrections] | None = None, verdicts: Sequence[Verdict] = ()
) -> Sheet:
    """`edits` are corrections by reader."""
    result, case, edits = opened.result, opened.result.case, edits or {}
    shown, predicted = provenance(result, provisional=opened.provisional), result.prediction
    blocks = _verdict_blocks(verdicts, shown)
    outlines, legend = {}, {}
    if case.truth is not None:
        outlines[pictures.TRUE], legend[pictures.TRUE] = case.truth, "truth"
    corrected = {reader: each for reader, each in edits.items() if each}
    for colour, (reader, each) in zip(cycle(pictures.CORRECTED), corrected.items()):
        blocks[f"As corrected by {reader}"] = wording.volume_lines(opened, each)
        outlines[colour], legend[colour] = each.apply(predicted), f"corrected by {reader}"
    # Last, so that a corrected outline shows only where it differs.
    outlines[pictures.PREDICTED], legend[pictures.PREDICTED] = predicted, "prediction"
    blocks[f"The prediction{', uncorrected' * bool(corrected)}"] = wording.volume_lines(opened)

    slices = pictures.Slices(case)
    first, second, *_ = (name for name in ("flair", "t1ce", "t2") if name in case.sequences)
    fullest = next(m for m in (*reversed(outlines.values()), case.brain) if m.any())
    key_slices = []
    for name, axis in ((first, 0), (second, 0), (first, 1), (first, 2)):
        index = int(np.count_nonzero(fullest, tuple({0, 1, 2} - {axis})).argmax())
        caption = f"{SEQUENCE_LABELS[name]}, {PLANES[axis]} slice {index}"
        key_slices.append((slices.draw(name, axis, index, outlines), caption))
    close_ups = []
    for number, finding in enumerate(opened.findings[:_PICTURED_FINDINGS], 1):
        marked = {pictures.PREDICTED: predicted, pictures.FINDING: finding.mask(predicted.shape)}
        index = finding.voxel[0]
        url = slices.draw(first, 0, index, marked, doubt=opened.doubt, close_to=finding.voxel)
        close_ups.append((url, f"{number}. {SEQUENCE_LABELS[first]}, axial slice {index}"))

    def rulings(finding: Finding) -> str:
        ruled = ((reader, each.decision(finding.voxels)) for reader, each in edits.items())
        return "; ".join(f"{decision} by {reader}" for reader, decision in ruled if decision)

    promises = opened.assessment.promises if opened.assessment else {}
    return Sheet(
        case.name,
        blocks,
        wording.caution_lines(opened),
        key_slices,
        dict(reversed(legend.items())),
        [(finding, rulings(finding)) for finding in opened.findings],
        opened.findings_note,
        close_ups,
        opened.doubt_name,
        [
            f"{wording.run_line(shown)}; on {result.device}. Scans: {case.fingerprint[:12]}.",
            *(
                f"{label}: {promises[name]}"
                for name, label in (
                    ("volume_interval_ml", "Interval"),
                    ("expected_dice", "Expected Dice"),
                )
                if name in promises
            ),
        ],
    )


def _verdict_blocks(verdicts: Sequence[Verdict], now: dict | None) -> dict[str, list[str]]:
    return {f"Read by {v.reader}": list(wording.verdict_lines(v, now)) for v in verdicts}
