"""Running products, log-sums and extremes. Without an axis, each works on the flattened tensor."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.reduction import cast_if
from opsmith.tensor.views import cast_

__all__ = [
    "cummax",
    "cummin",
    "cumprod",
    "cumprod_",
    "cumsum_",
    "logcumsumexp",
]


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (_C_ops.flatten(x), 0) if axis is None else (x, axis)


@method
def cumprod(x: Tensor, dim: int | None = None, *, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """Running products along `dim`. If `dtype` is given, x is cast to it first."""
    return named(_C_ops.cumprod(*_along(cast_if(x, dtype), dim)), name)


@method
def cumprod_(x: Tensor, dim: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`cumprod`, written into x, which keeps its shape and dtype."""
    products = cumprod(_C_ops.assign(x), dim, dtype=dtype)
    return named(_C_ops.assign_out_(_C_ops.reshape_as(cast_if(products, x.dtype), x), x), name)


@method
def logcumsumexp(x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow. If `dtype` is given, x is cast to it first."""
    return named(_C_ops.logcumsumexp(*_along(cast_if(x, dtype), axis)), name)


@method
def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The largest element so far, and its position as `dtype`. Of equal ones the last counts, and NaN wins."""
    return named(_C_ops.cummax(*_along(x, axis), dtype), name)


@method
def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The smallest element so far, and its position as `dtype`. Of equal ones the last counts, and NaN wins."""
    return named(_C_ops.cummin(*_along(x, axis), dtype), name)


@method
def cumsum_(x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`cumsum`, written into x, which is first given `dtype`, and without an axis is flattened."""
    x = x if dtype is None else cast_(x, dtype)
    x, axis = (_C_ops.flatten_(x), 0) if axis is None else (x, axis)
    return named(_C_ops.assign_out_(cast_if(_C_ops.cumsum(x, axis), x.dtype), x), name)
