"""What Paddle programs ask about other vendors' devices and about builds. opsmith has the CPU and NVIDIA's GPUs."""

from __future__ import annotations

__all__ = [
    "get_all_custom_device_type",
    "get_available_custom_device",
    "get_cudnn_version",
    "is_compiled_with_cinn",
    "is_compiled_with_custom_device",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
]


def is_compiled_with_custom_device(device_type: str) -> bool:
    return False


def is_compiled_with_xpu() -> bool:
    return False


is_compiled_with_cinn = is_compiled_with_ipu = is_compiled_with_rocm = is_compiled_with_xpu


def get_all_custom_device_type() -> list[str]:
    return []


get_available_custom_device = get_all_custom_device_type


def get_cudnn_version() -> None:
    return None
