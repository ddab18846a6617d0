"""One real window for all the viewer's tests, because filling a new one takes seconds."""

import threading
from types import SimpleNamespace

import pytest
from model_fixtures import write_case


@pytest.fixture(scope="session")
def quick_napari():
    """napari collects all garbage whenever a layer is removed, which takes a second here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari._vispy.canvas.gc", SimpleNamespace(collect=lambda: 0))
        yield


@pytest.fixture(scope="session")
def window(qapp, quick_napari):
    from napari_pbnn.viewer.window import LAPTOP, open_window

    viewer, dock = open_window(LAPTOP)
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


@pytest.fixture
def dock(request, window, settle, small_case, monkeypatch):
    """The dock with its first settings, but for 4 samples, on the small phantom."""
    from napari_pbnn.results.settings import Settings
    from napari_pbnn.viewer.state import Request, State

    monkeypatch.setenv("NAPARI_ENSURE_PLUGIN_MAIN_THREAD", "1")
    viewer, dock = window
    fresh = dock.state.case is small_case and not dock.state.maps.draws.any()
    if not (fresh and dock.state.result is None) and "sampled" not in request.fixturenames:
        dock.controller.open_made(lambda: small_case)
        settle()
    kept = ("threshold", "uncertainty_threshold", "shown", "doubt", "per_image_scale")
    first = {name: getattr(State(), name) for name in kept}
    dock.state.update(
        **first, error="", device="cpu", request=Request(settings=Settings(samples=4))
    )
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
            yield step
            if step.changed is not None and not stats.missing(step.changed, samples):
                gate.finished.append(step.changed)
            while gate.slices is not None and len(gate.finished) >= gate.slices:
                if gate.error:
                    raise gate.error()
                threading.Event().wait(0.01)
                yield Step(None, step.done)

    monkeypatch.setattr(Sampler, "run", held)
    return gate


@pytest.fixture
def pixels(viewer, qapp):
    """Where on the canvas a colour is, as (row, column) in shares of its size."""
    import numpy as np
    from napari.utils.color import ColorValue

    def find(colour, tolerance=40):
        qapp.processEvents()
        picture = viewer.screenshot(flash=False)[..., :3].astype(int)
        near = np.abs(picture - 255 * ColorValue(colour)[:3]).max(axis=-1) <= tolerance
        return np.argwhere(near) / near.shape

    return find
