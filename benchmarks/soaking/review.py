"""Soaking a review's window."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.session import Review
from napari_pbnn.viewer.review.calipers import Calipers
from napari_pbnn.viewer.review.layouts import risk_map
from napari_pbnn.viewer.review.window import ReviewWindow
from napari_pbnn.viewer.strokes import TOOLS, Stroke
from soaking.steps import Soak, same


class ReviewSoak(Soak):
    def __init__(self, window: ReviewWindow, seed: int) -> None:
        super().__init__(window.viewer, window.display, window.layers, seed)
        self.window, self.review_state, self.controller = window, window.state, window.controller
        self._keys = {
            name: key.act for keys in window.keys.values() for key in keys for name in key.names
        }

    @property
    def busy(self) -> bool:
        return self.window.busy

    def steps(self) -> Mapping[Callable[[], object], int]:
        return {
            **super().steps(),
            self.run_model: 1,
            self.bring_up_to_date: 1,
            self.set_threshold: 2,
            self.change_overlays: 2,
            self.change_layout: 4,
            self.turn: 1,
            self.toggle_layers: 1,
            self.correct: 5,
            self.measure_and_annotate: 3,
            self.judge: 1,
        }

    def switch_case(self) -> None:
        others = [row.key for row in self.review_state.rows if row.key != self.review_state.key]
        self.review_state.perform(lambda: self.controller.open(self.random.choice(others)))
        if self.random.random() < 0.8:
            self.wait(lambda: not self.review_state.loading)

    def go_home(self) -> None:
        self.wait(lambda: not self.review_state.queue)
        self.controller.open(min(row.key for row in self.review_state.rows))
        self.review_state.update(layout="flair", sequence="flair")
        if self.window.docks.panels_shown:
            self._press("P")

    def run_model(self) -> None:
        """Another reader and seed: this cancels the queue, and starts it on the new run."""
        review, reader = self.review_state.review, self.random.choice(("first", "second"))
        settings = replace(review.run.settings, seed=self.random.randrange(1000))
        self.controller.change_reader(
            Review.open(
                review.folder,
                reader=reader,
                run=replace(review.run, settings=settings),
                blinding=Blinding(*[reader == "second" and self.random.random() < 0.5] * 2),
                options=review.options,
                store=review.store.file,
            )
        )

    def bring_up_to_date(self) -> None:
        self._press("F5 Ctrl+R")

    def set_threshold(self) -> None:
        self._press(", .")

    def change_overlays(self) -> None:
        self._press("U U T G F")

    def change_layout(self) -> None:
        self._press("1 2 3 4 5 6 7 7 8 D")

    def toggle_layers(self) -> None:
        self._press("P")

    def scroll(self) -> None:
        self._press("Up Down PgUp PgDown")
        self.window.navigation.panes_camera.rotate(5, 20)

    def measure_and_annotate(self) -> None:
        state, camera, measuring = self.review_state, self.window.camera, self.window.measuring
        if state.opened is None:
            return
        kind, point = self.random.random(), np.array(camera.point, float)
        if kind < 0.2:
            self._press("M")
        elif kind < 0.3:
            tick = self.random.choice((self.window.report.treated, self.window.report.no_tumour))
            tick.click()
        else:
            pairs = [measuring.handles(0, pair.slice) for pair in state.diameters[: kind < 0.7]]
            held = next(*pairs) if pairs else Calipers(camera.through, np.array([[point] * 2]))
            state.update(calipers=held)
            measuring.drag_to(held.lines[0, 1] + self.random.randrange(2, 9))
            state.perform(measuring.let_go)

    def turn(self) -> None:
        self._press("A C S Home Z")

    def judge(self) -> None:
        self._press("Ctrl+1 Ctrl+2 Ctrl+4 Ctrl+6" if self.review_state.opened else "Ctrl+6")

    def correct(self) -> None:
        kind, camera = self.random.random(), self.window.camera
        if kind < 0.4:
            self._press("N")
            self._press("Y K I X")
        elif kind < 0.6:
            self._press("Ctrl+Z Ctrl+Z Ctrl+Y Backspace")
        elif self.review_state.opened is not None:
            places = np.array([camera.point] * 2, float)
            places[1, camera.plane[0]] += self.random.randrange(2, 12)
            tool = self.random.choice(list(TOOLS))
            # The stroke is left in mid-air, for whatever comes next to end.
            self.window.editing.end_drag()
            self.review_state.update(drag=Stroke(tool, camera.through, places, 6))

    def compare(self, name: str, data: NDArray) -> None:
        if (opened := self.review_state.opened) is None:
            return  # The canvas is black over the layers.
        result = opened.result
        hidden = self.review_state.review.hidden(self.review_state.key)
        assert not (hidden.truth and name in ("truth", "discrepancy")), f"{name} is to be hidden"
        assert not (hidden.uncertainty and name in ("risk map", "uncertainty")), f"{name} shows"
        if name == "corrections":
            same(name, data, self._saved_mask().astype(np.int8) - opened.prediction)
        elif name == "truth":
            same(name, data, opened.truth)
        elif name == "risk map":
            if not self.window.measuring.busy:
                same(name, data, risk_map(opened, self.review_state.result))
        elif name == "prediction":
            same(name, data, opened.prediction)
        elif not opened.earlier:
            same(name, data, getattr(result, name))

    def check_the_rest(self) -> None:
        state = self.review_state
        assert not state.error + state.queue_error, state.error + state.queue_error
        if (opened := state.opened) is not None:
            assert opened.key == state.key and self.state.case is opened.result.case
            assert self.state.case.name == state.record.name
            same("the outline", state.mask, self._saved_mask())
            if state.result is not None:
                measured = state.result.for_region(opened.region).prediction
                same("what is measured", measured, state.mask)
            for name in self.state.shown & self.state.maps.arrays.keys():
                self.compare(name, self.state.maps.arrays[name])
                self.compared += 1
            if state.review.is_sampled(state.key):
                assert opened.result.settings.seed == state.review.run.settings.seed

    def _saved_mask(self) -> NDArray[np.bool_]:
        state = self.review_state
        opened = state.opened
        masks = state.review.corrections_on(opened).apply(opened.snapshot.predicted)
        return opened.mask_of(masks[opened.region])

    def _press(self, one_of: str) -> None:
        self.review_state.perform(self._keys[self.random.choice(one_of.split())])
