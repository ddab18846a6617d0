"""One region of a result beside its truth, with the work that several metrics share.

Each part is worked out when a metric first asks for it.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import Mask
from napari_pbnn.metrics import brats
from napari_pbnn.metrics.overlap import REACH_VOXELS, LesionScores, lesion_scores, overlap
from napari_pbnn.metrics.surfaces import SurfaceDistances, near_boundary
from napari_pbnn.metrics.uncertainty import Ranking, Reliability, ranking, reliability
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.result import Result

RAW_COVERAGE = 0.9


class MetricInputs:
    """What a metric is computed from.

    Attributes
    ----------
    prediction, truth
        Masks on the working grid.
    cropped
        The same two, in the box round both.
    probability, predicted, true, wrong
        Flat arrays over the voxels in `scored`: the brain, and any tumour outside it.
    """

    def __init__(self, result: Result, assessment: Assessment | None = None) -> None:
        self.result, self._assessment = result, assessment
        self.prediction, self.truth = result.prediction, truth_of(result.case, result.region)
        either = self.prediction | self.truth
        box = nonzero_box(either, margin=REACH_VOXELS)
        self.cropped = self.prediction[box], self.truth[box]
        self.scored = result.case.brain | either
        self.probability = result.probability[self.scored]
        self.predicted, self.true = self.prediction[self.scored], self.truth[self.scored]
        self.wrong = self.predicted != self.true
        self.overlap = overlap(*self.cropped, result.case.geometry.voxel_ml)
        self.volume_ml = int(np.count_nonzero(self.predicted)) * result.case.geometry.voxel_ml
        self.error_ml = self.overlap.overcalled_ml - self.overlap.missed_ml
        self.both_empty = not (self.volume_ml or self.overlap.truth_ml)

    @cached_property
    def assessment(self) -> Assessment:
        return self._assessment or self.result.assessment()

    @cached_property
    def distances(self) -> SurfaceDistances | None:
        return SurfaceDistances.between(*self.cropped)

    @cached_property
    def official(self) -> brats.MaskScores:
        return brats.mask_scores(*self.cropped, self.distances)

    @cached_property
    def matched(self) -> brats.MatchedLesions:
        return brats.matched_lesions(*self.cropped)

    @cached_property
    def lesions(self) -> LesionScores:
        return lesion_scores(*self.cropped)

    @cached_property
    def rankings(self) -> dict[str, Ranking | None]:
        return {name: ranking(each, self.wrong) for name, each in self.maps.items()}

    @cached_property
    def maps(self) -> dict[str, NDArray[np.float32]]:
        """The maps of uncertainty that this result has, on fixed scales from 0 to about 1."""
        result, samples, where = self.result, self.result.push_forward, self.scored
        if not result.has_probability:
            return {}
        maps = {"entropy": samples.entropy(where)}
        maps["closeness"] = 2 * np.minimum(self.probability, 1 - self.probability)
        if result.has_spread:
            maps["deviation"] = 2 * result.uncertainty[where]
            maps["mutual_information"] = samples.mutual_information(where)
        if self.assessment.error_risk is not None:
            maps["error_risk"] = self.assessment.error_risk[where]
        return maps

    @cached_property
    def reliabilities(self) -> dict[str, Reliability]:
        """The bins for each source of probability in each zone, such as "risk_brain"."""
        if not self.maps:
            return {}
        sources = {"probability": self.probability}
        if (risk := self.maps.get("error_risk")) is not None:
            sources["risk"] = np.where(self.predicted, 1 - risk, risk)
        zones: dict[str, Any] = {"brain": ..., "boundary": near_boundary(self.truth)[self.scored]}
        return {
            f"{source}_{zone}": binned
            for source, values in sources.items()
            for zone, part in zones.items()
            if (binned := reliability(values[part], self.true[part]))
        }

    @cached_property
    def raw_interval_ml(self) -> tuple[float, float] | None:
        """Where a further draw's volume falls nine times in ten, by the whole-brain draws alone.

        This is Student's prediction interval. Percentiles of so few draws would be too narrow.
        """
        voxels = self.result.push_forward.draw_voxels(self.result.threshold)
        if (draws := voxels.size) < 2:
            return None
        volumes = voxels * self.result.case.geometry.voxel_ml
        reach = special.stdtrit(draws - 1, (1 + RAW_COVERAGE) / 2) * np.sqrt(1 + 1 / draws)
        middle, half = float(volumes.mean()), float(reach * volumes.std(ddof=1))
        return max(middle - half, 0.0), middle + half

    def ml(self, mask: Mask | None) -> float | None:
        voxel_ml = self.result.case.geometry.voxel_ml
        return None if mask is None else int(np.count_nonzero(mask)) * voxel_ml
