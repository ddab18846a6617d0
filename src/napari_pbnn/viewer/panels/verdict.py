"""How far the result can be trusted: against its truth, and without it."""

from napari_pbnn.runs import notices
from napari_pbnn.viewer.controller import Controller
from napari_pbnn.viewer.panels.panel import Panel
from napari_pbnn.viewer.widgets.parts import Text, millilitres

_CALIBRATED = "Volume interval, expected Dice, contours and error risk"


class VerdictPanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.metrics, self.interval, self.expected_dice = Text(), Text(), Text()
        self.verdict = Text("warning")
        self.withheld, self.advice = Text("small"), Text("small")
        self.add(self.metrics, self.interval, self.expected_dice)
        self.add(self.verdict, self.withheld, self.advice)
        self.state.watch(self._show_metrics, "maps", "sampling", "threshold")
        self.state.watch(self._show, "maps", "sampling", "readouts", "threshold")

    def _show_metrics(self) -> None:
        result = self.state.result if self.state.final else None
        metrics = result.metrics if result else None
        if metrics is None:
            self.metrics.say("")
            return
        self.metrics.say(
            f"Dice {metrics.dice:.3f}: {millilitres(metrics.missed_ml)} missed, "
            f"{millilitres(metrics.overcalled_ml)} over-called",
            f"Against the case's truth, which holds {millilitres(metrics.truth_ml)}.",
        )

    def _show(self) -> None:
        state = self.state
        readouts = state.readouts
        if readouts is None:
            for label in (self.interval, self.expected_dice, self.verdict, self.advice):
                label.say("")
            waiting = "wait for the run to finish." if state.sampling else "are being worked out…"
            self.withheld.say(f"{_CALIBRATED} {waiting}" if state.result or state.sampling else "")
            return
        trust = readouts.assessment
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
        self.verdict.restyle("warning" if reasons else "good")
        self.verdict.say(f"Needs review. {reasons}" if reasons else "No check flagged this case.")
        given = {
            "volume interval": span,
            "expected Dice": dice,
            "contours": trust.inner,
            "error risk": trust.error_risk,
        }
        absent = ", ".join(name for name, value in given.items() if value is None)
        why = "For the reason above." if trust.withheld in reasons else trust.withheld
        self.withheld.say(f"Withheld: {absent}. {why}" if absent else "", trust.withheld)
        self.advice.say(readouts.convergence.advice, readouts.convergence.approximation)


class DetailsPanel(Panel):
    """What was approximated, and what each calibrated read-out promises."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.text = Text("small")
        self.add(self.text)
        self.state.watch(self._show, "readouts")

    def _show(self) -> None:
        if (readouts := self.state.readouts) is None:
            self.text.say("This fills in when a run has finished.")
            return
        promises = readouts.assessment.promises.values()
        self.text.say("\n\n".join((readouts.convergence.approximation, *promises)))
