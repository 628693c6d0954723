"""Comparisons and selection."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol, cast, overload

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import as_operands, method, named, with_compared, with_operands
from opsmith.runtime.ops.argument_types import Operand
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.search import nonzero

__all__ = [
    "bitwise_left_shift",
    "bitwise_left_shift_",
    "bitwise_right_shift",
    "bitwise_right_shift_",
    "equal_",
    "greater_equal_",
    "greater_than_",
    "isneginf",
    "isposinf",
    "less_",
    "less_equal_",
    "less_than_",
    "logical_and_",
    "logical_not_",
    "logical_or_",
    "logical_xor_",
    "not_equal_",
    "where",
    "where_",
]


@overload
def where(condition: Tensor, x: Operand, y: Operand, name: str | None = None) -> Tensor: ...
@overload
def where(condition: Tensor, *, name: str | None = None) -> tuple[Tensor, ...]: ...
@method
def where(
    condition: Tensor, x: Operand | None = None, y: Operand | None = None, name: str | None = None
) -> Tensor | tuple[Tensor, ...]:
    """x where `condition` is set, and y elsewhere. With neither, the indices of the set elements, an axis each."""
    if x is None and y is None:
        return named(nonzero(condition, as_tuple=True), name)
    return named(_C_ops.where(condition, *as_operands(x, y, near=condition)), name)


@method
def where_(condition: Tensor, x: Tensor | None = None, y: Operand | None = None, name: str | None = None) -> Tensor:
    """Overwrite x with y where `condition` is not set."""
    return named(_C_ops.where_(condition, cast(Tensor, x), as_operands(x, y)[1]), name)


class _Shift(Protocol):
    def __call__(
        self, x: Operand, y: Operand, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
    ) -> Tensor: ...


def _shift(op: Callable[..., Tensor]) -> _Shift:
    def function(
        x: Operand, y: Operand, is_arithmetic: bool = True, out: Tensor | None = None, name: str | None = None
    ) -> Tensor:
        result = op(*as_operands(x, y), is_arithmetic)
        return named(result if out is None else _C_ops.assign_out_(result, out), name)

    function.__name__ = function.__qualname__ = op.__name__
    function.__doc__ = op.__doc__
    return method(function)


bitwise_left_shift = _shift(_C_ops.bitwise_left_shift)
bitwise_left_shift_ = _shift(_C_ops.bitwise_left_shift_)
bitwise_right_shift = _shift(_C_ops.bitwise_right_shift)
bitwise_right_shift_ = _shift(_C_ops.bitwise_right_shift_)


def _store(flags: Tensor, x: Tensor, name: str | None) -> Tensor:
    """Other tensors may share x's memory, so x keeps its dtype and takes the answers as ones and zeros."""
    return named(_C_ops.assign_out_(_C_ops.cast(flags, x.dtype), x), name)


class _InPlaceTest(Protocol):
    def __call__(self, x: Tensor, y: Operand, name: str | None = None) -> Tensor: ...


def _in_place(test: Callable[..., Tensor], call: Callable[..., Tensor] = with_compared) -> _InPlaceTest:
    def function(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
        return _store(call(test, (0, 1), x, y), x, name)

    function.__name__ = function.__qualname__ = f"{test.__name__}_"
    function.__doc__ = f"Overwrite x with `{test.__name__}(x, y)`, as ones and zeros of x's own dtype."
    return method(function)


equal_ = _in_place(_C_ops.equal)
not_equal_ = _in_place(_C_ops.not_equal)
less_than_ = _in_place(_C_ops.less_than)
less_equal_ = _in_place(_C_ops.less_equal)
greater_than_ = _in_place(_C_ops.greater_than)
greater_equal_ = _in_place(_C_ops.greater_equal)
logical_and_ = _in_place(_C_ops.logical_and, with_operands)
logical_or_ = _in_place(_C_ops.logical_or, with_operands)
logical_xor_ = _in_place(_C_ops.logical_xor, with_operands)


@method
def logical_not_(x: Tensor, name: str | None = None) -> Tensor:
    """Overwrite x with ones where it is zero, and zeros elsewhere."""
    return _store(_C_ops.logical_not(x), x, name)


@method
def less_(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    """The same as `less_than_`."""
    return less_than_(x, y, name)


@method
def isposinf(x: Tensor, name: str | None = None) -> Tensor:
    return named(_C_ops.equal(x, as_operands(x, math.inf)[1]), name)


@method
def isneginf(x: Tensor, name: str | None = None) -> Tensor:
    return named(_C_ops.equal(x, as_operands(x, -math.inf)[1]), name)
