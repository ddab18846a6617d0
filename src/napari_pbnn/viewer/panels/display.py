"""The panels that choose which overlays show, and read their values under the mouse."""

from collections.abc import Sequence
from functools import partial

from napari.utils.colormaps import ensure_colormap
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon
from qtpy.QtWidgets import QCheckBox, QComboBox, QGridLayout

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.data.regions import region_title
from napari_pbnn.plotting.windowing import readable
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.overlays import OVERLAYS, REGION_OUTLINES, UNCERTAINTY_MAPS, Overlay
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, Text, swatch, tooltip

_COLUMNS = 3


class DisplayPanel(Column):
    """A tick for each overlay, which is also its legend, and the choice of uncertainty map."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.state = state = controller.state
        grid = QGridLayout()
        grid.setSpacing(1)
        self.ticks = {name: QCheckBox(name) for name in OVERLAYS if name != "not sampled"}
        for index, tick in enumerate(self.ticks.values()):
            grid.addWidget(tick, *divmod(index, _COLUMNS))
        self.ticks |= {name: QCheckBox(name) for name in REGION_OUTLINES}
        for name, tick in self.ticks.items():
            overlay = (OVERLAYS | REGION_OUTLINES)[name]
            tick.setIcon(_icon(overlay))
            tick.setToolTip(tooltip(overlay.meaning))
            tick.setStyleSheet("QCheckBox { spacing: 2px; font-size: 8pt; icon-size: 11px; }")
            tick.toggled.connect(partial(controller.show_overlay, name))
        self.column.addLayout(grid)
        self.add_row(*(self.ticks[name] for name in REGION_OUTLINES)).setSpacing(1)

        self.uncertainty_map = maps = QComboBox()
        maps.setToolTip(tooltip("Which map the uncertainty layer shows."))
        for index, (name, each) in enumerate(UNCERTAINTY_MAPS.items()):
            maps.addItem(each.label, name)
            maps.setItemData(index, tooltip(each.meaning), Qt.ItemDataRole.ToolTipRole)
        maps.currentIndexChanged.connect(
            lambda _: controller.set_uncertainty_map(maps.currentData())
        )
        self.per_image = QCheckBox("Scale per image")
        self.per_image.setToolTip(
            tooltip(
                "Stretch the colours to each image's highest value, as the paper does. Slight "
                "uncertainty then looks as bright as great, and slices cannot be compared."
            )
        )
        self.per_image.toggled.connect(lambda on: state.update(per_image_scale=on))
        self.stand_in = Text("warning")
        self.add_row(maps, self.per_image)
        self.add(self.stand_in)
        state.watch(self._show_ticks, "maps", "overlay_revision", "shown", "readouts")
        state.watch(self._show_choice, "uncertainty_map", "per_image_scale", "readouts")

    def _show_ticks(self) -> None:
        if (maps := self.state.maps) is None:
            return
        for name, tick in self.ticks.items():
            there = maps.has_contours if name in ("inner", "outer") else name in maps.arrays
            tick.setVisible(there or name not in REGION_OUTLINES)
            with QSignalBlocker(tick):
                tick.setEnabled(there)
                tick.setChecked(there and name in self.state.shown)

    def _show_choice(self) -> None:
        state, maps = self.state, self.uncertainty_map
        with QSignalBlocker(maps), QSignalBlocker(self.per_image):
            maps.setCurrentIndex(maps.findData(state.uncertainty_map))
            self.per_image.setChecked(state.per_image_scale)
        self.stand_in.say(
            "Error risk is withheld, so the standard deviation is shown."
            * (state.uncertainty_shown != state.uncertainty_map)
        )


def _icon(overlay: Overlay) -> QIcon:
    colours = list(overlay.colours.values()) or [
        QColor.fromRgbF(*colour).name()
        for colour in ensure_colormap(overlay.colormap).map([0.3, 0.65, 1.0])
    ]
    return swatch(colours, outline=overlay.outline)


class CursorValues(Text):
    """Three lines about the voxel under the mouse."""

    def __init__(self, state: State) -> None:
        super().__init__("small")
        self.setWordWrap(False)
        self.state = state
        self._voxel: tuple[int, ...] = ()
        state.watch(self._show, "maps", "revision")

    def move_to(self, position: Sequence[float]) -> None:
        """Follow a position in napari's world, whose last three axes are working voxels."""
        self._voxel = tuple(round(float(each)) for each in position[-3:])
        self._show()

    def _show(self) -> None:
        self.say("\n".join([*_describe(self.state, self._voxel), "", "", ""][:3]))


def _describe(state: State, voxel: tuple[int, ...]) -> list[str]:
    maps = state.maps
    if maps is None:
        return []
    case, arrays = maps.case, maps.arrays
    shape = case.brain.shape
    inside = len(voxel) == 3 and all(0 <= at < n for at, n in zip(voxel, shape, strict=True))
    if not (inside and case.brain[voxel]):
        return ["Point at the brain to read its values."]
    scans = case.sequences.items()
    signal = " · ".join(f"{SEQUENCE_LABELS[name]} {readable(scan[voxel])}" for name, scan in scans)
    side = case.side(voxel)
    side = f"Patient's {side}" if side in ("left", "right") else side.capitalize()
    if not maps.draws[voxel[0]] or state.result is None:
        return [f"{side}: not sampled yet", "", signal]
    what = region_title(state.region).lower() if len(state.result.regions) > 1 else "tumour"
    calls = [what if arrays["prediction"][voxel] else f"not {what}"]
    if arrays["undecided"][voxel]:
        calls.append("undecided")
    if "discrepancy" in arrays and (error := arrays["discrepancy"][voxel]):
        calls.append("missed" if error > 0 else "over-called")
    count = min(state.result.push_forward.count[voxel], maps.draws[voxel[0]])
    values = [f"probability {arrays['probability'][voxel]:.3f}"] * state.result.has_probability
    values.append(
        f"{state.uncertainty_shown} {arrays['uncertainty'][voxel]:.3f}"
        if state.uncertainty_is_known
        else "no uncertainty given"
    )
    return [
        f"{side}: {', '.join(calls)} ({count} sample{'s' * int(count > 1)})",
        " · ".join(values),
        signal,
    ]
