"""The pBNN paper's test problem, at toy size."""

import json

import numpy as np
import pytest
import torch
from papers import regression, regression_report
from papers.flat_nadam import FlatNAdam
from papers.store import Store
from safetensors.torch import load_file

from napari_pbnn import bayes

TOY = ["--seeds", "1", "--epochs", "25", "--bayesian-epochs", "2", "--samples", "8"]


@pytest.fixture(scope="module", autouse=True)
def few_points():
    """An epoch keeps its four steps, and the sensitivity, taken point by point, costs a quarter."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regression, "POINTS", 64)
        patch.setattr(regression, "BATCH", 16)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    regression.main([str(folder), *TOY])
    return folder


@pytest.fixture(scope="module")
def figures(folder):
    return json.loads((folder / "figures.json").read_text("utf-8"))


def saved(folder, name):
    (file,) = (folder / "fits").glob(f"seed0-{name}-*")
    return load_file(file)


def test_the_layers_are_those_of_table_1(figures):
    sizes = [layer["parameters"] for layer in figures["runs"][0]["layers"]]
    assert sizes == [4, 12, 40, 144, 544, 2112, 8320, 2064, 136, 9]
    assert sum(sizes) == 13_385


def test_each_fit_is_bayesian_in_its_own_layers_under_the_papers_prior(folder):
    expected = {name: {name} for name in regression.LAYERS} | {"full": set(regression.LAYERS)}
    for name, layers in expected.items():
        priors = {k: v for k, v in saved(folder, name).items() if k.endswith("weight_sigma")}
        assert {key.split(".")[0] for key in priors} == layers
        assert all((sigma == 10).all() for sigma in priors.values())


def test_the_figures_are_those_of_the_fitted_network(folder, figures):
    (run,) = figures["runs"]
    network = regression.dense_network(1).requires_grad_(False)
    network.load_state_dict(saved(folder, "deterministic"), strict=False)
    x, y = regression.observations(0).tensors
    assert run["deterministic"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((network(x) - y).numpy() ** 2))
    )
    assert run["deterministic"]["rmse"] < 0.6 * y.std()
    # The last layer is linear, so its gradient is its input and a 1 for the bias.
    norms = (network[:-1](x).square().sum(1) + 1).sqrt()
    output = run["layers"][-1]
    assert output["sensitivity"] == pytest.approx(float(norms.mean()) / 9, rel=1e-4)
    assert output["d_norm"] == pytest.approx(output["kl"] * 9 / 13_385)
    assert {plot.stem for plot in folder.glob("*.png")} == {"figures-2-3", "figure-4", "losses"}


def test_a_second_run_fits_nothing_and_agrees(folder, figures, monkeypatch):
    monkeypatch.delattr(bayes, "fit")
    again = regression.run_seed(0, regression.Settings(**figures["settings"]), Store(folder))
    assert again["layers"] == figures["runs"][0]["layers"]


def test_a_killed_fit_with_the_flat_optimiser_ends_as_plain_nadam_does(tmp_path):
    data, store = regression.observations(0), Store(tmp_path)
    options = {"epochs": 2, "batch": 16, "learning_rate": 1e-3, "sigma_learning_rate": 0.02}
    plain, killed, resumed = (regression.dense_network(0) for _ in range(3))
    for network in (plain, killed, resumed):
        bayes.make_bayesian(network, ["dense_2"], prior=regression.PRIOR)
    bayes.fit(plain, data, regression.gaussian_nll, **options)
    calls = []

    def nll(output, target):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return regression.gaussian_nll(output, target)

    with pytest.raises(KeyboardInterrupt):
        store.fit("one", None, killed, data, nll, FlatNAdam, **options)
    assert [file.suffix for file in (tmp_path / "fits").iterdir()] == [".unfinished"]
    path, history = store.fit("one", None, resumed, data, nll, FlatNAdam, **options)
    assert len(history["loss"]) == 8
    assert list((tmp_path / "fits").iterdir()) == [path]
    torch.testing.assert_close(resumed.state_dict(), plain.state_dict())


def test_the_divergence_runs_from_the_partial_to_the_full_network():
    unit = torch.tensor([[-1.0], [0.0], [1.0]])
    assert regression.push_forward_kl(unit, 2 * unit + 1) == pytest.approx(np.log(2) + 2 / 8 - 0.5)


def test_size_alone_makes_sensitivity_and_d_norm_correlate():
    layers = [
        {"parameters": size, "sensitivity": 1 / size, "kl": kl, "d_norm": kl * size}
        for size, kl in [(1, 4.0), (10, 3.0), (100, 2.0), (1000, 1.0)]
    ]
    found = regression_report.correlations(layers)
    assert found["sensitivity with plain KL"] == pytest.approx(1)
    assert found["sensitivity with D_norm"] == pytest.approx(-1)
    assert found[regression_report.SHUFFLED] == pytest.approx(-1)


@pytest.mark.parametrize("flags", [["--seeds", "0"], ["--samples", "1"], ["--learning-rate=nan"]])
def test_a_useless_setting_is_refused_before_any_fit(tmp_path, capsys, flags):
    with pytest.raises(SystemExit):
        regression.main([str(tmp_path), *flags])
    assert "give a number above" in capsys.readouterr().err
