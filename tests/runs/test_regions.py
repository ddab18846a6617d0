"""One run, seen region by region."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import distance

from napari_pbnn import PbnnError

REGIONS = ("whole", "core", "enhancing")


def test_each_view_has_its_own_maps_truth_and_figures(regions_result):
    assert (regions_result.regions, regions_result.region) == (REGIONS, "whole")
    labels = regions_result.case.truth_labels
    summary = json.loads(json.dumps(regions_result.for_region("core").summary()))
    for name, members in zip(REGIONS, ([1, 2, 3], [1, 3], [3]), strict=True):
        view, truth = regions_result.for_region(name), np.isin(labels, members)
        predicted = np.isin(regions_result.labels, members)
        np.testing.assert_array_equal(view.truth, truth)
        np.testing.assert_array_equal(view.prediction, predicted)
        np.testing.assert_array_equal(view.discrepancy, truth.astype(int) - predicted)
        figures = summary["regions"][name]
        assert figures["volume_ml"] == pytest.approx(predicted.sum() / 1000)
        dice = 1 - distance.dice(truth.ravel(), predicted.ravel())
        assert 0.2 < figures["metrics"]["dice"] == pytest.approx(dice, abs=1e-6)
    assert summary["regions"]["whole"].items() <= summary.items()


def test_a_threshold_belongs_to_one_region_and_nesting_survives_it(regions_result):
    moved = regions_result.for_region("core").at(0.0001, 0.3).for_region("whole").at(0.9)
    assert moved.thresholds == {
        "whole": (0.9, 0.15),
        "core": (0.0001, 0.3),
        "enhancing": (0.5, 0.15),
    }
    core = moved.for_region("core")
    assert (core.probability > core.threshold).sum() > moved.prediction.sum()
    assert not (core.prediction & ~moved.prediction).any()
    np.testing.assert_array_equal(moved.labels > 0, moved.probability > 0.9)
    again = regions_result.with_thresholds({**moved.thresholds, "absent": (0.2, 0.2)})
    assert (again.region, again.thresholds) == ("whole", moved.thresholds)


def test_a_plain_truth_scores_only_the_whole_tumour(regions_result):
    case = regions_result.case.with_truth({"whole": regions_result.truth})
    result = replace(regions_result, case=case)
    assert ["metrics" in each for each in result.summary()["regions"].values()] == [1, 0, 0]
    assert result.for_region("core").discrepancy is None


def test_an_unknown_region_is_refused_with_those_that_exist(regions_result):
    with pytest.raises(PbnnError, match="no region 'oedema', only whole, core, enhancing"):
        regions_result.for_region("oedema")
