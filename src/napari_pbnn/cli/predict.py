"""`napari-pbnn predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import typed
from napari_pbnn.cli.inputs import case_paths, with_read_options
from napari_pbnn.cli.outcomes import list_skipped, summary_lines
from napari_pbnn.cli.printing import progress, say
from napari_pbnn.cli.run_flags import RunFlags, with_run_flags
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.runs.settings import DEFAULT_UNCERTAINTY_THRESHOLD

if TYPE_CHECKING:
    from napari_pbnn.runs.inputs import Member, Skipped


@with_read_options
@with_run_flags()
def predict(
    context: typer.Context,
    run: RunFlags,
    read_options: ReadOptions,
    cases: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="CASE", help="Cases, their files, folders of cases, or saved results."
        ),
    ] = None,
    out: Annotated[Path | None, options.OUT_DIR] = None,
    cache: Annotated[
        bool, typer.Option("--cache", help="In place of --out: make the cases ready for `review`.")
    ] = False,
    overwrite: options.Overwrite = False,
    resume: options.Resume = False,
    pseudonyms: options.Pseudonyms = False,
    cluster: options.Cluster = None,
    uncertainty_threshold: Annotated[
        float, typer.Option(metavar="X", help="Deviation above which a voxel is undecided.")
    ] = DEFAULT_UNCERTAINTY_THRESHOLD,
) -> None:
    """Sample cases, and write each one's maps and summary into a folder of its own.

    A saved result keeps its own model, seed, method and thresholds, except those given here, and
    gets only the samples that it lacks of --samples.

    \b
    Examples:
      napari-pbnn predict scans --out results
      napari-pbnn predict results --out results --samples 300 --overwrite
      napari-pbnn predict scans --cache
    """
    from napari_pbnn.runs.inputs import Skipped, find_members

    if (out is not None) == cache:
        raise PbnnError("Give either --out DIR, or --cache to make the cases ready for a review.")
    members, skipped = find_members(case_paths(cases, read_options), read_options)
    total = len(members) + len(skipped)
    if out is None:
        if overwrite or resume or pseudonyms:
            raise PbnnError(
                "--overwrite, --resume and --pseudonyms go with --out. --cache keeps what is ready."
            )
        skipped += _fill_cache(members, run, uncertainty_threshold, cluster)
        _end(skipped, total)
        return

    from napari_pbnn.evaluation.batch_prediction import (  # Slow: it brings torch.
        Request,
        predict_cohort,
    )

    request = Request(
        out=out,
        settings=run.typed_settings,
        device=run.device,
        overwrite=overwrite,
        resume=resume,
        pseudonyms=pseudonyms,
        **run.typed("model", "threshold"),
        **typed(context, uncertainty_threshold=uncertainty_threshold),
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
    members: Sequence["Member"], flags: RunFlags, uncertainty_threshold: float, cluster: str | None
) -> list["Skipped"]:
    """No figure is printed, since the review to come may be blinded."""
    from napari_pbnn.evaluation.caching import fill_cache
    from napari_pbnn.review.cache import Cache
    from napari_pbnn.review.run import Run
    from napari_pbnn.runs.inputs import Skipped

    run = Run(
        model=flags.model,
        settings=flags.settings,
        threshold=flags.threshold,
        uncertainty_threshold=uncertainty_threshold,
    )
    skipped = []
    with progress() as show:
        for outcome in fill_cache(
            members, run, flags.device, cluster=cluster, progress=lambda *at: show("Sampling", *at)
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
