"""Checks of what both windows show besides their layers, against the masks that should stand.

Each says whether there was anything to check.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QCoreApplication, QEvent, QObject

from napari_pbnn.data.case import Case
from napari_pbnn.measures import wording
from napari_pbnn.viewer.canvas_overlay import CanvasOverlay
from napari_pbnn.viewer.follow_up.button import FollowUp
from napari_pbnn.viewer.measures import MeasuresTable
from napari_pbnn.viewer.panes.solid import Solid
from napari_pbnn.viewer.panes.surfaces import surface_of

Masks = Mapping[Any, NDArray]


def same(name: str, data: NDArray, expected: Any) -> None:
    assert expected is not None, f"{name} shows, though the case has none"
    assert np.array_equal(data, expected), f"{name} is stale"


class Paintings(QObject):
    """Remembers what each painted pane held when it was last painted."""

    def __init__(self, overlay: CanvasOverlay, volumes: Any) -> None:
        super().__init__()
        self._overlay, self._volumes, self._painted = overlay, volumes, None
        overlay.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Paint:
            self._painted = self._slices()
        return False

    def check(self) -> bool:
        """An array that changes without the panes being told stays on screen as it was."""
        # Paint what has been asked for, and deliver no worker's news, which would ask for more.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.UpdateRequest)
        if self._painted is None or not (now := self._slices()):
            return False
        assert now == self._painted, "a pane is not painted as it now is"
        return True

    def _slices(self) -> list[bytes]:
        views = self._overlay.views() if self._overlay.painted and self._overlay.isVisible() else ()
        cuts = (view.cut(volume) for view in views for volume in self._volumes())
        return [cut.tobytes() for cut in cuts if cut is not None]


def check_surfaces(solid: Solid, outlines: Masks) -> bool:
    if solid.surfaces is None:
        return False
    assert solid.surfaces.keys() == outlines.keys(), "3-D shows other regions"
    for swatch, surface in solid.surfaces.items():
        same(f"the surface of {swatch.name}", surface.points, surface_of(outlines[swatch]).points)
    return any(mask.any() for mask in outlines.values())


def check_measures(table: MeasuresTable, masks: Masks | None) -> bool:
    """`masks` is None while the outline is changing, or has been rejected."""
    cells = {row[0]: row[1] for row in table.table.texts()}
    assert masks is not None or not cells, "there are measures, but no outline that stands"
    for name, mask in masks.items() if masks and cells else ():
        said = cells[wording.TITLES[name]]
        assert said == wording.millilitres(np.count_nonzero(mask) / 1000), f"{name} is not {said}"
    return bool(cells)


def check_comparison(follow_up: FollowUp, case: Case | None, masks: Masks | None) -> bool:
    state = follow_up.controller.state
    assert not state.error + follow_up.work.error.text(), state.error + follow_up.work.error.text()
    if case is None or follow_up.shown is None:
        return False
    assert state.study(case.fingerprint), "the comparison is of another case"
    if state.pair is None:
        assert not follow_up.shown.panel.regions["whole"][0].text(), "an old change shows"
        return False
    assert masks is not None, "there is a comparison, but no outline that stands"
    same("the later study's outline", state.scene.masks[1], masks[state.scene.region])
    for name, change in state.pair.regions.items():
        assert change.after_ml == np.count_nonzero(masks[name]) / 1000, f"{name} has changed since"
        assert change.volumes in follow_up.shown.panel.regions[name][1].text()
    return True
