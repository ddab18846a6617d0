"""The errors, plots and figure of one case."""

import csv
from dataclasses import replace

import nibabel as nib
import numpy as np
from cohort_fixtures import made_result
from qtpy.QtCore import Qt

from napari_pbnn.measures.wording import millilitres
from napari_pbnn.runs.diagnosis import Outcome
from napari_pbnn.viewer.errors.overlays import OUTCOME_COLOURS

LEFT = Qt.MouseButton.LeftButton


def test_outcomes_follow_the_thresholds_and_lead_to_each_error(
    errors, show, wait, result, look, qtbot, tmp_path
):
    page = show(errors.errors, result)
    errors.header.thresholds.prediction.setValue(30)
    errors.header.thresholds.uncertainty.setValue(10)
    wait()
    unlikely = np.where(result.case.truth, result.probability <= 0.1, result.probability >= 0.9)
    confident = unlikely & (result.uncertainty <= 0.1)
    (layer,) = errors.main.layers.showing("outcomes")
    assert np.array_equal(layer.data == Outcome.CONFIDENTLY_WRONG, confident)
    assert page.volumes[0].startswith(f"Confidently wrong: {millilitres(confident.sum() / 1000)}")
    sure = [float(row[3]) for row in page.table.texts()]
    assert len(sure) > 1 and sure == sorted(sure, reverse=True)

    first = page.table.visualItemRect(page.table.topLevelItem(0)).center()
    qtbot.mouseClick(page.table.viewport(), LEFT, pos=first)
    assert confident[errors.main.canvas.point]
    red = list(bytes.fromhex(OUTCOME_COLOURS[Outcome.CONFIDENTLY_WRONG][1:]))
    assert (np.abs(look() - red).max(axis=-1) < 45).mean() > 0.001

    page.tagging.use(tmp_path)
    assert not any(tmp_path.iterdir())
    for category in ("the truth is wrong", "<b>vessel", "<b>vessel"):
        page.tagging.category.setCurrentText(category)
        page.tagging.note.setText("see T2")
        page.tagging.tag.click()
    assert page.tagging.tags[0].voxel == errors.main.canvas.point
    page.tagging.export_to(tmp_path / "tags.csv")
    with (tmp_path / "tags.csv").open(encoding="utf-8-sig") as stream:
        rows = {(r["category"], r["category_tags"], r["note"]) for r in csv.DictReader(stream)}
    assert rows == {("<b>vessel", "2", "see T2"), ("the truth is wrong", "1", "see T2")}
    page.tagging.remove.click()
    assert len(page.tagging.tags) == 2


def test_the_figure_starts_at_the_slice_on_screen_and_follows_its_choices(
    errors, show, wait, result, tmp_path
):
    show(errors.errors, result)
    dialog, point = errors.header.figure_dialog(), errors.main.canvas.point
    for name, box in dialog.panels.items():
        box.setChecked(name == "outlines")
    dialog.planes["coronal"].setChecked(True)
    dialog.set_colour("truth", "#123456")
    dialog.save(tmp_path / "figure.svg")
    wait()
    text = (tmp_path / "figure.svg").read_text("utf-8")
    assert all(each in text for each in ("#123456", f">{point[0]}<", f">{point[1]}<", "coronal"))
    assert not dialog.picture.pixmap().isNull()
    dialog.slices.setText("3, 999")
    wait()
    assert dialog.picture.pixmap().isNull() and "slice 999" in dialog.drawing.error.text()
    dialog.deleteLater()


def test_plots_set_the_thresholds_and_follow_them(errors, show, wait, result, click_at):
    plots, state = show(errors.plots, result).plots, errors.main.state
    assert not any(plot.said for plot in plots.values())
    click_at(plots["threshold"], 0.8, np.mean(plots["threshold"].axes.get_ylim()))
    click_at(plots["uncertainty"], 0.3, np.mean(plots["uncertainty"].axes.get_ylim()))
    wait()
    assert (state.threshold, state.uncertainty_threshold) == (0.8, 0.3)
    assert plots["threshold"].axes.lines[-1].get_xdata()[0] == 0.8
    assert plots["referral"].axes.lines[0].get_ydata()[-1] == result.at(0.8).metrics.dice


def test_a_plain_mask_is_never_called_sure(errors, show, wait, result, tmp_path):
    page = show(errors.errors, result)
    mask = nib.Nifti1Image(result.prediction.T.astype(np.uint8), np.diag([-1.0, -1.0, 1.0, 1.0]))
    nib.save(mask, tmp_path / f"{result.case.name}.nii")
    errors.header.open_predictions(tmp_path)
    wait()
    assert [text.split(":")[0] for text in page.volumes] == ["Wrong", "Right"]
    assert "no uncertainty" in page.note.text()
    assert errors.compare.second is None
    theirs = errors.state.result
    assert all("plain mask" in plot.said for plot in show(errors.plots, theirs).plots.values())
    assert "would not be theirs" in show(errors.why, theirs).note.text()
    assert not errors.why.start.isEnabled()


def test_without_truth_the_rest_works(errors, show, result):
    bare = replace(result, case=replace(result.case, truth=None))
    plots = show(errors.plots, bare).plots
    assert [name for name, plot in plots.items() if plot.said] == ["reliability", "referral"]
    assert "needs the case's truth" in show(errors.errors, bare).note.text()
    assert errors.errors.volumes == []


def test_our_saved_result_does_not_stand_in_for_refused_predictions(
    window, errors, wait, command, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari_pbnn.viewer.window.open_window", lambda *_, **__: window)
    monkeypatch.setattr("napari_pbnn.viewer.window.run", wait)
    saved, file = made_result(0)[0].save(tmp_path / "saved"), tmp_path / "theirs" / "made_0.npz"
    file.parent.mkdir()
    file.write_bytes(b"PK")
    command("view", saved, "--predictions", file.parent)
    assert errors.main.state.result is None and "damaged" in errors.main.state.error
    np.savez(file, probabilities=made_result(0)[1][0])
    command("view", saved, "--predictions", file.parent)
    assert errors.state.result.imported
