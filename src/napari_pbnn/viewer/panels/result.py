"""The panels that describe the chosen region: its volume, its thresholds and its read-outs."""

from collections.abc import Callable

from napari_pbnn.data.regions import WHOLE, region_title
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.runs import notices
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.widgets.parts import Column, Text, small_button
from napari_pbnn.viewer.widgets.thresholds import RegionChoice, Thresholds

_CALIBRATED = "Volume interval, expected Dice, contours and error risk"


class ThresholdPanel(Column):
    """The volume and the two sliders. Its lines keep their height, so no slider moves in a drag."""

    def __init__(self, controller: Controller, go_to_tumour: Callable[[], None]) -> None:
        super().__init__()
        self.state = state = controller.state
        self.volume, self.volume_of, self.undecided = Text("headline"), Text("small"), Text("small")
        self.to_tumour = small_button(
            "Go to tumour", "Show the axial slice with the most predicted tumour.", go_to_tumour
        )
        self.region = RegionChoice(controller.set_region)
        sliders = Thresholds(controller.set_threshold, controller.set_uncertainty_threshold)
        self.prediction, self.uncertainty = sliders.prediction, sliders.uncertainty
        self.add_row(self.volume, self.region, wide=self.volume)
        self.add_row(self.volume_of, self.to_tumour, wide=self.volume_of)
        self.add(sliders, self.undecided)
        state.watch(lambda: sliders.set(*state.thresholds), "threshold", "uncertainty_threshold")
        state.watch(self._show, "maps", "result", "sampling", "redrawing")

    def _show(self) -> None:
        state, result = self.state, self.state.result
        self.region.set(result.regions if result else (), state.region)
        what = notices.VOLUME_OF if state.region == WHOLE else region_title(state.region).lower()
        edited = result is not None and state.sampled and result.edited
        self.volume_of.say(f"Corrected {what}" if edited else f"Volume of {what}")
        self.to_tumour.setEnabled(state.sampled)
        if result is not None and state.final:
            self.volume.say(millilitres(result.volume_ml))
            undecided = millilitres(result.undecided_ml) if result.has_spread else "not known"
            self.undecided.say(f"Undecided: {undecided}", result.uncertainty_note)
        elif state.redrawing:
            self.volume.say("Redrawing…")
        else:
            idle = "Not sampled yet" if result is None else "Unfinished"
            self.volume.say("Sampling…" if state.sampling else idle)
            self.undecided.say("")


class ReadoutPanel(Column):
    """How far the result can be trusted, both against its truth and without it.

    Attributes
    ----------
    advice, promises
        Whether more samples would help, what was approximated, and what each read-out promises.
        The dock shows them elsewhere.
    """

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.metrics, self.interval, self.expected_dice = Text(), Text(), Text()
        self.flag = Text("warning")
        self.withheld, self.advice, self.promises = Text("small"), Text("small"), Text("small")
        self.left_out = Text("small")
        self.add(self.left_out, self.metrics, self.interval, self.expected_dice)
        self.add(self.flag, self.withheld)
        stages = ("maps", "sampling", "redrawing")
        state.watch(self._show_metrics, *stages, "threshold", "region", "corrections")
        state.watch(self._show, *stages, "readouts")

    def _show_metrics(self) -> None:
        result = self.state.result if self.state.final else None
        self.left_out.say(notices.left_out(result.left_out_ml) if result else "")
        if result is None or result.case.truth is None:
            self.metrics.say("")
        elif (metrics := result.metrics) is None:
            self.metrics.say(f"The truth does not mark the {region_title(result.region).lower()}.")
        else:
            self.metrics.say(
                f"Dice {metrics.dice:.3f}: {millilitres(metrics.missed_ml)} missed, "
                f"{millilitres(metrics.overcalled_ml)} over-called"
                + ". The truth is empty."
                * (not metrics.truth_ml),
                f"Against the case's truth, which holds {millilitres(metrics.truth_ml)}.",
            )

    def _show(self) -> None:
        state, readouts = self.state, self.state.readouts
        if readouts is None or state.redrawing:
            for label in (self.interval, self.expected_dice, self.flag, self.advice):
                label.say("")
            waiting = "wait for the run to finish." if state.sampling else "are being worked out…"
            self.withheld.say(f"{_CALIBRATED} {waiting}" if state.result or state.sampling else "")
            self.promises.say("This fills in when a run has finished.")
            return
        trust, convergence = readouts.assessment, readouts.convergence
        span, dice = trust.volume_interval_ml, trust.expected_dice
        self.interval.say(
            "" if span is None else notices.INTERVAL.format(*span),
            trust.promises.get("volume_interval_ml", ""),
        )
        self.expected_dice.say(
            "" if dice is None else notices.EXPECTED_DICE.format(dice),
            trust.promises.get("expected_dice", ""),
        )
        empty = [warning.message for warning in readouts.warnings if warning.code == "empty"]
        reasons = " ".join(dict.fromkeys([*empty, *trust.review_reasons]))
        what = "case" if state.result and len(state.result.regions) == 1 else "region"
        self.flag.restyle("warning" if reasons else "good")
        self.flag.say(f"Needs review. {reasons}" if reasons else f"No check flagged this {what}.")
        given = {
            "volume interval": span,
            "expected Dice": dice,
            "contours": trust.inner,
            "error risk": trust.error_risk,
        }
        absent = ", ".join(name for name, value in given.items() if value is None)
        edited = state.result is not None and state.result.edited
        why = "The mask is corrected." if edited else "The region is too small."
        why = trust.withheld or why
        why = "For the reason above." if why in reasons else why
        self.withheld.say(f"Withheld: {absent}. {why}" if absent else "", trust.withheld)
        self.advice.say(convergence.advice, convergence.approximation)
        self.promises.say("\n\n".join((convergence.approximation, *trust.promises.values())))
