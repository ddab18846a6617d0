"""A case's record in sentences, which are the same in the window, the text and the page."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections, among
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.review.annotations import perpendicular_pairs
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.runs import notices
from napari_pbnn.runs.settings import IMPORTED
from napari_pbnn.uncertainty.findings import Finding

NO_TUMOUR = "The reader sees no tumour."
_PROVISIONAL = (
    "Provisional, from {samples} samples: the outline and every figure may still change. Wait for "
    "the final result before quoting them."
)
NEEDS_REVIEW = "The prediction needs review."
_PREPARED = "The raw scans were co-registered and stripped: check that no brain is cut away."


class Decision(NamedTuple):
    """What a reader decided on a finding, such as "excluded", and what that changed in the mask."""

    finding: Finding
    word: str
    change: str

    def describe(self) -> str:
        return ", ".join(filter(None, (self.word, self.change)))


def volume_lines(record: CaseRecord) -> list[str]:
    """The headline, then the other figures of the whole tumour, then a line for each region."""
    if (figures := record.figures) is None:
        return []
    if record.rejected:
        what = (
            "The outline is rejected" if record.choice == "reject" else "The scans are unreadable"
        )
        headline = f"{what}, so no volume is given"
    elif (volume := record.volume_ml()) is None:
        headline = "The corrected volume is not known until the case is opened again"
    else:
        unedited = record.is_judged and record.choice != "accept" and not record.corrected
        words = "provisional " * figures.provisional + "corrected " * record.corrected + "volume"
        words += " before the edits that it needs" * unedited
        headline = f"{words.capitalize()}: {millilitres(volume)} ({notices.VOLUME_OF})"
    lines = [headline, *[NO_TUMOUR] * record.annotations.no_tumour, *_details(record, WHOLE)]
    for name in list(figures.regions)[1:]:
        volume = record.volume_ml(name)
        said = "no volume is given" if volume is None else millilitres(volume)
        lines.append(". ".join([f"{region_title(name)}: {said}", *_details(record, name)]))
    return lines


def _details(record: CaseRecord, region: str) -> Iterator[str]:
    assert record.figures is not None
    measures, superseded = record.figures.regions[region], record.corrected or record.rejected
    if measures.added_ml is not None and measures.removed_ml is not None:
        yield (
            f"Predicted {millilitres(measures.volume_ml)}; {millilitres(measures.added_ml)} added, "
            f"{millilitres(measures.removed_ml)} removed"
        )
    elif superseded:
        yield f"Predicted {millilitres(measures.volume_ml)}"
    whose = " (of the prediction)" * superseded
    if measures.left_out_ml:
        yield notices.left_out(measures.left_out_ml) + whose
    if measures.interval_ml:
        yield notices.INTERVAL.format(*measures.interval_ml) + whose
    if measures.expected_dice is not None:
        yield notices.EXPECTED_DICE.format(measures.expected_dice) + whose
    if (dice := measures.corrected_dice if record.corrected else measures.dice) is not None:
        if measures.missed_ml is None:  # Version 1 kept only the Dice.
            yield f"Against the truth: Dice {dice:.3f}"
        else:
            yield notices.AGAINST_TRUTH.format_map(asdict(measures) | {"dice": dice})


def ruler_lines(record: CaseRecord, case: Case | None = None) -> list[str]:
    """Each ruler with its slice, which has the scanner's own number if the `case` is given."""
    grid = Grid.from_json(record.figures.grid) if record.figures else None
    lines = []
    for number, ruler in enumerate(record.rulers, 1):
        where = ruler.plane + (f" slice {ruler.index(grid)}" if grid else "")
        if case:
            middle = ruler.ends(case.geometry.working).mean(axis=0)
            where = describe_slice(case, ruler.axis, middle)
        lines.append(f"Ruler {number}: {ruler.length_mm:.1f} mm, {where}")
    for pair in perpendicular_pairs(record.rulers, grid) if grid else ():
        long, short = sorted((record.rulers[at].length_mm for at in pair), reverse=True)
        names = f"Rulers {pair[0] + 1} and {pair[1] + 1} are perpendicular"
        lines.append(f"{names}: {long:.1f} x {short:.1f} mm, {long * short:.0f} mm²")
    return lines


