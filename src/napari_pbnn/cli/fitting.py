"""What the commands that make models share: their flags, checkpoint and progress."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.flag_groups import Command, flag, with_flags
from napari_pbnn.cli.printing import progress
from napari_pbnn.errors import PbnnError
from napari_pbnn.progress import Progress, Report, silent
from napari_pbnn.training import recipes

if TYPE_CHECKING:
    import torch


def _whole(text: str, least: int, most: int | None = None) -> Any:
    return Annotated[int | None, typer.Option(min=least, max=most, metavar="N", help=text)]


def _real(text: str, least: float | None = 0, most: float | None = None) -> Any:
    return Annotated[float | None, typer.Option(min=least, max=most, metavar="X", help=text)]


def _choice(choices: Any, text: str) -> Any:
    return Annotated[choices, typer.Option(metavar="NAME", help=text)]


_PRESET_HELP = (
    "default; paper, for the paper's whole recipe; or, in train, regions: a 3-D network that "
    "gives the whole tumour, its core and its enhancing part."
)
_HOLD_OUT_HELP = "A case to keep out of all fitting. Repeat it for several."
_LAYER_HELP = "A layer to make Bayesian, or all. Repeat it for several."
_FROZEN_HELP = "Keep the other weights as they are (equation 7); --joint fits them (equation 8)."
_OVER_PRIOR_HELP = (
    "Average the gradient over the prior, rather than take it at the trained weights."
)

# By the field of the recipe that each sets.
_FLAGS = {
    "preset": _choice(recipes.Preset, _PRESET_HELP),
    "width": _whole("Channels at the top level.", 1, 256),
    "growth": _real("Their factor per level.", 1, 2),
    "dropout": _real("Spatial dropout's rate.", 0, 0.9),
    "neighbours": _whole("Also give the slices this many mm above and below.", 0, 20),
    "layers": Annotated[
        list[str] | None, typer.Option("--layer", metavar="NAME", help=_LAYER_HELP)
    ],
    "top": _whole("Without --layer, take this many of the most sensitive.", 1),
    "norm": _choice(recipes.Norm, "The gradient's norm: l2 or l1."),
    "over_prior": Annotated[bool, typer.Option("--over-prior", help=_OVER_PRIOR_HELP)],
    "slices": _whole("Slices to average the sensitivity over: 64, or 16 patches in 3-D.", 1),
    "prior": _choice(recipes.PriorName, "moped, about the trained weights; or normal."),
    "prior_mean": _real("The normal prior's mean.", None),
    "prior_sigma": _real("The prior's standard deviation: 1 for moped, 10 for normal."),
    "start": _choice(Literal["trained", "random"], "Start the means as trained, or at random."),
    "delta": _real("Each weight's sigma starts at this share of its size."),
    "kl_weight": _real("Count this many voxels as one observation; 1 is untempered."),
    "frozen": Annotated[bool | None, typer.Option("--frozen/--joint", help=_FROZEN_HELP)],
    "steps": _whole("Optimiser steps.", 0),
    "epochs": _real("Passes over the slices, in the place of --steps."),
    "minutes": _real("Finish within this much fitting time, in fewer steps if need be.", 0.001),
    "batch": _whole("Examples a step, over all processes.", 1),
    "crop": _whole("An example's side; for our own U-Net a multiple of 16.", 16, 512),
    "learning_rate": _real("The rate; by default its peak, from which it falls to zero."),
    "drop_sequence": _real("Share of crops that lack one sequence.", 0, 1),
    "vary_lesion": _real("Share of crops whose tumour is given another look.", 0, 1),
    "fade_margin": _real("Share of crops whose tumour's margin is faded.", 0, 1),
    "move_lesion": _real("Share of 3-D crops that get another case's tumour, shrunk.", 0, 1),
    "plaques": _real(
        "Share of 3-D crops that get bright spots, and of those that get large ventricles.", 0, 1
    ),
    "hold_out_cases": Annotated[
        list[str] | None, typer.Option("--hold-out-case", metavar="NAME", help=_HOLD_OUT_HELP)
    ],
    "hold_out": _whole("Cases to keep out of all fitting, for calibrate.", 0),
    "float32": Annotated[bool, typer.Option("--float32", help="No mixed precision on a GPU.")],
    "seed": options.Seed,
}


def with_recipe(
    presets: Mapping[str, Any], only: tuple[str, ...] | None = None
) -> Callable[[Command], Command]:
    """Give a command a flag for each of a recipe's fields, or `only` some, and pass ``recipe``."""
    defaults = vars(presets["default"])
    flags: list[inspect.Parameter] = [
        flag(name, annotation, None if defaults[name] == () else defaults[name])
        for name, annotation in _FLAGS.items()
        if name in (only or defaults)
    ]
    return lambda command: with_flags(command, "recipe", flags, partial(_recipe, presets))


def _recipe(presets: Mapping[str, Any], **typed: Any) -> Any:
    flags: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in typed.items()
    }
    return recipes.adjusted(presets, **flags)


@contextmanager
def reporting(*, quiet: bool = False) -> Iterator[Report]:
    def detail(at: Progress) -> str:
        figures = at.figures.items()
        return "  ".join(f"{k} {v:{'.0f' if k == 'step' else '.4g'}}" for k, v in figures)

    if quiet:
        yield silent
        return
    with progress() as show:
        yield lambda at: show(at.stage, at.done, detail(at))


def checkpoint_for(out: Path, resume: bool, overwrite: bool) -> Path:
    """Check that the model file and its checkpoint may be written, and name the latter."""
    check_file(out, overwrite or resume)
    checkpoint = recipes.checkpoint_of(out)
    if resume and not overwrite and out.exists():
        from napari_pbnn.models.card import read_card

        if read_card(out).calibration:
            raise PbnnError(f"{out} has been calibrated since. Pass --overwrite to replace it.")
    if checkpoint.exists() and not (resume or overwrite):
        raise PbnnError(f"{checkpoint} holds an earlier run. Pass --resume, or --overwrite it.")
    return checkpoint


def join_ranks(device: str) -> tuple["torch.device", bool]:
    """This process's device; and whether it is the one to write and print, under torchrun."""
    from napari_pbnn.bayes.ranks import Ranks
    from napari_pbnn.sampling.devices import choose_device

    ranks = Ranks.join()
    return ranks.device(choose_device(device)), ranks.leads
