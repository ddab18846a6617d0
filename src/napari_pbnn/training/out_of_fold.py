"""Predict each of an ensemble's training cases by a member that never saw it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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

Predict = Callable[[Case], Result]


def sampled_by(run: Run, device: str = "auto") -> Predict:
    """A function that gives the run's result of a case, and samples only what the store lacks."""
    start = sampler_for(run, device)
    return lambda case: to_the_end(store.sample(case, run, start))


def folds_of(card: Card, sources: Sequence[CaseSource]) -> dict[str, int]:
    """By name, a member that never saw each case. A case that all have seen is left out.

    Cases that several members never saw are shared out among them.
    """
    folds = {}
    for number, source in enumerate(sources):
        if unseen := [n for n in range(card.members) if source.name not in card.fitted_on_by(n)]:
            folds[source.name] = unseen[number % len(unseen)]
    return folds


@contextmanager
def member_predictors(model: Model, settings: Settings, device: str) -> Iterator[list[Predict]]:
    """For each member of an ensemble, a function that samples a case with that member alone."""
    with tempfile.TemporaryDirectory(prefix="napari-pbnn-") as folder:
        files = [Path(folder, f"member-{n + 1}.safetensors") for n in range(model.card.members)]
        for number, file in enumerate(files):
            model.member(number).save(file)
        yield [sampled_by(Run(model=str(f), settings=settings).checked(), device) for f in files]


def out_of_fold(
    model: Model, sources: Sequence[CaseSource], settings: Settings, device: str = "auto"
) -> Iterator[tuple[int, Result]]:
    """Yield the fold and the result of each case that some member never saw.

    If the ensemble was calibrated by cross-validation, the read-outs of each result were fitted
    without its fold too. The samples are kept in the store.
    """
    folds = folds_of(model.card, sources)
    with member_predictors(model, settings, device) as members:
        for source in sources:
            if (fold := folds.get(source.name)) is not None:
                yield fold, members[fold](read_labelled(source))
