"""Above the canvas: layouts, planes and overlays, each with its key."""

from functools import partial

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.viewer.review.layouts import FIGURE, FOUR, LAYOUTS
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.panels.controls import action
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.widgets.parts import Column

_SHORT = {**SEQUENCE_LABELS, FOUR: "Four", FIGURE: "Figure"}


class Toolbar(Column):
    def __init__(self, sitting: ReviewState, looking: Navigation) -> None:
        super().__init__()
        self._sitting, self._looking = sitting, looking
        lit = partial(action, sitting, lit=True)
        self.layouts = {
            choice: lit(
                f"{key} {_SHORT[choice]}", f"{name}.", partial(looking.choose_layout, choice)
            )
            for key, (choice, name) in enumerate(LAYOUTS.items(), 1)
        }
        self.planes = [
            lit(name.capitalize(), f"Key {name[0].upper()}.", partial(looking.turn_to, name))
            for name in PLANES
        ]
        self.doubt = lit("U Doubt", "Where the outline may be wrong.", looking.toggle_doubt)
        self.truth = lit("T Truth", "The outline of the case's truth.", looking.toggle_truth)
        row = self.add_row(*self.layouts.values(), *self.planes, self.doubt, self.truth)
        row.setSpacing(2)
        for place in (len(LAYOUTS) + len(PLANES), len(LAYOUTS)):
            row.insertStretch(place)
        self.column.setContentsMargins(0, 0, 0, 3)
        sitting.watch(self._show, "layout", "opened", "doubt_on", "truth_on")

    def show_plane(self) -> None:
        for axis, plane in enumerate(self.planes):
            plane.setChecked(axis == self._looking.camera.through)

    def _show(self) -> None:
        sitting, opened = self._sitting, self._sitting.opened
        for choice, each in self.layouts.items():
            each.setChecked(choice == sitting.layout)
        self.doubt.setEnabled(opened is not None and opened.doubt is not None)
        self.truth.setEnabled(opened is not None and opened.result.case.truth is not None)
        self.doubt.setChecked(sitting.doubt_on and sitting.layout != FIGURE)
        self.truth.setChecked(sitting.truth_on)
        self.show_plane()
