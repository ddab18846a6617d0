import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_pbnn.bayes.sensitivity import layer_weights
from napari_pbnn.models.unet import Box, UNet


def test_the_default_is_the_papers_network():
    with torch.device("meta"):
        network = UNet()
    sizes = {name: sum(w.numel() for w in ws) for name, ws in layer_weights(network).items()}
    assert len(sizes) == 19
    assert sum(sizes.values()) == sum(w.numel() for w in network.parameters()) == 7_846_945
    assert (sizes["encoder_1a"], sizes["output_layer"]) == (1184, 33)
    assert "decoder_3a" in sizes


@torch.no_grad()
def test_folding_the_normalisation_keeps_the_output():
    torch.manual_seed(0)
    network = UNet(width=4, normalised=True)
    for _ in range(3):
        network(2 + 3 * torch.randn(4, 4, 32, 32))
    x = torch.randn(2, 4, 32, 48)
    before = network.eval()(x)
    network.fold_normalisation()
    assert network.state_dict().keys() == UNet(width=4).state_dict().keys()
    torch.testing.assert_close(network(x), before, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def whole_output():
    torch.manual_seed(0)
    network, x = UNet(width=4).eval().requires_grad_(False), torch.randn(1, 4, 96, 112)
    return network, x, network(x)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 95), st.integers(0, 111), st.integers(1, 40), st.integers(1, 40))
def test_windows_give_the_same_logits_as_the_whole(whole_output, top, left, rows, columns):
    network, x, whole = whole_output
    window = Box(top, left, min(top + rows, 96), min(left + columns, 112))
    boxes = [window, Box(3, 90, 20, 112)]
    found = network(x, boxes)
    for box in boxes:
        torch.testing.assert_close(found[..., *box.slices], whole[..., *box.slices])
