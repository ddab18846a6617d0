"""The sampler's speed and memory on real cases, beside the plain way. It needs no Qt.

    python benchmarks/sampling.py CASE... [--model M ...] [--device D] [--every K]
        [--part speed|scaling|memory ...]

Run it with nothing else running, or give --cpu-time. A 3-D network is timed on the whole case. A
2-D network and the plain loop are timed on a part, and scaled. Scaling and memory are measured on
the first case.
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
from functools import partial
from pathlib import Path

import numpy as np
import torch
from bayesian_torch.layers import Conv2dFlipout
from fidelity import finish_slices

from napari_pbnn import Case, Model, load_model, predict, read_case
from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.bayes.flipout import bayesian_layers
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.models.preprocessing import slices_around, standardise
from napari_pbnn.progress import to_the_end
from napari_pbnn.runs.cache import write_record
from napari_pbnn.runs.saving import statistics_record
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.devices import choose_device, describe
from napari_pbnn.sampling.sampler import Sampler

SAMPLES = 100
PARTS = ("speed", "scaling", "memory")

clock: Callable[[], float] = time.perf_counter


def seconds(work: Callable[[], object], device: torch.device, repeats: int = 1) -> float:
    """The median time that `work` takes."""
    times = []
    for _ in range(repeats):
        started = clock()
        work()
        if device.type != "cpu":
            getattr(torch, device.type).synchronize()
        times.append(clock() - started)
    return statistics.median(times)


def matrix_gflops(device: torch.device) -> float:
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device)
    return 2 * side**3 / seconds(lambda: matrix @ matrix, device, 7) / 1e9


@torch.no_grad()
def plain_loop_s(case: Case, model: Model, device: torch.device) -> float:
    """A pass of a 3-D network for each sample: eager float32 on the whole image, no statistics."""
    network = DrawnNetwork(model.network, 0, posterior=True, dropout=False).to(device)
    x = torch.from_numpy(standardise(case, model.card.preprocessing.sequences))[None].to(device)
    padding = [n for side in x.shape[:1:-1] for n in (0, -side % model.network.stride)]
    x = torch.nn.functional.pad(x, padding)
    return SAMPLES * seconds(lambda: network(x, [0]).sigmoid(), device, 3)


def plain_slices_s(case: Case, model: Model, device: torch.device) -> float:
    """A 2-D network with bayesian-torch's own layer: eager float32, full slices, its best batch."""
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

    return min(map(a_slice, (1, 2) if device.type == "cpu" else (16, 64))) * count * SAMPLES


def run_s(case: Case, model: Model, device: torch.device, every: int, exact: bool) -> list[float]:
    """From a read case and a loaded model to the first outline, and to a finished result.

    The outline is that of the slice with most tumour. A 2-D network samples one slice in `every`.
    """
    extent = case.brain if case.truth is None else case.truth
    index, started = int(extent.sum(axis=(1, 2)).argmax()), clock()
    sampler = Sampler(case, model, Settings(exact=exact), device=str(device))
    ready, stats = clock(), sampler.result.push_forward
    steps = sampler.run(lambda: index)
    next(step for step in steps if step.changed == index)
    first = clock() - started
    if not sampler.predictor.flat:
        to_the_end(steps)
        return [first, clock() - started]
    taken = stats.slices[min(every, len(stats.slices)) // 2 :: every].tolist()
    spent = seconds(partial(finish_slices, sampler, taken), device)
    return [first, ready - started + spent * len(stats.slices) / len(taken)]


def storing_s(case: Case, model: Model, device: torch.device) -> tuple[float, float]:
    """The time and the megabytes that a result's samples take in the cache."""
    result = predict(case, model, samples=2, device=str(device))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "samples.npz")
        spent = seconds(lambda: write_record(file, *statistics_record(result)), device)
        return spent, file.stat().st_size / 1e6


def peak_gb(path: str, model: str, device: torch.device, samples: int) -> tuple[float, float]:
    """Peak resident memory of the whole `predict` command from an empty cache, and its time."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
        flags = ["--out", out, "--model", model, "--samples", str(samples), "--device", str(device)]
        main = "from napari_pbnn.cli.main import main; main()"
        # A small process between, since a child starts with its parent's peak.
        watch = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        command = [sys.executable, "-c", watch, sys.executable, "-c", main, "predict", path, *flags]
        started = time.perf_counter()
        printed = subprocess.check_output(command, env=os.environ | {"NAPARI_PBNN_CACHE": cache})
    unit = 1 if sys.platform == "darwin" else 1024
    return int(printed.split()[-1]) * unit / 1e9, time.perf_counter() - started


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
        f"{name}: every 20th slice {base:.1f} s; times {timed(1, 1000) / base:.1f} at ten times "
        f"the samples and {timed(10, SAMPLES) / base:.1f} at ten times the voxels",
        flush=True,
    )


def report_case(case: Case, name: str, device: torch.device, every: int) -> float:
    """Print a model's times, and give the default sampler's."""
    model = load_model(name)
    flat = model.card.architecture.context == "slice"
    runs = [run_s(case, model, device, every, False) for _ in range(1 if flat else 3)]
    first, default = np.median(runs, axis=0)
    _, exact = run_s(case, model, device, 4 * every, True)
    plain = (plain_slices_s if flat else plain_loop_s)(case, model, device)
    line = (
        f"  {name}: first outline {first:.2f} s; finished {default:.1f} s; --exact {exact:.0f} s; "
        f"plain loop {plain:.0f} s ({plain / default:.0f} times)"
    )
    if not flat:
        line += "; storing {:.2f} s, {:.0f} MB".format(*storing_s(case, model, device))
    print(line, flush=True)
    return default


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--model", action="append", help="a name or a file; repeat it to compare")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--every", type=int, default=10, help="a 2-D network's share of slices")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: speed")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    given = parser.parse_args()
    device, parts = choose_device(given.device), given.part or ["speed"]
    names = given.model or ["default"]
    if given.cpu_time:
        global clock
        clock = time.process_time
    print(
        f"{describe(device)}, {platform.machine()}, {os.cpu_count()} cores, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}: "
        f"float32 matrix products at {matrix_gflops(device):.0f} GFLOP/s"
    )
    for case in map(read_case, given.cases if "speed" in parts else ()):
        print(f"{case.name}, {SAMPLES} samples")
        own, *others = (report_case(case, name, device, given.every) for name in names)
        for name, other in zip(names[1:], others, strict=True):
            print(f"  {names[0]} is {other / own:.1f} times as fast as {name}")
    for name in names:
        if "scaling" in parts:
            report_scaling(given.cases[0], name, device)
        for samples in (SAMPLES, 1000) if "memory" in parts and sys.platform != "win32" else ():
            peak, spent = peak_gb(given.cases[0], name, device, samples)
            print(f"{name}: predict, {samples} samples: {peak:.2f} GB, {spent:.0f} s", flush=True)


if __name__ == "__main__":
    main()
