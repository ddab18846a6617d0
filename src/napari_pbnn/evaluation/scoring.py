"""Scoring one result against its truth, by every metric of the catalogue."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.catalogue import METRICS, named
from napari_pbnn.evaluation.metric_inputs import MetricInputs
from napari_pbnn.metrics.referral import RETAINED, Curves, VoxelReferral
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.result import Result

SCORING_VERSION = 2
"""Raise it when a metric's definition changes, so that a resumed run scores its cases again."""

_RENAMED_SINCE_1 = {"hd95_mm": "hd95_directed_mm", "lesion_dice": "lesion_dice_2023"}
_RETAINED_IN_1 = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 1.0)


@dataclass(frozen=True)
class Scores:
    """One case's figures, in a form that JSON can hold.

    Attributes
    ----------
    values
        The metrics of each region that both truth and result have, as `catalogue.named` names
        them. A value is None where it is undefined or withheld.
    reliability
        The rows of each `Reliability`, under names such as "risk_brain" and "risk_brain_core".
    referral
        The whole tumour's curves over `RETAINED`, by map of uncertainty, "random" or "ideal".
    withheld
        Why the whole tumour's calibrated read-outs were withheld, if they were.
    warnings
        The sentences of the result's warnings, by code.
    version
        The `SCORING_VERSION` that made them.
    """

    values: dict[str, float | None]
    reliability: dict[str, list[list[float]]] = field(repr=False)
    referral: dict[str, Curves] = field(repr=False)
    withheld: str = ""
    warnings: dict[str, str] = field(default_factory=dict)
    version: int = SCORING_VERSION

    @property
    def complete(self) -> bool:
        """Whether no metric has been added since these scores were made."""
        return METRICS.keys() <= self.values.keys()

    def from_version_1(self) -> "Scores":
        """These scores of version 1, with each figure under the name that its definition has now.

        The official HD95 and lesion-wise scores cannot be made from them, and are absent.
        """
        values = dict(self.values)
        for region in (each for each in REGIONS if named("dice", each) in values):
            for old, new in _RENAMED_SINCE_1.items():
                values[named(new, region)] = values.pop(named(old, region))
            if not (values[named("truth_ml", region)] or values[named("volume_ml", region)]):
                values[named("dice", region)] = None
        referral = {
            order: {
                measure: list(map(dict(zip(_RETAINED_IN_1, curve, strict=True)).get, RETAINED))
                for measure, curve in curves.items()
            }
            for order, curves in self.referral.items()
        }
        return replace(self, values=values, referral=referral, version=1)


def score_result(result: Result, assessment: Assessment | None = None) -> Scores:
    """Score a finished result at its thresholds. `assessment` replaces the whole tumour's own.

    Raises
    ------
    PbnnError
        If the run is unfinished, or the case has no truth that can be trusted.
    """
    truth_of(result.case)
    if not result.finished:
        raise PbnnError("The run is unfinished, so it cannot be scored. Finish it first.")
    assessment = assessment or result.for_region(WHOLE).assessment()
    values: dict[str, float | None] = {}
    bins, referral = {}, {}
    for region in filter(result.case.truth_regions.__contains__, result.regions):
        view = result.for_region(region)
        inputs = MetricInputs(view, assessment if region == WHOLE else None)
        values |= _figures(inputs, METRICS)
        for name, each in inputs.reliabilities.items():
            bins[named(name, region)] = np.array([each.voxels, each.expected, each.found]).tolist()
        if region == WHOLE and inputs.maps:
            voxels = VoxelReferral(inputs.probability, inputs.predicted, inputs.true)
            referral = {"random": voxels.random(), "ideal": voxels.ideal()}
            # Closeness to 0.5 orders the voxels as the entropy does.
            referral |= {k: voxels.by(each) for k, each in inputs.maps.items() if k != "closeness"}
    messages = defaultdict(list)
    for warning in result.warnings:
        messages[warning.code].append(warning.message)
    warnings = {code: " ".join(each) for code, each in messages.items()}
    return Scores(values, bins, referral, assessment.withheld, warnings)


def completed(scores: Scores, result: Result) -> Scores:
    """A result's earlier scores with the metrics that have been added since, and no other work."""
    if scores.version != SCORING_VERSION:
        return score_result(result)
    values, lacking = dict(scores.values), [name for name in METRICS if name not in scores.values]
    for region in filter(result.case.truth_regions.__contains__, result.regions):
        values |= _figures(MetricInputs(result.for_region(region)), lacking)
    return replace(scores, values=values)


def _figures(inputs: MetricInputs, names: Iterable[str]) -> dict[str, float | None]:
    found = {named(name, inputs.result.region): METRICS[name].compute(inputs) for name in names}
    return {name: None if value is None else float(value) for name, value in found.items()}
