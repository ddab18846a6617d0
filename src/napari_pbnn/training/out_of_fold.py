"""Predict each of an ensemble's training cases by the members that never saw it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from napari_pbnn.data.case import Case
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs import store
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.starting import sampler_for
from napari_pbnn.training.data import read_labelled

_OF_ONE_MEMBER = {"ensemble": "deterministic", "ensemble-dropout": "dropout"}

Predict = Callable[[Case], Result]


def sampled_by(run: Run, device: str = "auto") -> Predict:
    """A function that gives the run's result of a case, and samples only what the store lacks."""
    start = sampler_for(run, device)
    return lambda case: to_the_end(store.sample(case, run, start))


def folds_of(card: Card, sources: Sequence[CaseSource]) -> dict[str, int]:
    """By name, one of `card.folds` that never saw each case. A case that all saw is left out.

    Cases that several folds never saw are shared out among them.
    """
    seen, folds = [card.fitted_on_by(members[0]) for members in card.folds], {}
    for number, source in enumerate(sources):
        if unseen := [fold for fold, names in enumerate(seen) if source.name not in names]:
            folds[source.name] = unseen[number % len(unseen)]
    return folds


def settings_for_fold(fold: Model, settings: Settings) -> Settings:
    """An ensemble's settings, for some of its members."""
    if fold.card.members == 1:
        settings = replace(settings, method=_OF_ONE_MEMBER.get(settings.method, settings.method))
    return settings.for_model(fold.card, fold.name)


@contextmanager
def fold_predictors(model: Model, settings: Settings, device: str) -> Iterator[list[Predict]]:
    """For each fold of an ensemble, a function that samples a case with its members alone."""
    with tempfile.TemporaryDirectory(prefix="napari-pbnn-") as folder:
        predictors = []
        for number, fold in enumerate(model.folds, 1):
            fold.save(file := Path(folder, f"fold-{number}.safetensors"))
            run = Run(model=str(file), settings=settings_for_fold(fold, settings))
            predictors.append(sampled_by(run.checked(), device))
        yield predictors


def out_of_fold(
    model: Model, sources: Sequence[CaseSource], settings: Settings, device: str = "auto"
) -> Iterator[tuple[int, Result]]:
    """Yield the fold and the result of each case that some members never saw.

    If the ensemble was calibrated by cross-validation, the read-outs of each result were fitted
    without its fold too. The samples are kept in the store.
    """
    folds = folds_of(model.card, sources)
    with fold_predictors(model, settings, device) as predictors:
        for source in sources:
            if (fold := folds.get(source.name)) is not None:
                yield fold, predictors[fold](read_labelled(source))
