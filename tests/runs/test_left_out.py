"""The rule on a card that leaves probably false fragments out of the mask."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from napari_pbnn.cli.printing import summary_lines
from napari_pbnn.data.case import Case, CaseWarning
from napari_pbnn.data.corrections import INCLUDED, Corrections
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.errors import PbnnError
from napari_pbnn.review.opened import Opened
from napari_pbnn.runs import curves, notices
from napari_pbnn.runs.folder import open_result
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.mask_rule import DEFAULT_RULE
from napari_pbnn.uncertainty.push_forward import PushForward

SHAPE = (20, 48, 48)
RULE = DEFAULT_RULE.model_copy(
    update={"piece_ml": 0.5, "piece_probability": 0.8, "main_ml": 3, "enhancing_ml": 0.1}
)
MAIN, SECOND = np.s_[2:18, 2:18, 2:18], np.s_[2:12, 30:40, 2:12]  # 4.096 and 1 mL
FAINT, SPECK = np.s_[2:14, 30:40, 30:40], np.s_[4:7, 4:7, 40:43]  # 1.2 and 0.027 mL
CORE = np.s_[6:14, 6:14, 6:14]
USUAL = ((MAIN, 0.95), (SECOND, 0.9), (FAINT, 0.6), (SPECK, 0.99))


def painted(*parts):
    values = np.zeros(SHAPE, np.float32)
    for where, value in parts:
        values[where] = value
    return values


def mask_of(*boxes):
    return painted(*((box, 1) for box in boxes)) > 0


def made(whole=USUAL, enhancing=((CORE, 0.9),), *, rule=RULE, without="", thickness=1):
    """A result of boxes with the given probabilities. The truth is `MAIN` and `FAINT`."""
    stored = Grid((48, 48, 20 // thickness), np.diag([-1.0, -1.0, thickness, 1.0]))
    images = {name: np.ones(SHAPE) for name in ("t1", "t1ce", "t2", "flair") if name != without}
    case = Case("boxes", images, Geometry(stored), mask_of(MAIN, FAINT))
    maps = painted(*whole), painted((CORE, 0.9), *enhancing), painted(*enhancing)
    statistics = {
        region: PushForward.of_samples(case.brain, np.stack([each, each]))
        for region, each in zip(REGIONS, maps, strict=True)
    }
    model = ModelRecord("made", "0" * 64, mask_rule=rule and rule.model_dump())
    return Result(case, statistics, model, Settings(samples=2, method="posterior"), "cpu")


def codes(result):
    return {warning.code for warning in result.warnings}


def test_small_and_faint_pieces_are_left_out_of_every_mask_and_figure():
    result = made(enhancing=((CORE, 0.9), (SPECK, 0.9)))
    assert np.array_equal(result.prediction, mask_of(MAIN, SECOND))
    assert np.array_equal(result.left_out, mask_of(FAINT, SPECK))
    assert np.array_equal(result.labels > 0, mask_of(MAIN, SECOND))
    assert np.array_equal(result.for_region("enhancing").prediction, mask_of(CORE))
    assert np.array_equal(result.prediction_in(5), mask_of(MAIN, SECOND)[5])
    assert np.array_equal(result.discrepancy > 0, mask_of(FAINT))
    summary = result.summary()
    assert (summary["volume_ml"], summary["left_out_ml"]) == (5.096, 1.227)
    assert summary["regions"]["enhancing"]["left_out_ml"] == 0.027
    assert "left-out" in summary["warning_codes"]
    assert "Left out as probably false: 1.23 mL" in "\n".join(summary_lines(summary))


def test_a_model_without_a_rule_keeps_all_that_is_over_the_threshold():
    result = made(rule=None, without="t1ce")
    assert np.array_equal(result.prediction, mask_of(MAIN, SECOND, FAINT, SPECK))
    assert (result.left_out_ml, result.regions) == (0, REGIONS)


def test_by_default_a_faint_piece_is_kept_beside_a_tumour_but_not_alone():
    assert np.array_equal(made(rule=DEFAULT_RULE).prediction, mask_of(MAIN, SECOND, FAINT))
    assert not made(((FAINT, 0.6),), rule=DEFAULT_RULE).prediction.any()
    assert np.array_equal(made(((FAINT, 0.9),), rule=DEFAULT_RULE).prediction, mask_of(FAINT))


def test_a_tumour_that_is_faint_all_over_is_kept_and_the_slider_finds_a_fainter_one():
    assert np.array_equal(made(((MAIN, 0.55), (FAINT, 0.6))).prediction, mask_of(MAIN))
    fainter = made(((MAIN, 0.4), (FAINT, 0.4)))
    assert not fainter.prediction.any()
    assert np.array_equal(fainter.at(0.3).prediction, mask_of(MAIN))


def test_the_slider_neither_loses_a_lesion_going_down_nor_brings_a_fragment_back_going_up():
    halo, peak = np.s_[1:16, 25:45, 1:18], np.s_[3:13, 31:39, 31:39]
    result = made(((halo, 0.2), *USUAL, (peak, 0.9), (np.s_[9, 9, 9], 0.99)))
    assert np.array_equal(result.at(0.1).prediction, mask_of(MAIN, halo))
    assert np.array_equal(result.at(0.8).prediction, mask_of(MAIN, SECOND))
    assert np.argwhere(result.at(0.97).prediction).tolist() == [[9, 9, 9]]
    assert np.array_equal(result.prediction, mask_of(MAIN, SECOND))


@pytest.mark.parametrize("region", ["whole", "enhancing"])
def test_the_sweep_is_that_of_the_masks(region):
    result = made(enhancing=((CORE, 0.7), (np.s_[8:10, 8:10, 8:10], 0.9))).for_region(region)
    found, views = curves.sweep(result), [result.at(each) for each in curves.THRESHOLDS]
    assert found.volume_ml == pytest.approx([view.volume_ml for view in views])
    if region == "whole":
        assert found.dice == pytest.approx([view.metrics.dice for view in views])


def test_the_findings_hold_all_that_is_left_out_and_the_reader_can_put_it_back():
    specks = [np.s_[16, 24 + 3 * n, 24] for n in range(8)]
    opened = Opened.of(made((*USUAL, *((speck, 0.6) for speck in specks))))
    offered = {each.kind: each for each in opened.findings if each.kind.startswith("left-out")}
    assert np.array_equal(offered["left-out"].mask(SHAPE), mask_of(FAINT))
    assert np.array_equal(offered["left-out-specks"].mask(SHAPE), mask_of(SPECK, *specks))
    assert sum(each.mask(SHAPE).astype(int) for each in opened.findings).max() == 1
    corrections = Corrections().marked(offered["left-out"].voxels, INCLUDED, "whole")
    measures = opened.snapshot.corrected(corrections).whole
    assert (measures.left_out_ml, measures.added_ml, measures.missed_ml) == (1.235, 1.2, 0)


def test_stray_enhancing_voxels_become_core_and_are_offered_as_a_finding():
    stray = np.s_[8:11, 8:11, 8:11]
    result = made(enhancing=((stray, 0.9),))
    assert np.array_equal(result.labels == 1, mask_of(CORE)) and not (result.labels == 3).any()
    (finding,) = Opened.of(result.for_region("enhancing")).findings
    assert np.array_equal(finding.mask(SHAPE), mask_of(stray))
    assert "enhancing-left-out" not in codes(result)
    assert "enhancing-left-out" in codes(made(enhancing=((np.s_[8:12, 8:12, 8:12], 0.9),)))


def test_a_brain_with_only_fragments_is_said_to_have_no_tumour_found():
    assert not made(((np.s_[2:10, 30:40, 2:12], 0.99),)).prediction.any()  # One of 0.8 mL.
    result = made(((FAINT, 0.6), (SPECK, 0.99)))
    summary = result.summary()
    assert (summary["tumour_found"], summary["volume_ml"]) == (False, 0)
    said = notices.EMPTY
    assert f"Warning: {said}" in summary_lines(summary)
    opened = Opened.of(result)
    assert opened.figures.warnings["empty"] == said
    assert sum(each.volume_ml for each in opened.findings) == pytest.approx(1.227)


@pytest.mark.parametrize("thickness", [1, 2])
def test_saved_files_leave_out_the_same_and_the_result_keeps_its_rule(tmp_path, thickness):
    folder = made(thickness=thickness).save(tmp_path / "result")

    def read(name):
        return np.asarray(nib.load(folder / f"{name}.nii.gz").dataobj).T

    kept = mask_of(MAIN, SECOND)[::thickness]
    assert np.array_equal(read("prediction"), kept) and np.array_equal(read("labels") > 0, kept)
    assert read("left_out")[2, 35, 35] and read("probability")[2, 35, 35] == pytest.approx(0.6)
    assert json.loads((folder / "summary.json").read_text())["left_out_ml"] == 1.227
    assert np.array_equal(open_result(folder).prediction, mask_of(MAIN, SECOND))


def test_without_t1ce_the_core_and_the_enhancing_tumour_are_not_given(tmp_path):
    result = made(without="t1ce")
    assert result.regions == ("whole",) and "regions-unknown" in codes(result)
    with pytest.raises(PbnnError, match="no region 'core' without T1ce"):
        result.for_region("core")
    folder = result.save(tmp_path / "result")
    assert not [*folder.glob("labels*"), *folder.glob("*_core*"), *folder.glob("*_enhancing*")]
    assert open_result(folder).regions == ("whole",)


def test_a_copy_in_the_place_of_t1ce_counts_as_none():
    def regions(message):
        result = made()
        case = replace(result.case, warnings=(CaseWarning("duplicate", message),))
        return replace(result, case=case).regions

    assert regions("T1 and T1ce are the same image.") == ("whole",)
    assert regions("T1 and T2 are the same image.") == REGIONS


def test_without_flair_the_result_says_that_it_cannot_be_relied_on():
    assert "outline-unreliable" in codes(made(without="flair"))
    assert not codes(made(without="t2")) & {"outline-unreliable", "regions-unknown"}


def test_the_rule_waits_for_the_run_to_finish():
    whole = painted(*USUAL)
    result = made()
    stats = PushForward(result.case.brain)
    result = replace(result, statistics={"whole": stats})
    for index in range(len(whole)):
        assert not result.left_out_ml
        stats.add_samples(index, np.stack([whole[index].ravel()] * 2))
    assert np.array_equal(result.prediction, mask_of(MAIN, SECOND))
