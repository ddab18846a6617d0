"""The sampler's speed and memory on real cases, beside the plain way. It needs no Qt.

    python benchmarks/sampling.py CASE... [--model M ...] [--device D] [--every K]
        [--part speed|scaling|memory ...]

Run it with nothing else running. The baseline and --exact are timed on a part and scaled.
Scaling and memory are measured on the first case.
"""

import argparse
import copy
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from bayesian_torch.layers import Conv2dFlipout
from fidelity import finish_slices

from napari_pbnn import Case, Model, load_model, predict, read_case
from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.models.model_file import shipped_models
from napari_pbnn.models.preprocessing import slices_around, standardise
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.devices import choose_device, describe
from napari_pbnn.sampling.sampler import Sampler

SAMPLES = 100
TURNS = 8
PARTS = ("speed", "scaling", "memory")


def seconds(work: Callable[[], object], device: torch.device, repeats: int = 1) -> float:
    """The median time that `work` takes."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        if device.type != "cpu":
            getattr(torch, device.type).synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def matrix_gflops(device: torch.device) -> float:
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device)
    return 2 * side**3 / seconds(lambda: matrix @ matrix, device, 7) / 1e9


def baseline(case: Case, model: Model, device: torch.device) -> Callable[[], float]:
    """A timer for bayesian-torch's own layer: eager float32, full slices, its best batch size."""
    network = copy.deepcopy(model.network)
    for name, ours in bayesian_layers(network).items():
        theirs = Conv2dFlipout(
            ours.in_channels, ours.out_channels, ours.kernel_size, padding=ours.padding
        )
        theirs.load_state_dict(ours.state_dict(), strict=False)
        theirs.dnn_to_bnn_flag = True
        setattr(network, name, theirs)
    network.to(device, memory_format=torch.contiguous_format)
    inputs = model.card.preprocessing
    volume = standardise(case, inputs.sequences)
    count, rows, columns = case.brain.shape
    planes = torch.from_numpy(slices_around(volume, count // 2 + np.array(inputs.slice_offsets)))
    x = torch.nn.functional.pad(planes.flatten(0, 1), (0, -columns % 16, 0, -rows % 16)).to(device)

    @torch.no_grad()
    def a_slice(size: int) -> float:
        batch = x.repeat(size, 1, 1, 1)
        return seconds(lambda: network(batch).sigmoid(), device, 5) / size

    best = min((1, 2, 4) if device.type == "cpu" else (16, 64), key=a_slice)
    return lambda: a_slice(best) * count * SAMPLES


def whole_case_s(case: Case, model: Model, device: torch.device, every: int) -> list[float]:
    """Default, exact and baseline, from a read case and a loaded model to a finished result.

    They take turns, part by part, so that a machine whose speed drifts treats them alike.
    """
    present = np.flatnonzero(case.brain.any(axis=(1, 2)))
    started = time.perf_counter()
    default = Sampler(case, model, Settings(), device=str(device))
    setting_up = time.perf_counter() - started
    exact = Sampler(case, model, Settings(exact=True), device=str(device))
    plain, times = baseline(case, model, device), []
    for part in np.array_split(present, TURNS):
        row = []
        for sampler, taken in ((default, part[::every]), (exact, part[[len(part) // 2]])):
            spent = seconds(partial(finish_slices, sampler, taken.tolist()), device)
            row.append(spent * len(part) / len(taken) + setting_up / TURNS)
        times.append([*row, plain() / TURNS])
    return np.sum(times, axis=0).tolist()


def slice_s(case: Case, model: Model, device: torch.device, index: int) -> tuple[float, float]:
    """Time to a slice's first maps and to its last, counting the case's preprocessing."""
    started, first = time.perf_counter(), 0.0
    sampler = Sampler(case, model, Settings(), device=str(device))
    stats = sampler.result.push_forward
    for _ in sampler.run(lambda: index):
        if not first and stats.drawn[index] > 1:
            first = time.perf_counter() - started
        if not stats.missing(index, SAMPLES):
            break
    return first, time.perf_counter() - started


def peak_gb(path: str, model: str, device: torch.device, samples: int) -> float:
    """Peak resident memory of the whole `predict` command."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--out", out, "--model", model, "--samples", str(samples), "--device", str(device)]
        main = "from napari_pbnn.cli.main import main; main()"
        # A small process between, since a child starts with its parent's peak.
        watch = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command = [sys.executable, "-c", watch, sys.executable, "-c", main, "predict", path, *flags]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e9


def report_scaling(path: str, name: str, device: torch.device) -> None:
    case, model = read_case(path), load_model(name)

    def timed(copies: int, samples: int) -> float:
        images = {
            key: np.tile(image[5::20], (copies, 1, 1)) for key, image in case.sequences.items()
        }
        thin = Case("thin", images, Geometry.plain(images["flair"].shape))
        return seconds(lambda: predict(thin, model, samples=samples, device=str(device)), device)

    base = timed(1, SAMPLES)
    print(
        f"  every 20th slice: {base:.1f} s, times {timed(1, 1000) / base:.1f} at ten times the "
        f"samples and {timed(10, SAMPLES) / base:.1f} at ten times the voxels",
        flush=True,
    )


def report_case(path: str, model: Model, device: torch.device, every: int) -> None:
    case = read_case(path)
    extent = case.brain if case.truth is None else case.truth
    first, last = slice_s(replace(case), model, device, int(extent.sum(axis=(1, 2)).argmax()))
    if device.type == "cuda":
        whole_case_s(case, model, device, every)  # cuDNN plans each new shape once.
    default, exact, plain = whole_case_s(case, model, device, every)
    print(
        f"  {case.name}: default {default:.1f} s; "
        f"exact {exact:.0f} s ({exact / default:.1f} times); "
        f"baseline {plain:.0f} s ({plain / default:.1f} times); slice with most tumour "
        f"first in {first:.2f} s, finished in {last:.2f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--model", action="append", help="default: every shipped model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--every", type=int, default=1, help="time every K-th slice and scale")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    given = parser.parse_args()
    device, parts = choose_device(given.device), given.part or PARTS
    print(
        f"{describe(device)}, {platform.machine()}, {os.cpu_count()} cores, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}: "
        f"float32 matrix products at {matrix_gflops(device):.0f} GFLOP/s"
    )
    for name in given.model or shipped_models():
        print(f"{name}, {SAMPLES} samples, timed on one slice in {given.every}")
        model = load_model(name)
        for path in given.cases if "speed" in parts else ():
            report_case(path, model, device, given.every)
        if "scaling" in parts:
            report_scaling(given.cases[0], name, device)
        for samples in (SAMPLES, 1000) if "memory" in parts and sys.platform != "win32" else ():
            peak = peak_gb(given.cases[0], name, device, samples)
            print(f"  predict, {samples} samples: peak {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
