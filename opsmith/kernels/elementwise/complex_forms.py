"""The elementwise ops on complex numbers, in real arithmetic. Each gives a real and an imaginary part.

Gradients are derived from these, so each branch is an identity in its own right, and none takes `abs` of a part,
whose slope at zero would be lost. The inverse functions follow Kahan, "Branch cuts for complex elementary functions".
"""

from __future__ import annotations

import math

from opsmith.runtime.compiler.slopes import times

Parts = tuple[float, float]
Truth = tuple[bool, bool]
_LOG_2, _LOG_10 = math.log(2), math.log(10)


def multiply(x_re: float, x_im: float, y_re: float, y_im: float) -> Parts:
    return x_re * y_re - x_im * y_im, x_re * y_im + x_im * y_re


def divide(x_re: float, x_im: float, y_re: float, y_im: float) -> Parts:
    """Smith's method, which squares nothing that could overflow."""
    is_flat = abs(y_re) >= abs(y_im)
    large, small = (y_re, y_im) if is_flat else (y_im, y_re)
    ratio = 0.0 if large == 0 else small / large
    scale = large + small * ratio
    if is_flat:
        return (x_re + x_im * ratio) / scale, (x_im - x_re * ratio) / scale
    return (x_re * ratio + x_im) / scale, (x_im * ratio - x_re) / scale


def scale(x_re: float, x_im: float, scale: float, bias: float, bias_after_scale: bool) -> Parts:
    return x_re * scale + bias if bias_after_scale else (x_re + bias) * scale, x_im * scale


def fill(x_re: float, x_im: float, value_re: float, value_im: float) -> Parts:
    return value_re, value_im


def square(x_re: float, x_im: float) -> Parts:
    return (x_re - x_im) * (x_re + x_im), 2 * x_re * x_im


def reciprocal(x_re: float, x_im: float) -> Parts:
    return divide(1.0, 0.0, x_re, x_im)


def _length(a: float, b: float) -> float:
    """`math.hypot` in code that vectorises. Its slope at the origin is zero."""
    squares = a * a + b * b
    large, small = (abs(a), abs(b)) if abs(a) >= abs(b) else (abs(b), abs(a))
    ratio = 0.0 if large == 0 and small == 0 else small / large
    scaled = math.inf if math.isinf(a) or math.isinf(b) else large * math.sqrt(1 + ratio * ratio)
    return math.sqrt(squares) if 1e-30 < squares < 1e30 else scaled


def absolute(x_re: float, x_im: float) -> Parts:
    return _length(x_re, x_im), 0.0


def angle(x_re: float, x_im: float) -> Parts:
    if x_re == 0 and x_im == 0:  # where the gradient is taken to be zero
        return math.copysign(0.0 if math.copysign(1.0, x_re) > 0 else math.pi, x_im), 0.0
    return math.atan2(x_im, x_re), 0.0


def join(re: float, im: float) -> Parts:
    return re, im


def conj(x_re: float, x_im: float) -> Parts:
    return x_re, -x_im


def sign(x_re: float, x_im: float) -> Parts:
    length = _length(x_re, x_im)
    return (0.0, 0.0) if length == 0 else (x_re / length, x_im / length)


def exp(x_re: float, x_im: float) -> Parts:
    length = math.exp(x_re)
    return length * math.cos(x_im), times(length, math.sin(x_im))


def expm1(x_re: float, x_im: float) -> Parts:
    half = math.sin(0.5 * x_im)
    return math.expm1(x_re) * math.cos(x_im) - 2 * half * half, times(math.exp(x_re), math.sin(x_im))


def log(x_re: float, x_im: float) -> Parts:
    return math.log(_length(x_re, x_im)), math.atan2(x_im, x_re)


def log2(x_re: float, x_im: float) -> Parts:
    re, im = log(x_re, x_im)
    return re / _LOG_2, im / _LOG_2


def log10(x_re: float, x_im: float) -> Parts:
    re, im = log(x_re, x_im)
    return re / _LOG_10, im / _LOG_10


def log1p(x_re: float, x_im: float) -> Parts:
    if abs(x_re) < 0.5 and abs(x_im) < 0.5:
        return 0.5 * math.log1p(x_re * (2 + x_re) + x_im * x_im), math.atan2(x_im, 1 + x_re)
    return log(1 + x_re, x_im)


def sqrt(x_re: float, x_im: float) -> Parts:
    if math.isinf(x_im):
        return math.inf, x_im
    large = math.sqrt(0.5 * _length(x_re, x_im) + 0.5 * (x_re if x_re >= 0 else -x_re))
    small = x_im if large == 0 else x_im / (2 * large)
    side = math.copysign(1.0, x_im)
    return (large, small) if x_re >= 0 else (side * small, side * large)


def rsqrt(x_re: float, x_im: float) -> Parts:
    re, im = sqrt(x_re, x_im)
    return reciprocal(re, im)


def power(x_re: float, x_im: float, y_re: float, y_im: float) -> Parts:
    if x_re == 0 and x_im == 0:
        if y_im == 0 and y_re == 1:
            return x_re, x_im
        if y_im == 0 and y_re == 0:
            return 1.0, 0.0
        return (0.0, 0.0) if y_re > 0 else (math.nan, math.nan)
    re, im = log(x_re, x_im)
    return exp(re * y_re - im * y_im, re * y_im + im * y_re)


def sinh(x_re: float, x_im: float) -> Parts:
    return math.sinh(x_re) * math.cos(x_im), times(math.cosh(x_re), math.sin(x_im))


