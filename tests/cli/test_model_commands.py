"""The paper's three steps and the calibration, at toy size."""

import json
import shutil
import signal
import tempfile

import nibabel as nib
import numpy as np
import pytest
from model_fixtures import imported_model, write_case

from napari_pbnn import load_model, open_result, phantom, predict
from napari_pbnn.bayes.loop import Loop, read_checkpoint
from napari_pbnn.cli.main import main
from napari_pbnn.runs import assessment
from napari_pbnn.sampling.sampler import Sampler
from napari_pbnn.training import risk_fitting
from napari_pbnn.uncertainty.calibration import case_key

TOY = "--width 6 --growth 1.3 --crop 32 --batch 6 --learning-rate 0.01 --hold-out 1 --device cpu"


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([word for a in arguments for word in (a.split() if isinstance(a, str) else [str(a)])])
    return ended.value.code


@pytest.fixture(scope="module")
def for_calibrating(small_cohort, tmp_path_factory):
    """The cohort with two cases that the parent never saw, and a folder of ten others."""
    folder = tmp_path_factory.mktemp("calibrating")
    data, more = shutil.copytree(small_cohort, folder / "data"), folder / "more"
    for seed in range(10, 22):
        write_case(phantom(seed, small=True), (data if seed < 12 else more) / f"c{seed}")
    return data, more


@pytest.fixture(scope="module")
def parent(small_cohort, tmp_path_factory):
    file = tmp_path_factory.mktemp("models") / "unet.safetensors"
    assert run("train", small_cohort, TOY, "--steps 60 --out", file) == 0
    return file


def test_training_learns_and_records_what_it_saw(parent):
    training = load_model(parent).card.training
    assert (len(training.cases), len(training.held_out), training.steps) == (3, 1, 60)
    assert predict(phantom(9, small=True), parent).metrics.dice > 0.6


def test_resuming_goes_on_and_nothing_is_replaced_unasked(parent, small_cohort, tmp_path, capsys):
    out = shutil.copytree(parent.parent, tmp_path / "copy") / parent.name
    assert run("train", small_cohort, TOY, "--out", out) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run("train", small_cohort, TOY, "--resume --seed 1 --out", out) == 2
    assert "seed = 0, not 1" in capsys.readouterr().err
    assert out.read_bytes() == parent.read_bytes()
    assert run("train", small_cohort, TOY, "--resume --steps 62 --out", out) == 0
    assert load_model(out).card.training.steps == 62


def test_starting_from_another_run_counts_what_that_run_saw(parent, small_cohort, tmp_path, capsys):
    renamed = shutil.copy(parent.with_name(parent.name + ".checkpoint"), tmp_path / "first.pt")
    start = ("--steps 0 --start-from", renamed, "--out")
    assert run("train", small_cohort, TOY, "--hold-out 2", *start, tmp_path / "leaky") == 2
    assert "cannot be held out" in capsys.readouterr().err
    assert run("train", small_cohort, TOY, "--hold-out 0", *start, tmp_path / "more") == 0
    model = load_model(tmp_path / "more")
    assert model.fingerprint == load_model(parent).fingerprint
    assert (len(model.card.fitted_on), model.card.training.earlier_steps) == (4, 60)


def test_sensitivity_ranks_every_layer_and_bayesianize_takes_the_first(
    parent, small_cohort, tmp_path, capsys
):
    data = tmp_path / "data"
    names = [each.name for each in small_cohort.iterdir()]
    assert not any(name.encode() in parent.read_bytes() for name in names)
    names = load_model(parent).card.fitted_on & names
    for name in names:
        shutil.copytree(small_cohort / name, data / name)
    assert run("sensitivity", parent, data, "--json --slices 6") == 0
    ranking = json.loads(capsys.readouterr().out)["layers"]
    assert [set(row) for row in ranking] == [{"layer", "parameters", "sensitivity"}] * 19
    assert ranking == sorted(ranking, key=lambda row: -row["sensitivity"])

    out = tmp_path / "pbnn.safetensors"
    assert (
        run("bayesianize", parent, small_cohort, "--slices 6 --steps 3 --kl-weight 1 --out", out)
        == 0
    )
    posterior = load_model(out).card.posterior
    assert [(layer.name, layer.rank) for layer in posterior.layers] == [(ranking[0]["layer"], 1)]
    assert posterior.layers[0].sensitivity == pytest.approx(ranking[0]["sensitivity"])
    assert not posterior.tempered
    assert posterior.cases == load_model(parent).card.training.cases
    voxels = sum(phantom(int(name[-1]), small=True).brain.sum() for name in names)
    assert posterior.data_count == voxels


def test_a_heavier_kl_holds_sigma_up_and_the_other_weights_move_too(parent, small_cohort, tmp_path):
    sigma = {}
    for weight in (1e-3, 1e3):
        out = tmp_path / str(weight)
        flags = f"--layer encoder_1a --delta 1 --slices 1 --steps 20 --kl-weight {weight} --out"
        assert run("bayesianize", parent, small_cohort, flags, out) == 0
        model = load_model(out)
        assert model.card.posterior.tempered
        (_, first), *_, (step, sigma[weight]) = model.card.posterior.sigma_course
    assert step == 20
    assert sigma[1e-3] < first < sigma[1e3]
    assert not model.network.decoder_1a.weight.equal(load_model(parent).network.decoder_1a.weight)


