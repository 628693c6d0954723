"""Python's operators and NumPy's protocols on traced values. Each hands its call to the table."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np

from opsmith.arraywise.array import Array, Traced, TracedNumber, as_array
from opsmith.arraywise.dispatch import dispatch
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.table import TABLE, name_of
from opsmith.arraywise.terms import Op
from opsmith.runtime.core.meta import SymbolicSize

F = TypeVar("F", bound=Callable[..., object])
_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


def _method_of(owner: type) -> Callable[[F], F]:
    def add(function: F) -> F:
        setattr(owner, function.__name__, function)
        return function

    return add


@_method_of(Traced)
def __array_function__(
    self: Traced, function: Op, types: object, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    return dispatch(function, *args, **kwargs)


@_method_of(Traced)
def __array_ufunc__(self: Traced, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> object:
    if method == "__call__":
        return dispatch(ufunc, *inputs, **kwargs)
    return dispatch(getattr(np.ufunc, method), ufunc, *inputs, **kwargs)


@_method_of(Traced)
def __divmod__(self: Traced, other: object) -> tuple[object, object]:
    return _operate("floordiv", np.floor_divide, self, other), _operate("mod", np.remainder, self, other)


@_method_of(Traced)
def __rdivmod__(self: Traced, other: object) -> tuple[object, object]:
    return _operate("floordiv", np.floor_divide, other, self), _operate("mod", np.remainder, other, self)


@_method_of(Array)
def __getitem__(self: Array, index: object) -> object:
    return dispatch(np.ndarray.__getitem__, self, index)


@_method_of(Array)
def __setitem__(self: Array, index: object, value: object) -> None:
    dispatch(np.ndarray.__setitem__, self, index, value)


@_method_of(Array)
def __contains__(self: Array, value: object) -> bool:
    return bool(dispatch(np.any, self == value))


def _attribute(self: Array, name: str) -> object:
    original = None if name.startswith("_") else getattr(np.ndarray, name, None)
    if original is None:
        raise AttributeError(f"an ndarray has no attribute {name!r}")
    if callable(original):
        return functools.partial(dispatch, original, self)
    if original not in TABLE:
        raise unsupported(name_of(original))
    return dispatch(original, self)


def _operate(name: str, ufunc: np.ufunc, *operands: object) -> object:
    if name in ("eq", "ne") and isinstance(operands[0], TracedNumber) and isinstance(operands[1], str | None):
        return name == "ne"
    if not any(isinstance(x, Array) for x in operands) and any(isinstance(x, list | tuple | str) for x in operands):
        return NotImplemented  # as a number does, so that `[0] * n` repeats the list
    if name == "pow" and isinstance(operands[0], TracedNumber) and type(operands[1]) is int and operands[1] < 0:
        operands = operands[0], float(operands[1])
    if not all(isinstance(x, TracedNumber) or type(x) in (bool, int, float) for x in operands):
        return dispatch(ufunc, *operands)
    if name in ("eq", "ne") and operands[0] is operands[1] and cast(TracedNumber, operands[0]).python_type is int:
        return name == "eq"
    plain = [x.symbol if isinstance(x, TracedNumber) else x for x in operands]
    if all(x is not None and not isinstance(x, float) for x in plain) and name != "truediv":
        result = getattr(operator, f"__{name}__")(*plain)
        if name in _COMPARISONS:
            return bool(result)
        return TracedNumber.symbolic(result) if isinstance(result, SymbolicSize) else result
    if name not in ("and", "or", "xor"):  # Python's bools count as integers
        operands = tuple(TracedNumber(as_array(x).to(int).term) if _is_bool(x) else x for x in operands)
    return TracedNumber(as_array(dispatch(ufunc, *operands)).term)


def _is_bool(number: object) -> bool:
    return isinstance(number, TracedNumber) and number.python_type is bool


def _add_operators(name: str, ufunc: np.ufunc) -> None:
    def forward(*operands: object) -> object:
        return _operate(name, ufunc, *operands)

    def in_place(self: Array, other: object) -> object:
        return forward(self, other) if self.is_scalar else dispatch(ufunc, self, other, out=self)

    setattr(Traced, f"__{name}__", forward)
    if name in _BINARY:
        setattr(Traced, f"__r{name}__", lambda self, other: forward(other, self))
        setattr(Array, f"__i{name}__", in_place)


for _name, _ufunc in (_BINARY | _COMPARISONS | _UNARY).items():
    _add_operators(_name, _ufunc)
Array.__getattr__ = _attribute  # type: ignore[attr-defined]
