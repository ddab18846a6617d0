"""What the tabs of the error analysis share, kept outside any widget."""

from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs.diagnosis import ErrorComponent, OutcomeMap, empty_truth_note, lack_of_truth
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.state import Observable, State


@dataclass(eq=False)
class AnalysisState(Observable):
    """The controller changes it through `update`, and the views `watch` it.

    Attributes
    ----------
    main
        The state of the main dock, whose case and thresholds these are.
    result
        The chosen region of the result. It is None until the run has finished, so that nothing is
        worked out from part of a run.
    outcomes, errors
        Where `result` is wrong. `errors` is None from the moment that it is out of date.
    failure
        Why those could not be worked out.
    sequence
        The sequence that lies under the overlays.
    evaluation
        The folder of the evaluation that is open.
    tags_revision
        Rises whenever a tag is added or removed.
    """

    main: State
    case: Case | None = None
    region: str = WHOLE
    result: Result | None = None
    outcomes: OutcomeMap | None = None
    errors: list[ErrorComponent] | None = None
    failure: str = ""
    sequence: str = "flair"
    evaluation: Path | None = None
    tags_revision: int = 0

    @property
    def no_result(self) -> str:
        """Why there is no result, if there is none."""
        if self.case is None:
            return "Open a case in Tumour and uncertainty, or an evaluation under Cohort."
        if self.main.sampling:
            return "This waits for the run to finish."
        return "" if self.result else "Sample the case, or open another program's predictions."

    @property
    def no_truth(self) -> str:
        """Why there is no truth to judge the region by, if there is none."""
        lack = lack_of_truth(self.case, self.region) if self.case else ""
        return lack and f"This needs the case's truth. {lack}"

    @property
    def empty_truth(self) -> str:
        """The sentence that must go with the region's Dice, if its truth is empty."""
        truth = self.result.truth if self.result else None
        return "" if truth is None or truth.any() else empty_truth_note(self.region)

    @property
    def models(self) -> list[str]:
        """Where the result's weights may be."""
        return [each.model for each in (self.main.result_request, self.main.request) if each]

    def array(self, name: str) -> NDArray | None:
        """An overlay's array, which the layers share."""
        return self.main.maps.arrays.get(name) if self.main.maps else None
