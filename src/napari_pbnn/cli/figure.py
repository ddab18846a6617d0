"""`napari-pbnn figure`."""

from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags
from napari_pbnn.cli.inputs import case_paths, matched_predictions, read_one, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions

if TYPE_CHECKING:
    from napari_pbnn.data.case import Case
    from napari_pbnn.runs.result import Result
    from napari_pbnn.runs.run import Run


_LAYOUT = "The figure"


def _option(name: str, metavar: str | None, text: str, default: str | bool = False) -> object:
    return typer.Option(
        *name.split(), metavar=metavar, help=text, show_default=default, rich_help_panel=_LAYOUT
    )


_Names = list[str] | None


@with_read_options
@with_run_flags(also="predictions")
def figure(
    out: Annotated[
        list[Path],
        typer.Option(metavar="FILE", help="The file to write."),
    ],
    flags: RunFlags,
    read_options: ReadOptions,
    case: options.CaseArgument = None,
    versus: Annotated[
        str | None,
        _option(
            "--versus",
            "MODEL|DIR",
            "Draw a second model, B: a model, MODEL:METHOD, saved results, or predictions.",
        ),
    ] = None,
    slices: Annotated[
        _Names, _option("--slice", "LIST", "As the viewer numbers them.", "most tumour")
    ] = None,
    planes: Annotated[
        _Names, _option("--plane", "LIST", "axial, coronal or sagittal.", "axial")
    ] = ["axial"],  # noqa: B006 (typer copies it)
    panels: Annotated[
        _Names,
        _option(
            "--panels",
            "LIST",
            "Of t1, t1ce, t2, flair, truth, prediction, uncertainty, discrepancy, probability, "
            "outlines, errors and paired.",
            "the first eight",
        ),
    ] = None,
    regions: Annotated[
        _Names, _option("--tumour-regions", "LIST", "whole, core, enhancing, or all.", "whole")
    ] = None,
    colours: Annotated[
        _Names,
        _option("--colour --color", "LIST", "Such as truth=white,core=#d55e00,uncertainty=magma."),
    ] = None,
    under: Annotated[
        str | None, _option("--under", "NAME", "The sequence under outlines and errors.")
    ] = None,
    zoom: Annotated[bool, _option("--zoom", None, "Show the tumour, not the whole brain.")] = False,
    per_image: Annotated[
        bool, _option("--per-image", None, "Scale the uncertainty to each slice.")
    ] = False,
    columns: Annotated[int | None, _option("--columns", "N", "The most panels in a row.")] = None,
    width: Annotated[float | None, _option("--width-mm", "X", "The page's width.", "180")] = None,
    height: Annotated[float | None, _option("--height-mm", "X", "Its height.", "to fit")] = None,
    font_size: Annotated[float | None, _option("--font-size", "X", "In points.", "7")] = None,
    dpi: Annotated[int | None, _option("--dpi", "N", "Of the scans, and of a PNG.", "300")] = None,
    no_caption: Annotated[
        bool, _option("--no-caption", None, "Leave out the case's name and the notice.")
    ] = False,
    plot: Annotated[
        str | None,
        _option(
            "--plot",
            "NAME",
            "Draw a plot and no slices: threshold, uncertainty, reliability, referral or "
            "convergence.",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw slices or a plot of one case, for a paper.

    By default this is Figure 10 of the pBNN paper. Give --out once for each file: .pdf and .svg
    keep their text as text, .png is a picture, and .csv has the numbers. A LIST has commas. Several
    slices of one plane, or one of each plane, make a row each. Saved results and --predictions are
    drawn as they are, and --threshold is that of the first region.

    \b
    Examples:
      napari-pbnn figure scans/case_1 --slice 80 --out slice.png
      napari-pbnn figure results/case_1 --plane axial,coronal --tumour-regions all --out a.pdf
      napari-pbnn figure results/case_1 --versus nnunet --panels outlines,paired --out b.svg
      napari-pbnn figure results/case_1 --plot reliability --out c.pdf --out c.csv
    """
    from napari_pbnn.plotting.export import check_format
    from napari_pbnn.plotting.figure import check_slices, save_figure
    from napari_pbnn.plotting.figure_options import FigureOptions
    from napari_pbnn.runs.comparison import second_in
    from napari_pbnn.runs.folder import NO_IMAGES

    of_slices = {
        "slices": [_number(each) for each in _items(slices)],
        "planes": _items(planes),
        "panels": _items(panels),
        "colours": {
            k.strip(): v.strip() for k, _, v in (c.partition("=") for c in _items(colours))
        },
        **{"under": under, "zoom": zoom, "per_image": per_image},
    }
    sizes = {"width_mm": width, "height_mm": height, "font_size": font_size, "dpi": dpi}
    chosen: dict[str, Any] = {name: value for name, value in of_slices.items() if value}
    chosen |= {name: n for name, n in (sizes | {"columns": columns}).items() if n is not None}
    asked, names = FigureOptions(**chosen), _items(regions) or ["whole"]
    if plot is not None:
        from napari_pbnn.plotting.charts import CASE_PLOTS

        if plot not in CASE_PLOTS:
            raise PbnnError(f"There is no plot {plot!r}. Choose from {', '.join(CASE_PLOTS)}.")
        of_a_plot = chosen.keys() <= {"planes", *sizes} and asked.planes == ("axial",)
        if not of_a_plot or versus or names[1:] or names == ["all"]:
            raise PbnnError("A --plot is of one model and region, and takes only flags of size.")
    elif "paired" in asked.panels and not versus:
        raise PbnnError("The paired panel needs a second model. Give one with --versus.")
    for file in out:
        check_format(file)
        check_file(file, overwrite)
    paths = case_paths(case, read_options)
    read, result = read_one(paths, read_options)
    check_slices(read, asked)
    if result:
        refuse(flags.typed_sampling, "Saved results are drawn as they are")
    # One axial slice of scans can be sampled alone, unless whole lesions must be told apart.
    alone = asked.planes == ("axial",) and len(asked.slices) == 1 and not asked.zoom
    only = asked.slices[0] if alone and "errors" not in asked.panels else None
    if predictions := flags.run.predictions:
        result = matched_predictions(predictions, paths, read_options)[0].result(read)
    elif result is None:
        result = with_progress("Sampling", _sample(read, flags.run, flags.device, only))
    second = None
    if versus and Path(versus).is_dir():
        theirs = partial(matched_predictions, paths=paths, options=read_options)
        second = second_in(Path(versus), result, lambda folder: theirs(folder)[0])
    elif versus:
        second = _sample_second(versus, result, flags, only)
    if names == ["all"]:
        names = [name for name in result.regions if second is None or name in second.regions]
    threshold = flags.typed("threshold")
    result = result.for_region(names[0]).at(**threshold)
    second = second and second.for_region(names[0]).at(**threshold)
    for file in out:
        if plot:
            _save_plot(result, plot, file, chosen)
            print(f"{read.name}, {plot} plot -> {file}", flush=True)
            continue
        cuts = save_figure(
            result, file, versus=second, regions=names, caption=not no_caption, **chosen
        )
        where = ", ".join(f"{plane} slice {index}" for plane, index in cuts)
        print(f"{read.name}, {where} -> {file}", flush=True)
    if not read.has_images:
        say(f"Warning: {NO_IMAGES}")
    for warning in dict.fromkeys((*result.warnings, *(second.warnings if second else ()))):
        say(f"Warning: {warning.message}")


def _items(given: list[str] | None) -> list[str]:
    return [item.strip() for each in given or () for item in each.split(",") if item.strip()]


def _number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise PbnnError(f"--slice takes whole numbers, such as 60,70, and not {text!r}.") from None


def _sample_second(versus: str, first: "Result", flags: RunFlags, only: int | None) -> "Result":
    """A model is sampled as the first was, or by the method that follows its colon."""
    from napari_pbnn.evaluation.entries import plan_runs
    from napari_pbnn.runs.run import Run

    like = flags.typed("samples", "seed", "exact")
    if not first.case.has_images:
        raise PbnnError("A second model needs the scans. Say where they are with --scans.")
    if first.has_spread and not first.imported:
        like = {"samples": first.settings.samples, "seed": first.settings.seed} | like
    run, *others = plan_runs([versus], [], Run().changed(**like))[0]
    if others:
        raise PbnnError("--versus takes one model with one method.")
    return with_progress("Sampling B", _sample(first.case, run, flags.device, only))


def _save_plot(result: "Result", name: str, file: Path, sizes: dict[str, Any]) -> None:
    from napari_pbnn.plotting.charts import case_plot
    from napari_pbnn.plotting.export import save_plot
    from napari_pbnn.runs.diagnosis import lack_of_truth

    risk = result.assessment().error_risk if name == "referral" else None
    draw, _ = case_plot(result, name, risk, has_truth=not lack_of_truth(result.case, result.region))
    if isinstance(draw, str):
        raise PbnnError(draw)
    width, text = (
        sizes.get("width_mm", 110),
        {k: sizes[k] for k in sizes.keys() & {"font_size", "dpi"}},
    )
    save_plot(draw, file, (width, sizes.get("height_mm", 0.6 * width)), **text)


def _sample(
    case: "Case", run: "Run", device: str, only: int | None
) -> Generator[float, None, "Result"]:
    """Take the result from the store or sample it, stopping early if one slice is enough."""
    from napari_pbnn.runs import store
    from napari_pbnn.runs.settings import DEFAULT_THRESHOLD
    from napari_pbnn.sampling.starting import sampler_for

    run = run.changed(threshold=DEFAULT_THRESHOLD)  # --threshold is the drawn region's.
    if only is None or (
        (stored := store.best_result(case, run)) and store.is_complete(stored, run)
    ):
        return (yield from store.sample(case, run, sampler_for(run, device)))
    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling.sampler import Sampler

    sampler = Sampler(case, load_model(run.model), run.settings, device=device)
    for step in sampler.run(lambda: only):
        if not sampler.result.push_forward.missing(only, sampler.result.settings.samples):
            break
        yield step.done
    return sampler.result
