"""The GPU."""

from __future__ import annotations

from opsmith.runtime.backend import CUDAPlace, as_place, gpu_backend
from opsmith.runtime.cuda.device import NoGpuError
from opsmith.runtime.ops.argument_types import PlaceLike

__all__ = ["device_count", "synchronize"]


def device_count() -> int:
    """1 if this process can use a GPU, and else 0."""
    try:
        CUDAPlace(0)
    except NoGpuError:
        return 0
    return 1


def synchronize(device: PlaceLike | int | None = None) -> None:
    """Wait for the work on the current stream, and raise the error of any kernel that has failed."""
    place = CUDAPlace(device or 0) if device is None or type(device) is int else as_place(device)
    if not place.is_gpu_place():
        raise ValueError(f"cuda.synchronize: device must be a GPU, got {place!r}")
    gpu_backend().synchronize()
