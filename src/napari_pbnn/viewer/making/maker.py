"""What the user can do in the dock. It changes the state, and knows none of the controls."""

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
from napari_pbnn.viewer.jobs import JobRunner, once, soon
from napari_pbnn.viewer.making import tasks
from napari_pbnn.viewer.making.state import SUFFIX, Curve, Made, Making, Order, Ranking
from napari_pbnn.viewer.making.store import Store
from napari_pbnn.viewer.widgets.work import Work

# A ranking's files are looked at again after so long, or less often where looking is slow.
_LOOK_EVERY_S, _REST_PER_LOOK = 3.0, 30


class Maker:
    """Ranks, fits and saves in `work`, and hands the new model to the main dock.

    Attributes
    ----------
    may_replace
        Asks the user a question about files that exist.
    """

    def __init__(self, main: Controller, work: Work, may_replace: Callable[[str], bool]) -> None:
        self.state, self.may_replace = Making(), may_replace
        self._main, self._work, self._store = main, work, Store()
        self._looking, self._next_look = JobRunner(), soon(self._look, work)
        self._watching = False
        work.lane.ended.connect(self._on_end)

    def close(self) -> None:
        self.watch_files(False)
        self.state.forget_watchers()
        self._store = Store()

    # Choosing

    def choose(self, **paths: Path | None) -> None:
        """Change the `model`, `cases` or `out`. A suggested `out` follows the model."""
        before = self.state.order
        order = replace(before, **paths)  # type: ignore[arg-type]
        if order.model != before.model:
            order = replace(order, recipe=replace(order.recipe, layers=()))
            if "out" not in paths and before.out in (None, _beside(before.model)):
                order = replace(order, out=_beside(order.model))
        self._take(order)

    def configure(self, **fields: Any) -> None:
        """Change fields of the `VariationalRecipe`."""
        order = self.state.order
        self._take(replace(order, recipe=replace(order.recipe, **fields)))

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

    def _take(self, order: Order) -> None:
        if order.for_resuming == self.state.order.for_resuming:
            self.state.update(order=order)
        else:
            self._work.error.say("")
            self.state.update(order=order, curve=Curve(), made=None, stopped=False)

    # Working

    def measure(self) -> None:
        if not self.state.working:
            job = partial(tasks.measure, self.state.order, self._store, self._main.state.device)
            self.state.update(working=True, measured=None)
            self._work.start("Finding the cases…", job, step=self._hear)

    def make(self, *, resume: bool = False) -> None:
        """Fit, if the recipe says so, and save. The layers are ranked first if need be."""
        state, order = self.state, self.state.order
        if state.working:
            return
        try:
            file = tasks.check_destination(order)
        except PbnnError as error:
            self._work.fail(error)
            return
        replaces, lost = glance([file]), [f"the model {file}"] * file.exists()
        if order.recipe.fits and order.has_checkpoint and not resume:
            lost.append(f"the fit in {checkpoint_of(file).name}, which Resume would go on with")
        if lost and not self.may_replace(f"This replaces {', and '.join(lost)}. Go on?"):
            return
        job = partial(
            tasks.make,
            order,
            state.ranking,
            self._store,
            self._main.state.device,
            resume=resume,
            replaces=replaces,
        )
        curve = state.curve if resume else Curve()
        state.update(working=True, curve=curve, made=None, stopped=False)
        self._work.start(
            "Finding the cases…",
            job,
            self._on_made,
            step=self._hear,
            stopped=lambda: state.update(stopped=True),
        )

    def hand_over(self) -> None:
        """Make the new model the one that the main dock samples next."""
        if made := self.state.made:
            # By way of another, since the main dock may know this name with its earlier weights.
            self._main.configure(model="default")
            self._main.configure(model=str(made.file))

    def _hear(self, news: Ranking | Curve) -> None:
        if isinstance(news, Curve):
            self.state.update(curve=news)
            return
        if not set(self.state.order.recipe.layers) <= {row.layer for row in news.layers}:
            self.configure(layers=())
        self.state.update(measured=news)

    def _on_made(self, made: Made) -> None:
        self.state.update(made=made)
        self.hand_over()

    def _on_end(self) -> None:
        self.state.update(working=self._work.busy)

    # Keeping the ranking true

    def watch_files(self, watching: bool) -> None:
        """While the dock is on screen, withdraw a ranking whose model or cases change on disk."""
        self._watching = watching
        self._looking.cancel()
        self._next_look.stop()
        self._look()

    def _look(self) -> None:
        ranking, began = self.state.ranking, time.monotonic()

        def seen(stamp: str | PbnnError | None) -> None:
            if ranking and ranking is self.state.measured and stamp not in (None, ranking.stamp):
                self.state.update(measured=replace(ranking, stamp=None))
            rest = max(_LOOK_EVERY_S, _REST_PER_LOOK * min(time.monotonic() - began, 2))
            self._next_look.start(round(1000 * rest))

        if not self._watching:
            return
        if ranking is None or self.state.working:
            seen(None)
        else:
            job = once(lambda: tasks.find_inputs(ranking.order).stamp)
            self._looking.start(job, done=seen, failed=seen)


def _beside(model: Path | None) -> Path | None:
    """A name for the pBNN that is made of a model file or a bundle."""
    return model and model.parent / f"{model.name.removesuffix(SUFFIX)}-pbnn{SUFFIX}"
