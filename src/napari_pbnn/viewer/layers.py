"""napari's layer list, kept in step with the state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer

from napari_pbnn.viewer.compat import QuickLayer, assign_panes, batched, measured_once
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import UNCERTAINTY_MAPS, Layout, Overlay
from napari_pbnn.viewer.plugin import GEOMETRY, UNFINISHED
from napari_pbnn.viewer.slots import SCAN, Slot, make_layer, most_urgent, slots_of, style

_SMALLEST_SCALE = 0.001
_LAYERS_A_TURN = 3  # So many take about as long as the very first.
_REST_MS = 150  # Without a change of slice, after which the thumbnails are drawn.
# The pixels between panes, and how many of the user's own layers share a further pane.
_GRID = {"spacing": 16, "stride": 4}


class Layers:
    """Keeps one layer for each slot of the layout, and no others.

    Adding a layer takes far longer than changing its data, so a new case or layout takes over the
    layers that are there. Unless `captioned`, they write neither names nor scales on the canvas.
    Unless `active`, there are none.
    """

    def __init__(
        self, viewer: Viewer, controller: Controller, *, captioned: bool = True, active: bool = True
    ) -> None:
        self._viewer, self._controller, self._state = viewer, controller, controller.state
        self._list, self._captioned = viewer.layers, captioned
        self._layers: dict[Slot, QuickLayer] = {}
        self._styles: dict[Layer, Overlay] = {}
        self._hidden_panes: set[int] = set()
        self._deleted: set[Slot] = set()
        self._maps: Maps | None = None
        self._grid_before: dict[str, Any] | None = None
        self._own_change, self._active = False, active
        self._covered = self._controls_shown = False
        self._later, self._rested = soon(self._catch_up), soon(self._finish_slice, ms=_REST_MS)
        self._list.events.removed.connect(self._on_removed)
        viewer.dims.events.point.connect(self._on_slice)
        self._state.watch(self._arrange, "maps", "layout", "overlay_revision")
        self._state.watch(self._restore_deleted, "result_request", "shown")
        self._state.watch(self._show, "shown", "bare")
        self._state.watch(self._refresh, "revision")
        self._state.watch(self.scale_uncertainty, "maps", "revision", "per_image_scale")
        self._state.watch(self._mark_unfinished, "maps", "sampling", "result", "redrawing")

    @property
    def busy(self) -> bool:
        """Whether layers are still being added, or have yet to catch up."""
        return self._later.isActive() or self._rested.isActive()

    @property
    def layout(self) -> Layout:
        return self._state.layout

    def activate(self, active: bool) -> None:
        """Make the layers, or remove them."""
        if active != self._active:
            self._active = active
            self._arrange()

    def cover(self, covered: bool) -> None:
        """While painted panes hide the layers, those follow the slice only once it rests."""
        before, self._covered = self._covered, covered
        for layer in self._layers.values():
            layer.covered = covered
        if before and not covered:
            self._finish_slice()

    def owns(self, layer: Layer) -> bool:
        return self._slot_of(layer) is not None

    def content_of(self, layer: Layer) -> str:
        """The sequence or overlay that a layer holds, or nothing if the layer is not ours."""
        return slot.content if (slot := self._slot_of(layer)) else ""

    def showing(self, content: str) -> list[QuickLayer]:
        """The layers of one sequence or overlay."""
        return [layer for slot, layer in self._layers.items() if slot.content == content]

    def places(self) -> dict[tuple[int, int], int]:
        """Which of the layout's panes lies at each (row, column) of the canvas."""
        grid, layers = self._viewer.canvas.grid, list(self._list)
        shown = {
            s.pane: each for s, each in self._layers.items() if each.visible and each in layers
        }
        return {grid.position(layers.index(layer), layers): pane for pane, layer in shown.items()}

    def set_window(self, sequence: str, black: float, white: float) -> None:
        """Set a sequence's black and white levels, in every pane and layout."""
        assert self._state.maps is not None
        self._state.maps.windows[sequence] = (black, white)
        with self._changing():
            for layer in self.showing(sequence):
                if tuple(layer.contrast_limits) != (black, white):
                    layer.contrast_limits = (black, white)

    def detach(self) -> None:
        """Stop following the viewer."""
        self._later.stop()
        self._rested.stop()
        self._list.events.removed.disconnect(self._on_removed)
        self._viewer.dims.events.point.disconnect(self._on_slice)
        self._layers, self._styles, self._maps = {}, {}, None

    def _slot_of(self, layer: Layer) -> Slot | None:
        return next((slot for slot, each in self._layers.items() if layer == each), None)

    # Which layers there are

    def _arrange(self) -> None:
        state, grid = self._state, self._viewer.canvas.grid
        maps = state.maps if self._active and not state.layout.painted else None
        if maps is not self._maps:
            self._maps = maps
            self._deleted.clear()
        adding = False
        with self._changing():
            if maps is not None:
                wanted = now = [
                    slot for slot in slots_of(state.layout, maps) if slot not in self._deleted
                ]
                if self._grid_before is None or state.adding_layers:
                    # Filling an empty viewer all at once would freeze it for seconds.
                    self._grid_before = self._grid_before or grid.model_dump()
                    there = len(self._layers)
                    now = most_urgent(wanted, state.layout, there + min(there or 1, _LAYERS_A_TURN))
                if adding := now != wanted:
                    self._later.start()
                selected = self._list.selection.active
                self._rebuild(maps, now)
                if not adding:
                    self._select(selected)
            elif self._grid_before is not None:
                with self._list.batched_update():
                    while self._layers:
                        self._list.remove(self._layers.popitem()[1])
                grid.update(self._grid_before)
                self._styles, self._grid_before = {}, None
            self.scale_uncertainty()
            self._mark_unfinished()
            # To the dock, an overlay whose every layer was deleted is one that is not shown.
            gone = {slot.content for slot in self._deleted if not self.showing(slot.content)}
            state.update(shown=state.shown - gone, adding_layers=adding)

    def _rebuild(self, maps: Maps, slots: Sequence[Slot]) -> None:
        layout, before = self._state.layout, self._layers
        self._layers = self._reuse(slots)
        panes, panes_before = (
            [(layer, slot.pane) for slot, layer in each.items()] for each in (self._layers, before)
        )
        hidden = {number for number, pane in enumerate(layout.panes) if pane.hidden}
        # Without a grid, the user's own layers lie over a single pane and do not halve it.
        shown = len(layout.panes) - len(hidden)
        # Room is kept for the scans to come, since each new grid has every shader compiled again.
        columns = -(-shown // layout.rows) if len(slots) < shown and not self._deleted else -1
        grid = {**_GRID, "shape": (layout.rows, columns), "enabled": shown > 1}
        same = (panes, hidden) == (panes_before, self._hidden_panes)
        same &= grid.items() <= self._viewer.canvas.grid.model_dump().items()
        self._hidden_panes = hidden
        with nullcontext() if same else batched(self._viewer, **grid):
            assign_panes(dict(panes))
            for layer in [each for each in before.values() if not self.owns(each)]:
                self._list.remove(layer)
            self._styles = {each: look for each, look in self._styles.items() if self.owns(each)}
            with measured_once(self._viewer, self._layers.values()):
                for slot, layer in self._layers.items():
                    self._fill(maps, slot, layer)
            self._name(maps)
            if panes != panes_before:
                self._put_in_order()
            self._show()

    def _select(self, selected: Layer | None) -> None:
        """Select the user's own layer again, or else a scan."""
        if selected is not None and selected in self._list and not self.owns(selected):
            self._list.selection.active = selected
        elif showing := [s for s in self._layers if s.pane not in self._hidden_panes]:
            first = max(showing, key=lambda slot: slot.content == "flair")
            self._list.selection.active = self._layers[first]

    def _reuse(self, wanted: Sequence[Slot]) -> dict[Slot, QuickLayer]:
        """Give each slot its own layer, else one of its content or kind, else a new one."""
        free, found = dict(self._layers), {}
        for alike in (slice(0, None), slice(1, None), slice(2, None)):
            for slot in wanted:
                old = next((each for each in free if each[alike] == slot[alike]), None)
                if old is not None and slot not in found:
                    found[slot] = free.pop(old)
        return {slot: found[slot] if slot in found else self._make(slot.kind) for slot in wanted}

    def _make(self, kind: str) -> QuickLayer:
        layer = make_layer(kind, captioned=self._captioned)
        if kind == SCAN:
            layer.events.contrast_limits.connect(self._on_window)
        layer.events.visible.connect(self._on_visible)
        layer.covered = self._covered
        return layer

    def _fill(self, maps: Maps, slot: Slot, layer: Layer) -> None:
        if (array := maps.image(slot.content)) is not layer.data:
            layer.data = array
            layer.metadata[GEOMETRY] = maps.case.geometry
            if not layer.visible:
                # napari draws no thumbnail of a hidden layer, and measures it only if it is moved.
                # The thumbnail and the sliders' range would stay those of the last case.
                layer.thumbnail = np.zeros_like(layer.thumbnail)
                layer.translate = layer.translate
        if slot.kind == SCAN:
            black, white = maps.window_of(slot.content)
            if tuple(layer.contrast_limits) != (black, white):
                layer.contrast_limits_range = (black, black + 2 * (white - black))
                layer.contrast_limits = (black, white)
            if layer.visible != (shown := slot.pane not in self._hidden_panes):
                layer.visible = shown
            return
        if (overlay := maps.overlays[slot.content]) != self._styles.get(layer):
            self._styles[layer] = overlay
            style(layer, overlay)
        layer.editable = overlay.editable

    def _name(self, maps: Maps) -> None:
        panes = self._state.layout.panes
        names: dict[Layer, str] = {}
        for (number, content, kind), layer in self._layers.items():
            name = caption = panes[number].title(maps.case)
            if kind != SCAN:
                last = max(index for index, pane in enumerate(panes) if content in pane.overlays)
                name = content if number == last else f"{content} on {caption}"
            if name == "uncertainty":
                name = self._uncertainty_caption()
            names[layer] = f"{name} ({number + 1})" if name in names.values() else name
        changed = [layer for layer, name in names.items() if layer.name != name]
        for layer in changed:  # napari would number a name that another layer still has.
            if layer.name in names.values():
                layer.name += " before"
        for layer in changed:
            layer.name = names[layer]

    def _put_in_order(self) -> None:
        """List our layers pane by pane, ahead of the user's own."""
        for index, layer in enumerate(self._layers.values()):
            if layer not in self._list:
                self._list.insert(index, layer)
            elif (found := self._list.index(layer)) != index:
                self._list.move(found, index)

    # What they show

    def _show(self) -> None:
        state, turning = self._state, []
        with self._changing():
            for slot, layer in self._layers.items():
                if slot.kind == SCAN:
                    continue
                shown = slot.content in state.shown
                # Hiding a layer lays all the panes out anew, which is too slow to do for each.
                repeated = len(self.showing(slot.content)) > 1
                lit = not state.bare and (shown or not repeated)
                if bool(layer.opacity) != lit:
                    layer.opacity = self._styles[layer].opacity * lit
                visible = shown or (repeated and layer.visible)
                if layer.visible != (visible and slot.pane not in self._hidden_panes):
                    turning.append(layer)
            many = len(turning) > 1 and self._viewer.canvas.grid.enabled
            with batched(self._viewer, enabled=True) if many else nullcontext():
                for layer in turning:
                    layer.visible = not layer.visible

    def _refresh(self) -> None:
        if self._maps is not None and self._controller.revised_on_screen:
            for content in self._maps.pop_rewritten():
                for layer in self.showing(content):
                    layer.redraw()
                    self._rested.start()

    def _on_slice(self) -> None:
        self.scale_uncertainty()
        self._rested.start()

    def _finish_slice(self) -> None:
        for layer in self._layers.values():
            layer.catch_up(self._viewer.dims)

    def _uncertainty_caption(self) -> str:
        state = self._state
        if not state.uncertainty_is_known:
            return "no uncertainty given"
        return state.uncertainty_shown + ", per image" * state.per_image_scale

    def scale_uncertainty(self) -> None:
        """Name and scale the uncertainty layer. A scale per image follows the slice on screen."""
        top = UNCERTAINTY_MAPS[self._state.uncertainty_shown].top
        layers, dims = self.showing("uncertainty"), self._viewer.dims
        for layer in layers:
            if self._state.per_image_scale and dims.ndim >= 3:
                point = np.clip(np.round(dims.point[-3:]), 0, np.subtract(layer.data.shape, 1))
                on_screen = tuple(
                    slice(None) if axis in dims.displayed else int(index)
                    for axis, index in enumerate(point, dims.ndim - 3)
                )
                top = max(float(layer.data[on_screen].max()), _SMALLEST_SCALE)
            if layer.contrast_limits[1] != top:
                layer.contrast_limits = (0, top)
        if layers and layers[-1].name != self._uncertainty_caption():
            layers[-1].name = self._uncertainty_caption()

    def _mark_unfinished(self) -> None:
        unfinished = not self._state.final
        for slot, layer in self._layers.items():
            layer.metadata[UNFINISHED] = (
                unfinished and slot.kind != SCAN and slot.content != "truth"
            )

    # What the user does to them

    @contextmanager
    def _changing(self) -> Iterator[None]:
        before, self._own_change = self._own_change, True
        try:
            yield
        finally:
            self._own_change = before

    def _changed_by_user(self, layer: Layer) -> Slot | None:
        return None if self._own_change else self._slot_of(layer)

    def _on_visible(self, event: Any) -> None:
        slot = self._changed_by_user(event.source)
        if slot and slot.pane in self._hidden_panes:
            self._later.start()  # It would show under another pane's caption.
        elif slot and slot.kind != SCAN:
            self._controller.show_overlay(slot.content, event.source.visible)

    def _on_window(self, event: Any) -> None:
        if slot := self._changed_by_user(event.source):
            self.set_window(slot.content, *event.source.contrast_limits)

    def _on_removed(self, event: Any) -> None:
        if slot := self._changed_by_user(event.value):
            del self._layers[slot]
            self._deleted.add(slot)
            self._later.start()

    def _catch_up(self) -> None:
        """Add the next layer, or follow what the user did. With no scan left, close the case."""
        scans_shown = len(self._layers) >= len(self._state.layout.panes)
        if self._deleted and not any(slot.kind == SCAN for slot in self._layers):
            self._controller.close()
        elif self._state.adding_layers and scans_shown and not self._controls_shown:
            self._controls_shown = True  # The first time, they make napari lay its window out anew.
            self._select(self._list.selection.active)
            self._later.start()
        else:
            self._arrange()

    def _restore_deleted(self) -> None:
        back = {s for s in self._deleted if s.kind == SCAN or s.content in self._state.shown}
        if back and not self._own_change:
            self._deleted -= back
            self._arrange()
