"""The volume, and the two thresholds that act on it without the network."""

from napari_pbnn.runs import notices
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.panels.panel import Panel
from napari_pbnn.viewer.widgets.parts import Text, millilitres
from napari_pbnn.viewer.widgets.thresholds import Thresholds


class ThresholdPanel(Panel):
    """Its lines keep their height, so that a slider never moves from under the mouse."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.volume, self.undecided = Text("headline"), Text()
        sliders = Thresholds(controller.set_threshold, controller.set_uncertainty_threshold)
        self.prediction, self.uncertainty = sliders.prediction, sliders.uncertainty
        self.add(self.volume, Text("small", f"Volume of {notices.VOLUME_OF}"))
        self.add(sliders, self.undecided)
        self.state.watch(
            lambda: sliders.set(*self.state.thresholds), "threshold", "uncertainty_threshold"
        )
        self.state.watch(self._show_volume, "maps", "result_request", "sampling", "threshold")
        self.state.watch(self._show_undecided, "maps", "sampling", "uncertainty_threshold")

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
