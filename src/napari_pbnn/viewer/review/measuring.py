"""The measures of the mask as it stands, and the reader's own: rulers, diameters and key images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.data.corrections import EXCLUDED
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.windowing import IMAGE_LABELS
from napari_pbnn.review.annotations import DraggedDiameters, KeyImage
from napari_pbnn.review.approved import standing_result
from napari_pbnn.review.corrections import Ruler
from napari_pbnn.review.opened import Opened
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import JobRunner, Report, soon
from napari_pbnn.viewer.review import layouts
from napari_pbnn.viewer.review.calipers import SHORTEST_MM, Calipers
from napari_pbnn.viewer.review.editing import Action, Editing
from napari_pbnn.viewer.review.navigation import Navigation
from napari_pbnn.viewer.review.state import ReviewState

Revision = Callable[[Any], Any]
"""Gives the new value of a field of `Annotations` from its present one."""

MOST_KEY_IMAGES = 6
_PAUSE_MS = 250  # Between the strokes of one correction, nothing is measured.


class Measuring:
    """Keeps `state.result`, the diameters and the map of uncertainty in step with the mask."""

    def __init__(
        self, state: ReviewState, viewer: Controller, navigation: Navigation, editing: Editing
    ) -> None:
        self._state, self._viewer = state, viewer
        self._navigation, self._editing = navigation, editing
        self._runner, self._later = JobRunner(), soon(self._measure, ms=_PAUSE_MS)
        self.next_case: Callable[[], Opened | None] = lambda: None
        """Gives the case that is fetched ahead, which is then measured ahead too."""
        self._ahead = JobRunner()
        self._made_of: tuple[Any, ...] = ()
        self._map_is_corrected = False
        state.watch(self._withdraw, "opened", "edits", "record", "updating", "strokes")

    @property
    def busy(self) -> bool:
        return self._runner.busy or self._ahead.busy or self._later.isActive()

    def end(self) -> None:
        self._later.stop()
        self._runner.cancel()
        self._ahead.cancel()
        self._made_of = ()

    def _withdraw(self) -> None:
        state, before = self._state, self._made_of
        dragged = state.record and state.record.annotations.diameters
        if (now := (state.opened, state.edits, dragged, state.changing)) != before:
            self._made_of = now
            self._runner.cancel()
            self._ahead.cancel()
            same_mask = now[:2] == before[:2]
            state.update(result=None, diameters=state.diameters * same_mask, calipers=None)
            self._later.start()

    def _measure(self) -> None:
        state, opened, corrections = self._state, self._state.opened, self._state.corrections
        if opened is None or state.record is None or state.changing:
            return
        said, remap = state.record.annotations, bool(corrections.regions) or self._map_is_corrected

        def work(report: Report) -> Result:
            result = standing_result(opened, corrections, said)
            if remap:
                report(layouts.risk_map(opened, result))
            return _measured(result, report)

        def show_map(risk: NDArray) -> None:
            self._map_is_corrected = bool(corrections.regions)
            self._viewer.put_overlay(layouts.RISK, layouts.OVERLAYS[layouts.RISK], risk)

        def done(result: Result) -> None:
            measures = result.measures
            own = [focus for focus in measures.foci if focus.rano.by_reader]
            foci = dict.fromkeys([*(measures.targets or measures.foci[:1]), *own])
            state.update(result=result, diameters=tuple(focus.rano for focus in foci))
            if (coming := self.next_case()) and not (coming.earlier or coming.hidden.uncertainty):
                # Its views share what is measured. A fault will be met again when it is opened.
                self._ahead.start(partial(_measured, coming.result), done=id, failed=id)

        self._runner.start(work, step=show_map, done=done, failed=state.fail)

    # Rulers and diameters

    def handles(self, through: int, index: int) -> Iterator[Calipers]:
        """The rulers and diameters that lie in a slice."""
        state = self._state
        if state.opened is None or state.record is None:
            return
        grid = state.opened.snapshot.grid
        for ruler in state.record.rulers:
            if (ruler.axis, ruler.index(grid)) == (through, index):
                yield Calipers(through, ruler.ends(grid)[None], of=ruler)
        for pair in state.diameters:
            if (0, pair.slice) == (through, index):
                yield Calipers(0, np.array([pair.long, pair.perpendicular]), of=pair)

    def drag_to(self, place: NDArray, *, lock: bool = True) -> None:
        if held := self._state.calipers:
            there = self.handles(held.through, round(held.lines[0, 0, held.through]))
            others = [each.lines[0] for each in there if lock and each.of != held.of]
            self._state.update(calipers=held.to(place, others))

    def let_go(self) -> None:
        """Keep the ruler or the diameters that are in hand."""
        state, held = self._state, self._state.calipers
        state.update(calipers=None)
        if held is None or state.opened is None:
            return
        if np.linalg.norm(held.lines[:, 1] - held.lines[:, 0], axis=1).min() < SHORTEST_MM:
            return
        grid = state.opened.snapshot.grid
        rulers = [Ruler.between(line, held.through, grid) for line in held.lines]
        if isinstance(held.of, Diameters):
            pair = Diameters.drawn(*held.lines.tolist())
            state.update(diameters=tuple(pair if d == held.of else d for d in state.diameters))
            swap = self._swapping(held.of, DraggedDiameters(*rulers))
            self._annotate("the dragged diameters", held.lines[0, 0], 0, diameters=swap)
        elif rulers[0] != held.of:
            self._swap_ruler("the ruler", held.of, rulers[0])

    def drop_last_ruler(self) -> None:
        def act() -> None:
            if (record := self._state.record) and record.rulers and self._state.opened:
                self.delete(record.rulers[-1])

        self._editing.in_turn(act)

    def delete(self, item: Ruler | Diameters | KeyImage) -> None:
        """Delete a ruler or a key image, or have dragged diameters measured again."""
        if isinstance(item, Ruler):
            self._swap_ruler("the deletion of the ruler", item, None)
        elif isinstance(item, KeyImage):
            name = "the deletion of the key image"
            self._annotate(name, key_images=lambda now: tuple(k for k in now if k != item))
        else:
            others = self._swapping(item)
            self._annotate("the resetting of the diameters", item.long[0], 0, diameters=others)

    def _swapping(self, pair: Diameters, *new: DraggedDiameters) -> Revision:
        """Takes `pair` out of the dragged diameters, and puts `new` in."""
        state, middle = self._state, np.mean([pair.long, pair.perpendicular], axis=(0, 1))
        assert state.opened is not None
        grid = state.opened.snapshot.grid

        def stays(each: DraggedDiameters) -> bool:
            return not np.allclose(np.mean(each.ends(grid), axis=(0, 1)), middle, atol=0.05)

        return lambda now: (*filter(stays, now), *new)

    def _swap_ruler(self, name: str, old: Ruler | None, new: Ruler | None) -> None:
        state, opened, ruler = self._state, self._state.opened, new or old
        assert opened is not None and ruler is not None
        key, middle = opened.key, ruler.ends(opened.snapshot.grid).mean(axis=0)

        def apply(forward: bool) -> None:
            for each, present in ((old, not forward), (new, forward)):
                if each is not None:
                    state.review.set_ruler(key, each, present=present)
            state.update_case()

        action = Action(key, name, apply, middle.tolist(), ruler.axis)
        self._editing.in_turn(partial(self._do, action))

    # What the reader says of the case

    def mark_key_image(self) -> None:
        """Choose the slice on screen for the report, or drop it if it is chosen."""
        camera, sequence = self._navigation.camera, self._state.sequence
        self._editing.in_turn(partial(self._mark, camera.through, camera.point, sequence))

    def _mark(self, axis: int, point: tuple[int, ...], sequence: str) -> None:
        state = self._state
        if state.opened is None or state.record is None:
            return
        grid, chosen = state.opened.snapshot.grid, state.record.annotations.key_images
        new = KeyImage(PLANES[axis], sequence, grid.to_patient(point).tolist())
        for each in chosen:
            same = (each.plane, each.sequence) == (new.plane, new.sequence)
            if same and each.voxel(grid)[axis] == point[axis]:
                self.delete(each)
                state.update(notice="This slice is no longer a key image.")
                return
        if new.sequence not in (self._viewer.state.maps.images if self._viewer.state.maps else ()):
            state.update(notice="This case lacks the sequence on screen. Choose another.")
        elif len(chosen) >= MOST_KEY_IMAGES:
            state.update(notice=f"The report holds {len(chosen)} key images. Delete one first.")
        else:
            self._annotate("the key image", point, axis, key_images=lambda now: (*now, new))
            what = f"{new.plane} slice of {IMAGE_LABELS[new.sequence]}"
            state.update(notice=f"This {what} is key image {len(chosen) + 1}.")

    def set_treated(self, treated: bool, reload: Callable[[], object]) -> None:
        """Mark the study as treated or not. `reload` shows its read-outs as they then are."""
        self._annotate('the mark "treated"', then=reload, treated=lambda _: treated)

    def set_no_tumour(self, no_tumour: bool) -> None:
        """Say that there is no tumour, which erases the mask; or take that back with the marks."""
        self._editing.in_turn(partial(self._set_no_tumour, no_tumour))

    def _set_no_tumour(self, no_tumour: bool) -> None:
        state, opened = self._state, self._state.opened
        if opened is None:
            return
        key, before = opened.key, state.corrections
        after = replace(before, regions={})
        if no_tumour:
            after = after.marked(opened.snapshot.predicted[WHOLE], EXCLUDED)

        def apply(forward: bool) -> None:
            assert state.opened is not None
            state.review.annotate(key, no_tumour=no_tumour == forward)
            change = (before, after) if forward else (after, before)
            self._editing.show(state.review.correct(state.opened, *change))

        self._do(Action(key, 'the mark "no tumour"', apply))
        said = "The outline is erased." if no_tumour else "The model's outline is back."
        state.update(notice=f"{said} Ctrl+Z undoes that.")

    def _annotate(
        self,
        name: str,
        voxel: Sequence[float] | NDArray | None = None,
        axis: int | None = None,
        then: Callable[[], object] = lambda: None,
        **revisions: Revision,
    ) -> None:
        """Each field is revised only when its turn comes, so that earlier changes to it stay."""
        state, key = self._state, self._state.key
        assert key is not None

        def apply(before: dict[str, Any], after: dict[str, Any], forward: bool) -> None:
            state.review.annotate(key, **(after if forward else before))
            state.update_case()
            then()

        def act() -> None:
            before = {field: getattr(state.review.annotations(key), field) for field in revisions}
            after = {field: revise(before[field]) for field, revise in revisions.items()}
            if before != after:
                place = None if voxel is None else list(voxel)
                self._do(Action(key, name, partial(apply, before, after), place, axis))

        self._editing.in_turn(act)

    def _do(self, action: Action) -> None:
        action.apply(True)
        self._editing.actions.push(action)


def _measured(result: Result, report: Report) -> Result:
    """Have a result keep its measures, in steps between which the work can be dropped."""
    for region in result.regions:
        result.for_region(region).assessment()
        report(None)
    result.measures  # noqa: B018
    return result
