"""The list that chooses a region, and the sliders of its two thresholds."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel, QSlider, QWidget

from napari_pbnn.data.regions import CORE, ENHANCING, region_title
from napari_pbnn.plotting.palette import prediction_of
from napari_pbnn.viewer.widgets.parts import swatch, tooltip

HIGHEST, HIGHEST_UNCERTAINTY = 0.99, 0.5


class RegionChoice(QComboBox):
    """Lists a result's regions in their colours. It is hidden unless there are several."""

    def __init__(self, choose: Callable[[str], object]) -> None:
        super().__init__()
        self.setToolTip(
            tooltip("The region whose maps and figures are shown. Each has its own thresholds.")
        )
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.currentIndexChanged.connect(lambda _: choose(self.currentData()))
        self.hide()

    def set(self, regions: Sequence[str], chosen: str) -> None:
        with QSignalBlocker(self):
            if list(regions) != [self.itemData(index) for index in range(self.count())]:
                self.clear()
                for name in regions:
                    # The core is drawn as its two parts.
                    parts = [name, ENHANCING] if name == CORE and ENHANCING in regions else [name]
                    colours = [prediction_of(each, regions).colour for each in parts]
                    self.addItem(swatch(colours, outline=True), region_title(name), name)
            self.setCurrentIndex(self.findData(chosen))
        self.setVisible(len(regions) > 1)


class Thresholds(QWidget):
    """Sliders in hundredths. A move calls `predict` or `abstain`, and `set` writes the numbers."""

    def __init__(
        self, predict: Callable[[float], object], abstain: Callable[[float], object]
    ) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        self._numbers: dict[QSlider, QLabel] = {}
        self.prediction = self._slider(
            "Prediction threshold",
            "Voxels whose mean probability is over this are predicted as tumour.",
            HIGHEST,
            predict,
        )
        self.uncertainty = self._slider(
            "Uncertainty threshold",
            "Voxels whose standard deviation is over this are marked undecided.",
            HIGHEST_UNCERTAINTY,
            abstain,
        )

    def set(self, *thresholds: float) -> None:
        for (slider, number), value in zip(self._numbers.items(), thresholds, strict=True):
            number.setText(f"{value:.2f}" if round(value, 2) == value else f"{value:g}")
            with QSignalBlocker(slider):
                slider.setValue(round(100 * value))

    def _slider(self, label: str, tip: str, most: float, act: Callable[[float], object]) -> QSlider:
        slider, number = QSlider(Qt.Orientation.Horizontal), QLabel()
        slider.setRange(1, round(100 * most))
        slider.setPageStep(5)
        slider.valueChanged.connect(lambda hundredths: act(hundredths / 100))
        for place, widget in enumerate((QLabel(label), slider, number)):
            widget.setToolTip(tooltip(tip))
            self._grid.addWidget(widget, len(self._numbers), place)
        self._numbers[slider] = number
        return slider
