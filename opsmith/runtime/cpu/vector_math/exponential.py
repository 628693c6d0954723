"""exp and log, and the functions that are made from them."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from opsmith.runtime.cpu.vector_math import coefficients
from opsmith.runtime.cpu.vector_math.values import Bits, Flag, Real

# Constants in two parts, the first short enough that its product with any exponent is exact.
_LN2_SINGLE = (0.693115234375, 3.1946184945309415e-05)
_LN2_DOUBLE = (0.6931471806019545, -4.2009150726810846e-11)
_LOG10_2_SINGLE = (0.301025390625, 4.605038981195214e-06)
_LOG2_E = 1 / math.log(2)


def exp(x: Real) -> Real:
    if x.is_single:
        return _exp(x.at_least(-110).at_most(89), coefficients.EXP_SINGLE)
    return _exp(x.at_least(-750).at_most(710), coefficients.EXPM1_DOUBLE)


def expm1(x: Real) -> Real:
    # Working with half the result keeps the scale finite right up to where the result overflows.
    biased, r = _split_exponent(x.at_least(-40).at_most(89 if x.is_single else 710), x.exponent_bias - 1)
    half_scale = _power_of_two(biased, x)
    result = half_scale.mul_add(_expm1_near_zero(r), half_scale - 0.5) * 2
    return (abs(x) < 2.0**-60).choose(x, result)


def tanh(x: Real) -> Real:
    # The result flattens out faster than the error of a one-step reduction grows.
    biased, r = _split_exponent((abs(x) * 2).at_most(20 if x.is_single else 40), x.exponent_bias, exact=False)
    scale = _power_of_two(biased, x)
    grown = scale.mul_add(_expm1_near_zero(r), scale - 1)
    return (grown / (grown + 2)).with_sign_of(x)


def erf(x: Real) -> Real:
    # A form built on expm1 halves the error but takes twice as long, and gelu is little else.
    x = x.at_least(-4.5).at_most(4.5)
    square = x * x
    ratio = x * square.polynomial(coefficients.ERF_ABOVE) / square.polynomial(coefficients.ERF_BELOW)
    return ratio.at_least(-1).at_most(1)


def erfc(x: Real) -> Real:
    size = abs(x).at_most(10.5).as_double()  # so that its square is exact
    t = 2 / (size + 2)
    tail = (_exp(-size * size, coefficients.EXPM1_EXTENDED) * t * t.polynomial(coefficients.ERFC)).as_single()
    return (x < 0).choose(2 - tail, tail)


def sinh(x: Real) -> Real:
    half, square = _half_exp(abs(x)), x * x
    near_zero = (x * square).mul_add(square.polynomial(coefficients.SINH), x)
    return (square < 1).choose(near_zero, half - 0.25 / half).with_sign_of(x)


def cosh(x: Real) -> Real:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def log(x: Real) -> Real:
    exponent, rest = _split_log(x)
    return _with_log_limits(x, _add_multiple(rest, exponent, _ln2(x)))


def log2(x: Real) -> Real:
    exponent, rest = _split_log(x)
    return _with_log_limits(x, rest.mul_add(_LOG2_E, exponent))


def log10(x: Real) -> Real:
    exponent, rest = _split_log(x)
    return _with_log_limits(x, _add_multiple(rest * (1 / math.log(10)), exponent, _LOG10_2_SINGLE))


def log1p(x: Real) -> Real:
    rounded = x + 1
    exponent, rest = _split_normal_log(rounded)
    lost = (x - (rounded - 1)) / rounded
    result = _add_multiple(rest + lost, exponent, _ln2(x)).with_sign_of(x)
    return _with_log_limits(rounded, result)


def power(x: Real, y: Real) -> Real:
    """C's `powf`. The logarithm is taken in double precision, because `y` magnifies its error."""
    size = abs(x).as_double()
    exponent, rest = _split_normal_log(size, coefficients.LOG_EXTENDED)
    product = _with_log_limits(size, exponent.mul_add(math.log(2), rest)) * y.as_double()
    result = _exp(product.at_least(-110).at_most(89), coefficients.EXPM1_EXTENDED).as_single()

    is_whole = _is_whole(y)
    is_odd = is_whole & ~_is_whole(y * 0.5)
    result = is_odd.choose(result.with_sign_of(x), result)
    result = ((x < 0) & (x > -math.inf) & ~is_whole).choose(x.like(math.nan), result)
    is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(math.inf))
    return is_one.choose(x.like(1), result)


