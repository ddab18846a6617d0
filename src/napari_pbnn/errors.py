"""The one exception that users are meant to read, and how to recognise a lack of memory."""

import re
import sys

# Only a GPU's caching allocator raises `torch.OutOfMemoryError`. These raise a `RuntimeError`.
_OUT_OF_MEMORY = (
    "DefaultCPUAllocator: (can't allocate|not enough) memory",
    "std::bad_alloc",
    "(CUDA|HIP) ((driver )?error: )?out of memory",
    "CU(BLAS|DNN)_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_(HOST|DEVICE)_ALLOCATION_FAILED",  # cuDNN 9
    "MPS backend out of memory",
    "Invalid buffer size",  # One tensor is larger than Metal allows.
)


class PbnnError(Exception):
    """Something cannot be done; the message names the cause and, where there is one, the way out.

    It is deliberately no `RuntimeError`, which napari's generator workers swallow.
    """


def refuse_newer(what: object, version: int, known: int) -> None:
    """Refuse a stored format that only a later release can read."""
    if version > known:
        raise PbnnError(
            f"{what} is from a newer release: it has format {version}, and this one reads up to "
            f"{known}. Update napari-pbnn."
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether Python, torch or one of its libraries could not get memory."""
    torch = sys.modules.get("torch")  # An error cannot be torch's unless torch has been loaded.
    if isinstance(error, (MemoryError, getattr(torch, "OutOfMemoryError", MemoryError))):
        return True
    return isinstance(error, RuntimeError) and any(
        re.search(sign, str(error)) for sign in _OUT_OF_MEMORY
    )
