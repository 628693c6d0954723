"""Exchange with NumPy and DLPack, and moving between devices."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.runtime.autograd.aliasing import base_of
from opsmith.runtime.backend import CUDAPlace, as_place, gpu_backend
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.dtypes import ANY_DTYPE, as_dtype
from opsmith.runtime.eager.methods import method
from opsmith.runtime.eager.placement import copy_to_device, differentiable_copy_to_device, place_of
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ops.argument_types import DTypeLike, PlaceLike
from opsmith.runtime.planning.copying import copy_into, copy_of
from opsmith.runtime.tensor import Tensor, TensorBase, tensor_from_array
from opsmith.tensor import capsules
from opsmith.tensor.sharing import Array, borrow, borrow_on_gpu, lend, lend_on_gpu

__all__ = ["from_dlpack", "from_numpy", "to_dlpack"]

_DEFAULT_STREAM, _NO_ORDERING = 1, -1  # in DLPack's numbering


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor on the array's own memory, so that a write to either shows in both. `to_tensor` copies instead."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a numpy.ndarray, got {type(ndarray).__name__}")
    if obstacle := _obstacle(ndarray, "from_numpy"):
        raise ValueError(f"from_numpy: the array is {obstacle}, so it cannot be shared; copy it with to_tensor")
    return borrow(ndarray)


def from_dlpack(dlpack: object, device: PlaceLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a capsule, on the CPU or the GPU.

    It copies only with `copy=True`, or to reach another `device`.
    """
    place = None if device is None else as_place(device)
    capsule = _capsule_of(dlpack) if hasattr(dlpack, "__dlpack__") else dlpack
    kind, number = capsules.device_of(capsule)
    backend = str(CUDAPlace(number)) if kind == capsules.CUDA[0] else "cpu"
    target = str(place or backend)
    if copy is False and target != backend:
        raise BufferError(f"from_dlpack: the source is on {as_place(backend)!r}, so copy=False cannot give {place!r}")
    is_copied = bool(copy) or target != backend
    if backend != "cpu":
        return _from_gpu(capsules.unpack_from_gpu(capsule), target, is_copied)
    array = capsules.unpack(capsule)
    obstacle = _obstacle(array, "from_dlpack")
    if is_copied or not array.size:
        return tensor_from_array(array, target)
    if obstacle:
        raise _not_shareable(obstacle)
    return borrow(array)


def _from_gpu(region: capsules.Region, target: str, is_copied: bool) -> Tensor:
    obstacle, dtype = _obstacle(region.stand_in, "from_dlpack"), as_dtype(region.stand_in.dtype)
    if 0 in region.shape:
        return tensor_from_array(np.empty(region.shape, dtype.numpy), target)
    if region.address % dtype.itemsize:
        raise BufferError("from_dlpack: the source is misaligned, which a GPU cannot read")
    if obstacle and not is_copied:
        raise _not_shareable(obstacle)
    source = borrow_on_gpu(Layout.of(region.shape, dtype, region.strides, "cuda"), region.address, region.stand_in)
    if target == "cpu":
        return copy_to_device(source, target)
    return copy_of(source) if is_copied else source


def _not_shareable(obstacle: str) -> BufferError:
    return BufferError(f"from_dlpack: the source is {obstacle}, so it cannot be shared; pass copy=True")


def _capsule_of(producer: Any) -> object:
    is_on_gpu = hasattr(producer, "__dlpack_device__") and producer.__dlpack_device__()[0] == capsules.CUDA[0]
    options = {"stream": gpu_backend().device.stream() or _DEFAULT_STREAM} if is_on_gpu else {}
    if isinstance(producer, Tensor):  # as it lies, whatever its strides
        options["copy"] = False
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        return producer.__dlpack__(**options)


def _obstacle(array: Array, caller: str) -> str | None:
    """Why kernels cannot work on this array where it lies."""
    try:
        as_dtype(array.dtype)
    except TypeError:
        raise TypeError(f"{caller}: {array.dtype} is not one of the dtypes {', '.join(ANY_DTYPE)}") from None
    if not array.dtype.isnative:
        return "not in this machine's byte order"
    if not array.flags.writeable:
        return "read-only"
    return None if array.flags.aligned else "misaligned"


def to_dlpack(x: Tensor) -> object:
    """A DLPack capsule on the tensor's memory, which one consumer can take."""
    return __dlpack__(_eager(x, "to_dlpack").detach())


