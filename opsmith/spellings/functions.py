"""Functions that Paddle has only as PyTorch's spelling of another."""

from __future__ import annotations

import opsmith
from opsmith.runtime.eager.methods import method
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray, PlaceLike, TensorData
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["as_tensor", "asarray", "permute", "softmax", "take_along_dim"]


@method
def permute(input: Tensor, dims: IntArray) -> Tensor:
    """`transpose`."""
    return opsmith.transpose(input, dims)


@method
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`nn.functional.softmax`, except that `dim` is by default 0 for 0, 1 or 3 axes, and otherwise 1."""
    return opsmith.nn.functional.softmax(input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype)


@method
def take_along_dim(input: Tensor, indices: Tensor, dim: int) -> Tensor:
    """`take_along_axis`."""
    return opsmith.take_along_axis(input, indices, dim)


def as_tensor(data: TensorData, dtype: DTypeLike | None = None, device: PlaceLike | None = None) -> Tensor:
    """A tensor itself if it has that dtype and device, and otherwise a copy."""
    return data.to(device, dtype) if isinstance(data, TensorBase) else opsmith.to_tensor(data, dtype, device)


def asarray(
    obj: TensorData,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`as_tensor`. `copy=True` always copies, and `copy=False` raises where a copy would be needed."""
    tensor = as_tensor(obj, dtype, device)
    if copy is False and tensor is not obj:
        raise ValueError("asarray: copy=False needs a tensor that has this dtype and device already")
    tensor = tensor.clone() if copy and tensor is obj else tensor
    if requires_grad:
        tensor.stop_gradient = False
    return tensor
