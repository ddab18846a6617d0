"""Keeps the error analysis in step with the main dock, and puts its overlays on the case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from numpy.typing import NDArray

from napari_pbnn.runs.diagnosis import OutcomeMap, errors_of, outcomes_of
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.errors import overlays
from napari_pbnn.viewer.errors.overlays import OUTCOMES, TRUTH
from napari_pbnn.viewer.errors.state import AnalysisState
from napari_pbnn.viewer.jobs import JobRunner, once
from napari_pbnn.viewer.overlays import Overlay


class AnalysisController:
    """Changes the `AnalysisState`. The case and its thresholds are changed through `main`."""

    def __init__(self, viewer: Viewer, main: Controller) -> None:
        self.viewer, self.main, self.state = viewer, main, AnalysisState(main.state)
        self._following: list[Callable[[], object]] = []
        self._shown: set[str] = set()
        self._maps = main.state.maps
        self._diagnosed: Result | None = None
        # There are two runners, so that a dragged threshold never waits for the list of errors.
        self._sorting, self._listing = JobRunner(), JobRunner()
        self.follow(self._take_result, "maps", "result", "sampling", "redrawing")

    @property
    def busy(self) -> bool:
        return self._sorting.busy or self._listing.busy

    def follow(self, callback: Callable[[], object], *names: str) -> None:
        """Watch the main dock's state, until `unfollow`."""
        self._following.append(callback)
        self.main.state.watch(callback, *names)

    def unfollow(self) -> None:
        for callback in self._following:
            self.main.state.unwatch(callback)
        self.state.forget_watchers()

    def detach(self) -> None:
        """Stop following, and take the overlays off the case."""
        self.unfollow()
        self.drop_diagnosis()
        self.hide(*self._shown)
        self.state.case = self.state.result = self._maps = None

    def show(self, name: str, overlay: Overlay, values: NDArray) -> None:
        """Put an overlay on the case. One that is there is rewritten, which is far quicker."""
        if self.main.state.maps is not self._maps:
            return  # The canvas hears of a new case first, and a tab may answer it with the old.
        if (array := self.state.array(name)) is None:
            array = np.array(values, np.int8 if overlay.colours else np.float32)
        elif array is not values:
            array[...] = values
        self._shown.add(name)
        self.main.put_overlay(name, overlay, array)

    def hide(self, *names: str) -> None:
        for name in names:
            self._shown.discard(name)
            self.main.drop_overlay(name)

    def diagnose(self) -> None:
        """Bring the outcomes and the list of errors up to date with the result."""
        state, result, before = self.state, self.state.result, self._diagnosed
        same_samples = result and before and result.push_forward is before.push_forward
        if not same_samples:
            self.drop_diagnosis()
            if state.case is None or (truth := state.case.truth_of(state.region)) is None:
                self.hide(TRUTH)
            else:
                self.show(TRUTH, overlays.TRUTH_OUTLINE, truth)
        if result is not None and result is not before:
            self._diagnosed = result
            self._listing.cancel()
            state.update(errors=None, failure="")
            if not state.no_truth:
                self._start(self._sorting, outcomes_of, self._take_outcomes)

    def drop_diagnosis(self) -> None:
        self._diagnosed = None
        self._sorting.cancel()
        self._listing.cancel()
        self.hide(OUTCOMES)
        self.state.update(outcomes=None, errors=None, failure="")

    def _take_outcomes(self, outcomes: OutcomeMap) -> None:
        self.show(OUTCOMES, overlays.of_outcomes(outcomes.volumes_ml), outcomes.codes)
        self.state.update(outcomes=outcomes)
        self._start(self._listing, errors_of, lambda errors: self.state.update(errors=errors))

    def _start(self, runner: JobRunner, work: Callable, done: Callable[[Any], object]) -> None:
        job = once(partial(work, self._diagnosed))
        runner.start(job, done=done, failed=lambda error: self.state.update(failure=str(error)))

    def _take_result(self) -> None:
        main = self.main.state
        if main.maps is not self._maps:  # The overlays have gone, even if the case is the same.
            self._maps = main.maps
            self.state.update(case=None, result=None)
        self.state.update(
            case=main.case, region=main.region, result=main.result if main.final else None
        )
