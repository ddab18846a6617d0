"""How responsive the windows are on real cases, beside plain napari with the same arrays.

    python benchmarks/viewer.py [FOLDER] [--part dock|review] [--model FILE]

Each time includes drawing the window, which without a GPU is done in software. Plain napari is a
viewer of the same size with none of our code, whose layers hold the arrays that we show.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.viewer.screen import has_screen, start_virtual_screen

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "test"
CASES = "BraTS2021_*"
REPEATS, CANCELS = 20, 5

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
    """napari alone, with a layer for each array. `added` is how long each took to add and draw."""

    def __init__(self, panes: Sequence[Sequence[np.ndarray]], index: int) -> None:
        import napari

        from napari_pbnn.viewer.window import LAPTOP

        self.viewer = viewer = napari.Viewer(show_welcome_screen=False)
        viewer.window.resize(*LAPTOP)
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
        self.viewer.dims.ndisplay = 3
        return self.timed(lambda n: setattr(self.viewer.scene.camera, "angles", (0, 5 * n, 0)), 5)

    def _add(self, array: np.ndarray) -> None:
        if array.dtype.kind == "f":
            self.viewer.add_image(array, blending="additive", interpolation2d="linear")
        else:
            self.viewer.add_labels(array).contour = 1


def measure_dock(case: Path, model: str) -> tuple[Figures, Figures]:
    from napari_pbnn.viewer.overlays import SOLID, THREE_PLANES
    from napari_pbnn.viewer.window import LAPTOP, finish, open_window, wait_until

    viewer, dock = open_window(LAPTOP, unattended=True)
    controller, state, ours = dock.controller, dock.state, Figures()
    controller.configure(model=model)

    def until(condition: Callable[[], object]) -> float:
        began = time.perf_counter()
        wait_until(lambda: bool(condition() or state.error))
        if state.error:
            sys.exit(state.error)
        return time.perf_counter() - began

    def rest() -> None:
        finish(dock)

    with stalls() as ours["stalls while the first case opens"]:
        controller.open([case])
        rest()
    with stalls() as ours["stalls while torch is imported"]:
        controller.sample()
        until(lambda: state.result)
    cancels = ours["cancel, until the worker has stopped"] = []
    for seed in range(1, CANCELS + 1):
        until(lambda: not state.sampling or state.maps.draws.any())
        if state.sampling:
            controller.cancel()
            cancels.append(until(lambda: not state.sampling))
        controller.configure(seed=seed)  # The store holds nothing of this one.
        controller.open([case])
        rest()
        controller.sample()
    with stalls() as ours["stalls while sampling"]:
        first = until(lambda: state.maps.draws[controller.focus])
        last = until(lambda: state.maps.complete[controller.focus])
        rest()
    ours["first overlay of the slice on screen"] = [first]
    ours["that slice at 100 samples"] = [first + last]

    dock.canvas.go_to_tumour()
    sliders, index, camera = dock.thresholds, dock.canvas.point[0], dock.views.camera
    ours["prediction threshold"] = timed(lambda n: sliders.prediction.setValue(20 + 3 * n), rest)
    ours["uncertainty threshold"] = timed(lambda n: sliders.uncertainty.setValue(2 + n), rest)
    ours["slice, four panes"] = timed(lambda n: dock.canvas.go_to_slice(index + n - 9), rest)
    panes: dict[int, list[np.ndarray]] = {}
    for layer in filter(lambda each: each.visible, viewer.layers):
        place = viewer.canvas.grid.position(viewer.layers.index(layer), viewer.layers)
        panes.setdefault(place, []).append(layer.data)
    dock.views.toggle(THREE_PLANES)
    ours["slice, three planes"] = timed(lambda n: camera.go_to_slice(index + n - 9), rest)
    dock.views.toggle(SOLID)
    ours["turning in 3-D"] = timed(lambda _: camera.rotate(0, 10), rest)
    arrays, flair = dict(state.maps.arrays), state.case.sequences["flair"]
    viewer.close()

    plain = Plain(list(panes.values()), index)
    masks = [arrays[n] for n in ("prediction", "discrepancy", "whole") if n in arrays]
    floor = {
        "stalls while the first case opens": plain.added,
        "stalls while sampling": plain.refreshes(*arrays.values()),
        "prediction threshold": plain.refreshes(*masks),
        "uncertainty threshold": plain.refreshes(arrays["undecided"]),
        "slice, four panes": plain.slices(),
    }
    plain.viewer.close()
    plain = Plain([[flair, arrays["prediction"]]], index)
    floor["turning in 3-D"] = plain.turns()
    plain.viewer.close()
    return ours, floor


def measure_review(folder: Path, model: str, scratch: Path) -> tuple[Figures, Figures]:
    from napari_pbnn.data.regions import to_labels
    from napari_pbnn.io.options import ReadOptions
    from napari_pbnn.review.session import Review
    from napari_pbnn.runs.run import Run
    from napari_pbnn.runs.settings import Settings
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.window import LAPTOP, wait_until

    def opened() -> Any:
        run, options = Run(model=model, settings=Settings(samples=8)), ReadOptions(only=CASES)
        review = Review.open(folder, run=run, options=options, store=scratch / "review.sqlite")
        return ReviewWindow(review, size=LAPTOP)

    def rest() -> None:
        wait_until(lambda: not (window.busy or window.state.queue))
        if trouble := window.state.error + window.state.queue_error:
            sys.exit(trouble)

    def next_case(turn: int) -> None:
        window.controller.open(keys[(turn + 1) % len(keys)])
        if window.state.loading:
            wait_until(lambda: not window.state.loading)

    window, ours = opened(), Figures()
    with stalls() as ours["stalls while sampling"]:
        rest()
    keys = [row.key for row in window.state.listed]
    window.controller.open(keys[0])
    rest()
    window.close()
    window = opened()
    with stalls() as ours["stalls while the first case opens"]:
        rest()
    ours["next case"] = timed(next_case, rest, len(keys) - 1)
    index, choose = window.camera.point[0], window.navigation.choose_layout
    for name, layout in (("one pane", "flair"), ("four panes", "four"), ("three planes",) * 2):
        choose(layout)
        ours[f"slice, {name}"] = timed(lambda n: window.camera.go_to_slice(index + n - 9), rest)
    ours["to Figure 10"] = timed(lambda _: choose("figure"), lambda: choose("four"), 5)
    result, maps = window.state.result, window.display.maps
    labels = to_labels({name: result.for_region(name).prediction for name in result.regions})
    scans, figure = list(maps.case.sequences.values()), [result.uncertainty, labels]
    window.close()

    plain = Plain([[scans[-1], labels]], index)
    floor = {"stalls while the first case opens": plain.added, "slice, one pane": plain.slices()}
    layers = plain.viewer.layers
    floor["next case"] = plain.timed(lambda _: [setattr(e, "data", e.data) for e in layers], 5)
    plain.viewer.close()
    plain = Plain([[scan, labels] for scan in scans], index)
    floor["slice, four panes"] = plain.slices()
    floor["to Figure 10"] = plain.timed(lambda _: [plain._add(each) for each in figure * 4], 1)
    plain.viewer.close()
    return ours, floor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", default=FOLDER, help=f"with cases {CASES}")
    parser.add_argument("--part", choices=("dock", "review"), help="by default, both")
    parser.add_argument("--model", default="default")
    asked = parser.parse_args()
    if not has_screen():
        start_virtual_screen()
    print(f"{os.cpu_count()} cores, 1366 x 768; the median and the longest, in ms\n")
    print("| window | what | ours | plain napari | n |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_CONFIG"] = str(Path(scratch, "napari.yaml"))
        os.environ["NAPARI_PBNN_CACHE"] = str(Path(scratch, "cache"))
        for part in [asked.part] if asked.part else ["dock", "review"]:
            if part == "dock":
                ours, floor = measure_dock(min(asked.folder.glob(CASES)), asked.model)
            else:
                ours, floor = measure_review(asked.folder, asked.model, Path(scratch))
            for what, seconds in ours.items():
                cells = (
                    f"{1000 * np.median(each):.0f}; {1000 * max(each):.0f}" if each else ""
                    for each in (seconds, floor.get(what))
                )
                print(f"| {part} | {what} | {' | '.join(cells)} | {len(seconds)} |", flush=True)


if __name__ == "__main__":
    main()
