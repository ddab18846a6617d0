"""How responsive the review's window is on real cases, beside plain napari with the same arrays.

    python benchmarks/review_window.py [FOLDER] [--model FILE] [--samples N]

Each time includes drawing the window, which without a GPU is done in software. The cache starts
empty. Plain napari is given arrays that are already in memory, and reads nothing from the disk.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from viewer import CASES, FOLDER, Figures, Plain, in_own_process, report, stalls, timed

if TYPE_CHECKING:
    from napari_pbnn.viewer.review.window import ReviewWindow


def wait(window: "ReviewWindow", condition: Callable[[], object]) -> None:
    from napari_pbnn.viewer.window import wait_until

    if not condition():
        wait_until(lambda: bool(condition()))
    if trouble := window.state.error + window.state.queue_error:
        sys.exit(trouble)


def rest(window: "ReviewWindow") -> None:
    wait(window, lambda: not (window.busy or window.state.queue))


def change_cases(window: "ReviewWindow", ours: Figures) -> None:
    """Go round the cases, which must be more than the three that the window keeps."""
    state, pause = window.state, partial(rest, window)
    keys = [row.key for row in state.listed]

    def step(way: int, _: int = 0) -> None:
        window.controller.open(keys[(keys.index(state.key) + way) % len(keys)])
        wait(window, lambda: not state.loading)

    def judge(_: int) -> None:
        judged = state.key
        window.judge("defer")
        wait(window, lambda: state.key != judged and not state.loading)

    def go_on() -> None:
        step(1)
        pause()

    with stalls() as ours["stalls while cases open"]:
        ours["next case"] = timed(partial(step, 1), pause, len(keys))
        pause()
        ours["next case, without a pause"] = timed(partial(step, 1), lambda: None, 2 * len(keys))
        ours["case just left"] = timed(partial(step, -1), lambda: (go_on(), go_on()), len(keys))
        ours["earlier case"] = timed(partial(step, -1), pause, len(keys))
        pause()

    def read() -> None:
        pause()
        later = time.monotonic() + 1  # A verdict that follows the last at once is taken for a slip.
        wait(window, lambda: time.monotonic() > later)

    with stalls() as ours["stalls at a verdict"]:
        ours["next case, by a verdict"] = timed(judge, read, len(keys) - 1)
        pause()


def correct(window: "ReviewWindow", ours: Figures) -> None:
    from napari_pbnn.viewer.strokes import NOT_TUMOUR, REMOVE, Stroke

    state = window.state

    def draw(tool: str, turn: int) -> None:
        inside = np.argwhere(state.mask[index := window.camera.point[0]])
        place = [index, *inside[len(inside) * (turn + 1) // 7]]
        state.update(drag=Stroke(tool, 0, np.array([place], float), state.brush_mm))
        window.editing.end_drag()
        wait(window, lambda: not state.changing)

    with stalls() as ours["stalls while correcting"]:
        for name, tool in (("a click", NOT_TUMOUR), ("a stroke of the brush", REMOVE)):
            ours[name] = timed(partial(draw, tool), partial(rest, window), 5)
        rest(window)


def measure_ours(asked: argparse.Namespace, scratch: Path) -> tuple[Figures, tuple[Any, ...]]:
    """Also gives the arguments of `measure_plain`."""
    from napari_pbnn.io.options import ReadOptions
    from napari_pbnn.review.session import Review
    from napari_pbnn.runs.run import Run
    from napari_pbnn.runs.settings import Settings
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.window import LAPTOP

    def opened() -> ReviewWindow:
        run = Run(model=asked.model, settings=Settings(samples=asked.samples))
        options, store = ReadOptions(only=CASES), scratch / "review.sqlite"
        review = Review.open(asked.folder, run=run, options=options, store=store)
        return ReviewWindow(review, size=LAPTOP)

    window, ours = opened(), Figures()
    with stalls() as ours["stalls while sampling"]:
        rest(window)
    window.close()
    window = opened()
    with stalls() as ours["stalls while the first case opens"]:
        rest(window)
    change_cases(window, ours)

    window.controller.open(max(window.state.rows, key=lambda row: row.volume_ml()).key)
    rest(window)
    index, choose = window.camera.point[0], window.navigation.choose_layout
    pause = partial(rest, window)
    for name, layout in (("one pane", "flair"), ("four panes", "four"), ("three planes",) * 2):
        choose(layout)
        ours[f"slice, {name}"] = timed(lambda n: window.camera.go_to_slice(index + n - 9), pause)
    ours["to Figure 10"] = timed(lambda _: choose("figure"), lambda: choose("four"), 5)
    choose("flair")
    window.camera.go_to_slice(index)
    correct(window, ours)
    result = window.state.result
    scans = list(result.case.sequences.values())
    window.close()
    return ours, (list(ours), scans, result.labels, result.uncertainty, index)


def measure_plain(
    names: list[str], scans: list[NDArray], labels: NDArray, uncertainty: NDArray, index: int
) -> Figures:
    """A change of case is a change of both layers' data, and a correction a refresh of one."""
    plain = Plain([[scans[-1], labels]], index)
    layers = plain.viewer.layers
    opening = plain.timed(lambda _: [setattr(each, "data", each.data) for each in layers], 5)
    floor = {name: opening for name in names if "case" in name or "stalls" in name}
    floor |= {"stalls while the first case opens": plain.added, "slice, one pane": plain.slices()}
    editing = ("a click", "a stroke of the brush", "stalls while correcting")
    floor |= dict.fromkeys(editing, plain.refreshes(labels))
    plain.viewer.close()
    plain = Plain([[scans[-1], labels]] * 3, index)
    floor["slice, three planes"] = plain.slices()
    plain.viewer.close()
    plain = Plain([[scan, labels] for scan in scans], index)
    floor["slice, four panes"] = plain.slices()
    figure = [uncertainty, labels] * 4
    floor["to Figure 10"] = plain.timed(lambda _: [plain._add(each) for each in figure], 1)
    plain.viewer.close()
    return floor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", default=FOLDER, help=f"with cases {CASES}")
    parser.add_argument("--model", default="default")
    parser.add_argument("--samples", type=int, default=8)
    asked = parser.parse_args()

    def measure(scratch: Path) -> tuple[Figures, Figures]:
        ours, shown = measure_ours(asked, scratch)
        return ours, in_own_process(measure_plain, *shown)

    report("review", measure)


if __name__ == "__main__":
    main()
