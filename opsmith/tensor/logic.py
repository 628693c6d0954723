"""Comparisons and selection."""

from __future__ import annotations

from typing import Any

from opsmith.generated import _C_ops
from opsmith.runtime.methods import as_operands, method, named

__all__ = [
    "allclose",
    "bitwise_left_shift",
    "bitwise_left_shift_",
    "bitwise_right_shift",
    "bitwise_right_shift_",
    "where",
    "where_",
]


@method
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """x where `condition` is set, and y elsewhere. With neither, the indices of the set elements, an axis each."""
    if x is None and y is None:
        return named(condition.nonzero(as_tuple=True), name)
    return named(_C_ops.where(condition, *as_operands(x, y)), name)


@method
def where_(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """Overwrite x with y where `condition` is not set."""
    return named(_C_ops.where_(condition, x, as_operands(x, y)[1]), name)


@method
def allclose(
    x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False, name: str | None = None
) -> Any:
    """One bool, set if `isclose` holds for every element."""
    return named(_C_ops.isclose(*as_operands(x, y), rtol, atol, equal_nan).all(), name)


@method
def bitwise_left_shift(x: Any, y: Any, is_arithmetic: bool = True, out: None = None, name: str | None = None) -> Any:
    """x << y. Arithmetic and logical shifts to the left are the same."""
    return named(_C_ops.bitwise_left_shift(*_shift_operands(x, y, True, out)), name)


@method
def bitwise_left_shift_(x: Any, y: Any, is_arithmetic: bool = True, out: None = None, name: str | None = None) -> Any:
    return named(_C_ops.bitwise_left_shift_(*_shift_operands(x, y, True, out)), name)


@method
def bitwise_right_shift(x: Any, y: Any, is_arithmetic: bool = True, out: None = None, name: str | None = None) -> Any:
    """x >> y, keeping the sign."""
    return named(_C_ops.bitwise_right_shift(*_shift_operands(x, y, is_arithmetic, out)), name)


@method
def bitwise_right_shift_(x: Any, y: Any, is_arithmetic: bool = True, out: None = None, name: str | None = None) -> Any:
    return named(_C_ops.bitwise_right_shift_(*_shift_operands(x, y, is_arithmetic, out)), name)


def _shift_operands(x: Any, y: Any, is_arithmetic: bool, out: object) -> tuple[Any, ...]:
    if not is_arithmetic:
        raise NotImplementedError("bitwise_right_shift: is_arithmetic=False is not supported; mask the result instead")
    if out is not None:
        raise NotImplementedError("a shift does not support `out`; use its in-place form")
    return as_operands(x, y)
