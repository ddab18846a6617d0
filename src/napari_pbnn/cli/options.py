"""Arguments and flags that several commands share. One flag has one meaning, and one help."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.runs.settings import MAX_SEED, METHODS

MODEL_HELP = "A model file, or a shipped model's name."
METHOD_HELP = f"auto (the model's own), {', '.join(METHODS)}."
PREDICTIONS_HELP = "Another program's masks, probabilities or folds, named after their cases."
ONLY_HELP = "Only the cases with this name or pattern."

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
DataArgument = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of labelled cases.")]
CaseArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="CASE", help="A case's folder or files, or a saved result."),
]
ScansArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="CASE", help="A case's folder or files, or a folder of cases."),
]

ModelOption = Annotated[str, typer.Option("--model", metavar="MODEL", help=MODEL_HELP)]
Samples = Annotated[int, typer.Option("--samples", metavar="N", help="Draws of the weights.")]
Seed = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, max=MAX_SEED, help="Fixes the random draws.")
]
Threshold = Annotated[
    float,
    typer.Option(
        "--threshold", metavar="X", help="Mean probability above which a voxel is tumour."
    ),
]
UncertaintyThreshold = Annotated[
    float, typer.Option(metavar="X", help="Deviation above which a voxel is undecided.")
]
TumourRegion = Annotated[
    str, typer.Option(metavar="NAME", help="whole, or another of the model's regions.")
]
Exact = Annotated[
    bool, typer.Option("--exact", help="Give every brain voxel all the samples, in float32.")
]
Method = Annotated[str, typer.Option("--method", metavar="NAME", help=METHOD_HELP)]
Device = Annotated[
    str, typer.Option("--device", metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")
]
Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster", metavar="ADDRESS", help="A Dask scheduler whose workers see the same files."
    ),
]
Predictions = Annotated[
    Path | None, typer.Option("--predictions", metavar="DIR", help=PREDICTIONS_HELP)
]
Reader = Annotated[
    str | None,
    typer.Option(
        "--reader", metavar="NAME", help="Whose verdicts, corrections and blinding apply."
    ),
]

OUT_DIR = typer.Option("--out", metavar="DIR", help="The folder to write into.")
OUT_FILE = typer.Option("--out", metavar="FILE", help="The file to write.")
OutDir = Annotated[Path, OUT_DIR]
OutFile = Annotated[Path, OUT_FILE]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier run wrote.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from where an earlier run stopped.")]
Pseudonyms = Annotated[
    bool, typer.Option("--pseudonyms", help="Keep case and file names out of what is written.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
