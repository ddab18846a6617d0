"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.results.settings import METHODS

_MODEL_HELP = "A model file, or a shipped model's name."

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled cases.")]

ModelOption = Annotated[str, typer.Option("--model", metavar="M", help=_MODEL_HELP)]
Samples = Annotated[int, typer.Option("--samples", metavar="N", help="Weight draws.")]
Seed = Annotated[
    int, typer.Option("--seed", metavar="S", min=0, max=2**32 - 1, help="Fixes the random draws.")
]
Threshold = Annotated[
    float, typer.Option("--threshold", metavar="T", help="Mean probability above which is tumour.")
]
Exact = Annotated[
    bool, typer.Option("--exact", help="Give every brain voxel all the samples, in float32.")
]
Method = Annotated[
    str, typer.Option("--method", metavar="NAME", help=f"auto, or {', '.join(METHODS)}.")
]
Device = Annotated[
    str, typer.Option("--device", metavar="D", help="auto, cpu, cuda, cuda:1 or mps.")
]
Predictions = Annotated[
    Path | None,
    typer.Option(
        "--predictions",
        metavar="DIR",
        help="Another program's masks, probabilities or folds, named after their cases. No model "
        "is run.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier run wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
