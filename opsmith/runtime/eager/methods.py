"""Turns the bindings that claim a `method` into Tensor methods and operators."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.backend import default_place
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.mode import casting, mode
from opsmith.runtime.core.roles import claim, roles
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.placement import place_of, tensor_on_device_of
from opsmith.runtime.eager.shadowing import shadow
from opsmith.runtime.tensor import Tensor, TensorBase

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
_UNARY = ("__neg__", "__pos__", "__abs__", "__invert__")
_NOT_REFLECTED = ("__rshift__",)
# With a Python number these are `x * factor + bias`, which needs no second tensor and rounds only once.
_AS_SCALE: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    "__add__": lambda number: (1.0, number),
    "__radd__": lambda number: (1.0, number),
    "__sub__": lambda number: (1.0, -number),
    "__rsub__": lambda number: (-1.0, number),
    "__mul__": lambda number: (number, -0.0),
    "__rmul__": lambda number: (number, -0.0),
}
_CONVERTIBLE = (numbers.Complex, np.ndarray, np.generic)
_constants: dict[Any, TensorBase] = {}


def method(function: F) -> F:
    """Make a function, whose first parameter is a tensor, a method of tensors and of a program's values."""
    name = function.__name__
    if shadow(name, function):
        return function
    if name in vars(Tensor):
        raise ValueError(f"{function.__module__} claims the method {name!r}, which is taken")
    claim(TensorBase, name, function, f"the method {name!r}")
    return function


def operator(name: str, binding: Callable[..., Any], *, compares: bool = False) -> None:
    reflected, as_scale = name.startswith("__r") and name not in _NOT_REFLECTED, _AS_SCALE.get(name)

    def apply(self: Any, other: Any) -> Any:
        if not isinstance(other, TensorBase):
            if as_scale and other.__class__ in (float, int) and self.dtype.is_inexact:
                return roles.scale(self, *as_scale(float(other)))
            if not isinstance(other, _CONVERTIBLE):
                return NotImplemented
            if self.dtype.is_half:
                other = comparable(other, self.dtype) if compares else other
                if not self.ndim:
                    return with_operands(binding, (0, 1), *((other, self) if reflected else (self, other)))
            other = as_operand(other, self.dtype, self, is_promoted=True)
        elif compares and (other._is_number or self._is_number):
            return with_compared(binding, (0, 1), self, other)
        return binding(other, self) if reflected else binding(self, other)

    function = binding if name in _UNARY else functools.wraps(binding, assigned=("__module__", "__doc__"))(apply)
    claim(TensorBase, name, function, f"the operator {name}")


def named(result: T, name: str | None) -> T:
    """Give a public function's result the `name` that its caller asked for."""
    if name is not None:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str or None, got {type(name).__name__}")
        items: Sequence[Any] = result if isinstance(result, (list, tuple)) else (result,)
        for index, item in enumerate(items):
            item.name = f"{name}_{index}" if index else name
    return result


def with_operands(binding: Callable[..., T], promoted: Sequence[int], *arguments: object) -> T:
    """Call a binding, with any numbers and arrays at the `promoted` positions made into tensors."""
    for position in promoted:
        if not isinstance(arguments[position], TensorBase):
            break
    else:
        return binding(*arguments)
    values = [arguments[position] for position in promoted]
    tensors = [value for value in values if isinstance(value, TensorBase)]
    like, near, filled = _leading_dtype(tensors), tensors[0] if tensors else None, list(arguments)
    for position, value in zip(promoted, values, strict=True):
        if isinstance(value, _CONVERTIBLE):
            filled[position] = as_operand(value, like, near, is_promoted=True)
    result = binding(*filled)
    if like is None or not like.is_half or any(isinstance(value, np.ndarray) for value in values):
        return result
    # Among operands that are all 0-d, a number's float32 has won the promotion.
    if isinstance(result, TensorBase) and not result.ndim and result.dtype is dtypes.float32:
        return cast(T, roles.cast(result, like))
    return result


