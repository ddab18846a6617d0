"""Fit the full BNN and each pBNN, draw from them, and write the report. Finished parts are kept."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from napari_pbnn.atomic import atomic_file
from napari_pbnn.bayes.loop import read_checkpoint
from napari_pbnn.bayes.sensitivity import LayerSensitivity, layer_weights
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.reader import CaseSource
from napari_pbnn.io.tables import write_table
from napari_pbnn.metrics.beta import LEAST_FLOOR, Moments
from napari_pbnn.models.card import Card
from napari_pbnn.models.model import Model, load_model
from napari_pbnn.models.unet import STRIDE
from napari_pbnn.progress import Progress, Report, silent
from napari_pbnn.training.data import StoredCase, choose_held_out, stored_cases
from napari_pbnn.training.layer_study.comparison import Reference, Summary, summarise
from napari_pbnn.training.layer_study.design import Design
from napari_pbnn.training.layer_study.folder import (
    CSV_FILE,
    FORMAT_VERSION,
    JSON_FILE,
    StudyFolder,
    file_name,
)
from napari_pbnn.training.layer_study.moments import Slices, cut_slices, draw_moments
from napari_pbnn.training.layer_study.plots import write_plots
from napari_pbnn.training.recipes import VariationalRecipe
from napari_pbnn.training.sensitivity import examples_for, measure_sensitivity
from napari_pbnn.training.variational import fit_posterior, fitting_sources

_MOST_FLOOR = 1e-2
_COLUMNS = ("layer", "parameters", "sensitivity", "rank", "kl", "d_norm", "pareto")
_CHECKS = ("floored", "spread", "dice")


def study_layers(
    parent: Model,
    sources: Sequence[CaseSource],
    design: Design,
    out: Path,
    *,
    floor: float,
    overwrite: bool = False,
    device: str | torch.device = "cpu",
    report: Report = silent,
) -> Summary:
    """Run the study in the folder `out`, or go on with the one there, and give its `study.json`."""
    if not LEAST_FLOOR <= floor <= _MOST_FLOOR:
        raise PbnnError(f"--floor must be from {LEAST_FLOOR:g} to {_MOST_FLOOR:g}, not {floor:g}.")
    stride = getattr(parent.network, "stride", STRIDE)
    if parent.card.architecture.kind != "monai" and design.size % stride:
        raise PbnnError(f"--size must be a multiple of {stride}, not {design.size}.")
    count = examples_for(parent.card, design.recipe)
    fitted_on, compared_on = _split(parent, sources, design.recipe)
    compared_on = compared_on[:count]
    settings = design.as_fields() | {
        "slices": count,
        "model_fingerprint": parent.fingerprint,
        "fitted_on": [source.name for source in fitted_on],
        "compared_on": [source.name for source in compared_on],
    }
    folder = StudyFolder(out)
    folder.check(settings, overwrite=overwrite)
    with stored_cases([*fitted_on, *compared_on], report, inputs=parent.card.preprocessing) as read:
        # Only now, so that a scan which cannot be read neither binds the folder nor clears it.
        scans = {case.name: _checksum(case, parent.card) for case in read}
        folder.begin(settings, scans, overwrite=overwrite)
        cases, others = read[: len(fitted_on)], read[len(fitted_on) :]
        slices = cut_slices(parent.card, others, count, design.size, design.recipe.seed)
        run = _Run(parent, cases, slices, design, folder, torch.device(device), report)
        study = {
            "format_version": FORMAT_VERSION,
            "model": parent.name,
            "settings": settings,
            "pixels": int(slices.brain.sum()),
            "seen_by_model": sorted(parent.card.fitted_on & {case.name for case in others}),
            **run.compare(floor),
        }
    _write_report(study, out)
    return study


def _checksum(case: StoredCase, card: Card) -> int:
    """Covers the images, and as much of the truth as the model is fitted to."""
    volume = np.array(case.volume())
    if len(card.regions) == 1:
        volume[-2] = volume[-2] > 0
    return zlib.crc32(volume.tobytes())


def _split(
    parent: Model, sources: Sequence[CaseSource], recipe: VariationalRecipe
) -> tuple[list[CaseSource], list[CaseSource]]:
    """The cases to fit on; and to compare on those that `parent` held out, or else a fifth."""
    if len(sources) < 2:
        raise PbnnError("A layer study needs two cases or more: some to fit on, one to compare on.")
    sources = sorted(sources, key=lambda source: source.name)
    kept = {source.name for source in fitting_sources(parent, sources, recipe)}
    if len(kept) == len(sources):
        unseen = {name for name in kept if name not in parent.card.fitted_on}
        pool = unseen if 0 < len(unseen) < len(kept) else kept
        fifth = max(len(kept) // 5, 1)
        kept -= pool if len(pool) <= fifth else {*choose_held_out(pool, fifth)}
    return [s for s in sources if s.name in kept], [s for s in sources if s.name not in kept]


@dataclass(frozen=True)
class _Run:
    parent: Model
    cases: Sequence[StoredCase]
    slices: Slices
    design: Design
    folder: StudyFolder
    device: torch.device
    report: Report

    def compare(self, floor: float) -> Summary:
        ranking, recipe = self._ranking(), self.design.recipe
        by_name = {row.layer: row for row in ranking}
        positions = {name: n for n, name in enumerate(layer_weights(self.parent.network), 1)}
        wanted = [name for name in positions if {name, "all"} & {*(recipe.layers or ["all"])}]
        layers = [by_name[name] for name in wanted if by_name[name].sensitivity]
        if not layers:
            raise PbnnError("None of these layers moves the prediction: their sensitivity is zero.")

        # Three runs of numbers: a pBNN whose draws shared the full BNN's noise would be favoured.
        n = self.design.samples
        with self._stage("The full BNN") as report:
            model, loss = self._fitted(file_name(0, "all"), ranking, self.design.full, report)
            first, second = (self._moments(model, range(k * n, k * n + n), report) for k in (1, 2))
            reference = Reference(first, self.slices.truth[self.slices.brain], self._count, floor)
            full = reference.measure(second) | {"loss": loss}
        with self._stage("The deterministic model") as report:
            deterministic = reference.measure(self._moments(self.parent, range(1), report))
        measured = []
        for number, row in enumerate(layers, 1):
            with self._stage(f"{row.layer} ({number} of {len(layers)})") as report:
                name, one = file_name(positions[row.layer], row.layer), (row.layer,)
                model, loss = self._fitted(name, ranking, replace(recipe, layers=one), report)
                figures = reference.measure(self._moments(model, range(n), report))
                measured.append(figures | {"loss": loss})
        return summarise(layers, measured, ranking, reference.floors, floor) | {
            "idle_layers": [name for name in wanted if not by_name[name].sensitivity],
            "full": {"parameters": sum(row.parameters for row in ranking), **full},
            "deterministic": deterministic,
        }

    @property
    def _count(self) -> int:
        return len(self.slices.inputs)

    @contextmanager
    def _stage(self, label: str) -> Iterator[Report]:
        """Say in progress and in errors which of the many networks is meant."""
        try:
            yield lambda at: self.report(replace(at, stage=f"{label}, {at.stage.lower()}"))
        except PbnnError as error:
            raise PbnnError(f"{label}: {error}") from error

    def _ranking(self) -> list[LayerSensitivity]:
        if kept := self.folder.read_json("ranking"):
            return [LayerSensitivity(**row) for row in kept["layers"]]
        ranking = measure_sensitivity(
            self.parent, self.cases, self.design.recipe, device=self.device, report=self.report
        )
        self.folder.write_json("ranking", {"layers": list(map(asdict, ranking))})
        return ranking

    def _fitted(
        self,
        name: str,
        ranking: Sequence[LayerSensitivity],
        recipe: VariationalRecipe,
        report: Report,
    ) -> tuple[Model, list[float]]:
        """The model as its file has it, which a resumed run shares, and each step's loss."""
        file, checkpoint = self.folder.model(name), self.folder.checkpoint(name)
        course = self.folder.read_json(name)
        if not (course and file.exists()):
            fit_posterior(
                self.parent,
                self.cases,
                ranking,
                recipe,
                checkpoint,
                resume=checkpoint.exists(),
                device=self.device,
                report=report,
            ).save(file)
            history = read_checkpoint(checkpoint)["history"] if recipe.fits else []
            course = {"loss": [step["loss"] for step in history]}
            self.folder.write_json(name, course)
        checkpoint.unlink(missing_ok=True)
        return load_model(file), course["loss"]

    def _moments(self, model: Model, draws: range, report: Report) -> Moments:
        return draw_moments(
            model,
            self.slices,
            draws,
            self.folder,
            seed=self.design.recipe.seed,
            device=self.device,
            report=lambda done: report(Progress("Drawing", done)),
        )


def _write_report(study: Summary, out: Path) -> None:
    fields = (*_COLUMNS, *_CHECKS)
    rows = [[*(row[f] for f in fields), study["floor"], FORMAT_VERSION] for row in study["layers"]]
    write_table(out / CSV_FILE, (*fields, "floor", "format_version"), rows)
    write_plots(study, out)
    with atomic_file(out / JSON_FILE) as partial:
        partial.write_text(json.dumps(study, indent=1, allow_nan=False), encoding="ascii")
