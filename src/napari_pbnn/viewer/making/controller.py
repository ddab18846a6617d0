"""What the user can do in the dock. The controller changes the state, and knows no widgets."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.sources import glance
from napari_pbnn.training.recipes import checkpoint_of
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import Job, JobRunner, Progress, once, soon
from napari_pbnn.viewer.making import tasks
from napari_pbnn.viewer.making.state import (
    SUFFIX,
    Curve,
    FitRequest,
    MakingState,
    Ranking,
    SavedModel,
)

# A ranking's files are checked again after so long, or less often where checking is slow.
_CHECK_EVERY_S, _REST_PER_CHECK = 3.0, 30


class MakingController:
    """Ranks, fits and saves in a worker, and hands the new model to the main dock.

    Attributes
    ----------
    may_replace
        Asks the user a question about files that exist.
    """

    def __init__(self, main: Controller, may_replace: Callable[[str], bool]) -> None:
        self.state, self.may_replace = MakingState(), may_replace
        self._main, self._cache = main, tasks.CaseCache()
        self._working, self._checking = JobRunner(), JobRunner()
        self._next_check, self._watching = soon(self._check_files), False
        self._working.ended.connect(lambda: self.state.update(working=self._working.busy))

    def close(self) -> None:
        self.state.forget_watchers()
        self.cancel()
        self.watch_files(False)
        self._cache = tasks.CaseCache()

    # Choosing

    def choose(self, **paths: Path | None) -> None:
        """Change the `model`, `cases` or `out`. A suggested `out` follows the model."""
        before = self.state.request
        request = replace(before, **paths)  # type: ignore[arg-type]
        if request.model != before.model:
            request = replace(request, recipe=replace(request.recipe, layers=()))
            if "out" not in paths and before.out in (None, _beside(before.model)):
                request = replace(request, out=_beside(request.model))
        self._take(request)

    def configure(self, **fields: Any) -> None:
        """Change fields of the `VariationalRecipe`."""
        request = self.state.request
        self._take(replace(request, recipe=replace(request.recipe, **fields)))

    def choose_layer(self, name: str, *, add: bool = False) -> None:
        """With `add`, it joins the chosen layers, or leaves them unless it is the last."""
        state = self.state
        if state.ranking is None or state.working:
            return
        ranked = [row.layer for row in state.ranking.layers]
        wanted = ({name} ^ set(state.chosen) if add else None) or {name}
        layers = tuple(each for each in ranked if each in wanted)
        # The top layer goes unnamed, as on the command line, so either resumes the other's fit.
        self.configure(layers=() if layers == (ranked[0],) else layers)

    def _take(self, request: FitRequest) -> None:
        if request.for_resuming == self.state.request.for_resuming:
            self.state.update(request=request)
        else:
            self.state.update(request=request, curve=Curve(), saved=None, error="")

    # Working

    def measure(self) -> None:
        if not self.state.working:
            job = partial(tasks.measure, self.state.request, self._cache, self._main.state.device)
            self._start(job, measured=None)

    def make(self, *, resume: bool = False) -> None:
        """Fit, if the recipe says so, and save. The layers are ranked first if need be."""
        state, request = self.state, self.state.request
        if state.working:
            return
        try:
            file = tasks.check_destination(request)
        except PbnnError as error:
            state.update(error=str(error))
            return
        replaces, lost = glance([file]), [f"the model {file}"] * file.exists()
        if request.recipe.fits and request.has_checkpoint and not resume:
            lost.append(f"the fit in {checkpoint_of(file).name}, which Resume would go on with")
        if lost and not self.may_replace(f"This replaces {', and '.join(lost)}. Go on?"):
            return
        job = partial(
            tasks.make,
            request,
            state.ranking,
            self._cache,
            self._main.state.device,
            resume=resume,
            replaces=replaces,
        )
        self._start(job, curve=state.curve if resume else Curve(), saved=None)

    def cancel(self) -> None:
        self._working.cancel()
        self.state.update(progress=None)

    def use_new_model(self) -> None:
        """Make the new model the one that the main dock samples next."""
        if saved := self.state.saved:
            # Another goes first, since the main dock may know this name with older weights.
            self._main.configure(model="default")
            self._main.configure(model=str(saved.file))

    def _start(self, job: Job, **change: Any) -> None:
        self.state.update(working=True, progress=Progress("Finding the cases…"), error="", **change)
        self._working.start(
            job,
            step=self._take_report,
            done=self._finish,
            failed=lambda error: self.state.update(progress=None, error=str(error)),
        )

    def _take_report(self, report: Progress | Curve | Ranking) -> None:
        if not isinstance(report, Ranking):
            self.state.update(**{"curve" if isinstance(report, Curve) else "progress": report})
            return
        if not set(self.state.request.recipe.layers) <= {row.layer for row in report.layers}:
            self.configure(layers=())
        self.state.update(measured=report)

    def _finish(self, saved: SavedModel | None) -> None:
        self.state.update(progress=None, saved=saved or self.state.saved)
        if saved:
            self.use_new_model()

    # Keeping the ranking true

    def watch_files(self, watching: bool) -> None:
        """While the dock is on screen, withdraw a ranking whose model or cases change on disk."""
        self._watching = watching
        self._checking.cancel()
        self._next_check.stop()
        self._check_files()

    def _check_files(self) -> None:
        ranking, began = self.state.ranking, time.monotonic()

        def checked(stamp: str | PbnnError | None) -> None:
            if ranking and ranking is self.state.measured and stamp not in (None, ranking.stamp):
                self.state.update(measured=replace(ranking, stamp=None))
            rest = max(_CHECK_EVERY_S, _REST_PER_CHECK * min(time.monotonic() - began, 2))
            self._next_check.start(round(1000 * rest))

        if not self._watching:
            return
        if ranking is None or self.state.working:
            checked(None)
        else:
            job = once(lambda: tasks.find_inputs(ranking.request).stamp)
            self._checking.start(job, done=checked, failed=checked)


def _beside(model: Path | None) -> Path | None:
    """A name for the pBNN that is made of a model file or a bundle."""
    return model and model.parent / f"{model.name.removesuffix(SUFFIX)}-pbnn{SUFFIX}"
