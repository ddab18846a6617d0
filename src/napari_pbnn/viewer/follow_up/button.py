"""**Compare with prior…**, for the dock and the review."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.follow_up.identity import DifferentIds
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.source import CaseSource
from napari_pbnn.runs.images import with_series_files
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.viewer.follow_up import tasks
from napari_pbnn.viewer.follow_up.controller import FollowUpController
from napari_pbnn.viewer.follow_up.state import Study
from napari_pbnn.viewer.opening.ambiguous_input import resolve
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, Menu, button
from napari_pbnn.viewer.widgets.question import confirm
from napari_pbnn.viewer.widgets.work import Work

if TYPE_CHECKING:
    from napari_pbnn.viewer.follow_up.window import FollowUpWindow


class _Loading(Work):
    """Work whose refusal goes to `refused` first, which says whether it has dealt with it."""

    refused: Callable[[PbnnError], bool] | None = None

    def fail(self, error: PbnnError) -> None:
        self.stop()
        if not (self.refused and self.refused(error)):
            super().fail(error)


class FollowUp(Column):
    """The button, with the progress of a prior that is being loaded.

    Its owner calls `follow` whenever its case or result changes. The priors are forgotten, and the
    window closes, once it turns to a case that is none of the studies.

    Parameters
    ----------
    sampling
        Gives the run and the device with which to sample a prior.

    Attributes
    ----------
    sources
        By their labels, further ways to choose a prior. Each ends in `compare_with`.
    """

    changed = Signal()
    """`prior_of` and `is_confirmed` may now give something else."""
    wanted = Signal()
    """A comparison waits for the owner's case to be sampled."""

    def __init__(self, sampling: Callable[[], tuple[Run, str]]) -> None:
        super().__init__()
        self._sampling = sampling
        self._current: Study | None = None
        self.controller = FollowUpController(self)
        self.shown: FollowUpWindow | None = None
        self.sources: dict[str, Callable[[], object]] = {}
        tip = "Set this study beside an earlier one of the same patient."
        self.button, self.work = button("Compare with prior…", tip, self._offer), _Loading()
        self.add(self.button, self.work)
        self._editors = ExitStack()
        self.controller.state.watch(self.changed.emit, "studies")
        self.follow(None, None)

    @property
    def busy(self) -> bool:
        exporting = self.shown is not None and self.shown.panel.work.busy
        return self.work.busy or self.controller.busy or exporting

    def follow(self, case: Case | None, result: Result | None) -> None:
        """Take the owner's case and its finished result, which is None while that is changing."""
        last, self._current = self._current, Study(case, result) if case else None
        self.button.setEnabled(case is not None and case.has_images)
        if case is None:
            return
        if self.controller.state.study(case.fingerprint):
            self.controller.follow(case, result)
        elif last is None or last.key != case.fingerprint:
            self.forget()

    def prior_of(self, case: Case) -> Result | None:
        """The study before this one, if one has been chosen. Its ID has been checked."""
        studies = self.controller.state.studies
        keys = [study.key for study in studies]
        if case.fingerprint not in keys[1:]:
            return None
        place = keys.index(case.fingerprint)
        prior, later = studies[place - 1 : place + 1]
        if prior.result and later.result:
            return tasks.standing_results([prior, later])[0]
        return prior.standing

    def is_confirmed(self, case: Case) -> bool:
        """Whether the reader has confirmed this study's outline as it now stands."""
        return bool((study := self.controller.state.study(case.fingerprint)) and study.confirmed)

    def compare_with(self, priors: Sequence[tasks.Prior], *, same_patient: bool = False) -> None:
        """Load the priors one by one, add them to the comparison, and show it."""
        if not (priors and (current := self._current)):
            return
        prior, *rest = priors

        def loaded(study: Study) -> None:
            if self._current and self._current.key == current.key:
                self.controller.add(study, self._current)
                self.show_window()
                if self._current.result is None:
                    self.wanted.emit()
                self.compare_with(rest, same_patient=same_patient)

        def refused(error: PbnnError) -> bool:
            if isinstance(error, DifferentIds):
                text = "The two studies have different patient IDs. Are they of one patient?"
                if same := confirm(self, "Different patient IDs", text):
                    self.compare_with(priors, same_patient=True)
                return same
            if callable(prior):
                return False
            options = prior.options if isinstance(prior, CaseSource) else ReadOptions()
            paths = prior if isinstance(prior, CaseSource) else [prior]
            if answer := resolve(error, paths, options, self):
                settled = replace(answer[0], options=answer[1])
                self.compare_with([settled, *rest], same_patient=same_patient)
            return bool(answer)

        self.work.refused = refused
        job = tasks.load_prior(prior, current.case, *self._sampling(), same_patient=same_patient)
        self.work.start("Prior: reading", job, loaded)

    def show_window(self) -> None:
        from napari_pbnn.viewer.follow_up.window import FollowUpWindow

        if self.shown is None:
            owner = self.window() or self
            size = max(owner.width(), 1000), max(owner.height(), 640)
            self.shown = FollowUpWindow(self.controller, size, self.correct, self._closed)
            self.controller.set_active(True)
        self.shown.bring_forward()

    def correct(self, study: Study) -> None:
        """Turn to the window in which a study can be corrected, opening one if need be."""
        from napari_pbnn.viewer.window import open_window

        if self._current and self._current.key == study.key:
            if owner := self.window():
                owner.raise_()
                owner.activateWindow()
            return
        dock = open_window()[1]

        self._editors.callback(dock.state.unwatch, watch_dock(dock.state, self.controller.follow))
        dock.controller.open_made(lambda: study.result.copy() if study.result else study.case)

    def forget(self) -> None:
        """Drop the priors, and close the window."""
        self.work.stop()
        self.work.refused = None  # It holds the priors that were last asked for.
        self._editors.close()
        if self.shown is not None:
            self.shown.close()
        self.controller.clear()

    def _closed(self) -> None:
        self.shown, self.controller.active = None, False

    def _offer(self) -> None:
        assert self._current is not None
        case = self._current.case
        actions: dict[str, Callable[[], object]] = {"From a folder…": self._from_folder}
        if any(origin.series for origin in case.origins.values()):
            actions["From PACS…"] = partial(self._from_pacs, case)
        actions |= self.sources
        if self.controller.state.studies:
            actions |= {"Show the comparison": self.show_window, "Forget the priors": self.forget}
        if len(actions) == 1:
            self._from_folder()
            return
        for old in self.button.findChildren(Menu):
            old.deleteLater()
        Menu(self.button, actions).drop()

    def _from_folder(self) -> None:
        title = "Choose an earlier study: its scans, or its saved result"
        if folder := QFileDialog.getExistingDirectory(self, title):
            self.compare_with([Path(folder)])

    def _from_pacs(self, case: Case) -> None:
        from napari_pbnn.viewer.pacs.opening import priors_from_pacs

        self.compare_with(priors_from_pacs(with_series_files(case), self))


def watch_dock(state: State, follow: Callable[[Case, Result | None], object]) -> Callable[[], None]:
    """Pass a dock's case and finished result on at each change, and give what to `unwatch`."""

    def tell() -> None:
        if state.case is not None:
            follow(state.case, state.result if state.final else None)

    state.watch(tell, "maps", "result", "sampling", "redrawing", "revision")
    return tell
