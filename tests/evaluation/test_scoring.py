from dataclasses import replace

import numpy as np
import pytest
from cohort_fixtures import made_result
from scipy import stats
from sklearn.metrics import average_precision_score, brier_score_loss, f1_score, roc_auc_score

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.errors import PbnnError
from napari_pbnn.evaluation.catalogue import METRICS, Metric
from napari_pbnn.evaluation.scoring import completed, score_result
from napari_pbnn.metrics.surfaces import near_boundary
from napari_pbnn.runs.assessment import Assessment


def test_every_figure_is_given_and_read_off_the_right_map():
    result, draws, trust = made_result(0)
    values = score_result(result, trust).values
    assert list(values) == list(METRICS)
    assert [name for name, value in values.items() if value is None] == ["false_alarm"]

    brain, truth = result.case.brain, result.case.truth
    mean = draws.mean(axis=0)
    wrong = ((mean > 0.5) != truth)[brain]
    entropy = stats.entropy([mean, 1 - mean], base=2)
    maps = {
        "deviation": draws.std(axis=0, ddof=1),
        "entropy": entropy,
        "mutual_information": entropy - stats.entropy([draws, 1 - draws], base=2).mean(axis=0),
        "closeness": -abs(mean - 0.5),
        "error_risk": trust.error_risk,
    }
    for name, each in maps.items():
        expected = average_precision_score(wrong, each[brain])
        assert values[f"auprc_{name}"] == pytest.approx(expected, abs=1e-4)
    implied = np.where(mean > 0.5, 1 - trust.error_risk, trust.error_risk)
    for source, chance in (("probability", mean), ("risk", implied)):
        for region, where in (("brain", brain), ("boundary", brain & near_boundary(truth))):
            expected = brier_score_loss(truth[where], chance[where])
            assert values[f"brier_{source}_{region}"] == pytest.approx(expected, rel=1e-4)
    assert values["dice"] == pytest.approx(f1_score(truth.ravel(), mean.ravel() > 0.5))
    assert values["volume_error_ml"] == pytest.approx(((mean > 0.5).sum() - truth.sum()) / 1000)
    assert values["auc"] == pytest.approx(roc_auc_score(truth[brain], mean[brain]))
    assert values["paper_slice_accuracy"] == pytest.approx(((mean > 0.5) == truth).mean())
    assert values["inner_precision"] == pytest.approx(truth[trust.inner].mean())
    assert values["outer_recall"] == pytest.approx(trust.outer[truth].mean())


def test_intervals_are_scored_against_the_true_volume():
    result, draws, _ = made_result(0)
    true_ml = result.case.truth.sum() / 1000
    for low, held in ((true_ml, 1), (true_ml + 0.001, 0)):
        values = score_result(result, Assessment((), volume_interval_ml=(low, low + 1))).values
        assert values["interval_coverage"] == held
        assert values["interval_width"] == pytest.approx(1 / result.volume_ml)
    volumes = (draws >= 0.5)[:, result.case.brain].sum(axis=1) / 1000
    spread = volumes.std(ddof=1) * np.sqrt(1 + 1 / len(draws))
    expected = stats.t.interval(0.9, len(draws) - 1, volumes.mean(), spread)
    assert (values["raw_interval_low_ml"], values["raw_interval_high_ml"]) == pytest.approx(
        expected
    )


def test_regions_are_scored_where_truth_and_result_both_have_them(regions_result):
    result = regions_result.for_region("core").at(0.9)
    values = score_result(result).values
    for region, name in {
        "whole": "dice",
        "core": "dice_core",
        "enhancing": "dice_enhancing",
    }.items():
        masks = result.case.truth_of(region), result.for_region(region).prediction
        assert values[name] == pytest.approx(f1_score(*(mask[result.case.brain] for mask in masks)))
    assert len({values["dice"], values["dice_core"], values["dice_enhancing"]}) == 3
    plain = replace(result, case=result.case.with_truth({"whole": result.case.truth}))
    assert score_result(plain).values == {name: values[name] for name in METRICS}


def test_a_new_metric_needs_only_its_line_in_the_catalogue(monkeypatch):
    result = made_result(0)[0]
    before = score_result(result)
    monkeypatch.setitem(METRICS, "recall", Metric("Recall", lambda x: x.predicted[x.true].mean()))
    after = score_result(result)
    assert after.values["recall"] == pytest.approx(result.prediction[result.truth].mean())
    assert (before.complete, after.complete) == (False, True)
    monkeypatch.setitem(METRICS, "dice", Metric("Dice", lambda x: pytest.fail("scored again")))
    assert completed(before, result) == after


def test_what_one_uncalibrated_pass_lacks_is_left_empty():
    scores = score_result(made_result(0, samples=1)[0])
    assert "not calibrated" in scores.withheld
    assert scores.values["withheld"] == 1
    for name in ("auprc_deviation", "agreement", "raw_interval_coverage", "interval_coverage"):
        assert scores.values[name] is None
    assert set(scores.referral) == {"entropy", "random", "ideal"}


def test_tumour_outside_the_brain_mask_counts_as_missed():
    result = made_result(0)[0]
    case = replace(result.case, truth=result.case.truth | ~result.case.brain)
    scores = score_result(replace(result, case=case))
    assert scores.referral["entropy"]["dice"][-1] == pytest.approx(scores.values["dice"])


def test_empty_masks_are_scored_without_inventing_figures():
    result = made_result(0)[0]
    missed = score_result(result.at(0.9999999)).values
    assert (missed["dice"], missed["lesion_dice"], missed["raw_interval_width"]) == (0, 0, None)
    healthy = replace(result.case, truth=np.zeros_like(result.case.truth))
    values = score_result(replace(result, case=healthy)).values
    assert values["auc"] is values["relative_volume_error"] is None
    assert values["ece_probability_boundary"] is None
    nothing = score_result(replace(result, case=healthy).at(0.9999999)).values
    diagonal = np.linalg.norm(healthy.truth.shape)
    names = ("dice", "hd95_mm", "false_alarm", "hd95_directed_mm", "surface_dice")
    assert [[each[name] for name in names] for each in (missed, values, nothing)] == [
        [0, 373, None, diagonal, 0],
        [0, 373, 1, diagonal, 0],
        [None, None, 0, 0, 1],
    ]


def test_a_misplaced_truth_or_an_unfinished_run_is_never_scored():
    result = made_result(0)[0]
    conflict = (CaseWarning("truth-conflict", "The headers disagree."),)
    for change, words in (
        ({"case": replace(result.case, warnings=conflict)}, "headers disagree"),
        ({"case": replace(result.case, truth=None)}, "no true segmentation"),
        ({"settings": replace(result.settings, samples=50)}, "unfinished"),
    ):
        with pytest.raises(PbnnError, match=words):
            score_result(replace(result, **change))
