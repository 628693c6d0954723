"""The parts of a number, and small pieces of arithmetic."""

from __future__ import annotations

import math

from opsmith.kernels.elementwise.arithmetic import add
from opsmith.kernels.elementwise.binary import gcd
from opsmith.runtime import (
    INTEGERS,
    NUMBERS,
    Buffer,
    Context,
    Meta,
    Number,
    elementwise,
    infer_meta,
    lowering,
)


def _gap(x: float, y: float) -> float:
    """x - y, which is 0 for equal infinities too."""
    return 0.0 if x == y and math.isinf(x) else x - y


@elementwise(dtypes=NUMBERS)
def logaddexp(x: float, y: float) -> float:
    a, b = float(x), float(y)
    return (a if a > b else b) + math.log1p(math.exp(-abs(_gap(a, b))))


@elementwise
def logaddexp_grad(x: float, y: float, out_grad: float) -> tuple[float, float]:
    gap = _gap(x, y)
    return out_grad / (1 + math.exp(-gap)), out_grad / (1 + math.exp(gap))


@elementwise(dtypes=INTEGERS)
def lcm(x: int, y: int) -> int:
    return abs(x // max(gcd(x, y), 1) * y)


@elementwise(dtypes=NUMBERS)
def frac(x: float) -> float:
    return float(x) - math.trunc(float(x))


@elementwise
def frexp(x: float) -> tuple[float, float]:
    exponent = math.floor(math.log2(abs(x))) + 1.0 if 0 < abs(x) < math.inf else 0.0
    half = math.floor(exponent / 2)  # the whole power of two may not be a float
    mantissa = x * 2.0**-half * 2.0 ** (half - exponent)
    slip = 1.0 if 1 <= abs(mantissa) < math.inf else -1.0 if 0 < abs(mantissa) < 0.5 else 0.0  # of a rounded logarithm
    return mantissa * (0.5 if slip > 0 else 1 - slip), exponent + slip


@elementwise(dtypes=NUMBERS)
def signbit(x: float) -> bool:
    return math.copysign(1.0, float(x)) < 0


@infer_meta
def IncrementInferMeta(x: Meta) -> Meta:
    if x.size not in (1, -1):
        raise ValueError("x must have one element")
    return x


@lowering(dtypes=NUMBERS)
def increment(ctx: Context, x: Buffer, value: Number, out: Buffer) -> None:
    step = ctx.scratch((), x.dtype.compute)
    ctx.fill(step, value)
    ctx.map(add, x, step, out=out)


@elementwise(dtypes=("int32", "int64"))
def shard_index(index: int, index_num: int, nshards: int, shard_id: int, ignore_value: int) -> int:
    if not 0 <= index < index_num:
        raise IndexError(f"index {index} is out of range for {index_num} indices")
    size = (index_num - 1) // nshards + 1
    return index % size if index // size == shard_id else ignore_value
