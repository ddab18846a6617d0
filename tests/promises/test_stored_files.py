"""The second promise: what a release has stored opens whole.

The files in `stored` were written from phantoms by the release of their format, and are never made
again. `folders-1.tar.xz` holds two cases with an evaluation, a layer study and a prepared case,
less their pictures. The stored results and reviews lie beside the tests of their packages.
"""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from safetensors import safe_open

from napari_pbnn import load_model, predict, read_case
from napari_pbnn.bayes.loop import FORMAT_VERSION as CHECKPOINT_VERSION
from napari_pbnn.cli.main import app
from napari_pbnn.evaluation.scoreboard import read_evaluation
from napari_pbnn.models.card import FORMAT_VERSION, METADATA_KEY
from napari_pbnn.runs.folder import open_result
from napari_pbnn.uncertainty.calibration import Calibration

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))
CASE = Path(__file__).parents[1] / "runs" / "stored" / "result-1"


def holds(now, stored):
    """Whether every stored value is still there; fields may have been added."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_opens_whole_and_predicts_as_it_did(name, tmp_path):
    model, expected = load_model(STORED / name), EXPECTED[name]
    with safe_open(STORED / name, "numpy") as file:
        card = json.loads(file.metadata()[METADATA_KEY])
    del card["format_version"]
    assert holds(json.loads(json.dumps(model.card.model_dump())), card)
    if card["calibration"]:
        Calibration.model_validate(model.card.calibration)
    assert model.fingerprint == expected["fingerprint"]
    result = predict(open_result(CASE).case, model, samples=4, exact=True, device="cpu")
    assert result.probability.sum() == pytest.approx(expected["probability"], rel=1e-3)
    assert result.uncertainty.sum() == pytest.approx(expected["uncertainty"], rel=1e-3)
    model.save(tmp_path / "again")
    again = load_model(tmp_path / "again")
    assert again.fingerprint == expected["fingerprint"]
    assert again.card.fitted_on == model.card.fitted_on  # It has saved the names as hashes.


def test_a_stored_checkpoint_resumes(small_cohort, tmp_path):
    out = tmp_path / "unet"
    out.with_suffix(".checkpoint").write_bytes((STORED / "checkpoint-1").read_bytes())
    flags = "--width 1 --growth 1 --crop 32 --batch 2 --steps 4 --resume --out"
    app(["train", str(small_cohort), *flags.split(), str(out)], standalone_mode=False)
    assert load_model(out).card.training.steps == 4


def test_the_present_formats_are_among_those_stored():
    assert {f"{kind}-{FORMAT_VERSION}.safetensors" for kind in ("own", "imported")} <= {*EXPECTED}
    assert (STORED / f"checkpoint-{CHECKPOINT_VERSION}").exists()


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Work in a folder that holds what the release wrote."""
    with tarfile.open(STORED / "folders-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari_pbnn.evaluation.outputs.render_page", lambda _: "")


def read_json(file):
    return json.loads(Path(file).read_bytes())


def rows(file):
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_a_stored_evaluation_opens_and_its_scores_still_count(released, command, samplers):
    before, table = read_json("evaluation/evaluation.json"), rows("evaluation/cases.csv")
    ours, theirs = read_evaluation(Path("evaluation"))
    assert (ours.label, theirs.label) == ("own, posterior", "theirs, imported")
    assert ours.found_in(Path("cases")).read("b").name == "b"

    assert "not the official ones" in ours.note

    ran = command("evaluate", "cases", "--out", "evaluation", "--predictions", "theirs")
    assert (ran.status, samplers) == (0, [])
    assert "'own, posterior' was scored by release 0.1 in 2" in ran.err
    after = read_json("evaluation/evaluation.json")
    assert before.keys() <= after.keys()
    for old, new in zip(before["models"], after["models"], strict=False):
        assert old.keys() <= new.keys()
        assert holds(new["per_case"], {case: renamed(x) for case, x in old["per_case"].items()})
        assert holds(new["metrics"], renamed(old["metrics"]))
    official = [each["metrics"]["hd95_mm"]["n"] for each in after["models"]]
    assert (official[0], official[-1]) == (0, 2)
    for row in table:
        del row["withheld_because"], row["format_version"]  # Sentences may be reworded.
    assert holds(rows("evaluation/cases.csv")[:2], list(map(renamed, table[:2])))

    model = shutil.copy(STORED / "own-1.safetensors", "own.safetensors")
    command("evaluate", "cases", "--out", "evaluation", "--model", model, "--samples", 4)
    (again, *_), old = read_json("evaluation/evaluation.json")["models"], before["models"][0]
    assert again["metrics"]["hd95_mm"]["n"] == 2
    assert not read_evaluation(Path("evaluation"))[0].note
    for name, estimate in renamed(old["metrics"]).items():
        assert again["metrics"][name]["value"] == pytest.approx(estimate["value"], abs=1e-3), name


def renamed(figures):
    """The release's figures, under the names that their definitions have now."""
    names = {"hd95_mm": "hd95_directed_mm", "lesion_dice": "lesion_dice_2023"}
    return {names.get(name, name): value for name, value in figures.items()}


def test_a_stored_evaluation_is_not_replaced_by_other_scans_of_the_same_names(released, command):
    for name in "ab":
        shutil.copy(f"cases/{name}/t1.nii", f"cases/{name}/t1ce.nii")
    ran = command("evaluate", "cases", "--out", "evaluation", "--predictions", "theirs")
    assert (ran.status, "another cohort" in ran.err) == (2, True)


def test_a_stored_layer_study_goes_on_without_fitting(released, command, monkeypatch):
    monkeypatch.setattr("napari_pbnn.training.layer_study.study.write_plots", lambda *_: None)
    monkeypatch.delattr("napari_pbnn.training.layer_study.study.fit_posterior")
    before = read_json("study/study.json")
    Path("study/study.json").unlink()
    flags = "--steps 1 --batch 2 --crop 16 --size 16 --slices 2 --samples 3 --device cpu"
    ran = command("layer-study", "parent.safetensors", "cases", "--out", "study", *flags.split())
    assert ran.status == 0, ran.err
    after = read_json("study/study.json")
    assert before.keys() <= after.keys()
    for old, new in zip(before["layers"], after["layers"], strict=True):
        for name, value in old.items():
            assert new[name] == pytest.approx(value), name
    assert load_model("study/models/00-all.safetensors").card.posterior.layers


def test_a_stored_prepared_case_still_leads_back_to_its_raw_scans(released):
    case = read_case("prepared")
    assert case.prepared
    assert "The raw slices were thick." in [warning.message for warning in case.warnings]
    result = predict(case, load_model(STORED / "own-1.safetensors"), samples=2, device="cpu")
    result.at(np.median(result.probability[case.brain])).save("out")
    on_flair, on_t1 = (nib.load(f"out/prediction_on_{n}.nii.gz").dataobj for n in ("flair", "t1"))
    assert np.any(on_flair)
    # The record has the raw T1 lying 3 mm to the right of the FLAIR.
    np.testing.assert_array_equal(on_t1[3:], on_flair[:-3])