def cosh(x_re: float, x_im: float) -> Parts:
    return math.cosh(x_re) * math.cos(x_im), times(math.sinh(x_re), math.sin(x_im))


def tanh(x_re: float, x_im: float) -> Parts:
    along, across, secant = math.tanh(x_re), math.tan(x_im), 1 / math.cosh(x_re)
    divisor = 1 + along * across * along * across
    return along * (1 + across * across) / divisor, across / divisor * secant * secant


def asin(x_re: float, x_im: float) -> Parts:
    a, b = sqrt(1 - x_re, -x_im)
    c, d = sqrt(1 + x_re, x_im)
    return math.atan2(x_re, a * c - b * d), math.asinh(a * d - b * c)


def acos(x_re: float, x_im: float) -> Parts:
    a, b = sqrt(1 - x_re, -x_im)
    c, d = sqrt(1 + x_re, x_im)
    return 2 * math.atan2(a, c), math.asinh(b * c - a * d)


def acosh(x_re: float, x_im: float) -> Parts:
    a, b = sqrt(x_re - 1, x_im)
    c, d = sqrt(x_re + 1, x_im)
    return math.asinh(a * c + b * d), 2 * math.atan2(b, c)


def atanh(x_re: float, x_im: float) -> Parts:
    side = math.copysign(1.0, x_re)  # it is odd, and log1p is accurate on the positive side
    gap = math.hypot(1 - side * x_re, x_im)
    re = 0.25 * side * math.log1p(4 * side * x_re / gap / gap)
    return re, 0.5 * math.atan2(2 * x_im, (1 - x_re) * (1 + x_re) - x_im * x_im)


# Swapping the parts of the argument and of the result turns each of these into its hyperbolic twin.
def sin(x_re: float, x_im: float) -> Parts:
    im, re = sinh(x_im, x_re)
    return re, im


def tan(x_re: float, x_im: float) -> Parts:
    im, re = tanh(x_im, x_re)
    return re, im


def asinh(x_re: float, x_im: float) -> Parts:
    im, re = asin(x_im, x_re)
    return re, im


def atan(x_re: float, x_im: float) -> Parts:
    im, re = atanh(x_im, x_re)
    return re, im


def cos(x_re: float, x_im: float) -> Parts:
    return cosh(-x_im, x_re)


# A gradient is multiplied by the conjugate of the derivative.
def exp_grad(out_re: float, out_im: float, out_grad_re: float, out_grad_im: float) -> Parts:
    return multiply(out_grad_re, out_grad_im, out_re, -out_im)


def sqrt_grad(out_re: float, out_im: float, out_grad_re: float, out_grad_im: float) -> Parts:
    return divide(out_grad_re, out_grad_im, 2 * out_re, -2 * out_im)


def reciprocal_grad(out_re: float, out_im: float, out_grad_re: float, out_grad_im: float) -> Parts:
    re, im = multiply(out_grad_re, out_grad_im, -out_re, out_im)
    return multiply(re, im, out_re, -out_im)


def rsqrt_grad(out_re: float, out_im: float, out_grad_re: float, out_grad_im: float) -> Parts:
    re, im = reciprocal_grad(out_re, out_im, out_grad_re, out_grad_im)
    return multiply(re, im, 0.5 * out_re, -0.5 * out_im)


def tanh_grad(out_re: float, out_im: float, out_grad_re: float, out_grad_im: float) -> Parts:
    re, im = square(out_re, out_im)
    return multiply(out_grad_re, out_grad_im, 1 - re, im)


def equal(x_re: float, x_im: float, y_re: float, y_im: float) -> Truth:
    return (x_re == y_re) & (x_im == y_im), False


def not_equal(x_re: float, x_im: float, y_re: float, y_im: float) -> Truth:
    return (x_re != y_re) | (x_im != y_im), False


def isnan(x_re: float, x_im: float) -> Truth:
    return math.isnan(x_re) | math.isnan(x_im), False


def isinf(x_re: float, x_im: float) -> Truth:
    return math.isinf(x_re) | math.isinf(x_im), False


def isfinite(x_re: float, x_im: float) -> Truth:
    return math.isfinite(x_re) & math.isfinite(x_im), False


def isclose(x_re: float, x_im: float, y_re: float, y_im: float, rtol: float, atol: float, equal_nan: bool) -> Truth:
    gap = math.hypot(x_re - y_re, x_im - y_im)
    is_near = gap < math.inf and gap <= atol + rtol * math.hypot(y_re, y_im)
    are_nan = (x_re != x_re or x_im != x_im) and (y_re != y_re or y_im != y_im)
    return (x_re == y_re and x_im == y_im) or is_near or (equal_nan and are_nan), False


def logical_and(x_re: float, x_im: float, y_re: float, y_im: float) -> Truth:
    return ((x_re != 0) | (x_im != 0)) & ((y_re != 0) | (y_im != 0)), False


def logical_or(x_re: float, x_im: float, y_re: float, y_im: float) -> Truth:
    return (x_re != 0) | (x_im != 0) | (y_re != 0) | (y_im != 0), False


def logical_xor(x_re: float, x_im: float, y_re: float, y_im: float) -> Truth:
    return ((x_re != 0) | (x_im != 0)) ^ ((y_re != 0) | (y_im != 0)), False


def logical_not(x_re: float, x_im: float) -> Truth:
    return (x_re == 0) & (x_im == 0), False
