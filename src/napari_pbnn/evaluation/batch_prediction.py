"""Sampling many cases, each into a result folder of its own, or into the cache for a review."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_pbnn.atomic import claim
from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.cluster import Progress, Report, connect, each_case, reported
from napari_pbnn.io.case_names import unique_names
from napari_pbnn.io.source import CaseSource
from napari_pbnn.io.writer import pseudonymised
from napari_pbnn.models.model_file import shipped_models
from napari_pbnn.progress import relay, silent
from napari_pbnn.review.pipeline import Cache, CasePipeline
from napari_pbnn.review.sources import glance
from napari_pbnn.runs import store
from napari_pbnn.runs.folder import is_result, read_state
from napari_pbnn.runs.images import remember_scans
from napari_pbnn.runs.inputs import WHOLE_CONTENT, Member, Skipped, content_of
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.saving import STATE_FILE, ResultExists, check_destination
from napari_pbnn.sampling.starting import sampler_for


@dataclass(frozen=True)
class Destination:
    """Where results go, and how. With `resume`, those there that are as asked for are kept."""

    folder: Path
    overwrite: bool = False
    resume: bool = False
    pseudonyms: bool = False


@dataclass(frozen=True)
class Predicted:
    """A result that lies in `folder`, with its `Result.summary` and a note on how it came about."""

    case: str
    folder: Path
    summary: dict[str, Any]
    note: str = ""


@dataclass(frozen=True)
class _Job(Member):
    """A case, the folder of its result, and a digest of what lay there as the run began."""

    folder: Path
    found_there: str


def predict_cohort(
    members: Sequence[Member],
    asked: Mapping[str, Any],
    out: Destination,
    *,
    device: str = "auto",
    cluster: str | None = None,
    progress: Progress = silent,
) -> Iterator[Predicted | Skipped]:
    """Yield each case's outcome as it ends.

    `asked` holds the arguments of `Run.changed` that the user gave. What it leaves out is a saved
    result's own, or else the default.

    Raises
    ------
    PbnnError
        Before any sampling, for bad settings, a bad model or a destination that is taken.
    """
    run = Run().changed(**asked)
    if "model" in asked or not all(member.saved for member in members):
        run = run.checked()
    if out.folder.exists() and not out.folder.is_dir():
        raise PbnnError(f"{out.folder} is a file. Give --out a folder.")
    with connect(cluster) as client:
        names = {member.name: member.name for member in members}
        if out.pseudonyms:  # They come from the voxels, so every case is read once for them.
            names = {}
            for outcome in each_case(_pseudonym_of, members, client):
                if isinstance(outcome, Skipped):
                    yield outcome
                else:
                    names.update(outcome)
            members = [member for member in members if member.name in names]
        jobs = []
        for each, name in zip(members, unique_names(names[m.name] for m in members), strict=True):
            folder = out.folder.absolute() / name
            there = glance([folder / STATE_FILE])
            jobs.append(_Job(each.name, each.source, folder, there, options=each.options))
        _check_folders(jobs, out)
        yield from each_case(partial(_predict, run, asked, out, device), jobs, client, progress)


def fill_cache(
    members: Sequence[Member],
    run: Run,
    *,
    device: str = "auto",
    cluster: str | None = None,
    progress: Progress = silent,
) -> Iterator[str | Skipped]:
    """Make the cases ready for a review, and yield each one's name when it is."""
    pipeline = CasePipeline(run.checked(), Cache())
    with connect(cluster) as client:
        yield from each_case(partial(_fill, pipeline, device), members, client, progress)


def _fill(pipeline: CasePipeline, device: str, member: Member, report: Report) -> str:
    steps = pipeline.advance(member, sampler_for(pipeline.run, device), full=True)
    reported(relay(steps, lambda step: step[1]), report)
    return member.name


