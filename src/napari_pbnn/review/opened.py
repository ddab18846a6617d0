"""A result as a reader is shown it."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.review.blinding import NOTHING_HIDDEN, Blinding
from napari_pbnn.review.strip import Strip
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.findings import Finding, find, uncalibrated_doubt

ERROR_RISK, UNCALIBRATED = "error risk", "doubt (uncalibrated)"
PROVISIONAL = "Provisional, from {} samples: the outline and every figure may still change."
PREPARED = "The raw scans were co-registered and stripped: check that no brain is cut away."


@dataclass(frozen=True, eq=False)
class Opened:
    """A result with its read-outs, less whatever is `hidden`.

    Attributes
    ----------
    result
        Its case has no truth while that is hidden. Its probability and uncertainty are always
        there, and it is for the caller not to show them.
    assessment
        None while uncertainty is hidden.
    doubt
        The one map of doubt, on 0 to 1: the error risk or, where that is withheld, a stand-in.
        None while it is hidden, and for a plain mask.
    """

    result: Result
    assessment: Assessment | None
    doubt: NDArray[np.float32] | None = field(repr=False)
    findings: tuple[Finding, ...]
    strip: Strip = field(repr=False)
    key: str = ""
    provisional: bool = False
    hidden: Blinding = NOTHING_HIDDEN

    @classmethod
    def of(cls, result: Result, hidden: Blinding = NOTHING_HIDDEN) -> "Opened":
        """Read everything off a result, which takes a second or two."""
        assessment = doubt = None
        prediction = result.prediction
        if not hidden.uncertainty:
            assessment = result.assessment()
            doubt = assessment.error_risk
            if doubt is None and result.has_doubt:
                doubt = uncalibrated_doubt(result.probability, prediction)
        findings = () if doubt is None else tuple(find(result.case, prediction, doubt))
        strip = Strip.of(result.case, prediction, doubt)
        whole = cls(result, assessment, doubt, findings, strip, provisional=not result.finished)
        return whole.hiding(hidden)

    def at(
        self, threshold: float | None = None, uncertainty_threshold: float | None = None
    ) -> "Opened":
        """The same at other thresholds."""
        result = self.result.at(threshold, uncertainty_threshold)
        if result.threshold == self.result.threshold:
            return replace(self, result=result)
        return replace(Opened.of(result, self.hidden), key=self.key, provisional=self.provisional)

    def hiding(self, hidden: Blinding) -> "Opened":
        """The same with this taken out too."""
        shown = replace(self, hidden=hidden | self.hidden, strip=self.strip.hiding(hidden))
        if hidden.truth:
            model = self.result.model
            notes = {code: note for code, note in model.notes.items() if not tells_of_truth(code)}
            case, model = self.result.case.without_truth(), replace(model, notes=notes)
            shown = replace(shown, result=replace(self.result, case=case, model=model))
        if hidden.uncertainty:
            shown = replace(shown, assessment=None, doubt=None, findings=())
        return shown

    @property
    def calibrated(self) -> bool:
        """Whether `doubt` is a chance of error, and a finding's score a volume to expect."""
        return self.assessment is not None and self.assessment.error_risk is not None

    @property
    def doubt_name(self) -> str:
        if self.doubt is None:
            return ""
        return ERROR_RISK if self.calibrated else UNCALIBRATED

    @property
    def notes(self) -> tuple[str, ...]:
        """What to bear in mind, beside `result.warnings`."""
        notes = {
            PROVISIONAL.format(self.result.settings.samples): self.provisional,
            PREPARED: self.result.case.prepared,
            f"Hidden until the verdict is in: {self.hidden.describe()}.": self.hidden,
        }
        return tuple(note for note, applies in notes.items() if applies)

    @property
    def findings_note(self) -> str:
        """What the scores mean, or why there are no findings."""
        if self.hidden.uncertainty:
            return "Findings are hidden until the verdict is in."
        if self.doubt is None:
            return "A plain mask carries no doubt, so it has no findings."
        if not self.findings:
            return "No region is in doubt. That does not mean that the prediction is right."
        if self.calibrated:
            return "A score is the volume, in mL, that is expected to be wrong in the region."
        return "These scores are not calibrated: they only rank the regions of this case."


def tells_of_truth(warning_code: str) -> bool:
    return "truth" in warning_code.split("-")
