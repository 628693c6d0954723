"""The modified Bessel functions of the first kind, of orders 0 and 1."""

from __future__ import annotations

import math

from opsmith.kernels.meta import Ops
from opsmith.runtime import ALL_DTYPES, composite, elementwise
from opsmith.runtime.tensor import Tensor

# Up to here the power series is summed, and beyond it the asymptotic one. Both reach double precision.
_NEAR = 20


def _in_sixes(ratios: list[float]) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(ratios[at : at + 6]) for at in range(0, len(ratios), 6))


# Each series as the ratios of its terms. The terms themselves would underflow in float32.
_POWER = tuple(_in_sixes([1 / (k * (k + order)) for k in range(1, 37)]) for order in (0, 1))
_ASYMPTOTIC = tuple(_in_sixes([((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 25)]) for order in (0, 1))


def _six_terms(ratios: tuple[float, ...], x: float, rest: float) -> float:
    """Written out, since an inner loop would keep the outer one from vectorising."""
    a, b, c, d, e, f = ratios
    return 1 + x * a * (1 + x * b * (1 + x * c * (1 + x * d * (1 + x * e * (1 + x * f * rest)))))


def _series(ratios: tuple[tuple[float, ...], ...], x: float, rest: float) -> float:
    """The first 24 terms."""
    return _six_terms(ratios[0], x, _six_terms(ratios[1], x, _six_terms(ratios[2], x, _six_terms(ratios[3], x, rest))))


def _power_series(ratios: tuple[tuple[float, ...], ...], z: float) -> float:
    x = 0.25 * z * z
    return _series(ratios, x, _six_terms(ratios[4], x, _six_terms(ratios[5], x, 1.0)))


def _unscaled(scaled: float, x: float) -> float:
    half = math.exp(0.5 * abs(x))  # the whole would overflow before the result does
    return math.copysign(half, scaled) if half == math.inf else scaled * half * half


@elementwise(dtypes=ALL_DTYPES)
def i0e(x: float) -> float:
    z = abs(float(x))
    near = _power_series(_POWER[0], z) * math.exp(-z)
    far = _series(_ASYMPTOTIC[0], 1 / z, 1.0) / math.sqrt(z) / math.sqrt(2 * math.pi)
    return near if z <= _NEAR else far


@elementwise(dtypes=ALL_DTYPES)
def i1e(x: float) -> float:
    z = abs(float(x))
    near = _power_series(_POWER[1], z) * math.exp(-z) * 0.5 * z
    far = _series(_ASYMPTOTIC[1], 1 / z, 1.0) / math.sqrt(z) / math.sqrt(2 * math.pi)
    return math.copysign(near if z <= _NEAR else far, float(x))


@elementwise(dtypes=ALL_DTYPES)
def i0(x: float) -> float:
    return _unscaled(i0e(x), float(x))


@elementwise(dtypes=ALL_DTYPES)
def i1(x: float) -> float:
    return _unscaled(i1e(x), float(x))


@composite
def i0_grad(ops: Ops, x: Tensor, out_grad: Tensor) -> Tensor:
    slope: Tensor = ops.i1(x)
    return out_grad * slope


@composite
def i0e_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    slope: Tensor = ops.i1e(x) - ops.sign(x) * out
    return out_grad * slope


@composite
def i1_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    slope: Tensor = ops.i0(x) - _over_x(ops, out, x)
    return out_grad * slope


@composite
def i1e_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    slope: Tensor = ops.i0e(x) - ops.sign(x) * out - _over_x(ops, out, x)
    return out_grad * slope


def _over_x(ops: Ops, first_order: Tensor, x: Tensor) -> Tensor:
    """It tends to a half at zero."""
    at_zero: Tensor = ops.cast(x == 0, x.dtype)
    return (first_order + 0.5 * at_zero) / (x + at_zero)
