"""The one store of samples, which every command, the viewer and the Python API share.

Samples are found by the images, the model's weights and the settings. The truth, the thresholds,
the calibration and all names are no part of that, so changing them runs no network.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, Protocol

from napari_pbnn.data.case import Case
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs.cache import Arrays, Cache, Fields, SetupError, digest, record_name
from napari_pbnn.runs.folder import statistics_from_record
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.saving import statistics_record
from napari_pbnn.runs.settings import SAMPLER_VERSION, ModelRecord, Settings


class Sampling(Protocol):
    """A sampler, whose `run` fills `result` and yields steps that have a share `done`."""

    result: Result

    def run(self) -> Iterator[Any]: ...


StartSampling = Callable[[Case, Settings, Result | None], Sampling]
"""Makes a sampler of a case, settings, and a result that it may go on from."""


def sample(
    case: Case, run: Run, start: StartSampling, earlier: Result | None = None
) -> Generator[float, None, Result]:
    """Give the run's result, drawing only the samples that neither `earlier` nor the store has.

    It yields the share of the work that is done. `earlier` may be filled further in place.
    """
    result = best_result(case, run, earlier)
    if not (result and is_complete(result, run)):
        sampling = start(case, run.full, result or earlier)
        for step in sampling.run():
            yield step.done
        keep(result := sampling.result)
    return with_work_of(earlier, result).for_region(WHOLE).at(*run.thresholds)


def with_work_of(earlier: Result | None, result: Result) -> Result:
    """The result with an earlier one's thresholds, and a reader's work on the same scans."""
    if earlier is None:
        return result
    if earlier.case.fingerprint == result.case.fingerprint:
        result = result.with_corrections(earlier.corrections).with_diameters(earlier.diameters)
    return result.with_thresholds(earlier.thresholds)


def best_result(case: Case, run: Run, earlier: Result | None = None) -> Result | None:
    """Of `earlier` and the stored results, the one that leaves the run the least to draw.

    It is None if the run can go on from none of them. The result has this case, with its truth.
    """
    wanted, ours = run.full, (case.fingerprint, run.fingerprint)
    record = descriptors = None
    if earlier and (earlier.case.fingerprint, earlier.model.fingerprint) == ours:
        record, descriptors = earlier.model, earlier.stored_descriptors
    else:
        earlier = None
    model = ModelRecord.of(run.model_name, run.fingerprint, run.card, case.name, record)
    best, drawn = None, 0
    if earlier and same_draws(earlier, run) and earlier.settings.samples <= wanted.samples:
        best = replace(earlier.for_region(WHOLE), case=case, model=model)
        drawn = earlier.settings.samples
        if not earlier.finished:
            drawn = min(int(earlier.push_forward.drawn.max()), wanted.samples - 1)

    cache, prefix = Cache(), _prefix(*ours, wanted, SAMPLER_VERSION)
    counts = [int(each) for each in cache.endings(prefix) if each.isdecimal()]
    for count in sorted((n for n in counts if drawn < n <= wanted.samples), reverse=True):

        def read(fields: Fields, arrays: Arrays, count: int = count) -> Result:
            statistics = statistics_from_record(case, fields, arrays)
            settings = replace(wanted, samples=count)
            return Result(case, statistics, model, settings, fields["device"])

        if stored := cache.get(f"{prefix}{count}", read):
            return replace(stored, stored_descriptors=descriptors)
    return best


def same_draws(result: Result, run: Run) -> bool:
    """Whether the result's draw k is the run's draw k, for every k."""
    theirs = (result.model.fingerprint, result.sampler_version, replace(result.settings, samples=1))
    return theirs == (run.fingerprint, SAMPLER_VERSION, replace(run.full, samples=1))


def is_complete(result: Result, run: Run) -> bool:
    """Whether the result has exactly the samples that the run asks for."""
    return result.finished and same_draws(result, run) and result.settings == run.full


def keep(result: Result) -> None:
    """Put a finished result's samples into the store. A cache that is full loses only those."""
    if result.finished:
        with suppress(SetupError):
            Cache().put(stored_name(result), *statistics_record(result))


def stored_name(result: Result) -> str:
    """The name under which the cache holds a result's samples."""
    case, model, settings = result.case, result.model, result.settings
    prefix = _prefix(case.fingerprint, model.fingerprint, settings, result.sampler_version)
    return f"{prefix}{settings.samples}"


def _prefix(images: str, weights: str, settings: Settings, sampler_version: int) -> str:
    draws = digest(weights, asdict(replace(settings, samples=1)), sampler_version)
    return record_name(images, f"samples-{draws[:16]}-")
