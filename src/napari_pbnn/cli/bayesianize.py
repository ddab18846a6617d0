"""`napari-pbnn sensitivity` and `napari-pbnn bayesianize`: from a trained model to a pBNN."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.fitting import checkpoint_for, join_ranks, reporting, with_recipe
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.training.recipes import VARIATIONAL, VariationalRecipe

if TYPE_CHECKING:
    from napari_pbnn.models.provenance import Posterior

_RANKING = ("norm", "over_prior", "slices", "prior", "prior_mean", "prior_sigma", "seed")


@with_read_options
@with_recipe(VARIATIONAL, _RANKING)
def sensitivity(
    model: options.ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="FOLDER", help="A case, or a folder of cases.")],
    read_options: ReadOptions,
    recipe: VariationalRecipe,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Step 2: rank the layers by gradient sensitivity per parameter (equation 6).

    \b
    Examples:
      napari-pbnn sensitivity unet.safetensors cases
      napari-pbnn sensitivity unet.safetensors cases --norm l1 --over-prior
    """
    from napari_pbnn.io.discovery import find_cases
    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling.devices import choose_device
    from napari_pbnn.training.data import stored_cases
    from napari_pbnn.training.sensitivity import examples_for, measure_sensitivity

    loaded, chosen = load_model(model), choose_device(device)
    sources = find_cases(data, read_options)[: examples_for(loaded.card, recipe)]
    with (
        reporting() as report,
        stored_cases(sources, report, labelled=False, inputs=loaded.card.preprocessing) as cases,
    ):
        ranking = measure_sensitivity(loaded, cases, recipe, device=chosen, report=report)
    if as_json:
        print(json.dumps({"format_version": 1, "layers": list(map(asdict, ranking))}, indent=2))
        return
    width = max(len(row.layer) for row in ranking)
    print(f"{'rank':>4}  {'layer':<{width}}{'parameters':>13}{'sensitivity':>13}")
    for rank, row in enumerate(ranking, 1):
        print(f"{rank:>4}  {row.layer:<{width}}{row.parameters:>13,}{row.sensitivity:>13.3e}")


@with_read_options
@with_recipe(VARIATIONAL)
def bayesianize(
    model: options.ModelArgument,
    data: options.DataArgument,
    read_options: ReadOptions,
    recipe: VariationalRecipe,
    out: options.OutFile = Path("pbnn.safetensors"),
    device: options.Device = "auto",
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Step 3: make the most sensitive layer Bayesian (Flipout), and fit it by the ELBO.

    An imported model's other weights stay frozen unless you pass --joint. --steps 0 gives MOPED's
    start with no fitting, which needs no truth and is marked as unfitted.

    \b
    Examples:
      napari-pbnn bayesianize unet.safetensors cases --layer encoder_1a
      napari-pbnn bayesianize imported.safetensors cases --top 3 --minutes 5
      napari-pbnn bayesianize unet.safetensors cases --prior normal --prior-sigma 2
    """
    checkpoint = checkpoint_for(out, resume, overwrite)

    from napari_pbnn.io.discovery import find_cases
    from napari_pbnn.models.model import load_model
    from napari_pbnn.training import variational

    parent, sources = load_model(model), find_cases(data, read_options)
    chosen, leads = join_ranks(device)
    with reporting(quiet=not leads) as report:
        made = variational.bayesianize(
            parent, sources, recipe, checkpoint, resume=resume, device=chosen, report=report
        )
    if leads and made.card.posterior:
        made.save(out)
        print(f"Wrote {out}: {_describe(made.card.posterior)}")
        print("Its spread is not yet an error bar: `napari-pbnn calibrate` makes it one.")


def _describe(posterior: "Posterior") -> str:
    layers = ", ".join(f"{each.name} (rank {each.rank})" for each in posterior.layers)
    if not posterior.fitted:
        return f"MOPED's start in {layers}, not fitted: each sigma is {posterior.delta:g} |w|."
    (_, first), (_, last) = posterior.sigma_course[0], posterior.sigma_course[-1]
    kind = "posterior"
    if posterior.tempered:
        kind = f"tempered posterior (KL weight {posterior.kl_weight:g})"
    others = "kept as they were" if posterior.frozen else "fitted too"
    return (
        f"a {kind} in {layers}, after {posterior.steps} steps, with the other weights {others}. "
        f"Mean sigma went from {first:.3g} to {last:.3g}."
    )
