"""The layers that a layout needs, and how each kind is made and styled."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer
from napari.utils import DirectLabelColormap

from napari_pbnn.viewer.compat import Image, Labels, QuickLayer
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.overlays import Layout, Overlay, fading_in
from napari_pbnn.viewer.plugin import PLACEMENT

SCAN, MASK, MAP = "scan", "mask", "map"


class Slot(NamedTuple):
    """A place in a pane, and the sequence or overlay that fills it."""

    pane: int
    content: str
    kind: str


def slots_of(layout: Layout, maps: Maps) -> Iterator[Slot]:
    """Pane by pane, from the bottom up."""
    for number, pane in enumerate(layout.panes):
        yield Slot(number, pane.sequence, SCAN)
        for name in filter(maps.arrays.__contains__, pane.overlays):
            yield Slot(number, name, MASK if maps.overlays[name].colours else MAP)


def most_urgent(slots: Sequence[Slot], layout: Layout, count: int) -> list[Slot]:
    """So many of the slots, in their order: the scans on screen come first, then the prediction."""

    def rank(slot: Slot) -> tuple[bool, ...]:
        return layout.panes[slot.pane].hidden, slot.kind != SCAN, slot.content != "prediction"

    return list(filter(sorted(slots, key=rank)[:count].__contains__, slots))


def make_layer(kind: str, *, captioned: bool) -> QuickLayer:
    """An empty, hidden layer. If `captioned`, it writes its name or its scale on the canvas."""
    common, shape = {"visible": False, **PLACEMENT}, (1, 1, 1)
    caption: dict[str, Any] = {"box": False, "visible": captioned}
    if kind == MASK:
        return Labels(np.zeros(shape, np.int8), blending="translucent_no_depth", **common)
    if kind == SCAN:
        layer = Image(np.zeros(shape, np.float32), interpolation2d="linear", **common)
        layer.name_overlay.update(caption)
    else:
        layer = Image(np.zeros(shape, np.float32), blending="translucent_no_depth", **common)
        caption["position"] = "bottom_right"
        layer.colorbar.update({**caption, "size": (8, 90), "font_size": 7})
        layer.name_overlay.update({**caption, "font_size": 8})
    return layer


def style(layer: Layer, overlay: Overlay) -> None:
    if overlay.colours:
        colours: dict[int | None, str] = {None: "transparent", 0: "transparent"}
        colours.update(overlay.colours.items())
        layer.colormap = DirectLabelColormap(color_dict=colours)
        layer.contour = int(overlay.outline)
    else:
        layer.colormap = fading_in(overlay.colormap)
        layer.contrast_limits = (0, overlay.top)
    layer.opacity = overlay.opacity
