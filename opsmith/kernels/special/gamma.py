"""The logarithm of the gamma function, and its derivatives."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Ops
from opsmith.runtime import ALL_DTYPES, Buffer, Context, composite, elementwise, lowering
from opsmith.runtime.tensor import Tensor

_SHIFT = 10  # from here on, the asymptotic series reach double precision
# The Bernoulli numbers from B(16) down to B(2).
_BERNOULLI = (-3617 / 510, 7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)
_OVER_INDEX = tuple(number / (16 - 2 * at) for at, number in enumerate(_BERNOULLI))
_OVER_FACTORIAL = tuple(number / math.factorial(16 - 2 * at) for at, number in enumerate(_BERNOULLI))


def _series(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0 * x
    for at in range(len(coefficients)):
        total = (total + coefficients[at]) * x
    return total


@elementwise(dtypes=ALL_DTYPES)
def lgamma(x: float) -> float:
    return math.lgamma(x)


@elementwise(dtypes=ALL_DTYPES)
def digamma(x: float) -> float:
    z = float(1 - x if x < 0 else x)
    far = z + _SHIFT
    value = math.log(far) - 0.5 / far - _series(_OVER_INDEX, 1 / (far * far))
    for k in range(1, _SHIFT):
        value -= 1 / (z + (_SHIFT - k))
    value -= 1 / z
    if x < 0:
        fraction = float(x - round(x))
        return math.nan if fraction == 0 else value - math.pi / math.tan(math.pi * fraction)
    return value


@lowering(dtypes=ALL_DTYPES)
def polygamma(ctx: Context, x: Buffer, n: int, out: Buffer) -> None:
    x = ctx.contiguous(x, out.dtype)
    if n < 2:
        ctx.map(_trigamma if n else digamma, x, out=out)
    else:
        ctx.map(_higher_polygamma, x, n, out=out)


@composite
def polygamma_grad(ops: Ops, x: Tensor, out_grad: Tensor, n: int) -> Tensor:
    slope: Tensor = ops.polygamma(x, n + 1)
    return out_grad * slope


@elementwise
def _trigamma(x: float) -> float:
    z = float(1 - x if x < 0 else x)
    inverse = 1 / (z + _SHIFT)
    value = inverse * (1 + 0.5 * inverse + _series(_BERNOULLI, inverse * inverse))
    for k in range(_SHIFT):
        value += 1 / (z + (_SHIFT - 1 - k)) ** 2
    return (math.pi / math.sin(math.pi * (x - round(x)))) ** 2 - value if x < 0 else value


@elementwise
def _higher_polygamma(x: float, n: int) -> float:
    z, sign = np.float64(x), 1 if n % 2 else -1
    if not z < 0:
        return float(sign * _scaled_zeta(n, z))
    # The terms of the sum that lie below zero are those of two more sums, so a large negative x needs no long loop.
    fraction = z - math.floor(z)
    return float(sign * _scaled_zeta(n, fraction) + _scaled_zeta(n, 1 - fraction) - _scaled_zeta(n, 1 - z))


def _power(base: float, exponent: int) -> float:
    product = np.float64(1)
    while exponent > 1:
        product *= base if exponent & 1 else 1.0
        base, exponent = base * base, exponent >> 1
    return product * base


def _scaled_zeta(n: int, x: float) -> float:
    """n! times the sum of (x + k) ** -(n + 1) over all k, by the Euler-Maclaurin formula."""
    log_factorial, total = math.lgamma(np.float64(n + 1)), np.float64(0)
    far, root = x + _SHIFT + 2 * n, math.exp(log_factorial / (n + 1))  # n! itself would overflow
    for k in range(_SHIFT + 2 * n):
        term = _power(root / (x + k), n + 1)
        total += term
        if term < 1e-18 * total / far:
            return total
    tail = np.float64(0)
    for at in range(len(_OVER_FACTORIAL)):
        power = 2 * (len(_OVER_FACTORIAL) - at) + n
        tail = tail * power * (power + 1) / (far * far) + _OVER_FACTORIAL[at]
    return total + math.exp(log_factorial - n * math.log(far)) * (
        1 / np.float64(n) + (0.5 + tail * (n + 1) / far) / far
    )


@composite
def multigammaln(ops: Ops, x: Tensor, p: int) -> Tensor:
    total: Tensor = ops.add_n([ops.lgamma(x - k / 2) for k in range(p)])
    return total + p * (p - 1) / 4 * math.log(math.pi)
