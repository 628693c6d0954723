"""Copies between devices, and a second tensor on the same memory."""

from __future__ import annotations

from types import ModuleType

from opsmith.runtime import composite
from opsmith.runtime.backend import default_place
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.tensor import Tensor


@composite
def share_data(ops: ModuleType, x: Tensor) -> object:
    return x.detach()


@composite
def copy_to(ops: ModuleType, x: Tensor, place: str | None) -> object:
    return x.to(device=place, copy=True)


@composite
def copy_across(ops: ModuleType, x: Tensor, to_host: bool) -> object:
    if not in_dynamic_mode():  # a program runs on one device, and what it is fed or fetches is moved for it
        return ops.assign(x)
    return x.to(device="cpu" if to_host else default_place[0], copy=True)
