"""napari's layer list, kept in step with the state."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils import Colormap, DirectLabelColormap
from napari.utils.colormaps import ensure_colormap

from napari_pbnn.cases.case import SEQUENCE_LABELS
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import DOUBTS, OVERLAYS
from napari_pbnn.viewer.plugin import GEOMETRY, PLACEMENT, UNFINISHED

_NOTHING = np.zeros((1, 1, 1), np.uint8)
_SMALLEST_SCALE = 0.001


class Slot(NamedTuple):
    """A place in a pane, and the sequence or overlay that fills it."""

    pane: int
    content: str


class Layers:
    """One layer for each slot of the layout.

    napari fills its grid with equal runs of the layer list, so every pane needs the same number of
    layers, in order and ahead of the user's own. Hidden spares make up the number. Layers are kept
    from case to case, because adding one takes far longer than changing its data.
    """

    def __init__(self, viewer: Viewer, controller: Controller) -> None:
        self._viewer, self._controller, self._state = viewer, controller, controller.state
        self._list = viewer.layers
        self._layers: dict[Slot, Layer] = {}
        self._deleted: set[Slot] = set()
        self._maps: Maps | None = None
        self._grid_before: dict[str, Any] | None = None
        self._own_change = False
        self._repair = soon(self._mend)
        self._events = [
            (self._list.events.removed, self._on_removed),
            (self._list.events.moved, self._on_disturbed),
            (self._list.events.reordered, self._on_disturbed),
            (self._list.events.inserted, self._on_disturbed),
            (viewer.dims.events.point, self.scale_doubt),
        ]
        for event, callback in self._events:
            event.connect(callback)
        self._state.watch(self._arrange, "maps", "layout")
        self._state.watch(self._restore_deleted, "result_request", "shown")
        self._state.watch(self._show, "shown")
        self._state.watch(self._refresh, "revision")
        self._state.watch(self.scale_doubt, "maps", "revision", "per_image_scale")
        self._state.watch(self._mark, "maps", "sampling", "result")

    @property
    def busy(self) -> bool:
        """Whether layers are still being added or put in order."""
        return self._repair.isActive()

    def owns(self, layer: Layer) -> bool:
        return any(layer == own for own in self._layers.values())

    def showing(self, content: str) -> list[Layer]:
        """The layers of one sequence or overlay."""
        return [layer for slot, layer in self._layers.items() if slot.content == content]

    def detach(self) -> None:
        """Stop following the viewer."""
        self._repair.stop()
        for event, callback in self._events:
            event.disconnect(callback)
        self._layers.clear()
        self._maps = None

    # Which layers there are

    def _slots(self) -> list[Slot]:
        maps, panes = self._state.maps, self._state.layout.panes
        if maps is None:
            return []
        depth = 1 + max(len(pane.overlays) for pane in panes)
        slots: list[Slot] = []
        for number, pane in enumerate(panes):
            contents = [pane.sequence, *(name for name in pane.overlays if name in maps.arrays)]
            filled = [
                slot for name in contents if (slot := Slot(number, name)) not in self._deleted
            ]
            slots += filled + [Slot(number, f"spare {n}") for n in range(depth - len(filled))]
        return slots

    def _arrange(self) -> None:
        state, grid = self._state, self._viewer.canvas.grid
        new_case = state.maps is not self._maps
        if new_case:
            self._maps = state.maps
            self._deleted.clear()
        slots = self._slots()
        with self._changing():
            if new_case:
                for slot in self._layers.keys() & slots:
                    self._fill(slot, self._layers[slot])
            if slots:
                if self._grid_before is None:
                    self._grid_before = grid.model_dump()
                stride = len(slots) // len(state.layout.panes)
                shape = (state.layout.rows, -1)
                if new_case or (grid.stride, grid.shape) != (stride, shape):
                    grid.update({"stride": stride, "shape": shape, "spacing": 16, "enabled": True})
            self._rebuild(slots)
            if not slots and self._grid_before is not None:
                grid.update(self._grid_before)
                self._grid_before = None
        self.scale_doubt()
        self._mark()
        # To the dock, an overlay whose every layer was deleted is one that is not shown.
        gone = {slot.content for slot in self._deleted if not self.showing(slot.content)}
        with self._changing():
            state.update(shown=state.shown - gone)

    def _rebuild(self, slots: list[Slot]) -> None:
        selected = self._list.selection.active
        if unwanted := self._layers.keys() - slots:
            with self._list.batched_update():
                for slot in unwanted:
                    self._list.remove(self._layers.pop(slot))
        for place in reversed(range(len(self._layers))):  # Each move is slow, so make few.
            if not self.owns(self._list[place]):
                self._list.move(place, len(self._list))
        for place, slot in enumerate(slots):
            if slot not in self._layers:
                last_so_far = place == len(self._layers)
                self._layers[slot] = self._make(slot)
                self._list.insert(place, self._layers[slot])
                if last_so_far:  # Filling an empty viewer in one go would freeze it for seconds.
                    self._repair.start()
                    break
            elif (found := self._list.index(self._layers[slot])) != place:
                self._list.move(found, place)
        if selected is not None and selected in self._list and not self.owns(selected):
            self._list.selection.active = selected
        elif scan := self.showing("flair") or self.showing(slots[0].content if slots else ""):
            self._list.selection.active = scan[0]

    def _make(self, slot: Slot) -> Layer:
        overlay = OVERLAYS.get(slot.content)
        common = {"name": self._name(slot), **PLACEMENT}
        layer: Layer
        if slot.content in SEQUENCE_LABELS:
            layer = Image(
                _NOTHING.astype(np.float32), rgb=False, interpolation2d="linear", **common
            )
            layer.name_overlay.update({"box": False, "visible": True})
        elif overlay is None:
            return Image(_NOTHING, rgb=False, visible=False, **common)
        elif overlay.colours:
            colours: dict[int | None, str] = {None: "transparent", 0: "transparent"}
            colours.update(overlay.colours.items())
            colormap = DirectLabelColormap(color_dict=colours)
            layer = Labels(_NOTHING.astype(np.int8), colormap=colormap, **common)
            layer.contour = int(overlay.outline)
        else:
            faded = _fading_in(overlay.colormap)
            layer = Image(_NOTHING.astype(np.float32), rgb=False, colormap=faded, **common)
            layer.contrast_limits = (0, 1)
            layer.colorbar.size, layer.colorbar.font_size = (8, 90), 7
            layer.colorbar.position, layer.colorbar.box = "bottom_right", False
            layer.colorbar.visible = True
            caption = {"position": "top_right", "font_size": 8, "box": False, "visible": True}
            layer.name_overlay.update(caption)
        if overlay is not None:
            layer.opacity, layer.blending = overlay.opacity, "translucent_no_depth"
            layer.visible = slot.content in self._state.shown
            layer.events.visible.connect(partial(self._on_visible, slot.content))
        self._fill(slot, layer)
        return layer

    def _fill(self, slot: Slot, layer: Layer) -> None:
        maps = self._maps
        assert maps is not None
        if slot.content in SEQUENCE_LABELS:
            image = maps.case.sequences.get(slot.content)
            layer.data = np.zeros(maps.case.brain.shape, np.float32) if image is None else image
            layer.name = self._name(slot)
            black, white = maps.windows.get(slot.content, (0, 1))
            layer.contrast_limits_range = (black, black + 2 * (white - black))
            layer.contrast_limits = (black, white)
        elif slot.content in OVERLAYS:
            layer.data = maps.arrays[slot.content]
            layer.editable = False
        else:
            return
        layer.metadata[GEOMETRY] = maps.case.geometry

    def _name(self, slot: Slot) -> str:
        assert self._maps is not None
        pane, content = slot
        if content in SEQUENCE_LABELS:
            return SEQUENCE_LABELS[content] + (
                " missing" if content in self._maps.case.missing else ""
            )
        panes = self._state.layout.panes
        sequence = SEQUENCE_LABELS[panes[pane].sequence]
        if content not in OVERLAYS:
            return f"({content} of {sequence})"
        last = max(number for number, each in enumerate(panes) if content in each.overlays)
        return content if pane == last else f"{content} on {sequence}"

    # What they show

    def _show(self) -> None:
        with self._changing():
            for slot, layer in self._layers.items():
                shown = slot.content in self._state.shown
                if slot.content not in OVERLAYS:
                    continue
                # Hiding a layer lays all the panes out anew, which is too slow to do for each.
                repeated = len(self.showing(slot.content)) > 1
                if repeated and bool(layer.opacity) != shown:
                    layer.opacity = OVERLAYS[slot.content].opacity * shown
                if layer.visible != shown and (shown or not repeated):
                    layer.visible = shown

    def _refresh(self) -> None:
        focus, revised = self._controller.focus, self._state.revised_slices
        if self._maps is None or (
            revised is not None and focus is not None and focus not in revised
        ):
            return
        for content in self._maps.pop_rewritten():
            for layer in self.showing(content):
                layer.refresh(thumbnail=False, highlight=False, extent=False)

    def scale_doubt(self) -> None:
        """Name and scale the map of doubt, which per image follows the slice on screen."""
        name = self._state.doubt_shown
        top = DOUBTS[name].top
        for layer in self.showing("uncertainty"):
            caption = name
            if self._state.per_image_scale and self._viewer.dims.ndim >= 3:
                dims = self._viewer.dims
                at = [
                    int(np.clip(round(p), 0, n - 1))
                    for p, n in zip(dims.point[-3:], layer.data.shape, strict=True)
                ]
                image = tuple(
                    slice(None) if axis + dims.ndim - 3 in dims.displayed else at[axis]
                    for axis in range(3)
                )
                top = max(float(layer.data[image].max()), _SMALLEST_SCALE)
                caption += ", per image"
            if layer.contrast_limits[1] != top:
                layer.contrast_limits = (0, top)
            if layer.name != caption:
                layer.name = caption

    def _mark(self) -> None:
        unfinished = not self._state.final
        for slot, layer in self._layers.items():
            layer.metadata[UNFINISHED] = unfinished and slot.content in OVERLAYS.keys() - {"truth"}

    # What the user does to them

    @contextmanager
    def _changing(self) -> Iterator[None]:
        before, self._own_change = self._own_change, True
        try:
            yield
        finally:
            self._own_change = before

    def _on_visible(self, content: str, event: Any) -> None:
        if not self._own_change:
            self._controller.show_overlay(content, event.source.visible)

    def _on_disturbed(self) -> None:
        if self._layers and not self._own_change:
            self._repair.start()

    def _on_removed(self, event: Any) -> None:
        slot = next((slot for slot, layer in self._layers.items() if layer is event.value), None)
        if self._own_change or slot is None:
            return
        del self._layers[slot]
        if slot.content in OVERLAYS or slot.content in SEQUENCE_LABELS:
            self._deleted.add(slot)
        self._repair.start()

    def _mend(self) -> None:
        """Go on adding layers, or put them back in order; with no scan left, close the case."""
        if self._deleted and not any(map(self.showing, SEQUENCE_LABELS)):
            self._controller.close()
        else:
            self._arrange()

    def _restore_deleted(self) -> None:
        wanted = self._state.shown | SEQUENCE_LABELS.keys()
        back = {slot for slot in self._deleted if slot.content in wanted}
        if back and not self._own_change:
            self._deleted -= back
            self._arrange()


def _fading_in(name: str) -> Colormap:
    """A colour map that is transparent at its low end, and changes fastest just above that."""
    levels = np.linspace(0, 1, 101)
    colours = ensure_colormap(name).map(0.25 + 0.75 * np.sqrt(levels))
    colours[:, 3] = np.interp(levels, (0.02, 0.1), (0, 0.9))
    return Colormap(colours, name=f"{name}, fading in")
