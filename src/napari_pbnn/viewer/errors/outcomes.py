"""Did it know? The layer and the list of errors, kept in step with both thresholds."""

from dataclasses import dataclass
from functools import partial

from napari_pbnn.metrics.error_regions import ErrorRegion
from napari_pbnn.runs.diagnosis import Split, errors_of, split_of
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.errors import overlays
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import once
from napari_pbnn.viewer.layout import Layout, Pane
from napari_pbnn.viewer.watched import Watched
from napari_pbnn.viewer.widgets.work import Work

LAYER, TRUE_OUTLINE = "did it know", "truth outline"


@dataclass(eq=False)
class OutcomeView(Watched):
    """Several tabs show this.

    Attributes
    ----------
    regions
        None from the moment that they are out of date.
    """

    bench: AnalysisState
    split: Split | None = None
    regions: list[ErrorRegion] | None = None

    def __post_init__(self) -> None:
        self.work, self.listing = Work(quiet=True), Work(quiet=True)
        self._of: Result | None = None

    def layout(self) -> Layout:
        bench = self.bench
        first = Pane(bench.sequence, ("prediction", "uncertainty"))
        if not bench.no_truth:
            first = Pane(bench.sequence, (LAYER,), "Did it know?")
        return Layout((first, Pane(bench.sequence, (TRUE_OUTLINE, "prediction"))), rows=1)

    def refresh(self) -> None:
        bench, result, before = self.bench, self.bench.result, self._of
        if bench.case and bench.case.truth is not None and bench.array(TRUE_OUTLINE) is None:
            bench.show(TRUE_OUTLINE, overlays.TRUE_OUTLINE, bench.case.truth)
        if result is before:
            return
        if not (result and before and result.push_forward is before.push_forward):
            self.clear()
        self._of = result
        self.listing.stop()
        self.update(regions=None)
        if result is not None and not bench.no_truth:
            self.work.start("", once(partial(split_of, result)), self._take)

    def clear(self) -> None:
        self._of = None
        self.work.stop()
        self.listing.stop()
        self.bench.hide(LAYER)
        self.update(split=None, regions=None)

    def _take(self, split: Split) -> None:
        assert self._of is not None
        self.bench.show(LAYER, overlays.did_it_know(has_doubt=self._of.has_doubt), split.codes)
        self.update(split=split)
        # A lane of its own, so that a dragged threshold never waits for the list.
        listing = once(partial(errors_of, self._of))
        self.listing.start("", listing, lambda regions: self.update(regions=regions))
