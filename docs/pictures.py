"""Redraw every screenshot of the docs.

    python docs/pictures.py                           # trains and samples on ../shared/data first
    python docs/pictures.py review --cases RESULTS    # one page, from the output of `predict`

The cases must include BraTS2021_00000. Only cases of BraTS 2021 (CC BY 4.0) are shown.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.io.sample_case import NAME
from napari_pbnn.runs.folder import is_result
from napari_pbnn.viewer.screen import start_virtual_screen

DOCS = Path(__file__).resolve().parent
DATA = DOCS.parents[1] / "shared" / "data"
PARENT = "unet.safetensors"


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "napari_pbnn", *map(str, arguments)], check=True)


def copy(folder: Path, to: Path) -> None:
    """The copy can be written to, even if the folder cannot."""
    shutil.copytree(folder, to, copy_function=shutil.copyfile).chmod(0o700)


def shoot(viewer: Any, file: Path) -> None:
    from napari_pbnn.viewer.window import save_screenshot

    save_screenshot(viewer, file)
    print(file, flush=True)


def draw_viewer(results: Path, images: Path, scratch: Path) -> None:
    from napari_pbnn.viewer.window import LAPTOP, finish, open_window

    viewer, dock = open_window(LAPTOP, unattended=True)
    controller, state = dock.controller, dock.state
    controller.open([results / NAME])
    finish(dock)
    dock.canvas.go_to_tumour()
    index = viewer.dims.current_step[0]
    uncertainty = state.maps.arrays["uncertainty"][index]
    viewer.cursor.position = (index, *divmod(int(uncertainty.argmax()), uncertainty.shape[1]))
    shoot(viewer, images / "viewer.png")

    viewer.theme = "light"
    controller.set_uncertainty_map("error risk")
    viewer.dims.order = (1, 0, 2)
    viewer.dims.set_point(1, int(state.result.prediction.sum(axis=(0, 2)).argmax()))
    shoot(viewer, images / "coronal.png")
    viewer.close()


def draw_review(results: Path, images: Path, scratch: Path) -> None:
    from napari_pbnn.review.session import Review
    from napari_pbnn.viewer.overlays import THREE_PLANES
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.window import LAPTOP, wait_until

    folder = scratch / "cases"
    for case in results.glob("BraTS2021_*"):  # Only these may be shown.
        copy(case, folder / case.name)
    window = ReviewWindow(Review.open(folder, reader="demo"), size=LAPTOP)
    state, controller, navigation = window.state, window.controller, window.navigation

    def finish() -> None:
        wait_until(lambda: not (window.busy or state.queue))
        if trouble := state.error or state.queue_error:
            sys.exit(trouble)

    def picture(name: str) -> None:
        finish()
        shoot(window.viewer, images / f"{name}.png")

    def show(key: str) -> None:
        controller.open(key)
        finish()

    finish()
    controller.worklist.sort("trust")
    show(state.listed[0].key)
    navigation.toggle_risk()
    navigation.step_finding(1)
    picture("review")

    show(next(row.key for row in state.rows if row.name == NAME))
    navigation.choose_layout(THREE_PLANES)
    window.reading.reveal(window.measures)
    for pair in state.diameters[:1]:
        navigation.show_place(np.mean(pair.long, axis=0).tolist(), 0, "t1ce")
    window.overlay.grab()  # The surfaces are made when they are first drawn.
    picture("review-planes")
    window.close()


def draw_errors(results: Path, images: Path, scratch: Path) -> None:
    from napari_pbnn.viewer import window
    from napari_pbnn.viewer.errors.dock import error_dock_of

    if not (evaluation := scratch / "report").exists():
        command("evaluate", results, "--out", evaluation)
    viewer, main = window.open_window(window.LAPTOP, unattended=True)
    dock = error_dock_of(viewer)

    def settle(picture: str = "") -> None:
        window.wait_until(lambda: not dock.busy)
        window.finish(main)
        if picture:
            shoot(viewer, images / f"errors-{picture}.png")

    dock.open_evaluation(evaluation)
    settle()
    dock.cohort.locate(results)
    gallery = dock.cohort.gallery
    gallery.every = gallery.every.filtered(only="BraTS2021_*")  # Only these may be shown.
    dock.cohort.views.setCurrentWidget(gallery)
    gallery.list.choose(0)
    settle()
    settle("gallery")

    viewer.theme = "light"
    dock.tabs.setCurrentWidget(dock.errors)
    settle()
    dock.errors.table.choose(0)
    settle("did-it-know")
    viewer.close()
    choices = "--panels flair,outlines,errors,paired --plane axial,coronal --zoom --dpi 180"
    versus = "--versus default:deterministic --colour truth=white --overwrite"
    out = images / "errors-figure.png"
    command("figure", results / NAME, *choices.split(), *versus.split(), "--out", out)


def draw_making(results: Path, images: Path, scratch: Path) -> None:
    from napari_pbnn.viewer import window
    from napari_pbnn.viewer.making.dock import NAME as MAKING
    from napari_pbnn.viewer.side_dock import dock_of

    if not (scratch / PARENT).exists():
        recipe = "--width 8 --crop 64 --steps 1500 --hold-out 6"
        command("train", DATA / "train", *recipe.split(), "--out", scratch / PARENT)
    for case in sorted((DATA / "train").glob("*/"))[:3]:
        copy(case, scratch / "cases to fit" / case.name)
    viewer, main = window.open_window(window.LAPTOP, unattended=True)
    main.controller.open([results / NAME])
    window.finish(main)
    dock = dock_of(viewer, MAKING)

    def press(button: Any) -> None:
        button.click()
        window.wait_until(lambda: not dock.busy)
        if trouble := dock.work.error.text() or main.state.error:
            sys.exit(trouble)

    with chdir(scratch):  # So that the picture shows short paths.
        dock.controller.choose(model=Path(PARENT), cases=Path("cases to fit"))
        dock.forms.steps.value = 60
        press(dock.measure)
        press(dock.fit)
        main.controller.configure(samples=8)
        press(dock.sample)
        main.canvas.go_to_tumour()
        dock.parent().raise_()
        shoot(viewer, images / "making.png")
        viewer.close()


PAGES = {"viewer": draw_viewer, "review": draw_review, "errors": draw_errors, "making": draw_making}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", help=f"of {', '.join(PAGES)}; by default all")
    parser.add_argument("--cases", type=Path, default=DATA / "test")
    parser.add_argument("--evaluation", type=Path, help="what `evaluate` wrote for those cases")
    parser.add_argument("--model", type=Path, help="a deterministic model; or one is trained")
    parser.add_argument("--into", type=Path, default=DOCS / "images")
    asked = parser.parse_args()
    if unknown := set(asked.pages) - PAGES.keys():
        parser.error(f"there is no page {unknown.pop()}")
    if not (asked.cases / NAME).is_dir():
        parser.error(f"{asked.cases} lacks {NAME}")
    if sys.platform == "linux":
        start_virtual_screen()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch, results = Path(name), asked.cases
        os.environ["NAPARI_CONFIG"] = str(scratch / "napari.yaml")
        os.environ["NAPARI_PBNN_CACHE"] = str(scratch / "cache")
        if not is_result(results / NAME):
            command("predict", asked.cases, "--out", results := scratch / "results")
        if asked.evaluation:
            shutil.copytree(asked.evaluation, scratch / "report")
        if asked.model:
            shutil.copyfile(asked.model, scratch / PARENT)
        for page in asked.pages or PAGES:
            PAGES[page](results.resolve(), asked.into.resolve(), scratch)


if __name__ == "__main__":
    main()