@method
def __dlpack__(
    x: Tensor,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """What `numpy.from_dlpack`, `torch.from_dlpack` and their like call."""
    if not _eager(x, "__dlpack__").stop_gradient:
        raise BufferError("__dlpack__: gradients cannot follow a tensor into another library; export its detach()")
    own = __dlpack_device__(x)
    device = own if dl_device is None else tuple(dl_device)
    if device not in (own, capsules.CPU):
        choices = "the CPU" if own == capsules.CPU else "its GPU or the CPU"
        raise BufferError(f"__dlpack__: cannot export to the device {device}, only to {choices}")
    if copy is None and min(x.strides, default=0) < 0:
        # Negative strides abort a process that gives them to PyTorch. A write to the copy would be lost.
        capsule = __dlpack__(x, stream, max_version, dl_device, copy=True)
        capsules.set_flag(capsule, capsules.READ_ONLY)
        return capsule
    if device == capsules.CPU:
        if stream not in (None, _NO_ORDERING):
            raise ValueError(f"__dlpack__: the CPU has no streams, got stream={stream!r}")
        if device == own:
            return capsules.pack(lend(x), max_version=max_version, copy=copy)
        if copy is False:
            raise BufferError("__dlpack__: a tensor on the GPU reaches the CPU only as a copy, and copy is False")
        capsule = capsules.pack(lend(copy_to_device(x, "cpu")), max_version=max_version, copy=False)
        capsules.set_flag(capsule, capsules.IS_COPIED)
        return capsule
    if stream is not None and (not isinstance(stream, int) or (stream < 1 and stream != _NO_ORDERING)):
        raise ValueError(f"__dlpack__: stream must be None, -1, 1, 2 or a stream's handle, got {stream!r}")
    exported = copy_of(x) if copy else x
    capsule = capsules.pack_from_gpu(exported, lend_on_gpu(exported), max_version)
    if copy:
        capsules.set_flag(capsule, capsules.IS_COPIED)
    if stream != _NO_ORDERING:
        gpu = gpu_backend().device
        gpu.order_streams(gpu.stream(), 0 if stream in (None, _DEFAULT_STREAM) else stream)
    return capsule


@method
def __dlpack_device__(x: Tensor) -> tuple[int, int]:
    return capsules.CUDA if x.place.is_gpu_place() else capsules.CPU


def _eager(x: object, caller: str) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{caller}: expected a Tensor that holds elements, got {type(x).__name__}")
    return x


def _on(x: Tensor, place: str) -> Tensor:
    if isinstance(x, Tensor) and in_dynamic_mode():
        return differentiable_copy_to_device(x, place)
    if not in_dynamic_mode():  # a program cannot change devices, so all of it has to be there
        default_main_program()._bind_to(place, "the result of to(), cpu() or cuda()")
    elif x.place != place:
        raise ValueError(f"to: a {type(x).__name__} cannot change devices")
    return x


@method
def cpu(x: Tensor) -> Tensor:
    """The tensor in host memory: itself if it is there, and else a copy through which gradients flow."""
    return _on(x, "cpu")


@method
def cuda(x: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """The tensor on the GPU, as `cpu` is for the host. Whatever `blocking` says, the copy is queued like any op."""
    return _on(x, CUDAPlace(0 if device_id is None else device_id))


@method
def to(
    x: Tensor,
    *targets: PlaceLike | DTypeLike | Tensor | bool | None,
    device: PlaceLike | None = None,
    dtype: DTypeLike | None = None,
    other: Tensor | None = None,
    blocking: bool | None = None,
    non_blocking: bool | None = None,
    copy: bool = False,
) -> Tensor:
    """The tensor on a device, in a dtype, or like another tensor. It is `x` itself if that needs no change.

    Gradients flow back. Whatever `blocking` says, only a copy to the CPU waits.
    """
    for target in targets if other is None else (*targets, other):
        if isinstance(target, TensorBase):
            device, dtype = place_of(target), target.dtype
        elif isinstance(target, str) and target not in ANY_DTYPE:
            device = target
        elif not (target is None or isinstance(target, bool)):  # a bool is `blocking`
            dtype = target
    result = x if device is None else _on(x, as_place(device))
    if dtype is not None and as_dtype(dtype) is not x.dtype:
        return _C_ops.cast(result, dtype)
    return x.clone() if copy and result is x else result


@method
def copy_(x: Tensor, src: Tensor, blocking: bool = True) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast, converted and from any device. A leaf stays a leaf."""
    if not isinstance(src, TensorBase):
        raise TypeError(f"copy_: src must be a Tensor, got {type(src).__name__}")
    if isinstance(x, Tensor) and base_of(x).is_leaf:
        copy_into(x, copy_to_device(_eager(src, "copy_"), x._layout.backend))
    else:  # its history must say where the new values came from
        x[...] = to(src, x)
    return x
