"""A sampled case, and everything that is read off it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.checks.input_warnings import edge_warnings, missing_warnings
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.metrics.overlap import Overlap, discrepancy, overlap
from napari_pbnn.runs import notices
from napari_pbnn.runs.assessment import Assessment, assess
from napari_pbnn.runs.convergence import Convergence, convergence
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    DEFAULT_UNCERTAINTY_THRESHOLD,
    IMPORTED,
    SAMPLER_VERSION,
    ModelRecord,
    Settings,
    check_thresholds,
)
from napari_pbnn.uncertainty.calibration import calibrated_on
from napari_pbnn.uncertainty.push_forward import PushForward

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Result:
    """A case with the statistics of its samples, seen at two thresholds.

    Maps are (slice, row, column) on the case's working grid: 1 mm, with axes running superior,
    posterior and left. `save` writes them on the grid of the input.

    Attributes
    ----------
    threshold
        Voxels whose mean probability is above it are predicted as tumour.
    uncertainty_threshold
        Voxels whose standard deviation is above it are undecided.
    folds
        The samples of imported predictions, (sample, slice, row, column) in the brain's box. They
        are not saved. Our own samples are replayed instead.
    """

    case: Case
    push_forward: PushForward = field(repr=False)
    model: ModelRecord = field(repr=False)
    settings: Settings
    device: str
    threshold: float = DEFAULT_THRESHOLD
    uncertainty_threshold: float = DEFAULT_UNCERTAINTY_THRESHOLD
    sampler_version: int = SAMPLER_VERSION
    folds: NDArray[np.float32] | None = field(default=None, repr=False)
    _assessed: dict[Any, tuple[ModelRecord, Assessment]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        check_thresholds(self.threshold, self.uncertainty_threshold)

    def at(
        self, threshold: float | None = None, uncertainty_threshold: float | None = None
    ) -> "Result":
        """The same samples at other thresholds. The network does not run."""
        return replace(
            self,
            threshold=self.threshold if threshold is None else float(threshold),
            uncertainty_threshold=(
                self.uncertainty_threshold
                if uncertainty_threshold is None
                else float(uncertainty_threshold)
            ),
        )

    def copy(self) -> "Result":
        """A result with statistics of its own, which further sampling of this one leaves alone."""
        stats = PushForward.from_record(self.push_forward.brain, *self.push_forward.to_record())
        return replace(self, push_forward=stats, _assessed={})

    @property
    def finished(self) -> bool:
        """Whether every slice has had all the samples that it needs."""
        return self.push_forward.finished(self.settings.samples)

    @property
    def imported(self) -> bool:
        """Whether another program made the prediction."""
        return self.settings.method == IMPORTED

    @property
    def has_spread(self) -> bool:
        """Whether there are samples to differ. If not, `uncertainty` is zero and means nothing."""
        return self.settings.samples > 1

    @property
    def has_doubt(self) -> bool:
        """False for a plain mask, of which not even the probability means anything."""
        return self.has_spread or not self.model.masks_only

    @property
    def doubt(self) -> NDArray[np.float32] | None:
        """The deviation; without samples, the distance from 0 or 1; for a plain mask, None."""
        if self.has_spread:
            return self.uncertainty
        return np.minimum(self.probability, 1 - self.probability) if self.has_doubt else None

    @property
    def doubt_name(self) -> str:
        """What `doubt` is."""
        if self.has_spread:
            return "standard deviation"
        return "distance from 0 or 1" if self.has_doubt else ""

    @property
    def doubt_note(self) -> str:
        """Why `uncertainty` means nothing, if it does."""
        if self.has_spread:
            return ""
        if self.imported:
            return notices.ONE_MAP if self.has_doubt else notices.PLAIN_MASK
        return notices.ONE_SAMPLE

    @property
    def probability(self) -> NDArray[np.float32]:
        """The samples' mean."""
        return self.push_forward.mean

    @property
    def uncertainty(self) -> NDArray[np.float32]:
        """The samples' standard deviation."""
        return self.push_forward.deviation

    @property
    def prediction(self) -> NDArray[np.bool_]:
        """Whole tumour, with oedema."""
        return self.probability > self.threshold

    @property
    def undecided(self) -> NDArray[np.bool_]:
        """Where the model abstains."""
        return self.uncertainty > self.uncertainty_threshold

    @property
    def discrepancy(self) -> NDArray[np.int8] | None:
        """Truth minus prediction: +1 missed, -1 over-called. None without truth."""
        truth = self.case.truth
        return None if truth is None else discrepancy(self.prediction, truth)

    @property
    def volume_ml(self) -> float:
        return self._ml_above(self.probability, self.threshold)

    @property
    def undecided_ml(self) -> float:
        return self._ml_above(self.uncertainty, self.uncertainty_threshold)

    @property
    def metrics(self) -> Overlap | None:
        """Dice, and missed and over-called mL. None without truth."""
        truth = self.case.truth
        return (
            None if truth is None else overlap(self.prediction, truth, self.case.geometry.voxel_ml)
        )

    @property
    def warnings(self) -> tuple[CaseWarning, ...]:
        """The input's warnings, then those about this run."""
        found = [*self.case.warnings, *edge_warnings(self.case, self.prediction)]
        found += missing_warnings(self.case)  # A case that was made by hand has had no checks.
        if self.case.synthetic:
            found.append(CaseWarning("synthetic", notices.SYNTHETIC))
        if self.model.fitted_on_case:
            found.append(CaseWarning("training-case", notices.TRAINING_CASE))
        elif calibrated_on(self.model.calibration, self.case.name):
            found.append(CaseWarning("calibration-case", notices.CALIBRATION_CASE))
        found += [CaseWarning(*note) for note in self.model.notes.items()]
        if self.doubt_note:
            code = "one-sample" if self.has_doubt else "plain-mask"
            found.append(CaseWarning(code, self.doubt_note))
        if self.finished and not self.volume_ml:
            found.append(CaseWarning("empty", notices.EMPTY))
        return tuple(dict.fromkeys(found))

    def convergence(self) -> Convergence:
        """What was approximated, and whether more samples would help."""
        return convergence(self)

    def assessment(self) -> Assessment:
        """The calibrated read-outs and the verdict, or why they are withheld. Takes a second."""
        # Views made by `at` share this store. Only given read-outs are slow, so only they are kept.
        state = (self.push_forward, int(self.push_forward.drawn.sum()), self.sampler_version)
        key = (self.case, self.threshold, self.settings, *state)
        model, known = self._assessed.get(key, (None, None))
        if known is None or model is not self.model:
            known = assess(self)
            if not known.withheld:
                self._assessed.clear()
                self._assessed[key] = self.model, known
        return known

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        metrics = self.metrics
        warnings = self.warnings
        return {
            "format_version": FORMAT_VERSION,
            "case": self.case.name,
            "case_fingerprint": self.case.fingerprint,
            "notice": notices.INTENDED_USE,
            "volume_ml": round(self.volume_ml, 3),
            "volume_of": notices.VOLUME_OF,
            "undecided_ml": round(self.undecided_ml, 3) if self.has_spread else None,
            **self.assessment().summary(),
            **(
                {"metrics": {k: round(v, 6) for k, v in asdict(metrics).items()}} if metrics else {}
            ),
            "warnings": [warning.message for warning in warnings],
            "warning_codes": [warning.code for warning in warnings],
            "model": self.model.name,
            "model_fingerprint": self.model.fingerprint,
            **asdict(self.settings),
            "threshold": self.threshold,
            "uncertainty_threshold": self.uncertainty_threshold,
            "device": self.device,
            "sampling": asdict(self.convergence()),
        }

    def save(self, folder: str | Path, *, overwrite: bool = False, pseudonym: bool = False) -> Path:
        """Write the maps, `summary.json` and the state into `folder`, whole or not at all.

        Parameters
        ----------
        overwrite
            Replace an earlier result there. Nothing else is ever replaced.
        pseudonym
            Leave the case's name, and the names of its files, out of what is written.
        """
        from napari_pbnn.runs.folder import save_result

        return save_result(self, Path(folder), overwrite=overwrite, pseudonym=pseudonym)

    def _ml_above(self, values: NDArray[np.float32], limit: float) -> float:
        return (
            int(np.count_nonzero(values[self.push_forward.box] > limit))
            * self.case.geometry.voxel_ml
        )
