"""`napari-pbnn import`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.flag_groups import section_flag, with_flags
from napari_pbnn.cli.inputs import read_one, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.data.case import Case
    from napari_pbnn.models.model import Model

_flag = partial(section_flag, "For a checkpoint, or in place of what a bundle says")
_FLAGS = (
    _flag("network", "NAME", "UNet, SegResNet, DynUNet or BasicUNet, with arguments as in Python."),
    _flag("sequences", "LIST", "The network's input channels, such as t1ce,t1,t2,flair."),
    _flag(
        "normalisation",
        "NAME",
        "nonzero-z-score, z-score or min-max, each by sequence; none; or a MONAI transform.",
    ),
    _flag("per_slice", None, "A 2-D network's slices were normalised one by one."),
    _flag("activation", "sigmoid|softmax", "Whether the outputs are regions or classes."),
    _flag("tumour", "LIST", "The outputs, from 0, that make up the whole tumour with its oedema."),
    _flag("regions", "LIST", "Further regions and their outputs: core=1,3,enhancing=3; or none."),
    _flag("axes", "NAME", "Where the network's axes point, such as RAS; else LPS, as in BraTS."),
    _flag("window", "LIST", "The sliding window's roi_size, such as 96,96,96; or whole."),
    _flag("overlap", "X", "Of the windows; else 0.25.", float),
    _flag("blend", "constant|gaussian", "Of the windows; else constant."),
    _flag("weights", "FILE", "A checkpoint to use with a bundle's configs.", Path),
    _flag("key", "NAME", "Which weights, where a checkpoint holds several sets."),
)


def _command(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A MONAI bundle's folder, or a checkpoint.")
    ],
    given: dict[str, Any],
    read_options: ReadOptions,
    out: options.OutFile = Path("imported.safetensors"),
    check: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A labelled case, to catch wrong sequences or axes."),
    ] = None,
    trained_on: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The cases it learnt from, so that none is used to test it."
        ),
    ] = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Make a model file of your own MONAI network. Nothing in SOURCE is run.

    \b
    Examples:
      napari-pbnn import brats_mri_segmentation --out mine.safetensors --check BraTS2021_00000
      napari-pbnn import my_bundle --weights runs/last.ckpt --axes RAS --trained-on cases
      napari-pbnn import last.ckpt --network "SegResNet(in_channels=4, out_channels=3)"
          --sequences flair,t1,t1ce,t2 --normalisation nonzero-z-score --activation sigmoid
          --tumour 1 --window 128
    """
    if read_options.order and not (check or trained_on):
        raise PbnnError("--order is for reading scans. Give the network's order with --sequences.")
    check_file(out, overwrite)
    if out.resolve() in (source.resolve(), given.get("weights", source).resolve()):
        raise PbnnError(f"{out} is the checkpoint itself. Choose another --out.")
    case = read_one([check], read_options)[0] if check else None

    from napari_pbnn.io.discovery import find_cases
    from napari_pbnn.models.importing.wrapping import Given, describe, import_model

    every = replace(read_options, only=None)  # --only chooses the case to check on.
    names = [each.name for each in find_cases([trained_on], every)] if trained_on else []
    model, notes = import_model(source, Given(**given), names)
    lines = describe(model.card) | ({"Trained on": f"{len(names)} cases"} if names else {})
    print(source, *(f"{name:<14} {text}" for name, text in lines.items()), sep="\n  ", flush=True)
    for note in notes:
        say(f"Note: {note}")
    if case:
        _try_on(case, model, device)
    else:
        say("Unchecked: wrong sequences or axes give wrong outlines and no error. Use --check.")
    model.save(out)
    print(
        f"Wrote {out}. It is deterministic: it shows no uncertainty, which does not mean sure.",
        "Next, with labelled cases:",
        f"  napari-pbnn bayesianize {_quoted(out)} DATA --out pbnn.safetensors",
        "  napari-pbnn calibrate pbnn.safetensors DATA CALIBRATION --out calibrated.safetensors",
        "  napari-pbnn view CASE --model calibrated.safetensors",
        sep="\n",
    )


import_ = with_read_options(with_flags(_command, "given", _FLAGS, dict))
import_.__name__ = "import"


def _try_on(case: "Case", model: "Model", device: str) -> None:
    from napari_pbnn.sampling.trial import LOW_DICE, try_on

    trial = with_progress("Checking", try_on(case, model, device))
    print(f"Dice {trial.dice:.2f} on {case.name}.", flush=True)
    better = [f"--sequences {','.join(trial.sequences)}"] if trial.sequences else []
    better += [f"--axes {trial.axes}"] if trial.axes else []
    if better:
        say(
            f"Warning: round the tumour, {' '.join(better)} scores {trial.block_dice[1]:.2f} "
            f"against {trial.block_dice[0]:.2f}. One case can mislead: look at how the network "
            "was trained."
        )
    elif trial.dice < LOW_DICE:
        say(
            "Warning: that is low, and other sequences or axes do not mend it. Look at the "
            "normalisation, the tumour's outputs and the window, or check on another case."
        )
    else:
        print("No other order of the sequences, nor usual turn of the axes, does clearly better.")


def _quoted(file: Path) -> str:
    return f'"{file}"' if " " in str(file) else str(file)
