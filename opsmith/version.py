"""The version of PaddlePaddle whose interface opsmith follows, which is what a program that asks wants to know."""

from __future__ import annotations

__all__ = ["cuda", "cudnn", "full_version", "major", "minor", "patch", "rc", "show", "xpu"]

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"


def show() -> None:
    from importlib.metadata import version

    print(f"opsmith {version('opsmith')}, with the interface of PaddlePaddle {full_version}")


def cuda() -> str:
    """The major version of CUDA that the `cuda` extra installs, or "False" without it."""
    from opsmith.device import is_compiled_with_cuda

    return "13.0" if is_compiled_with_cuda() else "False"


def cudnn() -> str:
    """opsmith uses no cuDNN."""
    return "False"


def xpu() -> str:
    return "False"
