"""Filling the cache ahead of a review."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from napari_pbnn.evaluation.cluster import Progress, Report, connect, each_case, silent
from napari_pbnn.evaluation.deferred import sampler_for
from napari_pbnn.progress import relay, to_the_end
from napari_pbnn.review.cache import Cache, Standstill
from napari_pbnn.review.pipeline import CasePipeline
from napari_pbnn.review.run import Run
from napari_pbnn.runs.inputs import Member, Skipped


def fill_cache(
    members: Sequence[Member],
    run: Run,
    device: str = "auto",
    *,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Iterator[str | Skipped]:
    """Yield each case's name as its final result is there. What is there already is kept."""
    run, cache = Run.from_json(run.to_json()), Cache()  # A worker has another working directory.
    CasePipeline(run, cache)  # Refuses a bad model or method at once.
    with connect(cluster) as client:
        for outcome in each_case(
            partial(_fill, run, device, cache.folder), members, client, progress
        ):
            if isinstance(outcome, Standstill):
                raise outcome
            yield outcome
    cache.expire()


def _fill(run: Run, device: str, cache: Path, member: Member, report: Report) -> str | Standstill:
    try:
        intake = CasePipeline(run, Cache(cache))
        steps = intake.advance(member, sampler_for(run, device), full=True)
        to_the_end(relay(steps, lambda step: report(step[1])))
    except Standstill as error:
        return error
    return member.name
