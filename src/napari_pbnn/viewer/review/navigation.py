"""How the reader looks at the open case: layout, plane, overlays and findings."""

from collections.abc import Sequence

from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.review import layouts
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.state import State


class Navigation:
    """Keeps the viewer's state in step with the review's."""

    def __init__(self, state: ReviewState, display: State, layers: Layers, camera: Camera) -> None:
        self._state, self.display, self.layers, self.camera = state, display, layers, camera
        state.watch(self._show, "layout", "risk_on")
        display.watch(lambda: state.update(risk_on=layouts.RISK in display.shown), "shown")

    def show_case(self, opened: Opened, maps: Maps, *, same_case: bool) -> None:
        before = self.display.maps
        if same_case and before is not None:
            maps.windows = before.windows
        self._show(maps=maps, result=opened.result, keeps_view=same_case and before is not None)

    def choose_layout(self, choice: str) -> None:
        self._state.update(layout=choice)

    def turn_to(self, plane: str) -> None:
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
            self._state.update(notice="The map of uncertainty lies over layouts 1 to 5.")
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
        self._state.update(finding=number)
        if finding := self._state.current_finding:
            self.camera.go_to(finding.voxel)

    def show_place(self, voxel: Sequence[float], axis: int | None) -> None:
        """Go to a voxel, in the plane across `axis` if one is given. A finding there is chosen."""
        if axis is not None and axis != self.camera.through:
            self.camera.turn_to(PLANES[axis])
        self.camera.go_to(voxel)
        places: list[object] = (
            [finding.voxel for finding in self._state.opened.findings] if self._state.opened else []
        )
        if (place := tuple(voxel)) in places:
            self._state.update(finding=places.index(place))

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
            layout = layouts.layout_of(state.layout, maps.case)
            self.display.update(layout=layout, shown=shown, **case)
