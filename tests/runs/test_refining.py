"""Correction by clicks, on a block with two bright balls of which the model has found one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_pbnn
from napari_pbnn.data.case import Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.runs.folder import read_state
from napari_pbnn.runs.refining import refine
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.saving import STATE_FILE, write_state
from napari_pbnn.runs.settings import IMPORTED, ModelRecord, Settings
from napari_pbnn.uncertainty.click_features import geodesic, squared_depth
from napari_pbnn.uncertainty.push_forward import PushForward

SHAPE = (30, 40, 100)
FOUND, MISSED, FALSE = (15, 20, 16), (15, 20, 84), (15, 20, 50)


def ball(centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - centre, axis=-1) < radius


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.fixture(scope="module")
def result():
    truth, noise = ball(FOUND, 11) | ball(MISSED, 8), np.random.default_rng(0).normal
    contrasts = {"t1": -0.15, "t1ce": -0.1, "t2": 0.7, "flair": 0.7}
    images = {name: 1 + noise(0, 0.12, SHAPE) + each * truth for name, each in contrasts.items()}
    case, statistics = Case("balls", images, Geometry.plain(SHAPE), truth), {}
    for name, radius in zip(REGIONS, (11, 7, 4), strict=True):
        called = ball(FOUND, radius) | ball(FALSE, radius - 4)
        samples = np.float32([0.8 * called + 0.01, 0.9 * called + 0.05])
        statistics[name] = PushForward.of_samples(case.brain, samples)
    settings = Settings(samples=2, exact=True, method="posterior")
    return Result(case, statistics, ModelRecord("made", "0" * 64), settings, "cpu")


@pytest.fixture(scope="module")
def plain(result):
    statistics = {
        "whole": PushForward.of_samples(result.case.brain, np.float32([result.prediction]))
    }
    model = ModelRecord("theirs", "1" * 64, masks_only=True)
    return Result(result.case, statistics, model, Settings(samples=1, method=IMPORTED), "cpu")


@pytest.mark.parametrize("kind", ["result", "plain"])
def test_one_click_grows_a_missed_lesion_and_one_removes_a_false_one(kind, request):
    before = request.getfixturevalue(kind)
    grown = napari_pbnn.refine(before, inside=[MISSED])
    assert dice(grown.prediction & ~before.prediction, ball(MISSED, 8)) > 0.8
    assert (grown.prediction >= before.prediction).all()
    mended = refine(grown, outside=[FALSE])
    assert mended.prediction[ball(FALSE, 7)].mean() < 0.2
    assert mended.prediction[ball(FOUND, 11)].all()
    assert (mended.edited, before.edited) == (True, False)


def test_uncertainty_falls_near_a_click_and_nowhere_else(result):
    after = refine(result, inside=MISSED)
    assert (after.uncertainty[MISSED], after.probability[MISSED]) == (0, 1)
    assert (after.uncertainty < 0.5 * result.uncertainty)[ball(MISSED, 3)].all()
    far = ~ball(MISSED, 31)
    np.testing.assert_array_equal(after.uncertainty[far], result.uncertainty[far])
    np.testing.assert_array_equal(after.probability > 0.5, after.prediction)


def test_every_click_holds_whatever_follows_and_the_regions_nest(result):
    random, said = np.random.default_rng(1), []
    for number in range(12):
        point = tuple(np.add(FOUND, random.integers(-9, 10, 3)))
        region, inside = REGIONS[number % 3], bool(random.integers(2))
        said.append((point, region, inside))
        result = refine(result, **{"inside" if inside else "outside": [point]}, region=region)
        assert result.region == region
    for view in (result, result.at(0.97), result.at(0.02)):
        whole, core, enhancing = (view.for_region(name).prediction for name in REGIONS)
        assert (whole >= core).all() and (core >= enhancing).all()
        for point, region, inside in said:
            assert view.for_region(region).prediction[point] == inside


def test_a_click_spares_paint_unless_it_lies_on_it(result):
    painted = result.prediction
    painted[15, 18:23, 48:53] = False
    painted[ball((15, 8, 66), 4)] = True
    result = result.corrected(painted)
    assert not refine(result, inside=[(15, 20, 58)]).prediction[15, 18:23, 48:53].any()
    assert refine(result, outside=[(15, 8, 66)]).prediction[ball((15, 8, 66), 4)].mean() < 0.5


def test_a_scribble_and_its_neighbour_both_obey(result):
    line = [(15, row, 84) for row in range(14, 27)]
    after = refine(result, inside=line, outside=[(15, 20, 85)])
    assert after.prediction[15, 14:27, 84].all()
    assert not after.prediction[15, 20, 85]


def test_clicks_survive_saving_and_need_no_images(result, tmp_path):
    clicked = refine(result, outside=[(15, 20, 86)], inside=[MISSED])
    write_state(clicked, tmp_path / STATE_FILE)
    opened = read_state(tmp_path)
    assert not opened.case.has_images
    np.testing.assert_array_equal(opened.uncertainty, clicked.uncertainty)
    after = refine(opened, inside=[(15, 20, 87)], outside=[FALSE]).prediction
    assert (after[15, 20, 87], after[15, 20, 86], after[FALSE]) == (True, False, False)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"inside": [(15, 20, 100)]}, r"\(15, 20, 100\) of `inside` is outside the working grid"),
        ({"outside": [(-1, 0, 0)]}, "outside the working grid"),
        ({"inside": [(np.nan, 0, 0)]}, "outside the working grid"),
        ({"inside": [(1, 2)]}, "list of points"),
        ({"inside": "here"}, "list of points"),
        ({"inside": [FOUND], "outside": [FOUND]}, "both inside and outside"),
        ({"inside": [FOUND], "region": "oedema"}, "no region 'oedema'"),
    ],
)
def test_bad_points_are_refused(result, given, cause):
    with pytest.raises(PbnnError, match=cause):
        refine(result, **given)


def test_an_unfinished_run_is_refused(result):
    with pytest.raises(PbnnError, match="unfinished"):
        refine(replace(result, settings=replace(result.settings, samples=3)), inside=[MISSED])


def test_the_quick_distances_agree_with_scipy():
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(20, 25, 30)), 3) > -0.02
    exact = ndimage.distance_transform_edt(mask) ** 2
    np.testing.assert_array_equal(squared_depth(mask, 7), np.minimum(exact.round(), 49))
    steps = [np.full(mask.shape, cost, np.float32) for cost in (1, 2, 3)]
    away = np.abs(np.moveaxis(np.indices(mask.shape), 0, -1) - (4, 9, 20))
    np.testing.assert_array_equal(geodesic(steps, np.array([(4, 9, 20)])), away @ (1, 2, 3))
