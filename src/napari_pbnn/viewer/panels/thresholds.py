"""The volume, and the two thresholds that act on it without the network."""

from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QSlider

from napari_pbnn.results import notices
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.panels.parts import Panel, Text, tooltip


class ThresholdPanel(Panel):
    """Its lines keep their height, so that a slider never moves from under the mouse."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.volume, self.volume_of = (
            Text("headline"),
            Text("small", f"Volume of {notices.VOLUME_OF}"),
        )
        self.add(self.volume, self.volume_of)
        self._grid = QGridLayout()
        self._grid.setSpacing(4)
        self.column.addLayout(self._grid)
        self.prediction = self._slider(
            "threshold",
            "Prediction threshold",
            "Voxels whose mean probability is over this are predicted as tumour.",
            99,
            controller.set_threshold,
        )
        self.uncertainty = self._slider(
            "uncertainty_threshold",
            "Uncertainty threshold",
            "Voxels whose standard deviation is over this are marked undecided.",
            50,
            controller.set_uncertainty_threshold,
        )
        self.undecided = Text()
        self.add(self.undecided)
        self.state.watch(self._show_volume, "maps", "result_request", "sampling", "threshold")
        self.state.watch(self._show_undecided, "maps", "sampling", "uncertainty_threshold")

    def _slider(
        self, field: str, label: str, tip: str, most: int, act: Callable[[float], None]
    ) -> QSlider:
        slider, number = QSlider(Qt.Orientation.Horizontal), QLabel()
        slider.setRange(1, most)
        slider.setPageStep(5)
        slider.valueChanged.connect(lambda hundredths: act(hundredths / 100))
        row = self._grid.rowCount()
        for place, widget in enumerate((QLabel(label), slider, number)):
            widget.setToolTip(tooltip(tip))
            self._grid.addWidget(widget, row, place)

        def show() -> None:
            value = getattr(self.state, field)
            number.setText(f"{value:.2f}" if round(value, 2) == value else f"{value:g}")
            with QSignalBlocker(slider):
                slider.setValue(round(100 * value))

        self.state.watch(show, field)
        return slider

    def _show_volume(self) -> None:
        state, result = self.state, self.state.result
        if result is not None and state.final:
            self.volume.say(millilitres(result.volume_ml))
        elif state.sampling:
            self.volume.say("Sampling…")
        else:
            self.volume.say("Not sampled yet" if result is None else "Unfinished")

    def _show_undecided(self) -> None:
        result = self.state.result if self.state.final else None
        if result is None:
            self.undecided.say("")
        else:
            volume = millilitres(result.undecided_ml) if result.has_spread else "not known"
            self.undecided.say(f"Undecided: {volume}", result.doubt_note)


def millilitres(volume: float) -> str:
    """A volume to the precision that it deserves; one that is not zero never reads as zero."""
    return "under 0.1 mL" if 0 < volume < 0.05 else f"{volume:.1f} mL"
