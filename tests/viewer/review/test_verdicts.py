"""The worklist, verdicts and blinding in the review window, and what is exported from it."""

import json
import re
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from model_fixtures import write_case
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QWidget,
)
from review_files import (
    RUN,
    SHAPE,
    Page,
    Sampler,
    ball,
    depth,
    key_of,
    read_csv,
    write_balls,
)
from scipy import special

from napari_pbnn.data.corrections import Corrections
from napari_pbnn.errors import PbnnError
from napari_pbnn.measures.wording import millilitres
from napari_pbnn.plotting import palette
from napari_pbnn.review.blinding import Blinding
from napari_pbnn.viewer.review import controller, worklist
from napari_pbnn.viewer.review.panels.output import history
from napari_pbnn.viewer.window import wait_until


def test_every_output_gives_the_same_numbers(begin, command, tmp_path):
    reader = begin(scans := write_balls(tmp_path / "scans", a=0), store=None)
    window, state = reader.window, reader.state

    def check(mask, rulers="", *, masks=False, page=False):
        """`mask` is the outline that stands, or None for a rejected one."""
        reader.press("Ctrl+C")
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
        lines = window.measures.lines
        listed = [lines.item(row, 0).text() for row in range(lines.rowCount())]
        panel = "\n".join([window.case.volume.text(), window.model.figures.text(), *listed])
        texts = [panel.replace("\xa0", " "), QApplication.clipboard().text()]
        texts.append(command("report", scans, "--only", "a").out)
        command("report", scans, "--out", out / "r.csv", *["--masks", out / "masks"] * masks)
        if page:
            command("report", scans, "--out", out / "r.html", "--only", "a")
            texts.append(Page(out / "r.html").text)
        (row,) = read_csv(out / "r.csv")
        predicted, cell = state.opened.prediction, window.worklist.model.index(0, 2).data()
        wanted = [f"Ruler 1: {rulers} mm"] * bool(rulers)
        if mask is None:
            assert (cell, row["final_ml"]) == ("", "")
            assert not any("olume:" in text for text in texts)
        else:
            assert (cell, float(row["final_ml"])) == (f"{mask.sum() / 1000:.1f}", mask.sum() / 1000)
            dice = 2 * (mask & ball(0).truth).sum() / (mask.sum() + ball(0).truth.sum())
            assert float(row["corrected_dice"] or row["dice"]) == round(dice, 4)
            wanted += [f": {cell} mL", f"Dice {round(dice, 4):.3f}"]
        if mask is not None and (removed := (predicted & ~mask).sum() / 1000):
            assert float(row["removed_ml"]) == removed
            wanted.append(f"{millilitres(removed)} removed")
            said = re.findall(r"([\d.]+) mL removed", " ".join(texts))
            assert max(map(float, said)) == round(removed, 2 if removed < 1 else 1)
        if row["expected_dice"]:
            wanted.append(
                f"{float(row['interval_low_ml']):.1f} to {float(row['interval_high_ml']):.1f}"
            )
            wanted.append(f"Expected Dice: {float(row['expected_dice']):.2f}")
        assert (row["rulers_mm"], float(row["volume_ml"])) == (rulers, predicted.sum() / 1000)
        for text in texts:
            assert [part for part in wanted if part not in text] == []
            assert ("Expected Dice:" in text, "Ruler" in text) == (
                bool(row["expected_dice"]),
                bool(rulers),
            )
        assert ("needs review" in texts[1]) == (row["needs_review"] == "True")
        if masks:
            (about,) = json.loads((out / "masks" / "masks.json").read_text())["cases"]
            assert (about["volume_ml"], about["rulers"][0]["length_mm"]) == (
                float(row["final_ml"]),
                15,
            )
            assert np.array_equal(nib.load(out / "masks" / "a" / "seg.nii.gz").get_fdata().T, mask)

    number, found = next((n, f) for n, f in enumerate(state.opened.findings, 1) if not f.adds)
    predicted, finding = state.opened.prediction, found.mask(SHAPE)
    reader.press("N " * number + "X")
    check(predicted & ~finding)
    reader.press("Ctrl+Z")
    check(predicted)
    reader.press("Ctrl+Y R")
    index = window.camera.point[0]
    reader.drag(reader.at((index, 4, 8)), reader.at((index, 13, 20)))
    reader.press("Ctrl+4")
    check(None, "15.0", page=True)
    assert QApplication.clipboard().text().splitlines()[1].endswith("its verdict is reject.")
    reader.press("Ctrl+Z . . . .")
    judged = (state.opened.result.probability > 0.7) & ~finding
    check(judged, "15.0")
    reader.press("Ctrl+2")

    other = replace(RUN, threshold=0.3, settings=replace(RUN.settings, seed=3))
    begin(scans, store=None, run=other)
    check(judged, "15.0", masks=True, page=True)
    reader.press("F5")
    assert "Exports keep that result" in window.verdict.given.text()
    reader.press("Ctrl+2")
    assert state.opened.result.settings.seed == 3
    check(state.opened.result.prediction & ~finding, "15.0", masks=True)


