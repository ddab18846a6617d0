"""Two CPU ranks under torchrun against one process. This file is also what they run."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from napari_pbnn import bayes, load_model
from napari_pbnn.bayes.loop import read_checkpoint
from napari_pbnn.cli.main import app


def fit_everything(data, out):
    out.mkdir(exist_ok=True)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    network[0].add_module("unused", nn.Linear(1, 1))
    bayes.make_bayesian(network, "2", prior=bayes.Prior(1, 0.3), sigma=0.5)
    pairs = TensorDataset(torch.randn(10, 3), torch.randn(10, 1))
    # Unlike Adam, plain descent shows a gradient's scale. A batch of 5 splits unevenly.
    options = {"batch": 5, "learning_rate": 0.05, "optimiser": torch.optim.SGD}
    for epochs in (2, 4):
        going_on = {"checkpoint": out / "plain.checkpoint", "resume": epochs > 2}
        bayes.fit(network, pairs, nn.functional.mse_loss, epochs=epochs, **options | going_on)

    small = ["--steps", "4", "--batch", "5", "--crop", "32", "--device", "cpu", "--out"]
    for command in (
        [
            "train",
            data,
            "--preset",
            "paper",
            "--width",
            "3",
            "--dropout",
            "0",
            *small,
            out / "unet",
        ],
        ["bayesianize", out.parent / "one" / "unet", data, "--slices", "2", *small, out / "pbnn"],
    ):
        app(list(map(str, command)), standalone_mode=False)


@pytest.mark.skipif(sys.platform != "linux", reason="It names Linux's loopback interface.")
def test_two_ranks_fit_what_one_does(small_cohort, tmp_path):
    fit_everything(small_cohort, tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done = subprocess.run(
        [sys.executable, __file__, str(port), small_cohort, tmp_path / "two"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 2, "only one rank speaks"
    for name in ("plain", "unet", "pbnn"):
        one, two = (
            read_checkpoint(tmp_path / run / f"{name}.checkpoint") for run in ("one", "two")
        )
        assert len(two["history"]) == (8 if name == "plain" else 4)
        torch.testing.assert_close(two["history"], one["history"], rtol=1e-4, atol=1e-6)
        torch.testing.assert_close(two["network"], one["network"], rtol=1e-3, atol=2e-5)
        # The running mean of the gradients, in which a KL term counted twice would show.
        moments = (each["optimiser"]["state"] for each in (two, one))
        torch.testing.assert_close(*moments, rtol=1e-2, atol=1e-7)
    one, two = (load_model(tmp_path / run / "pbnn").card.posterior for run in ("one", "two"))
    assert (two.data_count, two.cases) == (one.data_count, one.cases)


def launch(port, *arguments):
    """Be torchrun, and fork the ranks once their slow imports have been made for both."""
    import monai.losses  # noqa: F401
    import torch._dynamo
    import torch.distributed.run

    flags = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} --start-method fork"
    torch.distributed.run.main([*flags.split(), "--run-path", __file__, *arguments])


if __name__ == "__main__":
    if "RANK" in os.environ:
        fit_everything(*map(Path, sys.argv[1:]))
    else:
        launch(*sys.argv[1:])
