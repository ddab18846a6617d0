"""Running, stopping and failing, seen through the dock."""

import gc
import json
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_pbnn.api import predict
from napari_pbnn.data.phantom import phantom
from napari_pbnn.models.model_file import find_model
from napari_pbnn.plotting.palette import PREDICTION
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.uncertainty.mask_rule import DEFAULT_RULE

LONG = 300_000


def start_and_hold(dock, qtbot, slices=1):
    dock.run.start.click()
    qtbot.waitUntil(lambda: dock.state.maps.complete.sum() == slices, timeout=LONG)


def test_the_viewer_gives_the_numbers_of_the_api(
    dock, viewer, settle, small_case, monkeypatch, tmp_path
):
    dock.advanced.seed.value = 7
    dock.advanced.exact.value = True
    dock.run.start.click()
    settle()
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path))  # Or it would draw nothing itself.
    expected = predict(small_case, samples=4, seed=7, exact=True, device="cpu")
    np.testing.assert_allclose(viewer.layers["probability"].data, expected.probability, atol=1e-5)
    np.testing.assert_allclose(viewer.layers["uncertainty"].data, expected.uncertainty, atol=1e-5)
    assert dock.run.status.text().endswith("seed 7, exact")
    assert dock.readouts.promises.text().startswith(expected.convergence().approximation)
    assert dock.readouts.advice.text() == expected.convergence().advice


def test_the_slice_on_screen_comes_first_and_the_others_say_so(dock, viewer, gate, qtbot, settle):
    truth = dock.state.case.truth
    first = viewer.dims.current_step[0]
    start_and_hold(dock, qtbot)
    assert gate.finished == [first]
    assert dock.canvas.text("status") == ""
    assert dock.run.status.text().startswith("Sampling on the CPU")
    assert "mL" not in dock.thresholds.volume.text()
    assert not dock.saving.save.isEnabled()

    assert truth[first + 1].any()
    viewer.dims.set_current_step(0, first + 1)
    assert dock.canvas.text("status") == "NOT SAMPLED YET"
    assert viewer.layers["not sampled"].data[first + 1].any()
    assert not viewer.layers["discrepancy"].data[first + 1].any(), "unsampled is not missed"

    viewer.dims.set_current_step(0, 5)
    gate.slices = 2
    qtbot.waitUntil(lambda: dock.canvas.text("status") == "", timeout=LONG)
    assert gate.finished == [first, 5]
    viewer.dims.order = (1, 0, 2)
    assert (
        dock.canvas.text("status")
        == f"{dock.state.maps.has_brain.sum() - 2} SLICES NOT SAMPLED YET"
    )


def test_a_cancelled_run_is_marked_and_can_be_continued(dock, gate, qtbot, settle):
    start_and_hold(dock, qtbot)
    dock.run.cancel.click()
    settle()
    assert dock.thresholds.volume.text() == "Unfinished"
    assert dock.readouts.metrics.text() == ""
    assert "unfinished" in dock.readouts.flag.text()
    assert not dock.saving.save.isEnabled()
    assert dock.run.start.text() == "Continue"
    gate.slices = None
    dock.run.start.click()
    settle()
    assert sorted(gate.finished) == list(np.flatnonzero(dock.state.maps.has_brain)), "each once"
    assert dock.saving.save.isEnabled()


def test_the_dock_and_the_api_share_one_store(dock, viewer, settle, small_case, monkeypatch):
    dock.run.start.click()
    settle()
    shown = viewer.layers["probability"].data.copy()
    theirs = predict(small_case, samples=2, seed=5, device="cpu")
    monkeypatch.delattr(Sampler, "run")
    np.testing.assert_array_equal(predict(small_case, samples=4, device="cpu").probability, shown)
    dock.controller.configure(samples=2, seed=5)
    dock.run.start.click()
    settle()
    assert (dock.state.error, dock.run.start.text()) == ("", "Sampled")
    np.testing.assert_array_equal(viewer.layers["probability"].data, theirs.probability)
    assert not viewer.layers["not sampled"].data.any()


