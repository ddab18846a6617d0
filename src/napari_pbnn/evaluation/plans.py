"""From the models and methods that the user named to the entries that can be sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.cluster import Report
from napari_pbnn.evaluation.entries import Entry, seen_in
from napari_pbnn.evaluation.fixed_model import FixedModel, sample
from napari_pbnn.models.model import load_model
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import (
    DEFAULT_THRESHOLD,
    METHODS,
    ModelRecord,
    Settings,
    check_thresholds,
)


@dataclass(frozen=True)
class Plan:
    """An entry, with what it takes to sample it."""

    entry: Entry
    model: FixedModel
    device: str
    trained_on: frozenset[str]
    calibration: dict[str, Any] | None

    def seen(self, name: str) -> str:
        return seen_in(name, name in self.trained_on, self.calibration)

    def run(self, case: Case, report: Report) -> Result:
        result = sample(case, self.model.load(), self.entry.settings, self.device, report)
        return result.at(self.entry.threshold)


def make_plans(
    models: Sequence[str],
    methods: Sequence[str],
    settings: Settings,
    threshold: float = DEFAULT_THRESHOLD,
    device: str = "auto",
) -> tuple[list[Plan], list[str]]:
    """Pair each model with each of `methods` that suits it, and say which pairs were left out.

    A model written as ``MODEL:METHOD,METHOD`` takes those methods instead.

    Raises
    ------
    PbnnError
        If a model or a method would be left with no pair.
    """
    check_thresholds(threshold)
    shared = [replace(settings, method=name).method for name in methods or ["auto"]]
    plans: dict[str, Plan] = {}
    left_out, used = [], set()
    for text in models:
        place, own = _split(text)
        model = load_model(place)
        card = model.card
        suited = [name for name in shared if name in ("auto", *card.methods)]
        if not own:
            used.update(suited)
            left_out += [
                f"{model.name} cannot be sampled by {name}, so that pair is left out."
                for name in shared
                if name not in suited
            ]
        pinned = FixedModel.of(place, model)
        record = ModelRecord(model.name, model.fingerprint, calibration=card.calibration)
        for method in own or suited or shared:
            resolved = model.card.resolve(replace(settings, method=method), model.name)
            entry = Entry.of(record, resolved, threshold, place=pinned.place)
            plan = Plan(entry, pinned, device, card.fitted_on, card.calibration)
            if (twin := plans.setdefault(entry.key, plan)).model.place != pinned.place:
                left_out.append(f"{place} is the same model as {twin.model.place}.")
    if unused := [name for name in methods if name not in used]:
        raise PbnnError(
            f"--method {unused[0]} applies to none of the models: each either cannot be sampled "
            "so, or names its own methods."
        )
    return list(plans.values()), left_out


def _split(text: str) -> tuple[str, list[str]]:
    """A colon may also be part of a path, so it counts only before methods' names."""
    place, _, tail = text.rpartition(":")
    methods = [name.strip() for name in tail.split(",")]
    if place and any(name in ("auto", *METHODS) for name in methods):
        return place, methods
    return text, []
