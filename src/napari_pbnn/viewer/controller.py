"""What the user can do. The controller changes the state, and knows neither widgets nor layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from napari_pbnn.data.case import Case
from napari_pbnn.data.corrections import Corrections
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import DEFAULT_OPTIONS, ReadOptions
from napari_pbnn.models.model_file import shipped_models
from napari_pbnn.runs.edits import slices_between
from napari_pbnn.runs.result import Result, Thresholds
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.saving import ResultExists
from napari_pbnn.viewer import tasks
from napari_pbnn.viewer.compat import guard_imports
from napari_pbnn.viewer.in_order import InOrder
from napari_pbnn.viewer.jobs import JobRunner, Progress, after_frame, favour_the_window, once
from napari_pbnn.viewer.overlays import Overlay
from napari_pbnn.viewer.saving import save
from napari_pbnn.viewer.state import Readouts, Source, State, is_model_of

if TYPE_CHECKING:
    from napari_pbnn.sampling.sampler import Sampler

Then = Callable[[], object] | None


class Questions:
    """What the controller asks of a person. With nobody to ask, every answer is no."""

    def settle_reading(self, error: PbnnError, source: Source) -> Source | None:
        """Ask how to read a case that was refused."""
        return None

    def may_replace(self, error: ResultExists) -> bool:
        return False


class Controller:
    """Opens cases, samples them and saves results, all in workers.

    Attributes
    ----------
    focus
        The axial slice on screen, which is sampled first.
    in_order
        The corrections under way, which sampling, saving and leaving the case wait for.
    """

    def __init__(self, state: State) -> None:
        guard_imports()
        favour_the_window()
        self.state = state
        self.questions = Questions()
        self.focus: int | None = None
        self._runners = [JobRunner() for _ in range(4)]
        self._opening, self._sampling, self._reading_out, self._saving = self._runners
        self._stop: Event | None = None
        self.in_order = InOrder()

    @property
    def busy(self) -> bool:
        return self.in_order.busy or any(runner.busy for runner in self._runners)

    @property
    def revised_on_screen(self) -> bool:
        """Whether the last revision of the maps may have changed what is on screen."""
        revised = self.state.revised_slices
        return revised is None or (bool(revised) if self.focus is None else self.focus in revised)

    def show_error(self, error: PbnnError) -> None:
        self.state.update(error=str(error))

    # Opening

    def open(
        self,
        paths: Sequence[str | Path],
        options: ReadOptions = DEFAULT_OPTIONS,
        *,
        then: Then = None,
    ) -> None:
        """Open a case's folder or files, or a saved result. Once it shows, call `then`."""
        self.open_source(Source(tuple(map(Path, paths)), options), then=then)

    def open_source(self, source: Source, *, then: Then = None, keep_samples: bool = False) -> None:
        """With `keep_samples`, a finished result carries over if the sequences are the same."""

        def refused(error: PbnnError) -> None:
            if settled := self.questions.settle_reading(error, source):
                self.open_source(settled, then=then, keep_samples=keep_samples)
            else:
                self.show_error(error)

        earlier = self.state.result if keep_samples and self.state.final else None
        self._open(tasks.open_source(source, earlier), then, refused)

    def open_made(
        self, make: Callable[[], Case | Result], source: Source | None = None, *, then: Then = None
    ) -> None:
        """Open what `make` returns. It is called in a worker."""
        self._open(tasks.open_made(make, "Opening…", source), then)

    def open_phantom(self) -> None:
        self._open(tasks.open_phantom())

    def open_sample(self, *, download: bool = False, then: Then = None) -> None:
        self._open(tasks.open_sample(download=download), then)

    def attach_scans(self, folder: Path) -> None:
        """Give a saved result that was opened without its scans the ones in this folder."""
        if (result := self.state.result) is not None:
            self.open_made(partial(tasks.with_scans, result, folder))

    def close(self) -> None:
        """Stop work on the case, and let go of it."""
        self._opening.cancel()
        self.in_order.finish()
        self._leave_case(maps=None, source=None, result_request=None, **self._showing(None))

    def _open(
        self,
        steps: tasks.Opening,
        then: Then = None,
        refused: Callable[[PbnnError], None] | None = None,
    ) -> None:
        def failed(error: PbnnError) -> None:
            self.state.update(opening=None)
            (refused or self.show_error)(error)

        self.state.update(opening=Progress("Opening…"), error="")
        self._opening.start(
            steps,
            step=lambda progress: self.state.update(opening=progress),
            done=partial(self._show, then=then),
            failed=failed,
        )

    def _show(self, opened: tasks.Opened, *, then: Then) -> None:
        self.in_order.finish()
        if (result := opened.result) is None:
            opened.maps.outline(self.state.regions_to_come(opened.maps.case))
        change = {"result_request": None, **self._showing(result)}
        if result is not None:
            change["uncertainty_map"] = "uncertainty"
        if result is not None and not result.imported:
            # Its own weights if they are to hand, else their namesake, else the model in use.
            model = max(
                (self.state.request.model, *shipped_models()),
                key=lambda m: 2 if is_model_of(result, m) else Path(m).stem == result.model.name,
            )
            change["request"] = change["result_request"] = Run(
                model=model, settings=result.settings
            )
        self._leave_case(maps=opened.maps, source=opened.source, **change)
        self._read_out()
        if then is not None:
            then()

    def _leave_case(self, **next_case: Any) -> None:
        self._sampling.cancel()
        self._reading_out.cancel()
        self._stop = None
        gone = dict.fromkeys(("opening", "sampling", "readouts", "saved_to"))
        corrections = result.corrections if (result := next_case["result"]) else Corrections()
        self.state.update(**gone, displaced=(), corrections=corrections, **next_case)

    def _showing(self, result: Result | None) -> dict[str, Any]:
        """Return the fields of the state that go with a result's region and thresholds."""
        every = self.state.region_thresholds | (result.thresholds if result else {})
        region = result.region if result else WHOLE
        own = every.get(region, Thresholds())._asdict()
        return {"result": result, "region": region, "other_thresholds": every, **own}

    # Sampling

    def configure(self, **changes: Any) -> None:
        """Change the next run's `model`, or fields of its `Settings`."""
        request = self.state.request
        if changes.get("model", request.model) != request.model:
            changes.setdefault("method", "auto")
        (state := self.state).update(request=request.changed(**changes))
        if (
            state.maps
            and not state.result
            and state.maps.outline(state.regions_to_come(state.maps.case))
        ):
            state.update(overlay_revision=state.overlay_revision + 1)

    def sample(self) -> None:
        """Sample the case. Samples that are on screen or in the store are not drawn again."""
        self.in_order.do(self._sample)

    def _sample(self) -> None:
        state = self.state
        if state.case is None or state.sampling or state.saving:
            return
        state.update(sampling=Progress("Loading the model…"), error="")
        earlier = state.result and state.result.uncorrected
        self._sampling.start(
            once(partial(tasks.prepare_run, state.case, state.request, state.device, earlier)),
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

    def _run(self, request: Run, found: "Sampler | Result") -> None:
        state = self.state
        assert state.maps is not None
        result = self._as_shown(found if isinstance(found, Result) else found.result)
        if state.result is None or state.result.statistics != result.statistics:
            state.maps.clear()
        self._take_result(result, result_request=request)
        if isinstance(found, Result):
            self._end_run()
            return
        self._stop = Event()
        self._sampling.start(
            tasks.run_sampler(found, lambda: self.focus, self._stop),
            step=self._take_update,
            done=self._end_run,
            failed=self._fail_run,
        )

    def _as_shown(self, result: Result) -> Result:
        """With the region and thresholds that are chosen now, and not when a worker began."""
        result, region = result.with_thresholds(self.state.region_thresholds), self.state.region
        return result.for_region(region if region in result.regions else WHOLE)

    def _take_result(self, result: Result, **change: Any) -> None:
        """Show another run, or another region of this one."""
        state = self.state
        assert state.maps is not None
        change |= self._withdraw_readouts(result) | self._showing(result)
        state.maps.take_result(result, replace(state, readouts=None).uncertainty_shown)
        self._redraw(overlay_revision=state.overlay_revision + 1, **change)

    def _take_update(self, update: tasks.Update) -> None:
        state = self.state
        assert state.maps is not None and state.result is not None
        state.maps.take_slices(state.result, update.slices, state.uncertainty_shown)
        self._redraw(update.slices, sampling=update.progress)
        after_frame(update.shown.set, 5)

    def _fail_run(self, error: PbnnError) -> None:
        assert self.state.result is not None
        # Slices that changed since the last report went unreported.
        slices = frozenset(self.state.result.push_forward.slices.tolist())
        self._take_update(tasks.Update(slices, Progress("")))
        self._end_run(error)

    def _end_run(self, error: PbnnError | None = None) -> None:
        state, result, marks = self.state, self.state.result, self.state.corrections
        if result and result.finished and marks.regions and result.corrections is not marks:

            def end(corrected: Result) -> None:
                self._take_result(self._as_shown(corrected), change=None)
                self._end_run(error)

            self._stop = Event()
            job = once(partial(tasks.prepared, result.with_corrections(marks)))
            self._sampling.start(
                job, done=end, failed=lambda _: end(result.with_corrections(marks))
            )
            return
        self._stop = None
        state.update(sampling=None, error=str(error or state.error))
        if state.readouts is None:
            self._read_out()

    # Choosing what shows

    def set_region(self, region: str) -> None:
        """Show the maps, thresholds and read-outs of another of the result's regions."""
        if (result := self.state.result) is not None and region != result.region:
            self._take_result(result.for_region(region))
            self._read_out()

    def show_corrections(self, corrected: Result, **change: Any) -> None:
        """Show the finished result with other corrections."""
        state, result = self.state, self._as_shown(corrected)
        assert state.maps is not None
        change |= self._withdraw_readouts(result)
        slices = slices_between(state.corrections, result.corrections, result.case.geometry.shape)
        state.maps.take_slices(result, slices, replace(state, readouts=None).uncertainty_shown)
        self._redraw(result=result, corrections=result.corrections, **change)
        self._read_out()

    def set_threshold(self, threshold: float) -> None:
        """Set the prediction threshold of the chosen region."""
        state = self.state
        if state.maps is None or state.result is None or threshold == state.threshold:
            state.update(threshold=threshold)
            return
        result = state.result.at(threshold)
        state.maps.take_threshold(result)
        self._redraw(result=result, threshold=threshold, **self._withdraw_readouts(result))
        self._read_out()

    def set_uncertainty_threshold(self, threshold: float) -> None:
        """Set the uncertainty threshold of the chosen region."""
        state = self.state
        if state.maps is None or state.result is None:
            state.update(uncertainty_threshold=threshold)
            return
        result = state.result.at(None, threshold)
        state.maps.take_uncertainty_threshold(result)
        self._redraw(result=result, uncertainty_threshold=threshold, saved_to=None)

    def set_uncertainty_map(self, name: str) -> None:
        self._change_uncertainty(uncertainty_map=name)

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
        """Work out the read-outs, unless a run is still changing the result."""
        if self.state.result is not None and self._stop is None:
            steps = tasks.read_out(self.state.result)
            self._reading_out.start(steps, done=self._take_readouts, failed=self.show_error)

    def _take_readouts(self, readouts: Readouts) -> None:
        assert self.state.maps is not None
        self.state.maps.take_contours(readouts.assessment)
        self._change_uncertainty(readouts=readouts)

    def _withdraw_readouts(self, result: Result) -> dict[str, Any]:
        """Take what was calibrated off the maps, and return the change of state for that."""
        state = self.state
        assert state.maps is not None
        self._reading_out.cancel()
        state.maps.take_contours(None)
        if state.uncertainty_shown == "error risk":
            state.maps.take_uncertainty(result, "uncertainty", None)
        return {"readouts": None, "saved_to": None}

    def _change_uncertainty(self, **change: Any) -> None:
        state, coming = self.state, replace(self.state, **change)
        if state.maps and state.result and coming.uncertainty_shown != state.uncertainty_shown:
            state.maps.take_uncertainty(state.result, coming.uncertainty_shown, coming.assessment)
        self._redraw(**change)

    def _redraw(self, slices: frozenset[int] | None = None, /, **change: Any) -> None:
        self.state.update(revision=self.state.revision + 1, revised_slices=slices, **change)

    def save(self, parent: Path, *, pseudonym: bool = False) -> None:
        """Save the result under `parent`, asking before an earlier one is replaced."""
        self.in_order.do(
            partial(save, self.state, self._saving, self.questions.may_replace, parent, pseudonym)
        )
