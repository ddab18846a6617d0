import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from model_fixtures import imported_model, three_region_model, with_bayesian_input
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from napari_pbnn import PbnnError, load_model
from napari_pbnn.errors import is_out_of_memory
from napari_pbnn.progress import Progress, silent, to_the_end
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling import devices
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.sampler import Sampler


@pytest.mark.parametrize(
    ("driver_fits", "cause"), [(False, "no device"), (True, "no kernel image")]
)
def test_a_card_that_torch_cannot_use_leaves_auto_on_the_cpu(monkeypatch, driver_fits, cause):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available.")

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_fits)
    monkeypatch.setattr(torch, "ones", refuse)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(PbnnError, match=cause):
        choose_device("cuda")


class OnOneDevice(TorchDispatchMode):
    """Fails where CUDA would. Fake tensors alone let a convolution's weights stay on the CPU."""

    def __init__(self):
        super().__init__()
        self.convolved, self.launches = set(), 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        name = operation.overloadpacket.__name__
        self.launches += operation.namespace == "aten" and not operation.is_view
        if name.startswith("conv"):
            self.convolved |= {(t.device.type, t.dtype) for t in tensors}
        if operation.namespace == "aten" and name not in ("index", "copy_"):
            assert len({t.device for t in tensors if t.ndim}) < 2, f"{name} mixes devices"
        return operation(*args, **(kwargs or {}))


@pytest.fixture
def on_fake_cuda(small_case, monkeypatch):
    """Finish slice 12 on fake tensors. It gives what was watched, and what was copied back."""
    card, mode = torch.device("cuda:0"), FakeTensorMode(allow_non_fake_inputs=True)
    copied = []

    def to_host(values):
        copied.append((values.device, values.dtype))
        return np.full(values.shape, 0.5, np.float32)

    def move(network, where):
        """Fake tensors cannot take the place of a real parameter's data."""
        for module in network.modules():
            for held in (module._parameters, module._buffers):
                with mode:
                    held |= {n: t.detach().to(where) for n, t in held.items() if t is not None}
        return network

    monkeypatch.setattr("napari_pbnn.sampling.sampler.to_host", to_host)
    monkeypatch.setattr("napari_pbnn.bayes.draws.DrawnNetwork.to", move)
    monkeypatch.setattr(devices, "choose_device", lambda _: card)
    for name, value in {"get_device_name": "fake", "mem_get_info": (2**32, 2**32)}.items():
        monkeypatch.setattr(torch.cuda, name, lambda _, value=value: value)

    def run(model, **settings):
        copied.clear()
        sampler = Sampler(small_case, model, Settings(**settings))
        with mode, OnOneDevice() as watch:
            for _ in sampler.run(lambda: 12):
                if not sampler.result.push_forward.missing(12, settings["samples"]):
                    break
        return watch, list(copied)

    return run


@pytest.mark.parametrize(
    ("kind", "exact"), [("box", False), ("cell", False), ("trunk", True), ("window", True)]
)
def test_the_cuda_path_keeps_every_tensor_on_the_card(on_fake_cuda, kind, exact):
    model = {
        "box": lambda: load_model("paper"),
        "cell": three_region_model,
        "trunk": lambda: three_region_model(1, ["encoder_1b", "decoder_1a"]),
        "window": lambda: with_bayesian_input(imported_model(roi=(64, 64, 16))),
    }[kind]()
    watch, copied = on_fake_cuda(model, samples=3, exact=exact)
    assert set(copied) == {(torch.device("cuda:0"), torch.float32)}
    assert watch.convolved == {("cuda", torch.float32 if exact else torch.float16)}


def test_on_cuda_more_draws_need_no_more_launches_and_one_copy_back(on_fake_cuda):
    model = three_region_model(2, ["input_layer", "encoder_1b"])
    (few, _), (many, copied) = (on_fake_cuda(model, samples=n) for n in (10, 100))
    assert 0 < many.launches <= few.launches
    assert len(copied) == 1


def test_tf32_is_off_until_the_last_user_leaves_and_then_as_it_was():
    def precisions():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    before, (first, second) = (
        precisions(),
        (devices.true_float32(torch.device("cuda")) for _ in "12"),
    )
    assert before[0] == "tf32"
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert precisions() == ("ieee", "ieee")
    second.__exit__(None, None, None)
    assert precisions() == before
    assert torch.backends.cudnn.allow_tf32  # It raises if the old and new switches disagree.


def test_threads_take_turns_on_mps():
    mps, busy, clashes = torch.device("mps"), threading.Lock(), []

    def launch():
        if busy.acquire(blocking=False):
            time.sleep(0.001)
            busy.release()
        else:
            clashes.append(True)

    def sample():
        to_the_end(devices.on_device(mps, (launch() for _ in range(20))))

    def train():
        """It ends only once the others have got in between its steps."""
        with devices.taking_turns(mps, silent) as report:
            others = [pool.submit(sample) for _ in range(2)]
            for _ in range(5000):
                launch()
                report(Progress("Training", 0))
                if all(each.done() for each in others):
                    return [each.result() for each in others]

    with ThreadPoolExecutor(2) as pool:
        assert train() == [None, None]
    assert not clashes


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError("in any words"), True),
        (torch.AcceleratorError("CUDA error: out of memory"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GiB"), True),
        (RuntimeError("Invalid buffer size: 14.2 GiB"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), False),
        (FileNotFoundError("out of memory/t1.nii"), False),
    ],
)
def test_a_lack_of_memory_is_told_from_other_errors(error, expected):
    assert is_out_of_memory(error) == expected


def test_the_cpu_allocators_own_error_is_a_lack_of_memory():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(caught.value)
