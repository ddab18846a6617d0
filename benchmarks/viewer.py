"""How responsive the main window is on a real case, beside plain napari with the same arrays.

    python benchmarks/viewer.py [FOLDER] [--model FILE]

Each time includes drawing the window, which without a GPU is done in software. Plain napari is a
viewer of the same size in a process of its own, whose layers hold the arrays that we show.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.viewer.screen import has_screen, start_virtual_screen

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "test"
CASES = "BraTS2021_*"
REPEATS, CANCELS = 20, 3

Times = list[float]
Figures = dict[str, Times]


def timed(act: Callable[[int], object], rest: Callable[[], object], count: int = REPEATS) -> Times:
    """The seconds from each of several acts until it has been drawn."""
    from qtpy.QtWidgets import QApplication

    seconds = []
    for turn in range(count):
        rest()
        QApplication.processEvents()
        began = time.perf_counter()
        act(turn)
        QApplication.processEvents()
        seconds.append(time.perf_counter() - began)
    return seconds


@contextmanager
def stalls() -> Iterator[Times]:
    """The gaps between the ticks of a 5 ms timer on the GUI thread."""
    from qtpy.QtCore import Qt, QTimer

    ticks, gaps = [time.perf_counter()], Times()
    timer = QTimer(timerType=Qt.TimerType.PreciseTimer, interval=5)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    yield gaps
    timer.stop()
    gaps += np.diff([*ticks, time.perf_counter()]).tolist()


class Plain:
    """napari alone, with a layer for each array. `added` is how long each took to add and draw.

    Masks are outlined, but for those that are `filled`.
    """

    def __init__(
        self, panes: Sequence[Sequence[np.ndarray]], index: int, filled: Sequence[np.ndarray] = ()
    ) -> None:
        import napari

        from napari_pbnn.viewer.window import LAPTOP

        self.viewer = viewer = napari.Viewer(show_welcome_screen=False)
        viewer.window.resize(*LAPTOP)
        self._filled = filled
        self._index, arrays = index, [array for pane in panes for array in pane]
        self.added = self.timed(lambda n: self._add(arrays[n]), len(arrays))
        if len(panes) > 1:
            viewer.canvas.grid.update({"stride": -(-len(arrays) // len(panes)), "enabled": True})
        viewer.dims.set_current_step(0, index)

    def timed(self, act: Callable[[int], object], repeats: int = REPEATS) -> Times:
        return timed(act, lambda: None, repeats)

    def slices(self) -> Times:
        return self.timed(lambda n: self.viewer.dims.set_current_step(0, self._index + n - 9))

    def refreshes(self, *arrays: np.ndarray) -> Times:
        """Of the layers that hold these arrays, as after writing to them."""
        layers = [each for each in self.viewer.layers if any(each.data is a for a in arrays)]
        return self.timed(lambda _: [layer.refresh() for layer in layers])

    def turns(self) -> Times:
        for layer in self.viewer.layers[1:]:
            layer.contour = 0  # napari has no outlines in 3-D, and warns of that.
        self.viewer.dims.ndisplay = 3
        return self.timed(lambda n: setattr(self.viewer.scene.camera, "angles", (0, 5 * n, 0)), 5)

    def _add(self, array: np.ndarray) -> None:
        if array.dtype.kind == "f":
            self.viewer.add_image(array, blending="additive", interpolation2d="linear")
        else:
            self.viewer.add_labels(array).contour = int(all(array is not a for a in self._filled))


def in_own_process(measure: Callable[..., Figures], *arguments: Any) -> Figures:
    """Our windows make vispy and Python's threads quicker for their whole process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def measure_ours(case: Path, model: str) -> tuple[Figures, tuple[Any, ...]]:
    """Also gives the arguments of `measure_plain`."""
    from qtpy.QtWidgets import QApplication

    from napari_pbnn.viewer.overlays import ONE_PANE, SOLID, THREE_PLANES
    from napari_pbnn.viewer.strokes import NOT_TUMOUR, Stroke
    from napari_pbnn.viewer.window import LAPTOP, finish, open_window, wait_until

    viewer, dock = open_window(LAPTOP, unattended=True)
    controller, state, ours = dock.controller, dock.state, Figures()
    controller.configure(model=model)

    def until(condition: Callable[[], object]) -> float:
        """The time by which it holds, and has been drawn."""
        wait_until(lambda: bool(condition() or state.error) and not dock.frame_due)
        if state.error:
            sys.exit(state.error)
        QApplication.processEvents()
        return time.perf_counter()

    def rest() -> None:
        finish(dock)

    def reopen(seed: int) -> None:
        controller.configure(seed=seed)  # The store holds nothing of this one.
        controller.open([case])
        rest()

    rest()
    with stalls() as ours["stalls while the first case opens"]:
        began = time.perf_counter()
        controller.open([case])
        ours["first case, until it is read and a scan shows"] = [until(lambda: state.maps) - began]
        ours["first case, until all its layers show"] = [until(lambda: not dock.busy) - began]
    with stalls() as ours["stalls while torch is imported"]:
        controller.sample()
        until(lambda: state.result)
    cancels = ours["cancel, until the worker has stopped"] = []
    for seed in range(1, CANCELS + 1):
        began = until(lambda: not state.sampling or state.maps.draws.any())
        if state.sampling:
            controller.cancel()
            cancels.append(until(lambda: not state.sampling) - began)
        reopen(seed)
        if seed < CANCELS:
            controller.sample()
    with stalls() as ours["stalls from Sample until the findings show"]:
        began = time.perf_counter()
        controller.sample()
        ours["first outline"] = [until(lambda: state.maps.draws[controller.focus]) - began]
        ours["100 samples"] = [until(lambda: state.final) - began]
        until(lambda: not dock.busy)

    dock.canvas.go_to_tumour()
    sliders, index, camera = dock.thresholds, dock.canvas.point[0], dock.views.camera
    with stalls() as ours["stalls from a click until its read-outs show"]:
        began = time.perf_counter()
        dock.correcting.draw(Stroke(NOT_TUMOUR, 0, np.array([dock.canvas.point], float)))
        ours["a click, until the outline is redrawn"] = [until(lambda: state.final) - began]
        until(lambda: not dock.busy)
    dock.correcting.undo()
    ours["prediction threshold"] = timed(
        lambda n: sliders.prediction.setValue(20 + 6 * n), rest, 10
    )
    ours["uncertainty threshold"] = timed(lambda n: sliders.uncertainty.setValue(2 + n), rest)
    panes: dict[int, list[np.ndarray]] = {}
    for layer in filter(lambda each: each.visible, viewer.layers):
        place = viewer.canvas.grid.position(viewer.layers.index(layer), viewer.layers)
        panes.setdefault(place, []).append(layer.data)
    for name, view, eye in (
        ("four panes", "", dock.canvas),
        ("one pane", ONE_PANE, camera),
        ("three planes", THREE_PLANES, camera),
    ):
        dock.views.toggle(view)
        ours[f"slice, {name}"] = timed(lambda n, eye=eye: eye.go_to_slice(index + n - 9), rest)
        # Thumbnails, and layers that are covered, follow only when the slice has come to rest.
        with stalls() as ours[f"stalls once the slice rests, {name}"]:
            until(lambda: not dock.busy)
    dock.views.toggle(SOLID)
    ours["turning in 3-D"] = timed(lambda _: camera.rotate(0, 10), rest)
    arrays, flair = dict(state.maps.arrays), state.case.sequences["flair"]
    viewer.close()
    return ours, (list(panes.values()), index, arrays, flair)


