"""How the reader looks at the open case: layout, plane, overlays and findings."""

from collections.abc import Sequence

import numpy as np

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.plotting.windowing import IMAGE_LABELS, SUBTRACTION
from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.maps import NO_SUBTRACTION, Maps
from napari_pbnn.viewer.overlays import SOLID, THREE_PLANES
from napari_pbnn.viewer.panes.camera import PaneCamera
from napari_pbnn.viewer.review import layouts
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.state import State


class Navigation:
    """Keeps the viewer's state in step with the review's. `camera` is the one in use."""

    def __init__(self, state: ReviewState, display: State, layers: Layers) -> None:
        self._state, self.display, self.layers = state, display, layers
        self.panes_camera = PaneCamera()
        self.camera: Camera | PaneCamera = self.panes_camera
        self._before_subtraction = "t1ce"
        state.watch(self._show, "layout", "sequence", "risk_on")
        display.watch(lambda: state.update(risk_on=layouts.RISK in display.shown), "shown")

    def show_case(self, opened: Opened, maps: Maps, *, same_case: bool) -> None:
        before = self.display.maps
        if same_case and before is not None:
            maps.windows = before.windows
        self._show(maps=maps, result=opened.result, keeps_view=same_case and before is not None)

    def choose_layout(self, choice: str) -> None:
        """Show a sequence or a layout. The subtraction, three planes and 3-D also turn off."""
        state, maps = self._state, self.display.maps
        if choice == SUBTRACTION == state.sequence and state.layout in (SUBTRACTION, THREE_PLANES):
            choice = self._before_subtraction
        if choice == SUBTRACTION and maps and SUBTRACTION not in maps.images:
            state.update(notice=NO_SUBTRACTION)
        elif choice in IMAGE_LABELS:
            self._show_sequence(choice)
        else:
            back = choice == state.layout and choice in (THREE_PLANES, SOLID)
            state.update(layout=state.sequence if back else choice)

    def toggle_fill(self) -> None:
        self._state.update(filled=not self._state.filled)

    def turn_to(self, plane: str) -> None:
        self._leave_solid()
        self.camera.turn_to(plane)
        self._state.update(pointed=True)

    def start_again(self) -> None:
        """Back to the tumour, with the whole brain in view and each sequence's first window."""
        if (maps := self.display.maps) is not None:
            for sequence in list(maps.windows):
                self.layers.set_window(sequence, *maps.first_windows.get(sequence, (0, 1)))
            self.camera.fit()
            self.camera.go_to_tumour()

    def magnify(self) -> None:
        """Zoom in on the point, or if zoomed in, out again."""
        if self.camera.zoomed_in:
            self.camera.fit()
        else:
            self.camera.look_closely()

    def hide_overlays(self, hidden: bool) -> None:
        self.display.update(bare=hidden)

    def toggle_risk(self) -> None:
        if not self._has(layouts.RISK):
            return
        if self._state.layout == layouts.FIGURE:
            self._state.update(notice="The map of uncertainty has its own pane here.")
        else:
            self._state.update(risk_on=not self._state.risk_on)

    def toggle_truth(self) -> None:
        if self._has("truth"):
            self._state.update(truth_on=not self._state.truth_on)

    def step_finding(self, step: int) -> None:
        state = self._state
        if not self._has(layouts.RISK):
            return
        assert state.opened is not None
        if not (count := len(state.opened.findings)):
            state.update(notice="This case has no findings.")
        elif state.finding is None:
            self.go_to_finding(0 if step > 0 else count - 1)
        else:
            self.go_to_finding((state.finding + step) % count)

    def go_to_finding(self, number: int) -> None:
        """Choose a finding, and zoom to it."""
        self._state.update(finding=number)
        if (finding := self._state.current_finding) and (opened := self._state.opened):
            self._leave_solid()
            places = np.unravel_index(finding.voxels, opened.snapshot.grid.shape)
            self.camera.zoom_to(finding.voxel, [slice(at.min(), at.max() + 1) for at in places])

    def show_place(
        self, voxel: Sequence[float], axis: int | None, sequence: str | None = None
    ) -> None:
        """Go to a voxel, in the plane across `axis` if one is given. A finding there is chosen."""
        self._leave_solid()
        if sequence and self.display.maps and sequence in self.display.maps.images:
            self._show_sequence(sequence)
        if axis is not None and axis != self.camera.through:
            self.camera.turn_to(PLANES[axis])
        self.camera.go_to(voxel)
        places: list[object] = (
            [finding.voxel for finding in self._state.opened.findings] if self._state.opened else []
        )
        if (place := tuple(voxel)) in places:
            self._state.update(finding=places.index(place))

    def _show_sequence(self, sequence: str) -> None:
        state = self._state
        if sequence != SUBTRACTION:
            self._before_subtraction = sequence
        stays = state.layout == THREE_PLANES
        state.update(sequence=sequence, layout=state.layout if stays else sequence)

    def _leave_solid(self) -> None:
        if self._state.layout == SOLID:
            self._state.update(layout=self._state.sequence)

    def _has(self, name: str) -> bool:
        """Whether the open case has an overlay. If not, the reader is told why."""
        opened, maps = self._state.opened, self.display.maps
        if opened is None or maps is None:
            return False
        if name not in maps.arrays:
            self._state.update(notice=layouts.why_absent(name, opened))
        return name in maps.arrays

    def _show(self, **case: object) -> None:
        state, maps = self._state, case.get("maps", self.display.maps)
        if isinstance(maps, Maps):
            off = {
                layouts.RISK: not state.risk_on,
                layouts.CORRECTIONS: not state.corrections,
            }
            shown = frozenset(name for name in layouts.OVERLAYS if not off.get(name))
            layout = layouts.layout_of(state.layout, state.sequence, maps.case)
            if layout.painted:  # The layers are about to go, and napari's point with them.
                self.panes_camera.through, self.panes_camera.point = (
                    self.camera.through,
                    self.camera.point,
                )
            self.display.update(layout=layout, shown=shown, **case)
