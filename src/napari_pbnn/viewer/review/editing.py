"""Corrections, each saved as it is made, and the stack of actions that can be undone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_pbnn.data.corrections import DECISIONS, Corrections
from napari_pbnn.data.regions import Mask
from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.review.layouts import CORRECTIONS, OVERLAYS
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.strokes import ADD, BRUSHES_MM, LOOK, REMOVE, Change

_NAMES = {ADD: "the brush stroke", REMOVE: "the eraser stroke"}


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
        place = np.clip(BRUSHES_MM.index(self._state.brush_mm) + step, 0, len(BRUSHES_MM) - 1)
        size = BRUSHES_MM[place]
        self._state.update(brush_mm=size, notice=f"The brush is {size} mm wide.")

    def decide(self, decision: int | None = None) -> None:
        """Mark the current finding `KEPT`, `INCLUDED` or `EXCLUDED`, or else take its outline."""
        state = self._state
        self.end_drag()
        if (finding := state.current_finding) is None or state.finding is None or not state.opened:
            state.update(notice="No finding is chosen. N goes to the next.")
            return
        number, region, before = state.finding + 1, state.opened.region, state.mask
        if decision is None:
            after, word = finding.taken(state.corrections), "taken"
        else:
            after = state.corrections.marked(finding.voxels, decision, region)
            word = DECISIONS[decision]
        self.correct(after, f"the decision on finding {number}", finding.voxel, region=region)
        self._say_change(before, f"Finding {number} is {word}. ")

    def end_drag(self) -> None:
        """Finish the click or the stroke under way, if there is one."""
        state, drag, opened = self._state, self._state.drag, self._state.opened
        state.update(drag=None)
        if drag is None or opened is None:
            return
        if not len(points := drag.points(opened.snapshot.grid.shape)):
            return
        before, middle = state.mask, drag.places[len(drag.places) // 2].tolist()
        after = drag.applied(opened.scene(state.corrections), state.corrections, points)
        try:
            name = _NAMES.get(drag.tool, "the click")
            self.correct(after, name, middle, drag.through, opened.region)
        except PbnnError as error:
            state.update(error=f"That stroke was not saved. {error}")
        else:
            self._say_change(before)

    def _say_change(self, before: Mask | None, prefix: str = "") -> None:
        state = self._state
        if before is not None and state.mask is not None:
            state.update(notice=Change.between(before, state.mask, state.region, prefix).text)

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
