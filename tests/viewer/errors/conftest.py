"""The error analysis in the shared window. napari is imported only once pytest has set it up."""

import numpy as np
import pytest
from cohort_fixtures import slab
from qtpy.QtCore import QPoint, Qt

from napari_pbnn.api import predict

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def errors(window, reset, qapp):
    from napari_pbnn.viewer.errors.dock import error_dock_of
    from napari_pbnn.viewer.overlays import FOUR_PANES

    viewer, main = window
    reset()
    dock = error_dock_of(viewer)
    qapp.processEvents()
    yield dock
    viewer.window.remove_dock_widget(dock.parent())
    dock.deleteLater()
    assert main.state.layout == FOUR_PANES
    assert "outcomes" not in main.state.maps.arrays


@pytest.fixture(scope="session")
def result(default_model):
    """The shipped model on four slices, against a truth that it is sure to get wrong."""
    case = slab(0)
    case = case.with_truth({"whole": np.roll(case.truth, 7, axis=1) & case.brain})
    return predict(case, default_model, samples=4, exact=True, device="cpu")


@pytest.fixture
def wait(errors, qtbot):
    return lambda: qtbot.waitUntil(lambda: not errors.busy, timeout=600_000)


@pytest.fixture
def show(errors, wait):
    def show(page, result):
        errors.main.state.update(device="cpu", error="")
        if errors.state.result is not result:
            errors.main.controller.open_made(lambda: result)
        errors.tabs.setCurrentWidget(page)
        wait()
        return page

    return show


@pytest.fixture
def click_at(qtbot):
    def click(plot, x, y):
        plot.draw()
        across, up = plot.axes.transData.transform((x, y)) / plot.devicePixelRatioF()
        qtbot.mouseClick(plot, LEFT, pos=QPoint(round(across), round(plot.height() - up)))

    return click
