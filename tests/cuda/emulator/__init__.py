"""Runs the CUDA kernels' compiled code on the host. docs/testing.md says what it checks."""

import os
from pathlib import Path

_DEVICE = f"{__name__}.device:Emulator"


def install():
    """Make the emulator the GPU of this process, and of those that it starts."""
    root = str(Path(__file__).parents[3])
    os.environ["OPSMITH_CUDA_DEVICE"] = _DEVICE
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    os.environ["PYTHONFAULTHANDLER"] = "1"  # to show where the host followed a device address


def is_emulated():
    return os.environ.get("OPSMITH_CUDA_DEVICE") == _DEVICE
