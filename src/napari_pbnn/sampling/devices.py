"""Where the network runs, in what precision, and how much it is given at once.

On CUDA every voxel gets every draw, in half precision unless `--exact`, and the statistics are
summed on the card in float32. For the 3-D U-Net, each member takes many draws a launch, and up to
128 draws come back in one copy. The host standardises the images and fills the result's maps. A
batch takes half the free memory at most, and is halved if that runs out. The tests run this path on
torch's fake tensors, which shows only that no tensor is on the wrong device, and on a real GPU
wherever there is one.

Apple's GPU also gives every voxel every draw. It computes in float32, since torch has no
half-precision 3-D transposed convolution there.
"""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Lock, RLock
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from napari_pbnn.errors import PbnnError, is_out_of_memory
from napari_pbnn.progress import Progress, Report

T = TypeVar("T")
Yielded = TypeVar("Yielded")
Items = TypeVar("Items", bound=Sequence[Any])

# A CPU is fastest when a batch's feature maps stay in its caches.
_CPU_BATCH_BYTES = 56 * 2**20
_MPS_BATCH_BYTES = 512 * 2**20
_MOST_CUDA_BATCH_BYTES = 8 * 2**30

_MPS_LOCK = RLock()
_PRECISION_LOCK = Lock()
# The precisions to go back to, once for each `true_float32` that is open in any thread.
_saved_precisions: list[list[str]] = []


def available_devices() -> list[str]:
    """The names of the devices, with the preferred one first."""
    # `device_count` also counts cards whose driver is too old for this torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(count)]
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(name: str = "auto") -> torch.device:
    available = available_devices()
    if name.lower() == "auto":
        return torch.device(next(device for device in available if not _fault(device)))
    wanted = {"cuda": "cuda:0"}.get(name.lower(), name.lower())
    if wanted not in available:
        raise PbnnError(f"There is no device {name!r} here. Choose auto or {', '.join(available)}.")
    if fault := _fault(wanted):
        raise PbnnError(f"torch cannot use {wanted}: {fault} Choose --device cpu.")
    return torch.device(wanted)


def _fault(device: str) -> str:
    """Why a listed GPU cannot run a convolution, as when this torch has no kernels for it."""
    if device != "cpu":
        try:
            with exclusive(torch.device(device)):
                voxel = torch.ones(1, 1, 1, 1, 1, device=device)
                torch.conv3d(voxel, voxel).cpu()
        except RuntimeError as error:
            return str(error)
    return ""


def describe(device: torch.device) -> str:
    """The device's name for a result: "cpu", "mps" or, say, "cuda:0 (NVIDIA T400)"."""
    name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    return f"{device}{name}"


def exclusive(device: torch.device) -> AbstractContextManager:
    """Keep other threads off Apple's GPU, since two at once crash the process.

    torch gives all threads one Metal command buffer. Other devices need no lock.
    """
    return _MPS_LOCK if device.type == "mps" else nullcontext()


@contextmanager
def taking_turns(device: torch.device, report: Report) -> Iterator[Report]:
    """Be `exclusive` for long work, but let other threads in whenever it reports its progress."""

    def between_steps(progress: Progress) -> None:
        _MPS_LOCK.release()
        try:
            time.sleep(0.001)  # Otherwise this thread would take the lock again at once.
            report(progress)
        finally:
            _MPS_LOCK.acquire()

    with exclusive(device):
        yield between_steps if device.type == "mps" else report


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Stop CUDA from computing "float32" with the 10-bit mantissa of TF32.

    The switches belong to the process, so they are put back when the last thread leaves.
    """
    if device.type != "cuda":
        yield
        return
    switches: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    with _PRECISION_LOCK:
        _saved_precisions.append([switch.fp32_precision for switch in switches])
        for switch in switches:
            switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _PRECISION_LOCK:
            for switch, precision in zip(switches, _saved_precisions.pop(), strict=True):
                switch.fp32_precision = precision


class FastConvolutions(TorchFunctionMode):
    """Within it, a CPU's float32 3-D convolutions all go to oneDNN, where torch has that.

    torch keeps a single small volume from oneDNN, and its own code takes four times as long.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        suits = func is torch.conv3d and args[0].is_cpu and args[0].dtype == torch.float32
        if suits and torch.backends.mkldnn.is_available():
            x, weight, bias, stride, padding, dilation, groups = args
            return torch.mkldnn_convolution(x, weight, bias, padding, stride, dilation, groups)
        return func(*args, **(kwargs or {}))


def on_device(
    device: torch.device, steps: Generator[Yielded, None, T]
) -> Generator[Yielded, None, T]:
    """Run each step `exclusive`ly, in inference mode and in true float32.

    None of these is held across a yield, where it would leak into the caller's thread.
    """
    while True:
        try:
            with exclusive(device), true_float32(device), torch.inference_mode():
                step = next(steps)
        except StopIteration as stop:
            return stop.value
        yield step


def release_memory(device: torch.device) -> None:
    if device.type != "cpu":
        with exclusive(device):
            torch.get_device_module(device).empty_cache()


class Batcher:
    """Sizes batches to suit a device, or at `fixed`, until memory runs out."""

    def __init__(self, device: torch.device, fixed: int | None = None) -> None:
        self._device, self._fixed = device, fixed
        self._bytes = _MPS_BATCH_BYTES if device.type == "mps" else _CPU_BATCH_BYTES
        if device.type == "cuda":
            held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            free = torch.cuda.mem_get_info(device)[0] + held
            self._bytes = min(free // 2, _MOST_CUDA_BATCH_BYTES)

    def size(self, item_bytes: int) -> int:
        """A power of two, because each new shape of batch costs the device a new plan."""
        return self._fixed or 1 << (max(self._bytes // item_bytes, 1).bit_length() - 1)

    def run(
        self, items: Items, item_bytes: int, compute: Callable[[Items], Tensor]
    ) -> Iterator[tuple[int, Tensor]]:
        """Yield each batch's output, with the number of items done so far.

        A batch for which memory runs out is halved and tried again.
        """
        done = 0
        while done < len(items):
            batch: Any = items[done : done + self.size(item_bytes)]
            try:
                output = compute(batch)
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
            else:
                done += len(batch)
                yield done, output
                continue
            # Only here, after the handler, has the traceback let go of the failed batch's tensors.
            self._fixed, self._bytes = None, len(batch) // 2 * item_bytes
            release_memory(self._device)
