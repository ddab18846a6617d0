"""The one background queue of a review: which case is next, and when all will be done."""

import logging
import operator
import time
import uuid
from collections.abc import Callable, Generator
from dataclasses import dataclass
from statistics import mean
from typing import Any

from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.review.pipeline import CachedResult, CasePipeline, Progress
from napari_pbnn.review.session import Review
from napari_pbnn.runs.cache import SetupError
from napari_pbnn.runs.inputs import Member
from napari_pbnn.runs.store import StartSampling
from napari_pbnn.torch_loading import why_torch_failed

LOOK, QUICK, FULL = "look", "quick", "full"
_REPORT_EVERY_S = 0.25
_CLAIM_S = 300.0
# Until a full run has been timed, a later draw is taken to cost this share of a first one.
_LATER_DRAW = 0.3

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Update:
    """How the queue is getting on.

    Attributes
    ----------
    changed
        The row of `key` has changed, and with it the result, unless the case has failed.
    doing, done
        What is being done to that case, and the share of its sampling that is.
    seconds_left, ranked_in
        The estimated time until every result is final, and until every case has at least a
        provisional one. Each is None while there is nothing to go by.
    """

    key: str
    changed: bool
    doing: str
    done: float
    seconds_left: float | None
    ranked_in: float | None


@dataclass
class _Job:
    key: str
    stage: str
    inputs: str
    steps: Generator[Progress, None, CachedResult | None]
    seconds: float = 0.0
    progress: Progress = ("Reading", 0.0)
    sampled: bool = False


