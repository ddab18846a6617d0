"""The real pair, from the dock to the comparison and the report."""

import json
import subprocess
from shutil import which

import nibabel as nib
import numpy as np

from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.viewer.strokes import ADD, Stroke


def cropped(study, folder):
    """Write a study without the air round its head, and give the first voxel that is left."""
    folder.mkdir()
    images = {file.name: nib.load(file) for file in study.glob("*.nii.bz2")}
    images = {name: nib.Nifti1Image(np.asarray(i.dataobj), i.affine) for name, i in images.items()}
    box = nonzero_box(sum(image.dataobj != 0 for image in images.values()), margin=6)
    for name, image in images.items():
        nib.save(image.slicer[box], folder / name.removesuffix(".bz2"))
    return [axis.start for axis in box[::-1]]


def test_the_real_pair_is_opened_corrected_compared_and_exported(
    real_data, shipped, dock, follow_up, photograph, settle, tmp_path, monkeypatch
):
    pair, before, after = real_data / "follow-up", tmp_path / "before", tmp_path / "after"
    _, corner = (cropped(pair / each.name, each) for each in (before, after))
    dock.controller.configure(samples=2)
    dock.controller.open([after])
    settle()
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(before))
    follow_up.button.click()  # This samples both.
    settle()
    window, state = follow_up.shown, follow_up.controller.state
    panel, draft = window.panel, state.comparison
    assert "new enhancing lesion" in panel.headline.text()[:26].lower()
    assert "draft" in panel.headline.text()
    assert draft.regions["whole"].exceeds_uncertainty is None
    # Two nodules enhance in the left hemisphere of the later T1ce, and not in the earlier one.
    for nodule in np.subtract([(100, 167, 146), (81, 118, 151)], corner):
        assert any(np.linalg.norm(np.subtract(m.voxel, nodule)) < 6 for m in draft.new_enhancing)
    panel.go.click()
    panes = photograph()
    then, now = (pane[len(pane) // 2, pane.shape[1] // 2 - 9 :][:18].mean() for pane in panes)
    assert now > 1.15 * then > 0

    # The reader outlines the enhancement beside the cavity.
    dock.tabs.setCurrentIndex(1)  # The measures, which have the report.
    dock.controller.set_region("enhancing")
    settle()
    dock.correcting.draw(Stroke(ADD, 0, np.array([[104.0, 143, 126], [104, 143, 129]]) - corner, 6))
    assert not panel.export.isEnabled()
    settle()
    panel.rows[0].confirmed.click()
    settle()
    assert state.comparison.regions["whole"].exceeds_uncertainty is None
    panel.rows[1].confirmed.click()
    settle()
    change = state.comparison.regions["enhancing"]
    assert change.after_ml == round(dock.state.result.volume_ml, 3)
    assert change.after_ml > draft.regions["enhancing"].after_ml
    assert "draft" not in panel.headline.text()
    panel.lesions.choose(len(panel.lesions.texts()) - 1)
    settle()
    assert window.viewer.dims.point == state.pair.lesions[-1].voxel

    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(tmp_path))
    panel.export.click()
    report = tmp_path / "report.pdf"
    monkeypatch.setattr("napari_pbnn.viewer.measures.ask_report_file", lambda *_: report)
    dock.measures.save_report()
    settle()
    saved = json.loads((tmp_path / "comparison" / "comparison.json").read_bytes())
    assert saved["regions"]["enhancing"]["change_ml"] == change.change_ml
    assert saved["regions"]["whole"]["change_interval_ml"][1] < 0
    assert saved["regions"]["whole"]["exceeds_uncertainty"] is True
    assert saved["headline"] == panel.headline.text()
    assert report.read_bytes().startswith(b"%PDF")
    if which("pdftotext"):
        page = subprocess.check_output(["pdftotext", "-l", "1", report, "-"], text=True)
        assert "new enhancing lesion" in " ".join(page.lower().split())
        assert "Corrected and confirmed by a reader" in page
        assert "is a draft" not in " ".join(page.split())

    # Its landmarks are millimetres towards left, posterior and superior.
    earlier, later = (
        np.loadtxt(next((pair / each.name).glob("*.csv")), delimiter=",", skiprows=1)[:, 1:]
        * (-1, -1, 1)
        for each in (before, after)
    )
    moved = np.c_[earlier, np.ones(6)] @ np.transpose(
        saved["registration"]["before_to_after_ras_mm"]
    )
    assert np.linalg.norm(moved[:, :3] - later, axis=1).max() < 4
