import pytest
import torch

from napari_pbnn import PbnnError
from napari_pbnn.sampling.devices import choose_device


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
