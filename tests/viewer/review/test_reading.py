"""The views of the review window, and what a reader measures and says in it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from model_fixtures import write_case
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QDockWidget,
)
from reading_room import LEFT, PLAIN, extent
from review_files import (
    SHAPE,
    ball,
    write_regions_result,
)
from soaking.shown import check_comparison

from napari_pbnn.plotting import palette
from napari_pbnn.review.approved import approved_result
from napari_pbnn.viewer.panes import writing
from napari_pbnn.viewer.review.layouts import RISK
from napari_pbnn.viewer.window import LAPTOP

MIDDLE = (14, 16, 17)


@pytest.fixture(scope="module")
def results(room, tmp_path_factory):
    write_regions_result((folder := tmp_path_factory.mktemp("regions") / "results") / "a")
    return folder


@pytest.fixture
def regions(begin, results):
    """A reader of three regions, which are balls of 11, 7 and 4 mm round `MIDDLE`."""
    return begin(results)


def click_cell(table, row, column):
    at = table.visualRect(table.model().index(row, column)).center()
    QTest.mouseClick(table.viewport(), LEFT, PLAIN, at)


def test_it_opens_on_the_tumour_with_a_thin_outline_and_hides_it_while_space_is_held(reader):
    window, handle = reader.window, reader.window.window.windowHandle()
    assert reader.state.record.name == "c", "the least trusted, though only the cache knew of it"
    assert reader.state.mask[window.camera.point]
    docks = window.window.findChildren(QDockWidget)
    assert {dock.windowTitle() for dock in docks if dock.isVisible()} == {"Worklist", "Review"}
    assert window.viewer.window.geometry()[2:] == LAPTOP

    def coloured():
        return np.ptp(reader.see()[:-70], axis=-1) > 15

    top, _, bottom, _ = extent(plain := coloured())
    assert plain.sum() < 3.5 * np.pi * (bottom - top), "a ring, at most 3 pixels thick"
    reader.press("U")
    assert coloured().sum() > 10 * plain.sum()
    QTest.keyPress(handle, Qt.Key.Key_Space)
    assert not coloured()[30:].any()
    QTest.keyRelease(handle, Qt.Key.Key_Space)
    assert coloured().sum() > 10 * plain.sum()
    reader.press("U")
    np.testing.assert_array_equal(coloured(), plain)


def test_wheel_keys_and_strip_go_through_the_slices(reader):
    camera, strip = reader.window.camera, reader.window.strip
    first = camera.point[0]
    reader.wheel(240)
    for _ in range(4):  # A touchpad's small steps add up.
        reader.wheel(-30)
    assert camera.point[0] == first + 1
    reader.press("PgUp PgUp PgUp PgUp Down")
    assert camera.point[0] == SHAPE[0] - 2
    assert [each.name for each in strip.profiles()] == ["tumour", "uncertainty", "error"]
    reader.press("S")
    np.testing.assert_allclose(next(iter(strip.profiles().values())), reader.state.mask.sum((0, 1)))
    QTest.mouseClick(strip, LEFT, PLAIN, QPoint(round(strip.place_of(9)), 40))
    assert camera.point[2] == 9
    QTest.mouseClick(strip, LEFT, PLAIN, strip.badges()[1].center().toPoint())
    assert camera.point == reader.state.opened.findings[1].voxel


def test_three_planes_show_one_point_and_each_takes_the_mouse(reader, monkeypatch):
    window, maps = reader.window, reader.window.display.maps
    reader.press("7 2")
    reader.drag(reader.at((14, 10, 17)), reader.at((14, 7, 28)))
    reader.drag(reader.at((22, 7, 28), pane=1))
    assert (window.camera.point, window.camera.through) == ((22, 7, 28), 1)
    reader.wheel(120)  # This lies over the axial pane.
    assert window.camera.point == (23, 7, 28)
    assert [view.letters for view in window.overlay.views()] == ["APRL", "SIRL", "SIAP"]

    written = []
    monkeypatch.setattr(writing, "write", lambda _, __, text, *___, **____: written.append(text))
    window.navigation.hide_overlays(True)
    picture, (black, white) = reader.see(), maps.window_of("t1ce")
    window.navigation.hide_overlays(False)
    for view in window.overlay.views():
        voxels = np.random.default_rng(0).integers(3, 25, (40, 3))
        voxels[:, view.through] = view.point[view.through]
        shown = [picture[int(at.y()), int(at.x()), 0] for at in map(view.to_screen, voxels)]
        grey = (maps.case.sequences["t1ce"][tuple(voxels.T)] - black) / (white - black)
        assert np.abs(shown - 255 * grey.clip(0, 1)).mean() < 8
    assert {text.partition("\nW ")[0] for text in written if "mm\n" in text} == {
        f"axial image 24 of {SHAPE[0]}\nz 23.0 mm",
        "coronal reformat\ny 7.0 mm",
        "sagittal reformat\nx 28.0 mm",
    }
    reader.press("7")
    assert (len(window.overlay.views()), reader.state.layout) == (1, "t1ce")


def test_one_key_subtracts_and_goes_back(reader):
    before = reader.see()
    reader.press("D")
    assert reader.window.display.layout.panes[reader.window.overlay.views()[0].pane].title(
        reader.state.opened.result.case
    ) == ("T1ce minus T1")
    assert reader.see().mean() < 0.7 * before.mean()
    reader.press("2 D D")
    assert reader.state.layout == "t1ce"


def test_the_solid_follows_a_correction_and_turns(reader):
    window = reader.window

    def solid():
        reader.see()  # The surfaces are made when they are first drawn.
        reader.wait()
        picture = reader.see()[:-40]
        return np.argwhere(picture[..., 2] - picture[..., 0] > 70)

    reader.press("8")
    shown = solid()
    assert np.ptp(shown[:, 0]) == pytest.approx(np.ptp(shown[:, 1]), rel=0.08) and len(shown) > 5000
    angles = window.camera.angles
    reader.drag(QPoint(300, 300), QPoint(340, 300))
    assert window.camera.angles == (angles[0] - 20, angles[1])
    window.report.no_tumour.click()
    reader.wait()
    assert not len(solid())


def test_the_anatomy_reads_through_the_highest_uncertainty(reader):
    plain = reader.see().mean(axis=-1)
    reader.window.display.maps.arrays[RISK][:] = 1
    reader.press("U")
    covered, inside = reader.see().mean(axis=-1), np.s_[280:380, 280:380]
    assert np.abs(covered - plain)[inside].mean() > 5
    assert np.corrcoef(covered[inside].ravel(), plain[inside].ravel())[0, 1] > 0.99
    assert covered[inside].std() > 0.6 * plain[inside].std()
    reader.press("U Right Left")


def test_the_map_of_uncertainty_falls_where_the_reader_has_decided(reader):
    arrays, voxels = reader.window.display.maps.arrays, reader.state.opened.findings[0].voxels
    before = arrays[RISK].copy()
    reader.press("N X")
    assert arrays[RISK].flat[voxels].sum() < 0.5 * before.flat[voxels].sum()
    reader.press("Ctrl+Z")
    np.testing.assert_array_equal(arrays[RISK], before)


def test_going_to_a_finding_zooms_to_it(reader, monkeypatch):
    monkeypatch.setattr("napari_pbnn.viewer.camera._LEAST_FIELD_MM", 10)
    overlay, finding = reader.window.overlay, reader.state.opened.findings[0]
    whole = overlay.views()[0].steps[1]
    monkeypatch.setitem(
        vars(finding), "voxels", np.array([np.ravel_multi_index(finding.voxel, SHAPE)])
    )
    reader.press("N")
    (view,) = overlay.views()
    assert view.steps[1] > 2 * whole
    assert (view.to_screen(finding.voxel) - view.rect.center()).manhattanLength() < 1


def test_a_second_ruler_locks_to_the_perpendicular_and_is_listed_with_its_slice(reader):
    window, state, table = reader.window, reader.state, reader.window.measures.lines
    window.camera.go_to(MIDDLE)
    reader.press("R")
    reader.drag(reader.at((14, 8, 8)), reader.at((14, 20, 24)))
    reader.drag(reader.at((14, 20, 12)), reader.at((14, 8, 19)))  # It is 7 degrees off.
    reader.drag(reader.at((14, 24, 10)), reader.at((14, 12, 10)))  # And this 37.
    first, second, third = (np.diff(ruler.ends_mm, axis=0)[0] for ruler in state.record.rulers)
    assert (abs(first @ second) < 0.05, abs(first @ third) > 100) == (True, True)
    product = state.record.rulers[0].length_mm * state.record.rulers[1].length_mm
    assert table.item(1, 0).text().endswith(f"⊥ 1: {product:.0f} mm²") and table.isVisible()
    assert table.item(1, 1).text() == "axial image 15"

    reader.drag(reader.at((14, 24, 10)), reader.at((14, 27, 10)))
    assert [round(ruler.length_mm) for ruler in state.record.rulers] == [20, 14, 15]
    reader.press("C")
    window.camera.go_to((0, 0, 0))
    click_cell(table, 0, 0)
    assert (window.camera.through, window.camera.point[0]) == (0, 14)
    click_cell(table, 0, 2)
    assert [round(ruler.length_mm) for ruler in state.review.rulers(state.key)] == [14, 15]
    reader.press("Ctrl+Z Ctrl+Z")
    assert sorted(round(ruler.length_mm) for ruler in state.record.rulers) == [12, 14, 20]


def test_dragged_diameters_stay_square_and_reach_the_approved_result(regions):
    reader, window, state = regions, regions.window, regions.state
    (pair,) = state.diameters
    window.camera.go_to_slice(pair.slice + 1)
    assert not reader.find(palette.DIAMETERS.colour).any()
    window.camera.go_to_slice(pair.slice)
    assert reader.find(palette.DIAMETERS.colour).any()
    start = np.array(pair.long[0])
    target = start + np.array([0, 9, 12]) * np.sign(np.subtract(MIDDLE, start) + 0.1)
    reader.drag(reader.at(pair.long[1]), reader.at(target))
    reader.wait()
    (moved,) = state.diameters
    assert moved.long_mm == pytest.approx(15, abs=0.15) and moved.by_reader
    assert moved.perpendicular_mm == pytest.approx(pair.perpendicular_mm, abs=0.11)
    assert abs(np.diff(moved.long, axis=0) @ np.diff(moved.perpendicular, axis=0).T) < 0.3

    near, far = np.array(moved.perpendicular)
    reader.drag(reader.at(far), reader.at(near + (far - near) * 12 / moved.perpendicular_mm))
    reader.press("Ctrl+1")
    (focus,) = approved_result(state.review, state.review.record(state.key)).measures.targets
    assert (focus.rano.describe(), len(state.record.annotations.diameters)) == ("15 x 12 mm", 1)
    reader.press("R")
    click_cell(window.measures.lines, 0, 2)
    reader.wait()
    assert state.diameters == (pair,)


def test_regions_are_outlines_until_they_are_filled(regions):
    regions.window.camera.go_to(MIDDLE)
    places = [regions.at(np.add(MIDDLE, (0, -0.7 * r + 1, -0.7 * r))) for r in (9, 5.5, 2)]

    def hues():
        picture = regions.see()
        colours = [picture[at.y(), at.x()] for at in places]
        return ["rgb"[each.argmax()] if np.ptp(each) > 20 else "grey" for each in colours]

    regions.state.update(diameters=())
    assert hues() == ["grey"] * 3
    regions.press("F")
    assert hues() == ["g", "r", "b"]


def test_what_a_reader_says_is_kept_and_can_be_undone(reader):
    window, state, report = reader.window, reader.state, reader.window.report
    predicted, key = state.mask.copy(), state.key
    reader.press("2 C M W")
    reader.write("<i>Stable</i> 7")
    reader.press("Esc")
    assert state.layout == "t1ce", "typing is no command"
    assert state.opened.calibrated and state.result.measures.volumes["whole"].interval_ml
    report.treated.click()
    reader.wait()
    assert not state.opened.calibrated and not state.result.measures.volumes["whole"].interval_ml
    assert "interval" not in window.model.figures.text()
    assert "treated" in window.case.cautions.text()
    report.no_tumour.click()
    reader.wait()
    assert (state.mask.any(), state.record.volume_ml(), state.result.volume_ml) == (False, 0, 0)

    point = window.camera.point
    reader.press("Right")
    assert not (report.impression.toPlainText() or report.treated.isChecked())
    reader.press("Left 4")
    said = state.review.record(key).annotations
    assert (said.no_tumour, said.treated, said.impression) == (True, True, "<i>Stable</i> 7")
    assert report.impression.toPlainText() == said.impression and report.no_tumour.isChecked()
    click_cell(report.key_images, 0, 0)
    assert (state.layout, window.camera.through, window.camera.point) == ("t1ce", 1, point)

    reader.press("B")
    reader.drag(reader.at(point))
    assert not report.no_tumour.isChecked(), "a painted tumour is no longer no tumour"
    reader.press("Ctrl+Z Ctrl+Z Ctrl+Z Ctrl+Z")
    np.testing.assert_array_equal(state.mask, predicted)
    said = state.record.annotations
    assert (said.no_tumour, said.treated, said.key_images) == (False, False, ())
    assert state.opened.calibrated


def test_no_tab_scrolls_on_a_laptop(regions):
    regions.press("N X R")
    regions.drag(regions.at((14, 2, 2)), regions.at((14, 2, 12)))
    regions.press("Ctrl+2")
    tabs = regions.window.reading.tabs
    for index in reversed(range(tabs.count())):
        tabs.setCurrentIndex(index)
        regions.see()
        assert not tabs.currentWidget().verticalScrollBar().maximum(), tabs.tabText(index)
    assert not regions.window.reading.scroller.verticalScrollBar().maximum()
    assert regions.window.viewer.window.geometry()[2:] == (1366, 768)


def test_the_manual_has_every_key_and_every_control_a_tooltip(room):
    manual = (Path(__file__).parents[3] / "docs" / "review.md").read_text(encoding="utf-8")
    names = [name for keys in room.window.keys.values() for key in keys for name in key.names]
    assert len(names) == len(set(names))
    assert set(names) <= set(re.findall(r"<kbd>(.+?)</kbd>", manual))
    for panel in (room.window.worklist, room.window.reading, room.window.toolbar):
        controls = [*panel.findChildren(QAbstractButton), *panel.findChildren(QComboBox)]
        assert [each for each in controls if each.isVisible() and not each.toolTip()] == []


def test_an_approved_case_is_the_prior_of_the_next(begin, room, tmp_path, monkeypatch, qapp):
    first = ball(0)
    again = replace(first, sequences={name: 2 * image for name, image in first.sequences.items()})
    for name, case in {"a": first, "b": again, "c": ball(1)}.items():
        write_case(case, tmp_path / "scans" / name)
    reader, follow_up = begin(tmp_path / "scans"), room.window.follow_up
    shown = follow_up.controller.state
    reader.press("Ctrl+1")
    assert reader.state.record.name == "b"
    monkeypatch.setattr("qtpy.QtWidgets.QInputDialog.getItem", lambda *_, **__: ("a", True))
    follow_up.sources["From this review…"]()
    reader.wait()
    assert "cannot be told from no change" in follow_up.shown.panel.headline.text()
    assert room.window.output.prior_of(reader.state.result.case).case.name == "a"

    volume = shown.pair.regions["whole"].after_ml
    reader.press("E")
    reader.drag(reader.at((14, 16, 12)), reader.at((14, 16, 22)))
    reader.wait()
    assert shown.pair.regions["whole"].after_ml == round(reader.state.result.volume_ml, 3) < volume
    assert check_comparison(follow_up, reader.state.result.case, reader.state.masks)
    reader.press("Right")
    assert (follow_up.shown, shown.studies) == (None, ())
    qapp.processEvents()
