"""The modified Bessel functions of the first kind, of orders 0 and 1."""

from __future__ import annotations

import math

from opsmith.kernels.meta import Ops
from opsmith.runtime import ALL_DTYPES, composite, elementwise
from opsmith.runtime.tensor import Tensor

# Up to here the power series is summed, and beyond it the asymptotic one. Both reach double precision.
_NEAR = 20
# Each series as the ratios of its terms, the last first. The terms themselves would underflow in float32.
_POWER = tuple(tuple(1 / (k * (k + order)) for k in range(36, 0, -1)) for order in (0, 1))
_ASYMPTOTIC = tuple(tuple(((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(22, 0, -1)) for order in (0, 1))


def _series(ratios: tuple[float, ...], x: float) -> float:
    total = 1.0
    for at in range(len(ratios)):
        total = 1 + x * ratios[at] * total
    return total


def _unscaled(scaled: float, x: float) -> float:
    half = math.exp(0.5 * abs(x))  # the whole would overflow before the result does
    return math.copysign(half, scaled) if half == math.inf else scaled * half * half


@elementwise(dtypes=ALL_DTYPES)
def i0e(x: float) -> float:
    z = abs(float(x))
    near = _series(_POWER[0], 0.25 * z * z) * math.exp(-z)
    far = _series(_ASYMPTOTIC[0], 1 / z) / math.sqrt(z) / math.sqrt(2 * math.pi)
    return near if z <= _NEAR else far


@elementwise(dtypes=ALL_DTYPES)
def i1e(x: float) -> float:
    z = abs(float(x))
    near = _series(_POWER[1], 0.25 * z * z) * math.exp(-z) * 0.5 * z
    far = _series(_ASYMPTOTIC[1], 1 / z) / math.sqrt(z) / math.sqrt(2 * math.pi)
    return math.copysign(near if z <= _NEAR else far, float(x))


@elementwise(dtypes=ALL_DTYPES)
def i0(x: float) -> float:
    return _unscaled(i0e(x), float(x))


@elementwise(dtypes=ALL_DTYPES)
def i1(x: float) -> float:
    return _unscaled(i1e(x), float(x))


@composite
def i0_grad(ops: Ops, x: Tensor, out_grad: Tensor) -> Tensor:
    return out_grad * ops.i1(x)


@composite
def i0e_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    return out_grad * (ops.i1e(x) - ops.sign(x) * out)


@composite
def i1_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    return out_grad * (ops.i0(x) - _over_x(ops, out, x))


@composite
def i1e_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    return out_grad * (ops.i0e(x) - ops.sign(x) * out - _over_x(ops, out, x))


def _over_x(ops: Ops, first_order: Tensor, x: Tensor) -> Tensor:
    """It tends to a half at zero."""
    at_zero = ops.cast(x == 0, x.dtype)
    return (first_order + 0.5 * at_zero) / (x + at_zero)
