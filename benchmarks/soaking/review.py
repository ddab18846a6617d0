"""Soaking a review's window."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting.palette import CORRECTED
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.review.session import Review
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.review.calipers import Calipers
from napari_pbnn.viewer.review.layouts import risk_map
from napari_pbnn.viewer.review.window import ReviewWindow
from napari_pbnn.viewer.strokes import NOT_TUMOUR, TOOLS, TUMOUR, Stroke
from soaking import shown
from soaking.shown import same
from soaking.steps import Soak


class ReviewSoak(Soak):
    CHECKS = (*Soak.CHECKS, "inner regions", "rulers", "diameters", "waiting clicks")

    def __init__(self, window: ReviewWindow, seed: int) -> None:
        super().__init__(window.viewer, window.display, window.layers, window.follow_up, seed)
        self.window, self.review_state, self.controller = window, window.state, window.controller
        self._keys = {
            name: key.act for keys in window.keys.values() for key in keys for name in key.names
        }
        self._paintings = shown.Paintings(window.overlay, self._painted_volumes)

    def finished_result(self) -> Result | None:
        self.wait(lambda: not (self.busy or self.review_state.queue))
        return self.review_state.result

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
            self.change_region: 2,
            self.hurry: 2,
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
        self._press("U U T F")

    def change_region(self) -> None:
        self.wait(lambda: bool(self.review_state.opened) or not self.review_state.queue)
        self._press("G")
        self.rest()

    def hurry(self) -> None:
        """Clicks, and keys straight after them, with no pause for the window."""
        for _ in range(2):
            self._begin_stroke(self.random.choice((TUMOUR, NOT_TUMOUR)))
            self.window.editing.end_drag()
            self.checked["waiting clicks"] += bool(self.review_state.strokes)
            self.check_the_rest(painted=False)
            self._press("Ctrl+Z Ctrl+Y G . M Ctrl+6 Right Left")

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
        kind = self.random.random()
        if kind < 0.4:
            self._press("N")
            self._press("Y K I X")
        elif kind < 0.6:
            self._press("Ctrl+Z Ctrl+Z Ctrl+Y Backspace")
        else:  # The stroke is left in mid-air, for whatever comes next to end.
            self._begin_stroke(self.random.choice(list(TOOLS)))

    def _begin_stroke(self, tool: str) -> None:
        camera = self.window.camera
        self.window.editing.end_drag()
        if self.review_state.opened is not None:
            places = np.array([camera.point] * 2, float)
            places[1, camera.plane[0]] += self.random.randrange(2, 12)
            self.review_state.update(drag=Stroke(tool, camera.through, places, 6))

    def compare(self, name: str, data: NDArray) -> None:
        if (opened := self.review_state.opened) is None:
            return  # The canvas is black over the layers.
        result = opened.result
        hidden = self.review_state.review.hidden(self.review_state.key)
        assert not (hidden.truth and name in ("truth", "discrepancy")), f"{name} is to be hidden"
        assert not (hidden.uncertainty and name in ("risk map", "uncertainty")), f"{name} shows"
        if name == "corrections":
            same(name, data, self._saved_masks()[opened.region].astype(np.int8) - opened.prediction)
        elif name == "truth":
            same(name, data, opened.truth)
        elif name == "risk map":
            if self.review_state.result is not None:
                same(name, data, risk_map(opened, self.review_state.result))
        elif name == "prediction":
            same(name, data, opened.prediction)
        elif not opened.earlier:
            same(name, data, getattr(result, name))

    def check_the_rest(self, *, painted: bool = True) -> None:
        state, window, checked = self.review_state, self.window, self.checked
        assert not state.error + state.queue_error, state.error + state.queue_error
        if (opened := state.opened) is None:
            assert not window.case.volume.text(), "a volume shows without its case"
            shown.check_measures(window.measures.table, None)
            return
        assert opened.key == state.key and self.state.case is opened.result.case
        assert self.state.case.name == state.record.name
        if state.review.is_sampled(state.key) and not opened.earlier:
            assert opened.result.settings.seed == state.review.run.settings.seed
        if not state.updating:
            assert (opened.region, opened.figures.thresholds) == (state.region, state.thresholds)
        masks = self._saved_masks()
        for name, mask in masks.items():
            same(f"the outline of {name}", state.masks[name], mask)
            if state.result is not None:
                same(f"what is measured of {name}", state.result.for_region(name).prediction, mask)
        checked["inner regions"] += opened.region != "whole" and bool(state.mask.any())
        for name in self.state.shown & self.state.maps.arrays.keys():
            self.compare(name, self.state.maps.arrays[name])
        outlines = opened.outlines(masks, corrected=bool(state.corrections))
        for swatch, mask in outlines.items():
            same(f"the line of {swatch.name}", state.outlines.get(swatch), mask)
        solid = {CORRECTED: outlines[CORRECTED]} if CORRECTED in outlines else outlines
        final = None if state.changing else masks
        stands = None if state.record.rejected else final
        checked["surfaces"] += shown.check_surfaces(window.picture.solid, solid)
        checked["measures"] += shown.check_measures(window.measures.table, stands)
        checked["comparisons"] += shown.check_comparison(self.follow_up, self.state.case, final)
        checked["painted panes"] += painted and self._paintings.check()
        volume = stands and millilitres(np.count_nonzero(stands["whole"]) / 1000)
        said = window.case.volume.text()
        assert said.endswith(f": {volume}") if volume else "mL" not in said, (said, volume)
        self._check_lines(masks)

    def _check_lines(self, masks: Mapping[str, NDArray]) -> None:
        state, table = self.review_state, self.window.measures.lines
        listed = [table.item(row, 0).text() for row in range(table.rowCount())]
        rulers = state.review.rulers(state.key)
        wanted = [f"RANO {n}: {pair.describe()}" for n, pair in enumerate(state.diameters, 1)]
        wanted += [f"Ruler {n}: {ruler.length_mm:.1f} mm" for n, ruler in enumerate(rulers, 1)]
        assert [text.partition(",")[0] for text in listed] == wanted, (listed, wanted)
        self.checked["rulers"] += bool(rulers)
        for pair in state.diameters:
            assert pair.by_reader or masks["enhancing"][pair.slice].any(), "diameters of nothing"
            self.checked["diameters"] += 1

    def _painted_volumes(self) -> list[NDArray]:
        state, maps = self.review_state, self.state.maps
        if state.opened is None or maps is None:
            return []
        overlays = [maps.arrays[name] for name in sorted(self.state.shown & maps.arrays.keys())]
        return [maps.image(state.sequence), *state.outlines.values(), *overlays]

    def _saved_masks(self) -> dict[str, NDArray[np.bool_]]:
        """What the review's file says, whatever the window holds."""
        state = self.review_state
        masks = state.review.corrections_on(state.opened).apply(state.opened.snapshot.predicted)
        return {name: state.opened.mask_of(voxels) for name, voxels in masks.items()}

    def _press(self, one_of: str) -> None:
        self.review_state.perform(self._keys[self.random.choice(one_of.split())])
