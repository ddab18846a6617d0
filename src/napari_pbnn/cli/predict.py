"""`napari-pbnn predict`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.flag_groups import RunFlags, with_run_flags
from napari_pbnn.cli.inputs import case_paths, with_read_options
from napari_pbnn.cli.printing import list_skipped, progress, say, summary_lines
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.notices import INTENDED_USE


@with_read_options
@with_run_flags(also="uncertainty_threshold")
def predict(
    flags: RunFlags,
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
    from napari_pbnn.evaluation.batch_prediction import (
        Destination,
        Predicted,
        fill_cache,
        predict_cohort,
    )
    from napari_pbnn.runs.inputs import Skipped, find_members
    from napari_pbnn.sampling.starting import check_device
    from napari_pbnn.user_folders import cache_folder

    if (out is not None) == cache:
        raise PbnnError("Give either --out DIR, or --cache to make the cases ready for a review.")
    if cache and (overwrite or resume or pseudonyms):
        raise PbnnError(
            "--overwrite, --resume and --pseudonyms go with --out. --cache keeps what is ready."
        )
    members, skipped = find_members(case_paths(cases, read_options), read_options)
    total = len(members) + len(skipped)
    if cluster is None:
        check_device(flags.device)
    work: Callable[..., Iterator[str | Predicted | Skipped]]
    if out is None:
        work = partial(fill_cache, members, flags.run)
    else:
        destination = Destination(out, overwrite, resume, pseudonyms)
        work = partial(predict_cohort, members, flags.asked, destination)
    with progress() as show:
        for each in work(device=flags.device, cluster=cluster, progress=partial(show, "Sampling")):
            if isinstance(each, Skipped):
                skipped.append(each)
                if total > 1:
                    say(f"{each.case}: skipped. The cause follows at the end.")
            elif isinstance(each, str):  # No figure is printed, since the review may be blinded.
                print(f"{each}: ready for review", flush=True)
            else:
                head = filter(None, (f"{each.case} -> {each.folder}", each.note))
                print("\n  ".join([*head, *summary_lines(each.summary)]), flush=True)
    if cache:
        print(f"The cache is {cache_folder()}. It holds the images, and may be deleted.")
    elif len(skipped) < total:
        print(INTENDED_USE, flush=True)
    if causes := list_skipped(skipped):
        raise PbnnError(
            causes.strip() if total == 1 else f"{len(skipped)} of {total} gave no result:{causes}"
        )
