"""How responsive the window is on a real case: `python benchmarks/viewer.py [CASE]`.

"Ours" is the time in napari-pbnn's own code, "with napari" adds napari's slicing of the layers,
and "drawn" adds painting the window, which without a GPU is done in software. Each stall is given
whole, and less the time in it that went on repainting the window through OpenGL.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from napari_pbnn.viewer.screen import has_screen, start_virtual_screen

CASE = Path(__file__).resolve().parents[2] / "shared" / "data" / "test" / "BraTS2021_00000"
REPEATS = 20
CANCELS = 5


def report(what: str, seconds: list[float]) -> None:
    if not seconds:
        print(f"| {what} | not measured | | 0 |")
        return
    print(
        f"| {what} | {1000 * np.median(seconds):.0f} | {1000 * max(seconds):.0f} | {len(seconds)} |"
    )


@contextmanager
def time_in(owner: type, method: str) -> Iterator[list[float]]:
    """Collect the durations of the outermost calls of a method."""
    spent: list[float] = []
    original, depth = getattr(owner, method), 0

    def timed(*args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        began, depth = time.perf_counter(), depth + 1
        try:
            return original(*args, **kwargs)
        finally:
            depth -= 1
            if not depth:
                spent.append(time.perf_counter() - began)

    with mock.patch.object(owner, method, timed):
        yield spent


def main(case: Path) -> None:
    from napari.layers import Layer
    from qtpy.QtCore import QEvent, QObject, Qt, QTimer
    from qtpy.QtWidgets import QApplication

    from napari_pbnn.viewer.window import LAPTOP, finish, open_window, wait_until

    viewer, dock = open_window(LAPTOP, unattended=True)
    controller, state = dock.controller, dock.state

    # Qt paints the canvas, and composes the window with it, as the window handles this event.
    window, drawing = dock.window(), [0.0]

    class Drawing(QObject):
        def eventFilter(self, watched: QObject, event: QEvent) -> bool:
            if event.type() != QEvent.Type.UpdateRequest:
                return False
            began = time.perf_counter()
            watched.event(event)
            drawing[0] += time.perf_counter() - began
            return True

    window.installEventFilter(Drawing(window))

    @contextmanager
    def stalls(what: str) -> Iterator[None]:
        """Report the gaps between the ticks of a 5 ms timer on the GUI thread."""
        ticks = [(time.perf_counter(), drawing[0])]
        timer = QTimer(timerType=Qt.TimerType.PreciseTimer, interval=5)
        timer.timeout.connect(lambda: ticks.append((time.perf_counter(), drawing[0])))
        timer.start()
        yield
        timer.stop()
        gaps, drawn = np.diff([*ticks, (time.perf_counter(), drawing[0])], axis=0).T
        report(f"stalls {what}", gaps.tolist())
        report(f"stalls {what}, without drawing", (gaps - drawn).tolist())

    def until(condition: Callable[[], object]) -> None:
        wait_until(lambda: bool(condition() or state.error))
        if state.error:
            sys.exit(state.error)

    def measure(what: str, act: Callable[[int], object], ours: Callable[[float], float]) -> None:
        rows = []
        for turn in range(REPEATS):
            with time_in(Layer, "refresh") as slicing:
                began = time.perf_counter()
                act(turn)
                acted = time.perf_counter() - began
            QApplication.processEvents()
            drawn = time.perf_counter() - began
            rows.append((ours(acted - sum(slicing)), acted, drawn))
            finish(dock)
        for name, column in zip(("ours", "with napari", "drawn"), np.transpose(rows), strict=True):
            report(f"{what}: {name}", column.tolist())

    print(f"{case.name}, {os.cpu_count()} cores, {LAPTOP[0]} x {LAPTOP[1]}\n")
    print("| what | median, ms | longest, ms | n |\n| --- | --- | --- | --- |")
    with stalls("while the window's first case opens"):
        controller.open([case])
        finish(dock)
    with stalls("while torch is imported"):
        controller.sample()
        until(lambda: state.result)

    cancels = []
    for _ in range(CANCELS):
        controller.sample()
        after = time.perf_counter() + 1.5
        until(lambda after=after: time.perf_counter() > after)
        if not state.sampling:
            controller.configure(seed=state.request.settings.seed + 1)  # Too quick to cancel.
            continue
        began = time.perf_counter()
        controller.cancel()
        until(lambda: not state.sampling)
        cancels.append(time.perf_counter() - began)
    report("cancel, until the worker has stopped", cancels)

    controller.open([case])
    finish(dock)
    with stalls("while sampling"):
        began = time.perf_counter()
        controller.sample()
        until(lambda: state.maps.draws[controller.focus])
        first = time.perf_counter() - began
        until(lambda: state.maps.complete[controller.focus])
        complete = time.perf_counter() - began
        finish(dock)
    report("first overlay of the slice on screen, with loading the model", [first])
    report("that slice at 100 samples", [complete])

    dock.canvas.go_to_tumour()
    sliders, start = dock.thresholds, viewer.dims.current_step[0] - REPEATS // 2
    measure("prediction threshold", lambda n: sliders.prediction.setValue(20 + 3 * n), float)
    measure("uncertainty threshold", lambda n: sliders.uncertainty.setValue(2 + n), float)

    # Here napari calls us, so our share is the time in our listeners to the slider.
    def listeners(_: float) -> float:
        began = time.perf_counter()
        dock.canvas.follow_slice()
        dock.layers.scale_uncertainty()
        dock.values.move_to(viewer.cursor.position)
        return time.perf_counter() - began

    measure("slice change", lambda n: viewer.dims.set_current_step(0, start + n), listeners)
    viewer.close()


if __name__ == "__main__":
    if not has_screen():
        start_virtual_screen()
    with tempfile.TemporaryDirectory() as settings:
        os.environ["NAPARI_CONFIG"] = str(Path(settings) / "napari.yaml")
        main(Path(sys.argv[1]) if len(sys.argv) > 1 else CASE)
