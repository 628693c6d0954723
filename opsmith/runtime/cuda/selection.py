"""The choice of this process's GPU: a real one, the simulator, or one that a test supplies."""

from __future__ import annotations

import os
import pkgutil

from opsmith.runtime.cuda.device import Device, is_simulated, require_packages

_chosen: list[Device] = []


def current_device() -> Device:
    if not _chosen:
        if is_simulated():
            from opsmith.runtime.cuda.simulator import Simulator

            _chosen.append(Simulator())
        elif name := os.environ.get("OPSMITH_CUDA_DEVICE"):  # a class, as `module:name`
            _chosen.append(pkgutil.resolve_name(name)())
        else:
            require_packages(to_run=True)
            from opsmith.runtime.cuda.hardware import Hardware

            _chosen.append(Hardware())
    return _chosen[0]


def use_device(device: Device) -> None:
    """Settle which device this process has, before anything has asked for one."""
    if _chosen:
        raise RuntimeError("this process has a GPU device already")
    _chosen.append(device)
