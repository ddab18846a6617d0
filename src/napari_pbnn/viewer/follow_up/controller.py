"""Keeps a comparison true to its studies, wherever they are corrected."""

from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer

from napari_pbnn.data.case import Case
from napari_pbnn.follow_up.comparison import Comparison
from napari_pbnn.follow_up.identity import id_and_date, order_of
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.follow_up import tasks
from napari_pbnn.viewer.follow_up.state import FollowUpState, Scene, Study
from napari_pbnn.viewer.jobs import JobRunner, once, soon

_SETTLE_MS = 300  # A brush or a slider changes a result many times a second.
_LOOK_AT_DISK_MS = 2000


class FollowUpController(QObject):
    """It compares only while `active`, which is while a window shows its state."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.state, self.active = FollowUpState(), False
        self._comparing, self._reloading = JobRunner(), JobRunner()
        self._due = soon(self._compare, self, _SETTLE_MS)
        # A watcher of files would hold their folder open, and keep Windows from replacing it.
        self._looking = QTimer(self)
        self._looking.timeout.connect(self.look_at_disk)

    @property
    def busy(self) -> bool:
        return self._due.isActive() or self._comparing.busy or self._reloading.busy

    def set_active(self, active: bool) -> None:
        self.active = active
        self._due.start()

    def add(self, prior: Study, current: Study) -> None:
        """Compare with one more study. Without dates, it counts as the oldest."""
        studies = [prior, *(s for s in self.state.studies or [current] if s.key != prior.key)]
        order = order_of([id_and_date(study.case)[1] for study in studies])
        self._looking.start(_LOOK_AT_DISK_MS)
        self._set([studies[place] for place in order], prior=prior.key)

    def clear(self) -> None:
        for timer in (self._due, self._looking):
            timer.stop()
        self._comparing.cancel()
        self._reloading.cancel()
        self.state.update(studies=(), comparison=None, scene=None, error="")

    def follow(self, case: Case, result: Result | None) -> None:
        """Take a study as another window now has it: finished, or None while it is changing."""
        if (study := self.state.study(case.fingerprint)) and not _same(study.result, result):
            self._replace(Study(study.case, result))

    def confirm(self, key: str, confirmed: bool) -> None:
        if study := self.state.study(key):
            self._replace(replace(study, confirmed=confirmed))

    def show(self, **wanted: str) -> None:
        """Picture another `prior`, `region` or `sequence`."""
        self.state.update(**wanted)
        self._compare()

    def look_at_disk(self) -> None:
        """Read a saved prior again once it has been saved anew."""
        for study in self.state.studies:
            now = study.saved and tasks.stamped(study.saved[0])
            if now and now != study.saved and not self._reloading.busy:
                self._replace(Study(study.case, None, saved=now))
                self._reloading.start(
                    once(partial(open_result, now[0])),
                    done=partial(self._reloaded, study.key),
                    failed=lambda error: self.state.update(error=str(error)),
                )

    def _reloaded(self, key: str, result: Result) -> None:
        if result.case.fingerprint != key:
            self.state.update(error="The saved prior is now of other scans. Choose it again.")
        elif (study := self.state.study(key)) and study.saved:
            self._replace(replace(study, result=result))

    def _replace(self, study: Study) -> None:
        self._set([study if each.key == study.key else each for each in self.state.studies])

    def _set(self, studies: list[Study], **also: Any) -> None:
        self._comparing.cancel()
        self.state.update(studies=tuple(studies), comparison=None, error="", **also)
        self._due.start()

    def _compare(self) -> None:
        state = self.state
        if self.active and state.studies and all(study.result for study in state.studies):
            wanted = state.prior, state.region, state.sequence
            self._comparing.start(
                tasks.compared(state.studies, state.comparison, wanted, state.scene),
                done=self._take,
                failed=lambda error: state.update(error=str(error)),
            )

    def _take(self, made: tuple[Comparison, Scene]) -> None:
        self.state.update(comparison=made[0], scene=made[1])


def _same(one: Result | None, other: Result | None) -> bool:
    """Whether two results differ at most in the region that they are seen for."""
    if one is None or other is None:
        return one is other
    return one.corrections is other.corrections and all(
        getattr(one, name) == getattr(other, name)
        for name in ("case", "statistics", "model", "settings", "thresholds", "diameters")
    )
