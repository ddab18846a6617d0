"""Two panes that scroll, pan and zoom as one: the earlier study, and the later."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from napari import Viewer
from napari.components.overlays import TextOverlay
from napari.utils import DirectLabelColormap
from napari.utils.color import ColorValue

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.follow_up.pictures import CHANGES
from napari_pbnn.plotting import palette
from napari_pbnn.plotting.planes import PLANES, SIDES
from napari_pbnn.plotting.slice_names import describe_slice
from napari_pbnn.viewer.compat import Image, Labels, batched
from napari_pbnn.viewer.follow_up.state import FollowUpState, Scene
from napari_pbnn.viewer.naming import title_of
from napari_pbnn.viewer.overlays import AMBER

PANES = ("Earlier", "Later")
_MARGIN = 48  # pixels
_CLOSE_UP = 1.8
_PIXELS_A_WINDOW = 400
_LONGEST_TITLE = 48


class SideBySide:
    """Each pane has its scan, the layer of change, and its own outline."""

    def __init__(self, viewer: Viewer, state: FollowUpState) -> None:
        self._viewer, self._state = viewer, state
        self._scene: Scene | None = None
        self._dims, self._camera = viewer.dims, viewer.scene.camera
        self._scrolled, self._fitted = 0.0, 1.0
        self.scans, self.changes, self.outlines = [], [], []
        tints = {
            label: (*ColorValue(each.colour)[:3], 0.4 if each.name == "stable" else 1.0)
            for label, each in CHANGES.items()
        }
        for pane in PANES:
            blank, over = np.zeros((2, 2, 2), np.uint8), {"blending": "translucent_no_depth"}
            scan = Image(blank.astype("f4"), name=pane, rgb=False, interpolation2d="linear")
            scan.name_overlay.update({"visible": True, "box": False, "font_size": 8})
            self.scans.append(scan)
            self.changes.append(Labels(blank, name=f"change on {pane.lower()}", **over))
            # A tint where the tumour is new would look like a lesion on the earlier scan.
            own = {
                n: tint for n, tint in tints.items() if pane == PANES[1] or CHANGES[n].name != "new"
            }
            self.changes[-1].colormap = _colours(own)
            self.outlines.append(Labels(blank, name=f"{pane.lower()} outline", **over))
            self.outlines[-1].contour = 1
        with batched(viewer, stride=3, shape=(1, 2), spacing=8, enabled=True):
            for layers in zip(self.scans, self.changes, self.outlines, strict=True):
                viewer.layers.extend(layers)
        self._dims.axis_labels = PLANES
        viewer.canvas.background_color_override = "black"
        self.texts = {
            "left": TextOverlay(position="middle_left", gridded=True, font_size=12),
            "right": TextOverlay(position="middle_right", gridded=True, font_size=12),
            "slice": TextOverlay(position="bottom_right", font_size=8),
            "status": TextOverlay(position="bottom_center", color=AMBER),
        }
        for name, text in self.texts.items():
            text.update({"visible": True, "box": False})
            viewer.canvas.overlays[f"pbnn {name}"] = text
        self._camera.mouse_zoom = False
        viewer.mouse_wheel_callbacks[:] = [self._on_wheel]
        viewer.mouse_drag_callbacks.append(self._on_drag)
        self._dims.events.point.connect(self._write)
        self._dims.events.order.connect(self._turn)
        viewer.canvas.events.size.connect(self.fit)

    def refresh(self) -> None:
        """Follow the state. An outline that is out of date is taken off at once."""
        state, scene = self._state, self._state.scene
        if scene and scene is not self._scene:
            self._fill(scene)
        for layer in self.outlines:
            layer.opacity = float(bool(state.pair) and state.outlines_on)
        for layer in self.changes:
            layer.opacity = palette.TINT * (bool(state.pair) and state.changes_on)
        self.texts["status"].text = "" if state.pair else "NOT COMPARED YET"

    def detach(self) -> None:
        """Stop following the viewer, whose axes go with its layers."""
        self._scene = None
        self._dims.events.order.disconnect(self._turn)

    def go_to(self, voxel: Sequence[int], *, closely: bool = True) -> None:
        self._dims.point = tuple(voxel)
        if closely:
            self._camera.center = (0, *(voxel[axis] for axis in self._dims.displayed[-2:]))
            self._camera.zoom = _CLOSE_UP * self._fitted

    def turn_to(self, axis: int) -> None:
        self._dims.order = (axis, *(other for other in range(3) if other != axis))

    def fit(self) -> None:
        """Fill each pane with the brain."""
        if self._scene:
            box = nonzero_box(self._scene.pair.after.case.brain)
            spans = np.array([(box[axis].start, box[axis].stop) for axis in self._dims.order[1:]])
            room = np.subtract(self._viewer.canvas.viewbox_size(self._viewer.layers), _MARGIN)
            self._camera.center = (0, *(spans.mean(axis=1) - 0.5))
            self._fitted = float(np.min(np.maximum(room, 20) / np.ptp(spans, axis=1)))
            self._camera.zoom = self._fitted

    def _fill(self, scene: Scene) -> None:
        last, self._scene, pair = self._scene, scene, scene.pair
        colours = _colours({1: palette.prediction_of(scene.region, REGIONS).colour})
        for side, result in enumerate((pair.before, pair.after)):
            scan, (black, white) = self.scans[side], scene.windows[side]
            if not last or last.images is not scene.images:
                scan.data = scene.images[side]
                scan.contrast_limits_range = (2 * black - white, 2 * white - black)
                scan.contrast_limits = (black, white)
                scan.name = f"{PANES[side]}: {title_of(result.case)[-_LONGEST_TITLE:]}"
            self.changes[side].data = scene.changes
            self.outlines[side].data = scene.masks[side].view(np.uint8)
            self.outlines[side].colormap = colours
            self.changes[side].editable = self.outlines[side].editable = False
        if not last or last.changes.shape != scene.changes.shape:
            middle = [size // 2 for size in scene.changes.shape]
            self.go_to(pair.lesions[0].voxel if pair.lesions else middle, closely=False)
            self._turn()

    def _turn(self) -> None:
        """The head goes at the top, and the patient's right on the left."""
        through = self._dims.order[0]
        if list(self._dims.order[1:]) != sorted(self._dims.order[1:]):
            self.turn_to(through)  # napari's own buttons can transpose a plane.
            return
        self._camera.orientation2d = ("down" if through == 0 else "up", "right")
        self.texts["left"].text, self.texts["right"].text = tuple(SIDES[through][:2])
        self.fit()
        self._write()

    def _write(self) -> None:
        if scene := self._scene:
            place = self._dims.order[0], self._dims.point, scene.sequence
            self.texts["slice"].text = f"Later: {describe_slice(scene.pair.after.case, *place)}"

    def _on_wheel(self, _: Viewer, event: Any) -> None:
        if "Control" in event.modifiers:
            self._camera.zoom *= 1.2 ** event.delta[1]
            return
        steps, self._scrolled = divmod(self._scrolled + event.delta[1] + 0.5, 1)
        self._scrolled -= 0.5
        axis = self._dims.order[0]
        self._dims.set_current_step(axis, self._dims.current_step[axis] + int(steps))

    def _on_drag(self, _: Viewer, event: Any) -> Iterator[None]:
        """The right button sets the window and level of both scans together."""
        if event.button != 2:
            return
        start, limits = np.array(event.pos), [scan.contrast_limits for scan in self.scans]
        self._camera.mouse_pan = False
        yield
        while event.type == "mouse_move":
            wider, darker = (np.array(event.pos) - start) / _PIXELS_A_WINDOW
            for scan, (black, white) in zip(self.scans, limits, strict=True):
                level, half = (black + white) / 2 + darker * (white - black), (white - black) / 2
                scan.contrast_limits = level - half * 4**wider, level + half * 4**wider
            yield
        self._camera.mouse_pan = True


def _colours(by_label: dict[int, Any]) -> DirectLabelColormap:
    colours: dict[int | None, Any] = {None: "transparent", 0: "transparent"}
    colours.update(by_label.items())
    return DirectLabelColormap(color_dict=colours)
