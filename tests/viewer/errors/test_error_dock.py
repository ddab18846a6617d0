import csv
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from cohort_fixtures import made_result, slab
from error_fixtures import blocks, write_two_models
from model_fixtures import three_region_result, with_bayesian_input
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QPushButton, QWidget

from napari_pbnn.api import predict
from napari_pbnn.evaluation import outputs
from napari_pbnn.io.reader import case_from_arrays
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.runs.diagnosis import Outcome
from napari_pbnn.viewer.errors.dock import error_dock_of
from napari_pbnn.viewer.errors.overlays import OUTCOME_COLOURS
from napari_pbnn.viewer.errors.views import saving
from napari_pbnn.viewer.overlays import FOUR_PANES

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def errors(window, reset, qapp):
    viewer, main = window
    reset()
    dock = error_dock_of(viewer)
    qapp.processEvents()
    yield dock
    viewer.window.remove_dock_widget(dock.parent())
    dock.deleteLater()
    assert main.state.layout == FOUR_PANES
    assert "outcomes" not in main.state.maps.arrays


@pytest.fixture(scope="module")
def result(default_model):
    """The shipped model on four slices, against a truth that it is sure to get wrong."""
    case = slab(0)
    case = case.with_truth({"whole": np.roll(case.truth, 7, axis=1) & case.brain})
    return predict(case, default_model, samples=4, exact=True, device="cpu")


@pytest.fixture
def wait(errors, qtbot):
    return lambda: qtbot.waitUntil(lambda: not errors.busy, timeout=600_000)


@pytest.fixture
def show(errors, wait):
    def show(page, result):
        errors.main.state.update(device="cpu", error="")
        if errors.state.result is not result:
            errors.main.controller.open_made(lambda: result)
            wait()
        errors.tabs.setCurrentWidget(page)
        wait()
        return page

    return show


def click_at(qtbot, plot, x, y):
    plot.draw()
    across, up = plot.axes.transData.transform((x, y)) / plot.devicePixelRatioF()
    qtbot.mouseClick(plot, LEFT, pos=QPoint(round(across), round(plot.height() - up)))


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


def test_plots_set_the_thresholds_and_follow_them(errors, show, wait, result, qtbot):
    plots, state = show(errors.plots, result).plots, errors.main.state
    assert not any(plot.said for plot in plots.values())
    click_at(qtbot, plots["threshold"], 0.8, np.mean(plots["threshold"].axes.get_ylim()))
    click_at(qtbot, plots["uncertainty"], 0.3, np.mean(plots["uncertainty"].axes.get_ylim()))
    wait()
    assert (state.threshold, state.uncertainty_threshold) == (0.8, 0.3)
    assert plots["threshold"].axes.lines[-1].get_xdata()[0] == 0.8
    assert plots["referral"].axes.lines[0].get_ydata()[-1] == result.at(0.8).metrics.dice


