"""Single samples on the slice on screen, a voxel's histogram, and the network's input."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QDialog, QSlider
from scipy import ndimage

from napari_pbnn.metrics.overlap import overlap
from napari_pbnn.plotting import charts
from napari_pbnn.runs import curves
from napari_pbnn.viewer.errors import overlays, tasks
from napari_pbnn.viewer.errors.tasks import Replayed
from napari_pbnn.viewer.errors.views.saving import offer_saving
from napari_pbnn.viewer.errors.views.tab import Tab
from napari_pbnn.viewer.jobs import soon
from napari_pbnn.viewer.overlays import Layout, Pane
from napari_pbnn.viewer.widgets.parts import Text, button, column, tooltip
from napari_pbnn.viewer.widgets.plot import Plot
from napari_pbnn.viewer.widgets.work import Work

if TYPE_CHECKING:
    from napari_pbnn.sampling.replay import Replay

ONE, ALL = "sample", "all samples"

_REST_MS, _FRAME_MS = 250, 200
_CLICK_PIXELS = 4


class SamplesTab(Tab):
    title = "Samples"
    tip = "Step through single samples, click a voxel for its histogram, see the network's input."

    def build(self) -> None:
        self.replayed: Replayed | None = None
        self.voxel: tuple[int, ...] | None = None
        self._replay: Replay | None = None
        self._of: Any = None
        self._wanted: int | None = None
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setToolTip(tooltip("Which sample is outlined in white."))
        self.slider.valueChanged.connect(lambda _: self._show_sample())
        self.back = button("<", "The previous sample.", partial(self._step, -1))
        self.on = button(">", "The next sample.", partial(self._step, 1))
        self.play = button("Play", "Go through the samples, round and round.", self._toggle)
        self.caption = Text()
        self.again = button("Replay this slice", "Draw its samples again.", self._start)
        self.histogram = Plot(
            self.controller.viewer, "The samples at the voxel that you clicked.", 175
        )
        self.course = Plot(
            self.controller.viewer,
            "The predicted area, and the mean deviation where any sample calls tumour, as samples "
            "are added.",
            175,
        )
        self.inputs = button(
            "Show the network's input…",
            "The tensor that the network gets for this slice, channel by channel.",
            self._open_inputs,
        )
        self.window_of_inputs = QDialog(self)
        self.window_of_inputs.setWindowTitle("The network's input")
        self.window_of_inputs.resize(820, 640)
        self.tensor = Plot(
            self.controller.viewer, "As stored: the patient's right is on the left.", 300
        )
        column(self.window_of_inputs).addWidget(self.tensor)
        self.add_row(self.play, self.back, self.slider, self.on, wide=self.slider)
        self.add(self.caption, self.again, self.histogram, self.course, self.inputs)
        self.column.addStretch()
        self.add(self.work, saving := Work())
        offer_saving(self.histogram, "voxel", saving)
        offer_saving(self.course, "course", saving)
        self._frames = QTimer(self)
        self._frames.setInterval(_FRAME_MS)
        self._frames.timeout.connect(partial(self._step, 1))
        self._later = soon(self._start, self, _REST_MS)
        self._following = False
        self.state.watch(self._forget_if_stale, "result")

    def panes(self) -> Layout:
        sequence = self.state.sequence
        one = Pane(sequence, ("prediction", ONE), "One sample")
        return Layout((one, Pane(sequence, (ALL, overlays.TRUTH), "All samples")), rows=1)

    def refresh(self) -> None:
        self._follow(True)
        self._follow_slice()
        self._show()

    def leave(self) -> None:
        self._follow(False)
        self._later.stop()
        self.work.stop()
        self._wanted = self.replayed.index if self.replayed else None
        self.window_of_inputs.hide()
        if self._frames.isActive():
            self._toggle()

    def pick(self, voxel: tuple[int, ...]) -> None:
        """Show the histogram of a voxel of the slice on screen."""
        case = self.state.case
        if case and all(0 <= at < size for at, size in zip(voxel, case.brain.shape, strict=True)):
            self.voxel = voxel
            self.main.canvas.go_to(voxel)
            self._show_histogram()

    def _forget_if_stale(self) -> None:
        result = self.state.result
        if (samples := result and (result.push_forward, result.settings)) != self._of:
            self._of, self._replay, self._wanted, self.voxel = samples, None, None, None
            self.work.stop()
            self._take(None)

    def _follow(self, wanted: bool) -> None:
        if wanted == self._following:
            return
        self._following, viewer = wanted, self.controller.viewer
        for event in (viewer.dims.events.point, viewer.dims.events.order):
            (event.connect if wanted else event.disconnect)(self._follow_slice)
        callbacks = viewer.mouse_drag_callbacks
        (callbacks.append if wanted else callbacks.remove)(self._on_mouse)

    def _on_mouse(self, _: Any, event: Any) -> Iterator[None]:
        began, position = np.array(event.pos), event.position[-3:]
        yield
        while event.type == "mouse_move":
            yield
        if np.abs(event.pos - began).max() <= _CLICK_PIXELS and len(position) == 3:
            self.pick(tuple(round(place) for place in position))

    def _follow_slice(self) -> None:
        canvas = self.main.canvas
        index, lack = None, self.state.no_result
        if self.state.result is not None:
            if sorted(canvas.plane) != [1, 2]:
                lack = "Samples are replayed on axial slices. Turn the view back."
            elif canvas.point[0] in self.state.result.push_forward.slices:
                index = canvas.point[0]
        self.note.say(lack or (self.state.result.uncertainty_note if self.state.result else ""))
        if index != self._wanted:
            self._wanted = index
            self.work.stop()
            self._take(None)
            if index is not None:
                self._later.start()

    def _start(self) -> None:
        result, index = self.state.result, self._wanted
        if result is None or index is None:
            return
        self.again.hide()
        steps = tasks.replay_slice(
            result, index, self._replay, self.state.models, self.state.main.device
        )

        def done(made: tuple["Replay | None", Replayed]) -> None:
            self._replay = made[0]
            self._take(made[1])

        self.work.start("Replaying the samples…", steps, done, stopped=self.again.show)

    def _take(self, replayed: Replayed | None) -> None:
        before, self.replayed = self.replayed, replayed
        self.again.hide()
        for name in (ONE, ALL):
            if before is not None and (array := self.state.array(name)) is not None:
                array[before.index] = 0
        if replayed is not None:
            self.slider.setRange(1, len(replayed.samples))
        if before is not None or replayed is not None:
            self._show()

    def _show(self) -> None:
        replayed, result = self.replayed, self.state.result
        several = replayed is not None and len(replayed.samples) > 1
        for widget in (self.play, self.back, self.slider, self.on):
            widget.setEnabled(several)
        self.inputs.setEnabled(replayed is not None and replayed.inputs is not None)
        self._show_sample()
        self._show_histogram()
        self._show_inputs()
        if replayed is None or result is None:
            self._put(ALL, overlays.EVERY_SAMPLE, None)
            self.course.say(" ")
            return
        called = replayed.samples > result.threshold
        in_plane = ndimage.generate_binary_structure(2, 1)[None]
        edges = called & ~ndimage.binary_erosion(called, in_plane)
        self._put(ALL, overlays.EVERY_SAMPLE, edges.any(axis=0))
        if not several:
            self.course.say("Convergence needs more than one sample.")
        elif not called.any():
            self.course.say("No sample calls tumour on this slice.")
        else:
            found = curves.course(replayed.samples, result.threshold)
            self.course.plot(partial(charts.course, found=found))

    def _show_sample(self) -> None:
        replayed, result = self.replayed, self.state.result
        if replayed is None or result is None:
            self.caption.say(" ")
            self._put(ONE, overlays.ONE_SAMPLE, None)
            return
        number, count = self.slider.value(), len(replayed.samples)
        called = replayed.samples[number - 1] > result.threshold
        self._put(ONE, overlays.ONE_SAMPLE, called)
        text = f"Sample {number} of {'the first ' * (count < result.settings.samples)}{count}"
        text += f": {np.count_nonzero(called)} mm²"
        if (truth := result.truth) is not None and (truth[replayed.index] | called).any():
            text += f", Dice {overlap(called, truth[replayed.index], 1).dice:.3f} on this slice"
            text += ", where the truth is empty" * (not truth[replayed.index].any())
        self.caption.say(text)

    def _put(self, name: str, overlay: overlays.Overlay, image: NDArray | None) -> None:
        if self.state.case is not None:
            array = self.state.array(name)
            array = np.zeros(self.state.case.brain.shape, np.int8) if array is None else array
            if image is not None and self.replayed is not None:
                array[self.replayed.index] = image
            self.controller.show(name, overlay, array)

    def _show_histogram(self) -> None:
        replayed, result = self.replayed, self.state.result
        if replayed is None or result is None:
            self.histogram.say(" ")
        elif not result.has_probability:
            self.histogram.say("A plain mask has no probabilities.")
        elif self.voxel is None:
            self.histogram.say("Click a voxel for its histogram.")
        else:
            voxel, truth = (replayed.index, *self.voxel[1:]), result.truth
            label = (
                "" if truth is None else f"; {'inside' if truth[voxel] else 'outside'} the truth"
            )
            values = replayed.samples[:, voxel[1], voxel[2]]
            self.histogram.mark(result.threshold)
            self.histogram.plot(partial(charts.histogram, values=values, voxel=voxel, truth=label))

    def _open_inputs(self) -> None:
        self.window_of_inputs.show()
        self._show_inputs()

    def _show_inputs(self) -> None:
        if not self.window_of_inputs.isVisible():
            return
        if (replayed := self.replayed) is None or replayed.inputs is None:
            self.tensor.say("…")
            return
        self.window_of_inputs.setWindowTitle(f"The network's input for slice {replayed.index}")
        self.tensor.plot(replayed.inputs)

    def _step(self, by: int) -> None:
        if self.replayed is not None:
            self.slider.setValue((self.slider.value() - 1 + by) % self.slider.maximum() + 1)

    def _toggle(self) -> None:
        if self._frames.isActive():
            self._frames.stop()
        else:
            self._frames.start()
        self.play.setText("Pause" if self._frames.isActive() else "Play")
