import argparse
import collections
import enum
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from bundle_files import network_entry, plain_network
from model_fixtures import imported_model

from napari_pbnn.errors import PbnnError
from napari_pbnn.models.importing.weights import load_weights


@pytest.fixture(scope="module")
def original():
    return plain_network(network_entry("DynUNet", deep_supervision=True))


def prefixed(network, prefix):
    return {prefix + name: tensor for name, tensor in network.state_dict().items()}


class Touches:
    """Unpickled in the usual way, it makes a file."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def lightning(network, file, **options):
    from monai.data import MetaTensor

    settings = collections.defaultdict(list, args=argparse.Namespace(rate=np.float32(1)))
    settings |= {"mode": enum.FlagBoundary.KEEP, "loss": torch.nn.BCELoss(), "set": {Path("a")}}
    content = {
        "state_dict": prefixed(network, "net.") | {"loss.class_weight": MetaTensor(torch.ones(3))},
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(2)}}}],
        "hyper_parameters": settings,
        "callbacks": {"hook": Touches(file.with_name("touched")), "seen": collections.deque([1])},
    }
    torch.save(content, file, **options)


def torchscript(network, file):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(network, torch.ones(1, 4, 8, 8, 8), check_trace=False).save(file)


SAVERS = {
    "plain": lambda n, f: torch.save(n.state_dict(), f),
    "parameters": lambda n, f: torch.save(n.state_dict(keep_vars=True), f),
    "DDP": lambda n, f: torch.save({"model_state_dict": prefixed(n, "module."), "epoch": 3}, f),
    "compiled under DDP": lambda n, f: torch.save(prefixed(n, "module._orig_mod."), f),
    "ignite": lambda n, f: torch.save({"model": n.state_dict(), "trainer": {"iteration": 9}}, f),
    "Lightning": lightning,
    "Lightning, newest protocol": lambda n, f: lightning(n, f, pickle_protocol=5),
    "the module itself": torch.save,
    "TorchScript": torchscript,
    "safetensors": lambda n, f: safetensors.torch.save_model(n, str(f)),
    "float64": lambda n, f: torch.save({k: v.double() for k, v in n.state_dict().items()}, f),
    "the same twice": lambda n, f: torch.save({"best": n.state_dict(), "last": n.state_dict()}, f),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_each_kind_of_checkpoint_gives_the_same_weights_and_runs_nothing(kind, original, tmp_path):
    SAVERS[kind](original, tmp_path / "weights.any")
    network = imported_model("DynUNet").network
    load_weights(network, tmp_path / "weights.any")
    for name, tensor in network.state_dict().items():
        assert torch.equal(tensor, original.state_dict()[name])
    assert not (tmp_path / "touched").exists()


def test_the_lightning_file_is_one_that_torch_refuses_or_runs(original, tmp_path):
    lightning(original, tmp_path / "last.ckpt")
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "last.ckpt", weights_only=True)
    torch.load(tmp_path / "last.ckpt", weights_only=False)
    assert (tmp_path / "touched").exists()


def test_two_sets_of_weights_are_not_chosen_between(original, tmp_path):
    averaged = plain_network(network_entry("DynUNet"), seed=1)
    torch.save(
        {"state_dict": prefixed(original, "net.") | prefixed(averaged, "ema.")}, tmp_path / "c"
    )
    network = imported_model("DynUNet").network
    with pytest.raises(PbnnError, match=r"state_dict\.ema and state_dict\.net\. Choose"):
        load_weights(network, tmp_path / "c")
    with pytest.raises(PbnnError, match="no weights under best"):
        load_weights(network, tmp_path / "c", "best")
    load_weights(network, tmp_path / "c", "state_dict.ema")
    assert torch.equal(network.output_block.conv.conv.bias, averaged.output_block.conv.conv.bias)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (network_entry(norm="batch"), r"no place for model\.0\.conv\.unit0\.adn\.N\.weight"),
        (network_entry(num_res_units=2), r"no place for model\.0\.conv\.unit1"),
        (network_entry(act="relu"), r"adn\.A\.weight is missing"),
        (network_entry(channels=[4, 8, 16]), r"has the shape \(16, 8, 3, 3, 3\) there, but \(8,"),
        (network_entry("SegResNet"), "no such UNet.* such as convInit"),
    ],
)
def test_another_networks_weights_are_refused(entry, cause, tmp_path):
    torch.save(plain_network(entry).state_dict(), tmp_path / "c")
    with pytest.raises(PbnnError, match=cause):
        load_weights(imported_model().network, tmp_path / "c")


def test_a_bad_file_says_what_is_wrong(original, tmp_path):
    file, state = tmp_path / "c", original.state_dict()

    def refused(cause):
        with pytest.raises(PbnnError, match=cause):
            load_weights(imported_model("DynUNet").network, file)

    refused("cannot be read")
    torch.save({name: tensor / 0 for name, tensor in state.items()}, file)
    refused("diverged")
    file.write_bytes(file.read_bytes()[:5000])
    refused("cut short")
    file.write_bytes(pickle.dumps(Touches(tmp_path / "touched"), protocol=2))
    refused("no PyTorch or safetensors checkpoint")
    assert not (tmp_path / "touched").exists()
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    refused("git lfs pull")
    torch.save({"epoch": 1}, file)
    refused("holds no weights")