def caution_lines(record: CaseRecord) -> list[str]:
    """What to bear in mind: notes, the model's own call for review, and warnings."""
    lines = [record.cause] if record.cause else []
    if figures := record.figures:
        lines += [_PROVISIONAL.format_map(figures.shown)] * figures.provisional
        lines += [_PREPARED] * figures.shown["prepared"]
        if figures.needs_review:
            told = " ".join(record.warnings.values())
            reasons = [reason for reason in figures.review_reasons if reason not in told]
            lines.append(" ".join([NEEDS_REVIEW, *(reasons or ["See the warnings."])]))
    if record.hidden:
        lines.append(f"Hidden until the verdict is in: {record.hidden.describe()}.")
    return lines + [f"Warning: {message}" for message in record.warnings.values()]


def run_line(shown: dict[str, Any]) -> str:
    """`Figures.shown` in one line."""
    maker = f"{shown['model']} ({shown['model_fingerprint'][:12]})"
    inner = "".join(f", {name} {at:g}" for name, at in shown.get("region_thresholds", {}).items())
    if shown["method"] == IMPORTED:
        return f"Predictions from {maker}, threshold {shown['threshold']:g}{inner}"
    return (
        f"Model {maker}, {shown['method']}{', exact' * shown['exact']}, {shown['samples']} "
        f"sample{'s' * (shown['samples'] != 1)}{' (provisional)' * shown['provisional']}, seed "
        f"{shown['seed']}, thresholds {shown['threshold']:g} and {shown['uncertainty_threshold']:g}"
        f"{inner}"
    )


def verdict_lines(record: CaseRecord, *, comment: bool = True) -> Iterator[str]:
    if (verdict := record.verdict) is None:
        if record.reader and (record.corrected or record.rulers):
            yield f"{record.reader} has given no verdict yet."
        return
    minutes, seconds = divmod(round(verdict.seconds), 60)
    when = verdict.event.at[:16].replace("T", " ")
    blind = f", blind to {verdict.hidden.describe()}" if verdict.hidden else ""
    spent = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    yield f"Verdict: {verdict.label}"
    yield f"By {record.reader}, {when} UTC, after {spent}{blind}"
    if comment and verdict.comment:
        yield f"Comment: {verdict.comment}"
    if record.corrected_after_verdict:
        yield "The corrections have changed since."
    if record.figures and not verdict.shown:
        yield "It was given before there was a result."
    elif record.figures and verdict.shown != record.figures.shown:
        volume = millilitres(verdict.figures.get("corrected_ml", verdict.figures["volume_ml"]))
        yield f"It was given on another result, of {volume}. {run_line(verdict.shown)}."


def decisions(opened: Opened, corrections: Corrections) -> Iterator[Decision]:
    """For each finding. Only a part of a finding is predicted, so less changes than it holds."""
    predicted, voxel_ml = opened.snapshot.predicted, opened.source.case.geometry.voxel_ml
    masks = (predicted[opened.region], corrections.apply(predicted)[opened.region])
    for finding in opened.findings:
        before, after = (among(finding.voxels, mask) for mask in masks)
        counts = {"added": (after > before).sum(), "removed": (after < before).sum()}
        changes = [f"{millilitres(n * voxel_ml)} {what}" for what, n in counts.items() if n]
        word = corrections.decision(finding.voxels, opened.region)
        yield Decision(finding, word, " and ".join(changes))


def findings_note(opened: Opened) -> str:
    """What the scores mean, or why there are no findings."""
    if opened.hidden.uncertainty:
        return "Findings are hidden until the verdict is in."
    if opened.earlier:
        return "This outline is of an earlier result, whose findings were not kept."
    if opened.risk is None:
        return "A plain mask has no uncertainty, so it has no findings."
    whose = f"{region_title(opened.region)}: " * (len(opened.regions) > 1)
    if not opened.findings:
        return f"{whose}Nothing is uncertain. That does not mean that the prediction is right."
    if opened.calibrated:
        return f"{whose}A score is the volume, in mL, that is expected to be wrong in the finding."
    return f"{whose}These scores are not calibrated: they only rank the findings of this case."
