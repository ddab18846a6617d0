"""How one napari layer is made, and dressed as a scan or an overlay."""

from functools import cache

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import Colormap, DirectLabelColormap
from napari.utils.colormaps import ensure_colormap

from napari_pbnn.viewer.overlays import Overlay
from napari_pbnn.viewer.plugin import PLACEMENT

SCAN, MASK, MAP, SPARE = "scan", "mask", "map", "spare"


def nothing(kind: str) -> np.ndarray:
    """Data for a layer that shows nothing."""
    return np.zeros((1, 1, 1), np.int8 if kind == MASK else np.float32)


def make_layer(kind: str, *, captioned: bool) -> Layer:
    """An empty, hidden layer. A `captioned` one writes its name and its scale on the canvas."""
    common = {"visible": False, **PLACEMENT}
    if kind == MASK:
        return Labels(nothing(kind), blending="translucent_no_depth", **common)
    if kind == SCAN:
        layer = Image(nothing(kind), rgb=False, interpolation2d="linear", **common)
        layer.name_overlay.update({"box": False, "visible": captioned})
        return layer
    layer = Image(nothing(kind), rgb=False, blending="translucent_no_depth", **common)
    if kind == MAP:
        layer.colorbar.size, layer.colorbar.font_size = (8, 90), 7
        layer.colorbar.position, layer.colorbar.box = "bottom_right", False
        layer.colorbar.visible = captioned
        caption = {"position": "bottom_right", "font_size": 8, "box": False, "visible": captioned}
        layer.name_overlay.update(caption)
    return layer


def dress(layer: Layer, overlay: Overlay) -> None:
    if overlay.colours:
        colours: dict[int | None, str] = {None: "transparent", 0: "transparent"}
        colours.update(overlay.colours.items())
        layer.colormap = DirectLabelColormap(color_dict=colours)
        layer.contour = int(overlay.outline)
    else:
        layer.colormap = fading_in(overlay.colormap)
        layer.contrast_limits = (0, overlay.top)
    layer.opacity = overlay.opacity


@cache
def fading_in(name: str) -> Colormap:
    """A colour map that is transparent at its low end, and changes fastest just above that."""
    levels = np.linspace(0, 1, 101)
    colours = ensure_colormap(name).map(0.25 + 0.75 * np.sqrt(levels))
    colours[:, 3] = np.interp(levels, (0.02, 0.1), (0, 0.9))
    return Colormap(colours, name=f"{name}, fading in")
