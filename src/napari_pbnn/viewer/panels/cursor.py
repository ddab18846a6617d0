"""The values under the mouse."""

from collections.abc import Sequence

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.panels.panel import Panel
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Text


class CursorPanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.text = Text("small")
        self.text.setWordWrap(False)
        self.add(self.text)
        self._position: Sequence[float] = ()
        self.state.watch(self._show, "maps", "revision")

    def move_to(self, position: Sequence[float]) -> None:
        """Follow a position in napari's world, whose last three axes are working voxels."""
        self._position = position
        self._show()

    def _show(self) -> None:
        voxel = tuple(round(float(place)) for place in self._position[-3:])
        lines = [*describe(self.state, voxel), "", "", ""][:3]
        self.text.say("\n".join(lines))


def describe(state: State, voxel: tuple[int, ...]) -> list[str]:
    maps = state.maps
    if maps is None:
        return []
    case, arrays = maps.case, maps.arrays
    shape = case.brain.shape
    inside = len(voxel) == 3 and all(0 <= at < n for at, n in zip(voxel, shape, strict=True))
    if not (inside and case.brain[voxel]):
        return ["Point at the brain to read its values."]
    signal = " · ".join(f"{SEQUENCE_LABELS[s]} {v[voxel]:.4g}" for s, v in case.sequences.items())
    side = {"left": "Patient's left", "right": "Patient's right"}.get(case.side(voxel), "Midline")
    if not maps.draws[voxel[0]] or state.result is None:
        return [f"{side}: not sampled yet", "", signal]
    calls = ["tumour" if arrays["prediction"][voxel] else "not tumour"]
    if arrays["undecided"][voxel]:
        calls.append("undecided")
    if "discrepancy" in arrays and (error := arrays["discrepancy"][voxel]):
        calls.append("missed" if error > 0 else "over-called")
    count = min(state.result.push_forward.count[voxel], maps.draws[voxel[0]])
    values = [f"probability {arrays['probability'][voxel]:.3f}"] * state.result.has_doubt
    values.append(
        f"{state.doubt_shown} {arrays['uncertainty'][voxel]:.3f}"
        if state.doubt_is_known
        else "no uncertainty given"
    )
    return [
        f"{side}: {', '.join(calls)} ({count} sample{'s' * int(count > 1)})",
        " · ".join(values),
        signal,
    ]
