"""Redraw every picture in docs/images: `python docs/pictures.py [CASE_OR_RESULT [FOLDER]]`.

The real case is BraTS2021_00000 (BraTS 2021, CC BY 4.0), from ../shared/data or else the
downloaded sample.
"""

import os
import sys
import tempfile
from pathlib import Path

from napari_pbnn.cases import sample
from napari_pbnn.viewer.screen import start_virtual_screen

DOCS = Path(__file__).resolve().parent


def real_case() -> Path:
    beside = DOCS.parents[1] / "shared" / "data" / "test" / sample.NAME
    if folder := beside if beside.is_dir() else sample.sample_folder():
        return folder
    sys.exit("The real case is absent. Get it with `napari-pbnn view --download-sample`.")


def draw(case: Path, images: Path) -> None:
    from napari_pbnn.viewer.window import LAPTOP, finish, open_window, save_screenshot, wait_until

    viewer, dock = open_window(LAPTOP, unattended=True)
    controller, state = dock.controller, dock.state

    def shoot(name: str) -> None:
        save_screenshot(viewer, images / f"{name}.png")
        print(images / f"{name}.png", flush=True)

    controller.open([case], then=lambda: state.final or controller.sample())
    finish(dock)
    dock.canvas.go_to_tumour()
    index = viewer.dims.current_step[0]
    doubt = state.maps.arrays["uncertainty"][index]
    viewer.cursor.position = (index, *divmod(int(doubt.argmax()), doubt.shape[1]))
    shoot("viewer")

    viewer.theme = "light"
    controller.set_doubt("error risk")
    viewer.dims.order = (1, 0, 2)
    viewer.dims.set_point(1, int(state.result.prediction.sum(axis=(0, 2)).argmax()))
    shoot("coronal")

    viewer.theme = "dark"
    controller.set_doubt("uncertainty")
    controller.open_phantom()
    finish(dock)
    controller.sample()
    wait_until(lambda: not dock.busy or state.maps.complete[controller.focus])
    shoot("phantom")
    viewer.close()


if __name__ == "__main__":
    if sys.platform == "linux":
        start_virtual_screen()
    with tempfile.TemporaryDirectory() as settings:
        os.environ["NAPARI_CONFIG"] = str(Path(settings) / "napari.yaml")
        given = [Path(argument) for argument in sys.argv[1:]]
        draw(given[0] if given else real_case(), given[1] if given[1:] else DOCS / "images")
