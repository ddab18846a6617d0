"""From an evaluation's cases, gallery and pairs to a place in a case."""

from dataclasses import replace

import numpy as np
from cohort_fixtures import made_result
from error_fixtures import blocks, write_two_models
from model_fixtures import three_region_result
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton

from napari_pbnn.evaluation import outputs
from napari_pbnn.viewer.errors.views import saving

LEFT = Qt.MouseButton.LeftButton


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


def test_a_dot_of_the_cohort_opens_its_case_at_the_worst_error(
    errors, wait, command, click_at, tmp_path, monkeypatch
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
    click_at(page.cases.plot, scores["entropy_per_voxel"], scores["dice"])
    wait()
    assert "Locate cases" in errors.header.status.error.text()
    page.locate(tmp_path / "moved")
    wait()
    assert errors.state.result.metrics.dice == scores["dice"]
    assert errors.main.canvas.point == tuple(page.board.worst("r1"))
    assert errors.errors.tagging.folder == tmp_path / "out"


def test_the_gallery_and_the_pairs_lead_to_their_places(
    errors, wait, command, qtbot, click_at, tmp_path, monkeypatch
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
    click_at(paired.plot, 1, 0)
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
