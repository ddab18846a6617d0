"""Scoring one result against its truth, by every metric of the catalogue."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.catalogue import METRICS, MetricInputs, named
from napari_pbnn.metrics.referral import Curves, VoxelReferral
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.result import Result

SCORING_VERSION = 1
"""Raise it when a metric's definition changes, so that a resumed run scores its cases again."""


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
    """

    values: dict[str, float | None]
    reliability: dict[str, list[list[float]]] = field(repr=False)
    referral: dict[str, Curves] = field(repr=False)
    withheld: str = ""
    warnings: dict[str, str] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Whether no metric has been added since these scores were made."""
        return METRICS.keys() <= self.values.keys()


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
    values, bins, referral = {}, {}, {}
    for region in filter(result.case.truth_regions.__contains__, result.regions):
        view = result.for_region(region)
        inputs = MetricInputs(view, assessment if region == WHOLE else view.assessment())
        for name, metric in METRICS.items():
            value = metric.compute(inputs)
            values[named(name, region)] = None if value is None else float(value)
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
