import json
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from cohort_fixtures import made_result, slab
from scipy.spatial import distance

from napari_pbnn import PbnnError, open_result, predict
from napari_pbnn.runs import folder as folder_module
from napari_pbnn.runs import saving
from napari_pbnn.runs.saving import ResultExists
from napari_pbnn.uncertainty.calibration import Calibration, case_key


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_files_agree_with_each_other_and_with_the_summary(small_result, tmp_path):
    folder = small_result.at(0.3).save(tmp_path / "case")
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    maps = {f.name.split(".")[0]: np.asarray(nib.load(f).dataobj) for f in folder.glob("*.nii.gz")}
    truth = small_result.case.geometry.to_stored(small_result.case.truth)
    assert maps["prediction"].dtype == np.uint8
    np.testing.assert_array_equal(maps["prediction"], maps["probability"] > 0.3)
    np.testing.assert_array_equal(maps["discrepancy"], truth.astype(int) - maps["prediction"])
    assert summary["volume_ml"] == maps["prediction"].sum() / 1000 > 0
    assert (
        summary["undecided_ml"]
        == np.sum(maps["uncertainty"] > summary["uncertainty_threshold"]) / 1000
    )
    assert summary["metrics"] == pytest.approx(
        {
            "dice": 1 - distance.dice(maps["prediction"].ravel() > 0, truth.ravel()),
            "truth_ml": truth.sum() / 1000,
            "missed_ml": np.sum(maps["discrepancy"] == 1) / 1000,
            "overcalled_ml": np.sum(maps["discrepancy"] == -1) / 1000,
        },
        abs=1e-6,
    )
    assert (summary["samples"], summary["seed"], summary["threshold"]) == (12, 0, 0.3)
    assert summary["model"] == "default"
    assert "not for diagnosis" in summary["notice"]
    assert summary["files"] == sorted(contents(folder))


def test_a_result_reopens_whole_and_takes_more_samples(small_result, default_model, tmp_path):
    again = open_result(small_result.at(0.4, 0.2).save(tmp_path / "case") / "summary.json")
    assert again.summary() == small_result.at(0.4, 0.2).summary()
    more, direct = (
        predict(result.case, default_model, samples=16, device="cpu", earlier=earlier)
        for result, earlier in ((again, again), (small_result, None))
    )
    np.testing.assert_allclose(more.uncertainty, direct.uncertainty, atol=1e-4)
    assert more.push_forward.agreement() == direct.push_forward.agreement()


def test_nothing_is_replaced_unasked_and_a_users_files_never(small_result, tmp_path):
    folder = small_result.save(tmp_path / "case")
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    unlabelled = replace(
        small_result, case=replace(small_result.case, truth=None, truth_labels=None)
    )
    with pytest.raises(ResultExists, match="--overwrite"):
        unlabelled.save(folder)
    assert contents(folder) == before
    unlabelled.save(folder, overwrite=True)
    assert set(before) - set(contents(folder)) == {"discrepancy.nii.gz"}
    with pytest.raises(PbnnError, match="is not a saved result"):
        small_result.save(tmp_path, overwrite=True)
    assert [entry.name for entry in tmp_path.iterdir()] == ["case"]


def test_a_full_disk_leaves_the_earlier_result_as_it_was(small_result, tmp_path, monkeypatch):
    folder = small_result.save(tmp_path / "case")
    before = contents(folder)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(saving, "write_state", full)
    with pytest.raises(PbnnError, match="No space left"):
        small_result.at(0.9).save(folder, overwrite=True)
    assert contents(folder) == before
    assert list(tmp_path.iterdir()) == [folder]


def test_an_unfinished_run_is_not_saved(small_result, tmp_path):
    unfinished = replace(small_result, settings=replace(small_result.settings, samples=50))
    assert "Unfinished" in unfinished.convergence().approximation
    with pytest.raises(PbnnError, match="unfinished"):
        unfinished.save(tmp_path / "case")
    assert not list(tmp_path.iterdir())


def test_a_damaged_or_newer_result_names_the_cause(small_result, tmp_path, monkeypatch):
    state = small_result.save(tmp_path / "case") / "state.npz"
    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "FORMAT_VERSION", 0)
        with pytest.raises(PbnnError, match="Update napari-pbnn"):
            open_result(state)
    for length in (5000, 0):
        state.write_bytes(state.read_bytes()[:length])
        with pytest.raises(PbnnError, match="damaged or cut short"):
            open_result(state)
    with pytest.raises(PbnnError, match="not a saved result"):
        open_result(tmp_path)


def test_a_pseudonym_leaves_the_name_out_of_every_file(small_result, tmp_path):
    named = replace(small_result, case=replace(small_result.case, name="Jane Roe"))
    folder = named.save(tmp_path / "out", pseudonym=True)
    with np.load(folder / "state.npz") as state:
        assert b"Roe" not in state["fields"].tobytes() + (folder / "summary.json").read_bytes()