def test_samples_are_stepped_through_and_a_click_gives_a_histogram(
    errors, show, wait, result, qtbot
):
    page = show(errors.samples, result)
    index, samples = errors.main.canvas.point[0], page.replayed.samples
    assert np.allclose(samples.mean(axis=0), result.probability[index], atol=1e-4)
    page.play.click()
    qtbot.waitUntil(lambda: page.slider.value() > 1, timeout=60_000)
    page.play.click()
    page.slider.setValue(1)
    page.back.click()
    (layer,) = errors.main.layers.showing("sample")
    assert np.array_equal(layer.data[index], samples[3] > 0.5)

    canvas = next(
        widget
        for widget in errors.window().findChildren(QWidget)
        if "CanvasBackend" in type(widget).__name__
    )
    qtbot.mouseClick(canvas, LEFT, pos=QPoint(canvas.width() // 4, canvas.height() // 2))
    assert result.case.brain[page.voxel]
    heights = [bar.get_height() for bar in page.histogram.axes.patches]
    assert heights == np.histogram(samples[:, *page.voxel[1:]], 25, (0, 1))[0].tolist()
    page.inputs.click()
    assert len(page.tensor.figure.axes) > 4
    page.window_of_inputs.hide()

    errors.main.canvas.go_to_slice(
        other := next(i for i in result.push_forward.slices if i != index)
    )
    assert not layer.data.any()
    wait()
    assert page.replayed.index == other


def test_why_explains_a_drawn_region_and_can_be_cancelled(errors, show, wait, result, tmp_path):
    page = show(errors.why, result)
    page.area.choose(0)
    assert not page.start.isEnabled(), "the whole tumour takes a moment, in a worker"
    wait()
    assert page.area.chosen[result.prediction].all()
    page.samples.setValue(1000)
    page.start.click()
    assert page.work.busy
    page.work.cancel.click()
    wait()
    assert page.explanation is None

    page.area.clear.click()
    page.area.draw.click()
    brush = errors.viewer.layers.selection.active
    brush.paint(errors.main.canvas.point, 1)
    wait()
    page.samples.setValue(2)
    page.start.click()
    wait()
    found = page.explanation
    assert np.array_equal(found.region, (brush.data > 0) & result.case.brain)
    (layer,) = errors.main.layers.showing("deviation through T2")
    assert np.allclose(layer.data[found.region] ** 2, found.variance["t2"])
    page.save_to(tmp_path / "why")
    wait()
    assert (tmp_path / "why" / "explanation.json").is_file()
    page.area.clear.click()
    assert page.explanation is None and not errors.main.layers.showing("deviation through T2")


def test_an_imported_3d_network_is_sampled_replayed_and_explained(
    errors, show, wait, result, imported_3d, tmp_path
):
    request = errors.main.state.request
    with_bayesian_input(imported_3d).save(tmp_path / "theirs.safetensors")
    show(errors.samples, result)
    errors.main.controller.configure(model=str(tmp_path / "theirs.safetensors"), samples=3)
    errors.main.controller.sample()
    wait()
    theirs, replayed = errors.state.result, errors.samples.replayed
    assert (theirs.finished, theirs.model.name) == (True, "theirs")
    assert np.array_equal(errors.main.state.maps.arrays["prediction"] > 0, theirs.prediction)
    assert np.allclose(
        replayed.samples.std(0, ddof=1), theirs.uncertainty[replayed.index], atol=1e-5
    )
    errors.samples.inputs.click()
    assert errors.samples.tensor.figure.axes[0].get_title("left").startswith("0: T1ce")
    errors.samples.window_of_inputs.hide()
    page = show(errors.why, theirs)
    page.area.choose(0)
    wait()
    page.samples.setValue(3)
    page.start.click()
    wait()
    found = page.explanation
    assert np.allclose(found.total_variance, theirs.uncertainty[found.region] ** 2, atol=1e-6)
    errors.main.state.update(request=request)


def test_two_methods_lie_side_by_side(errors, show, wait, result, tmp_path):
    page = show(errors.compare, result)
    page.model.setCurrentText("default")
    page.method.setCurrentText("deterministic")
    page.start.click()
    wait()
    errors.header.thresholds.prediction.setValue(40)
    wait()
    one, other = (each.probability > 0.4 for each in (result, page.second))
    (layer,) = errors.main.layers.showing("disagreement")
    assert layer.data.any() and np.array_equal(layer.data, one.astype(int) - other)
    assert ["Undecided, mL", f"{result.undecided_ml:.1f}", "\u2013"] in page.table.texts()
    page.open(made_result(0)[0].save(tmp_path / "another"))
    wait()
    assert "other scans" in page.work.error.text()


def test_a_comparison_follows_further_samples_and_gives_bs_cautions(errors, show, wait, tmp_path):
    page = errors.compare
    first = predict(made_result(0)[0].case, samples=2, exact=True, device="cpu")
    show(page, first)
    mask = nib.Nifti1Image(first.case.truth.T.astype(np.uint8), np.eye(4))
    nib.save(mask, tmp_path / "made_0.nii")
    page.open(tmp_path)
    wait()
    assert "B: The prediction's file gives no position" in page.cautions.text()
    before = first.uncertainty.copy()
    show(errors.errors, first)
    errors.main.controller.configure(samples=3)
    errors.main.controller.sample()
    wait()
    show(page, errors.state.result)
    assert not np.array_equal(errors.state.result.uncertainty, before)
    assert np.array_equal(
        errors.state.array("A: standard deviation"), errors.state.result.uncertainty
    )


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


def test_every_tab_follows_the_chosen_region(
    errors, show, wait, regions_model, small_case, tmp_path
):
    regions_model.save(file := tmp_path / "three.safetensors")
    request = errors.main.state.request
    errors.main.controller.configure(model=str(file))
    whole = predict(small_case, regions_model, samples=4, exact=True, device="cpu")
    core, truth = whole.for_region("core"), small_case.truth_of("core")
    show(errors.samples, whole)
    errors.header.region.setCurrentText("Tumour core")
    wait()
    replayed, array = errors.samples.replayed, errors.state.array
    assert np.allclose(replayed.samples.mean(axis=0), core.probability[replayed.index], atol=1e-4)
    assert np.array_equal(array("truth outline"), truth)
    wrong = np.isin(array("outcomes"), (Outcome.CONFIDENTLY_WRONG, Outcome.WRONG_AND_HESITANT))
    assert np.array_equal(wrong, core.prediction != truth)

    why = show(errors.why, errors.state.result)
    why.area.choose(0)
    wait()
    why.samples.setValue(2)
    why.start.click()
    wait()
    assert why.explanation.tumour_region == "core"

    compare = show(errors.compare, errors.state.result)
    for name, second in (
        ("same", whole),
        ("one", replace(whole, statistics={"whole": whole.push_forward})),
    ):
        compare.open(second.save(tmp_path / name))
        wait()
        dice = [row[1:] for row in compare.table.texts() if row[0] == "Dice"]
        assert dice == [[f"{core.metrics.dice:.3f}"] * 2] * (name == "same")
    assert compare.note.text() == "B does not give the tumour core."
    errors.main.state.update(request=request)


def test_the_cohort_shows_a_region_and_says_where_its_truth_is_empty(
    errors, wait, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(outputs, "render_page", lambda _: "")
    case = made_result(0)[0].case
    case = case.with_truth(
        {"whole": case.truth, "core": case.truth, "enhancing": case.truth & False}
    )
    three_region_result(case).save(tmp_path / "results" / "a")
    command("evaluate", tmp_path / "results", "--out", tmp_path / "out")
    page = errors.cohort.cases
    errors.open_evaluation(tmp_path / "out")
    wait()
    page.region.setCurrentText("Enhancing tumour")
    assert page.table.texts()[0][1] == "\u2013, empty truth"
    page.table.choose(0)
    wait()
    assert errors.state.result.region == "enhancing"
    assert "The truth has no enhancing tumour" in errors.cohort.note.text()


def test_without_truth_the_rest_works(errors, show, result):
    bare = replace(result, case=replace(result.case, truth=None))
    plots = show(errors.plots, bare).plots
    assert [name for name, plot in plots.items() if plot.said] == ["reliability", "referral"]
    assert "needs the case's truth" in show(errors.errors, bare).note.text()
    assert errors.errors.volumes == []


def test_a_dot_of_the_cohort_opens_its_case_at_the_worst_error(
    errors, wait, command, qtbot, tmp_path, monkeypatch
):
    monkeypatch.setattr(outputs, "render_page", lambda _: "")
    for seed in range(2):
        made = made_result(seed)[0]
        case = replace(made.case, truth=np.roll(made.case.truth, 4 + 4 * seed, axis=2))
        replace(made, case=case).save(tmp_path / "results" / f"r{seed}")
    command("evaluate", tmp_path / "results", "--out", tmp_path / "out")
    page = errors.cohort
    errors.open_evaluation(tmp_path / "out")
    wait()
    assert [row[0] for row in page.cases.table.texts()] == ["r1", "r0"]
    page.cases.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert [row[0] for row in page.cases.table.texts()] == ["r0", "r1"]

    (tmp_path / "results").rename(tmp_path / "moved")
    scores = page.board.cases["r1"]
    click_at(qtbot, page.cases.plot, scores["entropy_per_voxel"], scores["dice"])
    wait()
    assert "Locate cases" in errors.header.status.error.text()
    page.locate(tmp_path / "moved")
    wait()
    assert errors.state.result.metrics.dice == scores["dice"]
    assert errors.main.canvas.point == tuple(page.board.worst("r1"))
    assert errors.errors.tagging.folder == tmp_path / "out"


def test_the_gallery_and_the_pairs_lead_to_their_places(
    errors, wait, command, qtbot, tmp_path, monkeypatch
):
    monkeypatch.setattr(outputs, "render_page", lambda _: "")
    command("evaluate", *write_two_models(tmp_path), "--out", tmp_path / "out")
    (truth, called, _), canvas = blocks(), errors.main.canvas
    errors.open_evaluation(tmp_path / "out")
    wait()
    errors.cohort.views.setCurrentWidget(gallery := errors.cohort.gallery)
    qtbot.waitUntil(lambda: len(gallery.list.pictures) >= 3, timeout=60_000)
    assert gallery.kind.itemText(3) == "Margin: 1, 0.8 mL"
    gallery.kind.setCurrentIndex(4)
    first = gallery.list.visualRect(gallery.list.model().index(0)).center()
    qtbot.mouseClick(gallery.list.viewport(), LEFT, pos=first)
    wait()
    assert (truth[canvas.point], called[canvas.point]) == (3, 1)
    assert (errors.state.result.region, errors.state.sequence) == ("core", "t1ce")
    (layer,) = errors.main.layers.showing("kinds of error")
    assert np.array_equal(layer.data > 0, truth != called)

    gallery.tagging.category.setCurrentText("faint")
    gallery.tagging.tag.click()
    wait()
    gallery.kind.setCurrentIndex(0)
    gallery.tag.setCurrentText("faint")
    assert [each.error.kind for each in gallery.list.errors] == ["confusion"]
    assert len(errors.errors.tagging.tags) == 1

    errors.cohort.views.setCurrentWidget(paired := errors.cohort.paired)
    wait()
    assert [row[::4] for row in paired.table.texts()] == [["two", "0.64"], ["one", "0.00"]]
    click_at(qtbot, paired.plot, 1, 0)
    wait()
    (layer,) = errors.main.layers.showing("which is right")
    assert (errors.state.case.name, layer.data[canvas.point], layer.data.sum()) == ("two", 1, 640)
    monkeypatch.setattr(saving, "ask_file", lambda *_: tmp_path / "plot.csv")
    paired.plot.findChild(QPushButton).click()
    wait()
    assert (tmp_path / "plot.csv").read_text().splitlines()[1].startswith("two,0.107")
    errors.cohort.views.setCurrentIndex(0)
    errors.state.update(sequence="flair")
    assert not errors.main.layers.showing("which is right")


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


def test_a_tab_puts_nothing_of_the_last_case_on_the_next(errors, show, wait, result):
    assert show(errors.samples, result).replayed
    errors.main.canvas.go_to_slice(errors.main.canvas.point[0] + 1)
    wait()
    scans = {name: image[:, 2:].T for name, image in slab(1).sequences.items()}
    other = case_from_arrays("other", scans, np.diag([-1, -1, 1, 1]))
    errors.main.controller.open_made(lambda: other)
    wait()
    assert other.brain.shape != result.case.brain.shape
    assert {each.shape for each in errors.main.state.maps.arrays.values()} == {other.brain.shape}
