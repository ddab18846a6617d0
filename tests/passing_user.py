"""`napari-pbnn` for a user who waits for the window's work, and then closes it."""

import napari
from qtpy.QtWidgets import QApplication

from napari_pbnn import phantom
from napari_pbnn.cli.main import main
from napari_pbnn.viewer import tasks, window
from napari_pbnn.viewer.errors.dock import error_dock_of
from napari_pbnn.viewer.review.window import ReviewWindow
from napari_pbnn.viewer.side_dock import dock_of


def wait_and_close():
    for top in QApplication.topLevelWidgets():
        if review := top.findChild(ReviewWindow):
            return read(review)
    dock = dock_of(viewer := napari.current_viewer())
    window.finish(dock)
    if not dock.state.final:
        analysis = error_dock_of(viewer)
        window.wait_until(lambda: not analysis.busy)
        assert analysis.cohort.board
    viewer.close()


def read(review):
    state = review.state
    window.wait_until(lambda: not (review.busy or state.queue))
    assert state.opened, state.queue_error
    assert not state.error
    review.close()


if __name__ == "__main__":
    window.run = wait_and_close
    tasks.phantom = lambda: phantom(small=True)
    main()