def test_the_region_can_change_in_mid_run(
    dock, viewer, gate, qtbot, settle, regions_model, tmp_path
):
    regions_model.save(file := tmp_path / "regions.safetensors")
    dock.controller.configure(model=str(file))
    layers = list(viewer.layers)
    start_and_hold(dock, qtbot)
    assert list(viewer.layers) == layers, "the regions' layers are made before the run"
    dock.thresholds.region.setCurrentText("Tumour core")
    gate.slices = None
    settle()
    result = dock.state.result
    assert result.region == "core" and result.prediction.any()
    np.testing.assert_array_equal(viewer.layers["prediction"].data, result.prediction)
    np.testing.assert_array_equal(viewer.layers["whole"].data, result.labels > 0)


def test_fragments_leave_the_screen_when_the_run_ends_and_stay_out_under_the_slider(
    dock, viewer, gate, qtbot, settle, regions_model, tmp_path
):
    rule = DEFAULT_RULE.model_copy(update={"piece_ml": 100, "main_ml": 100})
    card = regions_model.card.model_copy(update={"mask_rule": rule})
    replace(regions_model, card=card).save(file := tmp_path / "strict.safetensors")
    dock.controller.configure(model=str(file), samples=2)
    start_and_hold(dock, qtbot)
    assert viewer.layers["prediction"].data.any()
    gate.slices = None
    settle()
    for percent in (50, 30):
        dock.thresholds.prediction.setValue(percent)
        settle()
        assert not any(viewer.layers[name].data.any() for name in ("prediction", "enhancing"))
        assert not viewer.layers["non-enhancing core"].data.any()
        over_ml = (viewer.layers["probability"].data > percent / 100).sum() / 1000
        assert f"Left out as probably false: {over_ml:.2f} mL" in dock.readouts.left_out.text()
        assert "No tumour was found. That does not exclude" in dock.readouts.flag.text()


def test_cancelling_while_the_model_loads_starts_no_run(dock, settle):
    dock.run.start.click()
    dock.run.cancel.click()
    settle()
    assert dock.state.result is None
    assert dock.run.start.isEnabled()


def test_a_higher_count_adds_only_the_missing_samples(sampled, viewer, gate, qtbot, settle):
    dock, before = sampled, sampled.state.result.push_forward
    assert not dock.run.start.isEnabled()
    dock.run.samples.setValue(8)
    assert dock.run.start.text() == "Sample afresh"
    dock.run.samples.setValue(14)
    assert dock.run.start.text() == "Add 2 samples"
    shown = viewer.dims.current_step[0]
    dock.run.start.click()
    qtbot.waitUntil(lambda: dock.state.maps.draws[shown] == 14, timeout=LONG)
    viewer.dims.set_current_step(0, shown + 1)
    assert dock.canvas.text("status") == "PROVISIONAL: 12 of 14"
    gate.slices = None
    settle()
    assert dock.state.result.push_forward is before
    assert dock.state.final


def test_another_seed_never_shows_the_last_one_s_samples(sampled, viewer, gate, qtbot):
    shown = viewer.dims.current_step[0]
    sampled.advanced.seed.value = 1
    assert "seed 0" in sampled.run.status.text()
    start_and_hold(sampled, qtbot)
    assert list(np.flatnonzero(viewer.layers["probability"].data.any(axis=(1, 2)))) == [shown]


def test_switching_case_in_mid_run_leaves_no_overlay_and_holds_no_memory(
    dock, viewer, gate, qtbot, settle, pixels
):
    dock.controller.open_made(lambda: phantom(1, small=True))
    settle()
    start_and_hold(dock, qtbot)
    held = [
        weakref.ref(each)
        for each in (dock.state.case, dock.state.result.push_forward, viewer.layers["truth"].data)
    ]
    dock.controller.open_made(lambda: phantom(2, small=True))
    settle()
    assert dock.state.result is None
    assert not viewer.layers["probability"].data.any()
    assert len(pixels(PREDICTION)) == 0
    gc.collect()
    assert [each() is None for each in held] == [True] * 3


