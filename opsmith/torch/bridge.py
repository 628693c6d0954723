"""Tensors that cross between PyTorch and opsmith on the same memory."""

from __future__ import annotations

import contextlib

import torch

from opsmith.runtime import dtypes
from opsmith.runtime.errors import ArgumentTypeError, UnsupportedDTypeError
from opsmith.runtime.meta import Layout
from opsmith.runtime.storage import Storage
from opsmith.runtime.tensor import Tensor, new_tensor

FROM_TORCH = {getattr(torch, name): dtypes.as_dtype(name) for name in dtypes.ALL_DTYPES}
torch_threads = contextlib.nullcontext()


def borrow(tensor: torch.Tensor, what: str) -> Tensor:
    if tensor.device.type != "cpu":
        raise ArgumentTypeError(f"{what} is on {tensor.device}, and opsmith runs only on the CPU")
    if tensor.layout is not torch.strided:
        raise ArgumentTypeError(f"{what} has the layout {tensor.layout}, and opsmith takes only dense tensors")
    if tensor.dtype not in FROM_TORCH:
        raise UnsupportedDTypeError(f"{what} is {tensor.dtype}, which opsmith does not support")
    layout = Layout.of(tuple(tensor.shape), FROM_TORCH[tensor.dtype], tensor.stride())
    return new_tensor(layout, Storage(tensor.untyped_storage(), tensor.data_ptr()), tensor.data_ptr())
