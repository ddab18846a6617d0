"""`napari-pbnn evaluate`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.one_case import refuse_sampling_flags
from napari_pbnn.cli.predict import Cluster, given, list_skipped
from napari_pbnn.cli.printing import progress, say
from napari_pbnn.errors import PbnnError
from napari_pbnn.results.notices import INTENDED_USE
from napari_pbnn.results.settings import METHODS, Settings

if TYPE_CHECKING:
    from napari_pbnn.cohort.groups import Split
    from napari_pbnn.cohort.plans import Plan


@with_read_options
def evaluate(
    context: typer.Context,
    cohort: Annotated[
        list[Path],
        typer.Argument(metavar="COHORT...", help="Labelled cases, or results saved by `predict`."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the report; a run resumes there.")],
    read_options: ReadOptions,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M",
            help="A model file or shipped model; repeat to compare. M:METHOD,METHOD gives it "
            "methods of its own.",
            show_default="default",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"{', '.join(METHODS)}; repeat to compare.", show_default="auto"
        ),
    ] = None,
    predictions: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="Another program's masks, probabilities or folds, named after their cases; repeat "
            "to compare. No model is run, unless --model or --method is given too.",
        ),
    ] = None,
    samples: options.Samples = 100,
    seed: options.Seed = 0,
    threshold: options.Threshold = 0.5,
    exact: options.Exact = False,
    device: options.Device = "auto",
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file with a row for each case.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Split by this column of --table, as well as by size."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Leave earlier runs' models out of the report.")
    ] = False,
    cluster: Cluster = None,
) -> None:
    """Score models on a labelled cohort, and write a page, a CSV file and JSON.

    Running it again into the same DIR samples only what is new, and adds it to the report.
    """
    from napari_pbnn.cohort.evaluating import evaluate_cohort
    from napari_pbnn.cohort.importing import Import
    from napari_pbnn.cohort.outputs import write_outputs
    from napari_pbnn.cohort.places import Places, options_record
    from napari_pbnn.cohort.store import PAGE_FILE
    from napari_pbnn.cohort.summary import summarise
    from napari_pbnn.results.importing import Predictions
    from napari_pbnn.results.members import find_members, with_absolute_paths
    from napari_pbnn.results.result import check_thresholds

    settings = Settings(samples=samples, seed=seed, exact=exact)
    check_thresholds(threshold, 0)
    members, not_found = find_members(cohort, read_options)
    splits = _splits(table, by or [], [member.name for member in members])
    plans: Sequence[Plan] = ()
    imports = [Import(Predictions(folder), threshold) for folder in predictions or ()]
    names = [member.source.name for member in members]
    for imported in imports:
        imported.predictions.share_among(names)
    unmatched = [
        f"{each.predictions.name}: {sentence}"
        for each in imports
        for sentence in each.predictions.unmatched(names)
    ]
    scans = [member.name for member in members if not member.saved]
    if imports and not (model or method):
        typed = given(context, samples=0, seed=0, exact=0)
        refuse_sampling_flags(typed, "Without --model, nothing is sampled")
    elif scans:
        plans = _plans(model, method, settings, threshold, device, scans, local=cluster is None)
    elif typed := given(context, model=0, method=0, samples=0, seed=0, exact=0):
        raise PbnnError(
            f"Saved results are scored as they are, so --{next(iter(typed))} cannot apply. Leave "
            "it out, or give the scans."
        )
    with progress() as show:
        evaluation = evaluate_cohort(
            members,
            plans,
            out,
            imports=imports,
            searched=Places(
                cohort=[str(path.expanduser().absolute()) for path in cohort],
                options=options_record(with_absolute_paths(read_options)),
            ),
            **given(context, threshold=threshold),
            overwrite=overwrite,
            cluster=cluster,
            progress=lambda *at: show("Evaluating", *at),
        )
    skipped = [*not_found, *evaluation.skipped]
    if not evaluation.cases:
        lines = (f"No case could be scored:{list_skipped(skipped)}", *unmatched)
        raise PbnnError("\n".join(lines))
    notes = [*unmatched, *evaluation.notes]
    summary = summarise(replace(evaluation, skipped=skipped, notes=notes), splits)
    write_outputs(summary, out)

    if evaluation.reused:
        say(f"Sets of scores kept from earlier runs: {evaluation.reused}.")
    for each in summary["models"]:
        print("\n  ".join(_lines(each)))
    print(f"Report: {out / PAGE_FILE}\n{INTENDED_USE}", flush=True)
    for warning in summary["warnings"]:
        say(f"Warning: {warning}")
    if skipped:
        say(f"Skipped, and in no figure:{list_skipped(skipped)}")


def _splits(table: Path | None, columns: list[str], cases: list[str]) -> list["Split"]:
    from napari_pbnn.cohort.groups import NOT_GIVEN, SIZE, split_by_column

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


def _plans(
    models: list[str] | None,
    methods: list[str] | None,
    settings: Settings,
    threshold: float,
    device: str,
    cases: list[str],
    *,
    local: bool,
) -> list["Plan"]:
    """Check the models, and say now what the user may want to stop the run for."""
    from napari_pbnn.cohort.plans import make_plans
    from napari_pbnn.cohort.summary import seen_warning
    from napari_pbnn.sampling.devices import choose_device

    if local:
        choose_device(device)
    plans, notes = make_plans(models or ["default"], methods or [], settings, threshold, device)
    for plan in plans:
        if seen := [case for case in cases if plan.seen(case) == "training"]:
            notes.append(seen_warning(plan.entry.model, "training", seen))
    for note in dict.fromkeys(notes):
        say(note)
    return plans


def _lines(model: dict[str, Any]) -> Iterator[str]:
    from napari_pbnn.cohort.catalogue import METRICS, PRINTED
    from napari_pbnn.cohort.report.tables import cell

    yield f"{model['label']} (n = {model['n']}; means with 95% intervals)"
    for name in PRINTED:
        if shown := cell(model["metrics"][name], METRICS[name].form, model["n"]):
            detail = f" ({shown.detail})" if shown.detail else ""
            yield f"{METRICS[name].label}: {shown.text}{detail}"
