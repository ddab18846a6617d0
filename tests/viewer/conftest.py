"""One real window for all the viewer's tests, because filling a new one takes seconds."""

import threading
from types import SimpleNamespace

import pytest
from leaks import LeakCheck
from model_fixtures import write_case


@pytest.fixture(scope="module", autouse=True)
def no_leaks_in_module(qapp):
    """The windows and docks that a module's tests share must have gone after the last of them."""
    with LeakCheck():
        yield


@pytest.fixture(autouse=True)
def no_leaks(qapp):
    with LeakCheck():
        yield


@pytest.fixture(scope="session")
def quick_napari():
    """napari collects all garbage whenever a layer is removed, which takes a second here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari._vispy.canvas.gc", SimpleNamespace(collect=lambda: 0))
        patch.setattr("napari_pbnn.viewer.layers._REST_MS", 0)
        yield


@pytest.fixture(scope="session")
def window(qapp, quick_napari):
    from qtpy.QtWidgets import QOpenGLWidget

    from napari_pbnn.viewer.window import LAPTOP, open_window

    viewer, dock = open_window(LAPTOP)
    qapp.processEvents()
    # Without a GPU, frames that nobody looks at are a third of the cost. A screenshot draws one.
    dock.window().centralWidget().findChild(QOpenGLWidget).setUpdatesEnabled(False)
    LeakCheck.allow_what_is_there()
    yield viewer, dock
    viewer.close()
    qapp.processEvents()


@pytest.fixture
def viewer(window, dock):
    return window[0]


@pytest.fixture
def settle(qtbot, window):
    """Wait until the dock has nothing left to do."""
    return lambda: qtbot.waitUntil(lambda: not window[1].busy, timeout=600_000)


@pytest.fixture(scope="session")
def reset(window):
    """Undo what an earlier test has set: the first settings, but for 4 samples on the CPU."""
    from napari_pbnn.runs.run import Run
    from napari_pbnn.runs.settings import Settings
    from napari_pbnn.viewer.state import State

    kept = (
        "threshold",
        "uncertainty_threshold",
        "other_thresholds",
        "shown",
        "uncertainty_map",
        "per_image_scale",
    )
    first = {name: getattr(State(), name) for name in kept}
    request = Run(settings=Settings(samples=4))

    def reset():
        window[1].tabs.setCurrentIndex(0)
        window[1].state.update(**first, error="", device="cpu", request=request)

    return reset


@pytest.fixture
def dock(request, window, settle, reset, small_case, monkeypatch, tmp_path_factory):
    """The dock on the small phantom, with an empty store."""
    monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("NAPARI_PBNN_CONFIG", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("NAPARI_PBNN_DATA", str(tmp_path_factory.mktemp("data")))
    monkeypatch.setenv("NAPARI_ENSURE_PLUGIN_MAIN_THREAD", "1")
    viewer, dock = window
    fresh = dock.state.case is small_case and not dock.state.maps.draws.any()
    if not (fresh and dock.state.result is None) and "sampled" not in request.fixturenames:
        dock.controller.open_made(lambda: small_case)
        settle()
    reset()
    yield dock
    dock.controller.cancel()
    settle()
    if others := [layer for layer in viewer.layers if not dock.layers.owns(layer)]:
        with viewer.layers.batched_update():
            for layer in others:
                viewer.layers.remove(layer)


@pytest.fixture
def sampled(dock, settle, small_result):
    """The dock, showing a finished run of 12 samples."""
    dock.controller.open_made(small_result.copy)
    settle()
    return dock


@pytest.fixture
def small_folder(small_case, tmp_path):
    return write_case(small_case, tmp_path / "small")


@pytest.fixture
def gate(dock, monkeypatch):
    """Holds the sampler, still cancellable, whenever it has finished `gate.slices` slices."""
    from napari_pbnn.sampling.sampler import Sampler, Step

    class Gate:
        slices = 1
        error = None

        def __init__(self):
            self.finished = []

    gate, run = Gate(), Sampler.run

    def held(sampler, focus):
        stats, samples = sampler.result.push_forward, sampler.result.settings.samples
        for step in run(sampler, focus):
            if step.changed is not None and not stats.missing(step.changed, samples):
                gate.finished.append(step.changed)
            yield step
            while gate.slices is not None and len(gate.finished) >= gate.slices:
                if gate.error:
                    raise gate.error()
                threading.Event().wait(0.01)
                yield Step(None, step.done)

    monkeypatch.setattr(Sampler, "run", held)
    return gate


@pytest.fixture
def look(window, qapp):
    """The canvas as (row, column, RGB)."""

    def look():
        qapp.processEvents()
        window[0].screenshot(flash=False)  # New panes are aimed only after their first frame.
        return window[0].screenshot(flash=False)[..., :3].astype(int)

    return look


@pytest.fixture
def pixels(look):
    """Where on the canvas a colour is, as (row, column) in shares of its size."""
    import numpy as np
    from napari.utils.color import ColorValue

    def find(colour, tolerance=40):
        colour = getattr(colour, "colour", colour)  # A swatch of the palette will do.
        near = np.abs(look() - 255 * ColorValue(colour)[:3]).max(axis=-1) <= tolerance
        return np.argwhere(near) / near.shape

    return find
