"""The dock that makes a model. It joins the state, the controller, the forms and the charts."""

from functools import partial

from napari import Viewer
from qtpy.QtWidgets import QDockWidget

from napari_pbnn.models.card import UNFITTED
from napari_pbnn.models.provenance import Posterior
from napari_pbnn.viewer.making.bars import Ranks
from napari_pbnn.viewer.making.controller import MakingController
from napari_pbnn.viewer.making.curve import draw_curve
from napari_pbnn.viewer.making.forms import Forms
from napari_pbnn.viewer.making.state import Ranking
from napari_pbnn.viewer.side_dock import SideDock
from napari_pbnn.viewer.widgets.parts import Column, Text, button, column, fold, scroller
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.question import confirm
from napari_pbnn.viewer.widgets.work import WorkStatus

NAME = "Make a model"
_CURVE_HEIGHT = 120


class MakingDock(SideDock):
    """`napari-pbnn sensitivity` and `bayesianize`, with their charts."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        controller = MakingController(self.main.controller, partial(confirm, self, "Replace?"))
        self.controller, self.work = controller, WorkStatus(controller.cancel)
        self.state = state = controller.state
        self.forms = Forms(controller)
        self.measure = button(
            "Measure sensitivity",
            "Rank the layers by how far each moves the prediction, per parameter.",
            controller.measure,
        )
        self.notes, self.caption = Text("warning small"), Text("small")
        self.ranks = Ranks(controller.choose_layer)
        self.fit = button(
            "Fit", "Make the layer Bayesian, fit it, and save the model.", controller.make
        )
        self.resume = button(
            "Resume",
            "Go on from the checkpoint beside the file under Save as. Only the steps and the "
            "learning rate may have changed.",
            partial(controller.make, resume=True),
        )
        self.sample = button(
            "Sample the case", "Go to the viewer, with the new model.", self._go_to_viewer
        )
        self.curve = Plot(
            self.viewer,
            "The ELBO of each step's batch, and its running mean, which should rise or stay level. "
            "If sigma falls toward zero the uncertainty map will be empty: raise the KL weight.",
            _CURVE_HEIGHT,
        )
        self.outcome = Text()
        self.folds = (
            fold("Sensitivity settings", "Norm, gradient and slices.", self.forms.measuring.native),
            fold("Fit settings", "Your own prior, and the fit's rates.", self.forms.tuning.native),
        )
        self._lay_out()
        self._drawn: object = None
        state.watch(self._show_ranking, "request", "measured", "working")
        state.watch(self._show_curve, "curve")
        state.watch(self._show_outcome, "request", "saved", "working", "progress")
        state.watch(lambda: self.work.follow(state.progress), "progress")
        state.watch(lambda: self.work.error.say(state.error), "error")
        self.main.state.watch(self._show_outcome, "maps", "sampling")
        self.cleanup.callback(self.main.state.unwatch, self._show_outcome)
        self.cleanup.callback(controller.close)

    @property
    def busy(self) -> bool:
        return self.state.working or super().busy

    def turned(self) -> None:
        self.controller.watch_files(self.in_front)

    def _lay_out(self) -> None:
        page = Column()
        page.column.setContentsMargins(0, 0, 2, 0)
        page.add(self.forms.inputs.native, self.folds[0], self.measure, self.notes, self.caption)
        page.add(self.ranks, self.forms.fitting.native, self.folds[1], tall=self.ranks)
        self.scroller = scroller(page)
        # What tells of the work stays in sight, however far the page is scrolled.
        foot = Column()
        foot.add(self.curve, self.outcome, self.work)
        foot.add_row(self.fit, self.resume, self.sample)
        self.curve.setFixedHeight(_CURVE_HEIGHT)
        layout = column(self)
        layout.setContentsMargins(4, 2, 4, 2)
        layout.addWidget(self.scroller, 1)
        layout.addWidget(foot)

    def _show_ranking(self) -> None:
        state, ranking = self.state, self.state.ranking
        self.caption.say(_caption(ranking) if ranking else "")
        self.notes.say("\n".join(ranking.notes) if ranking else "")
        drawn, self._drawn = self._drawn, (ranking, state.chosen)
        if ranking is None:
            self.ranks.bars.say(
                "The layers are being ranked."
                if state.working
                else "The model, the cases or the settings have changed.\nMeasure again."
                if state.measured
                else "Choose a deterministic model and labelled cases.\n"
                "Measuring shows which layer is best made Bayesian."
            )
        elif drawn != self._drawn:
            self.ranks.bars.show_layers(ranking.layers, state.chosen)
            if len(state.chosen) == 1:
                self.ranks.reveal([row.layer for row in ranking.layers].index(state.chosen[0]))

    def _show_curve(self) -> None:
        curve, recipe = self.state.curve, self.state.request.recipe
        self.curve.setVisible(bool(curve.elbo))
        if curve.elbo:
            tempered = recipe.kl_weight != 1
            self.curve.plot(partial(draw_curve, curve=curve, steps=recipe.steps, tempered=tempered))

    def _show_outcome(self) -> None:
        state, request, saved = self.state, self.state.request, self.state.saved
        for action in (self.measure, self.fit):
            action.setEnabled(bool(request.model and request.cases) and not state.working)
        self.fit.setText("Fit" if request.recipe.fits else "Save unfitted")
        finished = saved is not None and saved.posterior.steps >= request.recipe.steps
        resumable = request.recipe.fits and request.has_checkpoint and not finished
        self.resume.setVisible(resumable and not state.working)
        self.resume.setEnabled(self.fit.isEnabled())
        self.sample.setVisible(saved is not None)
        self.sample.setText("Sample the case" if self._can_sample else "Go to the viewer")
        if saved is not None:
            self.outcome.restyle("small " + ("good" if saved.posterior.fitted else "warning"))
            self.outcome.say(
                f"Saved {saved.file.name}, and chose it in the viewer. "
                + _describe(saved.posterior),
                str(saved.file),
            )
        elif state.working:
            self.outcome.restyle("small")
            self.outcome.say("" if state.progress else "Stopping…")
        else:
            self.outcome.restyle("small warning")
            unfinished = "Unfinished: the new model is not saved."
            unfinished += " Resume goes on from the checkpoint." * resumable
            self.outcome.say(unfinished if state.curve.elbo else "")

    @property
    def _can_sample(self) -> bool:
        return self.main.state.case is not None and not self.main.state.sampling

    def _go_to_viewer(self) -> None:
        self.controller.use_new_model()
        if isinstance(tab := self.main.parent(), QDockWidget):
            tab.show()
            tab.raise_()
        self.main.controller.sample()


def _caption(ranking: Ranking) -> str:
    recipe = ranking.request.recipe
    how = f"{recipe.norm.upper()}, {'over the prior' if recipe.over_prior else 'local'}"
    cases = f"{ranking.cases} case{'s' * (ranking.cases > 1)}"
    held_out = f", {ranking.held_out} held out" * bool(ranking.held_out)
    return f"Sensitivity of {len(ranking.layers)} layers, log scale ({how}; {cases}{held_out})"


def _describe(posterior: Posterior) -> str:
    if not posterior.fitted:
        return UNFITTED
    (_, first), (steps, last) = posterior.sigma_course[0], posterior.sigma_course[-1]
    return (
        f"In {steps} steps the mean sigma went from {first:.2g} to {last:.2g}. It is not "
        "calibrated, so intervals and error risk are withheld: see napari-pbnn calibrate."
    )
