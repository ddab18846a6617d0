"""One case's report: a first page for a tumour board, and then the details."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.follow_up.change import is_checked
from napari_pbnn.follow_up.comparison import Comparison
from napari_pbnn.measures import wording as measured
from napari_pbnn.measures.lesions import LEAST_ML
from napari_pbnn.measures.tumour import Measurements
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.review import wording
from napari_pbnn.review.approved import why_not_approved
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.record import CaseRecord
from napari_pbnn.review.report.blocks import Block, paragraphs, table
from napari_pbnn.runs.folder import NO_IMAGES
from napari_pbnn.runs.result import Result

_LESIONS_ON_FIRST_PAGE = 3
_NO_RESULT = (
    "There are no measures or pictures, because this computer's cache has no result for the case. "
    "Open it in the review to have them."
)
_EARLIER = "The samples of the result that was judged are no longer at hand."
_METHOD = (
    f"A lesion is a connected piece of the whole tumour of at least {LEAST_ML:g} mL, other than a "
    "speck of oedema beside a larger one. Diameters follow RANO 2.0 (Wen et al. 2023): they are "
    "axial, and stay within the enhancing tumour, so necrosis, cysts and cavities are not "
    "measured, and a rim is measurable only where it has a nodule of 10 mm. Location is read from "
    "the AAL atlas after affine registration, which does not allow for mass effect."
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """What one case's report is made of.

    Attributes
    ----------
    result
        The masks as the reader left them, without whatever is hidden; or None if not at hand.
    opened, corrections
        The model's result with its findings, and what the reader did to it.
    comparison
        Of a prior study with `result`.
    """

    record: CaseRecord
    result: Result | None = None
    opened: Opened | None = None
    corrections: Corrections = field(default_factory=Corrections)
    comparison: Comparison | None = None

    @property
    def measures(self) -> Measurements | None:
        """They are None for an outline that the reader has rejected."""
        return None if self.result is None or self.record.rejected else self.result.measures

    def blocks(self, *, pictured: bool) -> Iterator[Block]:
        record, measures, comparison, pictures = self.record, self.measures, self.comparison, None
        if pictured and self.result and self.result.case.has_images:
            from napari_pbnn.review.report.pictures import Pictures

            pictures = Pictures(record, self.result)
        yield Block("title", [record.name])
        yield Block("text", [self._approval()])
        yield Block("lead", [" ".join(self._finding())])
        yield from paragraphs("text", [record.annotations.impression], "Impression")
        cautions = wording.caution_lines(record)
        # An approved outline has had the review that the model asked for.
        heeded = [line for line in cautions if line.startswith(wording.NEEDS_REVIEW)]
        heeded *= record.is_judged and not why_not_approved(record)
        for line in comparison.cautions if comparison else ():
            for told in reversed(record.warnings.values()) if "later study" in line else ():
                line = line.removesuffix(told).rstrip()
            cautions += [line] * (not line.endswith(":"))
        yield from paragraphs("caution", (line for line in cautions if line not in heeded))
        if pictures:
            new = [lesion.voxel for lesion in comparison.new_enhancing] if comparison else []
            yield from pictures.key_images(new)
        elif pictured or not self.result:
            yield Block("small", [NO_IMAGES if self.result else _NO_RESULT])
        lesions = measures.lesions if measures else ()
        each = [measured.lesion_line(*numbered) for numbered in enumerate(lesions, 1)]
        first = _LESIONS_ON_FIRST_PAGE * (len(each) > 1 and not comparison)
        if measures:
            yield from measures_table(measures, comparison)
        lines = []
        if comparison:
            ago = f", {comparison.days} days earlier" * (comparison.days is not None)
            lines += [f"The prior is {comparison.before.case.name}{ago}.", *comparison.rano_lines]
        lines += [*(measured.location_lines(measures) if measures else ()), *each[:first]]
        lines += wording.ruler_lines(record, self.result.case if self.result else None)
        yield from paragraphs("text", lines)
        yield from paragraphs("small", [" ".join(self._notes())])

        yield Block("page", [f"Details of {record.name}"])
        yield from paragraphs("text", wording.verdict_lines(record), "The reader")
        yield from paragraphs("text", wording.volume_lines(record) + heeded, "The outline")
        if pictures and self.opened:
            yield from pictures.against_truth(self.opened)
        yield from paragraphs("text", [*each[first:], *self._measured_slices()], "Lesions")
        if pictures:
            yield from pictures.measured_slices()
        if self.opened:
            yield Block("heading", ["Where the model is uncertain"])
            yield from self._findings(self.opened)
            yield from pictures.findings(self.opened) if pictures else ()
        yield from paragraphs("small", self._methods(), "Method")

    def _approval(self) -> str:
        """Who corrected and approved the mask that the page describes."""
        record, verdict = self.record, self.record.verdict
        if not record.reader:
            if record.hidden:
                return "The model's own outline. No reader's work is shown."
            if self.comparison and is_checked(self.comparison.after):
                what = "Corrected and confirmed" if self.comparison.after.edited else "Confirmed"
                return f"{what} by a reader, and not approved in a review."
            if self.result and self.result.edited:
                return "Corrected by a reader, and not approved in a review."
            return "The model's own outline, which no reader has approved."
        why = why_not_approved(record) or "its verdict is on another result" * (
            not record.is_judged
        )
        if why or not verdict:
            who = "Corrected" if record.corrected else "Read"
            return f"{who} by {record.reader}. Not approved: {why}."
        when = verdict.event.at[:16].replace("T", " ")
        if record.corrected_after_verdict:
            return f"Approved by {record.reader}, {when} UTC, and corrected again since then."
        what = "Corrected and approved" if record.corrected else "Approved without corrections"
        return f"{what} by {record.reader}, {when} UTC."

    def _finding(self) -> tuple[str, ...]:
        if not (measures := self.measures):
            return (f"{(wording.volume_lines(self.record) or ['There is no result'])[0]}.",)
        sentences: tuple[str, ...] = measured.finding(measures)
        if self.record.annotations.no_tumour:
            sentences = (wording.NO_TUMOUR,)
        return (self.comparison.headline, sentences[0]) if self.comparison else sentences

    def _notes(self) -> Iterator[str]:
        if (measures := self.measures) and not self.record.hidden.uncertainty:
            reason = measures.no_interval
            for warning in self.record.warnings.values():
                reason = reason.replace(warning, "")
            if reason != measures.no_interval:
                reason = f"See the warnings. {reason}".strip()
            earlier = self.opened is None or self.opened.earlier
            yield from measured.notes(measures, _EARLIER if earlier else reason)

    def _measured_slices(self) -> Iterator[str]:
        for number, focus in enumerate(self.measures.foci if self.measures else (), 1):
            assert self.result is not None
            rano = focus.rano
            where = describe_slice(self.result.case, 0, rano.long[0], "t1ce")
            said = f"{measured.diameters(rano)}{f' ({rano.note})' * bool(rano.note)}"
            whose = ", placed by the reader" * rano.by_reader
            volume = measured.millilitres(focus.volume_ml)
            yield f"Enhancing focus {number}: {volume}; {said}{whose}; {where}."

    def _findings(self, opened: Opened) -> Iterator[Block]:
        rows, case = [], opened.source.case
        for number, decision in enumerate(wording.decisions(opened, self.corrections), 1):
            said = decision.describe() if self.record.reader else ""
            where = describe_slice(case, 0, decision.finding.voxel)
            rows.append([str(number), decision.finding.describe(), where, said])
        yield from table(["No.", "Finding", "On", "Decision"], rows)
        yield Block("small", [wording.findings_note(opened)])

    def _methods(self) -> Iterator[str]:
        if self.measures:
            yield _METHOD
        if comparison := self.comparison:
            yield from (note for note in comparison.notes if note not in comparison.cautions)
        if figures := self.record.figures:
            scans = figures.shown["case_fingerprint"][:12]
            yield f"{wording.run_line(figures.shown)}. Scans: {scans}."
            labels = {"volume_interval_ml": "Interval", "expected_dice": "Expected Dice"}
            yield from (
                f"{labels[n]}: {figures.promises[n]}" for n in labels if n in figures.promises
            )


def measures_table(measures: Measurements, comparison: Comparison | None = None) -> list[Block]:
    """The measures with their intervals, and the prior's beside them."""
    now = {row.key: row for row in measured.rows(measures)}
    before = {}
    for row in measured.rows(prior := comparison.before.measures) if comparison else ():
        # A focus's number is its rank in its own study, so it may be another focus in the prior.
        if row.key.startswith(measured.RANO):
            assert comparison is not None
            row = row._replace(interval="")
            if comparison.new_enhancing or max(len(prior.foci), len(measures.foci)) > 1:
                row = row._replace(key=f"prior {row.key}", title=f"{row.title} (prior)")
        before[row.key] = row
    rows = []
    for key in sorted(now | before, key=lambda key: key == measured.PRODUCTS):
        blank = (now | before)[key]._replace(value="\u2013", interval="")
        own, old = now.get(key, blank), before.get(key, blank)
        was = f"{old.value} ({old.interval.rpartition(' ')[0]})" if old.interval else old.value
        change = comparison.regions.get(key) if comparison else None
        ranged = f", {change.range}" if change and change.range else ""
        said = f"{change.amount}{ranged}: {change.verdict}" if change else ""
        rows.append([own.title, own.value, own.interval, was * bool(comparison), said])
    return table(["Measure", "This study", "Interval", "Prior", "Change"], rows)
