"""Corrections, each saved as it is made, and the stack of actions that can be undone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from napari_pbnn.data.corrections import DECISIONS, Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.in_order import InOrder
from napari_pbnn.viewer.review.layouts import CORRECTIONS, OVERLAYS
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.strokes import ADD, BRUSHES_MM, LOOK, REMOVE, Change, Stroke

_NAMES = {ADD: "the brush stroke", REMOVE: "the eraser stroke"}
_TOO_LATE = "You had already left that case, so what you did next was not recorded."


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
    """Changes the open case. What cannot be saved is not shown either.

    A click is worked out in a thread, and whatever is asked for `in_turn` meanwhile waits for it.
    """

    def __init__(self, state: ReviewState, viewer_controller: Controller) -> None:
        self._state, self._viewer_controller = state, viewer_controller
        self.actions, self.order = UndoStack(), InOrder()

    def in_turn(self, act: Callable[[], object], *, any_case: bool = False) -> None:
        """End the stroke under way, and act once every click has been applied.

        Unless it suits `any_case`, the act is dropped if another case has been opened by then.
        """
        self.end_drag()
        state, key = self._state, self._state.key

        def take_turn() -> None:
            if any_case or state.key == key:
                act()
            else:
                state.update(notice=_TOO_LATE)

        self.order.do(state.guarded(take_turn) if self.order.waiting else take_turn)

    def drop_strokes(self) -> None:
        """Forget the clicks that have yet to be applied, and all that waits for them."""
        self.order.clear()
        self._state.update(drag=None, strokes=())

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
        if (finding := state.current_finding) is None or state.finding is None or not state.opened:
            self.end_drag()
            state.update(notice="No finding is chosen. N goes to the next.")
            return
        number, region = state.finding + 1, state.opened.region

        def act() -> None:
            if decision is None:
                after, word = finding.taken(state.corrections), "taken"
            else:
                after = state.corrections.marked(finding.voxels, decision, region)
                word = DECISIONS[decision]
            name, said = f"the decision on finding {number}", f"Finding {number} is {word}. "
            self._correct(after, name, finding.voxel, None, region, said)

        self.in_turn(act)

    def end_drag(self) -> None:
        """Finish the click or the stroke under way, if there is one."""
        state, drag = self._state, self._state.drag
        if drag is not None:
            state.update(drag=None, strokes=(*state.strokes, drag))
            self.order.do(partial(self._apply, drag, state.key, state.region))

    def _apply(self, stroke: Stroke, key: str | None, region: str) -> None:
        state, opened, before = self._state, self._state.opened, self._state.corrections

        def done(after: Corrections) -> None:
            middle = stroke.places[len(stroke.places) // 2].tolist()
            try:
                name, now = _NAMES.get(stroke.tool, "the click"), state.corrections
                after = after if now is before else now.updated(after.difference(before))
                self._correct(after, name, middle, stroke.through, region)
            except PbnnError as error:
                failed(error)
            state.update(strokes=state.strokes[1:])

        def failed(error: PbnnError) -> None:
            self.drop_strokes()  # A verdict that follows was meant for the corrected outline.
            state.update(error=f"That stroke was not saved. {error}")

        here = opened is not None and opened.key == key and region in state.masks
        if not (opened and here and len(points := stroke.points(opened.snapshot.grid.shape))):
            state.update(strokes=state.strokes[1:], notice=state.notice if here else _TOO_LATE)
            return
        work = partial(stroke.applied, opened.scene(state.masks, region), before, points)
        if stroke.tool in _NAMES:  # The brush takes no time.
            done(work())
        else:
            self.order.start(work, done=done, failed=failed)

    def discard(self) -> None:
        state = self._state

        def act() -> None:
            if state.opened and state.corrections.regions:
                region, marks = next(iter(state.corrections.regions.items()))
                middle, shape = marks.voxels[marks.voxels.size // 2], state.opened.prediction.shape
                voxel = list(map(int, np.unravel_index(middle, shape)))
                name = "the discarding of your corrections"
                self._correct(Corrections(), name, voxel, None, region)
                state.update(notice="Your corrections are discarded. Ctrl+Z brings them back.")

        self.in_turn(act)

    def show(self, corrections: Corrections, **change: Any) -> None:
        """Put corrections on the prediction that is on screen, with any other change of state."""
        state, viewer = self._state, self._viewer_controller
        opened = change.get("opened", state.opened)
        assert opened is not None and viewer.state.maps is not None
        state.masks = opened.masks(corrections)
        state.outlines = opened.outlines(state.masks, corrected=bool(corrections))
        if corrections or state.corrections:
            mask, changes = state.masks[opened.region], viewer.state.maps.arrays[CORRECTIONS]
            np.subtract(mask.view(np.int8), opened.prediction.view(np.int8), out=changes)
            viewer.put_overlay(CORRECTIONS, OVERLAYS[CORRECTIONS], changes)
            viewer.show_overlay(CORRECTIONS, True)
        state.corrections = corrections
        state.update_case(edits=state.edits + 1, **change)

    def _correct(
        self,
        after: Corrections,
        name: str,
        voxel: Sequence[float],
        axis: int | None,
        region: str,
        said: str = "",
    ) -> None:
        state, before, mask = self._state, self._state.corrections, self._state.masks.get(region)

        def apply(forward: bool) -> None:
            assert state.opened is not None
            change = (before, after) if forward else (after, before)
            self.show(state.review.correct(state.opened, *change))

        if state.key and after != before and self._viewer_controller.state.maps:
            apply(True)
            self.actions.push(Action(state.key, name, apply, voxel, axis, region))
        if mask is not None:
            state.update(notice=Change.between(mask, state.masks[region], region, said).text)
