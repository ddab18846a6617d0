"""Saving the result on screen, in a worker."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari_pbnn.errors import PbnnError
from napari_pbnn.io import writer
from napari_pbnn.runs.saving import ResultExists
from napari_pbnn.viewer.jobs import JobRunner, Progress, once
from napari_pbnn.viewer.state import State


def save(
    state: State,
    runner: JobRunner,
    may_replace: Callable[[ResultExists], bool],
    parent: Path,
    pseudonym: bool,
) -> None:
    """Save a finished result into a folder under `parent` that is named after the case."""
    if (result := state.result) is None or not state.sampled or state.saving:
        return
    folder = parent / (writer.pseudonym(result.case) if pseudonym else result.case.name)

    def start(*, overwrite: bool) -> None:
        state.update(saving=Progress("Saving…"), saved_to=None, error="")
        write = partial(result.save, folder, overwrite=overwrite, pseudonym=pseudonym)
        runner.start(once(write), done=saved, failed=refused)

    def saved(to: Path) -> None:
        state.update(saving=None, saved_to=to if state.result is result else None)

    def refused(error: PbnnError) -> None:
        if not isinstance(error, ResultExists):
            state.update(saving=None, error=str(error))
        elif may_replace(error):
            start(overwrite=True)
        else:
            state.update(saving=None)

    start(overwrite=False)
