"""A sampled case, and everything that is read off it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.regions import REGIONS, WHOLE, to_labels
from napari_pbnn.data.sequences import spell
from napari_pbnn.errors import PbnnError
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.location import Placement, register
from napari_pbnn.measures.tumour import Measurements
from napari_pbnn.metrics.overlap import Overlap, discrepancy, overlap
from napari_pbnn.runs import edits, measuring, notices, trust
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.convergence import Convergence, convergence
from napari_pbnn.runs.left_out import left_out_of, unknown_regions
from napari_pbnn.runs.memo import Memo
from napari_pbnn.runs.saving import save_result
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    DEFAULT_UNCERTAINTY_THRESHOLD,
    IMPORTED,
    SAMPLER_VERSION,
    ModelRecord,
    Settings,
    check_thresholds,
)
from napari_pbnn.runs.summary import summary_of, warnings_of
from napari_pbnn.runs.treatment import signs_of_surgery
from napari_pbnn.uncertainty import novelty
from napari_pbnn.uncertainty.push_forward import PushForward


class Thresholds(NamedTuple):
    """The two thresholds of one region."""

    threshold: float = DEFAULT_THRESHOLD
    uncertainty_threshold: float = DEFAULT_UNCERTAINTY_THRESHOLD


@dataclass(frozen=True, eq=False)
class Result:
    """A case with the statistics of its samples, seen for one region at two thresholds.

    Maps are (slice, row, column) on the case's working grid: 1 mm, with axes running superior,
    posterior and left. `save` writes them on the grid of the input.

    Attributes
    ----------
    statistics
        The statistics of each region, by name, with the whole tumour first.
    threshold
        Voxels of `region` whose mean probability is above it are predicted, but for `left_out`.
    uncertainty_threshold
        Voxels of `region` whose standard deviation is above it are undecided.
    folds
        By region, the samples of imported predictions as (sample, slice, row, column) in the
        brain's box. They are not saved. Our own samples are replayed instead.
    region
        The region that the maps and figures describe. `for_region` gives another.
    other_thresholds
        The thresholds of the other regions, where they are not the defaults.
    stored_descriptors, stored_placement, stored_chances
        What was saved of them, for a case that is opened without its images.
    corrections
        A reader's marks. The masks, maps and figures follow them, and `statistics` do not.
    """

    case: Case
    statistics: Mapping[str, PushForward] = field(repr=False)
    model: ModelRecord = field(repr=False)
    settings: Settings
    device: str
    threshold: float = DEFAULT_THRESHOLD
    uncertainty_threshold: float = DEFAULT_UNCERTAINTY_THRESHOLD
    sampler_version: int = SAMPLER_VERSION
    folds: Mapping[str, NDArray[np.float32]] | None = field(default=None, repr=False)
    region: str = WHOLE
    other_thresholds: Mapping[str, Thresholds] = field(default_factory=dict, repr=False)
    stored_descriptors: Mapping[str, float] | None = field(default=None, repr=False)
    corrections: Corrections = field(default_factory=Corrections, repr=False)
    stored_placement: Placement | None = field(default=None, repr=False)
    stored_chances: Mapping[str, NDArray[np.float32]] = field(default_factory=dict, repr=False)
    diameters: tuple[Diameters, ...] = field(default=(), repr=False)
    # What has been worked out so far. All views share it.
    _assessed: Memo = field(default_factory=Memo, repr=False)
    _measured: measuring.Known = field(default_factory=list, repr=False)
    _left_out: Memo = field(default_factory=Memo, repr=False)
    _edits: Memo = field(default_factory=Memo, repr=False)

    def __post_init__(self) -> None:
        check_thresholds(self.threshold, self.uncertainty_threshold)
        if self.regions[:1] != (WHOLE,):
            raise ValueError(f"the first region of a result is {WHOLE!r}")
        if self.region not in self.regions:
            lacking = unknown_regions(self.model.rule, self.case).get(self.region)
            raise PbnnError(
                f"{self.model.name} gives no region {self.region!r}"
                f"{f' without {spell([lacking])}' if lacking else ''}, only "
                f"{', '.join(self.regions)}."
            )

    @cached_property
    def regions(self) -> tuple[str, ...]:
        """The regions that the model can give for this case, with the whole tumour first."""
        unknown = unknown_regions(self.model.rule, self.case)
        return tuple(name for name in self.statistics if name == WHOLE or name not in unknown)

    @property
    def thresholds(self) -> dict[str, Thresholds]:
        """The thresholds of every region."""
        own = Thresholds(self.threshold, self.uncertainty_threshold)
        known = {**self.other_thresholds, self.region: own}
        return {name: known.get(name, Thresholds()) for name in self.regions}

    def for_region(self, region: str) -> "Result":
        """The same run, with the maps and figures of another region. Nothing is copied."""
        if region == self.region:
            return self
        every = self.thresholds
        own = every.get(region, Thresholds())._asdict()
        return replace(self, region=region, other_thresholds=every, **own)

    def at(
        self, threshold: float | None = None, uncertainty_threshold: float | None = None
    ) -> "Result":
        """The same samples with other thresholds for this region. The network does not run."""
        given = {"threshold": threshold, "uncertainty_threshold": uncertainty_threshold}
        changes: dict[str, Any] = {name: float(v) for name, v in given.items() if v is not None}
        return replace(self, **changes, _left_out=Memo(self._left_out))

    def with_thresholds(self, thresholds: Mapping[str, tuple[float, float]]) -> "Result":
        """The same samples with these `thresholds`, for those of the regions that it has."""
        result = self
        for name in thresholds.keys() & self.regions:
            result = result.for_region(name).at(*thresholds[name])
        return result.for_region(self.region)

    def corrected(self, labels: ArrayLike) -> "Result":
        """The same run with a reader's masks, which the maps, figures and files then follow.

        `labels` is a label map like `self.labels`, or a boolean mask of this region alone.
        """
        return self.with_corrections(edits.corrections_for(self, labels))

    def with_corrections(self, corrections: Corrections) -> "Result":
        """The same run with these corrections in the place of its own."""
        if corrections is self.corrections:
            return self
        return replace(self, corrections=corrections, _edits=Memo())

    @property
    def uncorrected(self) -> "Result":
        """The same run as the model gave it."""
        return self.with_corrections(Corrections()) if self.corrections.regions else self

    @property
    def edited(self) -> bool:
        """Whether a reader's corrections have changed the mask of any region."""
        return edits.changes_masks(self)

    def copy(self) -> "Result":
        """A result with statistics of its own, which further sampling of this one leaves alone."""
        statistics = {
            name: PushForward.from_record(stats.brain, *stats.to_record())
            for name, stats in self.statistics.items()
        }
        return replace(
            self, statistics=statistics, _assessed=Memo(), _left_out=Memo(), _edits=Memo()
        )

    @property
    def push_forward(self) -> PushForward:
        """The statistics of this region."""
        return self.statistics[self.region]

    @property
    def finished(self) -> bool:
        """Whether every slice has had all the samples that it needs."""
        return all(stats.finished(self.settings.samples) for stats in self.statistics.values())

    @property
    def imported(self) -> bool:
        """Whether another program made the prediction."""
        return self.settings.method == IMPORTED

    @property
    def has_spread(self) -> bool:
        """Whether there are samples to differ. If not, `uncertainty` is zero and means nothing."""
        return self.settings.samples > 1

    @property
    def has_probability(self) -> bool:
        """Whether `probability` means anything, which it does not for a plain mask."""
        return self.has_spread or not self.model.masks_only

    @property
    def uncertainty_score(self) -> NDArray[np.float32] | None:
        """The best measure of uncertainty that there is, or None for a plain mask.

        That is the standard deviation or, without samples, the probability's distance from 0 or 1.
        """
        if self.has_spread:
            return self.uncertainty
        return np.minimum(self.probability, 1 - self.probability) if self.has_probability else None

    @property
    def uncertainty_score_name(self) -> str:
        """What `uncertainty_score` is."""
        if self.has_spread:
            return "standard deviation"
        return "distance from 0 or 1" if self.has_probability else ""

    @property
    def uncertainty_note(self) -> str:
        """Why `uncertainty` means nothing, or an empty string if it has a meaning."""
        if self.has_spread:
            return ""
        if not self.has_probability:
            return notices.PLAIN_MASK
        return notices.ONE_MAP if self.imported else notices.ONE_SAMPLE

    @property
    def probability(self) -> NDArray[np.float32]:
        """The mean of the samples, but where a reader has corrected it."""
        return edits.probability(self, self._edits)

    @property
    def uncertainty(self) -> NDArray[np.float32]:
        """The standard deviation of the samples, which falls where a reader has decided."""
        return edits.uncertainty(self, self._edits)

    @property
    def prediction(self) -> NDArray[np.bool_]:
        """The region's mask: over its threshold, within the regions round it, and not left out."""
        return self.prediction_in(...)

    def prediction_in(self, index: Any) -> NDArray[np.bool_]:
        """`prediction[index]`, without computing the rest."""
        if self.corrections.regions:
            return edits.prediction(self, self._edits, index)
        mask, left_out = self.over_thresholds(index), left_out_of(self, self._left_out)
        return mask if left_out is None else mask & ~left_out[index]

    def over_thresholds(self, index: Any = ...) -> NDArray[np.bool_]:
        """The voxels of `index` that are over each of `deciding_thresholds`."""
        mask, *outer = (
            self.statistics[name].mean[index] > threshold
            for name, threshold in self.deciding_thresholds.items()
        )
        for each in outer:
            mask &= each
        return mask

    @property
    def deciding_thresholds(self) -> dict[str, float]:
        """The prediction threshold of this region, and those of the regions that enclose it."""
        outer = REGIONS[: REGIONS.index(self.region)] if self.region in REGIONS else ()
        every = self.thresholds
        return {name: every[name].threshold for name in (self.region, *outer) if name in every}

    @property
    def left_out(self) -> NDArray[np.bool_]:
        """What is over the thresholds, yet probably false by the rule on the model's card."""
        if (left_out := left_out_of(self.uncorrected, self._left_out)) is None:
            return np.zeros(self.case.geometry.shape, bool)
        return edits.unmarked(self, self._edits, left_out)

    @property
    def left_out_ml(self) -> float:
        return self._ml(self.left_out[self.push_forward.box])

    @property
    def labels(self) -> NDArray[np.uint8]:
        """The predictions of all regions as one label map, as `regions.to_labels` makes it."""
        return to_labels({name: self.for_region(name).prediction for name in self.regions})

    @property
    def undecided(self) -> NDArray[np.bool_]:
        """Where the model abstains."""
        return self.uncertainty > self.uncertainty_threshold

    @property
    def truth(self) -> NDArray[np.bool_] | None:
        """The region's true mask, or None if there is no truth or it does not tell this region."""
        return self.case.truth_of(self.region)

    @property
    def discrepancy(self) -> NDArray[np.int8] | None:
        """Truth minus prediction: +1 is missed and -1 over-called. It is None without truth."""
        return None if (truth := self.truth) is None else discrepancy(self.prediction, truth)

    @property
    def volume_ml(self) -> float:
        # A reader may draw outside the brain's box.
        box = ... if self.corrections.regions else self.push_forward.box
        return self._ml(self.prediction_in(box))

    @property
    def undecided_ml(self) -> float:
        return self._ml(self.uncertainty[self.push_forward.box] > self.uncertainty_threshold)

    def _ml(self, mask: NDArray[np.bool_]) -> float:
        return int(np.count_nonzero(mask)) * self.case.geometry.voxel_ml

    @property
    def metrics(self) -> Overlap | None:
        """Dice, and the missed and over-called mL. It is None without truth."""
        truth, voxel_ml = self.truth, self.case.geometry.voxel_ml
        return None if truth is None else overlap(self.prediction, truth, voxel_ml)

    @property
    def warnings(self) -> tuple[CaseWarning, ...]:
        """The input's warnings, then those about this run. They are the same for every region."""
        return warnings_of(self.for_region(WHOLE))

    @property
    def descriptors(self) -> Mapping[str, float] | None:
        """The few dozen numbers by which the scan is compared with the training scans."""
        if self.stored_descriptors is None and self.case.has_images:
            return {**novelty.describe(self.case), **signs_of_surgery(self)}
        return self.stored_descriptors

    def convergence(self) -> Convergence:
        """What was approximated, and whether more samples would help."""
        return convergence(
            self.push_forward,
            self.settings,
            self.model,
            self.device,
            threshold=self.threshold,
            voxel_ml=self.case.geometry.voxel_ml,
        )

    @property
    def unfit_reasons(self) -> list[str]:
        """Why no calibration at all could speak for this run, in any of its regions."""
        return trust.why_unfit(self)

    def assessment(self) -> Assessment:
        """The region's calibrated read-outs and review flag, or why they are withheld.

        The first call takes about a second.
        """
        if self.corrections.regions:
            return edits.assessment(self, self._edits)
        return trust.assessed(self, self._assessed)

    @property
    def placement(self) -> Placement:
        """How the case lies in the atlas, which names the place of any voxel."""
        return self.stored_placement or register(self.case)

    @property
    def measures(self) -> Measurements:
        """Lesions, volumes, diameters and location. The first call takes a second or two."""
        return measuring.measures_of(self, self._measured)

    def with_diameters(self, pairs: Iterable[Diameters]) -> "Result":
        """The same run, in whose `measures` a reader's pairs replace the computed ones."""
        return replace(self, diameters=tuple(pairs))

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`. Outside `regions`, its figures are the whole tumour's."""
        return summary_of(self)

    def save(self, folder: str | Path, *, overwrite: bool = False, pseudonym: bool = False) -> Path:
        """Write the maps, `summary.json` and the state into `folder`, whole or not at all.

        Parameters
        ----------
        overwrite
            Replace an earlier result there. Nothing else is ever replaced.
        pseudonym
            Leave the case's name, and the names of its files, out of what is written.
        """
        whole = self.for_region(WHOLE)
        return save_result(whole, Path(folder), overwrite=overwrite, pseudonym=pseudonym)
