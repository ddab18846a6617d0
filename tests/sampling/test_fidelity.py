"""Speed may not cost truth: the default sampler against a long exact reference, on a real scan."""

import numpy as np
import pytest
import torch
from fidelity import compare, finish_slices, with_second_lesion
from scipy import ndimage

from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.devices import available_devices
from napari_pbnn.sampling.sampler import Sampler, predictor_for

GPU = available_devices()[0]
needs_gpu = pytest.mark.skipif(GPU == "cpu", reason="there is no GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param(GPU, marks=needs_gpu, id="gpu")])
def compared(request, real_case, default_model):
    """The runs over two slices, and round a second lesion in one of them."""
    case, lesion = with_second_lesion(real_case)
    centre = np.argwhere(lesion).mean(axis=0)
    assert np.linalg.norm(np.argwhere(case.truth) - centre, axis=1).min() > 40
    slices = sorted({int(mask.sum(axis=(1, 2)).argmax()) for mask in (case.truth, lesion)})
    found = compare(case, default_model, slices, seeds=2, reference=400, device=request.param)
    near = ndimage.binary_dilation(lesion[slices], iterations=4)[case.brain[slices]]
    return found["whole"], found["whole"].within(near)


def test_the_default_errs_little_more_than_exact_and_loses_no_uncertainty(compared):
    for found in compared:
        assert np.sum(found.reference[1] > 0.05) > 10
        assert (found.error_ratios() <= 1.25).all()
        assert found.lost_share() < 0.001


def test_half_precision_adds_far_less_than_the_sampling_error(small_case, default_model):
    """The arithmetic that CUDA uses by default, run here on the CPU."""
    settings = Settings(samples=10, method="posterior")
    full, half = (Sampler(small_case, default_model, settings, device="cpu") for _ in range(2))
    half.predictor = predictor_for(
        small_case, default_model, settings, torch.device("cpu"), half=True
    )
    full, half = finish_slices(full, [12]), finish_slices(half, [12])
    varying = full.uncertainty > 0.02
    sampling_error = np.sqrt(np.mean(full.uncertainty[varying] ** 2) / 100)
    for name in ("probability", "uncertainty"):
        added = np.sqrt(np.mean((getattr(full, name) - getattr(half, name))[varying] ** 2))
        assert 0 < added < sampling_error / 4


@needs_gpu
def test_a_gpu_draws_the_same_samples_as_the_cpu(small_case, default_model):
    settings = Settings(samples=20, exact=True)
    on_cpu, on_gpu = (
        finish_slices(Sampler(small_case, default_model, settings, device=device), [10, 12])
        for device in ("cpu", GPU)
    )
    assert on_gpu.device.startswith(GPU)
    np.testing.assert_allclose(on_gpu.probability, on_cpu.probability, atol=1e-3)
    np.testing.assert_allclose(on_gpu.uncertainty, on_cpu.uncertainty, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_the_papers_network_runs_within_4_gb(real_case):
    from napari_pbnn import predict

    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(3.5e9 / total, 1.0))
    try:
        assert predict(real_case, "paper", device="cuda").metrics.dice > 0.8
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
