"""Sampling many cases, each into a result folder of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.cluster import Progress, Report, connect, each_case, silent
from napari_pbnn.evaluation.fixed_model import FixedModel, sample
from napari_pbnn.io.case_names import unique_names
from napari_pbnn.io.writer import pseudonym
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.models.shipped import shipped_models
from napari_pbnn.review.cache import Cache
from napari_pbnn.review.pipeline import note_saved
from napari_pbnn.runs.folder import ResultExists, check_destination, is_result, open_result
from napari_pbnn.runs.inputs import Member, Skipped, content_of
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    DEFAULT_UNCERTAINTY_THRESHOLD,
    SAMPLER_VERSION,
    Settings,
    check_thresholds,
)
from napari_pbnn.sampling.devices import choose_device


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for. What is left out is the saved result's, or else the default.

    Attributes
    ----------
    settings
        Fields of `Settings`.
    resume
        Keep each result in `out` that is already what was asked for.
    """

    out: Path
    model: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    uncertainty_threshold: float | None = None
    device: str = "auto"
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


def predict_cohort(
    members: Sequence[Member],
    request: Request,
    *,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Iterator[Predicted | Skipped]:
    """Yield each case's outcome as it ends.

    Raises
    ------
    PbnnError
        Before any sampling, for bad settings, a bad model or a destination that is taken.
    """
    model = _check(request, members, local=cluster is None)
    with connect(cluster) as client:
        names = {member.name: member.name for member in members}
        if request.pseudonyms:  # They come from the voxels, so every case is read once for them.
            names = {}
            for outcome in each_case(_pseudonym_of, members, client):
                if isinstance(outcome, Skipped):
                    yield outcome
                else:
                    names.update(outcome)
            members = [member for member in members if member.name in names]
        folders = unique_names(names[member.name] for member in members)
        jobs = [
            _Job(member.name, member.source, request.out.absolute() / folder)
            for member, folder in zip(members, folders, strict=True)
        ]
        _check_folders(jobs, request)
        yield from each_case(partial(_predict, request, model), jobs, client, progress)


@dataclass(frozen=True)
class _Job(Member):
    folder: Path


def _check(request: Request, members: Sequence[Member], *, local: bool) -> FixedModel | None:
    """Check the request, and give its model unless every case is a result that names its own."""
    settings = Settings(**request.settings)
    check_thresholds(*_thresholds(request, None))
    if request.out.exists() and not request.out.is_dir():
        raise PbnnError(f"{request.out} is a file. Give --out a folder.")
    if local:
        choose_device(request.device)
    if request.model is None and all(member.saved for member in members):
        return None
    place = "default" if request.model is None else request.model
    model = load_model(place)
    model.card.resolve(settings, model.name)
    return FixedModel.of(place, model)


def _check_folders(jobs: Sequence[_Job], request: Request) -> None:
    inputs = {job.source: job.name for job in jobs if job.saved}
    for job in jobs:
        if (other := inputs.get(job.folder.resolve(), job.name)) != job.name:
            raise PbnnError(
                f"The result of {job.name} would replace that of {other}, which is an input. "
                "Choose another --out."
            )
        try:
            check_destination(job.folder, overwrite=request.overwrite or request.resume)
        except ResultExists as error:
            if len(jobs) == 1:
                raise
            raise ResultExists(
                f"{error} To go on with a run that stopped, pass --resume."
            ) from None


def _pseudonym_of(member: Member, _: Report) -> dict[str, str]:
    return {member.name: pseudonym(member.read()[0])}


def _thresholds(request: Request, saved: Result | None) -> tuple[float, float]:
    first, second = (
        (saved.threshold, saved.uncertainty_threshold)
        if saved
        else (DEFAULT_THRESHOLD, DEFAULT_UNCERTAINTY_THRESHOLD)
    )
    return (
        first if request.threshold is None else request.threshold,
        second if request.uncertainty_threshold is None else request.uncertainty_threshold,
    )


def _predict(request: Request, pinned: FixedModel | None, job: _Job, report: Report) -> Predicted:
    case, saved = job.read()
    if saved and request.model is None:
        model = _own_model(saved)
    else:
        assert pinned is not None
        model = pinned.load()
    settings = Settings()
    if saved and saved.model.fingerprint == model.fingerprint:
        settings = replace(saved.settings, samples=max(saved.settings.samples, settings.samples))
    settings = model.card.resolve(replace(settings, **request.settings), model.name)
    thresholds = _thresholds(request, saved)

    if request.resume and is_result(job.folder):
        if summary := _kept(job.folder, case, model, settings, thresholds):
            return Predicted(job.name, job.folder, summary, "Kept from an earlier run.")
        if not request.overwrite:
            raise ResultExists(
                f"{job.folder} holds a result of other scans, model or settings. "
                "Pass --overwrite as well to replace it."
            )
    result = sample(case, model, settings, request.device, report, saved).at(*thresholds)
    note = ""
    if saved and result.push_forward is saved.push_forward:
        added = settings.samples - saved.settings.samples
        note = f"Added {added} sample{'s' * (added != 1)} to the {saved.settings.samples} saved."
    elif saved:
        note = "Sampled afresh: the saved samples had another model, seed or method, or were more."
    result.save(job.folder, overwrite=request.overwrite, pseudonym=request.pseudonyms)
    if not request.pseudonyms:
        place = model.name if saved and request.model is None else pinned and pinned.place
        note_saved(Cache(), str(place), result, job.folder)
    return Predicted(job.name, job.folder, result.summary(), note)


def _own_model(saved: Result) -> Model:
    if saved.model.name in shipped_models():
        model = load_model(saved.model.name)
        if model.fingerprint == saved.model.fingerprint:
            return model
    raise PbnnError(
        f"It was sampled with a model ({saved.model.name}) that is not shipped with this version. "
        "Pass that model's file as --model to add samples, or another to sample afresh."
    )


def _kept(
    folder: Path, case: Case, model: Model, settings: Settings, thresholds: tuple[float, float]
) -> dict[str, Any] | None:
    """The summary of the result in `folder`, if it is the one asked for."""
    there = open_result(folder)
    same = (
        content_of(there.case) == content_of(case)
        and (there.model.fingerprint, there.model.calibration)
        == (model.fingerprint, model.card.calibration)
        and (there.settings, there.sampler_version) == (settings, SAMPLER_VERSION)
        and (there.threshold, there.uncertainty_threshold) == thresholds
    )
    return there.summary() if same else None
