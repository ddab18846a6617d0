"""`napari-pbnn view`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from napari_pbnn.cli import options
from napari_pbnn.cli.destinations import check_file
from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags
from napari_pbnn.cli.inputs import matched_predictions, named_files, with_read_options
from napari_pbnn.cli.printing import say, summary_lines
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions, options_record
from napari_pbnn.runs.notices import INTENDED_USE
from napari_pbnn.torch_loading import load_torch_before_qt


@with_read_options
@with_run_flags(also="predictions")
def view(
    flags: RunFlags,
    read_options: ReadOptions,
    case: options.CaseArgument = None,
    errors: Annotated[bool, typer.Option("--errors", help="Open the error analysis too.")] = False,
    screenshot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Sample, save the window as .png, print the result and exit."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    download_sample: Annotated[
        bool,
        typer.Option("--download-sample", help="Download the real sample case (10 MB), once."),
    ] = False,
) -> None:
    """Open a case in napari and sample it.

    Without a CASE, the sample case opens. A saved result opens without sampling, unless settings
    are given that it does not meet. CASE may also be the folder that `evaluate` wrote.

    \b
    Examples:
      napari-pbnn view
      napari-pbnn view scans/case_1 --samples 20
      napari-pbnn view scans/case_1 --predictions nnunet --errors
    """
    from napari_pbnn.evaluation.scoreboard import is_evaluation, read_evaluation
    from napari_pbnn.io import sample_case
    from napari_pbnn.runs.folder import NO_IMAGES, check_reading_options, single_result
    from napari_pbnn.viewer.screen import has_screen, start_virtual_screen

    # Whatever can be refused without a window is refused before one opens.
    run, asked, predictions = flags.run, flags.typed_sampling, flags.run.predictions
    if not predictions:
        _ = run.card
    paths = list(case or named_files(read_options))
    for path in case or ():
        if not path.exists():
            raise PbnnError(f"There is no file or folder {path}.")
    reading = options_record(read_options)
    if evaluation := next(filter(is_evaluation, paths), None):
        if paths[1:]:
            raise PbnnError("An evaluation opens alone. Give its folder and nothing else.")
        refuse(flags.asked | reading, "This is an evaluation")
        read_evaluation(evaluation)
    elif single_result(paths):
        check_reading_options(read_options)
    elif not paths:
        refuse(reading, "No CASE is given")
    elif read_options.scans:
        refuse({"scans": read_options.scans}, "CASE is not a saved result")
    theirs = None
    if predictions:
        theirs, unmatched = matched_predictions(predictions, paths, read_options)
        for sentence in unmatched:
            say(sentence)
    if screenshot is not None:
        check_file(screenshot, overwrite, (".png",))
    if download_sample:
        sample_case.download_sample()
    if not has_screen():
        if screenshot is None:
            raise PbnnError(
                "There is no display. Add --screenshot FILE.png, or use `napari-pbnn predict`."
            )
        start_virtual_screen()

    with needing_qt():
        from napari_pbnn.viewer import window

    viewer, dock = window.open_window(
        window.LAPTOP if screenshot else None, unattended=bool(screenshot)
    )
    controller, state = dock.controller, dock.state
    analysis = None
    if errors or evaluation:
        from napari_pbnn.viewer.errors.dock import error_dock_of

        analysis = error_dock_of(viewer)

    def set_threshold() -> None:
        if flags.typed("threshold"):
            controller.set_threshold(run.threshold)

    def start() -> None:
        if theirs and (opened := state.case):
            if state.result:  # Were theirs refused, a saved result of ours would stay on screen.
                controller.open_made(lambda: opened, state.source, then=start)
            else:
                make = partial(theirs.result, opened)
                controller.open_made(make, state.source, then=set_threshold)
            return
        controller.configure(**asked)
        set_threshold()
        if not state.final or (asked and state.samples_to_add != 0):
            controller.sample()

    state.update(device=flags.device)
    if analysis and evaluation:
        analysis.open_evaluation(evaluation)
    elif paths:
        controller.open(paths, read_options, then=start)
    else:
        controller.open_sample(then=start)
    if screenshot is None:
        window.run()
        return
    try:
        window.finish(dock)
        dock.canvas.go_to_tumour()
        if analysis:
            window.wait_until(lambda: not analysis.busy)
        window.save_screenshot(viewer, screenshot)
        lines = [f"{state.case.name if state.case else evaluation} -> {screenshot}"]
        if state.result:
            lines += summary_lines(state.result.summary())
        print("\n  ".join(lines), INTENDED_USE, sep="\n")
        if state.case and not state.case.has_images:
            say(f"Warning: {NO_IMAGES}")
    finally:
        viewer.close()


@contextmanager
def needing_qt() -> Iterator[None]:
    """Round the imports of the viewer: the base install has no Qt binding."""
    load_torch_before_qt()
    try:
        yield
    except ImportError as error:
        raise PbnnError(
            f'The viewer cannot start: {error}. It needs Qt: pip install "napari[pyqt6]".'
        ) from error
