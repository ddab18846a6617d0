"""The tabs that run the network again: Samples and Why."""

import numpy as np
from cohort_fixtures import slab
from model_fixtures import with_bayesian_input
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QWidget

from napari_pbnn.io.reader import case_from_arrays

LEFT = Qt.MouseButton.LeftButton


def test_samples_are_stepped_through_and_a_click_gives_a_histogram(
    errors, show, wait, result, look, qtbot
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

    look()  # A click finds its pane only once that has been drawn.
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
