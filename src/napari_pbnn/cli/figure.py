"""`napari-pbnn figure`."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags
from napari_pbnn.cli.inputs import case_paths, matched_predictions, read_one, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.io.options import ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.data.case import Case
    from napari_pbnn.runs.result import Result


@with_read_options
@with_run_flags(also="predictions")
def figure(
    out: options.OutFile,
    flags: RunFlags,
    read_options: ReadOptions,
    case: options.CaseArgument = None,
    index: Annotated[
        int | None,
        typer.Option(
            "--slice",
            metavar="N",
            help="The slice, as the viewer numbers them.",
            show_default="the one with most tumour",
        ),
    ] = None,
    plane: Annotated[
        str, typer.Option(metavar="NAME", help="axial, coronal or sagittal.")
    ] = "axial",
    tumour_region: options.TumourRegion = "whole",
    per_image: Annotated[
        bool,
        typer.Option("--per-image", help="Scale the uncertainty to this slice, as the paper does."),
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the four sequences above truth, prediction, uncertainty and discrepancy.

    This is Figure 10 of the pBNN paper, as .png, .svg or .pdf. Of scans, an axial --slice is
    sampled alone. Saved results and --predictions are drawn as they are.

    \b
    Examples:
      napari-pbnn figure scans/case_1 --slice 80 --out slice.png
      napari-pbnn figure results/case_1 --plane coronal --out figure.pdf
    """
    from napari_pbnn.plotting.figure import check_figure, check_slice, save_figure
    from napari_pbnn.runs.folder import NO_IMAGES

    check_figure(out, plane)
    check_file(out, overwrite)
    paths = case_paths(case, read_options)
    read, result = read_one(paths, read_options)
    if index is not None:
        check_slice(read, plane, index)
    if result:
        refuse(flags.typed_sampling, "Saved results are drawn as they are")
    if predictions := flags.run.predictions:
        result = matched_predictions(predictions, paths, read_options)[0].result(read)
    elif result is None:
        only = index if plane == "axial" else None
        result = with_progress("Sampling", _sample(read, flags, only))
    result = result.for_region(tumour_region).at(**flags.typed("threshold"))
    drawn = save_figure(result, out, plane, index, per_image=per_image)
    print(f"{read.name}, {plane} slice {drawn} -> {out}", flush=True)
    if not read.has_images:
        say(f"Warning: {NO_IMAGES}")
    for warning in result.warnings:
        say(f"Warning: {warning.message}")


def _sample(case: "Case", flags: RunFlags, only: int | None) -> Generator[float, None, "Result"]:
    """Take the result from the store or sample it, stopping early if one slice is enough."""
    from napari_pbnn.runs import store
    from napari_pbnn.runs.settings import DEFAULT_THRESHOLD
    from napari_pbnn.sampling.starting import sampler_for

    run = flags.run.changed(threshold=DEFAULT_THRESHOLD)  # --threshold is the drawn region's.
    if only is None or (
        (stored := store.best_result(case, run)) and store.is_complete(stored, run)
    ):
        return (yield from store.sample(case, run, sampler_for(run, flags.device)))
    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling.sampler import Sampler

    sampler = Sampler(case, load_model(run.model), run.settings, device=flags.device)
    for step in sampler.run(lambda: only):
        if not sampler.result.push_forward.missing(only, sampler.result.settings.samples):
            break
        yield step.done
    return sampler.result