def test_verdicts_comments_and_a_second_reader(begin, monkeypatch):
    reader = begin()
    window, state, review = reader.window, reader.state, reader.state.review
    reader.press(". Enter")
    reader.write("<b>1 x</b>")
    assert (state.layout, state.corrections) == ("flair", Corrections()), "typing is no command"
    monkeypatch.setattr(controller, "_DOUBLE_PRESS_S", 3600)
    reader.press("Ctrl+2 Ctrl+2")
    assert reader.listed() == [["c", "minor"], ["b", "ready"], ["a", "ready"]]
    assert (state.record.name, window.verdict.comment.text()) == ("b", "")
    verdict = review.record(key_of(review, "c")).verdict
    assert (verdict.comment, verdict.event.reader) == ("<b>1 x</b>", "Ann")
    assert verdict.shown["threshold"] == 0.55 and verdict.seconds > 0

    reader.press("Left Ctrl+C")
    assert "Comment: <b>1 x</b>" in QApplication.clipboard().text()
    reader.press("Ctrl+F")
    reader.write("a")
    assert [name for name, _ in reader.listed()] == ["c", "a"], "the open case stays"
    assert window.worklist.table.currentIndex().row() == 0, "and stays highlighted"
    reader.press("Backspace Esc")

    reader = begin(reader="Bo")
    assert [status for _, status in reader.listed()] == ["ready"] * 3
    reader.press("Ctrl+4")
    told = history(state.review, key_of(review, "c"))
    assert "Ann and Bo" in told and "reject" in told and "minor" not in told.split("History")[1]


def test_what_is_hidden_changes_no_pixel_and_no_word(begin, tmp_path, monkeypatch):
    class Sure(Sampler):
        """The same outline, however uncertain."""

        blurs = None

        def _fill(self, case, stats, settings):
            for index in stats.slices:
                mean = special.expit(depth(11.4)[index] / self.blurs[case.name]).astype("f4")
                stack = np.stack(
                    [mean[stats.open[index]]] * (settings.samples - stats.drawn[index])
                )
                stats.add_samples(index, stack)
                yield SimpleNamespace(done=1)

    def everything(reader):
        widgets = [w for w in reader.window.window.findChildren(QWidget) if w.isVisible()]
        words = [w.toolTip() for w in widgets]
        words += [
            w.itemText(n) for w in widgets if isinstance(w, QComboBox) for n in range(w.count())
        ]
        model = reader.window.worklist.model
        words += [model.index(row, 0).data(Qt.ItemDataRole.ToolTipRole) for row in range(2)]
        reader.press("U T N , Ctrl+C")
        maps = {name: array.sum() for name, array in reader.window.display.maps.arrays.items()}
        tabs, pictures = reader.window.reading.tabs, []
        for index in reversed(range(tabs.count())):
            tabs.setCurrentIndex(index)
            pictures.append(reader.see(whole=True))
        return pictures, words, maps, QApplication.clipboard().text()

    monkeypatch.setattr(worklist, "sampler_for", lambda *_: Sure())
    seen = []
    for world, blurs, truth in (("one", (0.3, 2), depth() > 0), ("two", (2.5, 0.4), None)):
        monkeypatch.setenv("NAPARI_PBNN_CACHE", str(tmp_path / f"{world}-cache"))
        Sure.blurs = dict(zip("ab", blurs, strict=True))
        for seed, name in enumerate("ab"):
            write_case(replace(ball(seed), truth=truth), tmp_path / world / name)
        reader = begin(tmp_path / world, store=f"{world}.sqlite", blinding=Blinding(True, True))
        reader.press("Ctrl+R")
        seen.append(everything(reader))
        if world == "one":
            assert (
                not {"truth", "risk map", "uncertainty"} & reader.window.display.maps.arrays.keys()
            )
            reader.press("Ctrl+6 Left")
            assert reader.state.opened.hidden, "deferring reveals nothing"
            reader.press("Ctrl+1 T")
            assert reader.state.record.name == "a" and reader.state.opened.findings
            assert reader.find(palette.TRUTH.colour).sum() > 100
    np.testing.assert_equal(seen[0], seen[1])


