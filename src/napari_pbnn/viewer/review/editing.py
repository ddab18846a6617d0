"""Corrections by key and by brush, with undo, and measurements. Each is saved as it is made."""

from collections import defaultdict
from typing import Any

import numpy as np

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.corrections import Corrections
from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.review.overlays import CORRECTIONS, LOOKS
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import ADD, LOOK, RULER, Stroke

Change = tuple[Corrections, Corrections]

_BRUSHES_MM = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30)
_RULINGS = {
    "accept": "is kept as the model has it",
    "add": "is included in the tumour",
    "remove": "is excluded from the tumour",
}


class Editing:
    def __init__(self, sitting: ReviewState, controller: Controller) -> None:
        self._sitting, self._controller = sitting, controller
        self._done: dict[str | None, list[Change]] = defaultdict(list)
        self._undone: dict[str | None, list[Change]] = defaultdict(list)

    def choose_tool(self, tool: str) -> None:
        """Take up a tool, or put it down if it is in hand."""
        self.end_drag()
        self._sitting.update(tool=LOOK if tool == self._sitting.tool else tool)

    def resize_brush(self, step: int) -> None:
        place = np.clip(_BRUSHES_MM.index(self._sitting.brush_mm) + step, 0, len(_BRUSHES_MM) - 1)
        size = _BRUSHES_MM[place]
        self._sitting.update(brush_mm=size, notice=f"The brush is {size} mm wide.")

    def rule(self, ruling: str) -> None:
        """Accept, add or remove the current finding."""
        sitting = self._sitting
        self.end_drag()
        if (finding := sitting.current_finding) is None or sitting.finding is None:
            sitting.update(notice="No finding is chosen. N goes to the next.")
        elif self._make(getattr(sitting.corrections, ruling)(finding.voxels)):
            sitting.update(notice=f"Finding {sitting.finding + 1} {_RULINGS[ruling]}.")

    def end_drag(self) -> None:
        """Finish the stroke or measurement under way, if there is one."""
        sitting, drag = self._sitting, self._sitting.drag
        sitting.update(drag=None)
        if drag is None or sitting.mask is None:
            return
        if drag.tool != RULER:
            voxels, now = drag.voxels(sitting.mask.shape), sitting.corrections
            self._make(now.add(voxels) if drag.tool == ADD else now.remove(voxels))
        elif drag.length_mm >= 1:
            self._keep_rulers(*sitting.rulers, drag)

    def drop_ruler(self) -> None:
        if self._sitting.rulers:
            self._keep_rulers(*self._sitting.rulers[:-1])

    def discard(self) -> None:
        if self._make(Corrections()):
            self._sitting.update(notice="Your corrections are discarded. Ctrl+Z brings them back.")

    def undo(self) -> None:
        self._retrace(self._done, self._undone, "undo")

    def redo(self) -> None:
        self._retrace(self._undone, self._done, "redo")

    def forget(self, key: str | None = None) -> None:
        """Leave nothing to undo: in one case whose files have changed, or for another reader."""
        for changes in (self._done, self._undone):
            (changes if key is None else changes[key]).clear()

    def show(self, corrections: Corrections, **change: Any) -> None:
        """Put corrections on the prediction that is on screen, with any other change of state."""
        sitting, maps = self._sitting, self._controller.state.maps
        assert maps is not None
        predicted, changes = maps.arrays["prediction"].view(bool), maps.arrays[CORRECTIONS]
        sitting.mask = corrections.apply(predicted)
        at = np.concatenate([sitting.corrections.voxels, corrections.voxels])
        changes.flat[at] = sitting.mask.flat[at].astype(np.int8) - predicted.flat[at]
        sitting.corrections = corrections
        if at.size:
            self._controller.put_overlay(CORRECTIONS, LOOKS[CORRECTIONS], changes)
            self._controller.show_overlay(CORRECTIONS, True)
        sitting.update(edits=sitting.edits + 1, **change)

    def saved_rulers(self, opened: Opened) -> tuple[Stroke, ...]:
        grid = opened.result.case.geometry.working
        return tuple(Stroke.of_ruler(r, grid) for r in self._sitting.review.rulers(opened.key))

    def _keep_rulers(self, *rulers: Stroke) -> None:
        if (opened := self._sitting.opened) is None:
            return
        grid = opened.result.case.geometry.working
        try:
            self._sitting.review.save_rulers(opened.key, [each.as_ruler(grid) for each in rulers])
        except PbnnError as error:
            self._sitting.update(error=f"That measurement was not saved. {error}")
        else:
            self._sitting.update(rulers=rulers)

    def _make(self, after: Corrections) -> bool:
        key, before = self._sitting.key, self._sitting.corrections
        if after == before:
            return True
        if saved := self._save(before, after):
            self._done[key].append((before, after))
            self._undone[key].clear()
        return saved

    def _retrace(
        self,
        source: dict[str | None, list[Change]],
        target: dict[str | None, list[Change]],
        word: str,
    ) -> None:
        self.end_drag()
        key = self._sitting.key
        if not source[key]:
            self._sitting.update(notice=f"There is nothing to {word}.")
        elif self._save(*(back := source[key][-1][::-1])):
            source[key].pop()
            target[key].append(back)

    def _save(self, before: Corrections, after: Corrections) -> bool:
        """What cannot be saved is not shown either."""
        sitting = self._sitting
        if sitting.key is None or sitting.opened is None or self._controller.state.maps is None:
            return False
        try:
            self.show(sitting.review.correct(sitting.key, before, after))
        except PbnnError as error:
            sitting.update(error=f"That correction was not saved. {error}")
            return False
        return True
