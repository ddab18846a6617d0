"""The figures and the masks of one result, which a review keeps without its maps."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_pbnn.data.corrections import Corrections, Marks, Voxels, among
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.corrections import pack, unpack
from napari_pbnn.runs.result import Result
from napari_pbnn.user_folders import without_paths

_THRESHOLDS = ("threshold", "uncertainty_threshold", "region_thresholds")
_TRUTH = "truth of "


@dataclass(frozen=True, kw_only=True)
class Measures:
    """The figures of one region. One that is hidden, withheld or does not apply is None.

    Attributes
    ----------
    volume_ml, left_out_ml, interval_ml, expected_dice, dice
        These describe the prediction, without corrections.
    missed_ml, overcalled_ml
        These compare the truth with the mask as it stands, corrected or not.
    """

    volume_ml: float
    left_out_ml: float = 0.0
    interval_ml: list[float] | None = None
    expected_dice: float | None = None
    dice: float | None = None
    missed_ml: float | None = None
    overcalled_ml: float | None = None
    corrected_ml: float | None = None
    added_ml: float | None = None
    removed_ml: float | None = None
    corrected_dice: float | None = None

    def hiding(self, hidden: Blinding) -> "Measures":
        names = ("dice", "corrected_dice", "missed_ml", "overcalled_ml") * hidden.truth
        names += ("interval_ml", "expected_dice") * hidden.uncertainty
        return replace(self, **dict.fromkeys(names))  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What a worklist or a table needs of a result, as plain values.

    Attributes
    ----------
    shown
        The model, settings and thresholds that decide what the result looks like.
    grid
        The working grid, as JSON.
    warnings, promises
        Sentences, by the code of each warning and by the name of each read-out.
    needs_review, review_reasons
        The model's own flag for the whole tumour.
    trust
        It sorts the least trustworthy first: results that no calibration can speak for, then those
        flagged for review, then the rest. Within each group it goes by expected Dice, or else by
        the agreement between samples.
    entry
        The result's name in the cache.
    """

    shown: dict[str, Any]
    grid: dict[str, Any]
    regions: dict[str, Measures]
    warnings: dict[str, str] = field(default_factory=dict)
    promises: dict[str, str] = field(default_factory=dict)
    needs_review: bool | None = None
    review_reasons: list[str] = field(default_factory=list)
    trust: float | None = None
    entry: str = field(default="", compare=False)

    @classmethod
    def of(cls, result: Result, *, provisional: bool) -> "Figures":
        result = result.for_region(WHOLE)
        assessment, settings = result.assessment(), result.settings
        if (quality := assessment.expected_dice) is not None:
            tier = 1 if assessment.needs_review else 2
        else:
            tier, quality = (0 if result.unfit_reasons else 1), result.push_forward.agreement()
        warnings: dict[str, str] = {}
        for warning in result.warnings:
            message = without_paths(warning.message)
            warnings[warning.code] = f"{warnings.get(warning.code, '')} {message}".strip()
        shown: dict[str, Any] = {
            "model": result.model.name,
            "model_fingerprint": result.model.fingerprint,
            **{name: getattr(settings, name) for name in ("method", "samples", "seed", "exact")},
            **result.thresholds[WHOLE]._asdict(),
            "provisional": provisional or not result.finished,
            "prepared": result.case.prepared,
            "case_fingerprint": result.case.fingerprint,
        }
        if inner := {name: result.thresholds[name].threshold for name in result.regions[1:]}:
            shown["region_thresholds"] = inner
        return cls(
            shown=shown,
            grid=result.case.geometry.working.to_json(),
            regions={name: _measure(result.for_region(name)) for name in result.regions},
            warnings=warnings,
            promises=assessment.promises,
            needs_review=assessment.needs_review,
            review_reasons=list(assessment.review_reasons),
            trust=2 * tier + (quality or 0.0),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Figures":
        """Read an outcome's figures, or an event's body.

        Version 1 has the whole tumour's figures alone: at the top, or under a verdict's `figures`.
        """
        regions = record.get("regions") or {WHOLE: record.get("figures", record)}
        measures = {name: Measures(**_own(Measures, each)) for name, each in regions.items()}
        return cls(**_own(cls, {**record, "regions": measures}))

    @property
    def whole(self) -> Measures:
        return self.regions[WHOLE]

    @property
    def provisional(self) -> bool:
        return bool(self.shown["provisional"])

    @property
    def thresholds(self) -> dict[str, float]:
        """The prediction threshold of each region."""
        return {WHOLE: self.shown["threshold"], **self.shown.get("region_thresholds", {})}

    def same_samples(self, other: "Figures") -> bool:
        """Whether the two differ in their thresholds at most."""
        ignored = dict.fromkeys(_THRESHOLDS)
        return self.shown | ignored == other.shown | ignored

    def hiding(self, hidden: Blinding) -> "Figures":
        shown = replace(self, regions={n: each.hiding(hidden) for n, each in self.regions.items()})
        if hidden.truth:
            warnings = {c: text for c, text in self.warnings.items() if not tells_of_truth(c)}
            shown = replace(shown, warnings=warnings)
        if hidden.uncertainty:
            shown = replace(shown, needs_review=None, review_reasons=[], promises={}, trust=None)
        return shown


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A result as a reader had it: its figures, and its predicted and true masks by region.

    A review stores one with each verdict, so the verdict keeps its mask whatever the model becomes.
    """

    figures: Figures
    predicted: Mapping[str, Voxels]
    truth: Mapping[str, Voxels]

    @classmethod
    def of(cls, result: Result, figures: Figures) -> "Snapshot":
        views = {name: result.for_region(name) for name in result.regions}
        truths = {name: view.truth for name, view in views.items()}
        return cls(
            figures,
            {name: np.flatnonzero(view.prediction) for name, view in views.items()},
            {name: np.flatnonzero(mask) for name, mask in truths.items() if mask is not None},
        )

    @cached_property
    def event(self) -> tuple[dict[str, Any], bytes]:
        """The body and the data of an event."""
        masks = {**self.predicted, **{_TRUTH + name: mask for name, mask in self.truth.items()}}
        parts, data = pack({name: Marks.of(voxels) for name, voxels in masks.items()})
        return self.figures.to_json() | {"parts": parts}, data

    @classmethod
    def from_event(cls, body: Mapping[str, Any], data: bytes, grid: Grid | None) -> "Snapshot":
        """Its masks lie on `grid`, or else on the grid that they were stored on."""
        grid = grid or Grid.from_json(body["grid"])
        masks = {name: marks.voxels for name, marks in unpack(body, data, grid).items()}
        figures = replace(Figures.from_json(body), grid=grid.to_json())
        return cls(
            figures,
            {name: masks[name] for name in figures.regions},
            {name: masks[_TRUTH + name] for name in figures.regions if _TRUTH + name in masks},
        )

    @property
    def grid(self) -> Grid:
        return Grid.from_json(self.figures.grid)

    def has_masks_of(self, other: "Snapshot") -> bool:
        return self.predicted.keys() == other.predicted.keys() and all(
            np.array_equal(voxels, other.predicted[name]) for name, voxels in self.predicted.items()
        )

    def corrected(self, corrections: Corrections) -> Figures:
        """The figures, together with those of the corrected masks."""
        voxel_ml, regions = self.grid.voxel_ml, {}
        for name, mask in corrections.apply(self.predicted).items():
            kept = int(among(mask, self.predicted[name]).sum())
            counts = {
                "corrected_ml": mask.size,
                "added_ml": mask.size - kept,
                "removed_ml": self.predicted[name].size - kept,
            }
            dice = None
            if (truth := self.truth.get(name)) is not None:
                found, dice = int(among(mask, truth).sum()), round(dice_of(mask, truth), 4)
                counts |= {"missed_ml": truth.size - found, "overcalled_ml": mask.size - found}
            volumes: dict[str, Any] = {what: round(n * voxel_ml, 3) for what, n in counts.items()}
            regions[name] = replace(self.figures.regions[name], corrected_dice=dice, **volumes)
        return replace(self.figures, regions=regions)


def dice_of(first: Voxels, second: Voxels) -> float:
    """Dice, which is 1 for two empty masks."""
    total = first.size + second.size
    return 2 * int(among(first, second).sum()) / total if total else 1.0


def tells_of_truth(warning_code: str) -> bool:
    return "truth" in warning_code.split("-")


def _measure(result: Result) -> Measures:
    assessment, metrics = result.assessment(), result.metrics
    return Measures(
        volume_ml=round(result.volume_ml, 3),
        left_out_ml=round(result.left_out_ml, 3),
        interval_ml=list(interval) if (interval := assessment.volume_interval_ml) else None,
        expected_dice=assessment.expected_dice,
        dice=round(metrics.dice, 4) if metrics else None,
        missed_ml=round(metrics.missed_ml, 3) if metrics else None,
        overcalled_ml=round(metrics.overcalled_ml, 3) if metrics else None,
    )


def _own(kind: type, record: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a record that is the fields of a dataclass."""
    return {each.name: record[each.name] for each in fields(kind) if each.name in record}
