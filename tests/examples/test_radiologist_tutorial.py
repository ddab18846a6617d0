"""The radiologist's tutorial, followed step by step with the buttons and keys that it names.

The sample case comes from a loopback server. It is the real scan where that lies beside the
checkout, and otherwise a phantom. Each case gets 8 samples in the place of 100.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from model_fixtures import write_case
from scipy import ndimage

from napari_pbnn import phantom
from napari_pbnn.io import sample_case

ROOT = Path(__file__).parents[2]
PAGE = " ".join((ROOT / "docs" / "tutorial-radiologist.md").read_text("utf-8").split())
IMPRESSION = "Glioma, as outlined."


@pytest.fixture
def sample(serve_sample, tmp_path):
    folder = ROOT.parent / "shared" / "data" / "test" / sample_case.NAME
    if not folder.is_dir():
        folder = write_case(phantom(1), tmp_path / sample_case.NAME)
    files = {role: next(folder.glob(f"*_{role}.nii*")) for role in sample_case.SHA256}
    serve_sample({role: file.read_bytes() for role, file in files.items()})


def click(window, label):
    """Press the one button on screen whose text has this label of the tutorial."""
    from qtpy.QtWidgets import QAbstractButton

    assert f"**{label}**" in PAGE
    buttons = [each for each in window.findChildren(QAbstractButton) if each.isVisible()]
    (button,) = (each for each in buttons if re.search(rf"(^|  ){label}(?!\w)", each.text()))
    assert button.isEnabled(), label
    button.click()


def in_the_viewer(dock, folder, monkeypatch):
    from qtpy.QtWidgets import QFileDialog

    from napari_pbnn.viewer.review.panels.reader import ReaderDialog
    from napari_pbnn.viewer.window import finish

    def press(label):
        click(dock, label)
        finish(dock)

    def give_name(dialog):
        dialog.name.setText("Reader")
        return True

    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    monkeypatch.setattr(ReaderDialog, "exec", give_name)
    finish(dock)
    assert dock.state.case.synthetic
    press("Get real sample")
    press("Sample")
    result = dock.state.result
    assert (dock.state.final, result.case.name) == (True, sample_case.NAME)
    low, high = result.assessment().volume_interval_ml
    assert low < result.volume_ml < high
    press("Go to tumour")
    press("Save…")
    press("Review a folder…")


def in_the_review(window, report, monkeypatch):
    from qtpy.QtWidgets import QFileDialog
    from reading_room import Reader

    reader, state = Reader(window), window.state

    def press(keys):
        for key in keys.split():
            assert f"<kbd>{key}</kbd>" in PAGE
        reader.press(keys)

    def click_in_the_middle_of(mask):
        depth = ndimage.distance_transform_cdt(mask)
        voxel = tuple(map(int, np.unravel_index(depth.argmax(), mask.shape)))
        window.camera.go_to(voxel)
        reader.see()
        reader.drag(reader.at(voxel))
        reader.wait()
        return voxel

    reader.wait()
    reader.wheel(120)
    press("1 4 U")
    predicted, case = state.mask.copy(), state.opened.result.case
    press("N Y")
    assert (state.mask != predicted).any()
    press("N K Q")
    voxel = click_in_the_middle_of(case.truth & ~state.mask)
    assert state.mask[voxel]
    before = state.mask.copy()
    press("V")
    voxel = click_in_the_middle_of(state.mask & ~case.truth)
    assert not state.mask[voxel]
    press("Ctrl+Z Esc")
    np.testing.assert_array_equal(state.mask, before)

    press("7 R")
    start = np.array(window.camera.point)
    reader.see()
    reader.drag(reader.at(start), reader.at(np.add(start, (0, 0, 20))))
    reader.wait()
    assert [ruler.length_mm for ruler in state.record.rulers] == [pytest.approx(20, abs=1)]
    diameters = state.result.measures.targets[0].rano.describe()

    press("M W")
    reader.write(IMPRESSION)
    press("Esc")
    click(window.window, "Minor edits")
    reader.wait()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(report), "PDF (*.pdf)"))
    click(window.window, "Export…")
    menu, label = window.output.menu, "Report of this case"
    assert f"**{label}**" in PAGE
    next(each for each in menu.actions() if label in each.text().replace("&", "")).trigger()
    menu.close()
    reader.wait()
    page = subprocess.check_output(["pdftotext", "-l", "1", report, "-"], text=True)
    page = " ".join(page.split())
    assert IMPRESSION in page
    assert diameters in page
    assert f"{before.sum() / 1000:.1f}" in page


@pytest.mark.examples
@pytest.mark.usefixtures("shipped", "life_size", "new_user", "sample")
def test_a_first_case_ends_in_a_report(command, qapp, tmp_path, monkeypatch):
    import napari

    from napari_pbnn.viewer import window
    from napari_pbnn.viewer.review.window import ReviewWindow
    from napari_pbnn.viewer.side_dock import dock_of

    def follow_the_tutorial():
        viewer = napari.current_viewer()
        (folder := tmp_path / "saved").mkdir()
        in_the_viewer(dock_of(viewer), folder, monkeypatch)
        shown = (top for top in qapp.topLevelWidgets() if top.isVisible())
        (review,) = filter(None, (top.findChild(ReviewWindow) for top in shown))
        viewer.close()
        review.window.activateWindow()
        in_the_review(review, tmp_path / "report.pdf", monkeypatch)
        review.close()

    monkeypatch.setattr(window, "run", follow_the_tutorial)
    assert "```sh napari-pbnn view ```" in PAGE
    ran = command("view", "--samples", 8)
    assert ran.status == 0, ran.err
    assert (tmp_path / "report.pdf").is_file()
