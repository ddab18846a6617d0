"""The steps of `napari-pbnn bayesianize`, as jobs for a worker. Nothing here touches Qt."""

import time
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn import progress
from napari_pbnn.atomic import check_writable
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource, find_cases
from napari_pbnn.models.card import Preprocessing, read_card
from napari_pbnn.models.importing.bundle import is_bundle
from napari_pbnn.models.model_file import find_model
from napari_pbnn.review.sources import glance, stamp
from napari_pbnn.runs.cache import digest
from napari_pbnn.training.recipes import checkpoint_of
from napari_pbnn.viewer.jobs import Progress, Report
from napari_pbnn.viewer.making.state import Curve, FitRequest, Ranking, SavedModel

if TYPE_CHECKING:
    from napari_pbnn.models.model import Model
    from napari_pbnn.training.data import StoredCase

_SECONDS_BETWEEN_UPDATES = 1.0
_FLAGS = "For such flags, run napari-pbnn import, and choose here the file that it writes."


@dataclass(frozen=True)
class Inputs:
    """A request's model file or bundle, its cases, and a stamp that changes when their files do."""

    model: Path
    sources: list[CaseSource]
    stamp: str


class CaseCache:
    """Keeps cases read from the ranking to the fit, and from one fit to the next.

    It serves one worker at a time. Its temporary files go when the last user lets go of it, since
    a cancelled fit may still be reading them when the dock is closed.
    """

    def __init__(self) -> None:
        self._files = ExitStack()
        self._cases: list[StoredCase] = []
        self._read: object = None
        self._labelled = False
        weakref.finalize(self, self._files.close)

    def cases(
        self, sources: Sequence[CaseSource], inputs: Preprocessing, labelled: bool, report: "_Relay"
    ) -> list["StoredCase"]:
        """Return what `stored_cases` does, reading the cases only if they are not the last ones."""
        from napari_pbnn.training.data import stored_cases

        wanted = (inputs, [(source, stamp(source)) for source in sources])
        # A system may clear out the temporary files of a window that stays open for days.
        there = all(case.file.exists() for case in self._cases)
        if wanted != self._read or labelled > self._labelled or not there:
            self._read = None
            self._files.close()
            reading = stored_cases(sources, report, labelled=labelled, inputs=inputs)
            self._cases = self._files.enter_context(reading)
            self._read, self._labelled = wanted, labelled
        return self._cases


def find_inputs(request: FitRequest) -> Inputs:
    """Refuse what can be refused without torch, and so at once."""
    if request.model is None or request.cases is None:
        raise PbnnError("Choose a deterministic model, and a folder of cases.")
    if not (model := request.model).is_dir():
        read_card(model := find_model(model))
        files = [model]
    elif is_bundle(model):
        files = sorted([*model.glob("configs/*"), *model.glob("models/*")])
    else:
        raise PbnnError(
            f"{model} is a folder, but no MONAI bundle. Choose a bundle's own folder, which holds "
            "configs and models, or a model file."
        )
    sources = find_cases(request.cases)
    return Inputs(model, sources, digest(glance(files), [(s.name, stamp(s)) for s in sources]))


def check_destination(request: FitRequest) -> Path:
    """Return the file to write, or refuse it."""
    if request.out is None or request.file is None:
        raise PbnnError("Name the new model's file, under Save as.")
    try:
        if folders := [path for path in (request.out, request.file) if path.is_dir()]:
            raise PbnnError(f"{folders[0]} is a folder. Under Save as, give a file's name.")
        parent = request.model if request.model and request.model.exists() else None
        if parent and request.file.exists() and request.file.samefile(parent):
            raise PbnnError("Save as names the deterministic model itself. Choose another name.")
        check_writable(request.file)
    except OSError as error:
        raise PbnnError(f"{request.file} cannot be written: {error.strerror}.") from error
    return request.file


def measure(request: FitRequest, cache: CaseCache, device: str, report: Report) -> None:
    """Rank the layers. This reports `Progress`, and then the `Ranking`."""
    unchosen = replace(request, recipe=replace(request.recipe, layers=()))
    _rank(unchosen, None, cache, device, report)


