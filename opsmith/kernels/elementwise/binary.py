"""Functions of two or more numbers, beyond the four operations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.elementwise import complex_forms
from opsmith.kernels.elementwise.arithmetic import add, product_over
from opsmith.runtime import (
    ALL_DTYPES,
    COMPLEX,
    INTEGERS,
    NUMBERS,
    Buffer,
    Context,
    Meta,
    composite,
    elementwise,
    infer_meta,
    lowering,
    shapes_agree,
)
from opsmith.runtime.compiler.intrinsics import Intrinsic, types
from opsmith.runtime.compiler.slopes import times


def _are_integers(typing: Any, x: Any, y: Any) -> Any:
    """Whether neither is a float. It is a constant, so what it guards costs floats nothing."""
    answer = not isinstance(x, types.Float) and not isinstance(y, types.Float)
    return types.boolean(x, y), lambda context, *_: context.get_constant(types.boolean, answer)


_integers = Intrinsic(_are_integers, lambda x, y: not any(isinstance(value, (float, np.floating)) for value in (x, y)))


def _power(x: float, y: float) -> float:
    if _integers(x, y) and x == 0 and y < 0:
        raise ZeroDivisionError("the integer 0 has no negative power")
    return x**y  # type: ignore[no-any-return]


@elementwise(dtypes=NUMBERS, on_complex=complex_forms.power)
def power(x: float, y: float) -> float:
    return _power(x, y)


@elementwise(dtypes=NUMBERS, on_complex=complex_forms.power)
def power_of_number(x: float, y: float) -> float:
    # y is the same for every element, so this test is made once, outside the loop.
    return x * x * x if y == 3 else _power(x, y)


def _by_base(x: float, y: float, out_grad: float) -> float:
    raised = x ** (y if y < 0 else y - 1)  # a negative power is finite where the next lower one may not be
    if y < 0:
        return y * product_over(raised, out_grad, x)
    return 0.0 if y == 0 else times(y * raised, out_grad)


def _by_base_of_number(x: float, y: float, out_grad: float) -> float:
    return times(3 * x * x, out_grad) if y == 3 else _by_base(x, y, out_grad)


power._gradients[0], power_of_number._gradients[0] = _by_base, _by_base_of_number


@elementwise(dtypes=ALL_DTYPES)
def maximum(x: float, y: float) -> float:
    return x if x > y or x != x else y


@elementwise(dtypes=ALL_DTYPES)
def minimum(x: float, y: float) -> float:
    return x if x < y or x != x else y


def _share(x: float, y: float, out_grad: float) -> float:
    """What x gets if the larger one wins."""
    return out_grad if x > y else 0.5 * out_grad if x == y else 0.0


@elementwise
def maximum_grad(x: float, y: float, out_grad: float) -> tuple[float, float]:
    return _share(x, y, out_grad), _share(y, x, out_grad)


@elementwise
def minimum_grad(x: float, y: float, out_grad: float) -> tuple[float, float]:
    return _share(y, x, out_grad), _share(x, y, out_grad)


@elementwise(dtypes=NUMBERS)
def fmax(x: float, y: float) -> float:
    return x if x >= y or y != y else y


@elementwise(dtypes=NUMBERS)
def fmin(x: float, y: float) -> float:
    return x if x <= y or y != y else y


@elementwise(dtypes=NUMBERS)
def floor_divide(x: float, y: float) -> float:
    if _integers(x, y) and y == 0:
        raise ZeroDivisionError("integer division by zero")
    return x // y


@elementwise(dtypes=NUMBERS)
def remainder(x: float, y: float) -> float:
    if _integers(x, y) and y == 0:
        raise ZeroDivisionError("integer remainder by zero")
    return x % y


@elementwise(dtypes=ALL_DTYPES)
def atan2(x: float, y: float) -> float:
    return math.atan2(x, y)


@elementwise(dtypes=NUMBERS)
def hypot(x: float, y: float) -> float:
    return math.hypot(float(x), float(y))


@elementwise(dtypes=NUMBERS)
def copysign(x: float, y: float) -> float:
    return x if math.copysign(1.0, float(x)) == math.copysign(1.0, float(y)) else -x


@elementwise(dtypes=INTEGERS)
def gcd(x: int, y: int) -> int:
    a, b = np.int64(x), np.int64(y)
    while b != 0:
        a, b = b, a % b
    return int(abs(a))


@elementwise
def lerp(x: float, y: float, weight: float) -> float:
    return x + weight * (y - x) if weight < 0.5 else y - (1 - weight) * (y - x)


@infer_meta
def AddNInferMeta(inputs: list[Meta]) -> Meta:
    if any(x.dtype is not inputs[0].dtype or not shapes_agree(x.shape, inputs[0].shape) for x in inputs):
        raise ValueError("the inputs must have one shape and dtype")
    return Meta(map(max, zip(*(x.shape for x in inputs), strict=True)), inputs[0].dtype)


@lowering(dtypes=(*NUMBERS, *COMPLEX))
def add_n(ctx: Context, inputs: list[Buffer], out: Buffer) -> None:
    total = inputs[0]
    running = ctx.scratch(out.shape, out.dtype.compute) if out.dtype.is_half else out
    for x in inputs[1:]:
        ctx.map(add, total, x, out=running)
        total = running
    ctx.copy(total, out)


@composite
def add_n_grad(ops: Any, inputs: list[Any], out_grad: Any) -> Any:
    return [out_grad] * len(inputs)


@elementwise(dtypes=NUMBERS)
def heaviside(x: float, y: float) -> float:
    return y if x == 0 else 1 if x > 0 else 0 if x < 0 else x


@lowering(dtypes=("float32", "float64"))
def nextafter(ctx: Context, x: Buffer, y: Buffer, out: Buffer) -> None:
    x, y = ctx.contiguous(x, out.dtype), ctx.contiguous(y, out.dtype)
    infinity = int(np.array(np.inf, x.dtype.numpy).view(x.bits().dtype.numpy))
    ctx.map(_next_bits, x.bits(), y.bits(), (1 << 8 * x.dtype.itemsize - 1) - 1, infinity, out=out.bits())


@elementwise(dtypes=("int32", "int64"))
def _next_bits(x: int, y: int, mask: int, infinity: int) -> int:
    """As integers, floats of one sign are in the order of their magnitudes."""
    size, aim = x & mask, y & mask
    if size > infinity:
        return x
    if aim > infinity or x == y or size | aim == 0:
        return y
    if size == 0:
        return y - aim + 1
    return x + 1 if (x < 0) == (y < 0) and aim > size else x - 1