def test_every_layer_can_be_bayesian_under_the_papers_prior(
    parent, small_cohort, small_case, tmp_path
):
    flags = "--layer all --prior normal --slices 1 --steps 2 --out"
    assert run("bayesianize", parent, small_cohort, flags, tmp_path / "full") == 0
    model = load_model(tmp_path / "full")
    assert sorted(layer.rank for layer in model.card.posterior.layers) == list(range(1, 20))
    assert (model.network.decoder_2b.prior_weight_sigma == 10).all()
    assert predict(small_case, model, samples=10).uncertainty.max() > 0.01


def test_the_top_layers_under_ones_own_prior_with_the_rest_frozen(parent, small_cohort, tmp_path):
    flags = "--top 2 --norm l1 --prior normal --prior-mean 0.5 --prior-sigma 2 --frozen"
    out = tmp_path / "pbnn"
    assert run("bayesianize", parent, small_cohort, flags, "--slices 1 --steps 2 --out", out) == 0
    model, before = load_model(out), load_model(parent).network.state_dict()
    posterior = model.card.posterior
    assert [layer.rank for layer in posterior.layers] == [1, 2]
    assert (posterior.frozen, posterior.norm, posterior.prior_sigma) == (True, "l1", 2)
    after = model.network.state_dict()
    kept = before.keys() & after.keys()
    assert len(kept) == 2 * 17
    assert all(after[name].equal(before[name]) for name in kept)
    top = posterior.layers[0].name
    assert not after[f"{top}.mu_kernel"].equal(before[f"{top}.weight"])
    assert (after[f"{top}.prior_weight_mu"] == 0.5).all()
    assert (after[f"{top}.prior_bias_sigma"] == 2).all()


def test_mopeds_start_needs_no_truth_and_every_result_says_so(parent, small_case, tmp_path, capsys):
    data = write_case(small_case, tmp_path / "new")
    (data / "new_seg.nii.gz").unlink()
    out = tmp_path / "start"
    assert run("bayesianize", parent, data, "--slices 1 --steps 0 --delta 0.2 --out", out) == 0
    assert "not fitted" in capsys.readouterr().out
    model = load_model(out)
    assert "new" not in model.card.fitted_on
    name = model.card.posterior.layers[0].name
    weight, _ = getattr(model.network, name).gaussians()
    assert weight.sigma.allclose(0.2 * getattr(load_model(parent).network, name).weight.abs())
    predict(small_case, model, samples=2).save(tmp_path / "result")
    assert "unfitted-posterior" in open_result(tmp_path / "result").summary()["warning_codes"]


@pytest.mark.parametrize(("network", "dims"), [("DynUNet", 3), ("SegResNet", 2)])
def test_an_imported_network_becomes_a_pbnn_and_keeps_its_other_weights(
    small_cohort, small_case, tmp_path, network, dims
):
    source, out = imported_model(network, dims), tmp_path / "pbnn"
    source.save(tmp_path / "imported")
    flags = "--slices 2 --steps 2 --crop 32 --out"
    assert run("bayesianize", tmp_path / "imported", small_cohort, flags, out) == 0
    model, before = load_model(out), source.network.state_dict()
    after = model.network.state_dict()
    assert all(after[name].equal(before[name]) for name in before.keys() & after.keys())
    assert predict(small_case, model, samples=3).uncertainty.max() > 1e-3


