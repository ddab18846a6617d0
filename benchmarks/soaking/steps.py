"""What both windows' soaks share: random steps, napari's own controls, and the measurements."""

import gc
import logging
import sys
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import psutil
from napari import Viewer
from napari.layers import Layer
from numpy.typing import NDArray
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_pbnn.data.case import SEQUENCE_LABELS
from napari_pbnn.plotting.windowing import IMAGE_LABELS
from napari_pbnn.runs.result import Result
from napari_pbnn.viewer.follow_up.button import FollowUp
from napari_pbnn.viewer.layers import Layers
from napari_pbnn.viewer.state import State
from napari_pbnn.viewer.window import wait_until

_PATIENCE_S = 600
_ROLES = {label: role for role, label in SEQUENCE_LABELS.items()}


class Held(NamedTuple):
    """What the process holds, at rest on the first case."""

    resident_mb: int
    threads: int
    processes: int
    cases: int
    layers: int
    widgets: int


class Soak:
    """Switches case, takes a few random steps, and checks the layers after each.

    A step is followed by a short random pause, so that most land in the midst of other work.
    """

    CHECKS = ("layers", "painted panes", "surfaces", "measures", "comparisons")
    """What a whole soak must have found on screen, and compared with the result."""

    def __init__(
        self, viewer: Viewer, state: State, layers: Layers, follow_up: FollowUp, seed: int
    ) -> None:
        self.follow_up = follow_up
        self.viewer, self.state, self.layers, self.random = viewer, state, layers, Random(seed)
        self._order = Random(seed)  # Apart, as a step's own draws can depend on the timing.
        self.taken: Counter[str] = Counter()
        self.checked: Counter[str] = Counter()
        self._last: deque[str] = deque(maxlen=12)
        self._faults: list[str] = []
        self._cases: dict[int, Any] = weakref.WeakValueDictionary()
        self._drawn: dict[Layer, NDArray | None] = weakref.WeakKeyDictionary()

    # What each window adds

    def steps(self) -> Mapping[Callable[[], object], int]:
        """What a user might do, and how often."""
        layers = {self.delete_layer: 2, self.move_layer: 1, self.paint_own_layer: 1}
        return {self.scroll: 2, self.compare_with_a_prior: 1, **layers}

    def switch_case(self) -> None:
        raise NotImplementedError

    def go_home(self) -> None:
        """To the first case and the first layout."""
        raise NotImplementedError

    @property
    def busy(self) -> bool:
        raise NotImplementedError

    def finished_result(self) -> Result | None:
        """Have the open case sampled if it needs that, and give it with its corrections."""
        raise NotImplementedError

    def correct(self) -> None:
        raise NotImplementedError

    def compare(self, name: str, data: NDArray) -> None:
        """Check an overlay that can be seen against the case's result."""
        raise NotImplementedError

    def check_the_rest(self) -> None:
        raise NotImplementedError

    # The run

    def run(self, switches: int, *, every_step: bool = False, without: str = "") -> None:
        """With `every_step`, each kind of step is taken once before the random ones.

        `without` is the name of a step that is never taken.
        """
        steps = {step: often for step, often in self.steps().items() if step.__name__ != without}
        with self.watching():
            for step in reversed(list(steps)) if every_step else ():
                self.take(step)
            for _ in range(switches):
                more = self._order.choices(list(steps), list(steps.values()), k=3)
                for step in (self.switch_case, *more):
                    self.take(step)

    def measure(self) -> Held:
        with self.watching():
            self.take(self.go_home)
            self.follow_up.forget()
            for layer in self._own_layers():
                self.viewer.layers.remove(layer)
            self.take(self.rest)
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        self.viewer.screenshot(flash=False)  # vispy frees OpenGL's objects at the next frame.
        process = psutil.Process()
        return Held(
            round(process.memory_info().rss / 1e6),
            process.num_threads(),
            len(process.children()),
            len(self._cases),
            len(self.viewer.layers),
            len(QApplication.allWidgets()),
        )

    def rest(self) -> None:
        self.wait(lambda: not self.busy)

    def wait(self, condition: Callable[[], bool]) -> None:
        give_up = time.monotonic() + _PATIENCE_S
        wait_until(lambda: condition() or bool(self._faults) or time.monotonic() > give_up)
        assert time.monotonic() <= give_up, "the window hangs"

    def take(self, step: Callable[[], object]) -> None:
        """One step, which is checked at once and again after a pause."""
        self.taken[step.__name__] += 1
        self._last.append(step.__name__)
        try:
            step()
            self.check()
            until = time.monotonic() + self.random.choice((0, 0.05, 0.3, 2))
            wait_until(lambda: not self.busy or time.monotonic() > until)
            self.check()
        except Exception as error:
            error.add_note(f"After {self.taken.total()} steps; the last: {', '.join(self._last)}")
            raise

    def check(self) -> None:
        """Compare every layer that can be seen with the open case."""
        QApplication.processEvents()  # This paints whatever has been told to.
        assert not self._faults, "\n".join(self._faults)
        ours = [each for each in self.viewer.layers if self.layers.owns(each)]
        seen = [each for each in ours if each.visible and each.opacity]
        if (case := self.state.case) is None:
            assert not seen, "layers outlive their case"
            return
        scan = next(iter(case.sequences.values()))
        self._cases[id(scan)] = scan  # Its renamed and blinded copies share this.
        if ours and not self._own_layers():
            assert self.viewer.dims.nsteps == case.brain.shape, "the sliders span another case"
        for layer in seen:
            name = self.layers.content_of(layer)
            assert layer.data.shape == case.brain.shape, f"{layer.name} is another case's"
            assert _ROLES.get(layer.name, name) == name, f"{layer.name} holds {name}"
            if name in IMAGE_LABELS:
                scan = self.state.maps.images.get(name)
                assert not layer.data.any() if scan is None else layer.data is scan, layer.name
            else:
                self.compare(name, layer.data)
            # An array that is rewritten without napari being told stays on screen as it was.
            drawn, now = self._drawn.get(layer), self._slice_of(layer)
            excused = drawn is None or now is None or (layer.covered and self.layers.busy)
            assert excused or np.array_equal(drawn, now), f"{layer.name} is not drawn as it now is"
            self.checked["layers"] += 1
        self.check_the_rest()

    def _slice_of(self, layer: Layer) -> NDArray | None:
        dims = self.viewer.dims
        if dims.ndim != 3 or dims.ndisplay != 2:
            return None
        index, axis = round(dims.point[dims.order[0]]), dims.order[0]
        return layer.data.take(index, axis) if 0 <= index < layer.data.shape[axis] else None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Hear of each slice that napari draws, and of errors that Qt and vispy would only log."""

        def drawn(event: Any) -> None:
            self._drawn[event.source] = self._slice_of(event.source)

        def inserted(event: Any) -> None:
            event.value.events.set_data.connect(drawn)

        def raised(kind: type, error: BaseException, trace: Any) -> None:
            self._faults.append(logging.Formatter().formatException((kind, error, trace)))

        log = logging.Handler(logging.WARNING)
        log.emit = lambda record: self._faults.append(log.format(record))
        layers = self.viewer.layers
        self._drawn.clear()
        self._faults.clear()
        for layer in layers:
            layer.events.set_data.connect(drawn)
        layers.events.inserted.connect(inserted)
        logging.getLogger("vispy").addHandler(log)
        try:
            with mock.patch.object(sys, "excepthook", raised):
                yield
        finally:
            logging.getLogger("vispy").removeHandler(log)
            layers.events.inserted.disconnect(inserted)
            for layer in layers:
                layer.events.set_data.disconnect(drawn)

    def compare_with_a_prior(self) -> None:
        """The prior is the same brain at another gain. A correction follows, to outdate it."""
        if (result := self.finished_result()) is not None:
            images = {name: 2 * image for name, image in result.case.sequences.items()}
            prior = replace(result.uncorrected, case=replace(result.case, sequences=images))
            self.follow_up.compare_with([prior.copy])
            for step in (self.rest, self.check, self.correct, self.check, self.rest):
                step()

    # What napari's own controls can do

    def scroll(self) -> None:
        dims, step = self.viewer.dims, self.random.choice((-3, -1, 1, 3))
        dims.set_current_step(dims.order[0], dims.current_step[dims.order[0]] + step)

    def delete_layer(self) -> None:
        if (layer := self._any_layer()) is not None:
            self.viewer.layers.remove(layer)

    def move_layer(self) -> None:
        if (layer := self._any_layer()) is not None:
            self.viewer.layers.move(self.viewer.layers.index(layer), 0)

    def paint_own_layer(self) -> None:
        if (case := self.state.case) is not None:
            if not self._own_layers():
                self.viewer.add_labels(np.zeros(case.brain.shape, np.uint8), units=("mm",) * 3)
            self._own_layers()[0].paint((5, 20, 20), 1)

    def _own_layers(self) -> list[Layer]:
        return [layer for layer in self.viewer.layers if not self.layers.owns(layer)]

    def _any_layer(self) -> Layer | None:
        """Mostly one that shows."""
        layers, share, any_will_do = self.viewer.layers, self.random.random(), self.random.random()
        among = [layer for layer in layers if layer.visible or any_will_do < 0.2]
        return among[int(share * len(among))] if among else None
