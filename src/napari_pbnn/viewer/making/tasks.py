"""The steps of `napari-pbnn bayesianize`, as jobs for a worker. Nothing here touches Qt."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_pbnn import progress
from napari_pbnn.atomic import check_writable
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource, find_cases
from napari_pbnn.models.card import read_card
from napari_pbnn.models.importing.bundle import is_bundle
from napari_pbnn.models.shipped import find_model
from napari_pbnn.review.sources import digest, glance, stamp
from napari_pbnn.training.recipes import checkpoint_of
from napari_pbnn.viewer.jobs import Progress, Report
from napari_pbnn.viewer.making.state import Curve, Made, Order, Ranking
from napari_pbnn.viewer.making.store import Store

if TYPE_CHECKING:
    from napari_pbnn.models.model import Model
    from napari_pbnn.training.data import StoredCase

_SECONDS_BETWEEN_UPDATES = 1.0
_FLAGS = "For such flags, run napari-pbnn import, and choose here the file that it writes."


@dataclass(frozen=True)
class Inputs:
    """An order's model file or bundle, its cases, and a stamp that changes when their files do."""

    model: Path
    sources: list[CaseSource]
    stamp: str


def find_inputs(order: Order) -> Inputs:
    """Refuse what can be refused without torch, and so at once."""
    if order.model is None or order.cases is None:
        raise PbnnError("Choose a deterministic model, and a folder of cases.")
    if not (model := order.model).is_dir():
        read_card(model := find_model(model))
        files = [model]
    elif is_bundle(model):
        files = sorted([*model.glob("configs/*"), *model.glob("models/*")])
    else:
        raise PbnnError(
            f"{model} is a folder, but no MONAI bundle. Choose a bundle's own folder, which holds "
            "configs and models, or a model file."
        )
    sources = find_cases(order.cases)
    return Inputs(model, sources, digest(glance(files), [(s.name, stamp(s)) for s in sources]))


def check_destination(order: Order) -> Path:
    """The file to write, if it can be."""
    if order.out is None or order.file is None:
        raise PbnnError("Name the new model's file, under Save as.")
    try:
        if folders := [path for path in (order.out, order.file) if path.is_dir()]:
            raise PbnnError(f"{folders[0]} is a folder. Under Save as, give a file's name.")
        parent = order.model if order.model and order.model.exists() else None
        if parent and order.file.exists() and order.file.samefile(parent):
            raise PbnnError("Save as names the deterministic model itself. Choose another name.")
        check_writable(order.file)
    except OSError as error:
        raise PbnnError(f"{order.file} cannot be written: {error.strerror}.") from error
    return order.file


def measure(order: Order, store: Store, device: str, report: Report) -> None:
    """Step 2. It reports `Progress`, and then the `Ranking`."""
    unchosen = replace(order, recipe=replace(order.recipe, layers=()))
    _rank(unchosen, None, store, device, report)


def make(
    order: Order,
    earlier: Ranking | None,
    store: Store,
    device: str,
    report: Report,
    *,
    resume: bool,
    replaces: str,
) -> Made:
    """Step 3, after step 2 unless `earlier` still holds. It also reports the `Curve` as it grows.

    `replaces` is the `glance` at the file to write from when the user agreed to that.
    """
    assert order.file is not None
    parent, cases, ranking = _rank(order, earlier, store, device, report)

    from napari_pbnn.bayes.checkpoints import read_checkpoint
    from napari_pbnn.sampling.devices import choose_device
    from napari_pbnn.training.variational import fit_posterior

    checkpoint = checkpoint_of(order.file)
    relay = _Relay(report, read_checkpoint(checkpoint)["history"] if resume else [])
    report(Progress("Fitting…" if order.recipe.fits else "Making the layer Bayesian…"))
    model = fit_posterior(
        parent,
        cases,
        ranking.layers,
        order.recipe,
        checkpoint,
        resume=resume,
        device=choose_device(device),
        report=relay,
    )
    report(relay.curve)
    if order.file.exists() and glance([order.file]) != replaces:
        raise PbnnError(
            f"{order.file} was written by something else meanwhile, and is left as it is."
            + " The fit is in its checkpoint: Resume asks before it saves." * order.recipe.fits
        )
    model.save(order.file)
    assert model.card.posterior is not None
    return Made(order.file, model.card.posterior)


def _rank(
    order: Order, earlier: Ranking | None, store: Store, device: str, report: Report
) -> tuple["Model", list["StoredCase"], Ranking]:
    inputs, recipe = find_inputs(order), order.recipe
    if earlier and earlier.stamp != inputs.stamp:
        report(replace(earlier, stamp=None))
        earlier = None
    report(Progress("Loading the model…"))

    from napari_pbnn.sampling.devices import choose_device
    from napari_pbnn.training.sensitivity import measure_sensitivity
    from napari_pbnn.training.variational import fitting_sources

    chosen, relay = choose_device(device), _Relay(report, [])
    parent, notes = _open(inputs.model)
    sources = fitting_sources(parent, inputs.sources, recipe)
    cases = store.cases(sources, parent.card.preprocessing, recipe.fits, relay)
    if earlier:
        return parent, cases, earlier
    layers = tuple(measure_sensitivity(parent, cases, recipe, device=chosen, report=relay))
    held_out = len(inputs.sources) - len(cases)
    ranking = Ranking(order.for_ranking, inputs.stamp, layers, len(cases), held_out, tuple(notes))
    report(ranking)
    return parent, cases, ranking


def _open(model: Path) -> tuple["Model", list[str]]:
    """The model; and of a bundle, all that was decided in importing it."""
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
    """Passes the training's reports on, but only so often: each repaint costs the fit."""

    def __init__(self, report: Report, history: list[dict[str, float]]) -> None:
        self._report, self._history = report, history
        self._stage = ""
        self._began = self._began_at = self._told = 0.0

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
        elif now - self._told < _SECONDS_BETWEEN_UPDATES:
            self._report(None)  # This is where a cancelled job ends.
            return
        self._told, gained = now, at.done - self._began_at
        left = (now - self._began) * (1 - at.done) / gained if gained > 0 else None
        self._report(Progress(at.stage, at.done, left))
        if at.figures:
            self._report(self.curve)
