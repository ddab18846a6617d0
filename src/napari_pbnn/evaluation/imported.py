"""A folder of another program's predictions as an entry of an evaluation."""

from dataclasses import dataclass

from napari_pbnn.data.case import Case
from napari_pbnn.evaluation.entries import Entry
from napari_pbnn.runs.digests import json_digest
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import IMPORTED


def imported_entry(name: str, threshold: float, place: str = "") -> Entry:
    """Files differ from case to case, so their fingerprint stands in each `Record` instead."""
    return Entry(
        model=name,
        fingerprint=json_digest([name, place]),
        calibration="",
        method=IMPORTED,
        samples=1,
        seed=0,
        exact=True,
        threshold=threshold,
        sampler_version=0,
        place=place,
    )


@dataclass(frozen=True)
class Import:
    """Predictions, to be scored at a threshold."""

    predictions: Predictions
    threshold: float

    @property
    def entry(self) -> Entry:
        return imported_entry(self.predictions.name, self.threshold, str(self.predictions.folder))

    def result(self, case: Case) -> Result:
        return self.predictions.result(case).at(self.threshold)
