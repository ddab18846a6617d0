"""Soaking the main dock, with the error analysis beside it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.io.options import ReadOptions
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting.palette import PREDICTION
from napari_pbnn.plotting.planes import PLANES
from napari_pbnn.runs.diagnosis import outcomes_of
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.push_forward import binary_entropy
from napari_pbnn.viewer.errors.dock import ErrorDock
from napari_pbnn.viewer.errors.views.area import AREA
from napari_pbnn.viewer.overlays import (
    NON_ENHANCING,
    OVERLAYS,
    REGION_OUTLINES,
    REGION_SWATCHES,
    UNCERTAINTY_MAPS,
)
from napari_pbnn.viewer.strokes import TOOLS, Stroke
from soaking import shown
from soaking.shown import same
from soaking.steps import Soak

_READ = ReadOptions(allow_missing=True)


class DockSoak(Soak):
    """`cases` are folders of scans or saved results, each named after its case."""

    CHECKS = (*Soak.CHECKS, "inner regions", "waiting clicks")

    def __init__(
        self, errors: ErrorDock, cases: Sequence[Path], samples: Sequence[int], seed: int
    ) -> None:
        self.errors, self.dock = errors, errors.main
        self.controller, dock = self.dock.controller, self.dock
        super().__init__(errors.viewer, dock.state, dock.layers, dock.follow_up, seed)
        self._folders, self._samples = cases, samples
        self._asked: str | None = None
        self._paintings = shown.Paintings(dock.views.overlay, self._painted_volumes)

    def finished_result(self) -> Result | None:
        self.rest()
        if not self.state.final:
            self.controller.sample()
            self.rest()
        return self.state.result if self.state.final else None

    @property
    def busy(self) -> bool:
        return self.errors.busy

    def steps(self) -> Mapping[Callable[[], object], int]:
        return {
            **super().steps(),
            self.run_model: 4,
            self.cancel: 2,
            self.set_threshold: 3,
            self.change_overlays: 3,
            self.change_layout: 5,
            self.use_the_tab: 3,
            self.turn: 1,
            self.change_view: 4,
            self.change_region: 2,
            self.show_measures: 2,
            self.correct: 5,
        }

    def switch_case(self) -> None:
        folder, sample = self.random.choice(self._folders), self.random.random() < 0.7
        self._asked = folder.name
        self.controller.open([folder], _READ, then=self.controller.sample if sample else None)
        if self.random.random() < 0.8:
            self.wait(lambda: not self.state.opening)

    def go_home(self) -> None:
        self._asked = self._folders[0].name
        self.controller.open([self._folders[0]], _READ)
        self.dock.parent().raise_()
        self.dock.views.toggle("")
        self.dock.views.subtract(False)
        self.dock.tabs.setCurrentIndex(0)

    def run_model(self) -> None:
        self.controller.configure(
            seed=self.random.randrange(2), samples=self.random.choice(self._samples)
        )
        self.controller.sample()

    def cancel(self) -> None:
        if self.state.opening:
            self._asked = None
        self.controller.cancel()

    def set_threshold(self) -> None:
        self.dock.thresholds.prediction.setValue(self.random.choice((10, 50, 50, 80)))
        self.dock.thresholds.uncertainty.setValue(self.random.choice((1, 5, 15)))

    def change_overlays(self) -> None:
        self.random.choice(list(self.dock.display.ticks.values())).click()
        self.dock.display.uncertainty_map.setCurrentIndex(
            self.random.randrange(len(UNCERTAINTY_MAPS))
        )
        self.dock.display.per_image.setChecked(self.random.random() < 0.3)

    def change_layout(self) -> None:
        """The main dock and each tab lay the canvas out in their own way."""
        if self.random.random() < 0.35:
            self.dock.parent().raise_()
        else:
            self.errors.tabs.setCurrentWidget(self.random.choice(self.errors.pages[:-1]))
            self.errors.parent().raise_()

    def use_the_tab(self) -> None:
        errors, page = self.errors, self.errors.tabs.currentWidget()
        if not errors.in_front or errors.state.result is None:
            return
        if page is errors.why:
            page.area.draw.setChecked(True)
            if (brush := self.viewer.layers.selection.active).mode == "paint":
                brush.paint(self.state.maps.tumour_point(), 1)
            self.rest()
            page.samples.setValue(2)
            page.start.click()
        elif page is errors.compare:
            page.samples.setValue(2)
            page.start.click()
        elif page is errors.samples:
            page.on.click()
        else:
            errors.header.sequence.setCurrentIndex(self.random.randrange(4))

    def turn(self) -> None:
        if self.state.case is not None:
            self.dock.canvas.turn_to(self.random.choice((*PLANES, "axial")))

    def change_view(self) -> None:
        views = self.dock.views
        if not self.errors.in_front:
            subtracts = self.state.case is not None and not self.state.case.missing
            views.buttons[self.random.choice("7789" + "D" * subtracts)].click()
            views.camera.step(self.random.choice((-3, 3)))
            views.camera.rotate(5, 20)

    def change_region(self) -> None:
        if (result := self.state.result) is not None:
            self.controller.set_region(self.random.choice(result.regions))

    def show_measures(self) -> None:
        self.dock.tabs.setCurrentIndex(self.random.choice((1, 1, 1, 0)))

    def correct(self) -> None:
        """Up to three acts, with no pause for the window between them."""
        correcting, state = self.dock.correcting, self.state
        if self.random.random() < 0.7:
            self.rest()
        for _ in range(self.random.randrange(1, 4) if state.sampled else 0):
            if (kind := self.random.random()) < 0.25:
                self.random.choice((correcting.undo, correcting.redo))()
            elif kind < 0.35 and state.findings:
                state.update(finding=self.random.randrange(len(state.findings)))
                correcting.take_finding()
            else:
                place = np.add([state.maps.tumour_point()], (0, self.random.randrange(12), 0.0))
                correcting.draw(Stroke(self.random.choice(list(TOOLS)), 0, place, 4))
                self.checked["waiting clicks"] += len(state.pending) > 1

    def compare(self, name: str, data: NDArray) -> None:
        state = self.state
        if name in ("truth", "truth outline"):
            same(name, data, state.case.truth_of(state.result.region if state.result else "whole"))
        elif name in ("inner", "outer"):
            contour = getattr(state.assessment, name, None)
            same(name, data, np.zeros_like(data) if contour is None else contour)
        elif name in OVERLAYS | REGION_OUTLINES:
            self._compare_with_the_run(name, data)
        elif name != AREA and data.any():
            assert state.sampled, f"{name} shows without a finished run"
            if not self.busy:
                self._compare_with_the_analysis(name, data)

    def check_the_rest(self) -> None:
        state, said = self.state, self.dock.thresholds.volume.text()
        assert not state.error, state.error
        assert state.opening or self._asked in (None, state.case.name), "another case shows"
        if state.result is not None:
            assert state.result.case is state.case
            assert (state.result.threshold, state.result.uncertainty_threshold) == state.thresholds
        result, checked = state.result if state.final else None, self.checked
        masks = result and {name: result.for_region(name).prediction for name in result.regions}
        checked["measures"] += shown.check_measures(self.dock.measures, masks)
        checked["comparisons"] += shown.check_comparison(self.follow_up, state.case, masks)
        checked["painted panes"] += self._paintings.check()
        if self.dock.views.view:  # The panes are painted from arrays that need not be layers.
            for name in (
                state.shown & state.maps.arrays.keys() & (OVERLAYS | REGION_OUTLINES).keys()
            ):
                self.compare(name, state.maps.arrays[name])
        if result is None:
            assert "mL" not in said + self.dock.readouts.metrics.text()
            return
        assert result.finished and result.corrections == state.corrections and not state.pending
        volume = millilitres(np.count_nonzero(masks[state.region]) / 1000)
        assert said == volume, (said, volume)
        checked["inner regions"] += state.region != "whole" and bool(masks[state.region].any())
        swatches = REGION_SWATCHES if len(masks) > 1 else {"prediction": PREDICTION}
        ticked = state.shown & state.maps.arrays.keys() & swatches.keys()
        outlines = {swatches[name]: _outline(result, name) for name in ticked}
        checked["surfaces"] += shown.check_surfaces(self.dock.views.solid, outlines)

    def _painted_volumes(self) -> list[NDArray]:
        names = ("uncertainty", "truth", *REGION_OUTLINES)
        arrays = self.state.maps.arrays if self.state.maps else {}
        return [arrays[name] for name in names if name in self.state.shown & arrays.keys()]

    def _compare_with_the_run(self, name: str, data: NDArray) -> None:
        state, result, brain = self.state, self.state.result, self.state.case.brain
        unsampled = brain.any(axis=(1, 2)) & (state.maps.draws == 0)
        if name == "not sampled":
            assert not data[~unsampled].any(), "the veil lies over samples"
            return
        assert not data[unsampled].any(), f"{name} shows where nothing is sampled"
        if result is None:
            assert not state.maps.draws.any()
            return
        # The worker may be ahead of the screen on other slices, but is done with these.
        done = state.maps.complete if state.sampling else ~unsampled
        stats = result.push_forward
        assert stats.drawn[done & brain.any(axis=(1, 2))].all()
        maps = {
            "probability": lambda: result.probability,
            "prediction": lambda: result.prediction,
            "undecided": lambda: result.undecided,
            "discrepancy": lambda: result.discrepancy,
            "uncertainty": lambda: result.uncertainty,
            "predictive entropy": lambda: binary_entropy(result.probability),
            "mutual information": lambda: np.minimum(
                stats.mutual_information(), binary_entropy(result.probability)
            ),
            "error risk": lambda: state.assessment.error_risk,
            **dict.fromkeys(REGION_OUTLINES, lambda: _outline(result, name)),
        }
        if name == "uncertainty":
            name = state.uncertainty_shown
        wrong = ~np.isclose(data, maps[name](), atol=1e-6) & done[:, None, None]
        if wrong.any() and state.sampling and result.finished and data.dtype == np.int8:
            # Fragments leave the masks with the last draw, and the screen with the report of it.
            self.checked["fragments about to go"] += 1
            for region in result.regions:
                wrong &= ~result.for_region(region).left_out
        assert not wrong.any(), f"{name} is stale"

    def _compare_with_the_analysis(self, name: str, data: NDArray) -> None:
        errors, result = self.errors, self.state.result
        if name == "outcomes":
            same(name, data, outcomes_of(result).codes)
        elif name in ("sample", "all samples"):
            replayed = errors.samples.replayed
            assert np.flatnonzero(data.any(axis=(1, 2))).tolist() == [replayed.index], name
            if name == "sample":
                called = replayed.samples[errors.samples.slider.value() - 1] > result.threshold
                same(name, data[replayed.index], called)
        elif name.startswith(("without", "deviation through")):
            assert errors.why.explanation.case is result.case, f"{name} is another case's"
        else:
            second = errors.compare.second.at(result.threshold)
            assert second.case is result.case, "B is of another case"
            expected = {
                "prediction of A": result.prediction,
                "prediction of B": second.prediction,
                "disagreement": result.prediction.astype(np.int8) - second.prediction,
                f"A: {result.uncertainty_score_name}": result.uncertainty_score,
                f"B: {second.uncertainty_score_name}": second.uncertainty_score,
            }
            same(name, data, expected[name])


def _outline(result: Result, name: str) -> NDArray[np.bool_]:
    if name == NON_ENHANCING:
        return _outline(result, "core") & ~_outline(result, "enhancing")
    return result.prediction if name == "prediction" else result.for_region(name).prediction
