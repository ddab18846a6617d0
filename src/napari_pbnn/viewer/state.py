"""Everything that the dock and the canvas show, kept outside any widget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs.assessment import Assessment
from napari_pbnn.runs.convergence import Convergence
from napari_pbnn.runs.left_out import unknown_regions
from napari_pbnn.runs.result import Result, Thresholds
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import DEFAULT_THRESHOLD, DEFAULT_UNCERTAINTY_THRESHOLD
from napari_pbnn.runs.store import same_draws
from napari_pbnn.uncertainty.findings import Finding
from napari_pbnn.viewer.jobs import Progress
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import FOUR_PANES, OVERLAYS, REGION_OUTLINES, Layout
from napari_pbnn.viewer.strokes import LOOK, Change, Stroke


@dataclass(eq=False)
class Observable:
    """The base of a dataclass that tells its watchers when `update` changes its fields."""

    _watchers: list[tuple[frozenset[str], Callable[[], object]]] = field(
        default_factory=list, kw_only=True
    )

    def watch(self, callback: Callable[[], object], *names: str) -> None:
        """Call `callback` now, and once after each update that changes any of `names`."""
        if unknown := set(names) - vars(self).keys():
            raise AttributeError(f"{type(self).__name__} has no {unknown}")
        self._watchers.append((frozenset(names), callback))
        callback()

    def unwatch(self, callback: Callable[[], object]) -> None:
        self._watchers[:] = [watcher for watcher in self._watchers if watcher[1] != callback]

    def update(self, **values: Any) -> None:
        old = vars(self)
        changed = {
            name for name, new in values.items() if old[name] is not new and old[name] != new
        }
        vars(self).update(values)
        for names, callback in tuple(self._watchers):
            if names & changed:
                callback()

    def forget_watchers(self) -> None:
        self._watchers.clear()


@dataclass(frozen=True)
class Source:
    """Where a case was read from, and how."""

    paths: tuple[Path, ...] | CaseSource
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True, eq=False)
class Readouts:
    """What takes too long to read off a result on the GUI thread."""

    warnings: tuple[CaseWarning, ...]
    convergence: Convergence
    assessment: Assessment


@dataclass(eq=False)
class State(Observable):
    """The controller changes this through `update`, and the views `watch` it.

    Attributes
    ----------
    displaced
        The names of the cases whose place this one took, as napari's own menu opened it.
    result, region
        The result as seen for the chosen region. `threshold`, `uncertainty_threshold`, `readouts`
        and the overlays are that region's too.
    other_thresholds
        The thresholds of the other regions, which carry over to the next run and case.
    request, result_request
        The next run, and the one that gave `result`. Their own thresholds are not used.
    readouts
        None from the moment that they are out of date.
    revision, revised_slices
        Rises whenever `maps` has been rewritten: in those slices or, for None, anywhere.
    overlay_revision
        Rises whenever an overlay has been added to `maps`, replaced or dropped.
    keeps_view
        Whether `maps` is of the case that was on screen before it, so that the view stays put.
    adding_layers
        Whether the canvas still lacks layers of the first case.
    shown, bare
        Names of the overlays that the user wants to see, and whether all are hidden for a moment.
    shows_patient
        Whether the patient's ID and the study's date go with the case's name.
    uncertainty_map
        The one of `UNCERTAINTY_MAPS` that the user wants. `uncertainty_shown` is the one on screen.
    corrections, earlier, later, draft
        The reader's, which `result` has unless a run is under way; those that undo and redo lead
        to; and unsaved ones from an earlier visit to these scans.
    redrawing, pending
        Whether a correction is being worked out, and the strokes that have yet to take effect.
    change
        What the last correction did.
    findings, finding
        Those of the model's mask, or None until they are known; and the place of the chosen one.
    """

    maps: Maps | None = None
    source: Source | None = None
    displaced: tuple[str, ...] = ()
    result: Result | None = None
    result_request: Run | None = None
    readouts: Readouts | None = None
    revision: int = 0
    revised_slices: frozenset[int] | None = None
    overlay_revision: int = 0
    keeps_view: bool = False
    adding_layers: bool = False

    request: Run = field(default_factory=Run)
    device: str = "auto"
    region: str = WHOLE
    threshold: float = DEFAULT_THRESHOLD
    uncertainty_threshold: float = DEFAULT_UNCERTAINTY_THRESHOLD
    other_thresholds: Mapping[str, Thresholds] = field(default_factory=dict)

    layout: Layout = FOUR_PANES
    shown: frozenset[str] = frozenset(OVERLAYS | REGION_OUTLINES) - {"probability", "truth"}
    bare: bool = False
    shows_patient: bool = True
    uncertainty_map: str = "uncertainty"
    per_image_scale: bool = False

    opening: Progress | None = None
    sampling: Progress | None = None
    saving: Progress | None = None
    saved_to: Path | None = None
    error: str = ""

    corrections: Corrections = field(default_factory=Corrections)
    earlier: tuple[Corrections, ...] = ()
    later: tuple[Corrections, ...] = ()
    draft: Corrections | None = None
    redrawing: bool = False
    pending: tuple[Stroke, ...] = ()
    change: Change | None = None
    findings: tuple[Finding, ...] | None = None
    finding: int | None = None
    tool: str = LOOK
    brush_mm: int = 6
    drag: Stroke | None = None

    @property
    def current_finding(self) -> Finding | None:
        return None if self.finding is None or not self.findings else self.findings[self.finding]

    @property
    def case(self) -> Case | None:
        return self.maps.case if self.maps else None

    @property
    def looks_raw(self) -> bool:
        """Whether the open case has yet to be co-registered or stripped of its skull."""
        warnings = self.case.warnings if self.case else ()
        return any(warning.code in ("skull", "misaligned") for warning in warnings)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.threshold, self.uncertainty_threshold)

    @property
    def region_thresholds(self) -> dict[str, Thresholds]:
        return {**self.other_thresholds, self.region: self.thresholds}

    @property
    def final(self) -> bool:
        """Whether the overlays and numbers are those of a finished run, with every correction."""
        return self.sampled and not self.redrawing

    @property
    def sampled(self) -> bool:
        """Whether the overlays are those of a finished run, so that they can be corrected."""
        if self.maps is None or self.result is None or self.sampling:
            return False
        return bool(self.maps.complete[self.maps.has_brain].all())

    @property
    def samples_to_add(self) -> int | None:
        """How many samples the next run adds to `result`; None if it starts afresh."""
        if self.result is None or self.maps is None:
            return None
        try:
            run = replace(self.request)  # A new `Run` reads the model's file as it is now.
            if not same_draws(self.result, run) or run.full.samples < self.maps.draws.max():
                return None
        except PbnnError:  # A run will say what is wrong with the model.
            return None
        return run.full.samples - self.result.settings.samples

    def regions_to_come(self, case: Case) -> list[str]:
        """Those that the next run will give. Their layers are made early, since that is slow."""
        try:
            card = replace(self.request).card
        except PbnnError:  # A run will say what is wrong with the model.
            return []
        unknown = unknown_regions(card.mask_rule, case)
        return [name for name in card.regions if name == WHOLE or name not in unknown]

    @property
    def assessment(self) -> Assessment | None:
        return self.readouts.assessment if self.readouts else None

    @property
    def uncertainty_shown(self) -> str:
        """The wanted map, or the standard deviation while error risk is withheld."""
        wanted, no_risk = self.uncertainty_map, getattr(self.assessment, "error_risk", None) is None
        return "uncertainty" if wanted == "error risk" and no_risk else wanted

    @property
    def uncertainty_is_known(self) -> bool:
        """False where the map is empty for want of samples, and not because the model is sure."""
        if self.result is None or self.result.has_spread:
            return True
        return self.result.has_probability and self.uncertainty_shown == "predictive entropy"


def is_model_of(result: Result, model: str) -> bool:
    """Whether a shipped model or a file has, just now, the weights that gave `result`."""
    try:
        return Run(model=model).fingerprint == result.model.fingerprint
    except PbnnError:
        return False
