"""A result as a reader is shown it, with its error risk and its findings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.corrections import Corrections, Voxels, to_mask
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.palette import Swatch
from napari_pbnn.review.annotations import TREATED
from napari_pbnn.review.blinding import NOTHING_HIDDEN, Blinding
from napari_pbnn.review.figures import Figures, Snapshot, tells_of_truth
from napari_pbnn.runs.cache import Arrays, Fields
from napari_pbnn.runs.refining import findings_of
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.click_features import Scene
from napari_pbnn.uncertainty.error_risk import beyond_margin
from napari_pbnn.uncertainty.findings import Finding

_MAPS = ("risk", "outline_risk")


@dataclass(frozen=True, eq=False)
class Opened:
    """One region of a result, without whatever is `hidden`.

    Attributes
    ----------
    source, snapshot
        The result, and its figures and masks. They hide nothing, because a verdict that is given
        blind is still recorded with its Dice. Show `result` and the case's record instead.
    risk
        The region's error risk from 0 to 1 if it is `calibrated`, and otherwise a stand-in for it.
        It is None while uncertainty is hidden, for a plain mask, and if the masks are `earlier`.
    outline_risk
        The same without the rim on which raters differ too. This is the map for a reader.
    earlier
        Whether `snapshot` is what the reader worked on, and `source` another result of the scans.
    treated
        Whether the reader has marked the study as treated, for which nothing is calibrated.
    """

    source: Result
    snapshot: Snapshot = field(repr=False)
    region: str = WHOLE
    risk: NDArray[np.float32] | None = field(default=None, repr=False)
    outline_risk: NDArray[np.float32] | None = field(default=None, repr=False)
    calibrated: bool = False
    findings: tuple[Finding, ...] = ()
    key: str = ""
    hidden: Blinding = NOTHING_HIDDEN
    earlier: bool = False
    treated: bool = False

    @classmethod
    def of(cls, result: Result, *, provisional: bool = False) -> "Opened":
        """Read everything off a result, which takes a second or two."""
        snapshot = Snapshot.of(result, Figures.of(result, provisional=provisional))
        return cls(result, snapshot).for_region(result.region)

    def for_region(self, region: str) -> "Opened":
        """The same with the error risk and the findings of this region."""
        none: dict[str, Any] = {"risk": None, "outline_risk": None, "findings": ()}
        shown = replace(self, region=region, calibrated=False, **none)
        if self.hidden.uncertainty or self.earlier or not self.source.has_probability:
            return shown
        result = self.source.for_region(region)
        risk, findings = findings_of(result)
        given = result.assessment().outline_risk
        return replace(
            shown,
            risk=risk,
            outline_risk=beyond_margin(risk, result.prediction) if given is None else given,
            calibrated=given is not None and not self.treated,
            findings=tuple(findings),
        )

    def at(self, thresholds: Mapping[str, float], region: str | None = None) -> "Opened":
        """The same samples at other prediction thresholds, by region, and for another region."""
        now, shown = self.source.thresholds, self
        wanted = {name: (thresholds.get(name, now[name][0]), now[name][1]) for name in now}
        if wanted != now and not self.earlier:
            source = self.source.with_thresholds(wanted)
            figures = Figures.of(source, provisional=self.figures.provisional)
            shown = replace(self, source=source, snapshot=Snapshot.of(source, figures))
        region = region if region in self.regions else self.region
        return self if (shown, region) == (self, self.region) else shown.for_region(region)

    def restored_to(self, stored: Snapshot) -> "Opened":
        """The same scans with the masks that a reader has judged or corrected."""
        same = self.figures.same_samples(stored.figures)
        opened = self.at(stored.figures.thresholds) if same else self
        if same and opened.snapshot.has_masks_of(stored):
            return opened
        return replace(self, snapshot=stored, earlier=True).for_region(WHOLE)

    def hiding(self, hidden: Blinding) -> "Opened":
        """The same with this taken out too."""
        shown = replace(self, hidden=hidden | self.hidden)
        return shown.for_region(self.region) if hidden.uncertainty else shown

    @property
    def figures(self) -> Figures:
        return self.snapshot.figures

    @property
    def regions(self) -> tuple[str, ...]:
        return tuple(self.snapshot.predicted)

    @cached_property
    def result(self) -> Result:
        """The result, whose case has no truth while that is hidden."""
        result = self.source if self.earlier else self.source.for_region(self.region)
        if self.treated:
            result = replace(result, case=result.case.with_warning(TREATED))
        if not self.hidden.truth:
            return result
        notes = {
            code: note for code, note in result.model.notes.items() if not tells_of_truth(code)
        }
        model = replace(result.model, notes=notes)
        return replace(result, case=result.case.without_truth(), model=model)

    @cached_property
    def prediction(self) -> NDArray[np.bool_]:
        return self.mask_of(self.snapshot.predicted[self.region])

    @cached_property
    def truth(self) -> NDArray[np.bool_] | None:
        return self.result.case.truth_of(self.region)

    @cached_property
    def risk_by_slice(self) -> list[NDArray[np.float32]] | None:
        """For each axis, the sum of `risk` in each slice across it."""
        if self.risk is None:
            return None
        plane = self.risk.sum(axis=0)
        return [self.risk.sum(axis=(1, 2)), plane.sum(axis=1), plane.sum(axis=0)]

    @property
    def risk_name(self) -> str:
        return "error risk" if self.calibrated else "uncertainty (uncalibrated)"

    def mask_of(self, voxels: Voxels) -> NDArray[np.bool_]:
        return to_mask(voxels, self.source.case.geometry.shape)

    def masks(self, corrections: Corrections) -> dict[str, NDArray[np.bool_]]:
        """Each region as corrected."""
        return {n: self.mask_of(v) for n, v in corrections.apply(self.snapshot.predicted).items()}

    def scene(self, masks: Mapping[str, NDArray[np.bool_]], region: str) -> Scene:
        """What a click can draw on. Without the risk, the model's probability has no say either."""
        probability = None if self.risk is None else self.source.statistics[region].mean
        return Scene(self.source.case, masks, region, probability)

    def outlines(
        self, masks: Mapping[str, NDArray[np.bool_]], *, corrected: bool
    ) -> dict[Swatch, NDArray[np.bool_]]:
        """What the window outlines for these masks, the lowest first."""
        if corrected and len(masks) == 1:
            return {palette.PREDICTION: self.prediction, palette.CORRECTED: masks[WHOLE]}
        return palette.outlines_of(masks)

    def to_record(self) -> tuple[Fields, Arrays]:
        """What takes seconds to read off a result, for the cache."""
        fields = {
            "figures": self.figures.to_json(),
            "calibrated": self.calibrated,
            "findings": [asdict(finding) | {"voxels": None} for finding in self.findings],
        }
        arrays = {f"finding.{n}": finding.voxels for n, finding in enumerate(self.findings)}
        arrays |= {f"predicted.{name}": mask for name, mask in self.snapshot.predicted.items()}
        arrays |= {f"truth.{name}": mask for name, mask in self.snapshot.truth.items()}
        for name in _MAPS if self.risk is not None else ():
            arrays[name] = getattr(self, name)[self.source.push_forward.brain]
        return fields, arrays

    @classmethod
    def from_record(cls, result: Result, fields: Fields, arrays: Arrays) -> "Opened":
        """The inverse of `to_record`, given the same result."""
        brain, maps = result.push_forward.brain, dict[str, Any]()
        for name in _MAPS if "risk" in arrays else ():
            maps[name] = np.zeros(brain.shape, np.float32)
            maps[name][brain] = arrays[name]
        findings = tuple(
            Finding(**each | {"voxel": tuple(each["voxel"]), "voxels": arrays[f"finding.{n}"]})
            for n, each in enumerate(fields["findings"])
        )
        snapshot = Snapshot(
            Figures.from_json(fields["figures"]),
            {name: arrays[f"predicted.{name}"] for name in result.regions},
            {name: arrays[f"truth.{name}"] for name in result.regions if f"truth.{name}" in arrays},
        )
        return cls(result, snapshot, calibrated=fields["calibrated"], findings=findings, **maps)
