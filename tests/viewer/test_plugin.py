"""The ways in and out: reader, drops, layers, samples and writer."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from napari.components import ViewerModel
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

import napari_pbnn
from napari_pbnn.errors import PbnnError
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.viewer import dialogs, plugin, tasks
from napari_pbnn.viewer.opening.layers import LayerChoice

PLUGIN = "napari-pbnn"


def drop(widget, paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    rest = (
        Qt.DropAction.CopyAction,
        data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.NoModifier,
    )
    QApplication.sendEvent(widget, QDragEnterEvent(QPointF(9, 9), *rest))
    QApplication.sendEvent(widget, QDropEvent(QPointF(9, 9), *rest))


def test_the_manifest_at_the_top_is_the_package_s():
    top = Path(__file__).parents[2] / "napari.yaml"
    assert top.read_text() == Path(napari_pbnn.__file__).with_name("napari.yaml").read_text()


def test_the_reader_without_a_dock(small_folder, small_result, tmp_path):
    (tmp_path / "other").mkdir()
    assert plugin.get_reader(str(tmp_path / "other")) is None
    model = ViewerModel()
    layers = model.open(small_folder, plugin=PLUGIN)
    assert [layer.name for layer in layers] == ["T1", "T1ce", "T2", "FLAIR", "truth"]
    np.testing.assert_array_equal(layers[3].data, small_result.case.sequences["flair"])
    model.open(small_result.save(tmp_path / "result"), plugin=PLUGIN)
    np.testing.assert_array_equal(model.layers["prediction"].data, small_result.prediction)


def test_the_dock_takes_over_what_the_reader_opens(dock, viewer, settle, small_folder):
    viewer.open(small_folder, plugin=PLUGIN)
    settle()
    assert dock.state.case.name == "small"
    assert all(dock.layers.owns(layer) for layer in viewer.layers)


def test_a_folder_dropped_on_the_dock_and_files_on_the_canvas(dock, settle, small_folder):
    drop(dock, [small_folder])
    settle()
    assert dock.state.source.paths == (small_folder,)
    (canvas,) = (w for w in dock.window().findChildren(QWidget) if type(w).__name__ == "QtViewer")
    files = tuple(sorted(small_folder.iterdir()))
    drop(canvas, files)
    settle()
    assert dock.state.source.paths == files


def test_a_second_result_is_never_dropped_in_silence(dock, viewer, settle, small_result, tmp_path):
    folders = [
        replace(small_result, case=small_result.case.renamed(name)).save(tmp_path / name)
        for name in ("first", "second")
    ]
    drop(dock, folders)
    settle()
    assert "one case" in dock.error.text()
    assert dock.state.result is None
    with pytest.raises(PbnnError, match="one case"):
        plugin.read([str(folder) for folder in folders])

    viewer.open(folders, plugin=PLUGIN)
    settle()
    assert dock.state.case.name == "second"
    assert "took the place of" in dock.case.hint.text() and "first" in dock.case.hint.text()
    assert all(dock.layers.owns(layer) for layer in viewer.layers)

    dock.controller.open(folders[:1], ReadOptions(labels="4"))
    settle()
    assert "--labels" in dock.error.text()
    assert dock.state.case.name == "second"


def test_a_result_without_its_scans_shows_its_maps_until_they_are_located(
    dock, viewer, settle, small_folder, small_result, small_cohort, tmp_path, monkeypatch
):
    result = replace(small_result, case=napari_pbnn.read_case(small_folder))
    saved = result.save(tmp_path / "sent" / "on" / "result")
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / "another computer"))
    dock.controller.open([saved])
    settle()
    assert "scans of this result were not found" in dock.case.warnings.text()
    assert len(np.unique(viewer.layers["FLAIR (no scan)"].data)) == 2
    np.testing.assert_array_equal(viewer.layers["prediction"].data, result.prediction)
    assert dock.readouts.metrics.text().startswith(f"Dice {result.metrics.dice:.3f}")
    assert not dock.run.start.isEnabled()

    def locate(folder):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        dock.case.locate.click()
        settle()

    dock.thresholds.prediction.setValue(30)
    locate(shutil.copytree(small_cohort / "case_1", tmp_path / "of" / "another" / "patient"))
    assert "None of the scans" in dock.error.text()
    locate(small_folder)
    np.testing.assert_array_equal(viewer.layers["FLAIR"].data, result.case.sequences["flair"])
    assert (dock.error.text(), dock.state.threshold) == ("", 0.3)
    assert not dock.case.locate.isVisible()


def test_an_answer_to_a_refusal_is_tried(dock, viewer, settle, small_folder, monkeypatch):
    (small_folder / "small_t1.nii.gz").unlink()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(small_folder))
    monkeypatch.setattr(dialogs, "resolve", lambda *_: None)
    dock.case.open.click()
    settle()
    assert "T1" in dock.error.text()
    monkeypatch.setattr(
        dialogs,
        "resolve",
        lambda _, paths, options, __: (paths, replace(options, allow_missing=True)),
    )
    dock.case.open.click()
    settle()
    assert dock.error.text() == ""
    assert "T1 missing" in viewer.layers


def test_settling_the_truth_s_header_keeps_the_samples(dock, settle, small_folder, monkeypatch):
    file = small_folder / "small_seg.nii.gz"
    nib.save(nib.Nifti1Image(np.asarray(nib.load(file).dataobj), np.eye(4)), file)
    dock.controller.open([small_folder], then=dock.controller.sample)
    settle()
    samples = dock.state.result.push_forward
    assert dock.case.settle_truth.isVisible()
    assert dock.readouts.metrics.text() == ""
    monkeypatch.setattr(dialogs.TruthDialog, "exec", lambda _: True)
    monkeypatch.setattr(dialogs.TruthDialog, "answer", lambda _: "images")
    dock.case.settle_truth.click()
    settle()
    assert not dock.case.settle_truth.isVisible()
    assert dock.readouts.metrics.text().startswith("Dice")
    assert dock.state.result.push_forward is samples


def test_one_button_asks_who_reads_and_opens_a_review(dock, settle, small_folder, monkeypatch):
    def answer(dialog):
        dialog.name.setText("Dr Ann")
        dialog.truth.click()
        return True

    opened = []
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(small_folder.parent))
    monkeypatch.setattr("napari_pbnn.viewer.review.panels.reader.ReaderDialog.exec", answer)
    monkeypatch.setattr(
        "napari_pbnn.viewer.review.window.ReviewWindow", lambda review, **_: opened.append(review)
    )
    dock.case.review.click()
    settle()
    (review,) = opened
    assert (review.reader, review.blinding.describe()) == ("Dr Ann", "truth")
    assert [row.name for row in review.rows()] == ["small"]


def test_prepared_scans_open(dock, settle, small_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "raw"))

    def prepare(paths, *_):
        return SimpleNamespace(ask=lambda: paths == (tmp_path / "raw",) and small_folder)

    monkeypatch.setattr(dialogs, "PrepareDialog", prepare)
    dock.case.prepare.click()
    settle()
    assert dock.state.case.name == "small"


def test_bare_layers_need_their_directions(dock, viewer, settle, small_case, monkeypatch):
    dock.dialogs.choose_layers()
    assert "needs 3-D layers" in dock.error.text()
    for name, image in small_case.sequences.items():
        viewer.add_image(image.T[::-1], name=f"my {name}", rgb=False, units=("mm",) * 3)

    def answer(choice):
        assert not choice.accept_button.isEnabled(), "directions are never guessed"
        for axis, towards in zip(choice.axes, "RPS", strict=True):
            axis.value = towards
        return choice.accept_button.isEnabled()

    monkeypatch.setattr(LayerChoice, "exec", answer)
    dock.dialogs.choose_layers()
    settle()
    assert dock.state.case.name == "layers"
    np.testing.assert_array_equal(viewer.layers["T2"].data, small_case.sequences["t2"])
    assert not viewer.layers["my t2"].visible


def test_layers_from_files_are_read_with_their_headers(dock, settle, small_folder, small_case):
    model = ViewerModel()
    for number, role in enumerate(small_case.sequences):
        file = small_folder.parent / str(number) / "scan.nii.gz"
        file.parent.mkdir()
        (small_folder / f"small_{role}.nii.gz").rename(file)
        model.open(file, plugin=PLUGIN)
    choice = LayerChoice(model.layers, dock)
    for role, layer in zip(small_case.sequences, model.layers, strict=True):
        choice.roles[role].value = layer.name
    assert choice.accept_button.isEnabled()
    choice.open_with(dock.controller)
    choice.deleteLater()
    settle()
    assert dock.state.error == ""
    assert not dock.state.case.synthetic
    np.testing.assert_array_equal(dock.state.case.sequences["t1ce"], small_case.sequences["t1ce"])


def test_the_sample_is_the_phantom_until_the_button_is_pressed(
    dock, settle, serve_sample, small_folder, small_case, monkeypatch
):
    monkeypatch.setattr(tasks, "phantom", lambda: small_case)
    server = serve_sample({f.name[6:-7]: f.read_bytes() for f in small_folder.iterdir()})
    dock.controller.open_sample()
    settle()
    assert dock.state.case.synthetic
    assert server.requests == []
    dock.case.download.click()
    settle()
    assert dock.state.case.name == "BraTS2021_00000"
    dock.controller.open_sample()
    settle()
    assert not dock.state.case.synthetic
    assert len(ViewerModel().open_sample(PLUGIN, "brats")) == len(server.requests) == 5


def test_napari_s_sample_menu_calls_the_phantom_synthetic(small_case, monkeypatch):
    monkeypatch.setattr(plugin, "phantom", lambda: small_case)
    layers = ViewerModel().open_sample(PLUGIN, "phantom")
    assert [layer.name.endswith("(synthetic)") for layer in layers] == [True] * 5


def test_the_writer_lands_on_the_input_and_replaces_nothing(
    dock, viewer, settle, small_folder, tmp_path
):
    turn = [[2, -1], [0, -1], [1, 1]]
    for file in small_folder.iterdir():
        nib.save(nib.load(file, mmap=False).as_reoriented(turn), file)
    flair, truth = (nib.load(small_folder / f"small_{role}.nii.gz") for role in ("flair", "seg"))
    dock.controller.open([small_folder])
    settle()

    def write(name, *layers):
        tuples = [viewer.layers[layer].as_layer_data_tuple() for layer in layers]
        return plugin.write_layers(str(tmp_path / name), tuples)

    with pytest.raises(PbnnError, match="unfinished"):
        write("early.nii.gz", "prediction")
    dock.run.start.click()
    settle()
    (file,) = viewer.layers["discrepancy"].save(str(tmp_path / "one.nii.gz"), plugin=PLUGIN)
    viewer.add_labels(viewer.layers["truth"].data.copy(), name="my/edit", units=("mm",) * 3)
    predicted, edit = map(nib.load, write("both.nii.gz", "prediction", "my/edit"))
    np.testing.assert_array_equal(predicted.affine, flair.affine)
    np.testing.assert_array_equal(edit.dataobj, truth.dataobj)
    np.testing.assert_array_equal(nib.load(file).dataobj, truth.get_fdata() - predicted.get_fdata())
    with pytest.raises(PbnnError, match="exists"):
        write("small/small_flair.nii.gz", "prediction")
    with pytest.raises(PbnnError, match="exists"):
        write("both", "prediction", "truth")
