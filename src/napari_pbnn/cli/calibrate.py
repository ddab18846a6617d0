"""`napari-pbnn calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.fitting import reporting
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.printing import say
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.runs.settings import Settings


@with_read_options
def calibrate(
    model: options.ModelArgument,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Labelled cases, with some that MODEL never saw.")
    ],
    calibration: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CALIBRATION]",
            help="Ten or more other labelled cases. Without them, an ensemble is cross-validated.",
        ),
    ] = None,
    *,
    read_options: ReadOptions,
    out: options.OutFile = Path("calibrated.safetensors"),
    samples: options.Samples = 32,
    stand_in: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="The same recipe with --hold-out, if MODEL learnt from every case.",
        ),
    ] = None,
    spoiled: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, help="Noisy, shaded or thick-slice copies of each held-out case."
        ),
    ] = 1,
    method: options.Method = "auto",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Fit the error risk, volume interval, contours and expected Dice, into the model's card.

    Results with fewer --samples get no such read-outs. Each region of the model is calibrated
    if the truths tell it. Samples are kept in the cache, so running it again goes on from there.
    Without CALIBRATION, each case is predicted by the members that never saw it.

    \b
    Examples:
      napari-pbnn calibrate pbnn.safetensors cases other-cases --samples 8
      napari-pbnn calibrate folds.safetensors cases --samples 8
    """
    settings = Settings(samples=samples, seed=seed, method=method)
    if stand_in and not calibration:
        raise PbnnError("--stand-in needs CALIBRATION. Without that, the members stand in.")
    check_file(out, overwrite)

    from napari_pbnn.io.reader import find_cases
    from napari_pbnn.runs.run import Run
    from napari_pbnn.training import calibrating, cross_calibration, fold_fitting
    from napari_pbnn.training.data import without_test_split

    run = Run(model=model, settings=settings).checked()
    if run.card.origin and not run.card.origin.cases:
        say(
            "Warning: it is not known which cases this imported network learnt from. If DATA or "
            "CALIBRATION holds any, the read-outs will be too sure. Name them with "
            "`import --trained-on`."
        )
    cases = without_test_split(find_cases(data, read_options))
    with reporting() as report:
        if calibration:
            calibrated, left_out = calibrating.calibrate(
                run,
                cases,
                find_cases(calibration, read_options),
                stand_in=stand_in,
                spoiled=spoiled,
                device=device,
                report=report,
            )
        else:
            calibrated, left_out = cross_calibration.cross_calibrate(
                run, cases, spoiled=spoiled, device=device, report=report
            )
    calibrated.save(out)
    for line in left_out:
        say(f"Left out {line}")
    if not calibration:
        print(fold_fitting.table_of_figures(calibrated.card))
    print(f"Wrote {out}, calibrated for a threshold of {calibrating.THRESHOLD}.")
