"""The declared type of an argument of a traced function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ops.argument_types import Array, DTypeLike
from opsmith.runtime.tensor import Tensor


class InputSpec:
    """A size of None or -1 may differ from call to call, without the function being traced again."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        self.meta = Meta([-1 if size is None else size for size in shape], dtype)
        self.shape, self.dtype, self.name, self.stop_gradient = self.meta.shape, self.meta.dtype, name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        return cls(tensor.shape, tensor.dtype, name or tensor.name, tensor.stop_gradient)

    @classmethod
    def from_numpy(cls, ndarray: Array, name: str | None = None) -> Self:
        return cls(ndarray.shape, ndarray.dtype, name)

    def __repr__(self) -> str:
        return f"InputSpec(shape={self.shape}, dtype={self.dtype}, name={self.name!r})"
