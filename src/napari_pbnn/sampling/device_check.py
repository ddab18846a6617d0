"""Checking a device's samples against the CPU's, and timing them."""

import statistics
import time
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
import torch

from napari_pbnn.data.case import Case
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.model import Model
from napari_pbnn.progress import part_of, relay
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import Settings
from napari_pbnn.sampling.devices import choose_device
from napari_pbnn.sampling.sampler import Sampler

LIMITS = {"float32": 0.001, "mixed": 0.025}
"""By precision, how far a voxel's mean or deviation may lie from the CPU's.

The second is half the standard error of 100 samples at a voxel that is wholly undecided.
"""


@dataclass(frozen=True)
class CheckedRun:
    """One way of sampling on a device, beside the CPU's exact run.

    Attributes
    ----------
    difference
        The largest in any region's mean or deviation, over the voxels that had every draw.
    first_s
        The first run, in which the device also loads and chooses its kernels.
    set_up_s, sampling_s
        Medians of the later runs: from the case to the first draw, and on to the finished result.
    peak_gpu_gb
        The most that torch allocated, on a CUDA device.
    """

    device: str
    exact: bool
    precision: str
    samples: int
    difference: float
    limit: float
    agrees: bool
    first_s: float
    set_up_s: float
    sampling_s: float
    peak_gpu_gb: float | None


def check_against_cpu(
    case: Case, model: Model, settings: Settings, device: str, repeats: int
) -> Generator[float, None, list[CheckedRun]]:
    """Sample on a device as by default, and then exactly, `repeats` + 1 times each.

    The reference is the CPU in float32, one draw at a time. It yields the share of the work done.
    """
    chosen = choose_device(device)
    reference = Sampler(case, model, replace(settings, exact=True), device="cpu", batch=1)
    yield from part_of(relay(reference.run(), lambda step: step.done), 0, 0.5)
    if not reference.result.over_thresholds().any():
        raise PbnnError(
            f"{model.name} finds no tumour in {case.name}, so agreement would show nothing. Give a "
            "case that has one."
        )
    runs = []
    for exact, start in ((False, 0.5), (True, 0.75)):
        steps = _checked(reference.result, model, replace(settings, exact=exact), chosen, repeats)
        runs.append((yield from part_of(steps, start, start + 0.25)))
    return runs


def _checked(
    reference: Result, model: Model, settings: Settings, device: torch.device, repeats: int
) -> Generator[float, None, CheckedRun]:
    cuda, times, difference = device.type == "cuda", [], 0.0
    if cuda:
        torch.cuda.reset_peak_memory_stats(device)
    for number in range(repeats + 1):
        started = time.perf_counter()
        sampler = Sampler(reference.case, model, settings, device=str(device))
        ready = time.perf_counter()
        for _ in sampler.run():  # It ends with the maps on the host, so the device has finished.
            pass
        times.append((ready - started, time.perf_counter() - ready))
        difference = max(difference, _difference(sampler.result, reference))
        yield (number + 1) / (repeats + 1)
    precision = "mixed" if sampler.predictor.half else "float32"
    set_up_s, sampling_s = map(statistics.median, zip(*times[1:], strict=True))
    return CheckedRun(
        device=sampler.result.device,
        exact=settings.exact,
        precision=precision,
        samples=sampler.result.settings.samples,
        difference=difference,
        limit=LIMITS[precision],
        agrees=difference <= LIMITS[precision],
        first_s=sum(times[0]),
        set_up_s=set_up_s,
        sampling_s=sampling_s,
        peak_gpu_gb=torch.cuda.max_memory_allocated(device) / 1e9 if cuda else None,
    )


def _difference(result: Result, reference: Result) -> float:
    """Voxels that a CPU has let settle are left out, since they have had other draws."""
    whole = result.push_forward.count == result.settings.samples
    return max(
        float(np.abs(ours[whole] - theirs[whole]).max(initial=0))
        for name, stats in result.statistics.items()
        for ours, theirs in (
            (stats.mean, reference.statistics[name].mean),
            (stats.deviation, reference.statistics[name].deviation),
        )
    )
