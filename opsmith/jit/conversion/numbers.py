"""Python numbers that depend on tensors. Each is a 0-d bool, int64 or float64 value that keeps Python's arithmetic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.jit.conversion import checks
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.state import current, running
from opsmith.runtime import dtypes
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import TensorBase

_DTYPES = {"bool": dtypes.bool_, "int": dtypes.int64, "float": dtypes.float64}
_BITWISE = (operator.and_, operator.or_, operator.xor)
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_TOO_LARGE = "an int that depends on a tensor does not fit in 64 bits here"
_SMALL_STEP = 1 << 16  # a counter cannot run out of bits in steps of this size


def is_symbolic(thing: Any) -> bool:
    return isinstance(thing, Value) and running.trace is not None and thing in running.trace.numbers


def is_number(thing: Any) -> bool:
    return isinstance(thing, (int, float, np.integer, np.floating, np.bool_)) or is_symbolic(thing)


def refuse_as_key(key: Any) -> None:
    if any(map(is_symbolic, key if isinstance(key, tuple) else [key])):
        raise refusal("a number that depends on a tensor cannot be a key of a dict or a set")


def marked(value: Any) -> Any:
    current().numbers.add(value)
    value._is_number = True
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


def exactly(number: Any, dtype: DType) -> Any:
    """`as_tensor`, refused in a run where that would change an int."""
    fits_any = not is_symbolic(number) and 0 <= number <= 127
    if fits_any or dtype_of(number).kind != "int" or dtype is dtypes.int64:
        return as_tensor(number, dtype)
    whole = as_tensor(number, dtypes.int64)
    narrow = as_tensor(whole, dtype)
    return checks.refused(narrow, as_tensor(narrow, dtypes.int64) != whole, f"an int does not fit in {dtype} here")


def item(tensor: Any, dtype: DType | None = None) -> Any:
    """What `item()`, `bool`, `int` or `float` gives: a copy, through which no gradient flows."""
    if tensor.size not in (1, -1):
        raise ValueError(f"only a one-element tensor converts to a Python number, got shape {tensor.shape}")
    if tensor.dtype.is_complex and dtype is not dtypes.bool_:
        raise refusal("a complex tensor cannot become a Python number here; convert its real() and imag()")
    dtype = dtype or dtype_of(tensor)
    if is_symbolic(tensor) and tensor.dtype is dtype:
        return tensor
    with no_grad():
        scalar = _C_ops.reshape(tensor, []) if tensor.ndim else tensor
        if scalar.dtype.kind == "float" and dtype.kind == "int":
            scalar = _integral(scalar)
        return marked(_C_ops.assign(scalar) if scalar.dtype is dtype else _C_ops.cast(scalar, dtype))


def _integral(real: Any) -> Any:
    """A float that is about to become an int."""
    real = as_tensor(real, dtypes.float64)
    real = checks.checked(real, _C_ops.isnan(real), ValueError("cannot convert float NaN to integer"))
    real = checks.checked(real, abs(real) == math.inf, OverflowError("cannot convert float infinity to integer"))
    return checks.refused(real, abs(real) >= 2.0**63, _TOO_LARGE)


def rounded(op: Callable[[Any], Any], tensor: Any) -> Any:
    """`math.floor` or `math.ceil`."""
    return item(op(item(tensor)) if tensor.dtype.kind == "float" else tensor, dtypes.int64)


def real_function(op: Callable[[Any], Any], tensor: Any) -> Any:
    """One of `math`'s, which raise where an op gives NaN or an infinity."""
    argument = item(tensor, dtypes.float64)
    result = op(argument)
    is_outside = (_C_ops.isnan(result) & ~_C_ops.isnan(argument)) | (result == -math.inf)
    result = checks.checked(result, is_outside, ValueError("math domain error"))
    if op is _C_ops.exp:
        overflows = (result == math.inf) & _C_ops.isfinite(argument)
        result = checks.checked(result, overflows, OverflowError("math range error"))
    return marked(result)


def element(tensor: Any, *index: Any) -> Any:
    return item(tensor.reshape([-1])[index[0]] if len(index) == 1 else tensor[index] if index else tensor)


