"""`napari-pbnn evaluate`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_pbnn.atomic import claim
from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.printing import list_skipped, progress, say
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions, options_record
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.user_folders import without_paths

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
    from napari_pbnn.evaluation.evaluation import evaluate_cohort
    from napari_pbnn.evaluation.outputs import write_outputs
    from napari_pbnn.evaluation.saved_scores import PAGE_FILE, CaseLocations
    from napari_pbnn.evaluation.summary import summarise
    from napari_pbnn.runs.imported import Predictions
    from napari_pbnn.runs.inputs import find_members, with_absolute_paths
    from napari_pbnn.sampling.starting import check_device, sampler_for

    members, skipped = find_members(cohort, read_options)
    splits = _splits(table, by or [], [member.name for member in members])
    imports = [Predictions(folder) for folder in predictions or ()]
    unmatched = [
        f"{each.name}: {sentence}"
        for each in imports
        for sentence in each.match(members, cohort, read_options)
    ]
    runs = []
    if imports and not (model or method):
        refuse(flags.typed_sampling, "Without --model, nothing is sampled")
    elif scans := [member.name for member in members if not member.saved]:
        if cluster is None:
            check_device(flags.device)
        runs = _runs(model or ["default"], method or [], flags.run, scans)
    else:
        named = {name: each for name, each in (("model", model), ("method", method)) if each}
        refuse(named | flags.typed_sampling, "Saved results are scored as they are")
    if out.exists() and not out.is_dir():
        raise PbnnError(f"{out} is a file. Give --out a folder.")
    with claim(out / PAGE_FILE):
        with progress() as show:
            evaluation = evaluate_cohort(
                members,
                [(run, sampler_for(run, flags.device)) for run in runs],
                out,
                imports=imports,
                searched=CaseLocations(
                    cohort=[str(path.expanduser().absolute()) for path in cohort],
                    options=options_record(with_absolute_paths(read_options)),
                ),
                **flags.typed("threshold"),
                overwrite=overwrite,
                cluster=cluster,
                progress=partial(show, "Evaluating"),
            )
        skipped += evaluation.skipped
        if not evaluation.cases:
            lines = (f"No case could be scored:{list_skipped(skipped)}", *unmatched)
            raise PbnnError("\n".join(lines))
        stored = [replace(each, reason=without_paths(each.reason)) for each in skipped]
        notes = [without_paths(note) for note in (*unmatched, *evaluation.notes)]
        summary = summarise(replace(evaluation, skipped=stored, notes=notes), splits)
        write_outputs(summary, out)

    if evaluation.reused:
        say(f"Sets of scores kept from earlier runs: {evaluation.reused}.")
    for each in summary["models"]:
        print("\n  ".join(_lines(each)))
    print(f"Report: {out / PAGE_FILE}\n{INTENDED_USE}", flush=True)
    for warning in summary["warnings"]:
        say(f"Warning: {warning}")
    if skipped:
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
