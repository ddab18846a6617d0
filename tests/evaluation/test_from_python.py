"""`evaluate` from Python."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from cohort_fixtures import made_result, slab
from sklearn.metrics import f1_score

from napari_pbnn import PbnnError, evaluate, predict, result_from_samples
from napari_pbnn.data.regions import REGIONS, to_labels
from napari_pbnn.evaluation.catalogue import METRICS, Metric


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("napari_pbnn.evaluation.outputs.render_page", lambda _: "")


def test_the_table_is_the_commands_and_a_new_threshold_or_metric_runs_no_network(
    command, slabs, default_model, samplers, tmp_path, monkeypatch
):
    quick, case = {"samples": 2, "device": "cpu"}, slabs / "case_0"
    table = evaluate(case, default_model, **quick)
    assert command("evaluate", case, "--out", tmp_path, "--samples", 2).status == 0
    written = pd.read_csv(tmp_path / "cases.csv")
    assert list(table) == list(written)
    pd.testing.assert_frame_equal(table[list(METRICS)], written[list(METRICS)].astype(float))

    monkeypatch.setitem(METRICS, "recall", Metric("Recall", lambda x: x.predicted[x.true].mean()))
    again = evaluate(case, threshold=0.2, out=tmp_path, **quick).set_index("threshold")
    result = predict(case, threshold=0.2, **quick)
    assert again.dice.to_dict() == {0.5: table.dice[0], 0.2: result.metrics.dice}
    assert again.recall[0.2] == pytest.approx(result.prediction[result.truth].mean())
    assert samplers == [("case_0", 0)]


def test_results_in_memory_are_paired_by_case_and_corrections_kept_apart(tmp_path):
    ours, draws, _ = made_result(0)
    theirs = result_from_samples(ours.case, draws**3, name="theirs")
    unlabelled = replace(ours, case=ours.case.without_truth().renamed("other"))
    with pytest.warns(UserWarning, match="other is left out. It has no true segmentation"):
        table = evaluate([ours, theirs, ours.corrected(ours.truth), unlabelled])
    assert set(table.case) == {"made_0"}
    assert dict(zip(table.label, table.dice, strict=True)) == {
        "made, posterior": ours.metrics.dice,
        "theirs, imported": theirs.metrics.dice,
        "made, posterior, corrected by a reader": 1,
    }
    half = ours.truth & (np.arange(44) < 12)
    for mask in (ours.truth, half):
        corrected = ours.corrected(mask)
        assert evaluate(corrected, out=tmp_path).dice.item() == corrected.metrics.dice
    for arguments, words in ((([],), "no cases"), ((ours, "default"), "scored as they are")):
        with pytest.raises(PbnnError, match=words):
            evaluate(*arguments)


def test_imported_labels_and_probabilities_are_scored_by_region(tmp_path):
    case = slab(0)
    case = case.with_truth({region: case.truth_of(region) for region in REGIONS}).renamed("p1")
    true = {region: case.truth_of(region) for region in REGIONS}
    moved = {region: np.roll(mask, 1, axis=1) for region, mask in true.items()}
    swapped = np.array([0, 2, 1, 3], np.uint8)[to_labels(true)]
    sigmoids = 0.9 * np.stack([moved["core"], moved["whole"], moved["enhancing"]]).astype("f4")
    for name, array in {"swapped": swapped, "sigmoids": sigmoids}.items():
        (tmp_path / name).mkdir()
        nib.save(nib.Nifti1Image(array.T, case.geometry.stored.affine), tmp_path / name / "p1.nii")
    table = evaluate(case, predictions=[tmp_path / "swapped", tmp_path / "sigmoids"])
    literal = true | {"core": np.isin(swapped, (1, 3))}
    for row, masks in zip(table.itertuples(), (literal, moved), strict=True):
        expected = [f1_score(true[r][case.brain], masks[r][case.brain]) for r in REGIONS]
        assert [row.dice, row.dice_core, row.dice_enhancing] == pytest.approx(expected)
    assert table.dice[0] == 1 > 0.7 > table.dice_core[0]