def test_the_queue_fills_the_list_without_moving_it(begin, tmp_path, monkeypatch):
    class Held(Sampler):
        def _fill(self, case, stats, settings):
            while settings.samples == RUN.settings.samples and not go.wait(0.01):
                yield SimpleNamespace(done=0)
            yield from super()._fill(case, stats, settings)

    go, scans = threading.Event(), write_balls(tmp_path / "scans", a=3, b=4, d=5)
    (scans / "b" / "b_t2.nii.gz").write_bytes(b"rubbish")
    monkeypatch.setattr(worklist, "sampler_for", lambda *_: Held())
    reader = begin(scans, queue=False)
    window, state = reader.window, reader.state
    wait_until(lambda: state.opened and "waiting" not in {row.status for row in state.rows})
    assert reader.listed() == [["a", "provisional"], ["b", "failed"], ["d", "provisional"]]
    assert window.case.volume.text().startswith("Provisional volume")
    reader.press("N X", queue=False)
    corrections = state.corrections
    go.set()
    reader.wait()
    assert reader.listed() == [["a", "ready*"], ["b", "failed"], ["d", "ready"]]
    assert state.opened.figures.provisional, "not under the reader's hands"
    reader.press("F5")
    assert not state.opened.figures.provisional and state.corrections == corrections

    reader.press("Right")
    assert "b_t2" in state.record.cause
    assert not reader.find(palette.PREDICTION.colour).any(), (
        "the last case is not read under this name"
    )
    assert [c for c, each in window.verdict.choices.items() if each.isEnabled()] == [
        "unreadable",
        "defer",
    ]
    write_balls(scans, e=0)
    reader.press("Ctrl+R")
    assert [name for name, _ in reader.listed()] == ["d", "a", "e", "b"]


def test_a_case_s_report_shows_what_is_on_screen(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "r.html"), ""))
    reader.press(". . Ctrl+E C")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert reader.window.case.volume.text() in page and "thresholds 0.6 and" in page


def test_scans_that_are_replaced_leave_the_screen(begin, tmp_path):
    reader = begin(scans := write_balls(tmp_path / "scans", a=0))
    reader.press("N X")
    shutil.rmtree(scans / "a")
    write_balls(scans, a=1)
    reader.press("Ctrl+R Ctrl+Z Ctrl+Y Ctrl+1")
    assert reader.state.record.verdict.shown["case_fingerprint"] == ball(1).fingerprint
    assert not reader.state.corrections


def test_a_case_whose_corrections_cannot_be_read_is_not_waited_for(reader, monkeypatch):
    def fail(*_):
        raise PbnnError("The disk is gone.")

    state, maps = reader.state, reader.window.display.maps
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="disk is gone"):
        patch.setattr(state.review, "corrections_on", fail)
        reader.press("Right")
    assert (state.loading, state.opened) == (False, None)
    assert reader.window.display.maps in (None, maps), "nothing of it shows without a visit"
    reader.press("F5")
    assert state.opened.key == state.key
