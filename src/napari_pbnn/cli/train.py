"""`napari-pbnn train` and `napari-pbnn ensemble`: deterministic models."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.fitting import checkpoint_for, join_ranks, reporting, with_recipe
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.training.recipes import TRAINING, Recipe


@with_read_options
@with_recipe(TRAINING)
def train(
    data: options.DataArgument,
    read_options: ReadOptions,
    recipe: Recipe,
    out: options.OutFile = Path("unet.safetensors"),
    start_from: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Start from a checkpoint, or a model of --preset regions."
        ),
    ] = None,
    member: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Start from this member of an ensemble.")
    ] = None,
    tumour_free: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Further cases, which have no tumour.")
    ] = None,
    device: options.Device = "auto",
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Step 1: train the deterministic U-Net. The defaults give the paper's network.

    \b
    Examples:
      napari-pbnn train cases --width 16 --minutes 20 --out unet.safetensors
      napari-pbnn train cases --preset regions --minutes 60 --out regions.safetensors
      napari-pbnn train Task01_BrainTumour --preset paper
      torchrun --nproc-per-node 8 -m napari_pbnn train cases --preset paper
    """
    checkpoint = checkpoint_for(out, resume, overwrite)

    from napari_pbnn.io.discovery import find_cases
    from napari_pbnn.training import deterministic

    sources = find_cases(data, read_options)
    healthy = find_cases(tumour_free, read_options) if tumour_free else ()
    chosen, leads = join_ranks(device)
    with reporting(quiet=not leads) as report:
        model = deterministic.train(
            sources,
            recipe,
            checkpoint,
            resume=resume,
            tumour_free=healthy,
            start_from=start_from,
            member=member,
            device=chosen,
            report=report,
        )
    if leads:
        model.save(out)
        size = sum(weights.numel() for weights in model.network.parameters())
        print(f"Wrote {out}: {size:,} parameters, fitted on {len(model.card.fitted_on)} cases.")
        if names := [source.name for source in sources if source.name in model.card.held_out]:
            print(f"Held out: {', '.join(names)}. The file knows its cases only by hashes.")


def ensemble(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help=options.MODEL_HELP)],
    out: options.OutFile = Path("ensemble.safetensors"),
    overwrite: options.Overwrite = False,
) -> None:
    """Join separately trained models, all deterministic or all pBNNs, into an ensemble.

    \b
    Examples:
      napari-pbnn ensemble a.safetensors b.safetensors c.safetensors
    """
    check_file(out, overwrite)

    from napari_pbnn.models.model import ensemble_of, load_model

    joined = ensemble_of([load_model(model) for model in models])
    joined.save(out)
    print(f"Wrote {out}: an ensemble of {len(joined.members)}.")