def measure_plain(
    panes: list[list[np.ndarray]], index: int, arrays: dict[str, np.ndarray], flair: np.ndarray
) -> Figures:
    from napari_pbnn.viewer.overlays import OVERLAYS, REGION_OUTLINES

    def named(*names: str) -> list[np.ndarray]:
        return [arrays[name] for name in names if name in arrays]

    plain = Plain(panes, index, named(*(n for n, each in OVERLAYS.items() if not each.outline)))
    masks = named("prediction", "discrepancy", *REGION_OUTLINES)
    refreshed = plain.refreshes(*masks, *named("uncertainty", "undecided"))
    floor = {
        "stalls while the first case opens": plain.added,
        "first case, until all its layers show": [sum(plain.added)],
        "stalls from Sample until the findings show": refreshed,
        "stalls from a click until its read-outs show": refreshed,
        "prediction threshold": plain.refreshes(*masks),
        "uncertainty threshold": plain.refreshes(arrays["undecided"]),
        "slice, four panes": plain.slices(),
    }
    plain.viewer.close()
    outlines = named(*REGION_OUTLINES) or named("prediction")
    plain = Plain([[flair, arrays["uncertainty"], *outlines]], index)
    floor["slice, one pane"] = plain.slices()
    plain.viewer.close()
    plain = Plain([[flair, arrays["prediction"]]], index)
    floor["turning in 3-D"] = plain.turns()
    plain.viewer.close()
    return floor


def report(name: str, measure: Callable[[Path], tuple[Figures, Figures]]) -> None:
    """Print a window's figures and plain napari's. `measure` is given a folder to work in."""
    if not has_screen():
        start_virtual_screen()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_CONFIG"] = str(Path(scratch, "napari.yaml"))
        os.environ["NAPARI_PBNN_CACHE"] = str(Path(scratch, "cache"))
        os.environ["NAPARI_PBNN_DATA"] = str(Path(scratch, "data"))
        ours, floor = measure(Path(scratch))
    print(f"{os.cpu_count()} cores, 1366 x 768; the median and the longest, in ms\n")
    print("| window | what | ours | plain napari | n |\n| --- | --- | --- | --- | --- |")
    for what, seconds in ours.items():
        cells = (
            f"{1000 * np.median(each):.0f}; {1000 * max(each):.0f}" if each else ""
            for each in (seconds, floor.get(what))
        )
        print(f"| {name} | {what} | {' | '.join(cells)} | {len(seconds)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", default=FOLDER, help=f"with cases {CASES}")
    parser.add_argument("--model", default="default")
    asked = parser.parse_args()

    def measure(_: Path) -> tuple[Figures, Figures]:
        ours, shown = measure_ours(min(asked.folder.glob(CASES)), asked.model)
        return ours, in_own_process(measure_plain, *shown)

    report("viewer", measure)


if __name__ == "__main__":
    main()