class Queue:
    """Gives every case a provisional result and then its final one, the open and next case first.

    One thread drives `run`; any may call the other methods.

    Parameters
    ----------
    start
        Begins to sample a case. It is not called for what the cache holds.
    """

    def __init__(
        self, review: Review, start: StartSampling, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._review, self._start, self._clock = review, start, clock
        self._name = uuid.uuid4().hex
        self._focus: tuple[str, ...] = ()
        self._urgent: tuple[str, ...] = ()
        self._priorities_changed = False
        # These hold each case's `Review.inputs` as of when the cache was asked, or the work failed.
        self._looked: dict[str, str] = {}
        self._failed: dict[str, str] = {}
        self._paused: _Job | None = None
        self._to_look: list[str] = []
        # These are the statuses as last reported, and the cases that another window has changed.
        self._statuses: dict[str, str] = {}
        self._changed_elsewhere: list[str] = []
        self._times: dict[str, list[float]] = {QUICK: [], FULL: []}
        self._left = {QUICK: 0, FULL: 0}

    def focus(self, open_key: str | None, next_key: str | None = None) -> None:
        self._focus = tuple(key for key in (open_key, next_key) if key)
        self._priorities_changed = True

    def hurry(self, key: str) -> None:
        """Finish this case now, even while others have no provisional result yet."""
        self._urgent = (key, *self._urgent)
        self._priorities_changed = True

    def retry(self, key: str) -> None:
        self._failed.pop(key, None)
        self._review.note_failure(key, "")
        self._priorities_changed = True

    def run(self, call: Callable[..., Any] = operator.call) -> Generator[Update | None, None, None]:
        """Work until nothing is left, yielding often. Closing it loses only the work in hand.

        Given a `ChildProcess` as `call`, the cases are read and sampled in that.

        Raises
        ------
        PbnnError
            If the fault lies with the model, the device, the cache or the store, and not a case.
        """
        job = None
        try:
            while True:
                wanted = self._next()
                while self._changed_elsewhere:
                    yield Update(
                        self._changed_elsewhere.pop(), True, "Done", 1.0, *self._estimates(None)
                    )
                if not wanted:
                    return
                job = self._resumed(*wanted) or self._begun(*wanted, call)
                yield from self._work(job)
        finally:
            for each in filter(None, (job, self._paused)):
                each.steps.close()
            self._paused = None

    def _work(self, job: _Job) -> Generator[Update | None, None, None]:
        review, reported, before = self._review, -_REPORT_EVERY_S, self._review.record(job.key)
        while True:
            began, cached, cause = self._clock(), None, ""
            try:
                job.progress = next(job.steps)
            except StopIteration as end:
                cached = end.value
                break
            except SetupError:
                raise
            except Exception as error:  # One odd case must not keep the others waiting.
                cause = _cause_of(error)
                break
            finally:
                job.seconds += self._clock() - began
            job.sampled |= job.progress[0] == "Sampling"
            if due := job.seconds - reported >= _REPORT_EVERY_S:
                reported = job.seconds
            yield Update(job.key, False, *job.progress, *self._estimates(job)) if due else None
            if self._priorities_changed and self._must_give_way(job):
                if self._paused:
                    self._paused.steps.close()
                self._paused = job
                return
        if job.inputs != review.inputs(job.key):
            return  # Its files have been replaced meanwhile.
        self._looked[job.key] = job.inputs
        if cause:
            self._failed[job.key] = job.inputs
            review.note_failure(job.key, cause)
        elif cached:
            review.note_result(job.key, cached)
            # What was only fetched says nothing of the time that sampling takes.
            if job.sampled or (job.stage == QUICK and not review.is_sampled(job.key)):
                self._times[job.stage].append(job.seconds)
        self._statuses[job.key] = review.status(job.key)
        if not self._to_look:
            self._count()
        yield Update(job.key, review.record(job.key) != before, "Done", 1.0, *self._estimates(None))

    def _stage(self, key: str) -> str | None:
        review = self._review
        status = review.status(key)
        if status in ("final", "missing") or self._failed.get(key) == review.inputs(key):
            return None
        if self._looked.get(key) != review.inputs(key):
            return LOOK
        return FULL if status == "provisional" else QUICK

    def _count(self) -> dict[str, str]:
        stages = {key: stage for key in self._review.present() if (stage := self._stage(key))}
        unranked = sum(self._review.status(key) == "waiting" for key in stages)
        self._left = {QUICK: unranked, FULL: sum(self._review.is_sampled(key) for key in stages)}
        return stages

    def _next(self) -> tuple[str, str] | None:
        # Asking the cache about a case is quicker than weighing a thousand against one another.
        while self._to_look and not self._priorities_changed:
            if self._stage(key := self._to_look.pop()) == LOOK:
                return key, LOOK
        self._priorities_changed, self._to_look = False, []
        self._review.refresh()
        stages, review = self._count(), self._review
        statuses = {key: review.status(key) for key in review.present()}
        self._changed_elsewhere += [
            key for key, now in statuses.items() if self._statuses.get(key, now) != now
        ]
        self._statuses = statuses
        paused = self._paused and self._paused.key

        def urgency(key: str) -> tuple[int, ...]:
            stage = stages[key]
            place = self._focus.index(key) if key in self._focus else len(self._focus)
            if key in self._urgent or (key in self._focus and stage != FULL):
                return 0, stage == FULL, place
            # What failed last time gets one more try, and what has been judged can wait.
            later = review.status(key) == "failed" or (stage == FULL and review.verdicts(key))
            return 1 + (LOOK, QUICK, FULL).index(stage), place, key != paused, bool(later)

        waiting = sorted(stages, key=urgency)
        if waiting and urgency(waiting[0])[0] == 1:
            self._to_look = [key for key in waiting[:0:-1] if stages[key] == LOOK]
        for key in waiting:
            if stages[key] == LOOK or key in self._focus + self._urgent or not self._claimed(key):
                return key, stages[key]
        return (waiting[0], stages[waiting[0]]) if waiting else None

    def _must_give_way(self, job: _Job) -> bool:
        key, _ = self._next() or (job.key, "")
        return key != job.key and key in self._focus + self._urgent

    def _claimed(self, key: str) -> bool:
        """Whether another window has lately begun on the case."""
        claim = self._review.pipeline.cache.recall(f"claim-{key}")
        return bool(claim) and claim["by"] != self._name and time.time() - claim["at"] < _CLAIM_S

    def _resumed(self, key: str, stage: str) -> _Job | None:
        job = self._paused
        if job and (job.key, job.stage, job.inputs) == (key, stage, self._review.inputs(key)):
            self._paused = None
            return job
        return None

    def _begun(self, key: str, stage: str, call: Callable[..., Any]) -> _Job:
        return _Job(key, stage, self._review.inputs(key), self._steps(key, stage, call))

    def _steps(
        self, key: str, stage: str, call: Callable[..., Any]
    ) -> Generator[Progress, None, CachedResult | None]:
        member, pipeline = self._review.member(key), self._review.pipeline
        if stage == LOOK:
            return pipeline.look_up(member)
        pipeline.cache.note(f"claim-{key}", {"by": self._name, "at": time.time()})
        return (yield from call(_advance, pipeline, member, self._start, stage == FULL))

    def _estimates(self, job: _Job | None) -> tuple[float | None, float | None]:
        """Estimate `Update.seconds_left` and `Update.ranked_in`, given the job in hand."""
        current, done = (job.stage, job.progress[1]) if job else ("", 0.0)
        each = {stage: mean(times[-10:]) for stage, times in self._times.items() if times}
        if job and job.stage not in each and job.sampled and done > 0.1:
            each[job.stage] = job.seconds / done
        if self._left[FULL]:
            run = self._review.run
            ratio = _LATER_DRAW * (run.full.samples / run.quick.samples - 1)
            if QUICK in each:
                each.setdefault(FULL, each[QUICK] * ratio)

        def seconds(stage: str) -> float | None:
            if not (count := self._left[stage]):
                return 0.0
            if stage not in each:
                return None
            return max(count - done * (stage == current), 0) * each[stage]

        ranked, rest = seconds(QUICK), seconds(FULL)
        total = None if ranked is None or rest is None else ranked + rest
        return total, ranked


def _advance(
    pipeline: CasePipeline, member: Member, start: StartSampling, full: bool
) -> Generator[Progress, None, CachedResult]:
    """`CasePipeline.advance`, with errors that hold only their words, to suit another process."""
    try:
        return (yield from pipeline.advance(member, start, full=full))
    except Exception as error:
        kind = SetupError if isinstance(error, SetupError) else PbnnError
        raise kind(_cause_of(error)) from None


def _cause_of(error: Exception) -> str:
    if isinstance(error, PbnnError):
        return str(error)
    if is_out_of_memory(error):
        return "Out of memory. Close other programs or choose another device, and retry."
    _log.debug("A case failed", exc_info=error)
    return why_torch_failed(error) or f"Unexpected {type(error).__name__}: {error}"
