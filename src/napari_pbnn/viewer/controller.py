"""What the user can do. It changes the state, and knows neither widgets nor layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.models.shipped import shipped_models
from napari_pbnn.runs.folder import ResultExists
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer import tasks
from napari_pbnn.viewer.jobs import JobRunner, Progress, once
from napari_pbnn.viewer.overlays import Overlay
from napari_pbnn.viewer.state import Readouts, Request, Source, State, is_model_of
from napari_pbnn.viewer.triton_guard import guard_triton

if TYPE_CHECKING:
    from napari_pbnn.sampling.sampler import Sampler

Then = Callable[[], object] | None


class Questions:
    """What the controller asks of a person. With nobody to ask, every answer is no."""

    def settle_reading(self, error: PbnnError, source: Source) -> Source | None:
        """How to read a case that was refused."""
        return None

    def may_replace(self, error: ResultExists) -> bool:
        return False


class Controller:
    """Opens cases, samples them and saves results, all in workers.

    Attributes
    ----------
    focus
        The axial slice on screen, which is sampled first.
    """

    def __init__(self, state: State) -> None:
        guard_triton()
        self.state = state
        self.questions = Questions()
        self.focus: int | None = None
        self._lanes = self._opening, self._sampling, self._reading_out, self._saving = [
            JobRunner() for _ in range(4)
        ]
        self._stop: Event | None = None

    @property
    def busy(self) -> bool:
        return any(lane.busy for lane in self._lanes)

    # Opening

    def open(
        self,
        paths: Sequence[str | Path],
        options: ReadOptions | None = None,
        *,
        then: Then = None,
    ) -> None:
        """Open a case's folder or files, or a saved result; once it shows, call `then`."""
        source = Source(tuple(map(Path, paths)), options or ReadOptions())
        self.open_source(source, then=then)

    def open_source(self, source: Source, *, then: Then = None, keep_samples: bool = False) -> None:
        """With `keep_samples`, a finished result carries over if the sequences are the same."""

        def refused(error: PbnnError) -> None:
            self.state.update(opening=None)
            if settled := self.questions.settle_reading(error, source):
                self.open_source(settled, then=then)
            else:
                self.state.update(error=str(error))

        earlier = self.state.result if keep_samples and self.state.final else None
        self._open(tasks.open_source(source, earlier), then, refused)

    def open_made(
        self, make: Callable[[], Case | Result], source: Source | None = None, *, then: Then = None
    ) -> None:
        """Open what `make` returns; it is called in a worker."""
        self._open(tasks.open_made(make, "Opening…", source), then)

    def open_phantom(self) -> None:
        self._open(tasks.open_phantom())

    def open_sample(self, *, download: bool = False, then: Then = None) -> None:
        self._open(tasks.open_sample(download=download), then)

    def close(self) -> None:
        """Stop work on the case, and let go of it."""
        self._opening.cancel()
        self._leave_case(maps=None, source=None, result=None, result_request=None)

    def _open(
        self,
        steps: tasks.Opening,
        then: Then = None,
        failed: Callable[[PbnnError], None] | None = None,
    ) -> None:
        self.state.update(opening=Progress("Opening…"), error="")
        self._opening.start(
            steps,
            step=lambda progress: self.state.update(opening=progress),
            done=partial(self._show, then=then),
            failed=failed or (lambda error: self.state.update(opening=None, error=str(error))),
        )

    def _show(self, opened: tasks.Opened, *, then: Then) -> None:
        result, state = opened.result, self.state
        restored: dict[str, Any] = {"result_request": None}
        if result is not None:
            restored["threshold"], restored["doubt"] = result.threshold, "uncertainty"
            restored["uncertainty_threshold"] = result.uncertainty_threshold
        if result is not None and not result.imported:
            # Its own weights if they are to hand, else their namesake, else the model in use.
            models = (state.request.model, *shipped_models())
            model = next(
                chain(
                    (each for each in models if is_model_of(result, each)),
                    (each for each in models if Path(each).stem == result.model.name),
                    models,
                )
            )
            restored["request"] = restored["result_request"] = Request(model, result.settings)
        self._leave_case(maps=opened.maps, source=opened.source, result=result, **restored)
        if result is not None:
            self._read_out()
        if then is not None:
            then()

    def _leave_case(self, **next_case: Any) -> None:
        self._sampling.cancel()
        self._reading_out.cancel()
        self._stop = None
        self.state.update(opening=None, sampling=None, readouts=None, saved_to=None, **next_case)

    # Sampling

    def configure(self, *, model: str | None = None, **settings: Any) -> None:
        """Change the next run's model, or fields of its `Settings`."""
        request = self.state.request
        if model is not None and model != request.model:
            settings.setdefault("method", "auto")
        self.state.update(
            request=Request(model or request.model, replace(request.settings, **settings))
        )

    def sample(self) -> None:
        """Sample the case. Samples that are there already are kept, where they apply."""
        state = self.state
        if state.case is None or state.sampling or state.saving:
            return
        state.update(sampling=Progress("Loading the model…"), error="")
        self._sampling.start(
            tasks.make_sampler(state.case, state.request, state.device, state.result),
            done=partial(self._run, state.request),
            failed=self._end_run,
        )

    def cancel(self) -> None:
        """Stop opening, or else sampling. The samples so far stay, marked as unfinished."""
        if self.state.opening:
            self._opening.cancel()
            self.state.update(opening=None)
        elif self._stop:
            self._stop.set()
        elif self.state.sampling:
            self._sampling.cancel()
            self._end_run()

    def _run(self, request: Request, sampler: "Sampler") -> None:
        state, self._stop = self.state, Event()
        assert state.maps is not None
        self._sampling.start(
            tasks.run_sampler(sampler, lambda: self.focus, self._stop),
            step=self._take,
            done=self._end_run,
            failed=self._fail_run,
        )
        result = sampler.result.at(*state.thresholds)
        withdrawn = self._withdraw_readouts(result)
        if state.result is None or state.result.push_forward is not result.push_forward:
            state.maps.clear()
        state.maps.take_target(result)
        self._redraw(result=result, result_request=request, **withdrawn)

    def _take(self, update: tasks.Update) -> None:
        state = self.state
        assert state.maps is not None and state.result is not None
        state.maps.take_slices(state.result, update.slices, state.doubt_shown)
        self._redraw(update.slices, sampling=update.progress)

    def _fail_run(self, error: PbnnError) -> None:
        assert self.state.result is not None
        # Slices that changed since the last report went unreported.
        self._take(tasks.Update(frozenset(self.state.result.push_forward.slices), Progress("")))
        self._end_run(error)

    def _end_run(self, error: PbnnError | None = None) -> None:
        self._stop = None
        self.state.update(sampling=None, error=str(error or self.state.error))
        if self.state.readouts is None:
            self._read_out()

    # Navigation

    def set_threshold(self, threshold: float) -> None:
        state = self.state
        if state.maps is None or state.result is None or threshold == state.threshold:
            state.update(threshold=threshold)
            return
        result = state.result.at(threshold)
        state.maps.take_threshold(result)
        self._redraw(result=result, threshold=threshold, **self._withdraw_readouts(result))
        if self._stop is None:
            self._read_out()

    def set_uncertainty_threshold(self, threshold: float) -> None:
        state = self.state
        if state.maps is None or state.result is None:
            state.update(uncertainty_threshold=threshold)
            return
        result = state.result.at(None, threshold)
        state.maps.take_uncertainty_threshold(result)
        self._redraw(result=result, uncertainty_threshold=threshold, saved_to=None)

    def set_doubt(self, doubt: str) -> None:
        self._change_doubt(doubt=doubt)

    def show_overlay(self, name: str, shown: bool) -> None:
        self.state.update(shown=self.state.shown | {name} if shown else self.state.shown - {name})

    def put_overlay(self, name: str, overlay: Overlay, array: NDArray) -> None:
        """Add an overlay to the open case, for the panes that name it, or redraw it.

        The layers share `array`, which lies on the working grid. After rewriting it in place, call
        this again.
        """
        state = self.state
        if state.maps is None:
            return
        shown = state.shown if name in state.maps.arrays else state.shown | {name}
        if state.maps.put_overlay(name, overlay, array):
            state.update(overlay_revision=state.overlay_revision + 1, shown=shown)
        else:
            self._redraw()

    def drop_overlay(self, name: str) -> None:
        if self.state.maps and self.state.maps.arrays.pop(name, None) is not None:
            self.state.update(overlay_revision=self.state.overlay_revision + 1)

    def _read_out(self) -> None:
        if self.state.result is not None:
            self._reading_out.start(
                tasks.read_out(self.state.result),
                done=self._take_readouts,
                failed=lambda error: self.state.update(error=str(error)),
            )

    def _take_readouts(self, readouts: Readouts) -> None:
        assert self.state.maps is not None
        self.state.maps.take_contours(readouts.assessment)
        self._change_doubt(readouts=readouts)

    def _withdraw_readouts(self, result: Result) -> dict[str, None]:
        """Take what was calibrated off the maps; return the change of state that goes with it."""
        state = self.state
        assert state.maps is not None
        self._reading_out.cancel()
        state.maps.take_contours(None)
        if state.doubt_shown == "error risk":
            state.maps.take_doubt(result, "uncertainty", None)
        return {"readouts": None, "saved_to": None}

    def _change_doubt(self, **change: Any) -> None:
        state, coming = self.state, replace(self.state, **change)
        if state.maps and state.result and coming.doubt_shown != state.doubt_shown:
            state.maps.take_doubt(state.result, coming.doubt_shown, coming.assessment)
        self._redraw(**change)

    def _redraw(self, slices: frozenset[int] | None = None, /, **change: Any) -> None:
        self.state.update(revision=self.state.revision + 1, revised_slices=slices, **change)

    # Saving

    def save(self, parent: Path, *, pseudonym: bool = False) -> None:
        """Save the result under `parent`, asking before an earlier one is replaced."""
        if self.state.result is not None and self.state.final and not self.state.saving:
            self._save(self.state.result, parent, pseudonym, overwrite=False)

    def _save(self, result: Result, parent: Path, pseudonym: bool, *, overwrite: bool) -> None:
        def saved(folder: Path) -> None:
            self.state.update(saving=None, saved_to=folder if self.state.result is result else None)

        def refused(error: PbnnError) -> None:
            if not isinstance(error, ResultExists):
                self.state.update(saving=None, error=str(error))
            elif self.questions.may_replace(error):
                self._save(result, parent, pseudonym, overwrite=True)
            else:
                self.state.update(saving=None)

        self.state.update(saving=Progress("Saving…"), saved_to=None, error="")
        steps = once(partial(tasks.save, result, parent, pseudonym=pseudonym, overwrite=overwrite))
        self._saving.start(steps, done=saved, failed=refused)
