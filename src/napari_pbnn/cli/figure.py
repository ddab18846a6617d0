"""`napari-pbnn figure`."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.inputs import case_paths, matched_predictions, read_one, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.cli.run_flags import RunFlags, refuse, with_run_flags
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.io.options import ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.runs.result import Result
    from napari_pbnn.sampling.sampler import Sampler


@with_read_options
@with_run_flags()
def figure(
    out: options.OutFile,
    run: RunFlags,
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
    region: Annotated[
        str, typer.Option(metavar="NAME", help="whole, or another of the model's regions.")
    ] = WHOLE,
    per_image: Annotated[
        bool,
        typer.Option("--per-image", help="Scale the uncertainty to this slice, as the paper does."),
    ] = False,
    predictions: options.Predictions = None,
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

    check_figure(out, plane)
    check_file(out, overwrite)
    paths = case_paths(case, read_options)
    read, result = read_one(paths, read_options)
    if index is not None:
        check_slice(read, plane, index)
    if predictions or result:
        refuse(run.typed_sampling, "Predictions and saved results are drawn as they are")
    if predictions:
        result = matched_predictions(predictions, paths, read_options)[0].result(read)
    elif result is None:
        from napari_pbnn.models.model import load_model
        from napari_pbnn.sampling.sampler import Sampler

        sampler = Sampler(read, load_model(run.model), run.settings, device=run.device)
        result = with_progress("Sampling", _sample(sampler, index if plane == "axial" else None))
    result = result.for_region(region).at(**run.typed("threshold"))
    drawn = save_figure(result, out, plane, index, per_image=per_image)
    print(f"{read.name}, {plane} slice {drawn} -> {out}", flush=True)
    for warning in result.warnings:
        say(f"Warning: {warning.message}")


def _sample(sampler: "Sampler", only: int | None) -> Generator[float, None, "Result"]:
    result = sampler.result
    for step in sampler.run(lambda: only):
        if only is not None and not result.push_forward.missing(only, result.settings.samples):
            break
        yield step.done
    return result
