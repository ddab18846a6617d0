"""A napari window with the dock in it, for the command line and for scripts."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

from napari_pbnn.atomic import atomic_file
from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.controller import Questions
from napari_pbnn.viewer.dock import Dock
from napari_pbnn.viewer.side_dock import dock_of

LAPTOP = (1366, 768)


def open_window(
    size: tuple[int, int] | None = None, *, unattended: bool = False
) -> tuple[napari.Viewer, Dock]:
    """Open napari with the dock, at `size` or else filling the screen.

    An `unattended` dock asks no questions: what it cannot settle becomes its error. It shows no
    patient's ID, since its picture goes into a file.
    """
    viewer = napari.Viewer(title="napari-pbnn", show_welcome_screen=False)
    dock = dock_of(viewer)
    if unattended:
        dock.controller.questions = Questions()
        dock.state.update(shows_patient=False)
    if size is None:
        dock.window().showMaximized()
    else:
        viewer.window.resize(*size)
    return viewer, dock


def run() -> None:
    """Hand over to the user, until the window is closed."""
    napari.run()


def wait_until(condition: Callable[[], bool]) -> None:
    """Keep the window alive until `condition` holds."""
    loop, poll = QEventLoop(), QTimer()
    poll.timeout.connect(lambda: loop.quit() if condition() else None)
    poll.start(20)
    loop.exec()
    poll.stop()


def finish(dock: Dock) -> None:
    """Wait for the dock's work, and raise the error that it shows, if any."""
    wait_until(lambda: not dock.busy)
    if dock.state.error:
        raise PbnnError(dock.state.error)


def save_screenshot(viewer: napari.Viewer, file: Path) -> None:
    for _ in range(3):  # Layout, canvas size and camera settle one after the other.
        QApplication.processEvents()
    # napari aims the cameras of new panes only after their first frame, which is blank or a blur.
    viewer.screenshot(flash=False)
    with atomic_file(file) as partial:
        viewer.window.screenshot(str(partial), flash=False)