@pytest.mark.parametrize("seen", ["training", "calibration"])
def test_a_pseudonym_does_not_hide_that_the_model_has_seen_the_case(
    default_model, command, tmp_path, monkeypatch, seen
):
    monkeypatch.setattr("napari_pbnn.evaluation.outputs.render_page", lambda _: "")
    calibration = default_model.card.calibration | {"held_out": [case_key("held out")]}
    card = default_model.card.model_copy(update={"calibration": calibration})
    model = replace(default_model, card=card)
    case = slab(0).renamed(min(card.fitted_on) if seen == "training" else "held out")
    folder = predict(case, model, samples=2, device="cpu").save(tmp_path / "a", pseudonym=True)
    saved = open_result(folder)
    for result in (saved, predict(saved.case, model, samples=3, device="cpu", earlier=saved)):
        assert result.summary()["warning_codes"].count(f"{seen}-case") == 1
    assert command("evaluate", folder, "--out", tmp_path / "out").status == 0
    (entry,) = json.loads((tmp_path / "out" / "evaluation.json").read_bytes())["models"]
    assert entry["per_case"]["a"]["seen_in"] == seen


def test_one_sample_leaves_no_map_that_would_look_sure(tmp_path):
    folder = made_result(0, samples=2)[0].save(tmp_path / "case")
    assert "uncertainty.nii.gz" in contents(folder)
    made_result(0, samples=1)[0].save(folder, overwrite=True)
    assert "uncertainty.nii.gz" not in contents(folder)


def test_an_empty_result_says_that_it_excludes_nothing(small_result):
    empty = small_result.copy()
    empty.probability[...] = 0
    assert any("does not exclude tumour" in text for text in empty.summary()["warnings"])
    assert not any("does not exclude" in text for text in small_result.summary()["warnings"])


def test_the_advice_on_more_samples_follows_the_standard_error(small_result):
    steady, shaky = small_result.copy(), small_result.copy()
    steady.uncertainty[...] = 0
    shaky.probability[shaky.prediction] = 0.6
    shaky.uncertainty[shaky.prediction] = 0.3
    assert not steady.convergence().more_samples_would_help
    assert shaky.convergence().more_samples_would_help
    assert shaky.convergence().least_samples == 8


def test_an_earlier_result_of_other_scans_is_named_as_that(small_result, tmp_path):
    folder = small_result.save(tmp_path / "case")
    images = small_result.case.sequences
    other = replace(small_result.case, sequences={**images, "t1": 2 * images["t1"]})
    for case, differs in ((small_result.case, False), (other, True)):
        with pytest.raises(ResultExists) as refusal:
            replace(small_result, case=case).save(folder)
        assert refusal.value.other_scans == ("other scans" in str(refusal.value)) == differs


def test_a_result_of_format_1_still_opens_whole(tmp_path):
    """The file was made from a block of the small phantom, and is never made again."""
    stored = Path(__file__).parent / "stored" / "result-1"
    result, said = open_result(stored), json.loads((stored / "summary.json").read_bytes())
    assert (result.finished, result.settings.samples, result.threshold) == (True, 9, 0.4)
    case = result.case
    assert (case.synthetic, case.origins["t1ce"].label) == (True, "phantom_t1ce.nii.gz")
    assert case.geometry.nifti_fields["srow_x"] == [-1, 0, 0, 0]
    assert np.array_equal(case.truth_labels > 0, case.truth)
    assert result.push_forward.agreement() == pytest.approx(0.9657, abs=1e-4)
    assert Calibration.model_validate(result.model.calibration).margins.coverage == 0.9

    now = json.loads((result.save(tmp_path / "again") / "summary.json").read_bytes())
    in_words = {
        "format_version",
        "notice",
        "volume_of",
        "review_reasons",
        "withheld",
        "warnings",
        "sampling",
    }
    assert {name: now[name] for name in said.keys() - in_words}.items() <= said.items()
    assert said.keys() <= now.keys() and said["sampling"].keys() <= now["sampling"].keys()
    assert min(said["volume_ml"], said["undecided_ml"], said["metrics"]["dice"]) > 0


def test_each_region_has_its_files_and_its_thresholds_reopen(regions_result, tmp_path):
    result = regions_result.for_region("core").at(0.7)
    folder = result.save(tmp_path / "case")
    maps = {f.name.split(".")[0]: np.asarray(nib.load(f).dataobj) for f in folder.glob("*.nii.gz")}
    labels = maps["labels"]
    assert set(np.unique(labels)) == {0, 1, 2, 3}
    for ending, numbers in {"": (1, 2, 3), "_core": (1, 3), "_enhancing": (3,)}.items():
        view = result.for_region(ending[1:] or "whole")
        np.testing.assert_array_equal(maps[f"prediction{ending}"], np.isin(labels, numbers))
        for name in ("prediction", "probability", "uncertainty", "discrepancy"):
            np.testing.assert_array_equal(maps[name + ending].T, getattr(view, name))
    again = open_result(folder)
    assert (again.region, again.regions) == ("whole", ("whole", "core", "enhancing"))
    assert again.summary() == result.summary()
    assert again.summary()["regions"]["core"]["threshold"] == 0.7
