"""The out-of-fold results that the click network is fitted on, and those that it is scored on."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from napari_pbnn.io.discovery import find_cases
from napari_pbnn.models.model import load_model
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings
from napari_pbnn.training.out_of_fold import folds_of, out_of_fold

FITTED_FOLDS = (0, 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ensemble whose members each held some cases out")
    parser.add_argument("data", type=Path, nargs="+", help="folders of labelled cases")
    parser.add_argument("--samples", type=int, default=4, help="for each case")


def results(asked: argparse.Namespace, *, fitting: bool = False) -> Iterator[Result]:
    """Each case as the members that never saw it predict it: of `FITTED_FOLDS`, or of the rest.

    A case that no member has seen is never fitted on.
    """
    model = load_model(asked.model)
    sources = [source for folder in asked.data for source in find_cases(folder)]
    folds, seen = folds_of(model.card, sources), model.card.fitted_on
    chosen = [
        s for s in sources if fitting == (s.name in seen and folds.get(s.name) in FITTED_FOLDS)
    ]
    for _, result in out_of_fold(model, chosen, Settings(samples=asked.samples)):
        yield result
