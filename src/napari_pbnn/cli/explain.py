"""`napari-pbnn explain`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_pbnn.atomic import claim
from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import CLAIMS
from napari_pbnn.cli.flag_groups import RunFlags, with_run_flags
from napari_pbnn.cli.inputs import case_paths, read_one, with_read_options
from napari_pbnn.cli.printing import say, with_progress
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.runs.settings import MAX_SAMPLES

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from napari_pbnn.data.case import Case
    from napari_pbnn.runs.result import Result


@with_read_options
@with_run_flags("samples", "exact", "method")
def explain(
    out: options.OutDir,
    flags: RunFlags,
    read_options: ReadOptions,
    case: options.CaseArgument = None,
    region: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Explain the voxels of this mask.",
            show_default="the tumour and 5 mm round it",
        ),
    ] = None,
    finding: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Explain a saved result's Nth finding.")
    ] = None,
    every: Annotated[
        int, typer.Option(metavar="N", min=1, help="Take only every Nth axial slice, for speed.")
    ] = 1,
    tumour_region: options.TumourRegion = "whole",
    samples: options.Samples = 16,
    overwrite: options.Overwrite = False,
) -> None:
    """Say how much each sequence contributes to the uncertainty and to the prediction.

    Each sequence gets --samples draws. A saved result is explained with its own model, seed and
    threshold.

    \b
    Examples:
      napari-pbnn explain scans/case_1 --out why --every 4
      napari-pbnn explain results/case_1 --out why --finding 1
    """
    from napari_pbnn.runs import explanation as files
    from napari_pbnn.runs import store

    if not 2 <= samples <= MAX_SAMPLES:
        raise PbnnError(f"--samples must be from 2 to {MAX_SAMPLES} here, not {samples}.")
    if region and finding:
        raise PbnnError("Give either --region or --finding.")
    CLAIMS.enter_context(claim(out))
    files.check_destination(out, overwrite=overwrite)
    read, saved = read_one(case_paths(case, read_options), read_options)
    if finding and not saved:
        raise PbnnError("--finding needs a saved result. Make one with `napari-pbnn predict`.")

    from napari_pbnn.models.model import load_model
    from napari_pbnn.sampling import explaining
    from napari_pbnn.sampling.replay import model_of
    from napari_pbnn.sampling.starting import sampler_for

    run, device = flags.run, flags.device
    network = model_of(saved, [run.model]) if saved else load_model(run.model)
    if saved:
        if flags.typed("model") and run.fingerprint != network.fingerprint:
            raise PbnnError(f"{run.model} did not make this result. Give its scans instead.")
        saved = saved.for_region(tumour_region)
        own = {"seed": saved.settings.seed, "threshold": saved.threshold}
        run = run.changed(**own | flags.typed("seed", "threshold"))
    if region:
        mask, what = _mask_of(region, read), "a mask"
    elif saved and finding:
        mask, what = _finding(saved.at(run.threshold), finding)
    else:
        found = saved
        if found is None:
            method = "ensemble" if "ensemble" in run.card.methods else "deterministic"
            once = run.changed(method=method, seed=0)
            one_pass = store.sample(read, once, sampler_for(once, device))
            found = with_progress("Finding the tumour", one_pass)
        mask = files.around_tumour(found.for_region("whole").probability)
        what = f"possible tumour and {files.MARGIN_MM} mm round it"
        if not mask.any():
            mask, what = read.brain, "the brain, in which no tumour was found"
    if every > 1:
        mask = explaining.thinned(mask, every)
        what += f", on one axial slice in {every}"
    steps = explaining.explain(
        read,
        network,
        mask,
        samples=samples,
        seed=run.settings.seed,
        threshold=run.threshold,
        device=device,
        tumour_region=tumour_region,
    )
    explanation = with_progress("Explaining", steps)
    explanation.save(out, overwrite=overwrite, region=what)
    summary = explanation.summary()
    head = [f"{read.name} -> {out / files.EXPLANATION_FILE}"]
    head.append(f"{summary['region_ml']:.1f} mL: {what}")
    print("\n  ".join([*head, *_lines(summary)]), INTENDED_USE, sep="\n", flush=True)
    for warning in summary["warnings"]:
        say(f"Warning: {warning}")
    if saved and (warning := files.other_method(saved.settings, explanation)):
        say(f"Warning: {warning}")


def _mask_of(file: Path, case: "Case") -> "NDArray":
    from napari_pbnn.io.predictions.reader import read_area

    mask, notes = read_area(file, case)
    for note in notes:
        say(f"Warning: {note}")
    return mask


def _finding(result: "Result", number: int) -> tuple["NDArray", str]:
    from napari_pbnn.review.opened import Opened

    findings = Opened.of(result).findings
    if number > len(findings):
        raise PbnnError(f"There is no finding {number}: this result has {len(findings)}.")
    found = findings[number - 1]
    return found.mask(result.case.geometry.shape), f"finding {number}: {found.describe()}"


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    shares, errors = summary["uncertainty_share"], summary["uncertainty_share_error"]
    for name, label in SEQUENCE_LABELS.items():
        if name in summary["missing"]:
            yield f"{label}: missing, so its part is not known"
            continue
        change, share = summary["without"][name], ""
        if shares:
            error = f" (standard error {errors[name]:.0%})" if errors else ""
            share = f"{shares[name]:.0%} of the uncertainty{error}; "
        yield (
            f"{label}: {share}without it {change['lost_ml']:.1f} mL of tumour is lost and "
            f"{change['gained_ml']:.1f} mL gained"
        )
    yield summary["withheld"] or (
        f"The four variances add up to {summary['variance_explained']:.0%} of that with all "
        "weights drawn."
    )
