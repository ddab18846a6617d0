"""`napari-pbnn layer-study`: is the most sensitive layer the best one to make Bayesian?"""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_pbnn.atomic import claim
from napari_pbnn.cli import options
from napari_pbnn.cli.fitting import reporting, with_recipe
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.training.layer_study.design import FLOOR, STUDY, Design
from napari_pbnn.training.recipes import VariationalRecipe

# A time budget would give the layers unequal fits.
_RECIPE = tuple(name for name in vars(STUDY["default"]) if name not in ("top", "minutes"))
_PAIRS = {
    "sensitivity_d_norm": "sensitivity with D_norm (the paper's)",
    "sensitivity_kl": "sensitivity with plain KL",
    "size_d_norm": "layer size with D_norm",
    "size_kl": "layer size with plain KL",
}


@with_read_options
@with_recipe(STUDY, _RECIPE)
def layer_study(
    model: options.ModelArgument,
    data: options.DataArgument,
    read_options: ReadOptions,
    recipe: VariationalRecipe,
    out: options.OutDir = Path("layer-study"),
    samples: options.Samples = Design.samples,
    size: Annotated[
        int, typer.Option(min=16, max=512, metavar="N", help="Side of the compared slices.")
    ] = Design.size,
    longer: Annotated[
        float, typer.Option(metavar="X", help="Fit the full BNN this many times as long.")
    ] = Design.longer,
    floor: Annotated[
        float, typer.Option(metavar="X", help="The least variance of a pixel's Beta distribution.")
    ] = FLOOR,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a pBNN for each layer, and measure how near each comes to the full BNN (section 6).

    They are compared on --slices slices of the cases that the model held out, or else of a fifth
    of the cases, which no fit then sees. --layer studies only some layers. The same command goes
    on with a stopped study; of its flags only --layer, --floor and --device may change.

    \b
    Examples:
      napari-pbnn layer-study unet.safetensors cases --out study
      napari-pbnn layer-study unet.safetensors cases --steps 120 --size 96
      napari-pbnn layer-study unet.safetensors Task01_BrainTumour --preset paper
    """
    design = Design(recipe=recipe, longer=longer, size=size, samples=samples)

    from napari_pbnn.bayes.ranks import Ranks
    from napari_pbnn.io.discovery import find_cases
    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling.devices import choose_device
    from napari_pbnn.training.layer_study.study import study_layers

    if Ranks.join().count > 1:
        raise PbnnError("A layer study runs in one process. Start it without torchrun.")
    parent, sources = load_model(model), find_cases(data, read_options)
    chosen = choose_device(device)
    with claim(out / "study.json"), reporting() as report:
        study = study_layers(
            parent,
            sources,
            design,
            out,
            floor=floor,
            overwrite=overwrite,
            device=chosen,
            report=report,
        )
    _print_layers(study)
    _print_floors(study)
    if seen := study["seen_by_model"]:
        print(f"\n{parent.name} was trained on {len(seen)} of the cases that were compared on.")
    print(f"\nWrote {out}: tables, plots and the fitted models.")


def _print_layers(study: dict[str, Any]) -> None:
    from napari_pbnn.training.layer_study.comparison import with_interval

    references = {"full BNN, other draws": study["full"], "deterministic": study["deterministic"]}
    width = max(map(len, [*references, *(row["layer"] for row in study["layers"])]))
    print(
        f"{'layer':<{width}}{'KL':>11}{'floored':>9}{'Dice':>7}{'parameters':>12}"
        f"{'sensitivity':>13}{'rank':>6}{'D_norm':>11}"
    )

    def start(name: str, row: dict[str, Any]) -> str:
        return f"{name:<{width}}{row['kl']:>11.4g}{row['floored']:>9.0%}{row['dice']:>7.3f}"

    for row in study["layers"]:
        print(
            f"{start(row['layer'], row)}{row['parameters']:>12,}{row['sensitivity']:>13.3e}"
            f"{row['rank']:>6}{row['d_norm']:>11.4g}{'  Pareto' * row['pareto']}"
        )
    for name, row in references.items():
        print(start(name, row))
    if idle := study["idle_layers"]:
        print(f"Left out, since they do not move the prediction: {', '.join(idle)}.")
    print("\nSpearman over the layers (95% interval)")
    for pair, label in _PAIRS.items():
        print(f"  {label:<40}{with_interval(study['spearman'][pair])}")


def _print_floors(study: dict[str, Any]) -> None:
    print(f"\n{'floor':>7}{'Spearman: D_norm':>18}{'KL':>7}  Pareto front")
    for row in study["floors"]:
        values = (row["spearman"][f"sensitivity_{name}"]["value"] for name in ("d_norm", "kl"))
        d_norm, kl = ("-" if value is None else f"{value:+.2f}" for value in values)
        print(f"{row['floor']:>7.2g}{d_norm:>18}{kl:>7}  {', '.join(row['pareto'])}")
