"""From one case's files to its entry in the cache: read, prepare if raw, sample, read out."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.progress import relay, to_the_end
from napari_pbnn.review import sources
from napari_pbnn.review.cache import VERSION, Cache, content_key
from napari_pbnn.review.figures import Figures
from napari_pbnn.review.opened import Opened
from napari_pbnn.review.run import Run
from napari_pbnn.review.sources import digest
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.imported import Predictions
from napari_pbnn.runs.inputs import Member
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings

_RAW = {"skull", "misaligned"}


class Sampling(Protocol):
    """A sampler: `run` fills `result`, and yields steps that have a share `done`."""

    result: Result

    def run(self) -> Iterator[Any]: ...


StartSampling = Callable[[Case, Settings, Result | None], Sampling]
"""Takes a case, settings, and a result of fewer samples to go on from."""

Progress = tuple[str, float]
"""What is being done, and the share of the sampling that is."""


@dataclass(frozen=True)
class Taken:
    """A case's result is in the cache. `fingerprint` is that of its scans before preparation."""

    figures: Figures
    fingerprint: str


class CasePipeline:
    """Makes the results of one run.

    Attributes
    ----------
    key
        Stands for the run: what it gives for one case is what it gave before.
    """

    def __init__(self, run: Run, cache: Cache) -> None:
        self.run, self.cache = run, cache
        self.predictions = Predictions(run.predictions) if run.predictions else None
        maker = self.predictions.name if self.predictions else (run.draws_key, run.full.samples)
        self.key = digest(maker, run.thresholds, VERSION)

    def look_up(self, member: Member) -> Taken | None:
        """What the cache has ready. It costs a hash of the files, and decodes none."""
        if known := self.cache.recall(
            sources.whole(member.source) + sources.answers(member.source)
        ):
            family = self._family(known["content"], member)
            samples = self.cache.best(family, self._most(member))
            if samples and (figures := self.cache.figures(self._entry(family, samples, member))):
                return Taken(figures, known["fingerprint"])
        return None

    def advance(
        self, member: Member, start: StartSampling, *, full: bool
    ) -> Generator[Progress, None, Taken]:
        """Make the final result, or at least a provisional one, from the best that there is."""
        if (ready := self.look_up(member)) and not (full and ready.figures.provisional):
            return ready
        yield "Reading", 0.0
        files, most = sources.whole(member.source), self._most(member)
        result = None
        if known := self.cache.recall(files + sources.answers(member.source)):
            family = self._family(known["content"], member)
            result = self._cached(family, most)
        if result is None:
            case, saved = member.read()
            known = {"content": content_key(case), "fingerprint": case.fingerprint}
            if sources.whole(member.source) != files:
                raise PbnnError("Its files changed while they were read. Try again.")
            self.cache.note(files + sources.answers(member.source), known)  # Reading may confirm.
            family = self._family(known["content"], member)
            result = self._cached(family, most)
        kept = result and result.settings.samples
        if result is None and self.predictions:
            result = self.predictions.result(case.renamed(member.source.name))
        elif result is None:
            result = saved or self._saved_elsewhere(family, case)

        wanted = self.run.full if full or most is None else self.run.quick
        if result is None or (most and result.settings.samples < wanted.samples):
            case = result.case if result else (yield from _made_fit(case, member))
            sampling = start(case, wanted, result)
            for step in sampling.run():
                yield "Sampling", step.done
            result = sampling.result
        yield "Assessing", 1.0
        samples = result.settings.samples
        if samples != kept:
            self.cache.put_result(family, result)
        if not (member.saved and self.run.thresholds == Run().thresholds):
            result = result.at(*self.run.thresholds)
        opened = replace(Opened.of(result), provisional=samples < (most or 0))
        figures = self.cache.put_readouts(self._entry(family, samples, member), opened)
        if kept and kept != samples and kept == self.run.quick.samples:
            self.cache.drop_result(family, kept)
        return Taken(figures, known["fingerprint"])

    def _most(self, member: Member) -> int | None:
        """The samples of a final result; None where that is given, and not sampled here."""
        return None if self.predictions or member.saved else self.run.full.samples

    def _family(self, content: str, member: Member) -> str:
        if self.predictions:
            theirs = self.predictions.fingerprint(member.source.name)
            return digest(content, self.predictions.name, theirs)
        return digest(content, sources.whole(member.source) if member.saved else self.run.draws_key)

    def _entry(self, family: str, samples: int, member: Member) -> str:
        provisional = samples < (self._most(member) or 0)
        return f"{family}/{samples}/{digest(self.run.thresholds, provisional)[:12]}"

    def _cached(self, family: str, most: int | None) -> Result | None:
        samples = self.cache.best(family, most)
        return self.cache.result(family, samples) if samples else None

    def _saved_elsewhere(self, family: str, case: Case) -> Result | None:
        """The result that `note_saved` spoke of, if it is still the same."""
        if (noted := self.cache.recall(family)) and not _is_raw(case):
            with suppress(PbnnError):
                if sources.whole(folder := Path(noted["folder"])) == noted["files"]:
                    result = open_result(folder)
                    return result if result.settings.samples <= self.run.full.samples else None
        return None


def note_saved(cache: Cache, model: str, result: Result, folder: Path) -> None:
    """Let a review take a result from where it was saved, rather than sample it again."""
    with suppress(PbnnError):  # The result itself is safe, whatever the state of the cache.
        family = digest(
            content_key(result.case), Run(model=model, settings=result.settings).draws_key
        )
        cache.note(family, {"folder": str(folder.absolute()), "files": sources.whole(folder)})


def read_as_judged(member: Member, *, prepared: bool) -> Case:
    """The case again from its files."""
    case = member.read()[0]
    return to_the_end(_made_fit(case, member)) if prepared else case


def _is_raw(case: Case) -> bool:
    return not case.prepared and any(warning.code in _RAW for warning in case.warnings)


def _made_fit(case: Case, member: Member) -> Generator[Progress, None, Case]:
    """The case, co-registered and stripped if its checks call for that."""
    if isinstance(member.source, Path) or not _is_raw(case):
        return case
    from napari_pbnn.preprocess.preparation import prepare_steps

    preparation = yield from relay(prepare_steps(member.source), lambda step: (step[0], 0.0))
    return preparation.case
