import json

import pytest
import torch
from model_fixtures import three_region_model, write_case

from napari_pbnn.sampling import sampler
from napari_pbnn.sampling.cells import CellPredictor


@pytest.fixture
def check(command, small_case, regions_model, tmp_path, monkeypatch):
    """Run the command on the CPU, with the small phantom in the place of the large one."""
    monkeypatch.setattr("napari_pbnn.data.phantom.phantom", lambda: small_case)
    regions_model.save(file := tmp_path / "model.safetensors")
    usual = ("--model", file, "--samples", 12, "--repeats", 1, "--device", "cpu")
    return lambda *more: command("check-device", *usual, *more)


def test_batched_draws_agree_with_single_ones_on_a_phantom_and_on_a_case(
    check, small_case, tmp_path
):
    ran = check("--json")
    runs = json.loads(ran.out)["runs"]
    assert ran.status == 0
    assert [(run["exact"], run["agrees"]) for run in runs] == [(False, True), (True, True)]
    assert all(run["difference"] < 1e-5 and run["sampling_s"] > 0 for run in runs)
    ran = check(write_case(small_case, tmp_path / "case"))
    assert (ran.status, ran.out.count(": agrees")) == (0, 2)


def test_a_fault_in_one_region_of_batched_draws_is_found(check, monkeypatch):
    def faulty(self, *arguments, batches=CellPredictor.batches):
        for share, logits in batches(self, *arguments):
            if logits is not None and len(logits) > 1:
                logits[..., 2] += 0.02
            yield share, logits

    monkeypatch.setattr(CellPredictor, "batches", faulty)
    ran = check()
    assert (ran.status, ran.out.count("DISAGREES")) == (1, 2)
    assert "another --device" in ran.err


def test_half_precision_differs_but_is_within_its_limit(check, monkeypatch):
    """The arithmetic that CUDA uses by default, run here on the CPU."""

    def as_on_cuda(case, model, settings, device, make=sampler.predictor_for, **options):
        return make(case, model, settings, device, **options | {"half": not settings.exact})

    monkeypatch.setattr(sampler, "predictor_for", as_on_cuda)
    ran = check("--json")
    mixed, exact = json.loads(ran.out)["runs"]
    assert (ran.status, mixed["precision"], exact["precision"]) == (0, "mixed", "float32")
    assert exact["difference"] < 1e-5 < mixed["difference"]


def test_it_does_not_pass_without_a_gpu_or_on_an_empty_prediction(
    command, check, monkeypatch, tmp_path
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    ran = command("check-device")
    assert ran.status == 2 and "no device 'cuda'" in ran.err
    blind = three_region_model(1, bayesian=())
    with torch.no_grad():
        blind.network.output_layer.weight.zero_()
    blind.save(tmp_path / "blind.safetensors")
    ran = check("--model", tmp_path / "blind.safetensors")
    assert ran.status == 2 and "finds no tumour" in ran.err
