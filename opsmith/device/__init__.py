"""Choosing a device, and waiting for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opsmith.device import cuda, vendors
from opsmith.device.cuda import device_count, empty_cache, is_available
from opsmith.device.vendors import *  # noqa: F403
from opsmith.gaps import late_names
from opsmith.runtime.backend import Place, as_place
from opsmith.runtime.cuda.device import is_simulated, missing_packages
from opsmith.runtime.eager.placement import set_default_place
from opsmith.runtime.ops.argument_types import PlaceLike

__all__ = [
    "cuda",
    "device_count",
    "empty_cache",
    "get_all_device_type",
    "get_available_device",
    "get_device",
    "is_available",
    "is_compiled_with_cuda",
    "set_device",
    "synchronize",
]
__all__ += vendors.__all__


def set_device(device: PlaceLike) -> Place:
    """Choose where new tensors live, "cpu" or "gpu", in every thread. Returns that place."""
    set_default_place(place := as_place(device))
    return place


def get_device() -> str:
    """The name of the device on which new tensors live."""
    return as_place(None).device_name


def get_available_device() -> list[str]:
    """The names of the devices that this process can use."""
    return ["cpu", *["gpu:0"] * device_count()]


def get_all_device_type() -> list[str]:
    return [name.partition(":")[0] for name in get_available_device()]


def is_compiled_with_cuda() -> bool:
    """Whether the `cuda` extra is installed, or the simulator is on. `cuda.device_count()` says if there is a GPU."""
    return is_simulated() or not missing_packages()


def synchronize(device: PlaceLike | None = None) -> None:
    """Wait for the work queued on a device, by default the current one, and raise the error of any kernel."""
    if as_place(device).is_gpu_place():
        cuda.synchronize()


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
