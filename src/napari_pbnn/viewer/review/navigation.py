"""How the reader looks at the open case: layout, plane, overlays and findings."""

from napari_pbnn.review.opened import Opened
from napari_pbnn.viewer.camera import Camera
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.maps import Maps
from napari_pbnn.viewer.review import layouts, overlays
from napari_pbnn.viewer.review.state import ReviewState
from napari_pbnn.viewer.state import State


class Navigation:
    """Keeps the viewer's state in step with the sitting."""

    def __init__(self, sitting: ReviewState, state: State, layers: Layers, camera: Camera) -> None:
        self._sitting, self.state, self.layers, self.camera = sitting, state, layers, camera
        sitting.watch(self._show, "layout", "doubt_on")
        state.watch(lambda: sitting.update(doubt_on=overlays.DOUBT in state.shown), "shown")

    def show_case(self, opened: Opened, maps: Maps, *, same_case: bool) -> None:
        before = self.state.maps
        if same_case and before is not None:
            maps.windows = before.windows
        self._show(maps=maps, result=opened.result, keeps_view=same_case and before is not None)

    def choose_layout(self, choice: str) -> None:
        self._sitting.update(layout=choice)

    def turn_to(self, plane: str) -> None:
        self.camera.turn_to(plane)
        self._sitting.update(pointed=True)

    def start_again(self) -> None:
        """Back to the tumour, with the whole brain in view and each sequence's first window."""
        if (maps := self.state.maps) is not None:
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
        self.state.update(bare=hidden)

    def toggle_doubt(self) -> None:
        if not self._has(overlays.DOUBT):
            return
        if self._sitting.layout == layouts.FIGURE:
            self._sitting.update(notice="The map of doubt lies over layouts 1 to 5.")
        else:
            self._sitting.update(doubt_on=not self._sitting.doubt_on)

    def toggle_truth(self) -> None:
        if self._has("truth"):
            self._sitting.update(truth_on=not self._sitting.truth_on)

    def step_finding(self, step: int) -> None:
        sitting = self._sitting
        if not self._has(overlays.DOUBT):
            return
        assert sitting.opened is not None
        if not (count := len(sitting.opened.findings)):
            sitting.update(notice="This case has no findings.")
        elif sitting.finding is None:
            self.go_to_finding(0 if step > 0 else count - 1)
        else:
            self.go_to_finding((sitting.finding + step) % count)

    def go_to_finding(self, number: int) -> None:
        self._sitting.update(finding=number)
        if finding := self._sitting.current_finding:
            self.camera.go_to(finding.voxel)

    def _has(self, name: str) -> bool:
        """Whether the open case has an overlay. If not, the reader is told why."""
        opened, maps = self._sitting.opened, self.state.maps
        if opened is None or maps is None:
            return False
        if name not in maps.arrays:
            self._sitting.update(notice=overlays.why_absent(name, opened))
        return name in maps.arrays

    def _show(self, **case: object) -> None:
        sitting, maps = self._sitting, case.get("maps", self.state.maps)
        if isinstance(maps, Maps):
            off = {
                overlays.DOUBT: not sitting.doubt_on,
                overlays.CORRECTIONS: not sitting.corrections,
            }
            shown = frozenset(name for name in overlays.LOOKS if not off.get(name))
            layout = layouts.layout_of(sitting.layout, maps.case)
            self.state.update(layout=layout, shown=shown, **case)
