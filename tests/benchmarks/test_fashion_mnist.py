"""The MOPED paper's Fashion-MNIST row, at toy size."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from papers import fashion_mnist, scores
from safetensors.torch import load_file


def test_the_network_has_the_papers_count_with_a_sigma_for_each_kernel_weight():
    parameters = fashion_mnist.simple_cnn(0).parameters()
    assert sum(each.numel() * (2 if each.ndim > 1 else 1) for each in parameters) == 442_218


@pytest.mark.skipif(
    not Path(fashion_mnist.DEBIAN_FOLDER).is_dir(),
    reason="Debian's dataset-fashion-mnist is not installed",
)
def test_all_three_methods_learn_from_their_own_priors(tmp_path, monkeypatch):
    monkeypatch.setattr(scores, "GROUPS", 2)
    monkeypatch.setattr(fashion_mnist, "BATCH", 24)
    sizes = "--seeds 1 --epochs 2 --moped-epochs 1 --train-images 96 --test-images 200"
    fashion_mnist.main([str(tmp_path), *sizes.split(), "--samples=3", "--learning-rate=0.003"])

    methods = json.loads((tmp_path / "figures.json").read_text("utf-8"))["methods"]
    assert set(methods) == {"deterministic", "mean-field", "MOPED"}
    for figures in methods.values():
        assert figures["accuracy"]["mean"] > 0.25  # chance is 0.1
        assert figures["AUROC macro"]["mean"] > 0.7
    assert (tmp_path / "referral.png").is_file()

    parent, mean_field, moped = (
        load_file(next((tmp_path / "fits").glob(f"seed0-{name}-{'?' * 12}.safetensors")))
        for name in ("deterministic", "mean-field", "MOPED")
    )
    assert torch.equal(moped["7.prior_weight_mu"], parent["7.weight"])
    assert not mean_field["7.prior_weight_mu"].any()
    assert len(mean_field["/loss"]) == len(parent["/loss"]) + len(moped["/loss"]) == 12


@pytest.mark.parametrize("content", [None, b"", b"<html>"])
def test_absent_or_damaged_data_name_the_way_out(tmp_path, content):
    if content is not None:
        (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(SystemExit, match="Install Debian's dataset-fashion-mnist"):
        fashion_mnist.main([str(tmp_path / "out"), "--data", str(tmp_path)])


def test_scores_of_four_images():
    second = np.array([0.1, 0.6, 0.45, 0.8])  # the two least sure are wrong
    found = scores.score(np.stack([1 - second, second], axis=1), np.array([0, 0, 1, 1]))
    assert (found["accuracy"], found["kept 50"], found["kept 100"]) == (0.5, 1, 0.5)
    assert found["AUROC macro"] == pytest.approx(3 / 4)
    assert found["AUROC micro"] == pytest.approx(12 / 16)
    assert found["AUPR macro"] == pytest.approx((1 + 2 / 3) / 2)


def test_the_interval_is_near_the_binomial_one_and_differences_are_paired(monkeypatch):
    def accuracy(probabilities, labels):
        return {"accuracy": np.mean(probabilities.argmax(1) == labels)}

    monkeypatch.setattr(scores, "score", accuracy)
    guesses = np.eye(2)[(np.random.default_rng(0).random((1, 10_000)) < 0.1).astype(int)]
    found = scores.compare({"a": guesses, "b": guesses}, np.zeros(10_000, int))
    binomial = 1.96 * np.sqrt(0.9 * 0.1 / 10_000)
    assert found["methods"]["a"]["accuracy"]["margin"] == pytest.approx(binomial, rel=0.35)
    assert found["differences"]["a minus b"]["accuracy"]["margin"] == 0
