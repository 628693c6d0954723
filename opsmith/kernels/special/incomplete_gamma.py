"""The regularised incomplete gamma functions, P and Q. They are computed in double precision."""

from __future__ import annotations

import math

import numpy as np

from opsmith.runtime import elementwise

_EPSILON = 1e-16
_HUGE = 1e7  # the series take about sqrt(a) terms, and from here on one term of Temme's expansion is as exact


@elementwise
def gammainc(a: float, x: float) -> float:
    return _tail(np.float64(a), np.float64(x), False)


@elementwise
def gammaincc(a: float, x: float) -> float:
    return _tail(np.float64(a), np.float64(x), True)


@elementwise
def gammainc_grad(a: float, x: float, out_grad: float, sign: float) -> float:
    if x == 0:
        return sign * out_grad * (1.0 if a == 1 else 0.0 if a > 1 else math.inf)
    return sign * out_grad * (0.0 if x == math.inf else _weight(np.float64(a), np.float64(x)) / x)


def _tail(a: float, x: float, upper: bool) -> float:
    """The smaller of the two tails is computed, and the other is its complement."""
    if not (a >= 0 and x >= 0) or (a == x and (a == 0 or a == math.inf)):
        return np.float64(math.nan)
    is_beyond = x >= a + 1 or a == 0
    if a == 0 or x == 0 or a == math.inf or x == math.inf:
        return np.float64(0 if is_beyond == upper else 1)
    if a > _HUGE:
        small = _temme(a, x, is_beyond)
    else:
        weight = _weight(a, x)
        small = weight * (_fraction(a, x) if is_beyond else _series(a, x))
    return small if is_beyond == upper else 1 - small


def _weight(a: float, x: float) -> float:
    """x ** a * exp(-x) / gamma(a). For a large a its terms cancel, so Stirling's series takes them apart."""
    if a < 30:
        return math.exp(a * math.log(x) - x - math.lgamma(np.float64(a)))
    square = 1 / (a * a)
    correction = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / a
    return math.sqrt(a / (2 * math.pi)) * math.exp(-a * _deviance(a, x) - correction)


def _deviance(a: float, x: float) -> float:
    """t - log(1 + t), where x is a * (1 + t)."""
    t = np.float64(x - a) / a
    if abs(t) < 1e-3:
        return t * t * (1 / 2 - t * (1 / 3 - t * (1 / 4 - t * (1 / 5 - t / 6))))
    return t - (math.log1p(t) if t > -0.5 else math.log(x / a))


def _series(a: float, x: float) -> float:
    term = total = 1 / np.float64(a)
    while term > _EPSILON * total:
        a += 1
        term *= x / a
        total += term
    return total


def _fraction(a: float, x: float) -> float:
    """Legendre's continued fraction, by Lentz's method."""
    base = np.float64(x) + 1 - a
    above, below, step, change = np.float64(math.inf), 1 / base, np.float64(0), np.float64(0)
    value = below
    while abs(change - 1) > 4 * _EPSILON:
        step += 1
        base += 2
        above = base - step * (step - a) / above
        below = 1 / (base - step * (step - a) * below)
        change = above * below
        value *= change
    return value


def _temme(a: float, x: float, upper: bool) -> float:
    t, deviance = np.float64(x - a) / a, _deviance(a, x)
    eta = math.copysign(math.sqrt(2 * deviance), t)
    first = eta / 12 - 1 / 3 if abs(t) < 1e-4 else 1 / t - 1 / eta
    side = 1 if upper else -1
    rest = first * math.exp(-a * deviance) / math.sqrt(2 * math.pi * a)
    return 0.5 * math.erfc(side * eta * math.sqrt(a / 2)) + side * rest