def size_of(tensor: Any, axis: int) -> Any:
    size = tensor.shape[axis]
    return size if size >= 0 else item(_C_ops.shape(tensor)[axis])


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """An operator, whose operands may be symbolic numbers."""
    if not any(map(is_symbolic, operands)):
        return function(*operands)
    if len(operands) == 1:
        return marked(function(as_tensor(operands[0], widest(operands[0].dtype, dtypes.int64))))
    a, b = operands
    if isinstance(a, complex) or isinstance(b, complex):
        raise refusal("a number that depends on a tensor cannot become complex; keep it a tensor")
    if is_number(a) and is_number(b):
        return marked(_arithmetic(function, a, b))
    if isinstance(a, TensorBase) and isinstance(b, TensorBase):
        number, tensor = (a, b) if is_symbolic(a) else (b, a)
        if tensor.dtype.is_half:
            return _with_half(function, tensor, number, tensor is a)
        if not (tensor.ndim and number.dtype.kind == tensor.dtype.kind == "int"):  # else it keeps its range
            dtype = beside(number.dtype, tensor.dtype)
            number = exactly(number, dtype) if dtype.kind == "int" else as_tensor(number, dtype)
        return function(tensor, number) if tensor is a else function(number, tensor)
    return function(a, b)


def _with_half(function: Callable[[Any, Any], Any], tensor: Any, number: Any, is_tensor_first: bool) -> Any:
    """As in eager mode, the number is taken in float32, and the result is rounded once."""
    number = _C_ops.cast(number, dtypes.float32)
    number._is_number = True
    result = function(tensor, number) if is_tensor_first else function(number, tensor)
    return result if tensor.ndim or result.dtype is not dtypes.float32 else _C_ops.cast(result, tensor.dtype)


def _arithmetic(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Where an op's result is not Python's, the program raises what Python does, or else refuses."""
    dtype = widest(dtype_of(a), dtype_of(b), dtypes.bool_ if function in _BITWISE else dtypes.int64)
    if function is operator.truediv or (function is operator.pow and not is_symbolic(b) and b < 0):
        dtype = dtypes.float64
    x, y = as_tensor(a, dtype), as_tensor(b, dtype)
    if function in DIVISIONS and (is_symbolic(b) or b == 0):
        y = checks.checked(y, y == 0, ZeroDivisionError("division by zero"))
    if function in (operator.lshift, operator.rshift):
        y = checks.checked(y, y < 0, ValueError("negative shift count"))
        y = _C_ops.minimum(y, as_tensor(63, dtype))
    if function is operator.pow:
        y = checks.checked(y, (x == 0) & (y < 0), ZeroDivisionError("0.0 cannot be raised to a negative power"))
        if dtype.kind == "float":
            return _real_power(x, y)
        y = checks.refused(y, y < 0, "a tensor decides whether this power is an int or a float; make its base a float")
    if dtype.kind == "int" and _may_overflow(function, a, b):
        wide = as_tensor(x, dtypes.float64), as_tensor(y, dtypes.float64)
        estimate = wide[0] * 2.0 ** wide[1] if function is operator.lshift else function(*wide)
        y = checks.refused(y, abs(estimate) >= 2.0**63, _TOO_LARGE)
    return function(x, y)


def _real_power(x: Any, y: Any) -> Any:
    result, are_finite = x**y, _C_ops.isfinite(x) & _C_ops.isfinite(y)
    result = checks.refused(result, are_finite & _C_ops.isnan(result), "this power is a complex number")
    overflows = are_finite & ~_C_ops.isfinite(result)
    return checks.checked(result, overflows, OverflowError("Numerical result out of range"))


def _may_overflow(function: Callable[[Any, Any], Any], a: Any, b: Any) -> bool:
    if function not in (operator.add, operator.sub, operator.mul):
        return function in (operator.pow, operator.lshift)
    limit = 1 if function is operator.mul else _SMALL_STEP
    return not any(x.dtype is dtypes.bool_ if is_symbolic(x) else abs(x) <= limit for x in (a, b))
