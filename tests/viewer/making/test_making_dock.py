import os
import shutil
import threading
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from bundle_files import bundle_config, network_entry, plain_network, write_bundle
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QLineEdit, QPushButton

from napari_pbnn.bayes.loop import Loop
from napari_pbnn.bayes.sensitivity import LayerSensitivity
from napari_pbnn.models.card import UNFITTED, Architecture, Card, read_card
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.models.model_file import file_fingerprint
from napari_pbnn.models.provenance import Training
from napari_pbnn.plotting.palette import ORANGE
from napari_pbnn.training import data
from napari_pbnn.training.recipes import checkpoint_of
from napari_pbnn.viewer.making.dock import NAME
from napari_pbnn.viewer.making.state import Ranking
from napari_pbnn.viewer.side_dock import dock_of

LEFT = Qt.MouseButton.LeftButton


def write_parent(file, seed=0):
    """A tiny untrained U-Net, which held case_2 out."""
    fitted = {"steps": 1, "batch": 2, "crop": 16, "learning_rate": 1, "drop_sequence": 0, "seed": 0}
    card = Card(
        architecture=Architecture(width=4, growth=1),
        training=Training(cases=(), held_out=("case_2",), **fitted),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        Model(card, (build_network(card),)).save(file)
    return file


def open_dock(main, viewer):
    next(entry for entry in main.case.menu.actions() if entry.text() == NAME).trigger()
    return dock_of(viewer, NAME)


@pytest.fixture(scope="module")
def opened(window):
    viewer, main = window
    yield open_dock(main, viewer)
    viewer.window.remove_dock_widget(dock_of(viewer, NAME).parent())


@pytest.fixture
def making(opened, dock, slabs, tmp_path, qtbot):
    """The dock with a model and three cases. It says no to each question, and keeps it."""
    forms, opened.asked = opened.forms, []
    opened.controller.may_replace = opened.asked.append
    forms.out.line_edit.value = ""
    forms.model.value, forms.cases.value = write_parent(tmp_path / "unet.safetensors"), slabs
    forms.norm.value, forms.prior.value, forms.unfitted.value = "l2", "moped", False
    forms.slices.value, forms.steps.value, forms.frozen.value = 2, 6, None
    opened.parent().raise_()
    yield opened
    opened.controller.cancel()
    dock.controller.cancel()
    qtbot.waitUntil(lambda: not (opened.state.working or dock.busy), timeout=600_000)


@pytest.fixture
def press(making, qtbot):
    def press(button):
        assert button.isEnabled() and button.isVisibleTo(making)
        button.click()
        qtbot.waitUntil(lambda: not making.busy, timeout=600_000)
        return making.work.error.text().replace("\u200b", "")

    return press


@pytest.fixture
def held(monkeypatch):
    """Holds a fit before its third step, from `reached` until `release` is set."""
    reached, release, step = threading.Event(), threading.Event(), Loop._step

    def hold(loop, *arguments):
        if len(loop.history) == 2:
            reached.set()
            release.wait()
        step(loop, *arguments)

    monkeypatch.setattr(Loop, "_step", hold)
    monkeypatch.setattr("napari_pbnn.viewer.making.tasks._SECONDS_BETWEEN_UPDATES", 0)
    yield reached, release
    release.set()


def click_bar(qtbot, bars, index, *keys):
    qtbot.mouseClick(bars, LEFT, *keys, pos=[*bars.rows()][index].bar.center().toPoint())


def marked(bars):
    """The bars that are painted orange."""
    picture = bars.grab().toImage()
    colours = (picture.pixelColor(row.bar.center().toPoint()).name() for row in bars.rows())
    return [n for n, colour in enumerate(colours) if colour == ORANGE]


def test_a_cancelled_and_resumed_fit_is_the_command_lines(
    making, press, held, dock, command, slabs, tmp_path, qtbot, monkeypatch
):
    read, read_case = [], data.read_case
    monkeypatch.setattr(data, "read_case", lambda s: read.append(s.name) or read_case(s))
    forms, state, bars = making.forms, making.state, making.ranks.bars
    forms.norm.value, forms.prior.value, forms.frozen.value = "l1", "normal", True
    forms.prior_sigma.value = 2
    assert not press(making.measure)
    ranked = [row.layer for row in state.ranking.layers]
    assert (forms.layer.value, marked(bars)) == (ranked[0], [0])
    assert "L1, local; 2 cases, 1 held out" in making.caption.text()
    click_bar(qtbot, bars, 2)
    assert (forms.layer.value, marked(bars)) == (ranked[2], [2])

    out = tmp_path / "unet-pbnn.safetensors"
    making.fit.click()
    qtbot.waitUntil(lambda: len(state.curve.elbo) == 2, timeout=600_000)
    assert making.curve.isVisible() and "Fitting 33%" in making.work.status.text()
    making.work.cancel.click()
    assert not making.fit.isEnabled() and not forms.model.native.isEnabled()
    held[1].set()
    qtbot.waitUntil(lambda: not making.busy, timeout=600_000)
    assert "Unfinished" in making.outcome.text() and not out.exists()
    assert dock.state.request.model == "default"

    press(making.fit)
    assert out.name + ".checkpoint" in making.asked.pop()
    assert not press(making.resume) and not making.asked
    assert read == ["case_0", "case_1"]
    assert dock.advanced.model.value == str(out) and "unet-pbnn" in dock.run.status.text()
    history = torch.load(checkpoint_of(out))["history"]
    assert list(making.curve.axes.lines[0].get_ydata()) == [-step["loss"] for step in history]

    given = (forms.model.value, slabs, "--slices", 2, "--norm", "l1")
    flags = f"--layer {ranked[2]} --steps 6 --prior normal --prior-sigma 2 --frozen --device cpu"
    theirs = tmp_path / "theirs.safetensors"
    assert command("bayesianize", *given, *flags.split(), "--out", theirs).status == 0
    assert read_card(out) == read_card(theirs)
    assert file_fingerprint(out) == file_fingerprint(theirs)


def test_an_unfitted_start_says_so_from_its_first_sample(making, press, dock, gate, qtbot):
    making.forms.unfitted.value = True
    assert not press(making.fit)
    assert UNFITTED in making.outcome.text() and not making.curve.isVisible()
    assert not making.state.request.has_checkpoint
    making.sample.click()
    qtbot.waitUntil(lambda: bool(gate.finished), timeout=600_000)
    assert not making.in_front and dock.state.result.model.name == "unet-pbnn"
    assert UNFITTED in dock.case.warnings.text()


def test_a_stale_ranking_is_withdrawn(making, press, slabs, tmp_path, qtbot, monkeypatch):
    monkeypatch.setattr("napari_pbnn.viewer.making.controller._CHECK_EVERY_S", 0.01)
    monkeypatch.setattr("napari_pbnn.viewer.making.controller._REST_PER_CHECK", 0)
    forms, bars = making.forms, making.ranks.bars
    forms.cases.value = cases = shutil.copytree(slabs / "case_0", tmp_path / "cases" / "a").parent
    press(making.measure)
    making.turned()
    for control, other in ((forms.norm, "l1"), (forms.cases, slabs), (forms.slices, 3)):
        before, control.value = control.value, other
        assert "changed" in bars.said and forms.layer.choices == ("",)
        control.value = before
        assert not bars.said
    forms.prior.value = "normal"  # A local sensitivity does not depend on it.
    assert not bars.said
    for change in (
        lambda: write_parent(forms.model.value, seed=1),
        lambda: os.utime(next(cases.glob("a/*")), (0, 0)),
    ):
        change()
        qtbot.waitUntil(lambda: "changed" in bars.said, timeout=600_000)
        assert not press(making.measure) and not bars.said


def test_no_file_is_replaced_unasked(making, press, held, tmp_path, qtbot):
    out = tmp_path / "mine.safetensors"
    making.forms.out.value = tmp_path / "mine"
    making.fit.click()
    qtbot.waitUntil(held[0].is_set, timeout=600_000)
    out.write_text("another program's")
    held[1].set()
    qtbot.waitUntil(lambda: not making.busy, timeout=600_000)
    assert "meanwhile" in making.work.error.text()
    press(making.resume)
    assert str(out) in making.asked.pop() and out.read_text() == "another program's"
    making.controller.may_replace = lambda _: True
    assert not press(making.resume) and read_card(out).posterior.steps == 6


def test_bad_input_gets_a_plain_message(making, press, tmp_path, monkeypatch):
    forms = making.forms
    (empty := tmp_path / "empty").mkdir()
    (text := tmp_path / "<b>.safetensors").write_text("no model")
    for control, value, words in (
        (forms.model, text, "<b>.safetensors is not a napari-pbnn model"),
        (forms.model, empty, "no MONAI bundle"),
        (forms.model, "default", "Bayesian already"),
        (forms.cases, empty, "No scans were found"),
        (forms.out, empty, "is a folder"),
        (forms.out, forms.model.value, "the deterministic model itself"),
        (forms.out, text / "under a file", "cannot be written"),
        (forms.out, "", "Save as"),
    ):
        before, control.line_edit.value = control.line_edit.value, str(value)
        assert words in press(making.fit)
        control.line_edit.value = before

    def exhausted(*_):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    monkeypatch.setattr(Loop, "_step", exhausted)
    assert "Out of memory" in press(making.fit)
    assert making.fit.isEnabled() and making.state.saved is None


def test_a_bundle_is_imported_on_the_way(making, press, tmp_path):
    entry = network_entry(dims=2)
    config = bundle_config(
        entry, inferer={"_target_": "SlidingWindowInferer", "roi_size": [32, 48]}
    )
    making.forms.model.value = write_bundle(tmp_path / "theirs", config, plain_network(entry))
    making.forms.steps.value = 1
    assert not press(making.fit)
    assert "Sequences: T1ce, T1, T2, FLAIR" in making.notes.text()
    card = read_card(tmp_path / "theirs-pbnn.safetensors")
    assert card.architecture.network.name == "UNet" and card.posterior.frozen


def test_eighty_layers_stay_readable_on_a_laptop(making, viewer, qtbot, qapp):
    names = [f"model.{'1.submodule.' * (n // 16)}0.conv.unit{n % 16}.conv" for n in range(80)]
    rows = tuple(LayerSensitivity(name, 9, 0.7**n * (n < 79)) for n, name in enumerate(names))
    making.controller.watch_files(False)
    making.state.update(measured=Ranking(making.state.request.for_ranking, "made up", rows, 1, 0))
    making.state.update(curve=replace(making.state.curve, elbo=(-2, -1), sigma=(1, 2)))
    qtbot.waitUntil(lambda: making.ranks.verticalScrollBar().isVisible(), timeout=600_000)
    bars = making.ranks.bars
    click_bar(qtbot, bars, 70)
    click_bar(qtbot, bars, 3, Qt.KeyboardModifier.ControlModifier)
    assert making.state.request.recipe.layers == (names[3], names[70]) and marked(bars) == [3, 70]
    painted, metrics = list(bars.rows()), bars.fontMetrics()
    assert len({row.texts[1][1] for row in painted}) == 80
    for row, below in pairwise(painted):
        (rank, _), (name, text), (value, _) = row.texts
        boxes = (rank, name, row.bar, value)
        edges = [0, *(edge for box in boxes for edge in (box.left(), box.right())), bars.width()]
        assert edges == sorted(edges)
        assert name.width() >= metrics.horizontalAdvance(text)
        assert metrics.tightBoundingRect(text).height() <= below.bar.top() - row.bar.top()
    lengths = [row.bar.width() for row in painted]
    np.testing.assert_allclose(np.diff(lengths[:79]), lengths[1] - lengths[0])  # a log scale
    assert lengths[0] > 50 > lengths[78] > lengths[79] == 0
    for _ in range(4):  # Each round of events lays out one more level of widgets.
        qapp.processEvents()
    assert making.window().height() <= 768 and making.window().width() <= 1366
    assert not making.scroller.verticalScrollBar().maximum()
    controls = [
        control
        for kind in (QPushButton, QComboBox, QAbstractSpinBox, QLineEdit)
        for control in making.findChildren(kind)
        if not control.objectName().startswith("qt_")
        and not isinstance(control.parent(), QAbstractSpinBox)
    ]
    assert len(controls) > 25 and all(control.toolTip() for control in controls)


def test_closing_the_dock_in_mid_fit_keeps_the_checkpoint_alone(
    making, held, viewer, dock, qtbot, monkeypatch, tmp_path
):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    making.forms.cases.value = making.forms.cases.value / "case_1"
    request = making.state.request
    making.fit.click()
    qtbot.waitUntil(held[0].is_set, timeout=600_000)
    viewer.window.remove_dock_widget(making.parent())
    assert list(temporary.glob("*/*.npy"))
    held[1].set()
    qtbot.waitUntil(lambda: not making.state.working, timeout=600_000)
    assert request.has_checkpoint and not request.file.exists()
    assert dock.state.request.model == "default" and not list(temporary.glob("napari-pbnn-*"))