def test_the_papers_recipe_runs_on_a_decathlon_folder(tmp_path):
    task, depths = tmp_path / "Task01_BrainTumour", 0
    for seed in range(2):
        case = phantom(seed, small=True)
        depths += case.brain.any(axis=(1, 2)).sum()
        stack = np.stack([case.sequences[s].T for s in ("flair", "t1", "t1ce", "t2")], axis=-1)
        for folder, image in (("imagesTr", stack), ("labelsTr", case.truth.T.astype("u1"))):
            (task / folder).mkdir(parents=True, exist_ok=True)
            nifti = nib.Nifti1Image(image, np.diag([-1.0, -1.0, 1.0, 1.0]))
            nib.save(nifti, task / folder / f"BRATS_00{seed}.nii.gz")
    # The Decathlon's test images have no labels.
    (task / "imagesTs").mkdir()
    shutil.copy(task / "imagesTr" / "BRATS_000.nii.gz", task / "imagesTs" / "BRATS_485.nii.gz")
    names = {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}
    (task / "dataset.json").write_text(json.dumps({"modality": names}))

    small = "--preset paper --epochs 1 --batch 16 --crop 32"
    assert run("train", task, small, "--width 2 --out", tmp_path / "unet") == 0
    assert (
        run("bayesianize", tmp_path / "unet", task, small, "--slices 2 --out", tmp_path / "p") == 0
    )
    card = load_model(tmp_path / "p").card
    assert card.training.steps == card.posterior.steps == -(-depths // 16)
    assert (card.posterior.prior_sigma, card.posterior.tempered) == (10, False)
    assert card.posterior.data_count == depths * 32 * 32
    for name, rate in (("unet", 1e-3), ("p", 1e-4)):
        groups = read_checkpoint(tmp_path / f"{name}.checkpoint")["optimiser"]["param_groups"]
        assert {(g["lr"], g["weight_decay"], "momentum_decay" in g) for g in groups} == {
            (rate, 0, name == "p")  # Only Nadam has a momentum decay.
        }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bayesianize PARENT DATA --layer encoder_9z", "no layer 'encoder_9z'"),
        ("bayesianize PARENT DATA --delta 0", "above 0"),
        ("bayesianize PARENT DATA --prior-sigma 0", "above 0"),
        ("bayesianize PARENT DATA --prior-mean 1", "needs --prior normal"),
        ("bayesianize PARENT DATA --top 20", "has 19 layers"),
        ("bayesianize PARENT DATA --top 2 --layer all", "not by both"),
        ("bayesianize PARENT DATA --steps 2 --epochs 1", "not by both"),
        ("bayesianize PARENT DATA --steps 0 --start random", "must be fitted"),
        ("bayesianize PARENT DATA --crop 50", "multiple of 16"),
        ("train DATA --preset paper --vary-lesion 0.2", "paper's augmentation alone"),
        ("bayesianize default DATA", "Bayesian already"),
        ("train DATA --hold-out 4", "none would be left"),
        ("train DATA --resume --width 2", "no checkpoint"),
        ("train DATA --crop 50", "multiple of 16"),
        ("train UNLABELLED --width 2", "no usable truth"),
        ("calibrate PARENT DATA DATA", "--hold-out"),
        ("calibrate default DATA DATA", "both the training and the calibration"),
        ("calibrate default DATA UNLABELLED", "at least 10"),
        ("calibrate default DATA DATA --stand-in PARENT", "cannot stand in"),
        ("train DATA --width 2 --start-from CHECKPOINT", "width = 6, not 2"),
        ("ensemble PARENT PARENT", "different models"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(
    parent, small_cohort, tmp_path, capsys, arguments, cause
):
    unlabelled = shutil.copytree(
        small_cohort / "case_0", tmp_path / "unlabelled", ignore=shutil.ignore_patterns("*seg*")
    )
    paths = {"PARENT": parent, "DATA": small_cohort, "UNLABELLED": unlabelled}
    paths["CHECKPOINT"] = parent.with_name(parent.name + ".checkpoint")
    assert (
        run(*(paths.get(word, word) for word in arguments.split()), "--out", tmp_path / "out") == 2
    )
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [unlabelled]


def test_calibrating_keeps_its_cases_apart_and_samples_each_once(
    parent, for_calibrating, tmp_path, monkeypatch
):
    monkeypatch.setattr(assessment, "TINY_ML", 0.05)  # The small phantoms' tumours are tiny.
    monkeypatch.setattr(risk_fitting, "_STEPS", 50)
    (data, more), out = for_calibrating, tmp_path / "calibrated"
    command = ("calibrate", parent, data, more, "--method dropout --samples 2 --out", out)
    assert run(*command) == 0
    model = load_model(out)
    calibration = model.card.calibration
    assert set(calibration["held_out"]) == set(
        map(case_key, (*model.card.held_out & [each.name for each in data.iterdir()], "c10", "c11"))
    )
    assert calibration["margins"]["cases"] == [case_key(f"c{seed}") for seed in range(12, 22)]
    result = predict(more / "c12", model, method="dropout", samples=2)
    assert "calibration-case" in result.summary()["warning_codes"]
    low, high = result.assessment().volume_interval_ml
    assert low - 0.001 <= result.metrics.truth_ml <= high + 0.001

    monkeypatch.setattr(Sampler, "run", lambda *_: pytest.fail("sampled again"))
    assert run(*command, "--overwrite") == 0
    assert load_model(out).card == model.card


def test_calibrating_stops_as_soon_as_too_few_held_out_cases_are_usable(
    parent, for_calibrating, tmp_path, capsys, samplers
):
    flags = "--method deterministic --spoiled 0 --out"
    assert run("calibrate", parent, *for_calibrating, flags, tmp_path / "out") == 2
    assert "Only 0 held-out results are usable" in capsys.readouterr().err  # All are under 5 mL.
    assert len(samplers) == 3


def test_a_terminated_fit_keeps_its_checkpoint_and_no_scans(small_cohort, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    step, before = Loop._step, signal.getsignal(signal.SIGTERM)

    def terminated_at_the_third(loop, *arguments):
        if len(loop.history) == 2:
            assert any(scratch.rglob("*.npy"))
            assert signal.getsignal(signal.SIGTERM) != before
            signal.raise_signal(signal.SIGTERM)
        step(loop, *arguments)

    command = ("train", small_cohort, TOY, "--steps 4 --out", tmp_path / "unet")
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_step", terminated_at_the_third)
        assert run(*command) == 143
    assert (list(scratch.rglob("*.npy")), signal.getsignal(signal.SIGTERM)) == ([], before)
    assert run(*command, "--resume") == 0