def _check_folders(jobs: Sequence[_Job], out: Destination) -> None:
    inputs = {job.source: job.name for job in jobs if job.saved}
    for job in jobs:
        if (other := inputs.get(job.folder.resolve(), job.name)) != job.name:
            raise PbnnError(
                f"The result of {job.name} would replace that of {other}, which is an input. "
                "Choose another --out."
            )
        try:
            check_destination(job.folder, overwrite=out.overwrite or out.resume)
        except ResultExists as error:
            advice = " To go on with a run that stopped, pass --resume." * (len(jobs) > 1)
            raise ResultExists(f"{error}{advice}") from None


def _pseudonym_of(member: Member, _: Report) -> dict[str, str]:
    return {member.name: pseudonymised(member.read(find_images=False)[0]).name}


def _predict(
    run: Run, asked: Mapping[str, Any], out: Destination, device: str, job: _Job, report: Report
) -> Predicted:
    case, saved = job.read()
    if saved:
        run = _run_for(saved, run, asked)
    with claim(job.folder):
        if out.resume and is_result(job.folder):
            if _is_as_asked(there := read_state(job.folder), case, run):
                return Predicted(job.name, job.folder, there.summary(), "Kept from an earlier run.")
            if not out.overwrite:
                raise ResultExists(
                    f"{job.folder} holds a result of other scans, model or settings. "
                    "Pass --overwrite as well to replace it."
                )
        if glance([job.folder / STATE_FILE]) != job.found_there:
            raise PbnnError(
                f"Another run has written {job.folder} since this one began, and that is kept. "
                "Choose another --out."
            )
        if job.source != job.folder.resolve() and _is_corrected(job.folder):
            raise PbnnError(
                f"{job.folder} holds a reader's corrections, which are not replaced. Give that "
                "result as the CASE to keep them, choose another --out, or delete it."
            )
        result = reported(store.sample(case, run, sampler_for(run, device), saved), report)
        if isinstance(job.source, CaseSource) and not out.pseudonyms:
            remember_scans(case, job.source)
        result.save(job.folder, overwrite=out.overwrite, pseudonym=out.pseudonyms)
    return Predicted(job.name, job.folder, result.summary(), _note(saved, run) if saved else "")


def _is_corrected(folder: Path) -> bool:
    with suppress(PbnnError):  # What is absent or damaged holds nothing to keep.
        there = read_state(folder)
        return there.edited or bool(there.diameters)
    return False


def _run_for(saved: Result, run: Run, asked: Mapping[str, Any]) -> Run:
    """The saved result's own run, changed as the user asked."""
    if "model" not in asked:
        run = run.changed(model=saved.model.name)
        if run.model not in shipped_models() or run.fingerprint != saved.model.fingerprint:
            raise PbnnError(
                f"It was sampled with a model ({run.model}) that is not shipped with this version. "
                "Pass that model's file as --model to add samples, or another to sample afresh."
            )
    own: dict[str, Any] = saved.thresholds[saved.region]._asdict()
    if run.fingerprint == saved.model.fingerprint:
        samples = max(saved.settings.samples, Run().settings.samples)
        own["settings"] = replace(saved.settings, samples=samples)
    return run.changed(**own).changed(**{k: v for k, v in asked.items() if k != "model"})


def _note(saved: Result, run: Run) -> str:
    if store.same_draws(saved, run) and (added := run.full.samples - saved.settings.samples) >= 0:
        return f"Added {added} sample{'s' * (added != 1)} to the {saved.settings.samples} saved."
    return "Sampled afresh: the saved samples had another model, seed or method, or were more."


def _is_as_asked(there: Result, case: Case, run: Run) -> bool:
    # A result of format 1 may not know its truth's smaller regions, and has no figure of them.
    length = None if there.regions[1:] else WHOLE_CONTENT
    return (
        content_of(there.case)[:length] == content_of(case)[:length]
        and store.is_complete(there, run)
        and there.model.calibration == run.card.calibration
        and there.model.rule == run.card.mask_rule
        and (there.threshold, there.uncertainty_threshold) == run.thresholds
    )
