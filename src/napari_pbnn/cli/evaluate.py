"""`napari-pbnn evaluate`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.printing import list_skipped, progress, say
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.notices import INTENDED_USE

if TYPE_CHECKING:
    from napari_pbnn.evaluation.groups import Split
    from napari_pbnn.runs.run import Run

_REPEAT = " Repeat it to compare."


@with_read_options
@with_run_flags("model", "method")
def evaluate(
    cohort: Annotated[
        list[Path],
        typer.Argument(metavar="DATA", help="Labelled cases, or their results from `predict`."),
    ],
    out: options.OutDir,
    flags: RunFlags,
    read_options: ReadOptions,
    model: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help=options.MODEL_HELP + _REPEAT)
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=options.METHOD_HELP + _REPEAT)
    ] = None,
    predictions: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help=options.PREDICTIONS_HELP + _REPEAT)
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file with a row for each case.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by this column of --table, as well as by size."),
    ] = None,
    plots: Annotated[
        Literal["svg", "pdf"],
        typer.Option(metavar="svg|pdf", help="The format of the plots, each beside its CSV."),
    ] = "svg",
    overwrite: options.Overwrite = False,
    cluster: options.Cluster = None,
) -> None:
    """Score models on a labelled cohort, and write a page, a CSV file and JSON.

    Running it again into the same DIR scores only what is new, and adds it to the report;
    --overwrite leaves the earlier runs out. MODEL:METHOD,METHOD gives a model methods of its own.
    With --predictions, no model is run unless --model or --method is given too.

    \b
    Examples:
      napari-pbnn evaluate cases --out report
      napari-pbnn evaluate cases --out report --model default --predictions nnunet
      napari-pbnn evaluate results --out by-site --table sites.csv --by site
    """
    from napari_pbnn.evaluation.cohort import Cohort
    from napari_pbnn.evaluation.saved_scores import PAGE_FILE
    from napari_pbnn.sampling.starting import check_device

    found = Cohort.find(cohort, read_options, predictions or ())
    splits = _splits(table, by or [], [member.name for member in found.members])
    runs = []
    if predictions and not (model or method):
        refuse(flags.typed_sampling, "Without --model, nothing is sampled")
    elif found.scans:
        if cluster is None:
            check_device(flags.device)
        runs = _runs(model or ["default"], method or [], flags.run, found.scans)
    else:
        named = {name: each for name, each in (("model", model), ("method", method)) if each}
        refuse(named | flags.typed_sampling, "Saved results are scored as they are")
    with progress() as show:
        evaluation, summary = found.evaluate(
            runs,
            out,
            device=flags.device,
            splits=splits,
            plots=plots,
            progress=partial(show, "Evaluating"),
            **flags.typed("threshold"),
            overwrite=overwrite,
            cluster=cluster,
        )

    if evaluation.reused:
        say(f"Sets of scores kept from earlier runs: {evaluation.reused}.")
    for each in summary["models"]:
        print("\n  ".join(_lines(each)))
    if difference := summary["answer"].get("Difference"):
        print(f"With these lettered from A: {difference}")
    print(f"Report: {out / PAGE_FILE}")
    print(f'The pictures behind these figures: napari-pbnn gallery "{out}" --out gallery')
    if difference:
        print(f'Two models, case by case: napari-pbnn paired "{out}" --out paired')
    print(INTENDED_USE, flush=True)
    for warning in summary["warnings"]:
        say(f"Warning: {warning}")
    if skipped := evaluation.skipped:
        raise PbnnError(f"The report leaves these cases out:{list_skipped(skipped)}")
    if evaluation.notes:
        raise PbnnError("The report leaves out the predictions that could not be used; see above.")


def _splits(table: Path | None, columns: list[str], cases: list[str]) -> list["Split"]:
    from napari_pbnn.evaluation.groups import NOT_GIVEN, SIZE, split_by_column

    if table is None:
        if unknown := [column for column in columns if column != SIZE]:
            raise PbnnError(f"--by {unknown[0]} needs --table FILE, a CSV file with that column.")
        return []
    if not columns:
        raise PbnnError("--table needs --by COLUMN, to say which column to split by.")
    splits = [split_by_column(table, column, cases) for column in dict.fromkeys(columns)]
    for split in splits:
        if absent := split.groups.get(NOT_GIVEN):
            say(f"{table} gives no {split.by} for {len(absent)} of the cases, such as {absent[0]}.")
    return splits


def _runs(models: list[str], methods: list[str], common: "Run", cases: list[str]) -> list["Run"]:
    """Check the models, and say now what the user may want to stop the command for."""
    from napari_pbnn.evaluation.entries import plan_runs, seen_in
    from napari_pbnn.evaluation.summary import seen_warning

    runs, notes = plan_runs(models, methods, common)
    for run in runs:
        if seen := [case for case in cases if seen_in(run, case) == "training"]:
            notes.append(seen_warning(run.model_name, "training", seen))
    for note in dict.fromkeys(notes):
        say(note)
    return runs


def _lines(model: dict[str, Any]) -> Iterator[str]:
    from napari_pbnn.evaluation.catalogue import PRINTED, by_region
    from napari_pbnn.evaluation.report.tables import cell

    yield f"{model['label']} (n = {model['n']}; means with 95% intervals)"
    metrics = by_region(PRINTED[:1], model["regions"]) | by_region(PRINTED[1:], ["whole"])
    for name, metric in metrics.items():
        if shown := cell(model["metrics"][name], metric.form, model["n"]):
            detail = f" ({shown.detail})" if shown.detail else ""
            yield f"{metric.label}: {shown.text}{detail}"
