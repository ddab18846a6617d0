"""Corrections, each saved as it is made, and the stack of actions that can be undone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_pbnn.errors import PbnnError
from napari_pbnn.review.corrections import DECISIONS, EXCLUDED, INCLUDED, Corrections
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.review.layouts import CORRECTIONS, OVERLAYS
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.review.strokes import ADD, LOOK

_BRUSHES_MM = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30)


@dataclass(frozen=True, eq=False)
class Action:
    """Something that the reader did to the case `key`.

    Attributes
    ----------
    name
        What to call it in a notice, such as "the ruler".
    apply
        Does it again when it is given True, and takes it back when it is given False.
    voxel, axis, region
        Where it can be seen, as far as that matters: a point, the plane, and the region.
    """

    key: str
    name: str
    apply: Callable[[bool], object]
    voxel: Sequence[float] | None = None
    axis: int | None = None
    region: str | None = None
    is_verdict: bool = False


@dataclass
class UndoStack:
    """The actions in all cases, oldest first."""

    done: list[Action] = field(default_factory=list)
    undone: list[Action] = field(default_factory=list)

    def push(self, action: Action) -> None:
        self.done.append(action)
        self.undone = [each for each in self.undone if each.key != action.key]

    def next(self, key: str | None, *, redo: bool) -> Action | None:
        """The open case's last action, unless a verdict has just led on from another case."""
        if not redo and self.done and self.done[-1].is_verdict:
            return self.done[-1]
        return next((a for a in reversed(self.undone if redo else self.done) if a.key == key), None)

    def take(self, action: Action, *, redo: bool) -> None:
        """Undo or redo an action. A verdict that refuses no longer hides the actions before it."""
        source, target = (self.undone, self.done) if redo else (self.done, self.undone)
        try:
            action.apply(redo)
        except PbnnError:
            if action.is_verdict:
                source.remove(action)
            raise
        source.remove(action)
        target.append(action)

    def forget(self, key: str | None = None) -> None:
        """Drop the actions in one case, or in all."""
        for actions in (self.done, self.undone):
            actions[:] = [each for each in actions if key not in (None, each.key)]


class Editing:
    """Changes the open case. What cannot be saved is not shown either."""

    def __init__(self, state: ReviewState, viewer_controller: Controller) -> None:
        self._state, self._viewer_controller = state, viewer_controller
        self.actions = UndoStack()

    def choose_tool(self, tool: str) -> None:
        """Take up a tool, or put it down if it is in hand."""
        self.end_drag()
        self._state.update(tool=LOOK if tool == self._state.tool else tool)

    def resize_brush(self, step: int) -> None:
        place = np.clip(_BRUSHES_MM.index(self._state.brush_mm) + step, 0, len(_BRUSHES_MM) - 1)
        size = _BRUSHES_MM[place]
        self._state.update(brush_mm=size, notice=f"The brush is {size} mm wide.")

    def decide(self, decision: int) -> None:
        """Mark the current finding as `KEPT`, `INCLUDED` or `EXCLUDED`."""
        state = self._state
        self.end_drag()
        if (finding := state.current_finding) is None or state.finding is None or not state.opened:
            state.update(notice="No finding is chosen. N goes to the next.")
            return
        number, region = state.finding + 1, state.opened.region
        after = state.corrections.marked(finding.voxels, decision, region)
        self.correct(after, f"the decision on finding {number}", finding.voxel, region=region)
        state.update(notice=f"Finding {number} is {DECISIONS[decision]}.")

    def end_drag(self) -> None:
        """Finish the stroke under way, if there is one."""
        state, drag = self._state, self._state.drag
        state.update(drag=None)
        if drag is None or state.opened is None:
            return
        try:
            mark, name = (INCLUDED, "brush") if drag.tool == ADD else (EXCLUDED, "eraser")
            voxels = drag.voxels(state.opened.snapshot.grid.shape)
            after = state.corrections.marked(voxels, mark, state.region)
            middle = drag.places[len(drag.places) // 2].tolist()
            self.correct(after, f"the {name} stroke", middle, drag.through, state.region)
        except PbnnError as error:
            state.update(error=f"That stroke was not saved. {error}")

    def discard(self) -> None:
        state = self._state
        if state.opened and state.corrections.regions:
            region, marks = next(iter(state.corrections.regions.items()))
            voxel = np.unravel_index(
                marks.voxels[marks.voxels.size // 2], state.opened.prediction.shape
            )
            name = "the discarding of your corrections"
            self.correct(Corrections(), name, list(map(int, voxel)), region=region)
            state.update(notice="Your corrections are discarded. Ctrl+Z brings them back.")

    def show(self, corrections: Corrections, **change: Any) -> None:
        """Put corrections on the prediction that is on screen, with any other change of state."""
        state, viewer = self._state, self._viewer_controller
        opened = change.get("opened", state.opened)
        assert opened is not None and viewer.state.maps is not None
        state.mask = opened.mask_of(corrections.apply(opened.snapshot.predicted)[opened.region])
        state.outlines = opened.outlines(corrections)
        if corrections or state.corrections:
            changes = viewer.state.maps.arrays[CORRECTIONS]
            np.subtract(state.mask.view(np.int8), opened.prediction.view(np.int8), out=changes)
            viewer.put_overlay(CORRECTIONS, OVERLAYS[CORRECTIONS], changes)
            viewer.show_overlay(CORRECTIONS, True)
        state.corrections = corrections
        state.update_case(edits=state.edits + 1, **change)

    def correct(
        self,
        after: Corrections,
        name: str,
        voxel: Sequence[float],
        axis: int | None = None,
        region: str | None = None,
    ) -> None:
        state, before = self._state, self._state.corrections

        def apply(forward: bool) -> None:
            assert state.opened is not None
            change = (before, after) if forward else (after, before)
            self.show(state.review.correct(state.opened, *change))

        if state.key and after != before and self._viewer_controller.state.maps:
            apply(True)
            self.actions.push(Action(state.key, name, apply, voxel, axis, region))
