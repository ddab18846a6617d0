"""Where the network runs, and how much it is given at once."""

import torch

from napari_pbnn.errors import PbnnError

# A CPU is fastest when a batch's feature maps stay in its caches.
_CPU_BATCH_BYTES = 56 * 2**20
_MPS_BATCH_BYTES = 512 * 2**20
_MOST_CUDA_BATCH_BYTES = 8 * 2**30


def available_devices() -> list[str]:
    """Device names, the preferred one first."""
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
            pixel = torch.ones(1, 1, 1, 1, device=device)
            torch.conv2d(pixel, pixel).cpu()
        except RuntimeError as error:
            return str(error)
    return ""


def describe(device: torch.device) -> str:
    """The device's name for a result: "cpu", "mps" or, say, "cuda:0 (NVIDIA T400)"."""
    return (
        f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)
    )


def batch_bytes(device: torch.device) -> int:
    """The memory that one batch's feature maps may take: on CUDA, half of what is free."""
    if device.type != "cuda":
        return _MPS_BATCH_BYTES if device.type == "mps" else _CPU_BATCH_BYTES
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min((torch.cuda.mem_get_info(device)[0] + held) // 2, _MOST_CUDA_BATCH_BYTES)


def release_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()
