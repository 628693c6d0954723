"""Functions that Paddle has only as PyTorch's spelling of another."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import opsmith
from opsmith.runtime.eager.methods import method
from opsmith.runtime.ops.argument_types import DTypeLike, PlaceLike, TensorData
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["as_tensor", "asarray", "permute", "softmax"]


@method
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """`transpose`."""
    return opsmith.transpose(input, dims)


@method
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`nn.functional.softmax`, except that `dim` is by default 0 for 0, 1 or 3 axes, and otherwise 1."""
    return opsmith.nn.functional.softmax(input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype)


def as_tensor(
    data: TensorData,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor`."""
    return opsmith.to_tensor(data, dtype, device, not requires_grad)


def asarray(
    obj: TensorData,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor itself if it has that dtype and device. `copy=True` always copies, and `copy=False` never."""
    tensor = obj.to(device, dtype) if isinstance(obj, TensorBase) else opsmith.to_tensor(obj, dtype, device)
    if copy is False and tensor is not obj:
        raise ValueError("asarray: copy=False needs a tensor that has this dtype and device already")
    tensor = tensor.clone() if copy and tensor is obj else tensor
    if requires_grad:
        tensor.stop_gradient = False
    return tensor


class CallableModule(ModuleType):
    """The class of the package `opsmith.tensor`, which as in Paddle is `to_tensor` too."""

    __call__ = staticmethod(as_tensor)