def make(
    request: FitRequest,
    earlier: Ranking | None,
    cache: CaseCache,
    device: str,
    report: Report,
    *,
    resume: bool,
    replaces: str,
) -> SavedModel:
    """Fit and save, after ranking unless `earlier` still holds. This also reports the `Curve`.

    `replaces` is the `glance` at the file to write from when the user agreed to that.
    """
    assert request.file is not None
    parent, cases, ranking = _rank(request, earlier, cache, device, report)

    from napari_pbnn.bayes.loop import read_checkpoint
    from napari_pbnn.sampling.devices import choose_device, taking_turns
    from napari_pbnn.training.variational import fit_posterior

    checkpoint = checkpoint_of(request.file)
    relay = _Relay(report, read_checkpoint(checkpoint)["history"] if resume else [])
    report(Progress("Fitting…" if request.recipe.fits else "Making the layer Bayesian…"))
    with taking_turns(chosen := choose_device(device), relay) as steps:
        inputs = (parent, cases, ranking.layers, request.recipe, checkpoint)
        model = fit_posterior(*inputs, resume=resume, device=chosen, report=steps)
    report(relay.curve)
    if request.file.exists() and glance([request.file]) != replaces:
        raise PbnnError(
            f"{request.file} was written by something else meanwhile, and is left as it is."
            + " The fit is in its checkpoint: Resume asks before it saves." * request.recipe.fits
        )
    model.save(request.file)
    assert model.card.posterior is not None
    return SavedModel(request.file, model.card.posterior)


def _rank(
    request: FitRequest, earlier: Ranking | None, cache: CaseCache, device: str, report: Report
) -> tuple["Model", list["StoredCase"], Ranking]:
    inputs, recipe = find_inputs(request), request.recipe
    if earlier and earlier.stamp != inputs.stamp:
        report(replace(earlier, stamp=None))
        earlier = None
    report(Progress("Loading the model…"))

    from napari_pbnn.sampling.devices import choose_device, taking_turns
    from napari_pbnn.training.sensitivity import measure_sensitivity
    from napari_pbnn.training.variational import fitting_sources

    chosen, relay = choose_device(device), _Relay(report, [])
    parent, notes = _open(inputs.model)
    sources = fitting_sources(parent, inputs.sources, recipe)
    cases = cache.cases(sources, parent.card.preprocessing, recipe.fits, relay)
    if earlier:
        return parent, cases, earlier
    with taking_turns(chosen, relay) as steps:
        layers = tuple(measure_sensitivity(parent, cases, recipe, device=chosen, report=steps))
    held_out = len(inputs.sources) - len(cases)
    ranking = Ranking(request.for_ranking, inputs.stamp, layers, len(cases), held_out, tuple(notes))
    report(ranking)
    return parent, cases, ranking


def _open(model: Path) -> tuple["Model", list[str]]:
    """Return the model and, for a bundle, all that was decided in importing it."""
    from napari_pbnn.models.importing.wrapping import describe, import_model
    from napari_pbnn.models.model import load_model

    if not model.is_dir():
        return load_model(model), []
    try:
        imported, notes = import_model(model)
    except PbnnError as error:
        raise PbnnError(f"{error} {_FLAGS}" if " --" in str(error) else str(error)) from error
    decided = " ".join(f"{label}: {text}." for label, text in describe(imported.card).items())
    return imported, [decided, *notes, *[_FLAGS] * any(" --" in note for note in notes)]


class _Relay:
    """Passes the training's reports on, but only so often: each repaint slows the fit."""

    def __init__(self, report: Report, history: list[dict[str, float]]) -> None:
        self._report, self._history = report, history
        self._stage = ""
        self._began = self._began_at = self._reported_at = 0.0

    @property
    def curve(self) -> Curve:
        steps = self._history
        return Curve(tuple(-s["loss"] for s in steps), tuple(s["sigma"] for s in steps))

    def __call__(self, at: progress.Progress) -> None:
        now = time.monotonic()
        if at.figures:
            self._history.append(at.figures)
        if at.stage != self._stage:
            self._stage, self._began, self._began_at = at.stage, now, at.done
        elif now - self._reported_at < _SECONDS_BETWEEN_UPDATES:
            self._report(None)  # This is where a cancelled job ends.
            return
        self._reported_at, gained = now, at.done - self._began_at
        left = (now - self._began) * (1 - at.done) / gained if gained > 0 else None
        self._report(Progress(at.stage, at.done, left))
        if at.figures:
            self._report(self.curve)