def with_compared(binding: Callable[..., T], promoted: Sequence[int], *arguments: object) -> T:
    """`with_operands` for an op with the ComparisonTrait."""
    values = [arguments[position] for position in promoted]
    like = _leading_dtype([value for value in values if isinstance(value, TensorBase) and not value._is_number])
    if like is not None and like.is_half:
        arguments = tuple(comparable(x, like) if at in promoted else x for at, x in enumerate(arguments))
    return with_operands(binding, promoted, *arguments)


def comparable(value: Any, half: DType) -> Any:
    """A number as a tensor of dtype `half` would hold it, unless that is zero or infinite. Anything else stays."""
    if isinstance(value, (numbers.Real, np.floating)):
        return _rounded(float(value), half) or value
    if not (isinstance(value, TensorBase) and value._is_number):
        return value
    with casting(None):
        rounded = roles.cast(roles.cast(value, half), half.compute)
        number = ((rounded == 0) | rounded.isinf()).where(roles.cast(value, half.compute), rounded)
    number._is_number = True
    return number


@functools.lru_cache(256)
def _rounded(value: float, half: DType) -> float | None:
    with np.errstate(all="ignore"):
        rounded = float(np.float32(value).astype(half.numpy))  # through float32, as in every cast
    return rounded if math.isfinite(rounded) else None


def as_operands(*values: Any, near: Any = None) -> tuple[Any, ...]:
    """The values with numbers and arrays made into tensors, of a dtype that suits the tensors among them.

    They go on the first tensor's device, or if there is none on that of `near`. Beside half-precision tensors that
    are all 0-d a number is rounded, so arithmetic goes through `with_operands`.
    """
    tensors = [value for value in values if isinstance(value, TensorBase)]
    if len(tensors) == len(values):
        return values
    like, near = _leading_dtype(tensors), tensors[0] if tensors else near
    is_promoted = any(tensor.ndim for tensor in tensors)
    return tuple([as_operand(x, like, near, is_promoted) if isinstance(x, _CONVERTIBLE) else x for x in values])


def _leading_dtype(tensors: Sequence[TensorBase]) -> DType | None:
    return functools.reduce(dtypes.wider, [tensor.dtype for tensor in tensors]) if tensors else None


def as_operand(value: Any, like: DType | None, near: Any, is_promoted: bool = False) -> Any:
    """A number adapts to the tensor that it meets, unless it is of a higher kind or does not fit.

    As an input that its op promotes, it is float32 beside half precision, which is computed in float32.
    """
    if isinstance(value, np.ndarray):
        return tensor_on_device_of(value, near)
    value = value.item() if isinstance(value, np.generic) else value
    own = (
        dtypes.bool_
        if isinstance(value, bool)
        else dtypes.int64
        if isinstance(value, int)
        else dtypes.get_default_dtype()
    )
    if isinstance(value, complex):
        own = (like if like is not None and like.is_inexact else own).complex
    dtype = own if like is None or dtypes.outranks(own, like) else like
    # A 0-d operand never widens the result, so it can keep more range than its partner has.
    if dtype.kind == "int" and not np.iinfo(dtype.numpy).min <= value <= np.iinfo(dtype.numpy).max:
        if not -(1 << 63) <= value < 1 << 63:
            raise OverflowError(f"the number {value} does not fit in int64")
        dtype = dtypes.int64
    if is_promoted and dtype is like:
        dtype = dtype.compute
    if mode.handler is not None:
        return _number(value, dtype, place_of(near), is_promoted)
    place = near._layout.backend if isinstance(near, Tensor) else default_place[0]
    key = (repr(value) if not value or dtype.is_complex else value, dtype, place, is_promoted)
    found = _constants.get(key)
    return remember(_constants, key, _number(value, dtype, place, is_promoted), 256) if found is None else found


def _number(value: complex, dtype: DType, place: object, is_promoted: bool) -> TensorBase:
    tensor = roles.full((), value, dtype, place)
    tensor._is_number = is_promoted
    return cast(TensorBase, tensor)