def _is_whole(x: Real) -> Flag:
    # llvm.floor would be a library call before SSE4.1.
    threshold = 2.0**x.fraction_bits
    size = abs(x).at_most(threshold)
    return (size + threshold - threshold).equals(size)


def _ln2(like: Real) -> tuple[float, float]:
    return _LN2_SINGLE if like.is_single else _LN2_DOUBLE


def _add_multiple(x: Real, count: Real, constant: tuple[float, float]) -> Real:
    return count.mul_add(constant[0], count.mul_add(constant[1], x))


def _split_exponent(x: Real, bias: int, exact: bool = True) -> tuple[Bits, Real]:
    """Write `x` as `n log(2) + r`; return `n + bias`, in the low bits, and `r`."""
    shifted = x.mul_add(_LOG2_E, x.rounder + bias)
    n = shifted - (x.rounder + bias)
    if not exact:
        return shifted.bits(), n.mul_add(-math.log(2), x)
    high, low = _ln2(x)
    return shifted.bits(), n.mul_add(-low, n.mul_add(-high, x))


def _power_of_two(biased: Bits, like: Real) -> Real:
    return (biased << like.fraction_bits).as_real()


def _exp(x: Real, tail: Sequence[float], doublings: int = 0) -> Real:
    biased, r = _split_exponent(x, 2 * x.exponent_bias + doublings)
    # Scaling in two steps reaches the subnormals and infinity, and rounds only once.
    first = biased >> 1
    return r.polynomial((1, 1, *tail)) * _power_of_two(first, x) * _power_of_two(biased - first, x)


def _half_exp(size: Real) -> Real:
    return _exp(size.at_most(90), coefficients.EXPM1_SINGLE, doublings=-1)


def _expm1_near_zero(r: Real) -> Real:
    tail = coefficients.EXPM1_SINGLE if r.is_single else coefficients.EXPM1_DOUBLE
    return (r * r).mul_add(r.polynomial(tail), r)


def _split_log(x: Real) -> tuple[Real, Real]:
    is_subnormal = x < 2.0 ** (1 - x.exponent_bias)
    exponent, rest = _split_normal_log(is_subnormal.choose(x * 2.0**x.fraction_bits, x))
    return exponent - is_subnormal.choose(x.like(x.fraction_bits), 0), rest


def _split_normal_log(x: Real, tail: Sequence[float] = ()) -> tuple[Real, Real]:
    """Write `x` as `2**k m`, with `m` within a factor `sqrt(2)` of 1; return `k` and `log(m)`."""
    places = x.fraction_bits
    lowest = int.from_bytes(struct.pack(">f" if x.is_single else ">d", math.sqrt(0.5)))
    carried = x.bits() + ((x.exponent_bias << places) - lowest)
    f = ((carried & (1 << places) - 1) + lowest).as_real() - 1
    # `rounder` in reverse, since AVX2 cannot convert 64-bit integers.
    exponent = ((carried >> places) + x.like(x.rounder).bits()).as_real() - (x.rounder + x.exponent_bias)

    s = f / (f + 2)
    square = s * s
    series = square.polynomial(tail or (coefficients.LOG_SINGLE if x.is_single else coefficients.LOG_DOUBLE))
    # 2 s = f - s f, which keeps the rounding error of the division out of the leading term.
    return exponent, s.mul_add(square.mul_add(series, -f), f)


def _with_log_limits(x: Real, result: Real) -> Real:
    not_positive = x.equals(0).choose(x.like(-math.inf), math.nan)
    return (x > 0).choose((x < math.inf).choose(result, x), not_positive)
