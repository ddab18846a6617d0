import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from model_fixtures import with_bayesian_input

from napari_pbnn import Model, PbnnError, load_model
from napari_pbnn.models.card import METADATA_KEY, Architecture, Card, read_card
from napari_pbnn.models.model import build_network, ensemble_of
from napari_pbnn.models.model_file import file_fingerprint, shipped_models
from napari_pbnn.uncertainty.calibration import case_key


def untrained(seed, width=2):
    torch.manual_seed(seed)
    card = Card(architecture=Architecture(width=width))
    return Model(card, (build_network(card),))


def test_a_saved_model_is_the_same_model(default_model, tmp_path):
    default_model.save(tmp_path / "Zoë's model.safetensors")
    again = load_model(tmp_path / "Zoë's model.safetensors")
    assert again.fingerprint == default_model.fingerprint
    # The stored card has its cases' names, and a saved one their hashes.
    assert again.card.model_dump_json() == default_model.card.model_dump_json()
    assert again.card.fitted_on == default_model.card.fitted_on
    torch.testing.assert_close(again.network.state_dict(), default_model.network.state_dict())
    assert again.network.encoder_1a.prior_weight_mu.abs().sum() > 0


def test_an_ensemble_keeps_each_member(tmp_path):
    models = [untrained(0), untrained(1)]
    ensemble_of(models).save(tmp_path / "both")
    loaded = load_model(tmp_path / "both")
    assert loaded.card.methods == ("ensemble", "deterministic", "dropout", "ensemble-dropout")
    for member, model in zip(loaded.members, models, strict=True):
        torch.testing.assert_close(
            member.state_dict(), model.network.state_dict(), atol=1e-3, rtol=0
        )


def test_models_that_make_no_ensemble_are_refused():
    for models, cause in (
        ([untrained(0), untrained(0)], "different models"),
        ([untrained(0), untrained(1, width=3)], "architecture"),
        ([with_bayesian_input(untrained(1)), untrained(0)], "Bayesian layers"),
    ):
        with pytest.raises(PbnnError, match=cause):
            ensemble_of(models)


def rewritten(file, **fields):
    card = json.dumps(read_card(file).model_dump() | fields)
    file.write_bytes(
        safetensors.torch.save(safetensors.torch.load(file.read_bytes()), {METADATA_KEY: card})
    )


def with_nan(file):
    model = untrained(0)
    torch.nn.init.constant_(model.network.output_layer.bias, float("nan"))
    model.save(file)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "no model file"),
        (lambda file: file.write_bytes(b""), "not a napari-pbnn model"),
        (lambda file: file.write_bytes(file.read_bytes()[:-99]), "cut short"),
        (lambda file: torch.save({"a": torch.ones(1)}, file), "not a napari-pbnn model"),
        (lambda file: safetensors.torch.save_file({"a": torch.ones(1)}, file), "not a napari-pbnn"),
        (lambda file: rewritten(file, format_version=3), "Update napari-pbnn"),
        (lambda file: rewritten(file, architecture={"kind": "unet", "width": 3}), "do not fit"),
        (lambda file: rewritten(file, architecture={"kind": "unet", "width": 10**9}), "width"),
        (lambda file: rewritten(file, preprocessing={"sequences": ["t1"]}), "sequences"),
        (with_nan, "not finite"),
    ],
)
def test_a_wrong_model_file_is_refused_with_the_cause(tmp_path, spoil, cause):
    file = tmp_path / "model.bin"
    untrained(0).save(file)
    spoil(file)
    with pytest.raises(PbnnError, match=cause):
        load_model(file)


def test_cards_and_results_need_no_torch():
    code = (
        "import sys, napari_pbnn.cli.main, napari_pbnn.models.card\n"
        "from napari_pbnn import open_result, read_case\n"
        "assert not {'torch', 'monai', 'napari'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "layers"), [("default", {"encoder_1b", "input_layer"}), ("paper", {"encoder_1a"})]
)
def test_a_shipped_model_is_a_calibrated_pbnn_that_credits_its_data(name, layers, shipped):
    model = load_model(name)
    card = model.card
    assert card.posterior.fitted
    assert {layer.name for layer in card.posterior.layers} == layers
    assert card.calibration["scope"]["model_fingerprint"] == model.fingerprint
    assert file_fingerprint(shipped_models()[name]) == model.fingerprint
    assert "BraTS" in card.terms


def test_the_shipped_weights_stay_under_40_mb(shipped):
    assert sum(file.stat().st_size for file in shipped_models().values()) < 40e6


def test_paper_has_seen_only_the_cases_meant_for_it(real_data, shipped):
    card = read_card(shipped_models()["paper"])
    train, calibration = (
        {case_key(f.name) for f in (real_data / part).iterdir()}
        for part in ("train", "calibration")
    )
    assert {*map(case_key, card.fitted_on), *card.calibration["held_out"]} <= train
    assert set(card.calibration["margins"]["cases"]) <= calibration


def test_each_member_of_default_lacks_its_fold_and_none_has_seen_a_test_case(real_data, shipped):
    card = read_card(shipped_models()["default"])
    with (Path(__file__).parents[2] / "scripts" / "folds.csv").open() as file:
        folds = {row["case"]: int(row["fold"]) for row in csv.DictReader(file)}
    for member, names in enumerate(card.unseen_by):
        assert set(names) == {name for name in folds if folds[name] == member % 4 + 1}
    assert card.members == len(card.unseen_by) == 8
    tests = {case.name for case in real_data.glob("**/test/*")}
    assert len(tests) == 14
    assert not tests & card.fitted_on
    assert not set(map(case_key, tests)) & set(card.calibration["margins"]["cases"])


def test_a_folder_of_ones_own_models_adds_names_and_replaces_ours(monkeypatch, tmp_path):
    paper = shipped_models()["paper"]
    for name in ("default", "ward"):
        (tmp_path / f"{name}.safetensors").touch()
    monkeypatch.setenv("NAPARI_PBNN_MODELS", str(tmp_path))
    own = {file.stem: file for file in tmp_path.iterdir()}
    assert shipped_models() == {"paper": paper, **own}
    monkeypatch.setenv("NAPARI_PBNN_MODELS", str(tmp_path / "mistyped"))
    with pytest.raises(PbnnError, match="mistyped, which is no folder"):
        load_model()