def test_deleting_a_layer_in_mid_run_keeps_the_panes(dock, viewer, gate, qtbot, settle):
    def pane(name):
        return viewer.canvas.grid.position(viewer.layers.index(name), viewer.layers)

    start_and_hold(dock, qtbot)
    viewer.layers.remove("discrepancy")
    gate.slices = None
    settle()
    assert dock.state.final
    assert [pane(name) for name in ("T2", "FLAIR", "uncertainty")] == [(1, 0), (1, 1), (1, 1)]
    assert not dock.display.ticks["discrepancy"].isChecked()
    assert dock.canvas.text("legend 1") == ""
    dock.display.ticks["discrepancy"].click()
    assert pane("discrepancy") == (1, 0)
    np.testing.assert_array_equal(viewer.layers["discrepancy"].data, dock.state.result.discrepancy)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (lambda: RuntimeError("shapes differ"), "shapes differ"),
        (lambda: RuntimeError("CUDA out of memory"), "Out of memory"),
    ],
)
def test_an_error_in_the_worker_is_named_and_the_next_run_works(dock, gate, settle, error, message):
    gate.error = error
    dock.run.start.click()
    settle()
    assert message in dock.error.text()
    assert dock.thresholds.volume.text() == "Unfinished"
    gate.slices = None
    dock.run.start.click()
    settle()
    assert not dock.error.isVisible()
    assert dock.state.final


def test_a_wrong_model_or_device_is_named(dock, settle, tmp_path, monkeypatch):
    wrong = tmp_path / "notes.safetensors"
    wrong.write_text("not a model")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(wrong), ""))
    dock.advanced.model_file.native.click()
    assert "not a napari-pbnn model" in dock.error.text()
    assert dock.state.request.model == "default"
    dock.state.update(device="cuda:9")
    dock.run.start.click()
    settle()
    assert "no device 'cuda:9'" in dock.error.text()


def test_an_unreadable_file_is_named_and_the_open_result_stays(sampled, settle, small_folder):
    (small_folder / "small_t2.nii.gz").write_bytes(b"rubbish")
    sampled.controller.open([small_folder])
    settle()
    assert "small_t2" in sampled.error.text().replace("\u200b", "")
    assert sampled.state.final


def test_the_method_is_chosen_among_those_of_the_model(dock, settle):
    assert "ensemble" not in dock.advanced.method.choices
    dock.advanced.method.value = "deterministic"
    dock.run.start.click()
    settle()
    assert dock.run.status.text().startswith("1 sample on")
    assert "does not mean sure" in dock.case.warnings.text()
    assert not dock.run.start.isEnabled()


def test_save_reopen_and_ask_before_replacing(sampled, viewer, settle, tmp_path, monkeypatch):
    dock, answers = sampled, QMessageBox.StandardButton
    folder = tmp_path / dock.state.case.name
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))

    def save_at(threshold, answer):
        monkeypatch.setattr(QMessageBox, "exec", lambda _: answer)
        dock.thresholds.prediction.setValue(threshold)
        dock.saving.save.click()
        settle()
        return json.loads((folder / "summary.json").read_text())["threshold"]

    assert save_at(30, None) == 0.3
    assert save_at(40, answers.Cancel) == 0.3
    assert not dock.saving.saved.isVisible()
    assert save_at(40, answers.Yes) == 0.4
    assert dock.saving.saved.isVisible()

    expected = viewer.layers["prediction"].data.copy()
    dock.thresholds.prediction.setValue(90)
    monkeypatch.delattr(Sampler, "run")
    dock.controller.open([folder])
    settle()
    assert dock.thresholds.prediction.value() == 40
    np.testing.assert_array_equal(viewer.layers["prediction"].data, expected)
    dock.run.samples.setValue(20)
    assert dock.run.start.text() == "Add 8 samples"


def test_a_result_of_other_weights_is_not_taken_for_sampled(dock, settle, small_result, tmp_path):
    file = shutil.copy(find_model("default"), tmp_path / "renamed.safetensors")
    dock.controller.configure(model=str(file))
    dock.controller.open_made(small_result.copy)
    settle()
    assert (dock.state.request.model, dock.run.start.text()) == (str(file), "Sampled")

    earlier = replace(small_result, model=replace(small_result.model, fingerprint="0" * 64))
    dock.controller.open_made(lambda: earlier)
    settle()
    assert dock.run.start.text() == "Sample afresh"
    assert "model default (other weights than it has now)" in dock.run.status.text()


def test_a_pseudonym_keeps_the_name_out(dock, settle, small_result, tmp_path, monkeypatch):
    named = replace(small_result, case=replace(small_result.case, name="Ward 3 bed 12"))
    dock.controller.open_made(lambda: named)
    settle()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    dock.saving.pseudonym.setChecked(True)
    dock.saving.save.click()
    dock.saving.pseudonym.setChecked(False)
    settle()
    (summary,) = tmp_path.glob("*/summary.json")
    assert "Ward" not in summary.parent.name + summary.read_text()
