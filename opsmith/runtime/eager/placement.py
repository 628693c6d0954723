"""Where a new tensor goes, and how one gets to another device."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.backend import CPUPlace, Place, bar_gpu, default_place
from opsmith.runtime.core.caching import forget_plans, rebinds
from opsmith.runtime.core.mode import handled_by, in_dynamic_mode, mode
from opsmith.runtime.tensor import Tensor, tensor_from_array


def set_default_place(place: Place) -> None:
    if place != default_place[0]:
        default_place[0] = place
        forget_plans()  # those of ops with no tensor input were made for the old place


def leave_gpu(reason: str) -> None:
    """For a forked child, in which CUDA does not work: asking for the GPU raises `reason` from now on."""
    default_place[0] = CPUPlace()
    bar_gpu(reason)
    if "opsmith.runtime.cuda.backend" in sys.modules:
        forget_plans()


def place_of(partner: object) -> str | None:
    """The `place` argument for a tensor that is to meet `partner`. A program names none, and so runs anywhere."""
    return partner._layout.backend if isinstance(partner, Tensor) and in_dynamic_mode() else None


def tensor_on_device_of(array: np.ndarray[Any, Any], partner: object) -> Tensor:
    """The array as a tensor that can meet `partner`, or on the default device if that is no tensor."""
    if not in_dynamic_mode():
        return device_following_tensor(array)
    return tensor_from_array(array, place_of(partner) or str(default_place[0]))


def device_following_tensor(array: np.ndarray[Any, Any]) -> Tensor:
    """A tensor of opsmith's own, such as a learning rate, which a program moves to wherever it is about to run."""
    tensor = tensor_from_array(array)
    tensor._follows = True
    return tensor


def copy_to_device(tensor: Tensor, backend: str) -> Tensor:
    """The tensor itself if it is on that device, and else a copy with no history."""
    return tensor if tensor._layout.backend == backend else tensor_from_array(tensor._host(), str(backend))


def move_in_place(tensor: Tensor, backend: str) -> None:
    """Move a tensor itself. Its value stays, so this is no write, and is allowed while a function is traced."""
    if tensor._layout.backend != backend:
        with handled_by(mode.handler if in_dynamic_mode() else None):
            copy = copy_to_device(tensor, backend)
        tensor._layout, tensor._storage, tensor._address = copy._layout, copy._storage, copy._address
        rebinds[0] += 1


def differentiable_copy_to_device(tensor: Tensor, backend: str) -> Tensor:
    """`copy_to_device`, with the gradient flowing back."""
    result = copy_to_device(tensor, backend)
    if result is not tensor and tensor._tracked and mode.grad_enabled:
        _Transfer((tensor,), (result,), (tensor._layout.backend,))
    return result


class _Transfer(GradNode):
    __slots__ = ()
    name = "a copy to another device"

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        return (differentiable_copy_to_device(grads[0], *self.restore(False)),)
