import numpy as np
import pytest
from qtpy.QtWidgets import QApplication


@pytest.fixture
def follow_up(dock, qapp, monkeypatch):
    # The dock's findings have tests of their own, and take seconds in a real scan.
    monkeypatch.setattr("napari_pbnn.viewer.correcting.findings_of", lambda _: (None, []))
    yield dock.follow_up
    dock.follow_up.forget()
    qapp.processEvents()


@pytest.fixture
def photograph(follow_up):
    """Gives the two panes as (row, column, RGB)."""

    def photograph():
        viewer = follow_up.shown.viewer
        QApplication.processEvents()
        viewer.screenshot(flash=False)  # New panes are aimed only after their first frame.
        return np.array_split(viewer.screenshot(flash=False)[..., :3].astype(int), 2, axis=1)

    return photograph
