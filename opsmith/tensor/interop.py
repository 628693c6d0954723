"""Exchange with NumPy and DLPack, and moving between devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.runtime.autograd.aliasing import base_of
from opsmith.runtime.backend import Place, as_place, default_place
from opsmith.runtime.copying import copy_into
from opsmith.runtime.dtypes import ALL_DTYPES, as_dtype
from opsmith.runtime.methods import method
from opsmith.runtime.switch import forget_plans
from opsmith.runtime.tensor import Tensor, TensorBase, tensor_from_array
from opsmith.tensor import capsules
from opsmith.tensor.sharing import Array, borrow, lend

__all__ = ["from_dlpack", "from_numpy", "get_device", "set_device", "to_dlpack"]


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor on the array's own memory, so that a write to either shows in both. `to_tensor` copies instead."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a numpy.ndarray, got {type(ndarray).__name__}")
    if obstacle := _obstacle(ndarray, "from_numpy"):
        raise ValueError(f"from_numpy: the array is {obstacle}, so it cannot be shared; copy it with to_tensor")
    return borrow(ndarray)


def from_dlpack(dlpack: Any, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a capsule. It copies only with `copy=True`."""
    as_place(device)
    if hasattr(dlpack, "__dlpack__"):
        try:
            dlpack = dlpack.__dlpack__(max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            dlpack = dlpack.__dlpack__()
    array = capsules.unpack(dlpack)
    obstacle = _obstacle(array, "from_dlpack")
    if copy or not array.size:
        return tensor_from_array(array)
    if obstacle:
        raise BufferError(f"from_dlpack: the source is {obstacle}, so it cannot be shared; pass copy=True")
    return borrow(array)


def _obstacle(array: Array, caller: str) -> str | None:
    """Why kernels cannot work on this array where it lies."""
    try:
        as_dtype(array.dtype)
    except TypeError:
        raise TypeError(f"{caller}: {array.dtype} is not one of the dtypes {', '.join(ALL_DTYPES)}") from None
    if not array.dtype.isnative:
        return "not in this machine's byte order"
    return "read-only" if not array.flags.writeable else None if array.flags.aligned else "misaligned"


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule on the tensor's memory, which one consumer can take."""
    return __dlpack__(_eager(x, "to_dlpack").detach())


@method
def __dlpack__(
    x: Any,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """What `numpy.from_dlpack`, `torch.from_dlpack` and their like call."""
    if not _eager(x, "__dlpack__").stop_gradient:
        raise BufferError("__dlpack__: gradients cannot follow a tensor into another library; export its detach()")
    if stream not in (None, -1):
        raise ValueError(f"__dlpack__: the CPU has no streams, got stream={stream!r}")
    if dl_device is not None and tuple(dl_device) != capsules.CPU:
        raise BufferError(f"__dlpack__: cannot export to the device {tuple(dl_device)}, only to the CPU")
    if copy is None and min(x.strides, default=0) < 0:
        copy = True  # negative strides abort a process that gives them to PyTorch
    return capsules.pack(lend(x), max_version=max_version, copy=copy)


@method
def __dlpack_device__(x: Any) -> tuple[int, int]:
    return capsules.CPU


def _eager(x: Any, caller: str) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{caller}: expected a Tensor that holds elements, got {type(x).__name__}")
    return x


def set_device(device: Any) -> Place:
    """Choose where new tensors live, "cpu" or "gpu", in every thread. Returns that place."""
    if (place := as_place(device)) != default_place[0]:
        default_place[0] = place
        forget_plans()  # those of ops with no tensor input were made for the old place
    return place


def get_device() -> str:
    """The name of the device on which new tensors live."""
    return as_place(None).device_name


@method
def cpu(x: Any) -> Any:
    """The tensor in host memory, which is the tensor itself."""
    return x


@method
def to(
    x: Any,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    other: Any = None,
    blocking: bool | None = None,
    non_blocking: bool | None = None,
    copy: bool = False,
) -> Any:
    """The tensor on a device, in a dtype, or like another tensor. It is `x` itself if that needs no change.

    On the CPU it always blocks.
    """
    for target in targets if other is None else (*targets, other):
        if isinstance(target, TensorBase):
            dtype = target.dtype
        elif isinstance(target, str) and target not in ALL_DTYPES:
            device = target
        elif not (target is None or isinstance(target, bool)):  # a bool is `blocking`
            dtype = target
    as_place(device)
    if dtype is not None and as_dtype(dtype) is not x.dtype:
        return _C_ops.cast(x, dtype)
    return x.clone() if copy else x


@method
def copy_(x: Any, src: Any, blocking: bool = True) -> Any:
    """Overwrite the elements with those of `src`, broadcast and converted. A leaf stays a leaf."""
    if not isinstance(src, TensorBase):
        raise TypeError(f"copy_: src must be a Tensor, got {type(src).__name__}")
    if isinstance(x, Tensor) and base_of(x).is_leaf:
        copy_into(x, _eager(src, "copy_"))
    else:  # its history must say where the new values came from
        x[...] = to(src, x.dtype)
    return x
