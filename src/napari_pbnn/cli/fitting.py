"""The commands that make models: `train`, `sensitivity`, `bayesianize` and `ensemble`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_pbnn.atomic import check_writable
from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.printing import progress
from napari_pbnn.errors import PbnnError

if TYPE_CHECKING:
    from napari_pbnn.training.loop import Report

Out = Annotated[Path, typer.Option("--out", metavar="FILE", help="The model file to write.")]
Steps = Annotated[int, typer.Option(min=0, help="Optimiser steps.")]
Minutes = Annotated[
    float | None,
    typer.Option(
        min=0.001, help="Finish within this much fitting time, in fewer steps if need be."
    ),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from FILE.checkpoint.")]
LearningRate = Annotated[float, typer.Option(min=0, help="The peak, from which it falls to zero.")]
Slices = Annotated[int, typer.Option(min=1, help="Slices to average the sensitivity over.")]


@contextmanager
def reporting() -> Iterator["Report"]:
    with progress() as show:
        yield lambda at: show(
            at.stage,
            at.done,
            "  ".join(f"{name} {value:.4g}" for name, value in at.figures.items()),
        )


def check_model_destination(out: Path, overwrite: bool) -> None:
    if out.is_dir():
        raise PbnnError(f"{out} is a folder. Give --out a file, such as model.safetensors.")
    if out.exists() and not overwrite:
        raise PbnnError(f"{out} exists. Pass --overwrite to replace it, or choose another --out.")
    check_writable(out)


def _checkpoint(out: Path, resume: bool, overwrite: bool) -> Path:
    check_model_destination(out, overwrite or resume)
    checkpoint = out.with_name(out.name + ".checkpoint")
    if resume and not overwrite and out.exists():
        from napari_pbnn.models.card import read_card

        if read_card(out).calibration:
            raise PbnnError(f"{out} has been calibrated since. Pass --overwrite to replace it.")
    if checkpoint.exists() and not (resume or overwrite):
        raise PbnnError(f"{checkpoint} holds an earlier run. Pass --resume, or --overwrite it.")
    return checkpoint


@with_read_options
def train(
    data: options.DataArgument,
    read_options: ReadOptions,
    out: Out = Path("unet.safetensors"),
    width: Annotated[int, typer.Option(min=1, max=256, help="Channels at the top level.")] = 32,
    growth: Annotated[float, typer.Option(min=1, max=2, help="Their factor per level.")] = 2.0,
    dropout: Annotated[float, typer.Option(min=0, max=0.9, help="Spatial dropout's rate.")] = 0.2,
    neighbours: Annotated[
        int, typer.Option(min=0, max=20, help="Also give the slices this many mm above and below.")
    ] = 0,
    steps: Steps = 3000,
    minutes: Minutes = None,
    batch: Annotated[int, typer.Option(min=2, help="Crops a step.")] = 12,
    crop: Annotated[
        int, typer.Option(min=16, max=512, help="A crop's side, a multiple of 16.")
    ] = 96,
    learning_rate: LearningRate = 0.002,
    drop_sequence: Annotated[
        float, typer.Option(min=0, max=1, help="Share of crops that lack one sequence.")
    ] = 0.0,
    vary_lesion: Annotated[
        float, typer.Option(min=0, max=1, help="Share of crops whose tumour is given another look.")
    ] = 0.4,
    fade_margin: Annotated[
        float, typer.Option(min=0, max=1, help="Share of crops whose tumour's margin is faded.")
    ] = 0.0,
    start_from: Annotated[
        Path | None, typer.Option(metavar="CHECKPOINT", help="Start from another run's weights.")
    ] = None,
    hold_out: Annotated[
        int, typer.Option(min=0, help="Cases to keep out of all fitting, for calibrate.")
    ] = 0,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Step 1: train the deterministic U-Net. The defaults give the paper's network.

    Example: napari-pbnn train cases/ --width 16 --minutes 20 --out unet.safetensors
    """
    if crop % 16:
        raise PbnnError(f"--crop must be a multiple of 16, not {crop}.")
    checkpoint = _checkpoint(out, resume, overwrite)

    from napari_pbnn.cases.reading import find_cases
    from napari_pbnn.models.card import Architecture, Preprocessing
    from napari_pbnn.sampling.devices import choose_device
    from napari_pbnn.training import deterministic

    recipe = deterministic.Recipe(
        architecture=Architecture(width=width, growth=growth, dropout=dropout),
        preprocessing=Preprocessing(slice_offsets=tuple(sorted({-neighbours, 0, neighbours}))),
        steps=steps,
        minutes=minutes,
        batch=batch,
        crop=crop,
        learning_rate=learning_rate,
        drop_sequence=drop_sequence,
        vary_lesion=vary_lesion,
        fade_margin=fade_margin,
        hold_out=hold_out,
        seed=seed,
    )
    sources = find_cases(data, read_options)
    with reporting() as report:
        model = deterministic.train(
            sources,
            recipe,
            checkpoint,
            resume=resume,
            start_from=start_from,
            device=choose_device(device),
            report=report,
        )
    model.save(out)
    size = sum(weights.numel() for weights in model.network.parameters())
    print(f"Wrote {out}: {size:,} parameters, fitted on {len(model.card.fitted_on)} cases.")


