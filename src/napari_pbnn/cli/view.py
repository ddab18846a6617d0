"""`napari-pbnn view`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_pbnn.cases.options import ReadOptions
from napari_pbnn.cli import options
from napari_pbnn.cli.inputs import with_read_options
from napari_pbnn.cli.one_case import check_replaceable, refuse_sampling_flags
from napari_pbnn.cli.predict import given, summary_lines
from napari_pbnn.cli.printing import say
from napari_pbnn.errors import PbnnError
from napari_pbnn.results.notices import INTENDED_USE

if TYPE_CHECKING:
    from napari_pbnn.results.importing import Predictions


@with_read_options
def view(
    context: typer.Context,
    read_options: ReadOptions,
    case: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CASE]",
            help="A case's folder or files, a saved result, or the output of `evaluate`. Without "
            "one, the sample case.",
            show_default=False,
        ),
    ] = None,
    model: options.ModelOption = "default",
    samples: options.Samples = 100,
    seed: options.Seed = 0,
    threshold: options.Threshold = 0.5,
    device: options.Device = "auto",
    exact: options.Exact = False,
    method: options.Method = "auto",
    predictions: options.Predictions = None,
    errors: Annotated[bool, typer.Option("--errors", help="Open the error analysis too.")] = False,
    screenshot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.png", help="Sample, save the window, print the result and exit."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    download_sample: Annotated[
        bool,
        typer.Option("--download-sample", help="Download the real sample case (10 MB), once."),
    ] = False,
) -> None:
    """Open a case in napari and sample it.

    A saved result opens without sampling, unless settings are given that it does not meet.
    """
    from napari_pbnn.cases import sample
    from napari_pbnn.cohort.browsing import is_evaluation, read_evaluation
    from napari_pbnn.models.card import read_card
    from napari_pbnn.models.shipped import find_model
    from napari_pbnn.results.result import DEFAULT_UNCERTAINTY_THRESHOLD, check_thresholds
    from napari_pbnn.results.settings import Settings
    from napari_pbnn.viewer.screen import has_screen, start_virtual_screen

    # Whatever can be refused without a window is refused before one opens.
    Settings(samples=samples, seed=seed, method=method)
    check_thresholds(threshold, DEFAULT_UNCERTAINTY_THRESHOLD)
    asked = given(context, model=model, samples=samples, seed=seed, exact=exact, method=method)
    if predictions:
        refuse_sampling_flags(asked, "With --predictions, nothing is sampled")
    else:
        read_card(find_model(model))
    named = (Path(str(choice)) for choice in read_options.chosen.values())
    paths = case or [path for path in named if path.exists()]
    for path in case or ():
        if not path.exists():
            raise PbnnError(f"There is no file or folder {path}.")
    evaluation = paths[0] if len(paths) == 1 and is_evaluation(paths[0]) else None
    if evaluation:
        refuse_sampling_flags(asked | given(context, predictions=0), "This is an evaluation")
        read_evaluation(evaluation)
    theirs = _matched(predictions, paths, read_options) if predictions else None
    if screenshot is not None:
        if screenshot.suffix.lower() != ".png":
            raise PbnnError(f"The screenshot's name must end in .png, unlike {screenshot.name}.")
        check_replaceable(screenshot, overwrite=overwrite)
    if download_sample:
        sample.download_sample()
    if not has_screen():
        if screenshot is None:
            raise PbnnError(
                "There is no display. Add --screenshot FILE.png, or use `napari-pbnn predict`."
            )
        start_virtual_screen()

    try:
        from napari_pbnn.viewer import window
    except ImportError as error:
        raise PbnnError(
            f'The viewer cannot start: {error}. It needs Qt, which `pip install ".[all]"` brings.'
        ) from error

    viewer, dock = window.open_window(
        window.LAPTOP if screenshot else None, unattended=bool(screenshot)
    )
    controller, state = dock.controller, dock.state
    analysis = None
    if errors or evaluation:
        from napari_pbnn.viewer.errors.dock import error_dock_of

        analysis = error_dock_of(viewer)

    def set_threshold() -> None:
        if given(context, threshold=threshold):
            controller.set_threshold(threshold)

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

    state.update(device=device)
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
    finally:
        viewer.close()


def _matched(folder: Path, paths: list[Path], options: ReadOptions) -> "Predictions":
    """List what does not match, and refuse predictions that no case here could have."""
    from napari_pbnn.results.folder import is_result
    from napari_pbnn.results.importing import Predictions
    from napari_pbnn.results.members import find_members

    theirs = Predictions(folder)
    if paths:
        names = [member.source.name for member in find_members(paths, options)[0]]
        theirs.share_among(names)
        for sentence in theirs.unmatched(names):
            say(sentence)
        if len(names) == 1 and not is_result(paths[0]):
            theirs.files_for(names[0])
    return theirs
