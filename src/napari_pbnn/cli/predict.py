"""`napari-pbnn predict`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.printing import progress, say
from napari_pbnn.errors import PbnnError
from napari_pbnn.results.notices import INTENDED_USE
from napari_pbnn.results.settings import Settings

if TYPE_CHECKING:
    from napari_pbnn.results.members import Member, Skipped

Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the same files."),
]


@with_read_options
def predict(
    context: typer.Context,
    cases: Annotated[
        list[Path],
        typer.Argument(metavar="CASE...", help="Cases, their files, cohorts, or saved results."),
    ],
    read_options: ReadOptions,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Each case gets a folder in it.")
    ] = None,
    cache: Annotated[
        bool, typer.Option("--cache", help="In place of --out: make the cases ready for `review`.")
    ] = False,
    model: options.ModelOption = "default",
    samples: options.Samples = 100,
    seed: options.Seed = 0,
    threshold: options.Threshold = 0.5,
    uncertainty_threshold: Annotated[
        float, typer.Option(metavar="U", help="Deviation above which a voxel is undecided.")
    ] = 0.15,
    device: options.Device = "auto",
    exact: options.Exact = False,
    method: options.Method = "auto",
    overwrite: options.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the results in DIR that are already as asked.")
    ] = False,
    pseudonyms: Annotated[
        bool, typer.Option("--pseudonyms", help="Write no case or file name in DIR.")
    ] = False,
    cluster: Cluster = None,
) -> None:
    """Sample cases, and write each one's maps and summary.

    A saved result keeps its own model, seed, method and thresholds, except those given here, and
    gets only the samples that it lacks of --samples.
    """
    from napari_pbnn.results.members import Skipped, find_members

    if (out is not None) == cache:
        raise PbnnError("Give either --out DIR, or --cache to make the cases ready for a review.")
    members, skipped = find_members(cases, read_options)
    total = len(members) + len(skipped)
    if out is None:
        if overwrite or resume or pseudonyms:
            raise PbnnError(
                "--overwrite, --resume and --pseudonyms go with --out. --cache keeps what is ready."
            )
        settings = Settings(samples=samples, seed=seed, exact=exact, method=method)
        thresholds = {"threshold": threshold, "uncertainty_threshold": uncertainty_threshold}
        skipped += _fill_cache(
            members, dict(model=model, settings=settings, **thresholds), device, cluster
        )
        _end(skipped, total)
        return

    from napari_pbnn.cohort.predicting import Request, predict_cohort  # Slow: it brings torch.

    request = Request(
        out=out,
        settings=given(context, samples=samples, seed=seed, exact=exact, method=method),
        device=device,
        overwrite=overwrite,
        resume=resume,
        pseudonyms=pseudonyms,
        **given(
            context, model=model, threshold=threshold, uncertainty_threshold=uncertainty_threshold
        ),
    )
    with progress() as show:
        for outcome in predict_cohort(
            members, request, cluster=cluster, progress=lambda *at: show("Sampling", *at)
        ):
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
                if total > 1:
                    say(f"{outcome.case}: skipped. The cause follows at the end.")
            else:
                head = filter(None, (f"{outcome.case} -> {outcome.folder}", outcome.note))
                print("\n  ".join([*head, *summary_lines(outcome.summary)]), flush=True)
    if len(skipped) < total:
        print(INTENDED_USE, flush=True)
    _end(skipped, total)


def _fill_cache(
    members: Sequence["Member"], run: dict[str, Any], device: str, cluster: str | None
) -> list["Skipped"]:
    """No figure is printed, since the review to come may be blinded."""
    from napari_pbnn.cohort.caching import fill_cache
    from napari_pbnn.results.members import Skipped
    from napari_pbnn.review.cache import Cache
    from napari_pbnn.review.run import Run

    skipped = []
    with progress() as show:
        for outcome in fill_cache(
            members, Run(**run), device, cluster=cluster, progress=lambda *at: show("Sampling", *at)
        ):
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
            else:
                print(f"{outcome}: ready for review", flush=True)
    print(f"The cache is {Cache().folder}. It holds the images, and may be deleted.", flush=True)
    return skipped


def _end(skipped: Sequence["Skipped"], total: int) -> None:
    if skipped:
        causes = list_skipped(skipped)
        raise PbnnError(
            causes.strip() if total == 1 else f"{len(skipped)} of {total} gave no result:{causes}"
        )


def given(context: typer.Context, **flags: Any) -> dict[str, Any]:
    """Those of the flags that the user typed."""
    sources = {name: context.get_parameter_source(name) for name in flags}
    return {name: flags[name] for name, by in sources.items() if by and by.name != "DEFAULT"}


def list_skipped(skipped: Sequence["Skipped"]) -> str:
    return "".join(f"\n  {each.case}: {each.reason}" for each in skipped)


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    """A `Result.summary` for the terminal."""
    undecided = summary["undecided_ml"]
    yield (
        f"Volume: {summary['volume_ml']:.1f} mL ({summary['volume_of']}); "
        f"undecided: {'not known' if undecided is None else f'{undecided:.1f} mL'}"
    )
    if interval := summary["volume_interval_ml"]:
        yield f"90% volume interval: {interval[0]:.1f} to {interval[1]:.1f} mL"
    if summary["expected_dice"] is not None:
        yield f"Expected Dice: {summary['expected_dice']:.2f}"
    reasons = summary["review_reasons"]
    if withheld := summary["withheld"]:
        yield f"Withheld: {withheld}"
        reasons = [reason for reason in reasons if reason != withheld]
    verdict = "Needs review." if summary["needs_review"] else "Not flagged for review."
    yield " ".join(["Verdict:", verdict, *reasons])
    if metrics := summary.get("metrics"):
        yield (
            f"Against the truth: Dice {metrics['dice']:.3f}, missed {metrics['missed_ml']:.1f} mL, "
            f"over-called {metrics['overcalled_ml']:.1f} mL"
        )
    if summary["sampling"]["more_samples_would_help"]:
        yield summary["sampling"]["advice"]
    for warning in summary["warnings"]:
        yield f"Warning: {warning}"