@with_read_options
def sensitivity(
    model: options.ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A case, or a folder of cases.")],
    read_options: ReadOptions,
    slices: Slices = 64,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Step 2: rank the layers by gradient sensitivity per parameter (equation 6).

    Example: napari-pbnn sensitivity unet.safetensors cases/
    """
    from napari_pbnn.cases.reading import find_cases
    from napari_pbnn.models.model import load_model
    from napari_pbnn.training.data import stored_cases
    from napari_pbnn.training.sensitivity import measure_sensitivity

    loaded = load_model(model)
    sources = find_cases(data, read_options)[:slices]
    with reporting() as report, stored_cases(sources, report, labelled=False) as cases:
        ranking = measure_sensitivity(loaded, cases, slices=slices, seed=seed, report=report)
    if as_json:
        print(json.dumps([asdict(row) for row in ranking], indent=2))
        return
    print(f"{'rank':>4}  {'layer':<14}{'parameters':>11}{'sensitivity':>13}")
    for rank, row in enumerate(ranking, 1):
        print(f"{rank:>4}  {row.layer:<14}{row.parameters:>11,}{row.sensitivity:>13.3e}")


@with_read_options
def bayesianize(
    model: options.ModelArgument,
    data: options.DataArgument,
    read_options: ReadOptions,
    out: Out = Path("pbnn.safetensors"),
    layer: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A layer, or all; repeatable. Else the most sensitive."),
    ] = None,
    prior: Annotated[
        Literal["moped", "normal"],
        typer.Option(help="N(w, 1) about the trained weights, or the paper's N(0, 10^2)."),
    ] = "moped",
    start: Annotated[
        Literal["trained", "random"], typer.Option(help="Where the Bayesian layers' means start.")
    ] = "trained",
    delta: Annotated[float, typer.Option(metavar="D", help="Sigma starts at D times |w|.")] = 0.1,
    kl_weight: Annotated[
        float, typer.Option(metavar="W", help="Count W voxels as one observation; 1 is untempered.")
    ] = 100.0,
    steps: Steps = 300,
    minutes: Minutes = None,
    learning_rate: LearningRate = 1e-4,
    slices: Slices = 64,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Step 3: make layers Bayesian (Flipout) and fit them, with the rest, by the ELBO.

    Example: napari-pbnn bayesianize unet.safetensors cases/ --layer encoder_1a
    """
    checkpoint = _checkpoint(out, resume, overwrite)

    from napari_pbnn.cases.reading import find_cases
    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling.devices import choose_device
    from napari_pbnn.training import variational

    recipe = variational.VariationalRecipe(
        layers=tuple(layer or ()),
        prior=prior,
        start=start,
        delta=delta,
        kl_weight=kl_weight,
        steps=steps,
        minutes=minutes,
        learning_rate=learning_rate,
        slices=slices,
        seed=seed,
    )
    parent, sources, chosen = (
        load_model(model),
        find_cases(data, read_options),
        choose_device(device),
    )
    with reporting() as report:
        fitted = variational.bayesianize(
            parent, sources, recipe, checkpoint, resume=resume, device=chosen, report=report
        )
    fitted.save(out)
    if posterior := fitted.card.posterior:
        layers = ", ".join(f"{each.name} (rank {each.rank})" for each in posterior.layers)
        (_, first), (_, last) = posterior.sigma_course[0], posterior.sigma_course[-1]
        kind = (
            f"tempered posterior (KL weight {kl_weight:g})" if posterior.tempered else "posterior"
        )
        print(f"Wrote {out}: a {kind} in {layers}. Mean sigma went from {first:.3g} to {last:.3g}.")


def ensemble(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Models from train.")],
    out: Out = Path("ensemble.safetensors"),
    overwrite: options.Overwrite = False,
) -> None:
    """Join models trained with different seeds into a deep ensemble, a baseline for the pBNN.

    Example: napari-pbnn ensemble a.safetensors b.safetensors c.safetensors
    """
    check_model_destination(out, overwrite)

    from napari_pbnn.models.model import ensemble_of, load_model

    joined = ensemble_of([load_model(model) for model in models])
    joined.save(out)
    print(f"Wrote {out}: an ensemble of {len(joined.members)}.")
