"""The GPU."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.runtime.backend import CUDAPlace, as_place, gpu_backend
from opsmith.runtime.cuda.device import NoGpuError
from opsmith.runtime.ops.argument_types import PlaceLike

__all__ = ["device_count", "empty_cache", "is_available", "synchronize"]


def device_count() -> int:
    """1 if this process can use a GPU, and else 0."""
    try:
        CUDAPlace(0)
    except NoGpuError:
        return 0
    return 1


def is_available() -> bool:
    return bool(device_count())


def empty_cache() -> None:
    """Hand the GPU memory that no tensor uses back to the driver."""
    if cupy := sys.modules.get("cupy"):  # or else none has been taken
        cupy.get_default_memory_pool().free_all_blocks()


def synchronize(device: PlaceLike | int | None = None) -> None:
    """Wait for the work on the current stream, and raise the error of any kernel that has failed."""
    place = CUDAPlace(device or 0) if device is None or type(device) is int else as_place(device)
    if not place.is_gpu_place():
        raise ValueError(f"cuda.synchronize: device must be a GPU, got {place!r}")
    gpu_backend().synchronize()


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
