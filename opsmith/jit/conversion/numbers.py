"""Python numbers that depend on tensors. Each is a 0-d bool, int64 or float64 value that keeps Python's arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.state import current, running
from opsmith.runtime import dtypes
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.core import Value
from opsmith.runtime.mode import no_grad
from opsmith.runtime.roles import roles
from opsmith.runtime.tensor import TensorBase

_DTYPES = {"bool": dtypes.bool_, "int": dtypes.int64, "float": dtypes.float64}
_BITWISE = (operator.and_, operator.or_, operator.xor)


def is_symbolic(thing: Any) -> bool:
    return isinstance(thing, Value) and running.trace is not None and thing in running.trace.numbers


def is_number(thing: Any) -> bool:
    return isinstance(thing, (int, float, np.integer, np.floating, np.bool_)) or is_symbolic(thing)


def refuse_as_key(key: Any) -> None:
    if any(map(is_symbolic, key if isinstance(key, tuple) else [key])):
        raise refusal("a number that depends on a tensor cannot be a key of a dict or a set")


def marked(value: Any) -> Any:
    current().numbers.add(value)
    return value


def dtype_of(number: Any) -> DType:
    if isinstance(number, TensorBase):
        return _DTYPES[number.dtype.kind]
    is_bool, is_int = isinstance(number, (bool, np.bool_)), isinstance(number, (int, np.integer))
    return _DTYPES["bool" if is_bool else "int" if is_int else "float"]


def widest(*kinds: DType) -> DType:
    return max(kinds, key=list(_DTYPES.values()).index)


def beside(own: DType, tensor: DType) -> DType:
    """The dtype that a number takes when it meets a tensor."""
    if not dtypes.outranks(own, tensor):
        return tensor
    return dtypes.get_default_dtype() if own.kind == "float" else own


def as_tensor(number: Any, dtype: DType) -> Any:
    if not isinstance(number, TensorBase):
        return roles.full((), number.item() if isinstance(number, np.generic) else number, dtype)
    return number if number.dtype is dtype else _C_ops.cast(number, dtype)


def item(tensor: Any, dtype: DType | None = None) -> Any:
    """What `item()`, `bool`, `int` or `float` gives: a copy, through which no gradient flows."""
    if tensor.size not in (1, -1):
        raise ValueError(f"only a one-element tensor converts to a Python number, got shape {tensor.shape}")
    dtype = dtype or dtype_of(tensor)
    if is_symbolic(tensor) and tensor.dtype is dtype:
        return tensor
    with no_grad():
        scalar = _C_ops.reshape(tensor, []) if tensor.ndim else tensor
        return marked(_C_ops.assign(scalar) if scalar.dtype is dtype else _C_ops.cast(scalar, dtype))


def element(tensor: Any, *index: Any) -> Any:
    return item(tensor.reshape([-1])[index[0]] if len(index) == 1 else tensor[index] if index else tensor)


def size_of(tensor: Any, axis: int) -> Any:
    size = tensor.shape[axis]
    return size if size >= 0 else item(_C_ops.shape(tensor)[axis])


def apply(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """A binary operator, one of whose operands is a symbolic number."""
    if is_number(a) and is_number(b):
        dtype = widest(dtype_of(a), dtype_of(b), dtypes.bool_ if function in _BITWISE else dtypes.int64)
        if function is operator.truediv or (function is operator.pow and not is_symbolic(b) and b < 0):
            dtype = dtypes.float64
        return marked(function(as_tensor(a, dtype), as_tensor(b, dtype)))
    if isinstance(a, TensorBase) and isinstance(b, TensorBase):
        number, tensor = (a, b) if is_symbolic(a) else (b, a)
        number = as_tensor(number, beside(number.dtype, tensor.dtype))
        return function(tensor, number) if tensor is a else function(number, tensor)
    return function(a, b)
