"""`layer-study` at toy size."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from model_fixtures import imported_model, write_case
from PIL import Image
from scipy import stats
from torch.distributions import Beta, kl_divergence

from napari_pbnn import bayes, load_model, phantom
from napari_pbnn.bayes.sensitivity import layer_weights
from napari_pbnn.cli.main import main
from napari_pbnn.io.discovery import find_cases
from napari_pbnn.models.card import Architecture, Card, Preprocessing
from napari_pbnn.models.case_names import hashed
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.models.provenance import Training
from napari_pbnn.progress import silent
from napari_pbnn.training.data import StoredCase, stored_cases
from napari_pbnn.training.layer_study.comparison import pareto_front
from napari_pbnn.training.layer_study.folder import PLOTS
from napari_pbnn.training.layer_study.moments import cut_slices

TOY = "--steps 2 --longer 1.5 --batch 2 --crop 16 --size 16 --slices 2 --samples 3 --device cpu"
TOY = TOY.split()


@pytest.fixture(scope="module")
def cases(small_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for name in ("case_0", "case_1"):
        shutil.copytree(small_cohort / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """An untrained U-Net, whose card says that case_1 was held out."""
    training = Training(
        cases=("case_0",),
        held_out=("case_1",),
        steps=0,
        batch=2,
        crop=16,
        learning_rate=0,
        drop_sequence=0,
        seed=0,
    )
    card = Card(architecture=Architecture(width=4, growth=1), training=training)
    file = tmp_path_factory.mktemp("parent") / "unet.safetensors"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        Model(card, (build_network(card),)).save(file)
    return file


@pytest.fixture(scope="module")
def finished(parent, cases, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    with pytest.raises(SystemExit, match="0"):
        main(["layer-study", str(parent), str(cases), *TOY, "--out", str(out)])
    return out


@pytest.fixture
def study(command, parent, cases, monkeypatch):
    """Run the command, without the plots that take most of its time."""
    monkeypatch.setattr("napari_pbnn.training.layer_study.study.write_plots", lambda *_: None)

    def run(out, *flags, model=parent, data=cases):
        return command("layer-study", model, data, *TOY, *flags, "--out", out)

    return run


def read(out):
    return json.loads((out / "study.json").read_bytes())


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_every_layer_gets_a_model_a_row_and_a_place_in_the_plots(finished):
    found = read(finished)
    with (finished / "layers.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["layer"] for row in rows] == [row["layer"] for row in found["layers"]]
    assert sorted(int(row["rank"]) for row in rows) == list(range(1, 20))
    size, sensitivity, kl, d_norm = (
        np.array([float(row[name]) for row in rows])
        for name in ("parameters", "sensitivity", "kl", "d_norm")
    )
    np.testing.assert_allclose(d_norm, kl * size / size.sum(), rtol=1e-6)
    columns = {"sensitivity": sensitivity, "size": size, "kl": kl, "d_norm": d_norm}
    for pair, estimate in found["spearman"].items():
        expected = stats.spearmanr(*map(columns.get, pair.split("_", 1))).statistic
        assert estimate["value"] == pytest.approx(expected)

    full = load_model(finished / "models" / "00-all.safetensors").card.posterior
    one = load_model(finished / "models" / "02-encoder_1b.safetensors").card.posterior
    assert (len(full.layers), full.steps, one.layers[0].name, one.steps) == (19, 3, "encoder_1b", 2)
    assert (one.prior, one.prior_sigma, one.tempered) == ("normal", 10, False)
    assert (one.cases, found["settings"]["compared_on"]) == ((hashed("case_0"),), ["case_1"])
    for plot in PLOTS:
        with Image.open(finished / f"{plot}.png") as picture:
            assert (np.asarray(picture.convert("RGB")) == (0xD5, 0x5E, 0)).all(axis=2).any(), plot


def test_the_figures_are_those_of_the_saved_models_own_draws(finished, parent, cases):
    with stored_cases(find_cases(cases / "case_1"), silent) as stored:
        slices = cut_slices(load_model(parent).card, stored, 2, 16, 0)

    def betas(name, first):
        network = load_model(finished / "models" / f"{name}.safetensors").network
        logits = bayes.sample(network, torch.from_numpy(slices.inputs), first + 3)[first:, :, 0]
        p = logits[:, torch.from_numpy(slices.brain)].double().sigmoid()
        mean, variance = p.mean(0).clamp(1e-3, 1 - 1e-3), p.var(0, correction=0).clamp(min=1e-6)
        total = mean * (1 - mean) / variance - 1
        return Beta(mean * total, (1 - mean) * total)

    found, full = read(finished), betas("00-all", 3)
    for row, own in ((found["layers"][0], ("01-encoder_1a", 0)), (found["full"], ("00-all", 6))):
        assert row["kl"] == pytest.approx(float(kl_divergence(betas(*own), full).sum()) / 2, 1e-3)
    assert found["deterministic"]["floored"] == 1


def test_a_kill_at_any_write_changes_nothing(study, finished, tmp_path, monkeypatch):
    out, killed, replace = tmp_path / "whole", [], Path.replace

    def copy_as_a_kill_would_leave_it(partial, target):
        killed.append(shutil.copytree(out, tmp_path / f"killed-{len(killed)}"))
        return replace(partial, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_as_a_kill_would_leave_it)
        patch.setattr("napari_pbnn.training.layer_study.moments._SAVE_EVERY_S", -1)
        patch.setattr("napari_pbnn.bayes.loop._CHECKPOINT_EVERY_S", -1)
        patch.setattr("napari_pbnn.bayes.loop._REMEMBER_EVERY_S", -1)
        assert study(out, "--layer", "encoder_1a").status == 0
    assert read(out)["layers"][0]["kl"] == read(finished)["layers"][0]["kl"]
    assert len(killed) > 20
    # The first writes, within and after a fit, amid the draws, and at the report.
    for folder in (killed[n] for n in (0, 4, 7, 9, -4, -1)):
        assert study(folder, "--layer", "encoder_1a").status == 0
        assert read(folder) == read(out)
        assert not [*folder.rglob(".partial-*"), *folder.rglob("*.checkpoint")]


def test_another_floor_costs_no_fit_and_no_draw(study, finished, tmp_path, monkeypatch):
    out = shutil.copytree(finished, tmp_path / "study")
    monkeypatch.delattr("napari_pbnn.training.layer_study.study.fit_posterior")
    monkeypatch.delattr("napari_pbnn.training.layer_study.moments.DrawnNetwork")
    assert study(out, "--floor", "1e-4", "--layer", "output_layer").status == 0
    before, (after,) = read(finished)["layers"][-1], read(out)["layers"]
    assert after["kl"] == before["kl_by_floor"][-1] != before["kl"]
    assert after["rank"] == before["rank"]


def test_studies_are_never_mixed(study, finished, cases, tmp_path):
    out = shutil.copytree(finished, tmp_path / "study")
    (out / "models" / "mine.safetensors").write_text("kept")
    before = contents(out)
    changed = shutil.copytree(cases, tmp_path / "changed", ignore=lambda *_: ["case_1"])
    write_case(phantom(7, small=True), changed / "case_1")
    assert "other scans or another truth for case_1" in study(out, data=changed).err
    shutil.copytree(cases / "case_0", changed / "more" / "case_2")
    assert "other cases" in study(out, data=changed).err
    assert "steps = 2, not 3" in study(out, "--steps", 3).err
    assert "size = 16, not 32" in study(out, "--size", 32).err
    imported_model(dims=2).save(tmp_path / "other.safetensors")
    assert "another model" in study(out, model=tmp_path / "other.safetensors").err
    assert contents(out) == before

    assert study(out, "--steps", 0, "--layer", "encoder_2a", "--overwrite").status == 0
    left = {file.stem for file in (out / "models").iterdir()}
    assert (left, read(out)["settings"]["steps"]) == ({"00-all", "03-encoder_2a", "mine"}, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--samples 1", "2 --samples or more"),
        ("--floor 0", "--floor must be from 1e-12"),
        ("--longer nan", "--longer must be"),
        ("--size 40", "multiple of 16"),
        ("--layer nowhere", "no layer 'nowhere'"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(study, tmp_path, flags, message):
    ran = study(tmp_path / "study", *flags.split())
    assert (ran.status, message in ran.err, list(tmp_path.iterdir())) == (2, True, [])


def test_others_files_and_a_single_case_are_refused(study, cases, tmp_path):
    assert "two cases or more" in study(tmp_path, data=cases / "case_0").err
    (tmp_path / "layers.csv").write_text("mine")
    assert "not from a layer study" in study(tmp_path, "--overwrite").err
    assert contents(tmp_path) == {tmp_path / "layers.csv": b"mine"}


def test_an_imported_3d_network_is_studied_on_cases_that_no_fit_sees(study, imported_3d, tmp_path):
    imported_3d.save(file := tmp_path / "imported.safetensors")
    layer = next(iter(layer_weights(imported_3d.network)))
    assert study(tmp_path / "study", "--layer", layer, model=file).status == 0
    found = read(tmp_path / "study")
    (row,), settings = found["layers"], found["settings"]
    assert (row["layer"], row["kl"] > 0, row["spread"] > 0) == (layer, True, True)
    assert sorted(settings["fitted_on"] + settings["compared_on"]) == ["case_0", "case_1"]


@pytest.mark.parametrize("kind", ["neighbours", "3-D"])
def test_a_slices_labels_lie_on_its_image(kind, tmp_path):
    planes = np.zeros((6, 20, 40, 50), np.float32)
    planes[-1] = 1
    planes[-2] = planes[3] = np.random.default_rng(0).random(planes.shape[1:]) > 0.5
    np.save(tmp_path / "case.npy", planes)
    case = StoredCase("case", tmp_path / "case.npy", None, None, planes[0].size)
    ours = Card(preprocessing=Preprocessing(slice_offsets=(-2, 0, 2)))
    slices = cut_slices(imported_model().card if kind == "3-D" else ours, [case] * 2, 5, 32, 0)
    flair = slices.inputs[:, 3, 8] if kind == "3-D" else slices.inputs[:, 3 * 3 + 1]
    assert slices.brain.shape == (5, 32, 32) and slices.brain.all()
    np.testing.assert_array_equal(flair, slices.truth)


def test_the_pareto_front_keeps_ties_and_drops_what_is_beaten():
    sizes, kl = np.array([[1, 9], [2, 9], [2, 5], [2, 5], [3, 6], [8, 1]]).T
    assert pareto_front(sizes, kl).tolist() == [True, False, True, True, False, True]
