"""The circular functions and their inverses, in float32."""

from __future__ import annotations

import math

from opsmith.runtime.cpu.vector_math import coefficients
from opsmith.runtime.cpu.vector_math.values import Bits, Real

_PLACES = 224
_TWO_OVER_PI = 0xA2F9836E_4E441529_FC2757D1_F534DDC0_DB629599_3C439041_FE5163AB  # times 2**_PLACES
_BANDS = (50, 76, 102)  # binary exponents from which a later stretch of those bits is used
_PIECE = 29  # a constant of this many bits times a float32 is exact in a double
_SIGN = -(1 << 31)


def sin(x: Real) -> Real:
    quadrant, r = _reduce(abs(x))
    return _times_sign_of(_sine_in_quadrant(quadrant, r), x.bits())


def cos(x: Real) -> Real:
    quadrant, r = _reduce(abs(x))
    return _sine_in_quadrant(quadrant + 1, r)


def tan(x: Real) -> Real:
    quadrant, r = _reduce(abs(x))
    sine, cosine = _odd_series(r, coefficients.SIN), (r * r).polynomial(coefficients.COS)
    is_odd = quadrant.has_bit(0)
    return _times_sign_of(is_odd.choose(-cosine, sine) / is_odd.choose(sine, cosine), x.bits())


def atan(x: Real) -> Real:
    size = abs(x)
    angle = _odd_series(size.at_most(1) / size.at_least(1), coefficients.ATAN)
    return (size > 1).choose(math.pi / 2 - angle, angle).with_sign_of(x)


def asin(x: Real) -> Real:
    angle = _folded_asin(abs(x))
    return (abs(x) > 0.5).choose(angle.mul_add(-2, math.pi / 2), angle).with_sign_of(x)


def acos(x: Real) -> Real:
    angle = _folded_asin(abs(x))
    near_ends = (x < 0).choose(angle.mul_add(-2, math.pi), angle * 2)
    return (abs(x) > 0.5).choose(near_ends, math.pi / 2 - angle.with_sign_of(x))


def _folded_asin(size: Real) -> Real:
    """asin up to 0.5, and half of acos beyond, where asin's series converges too slowly."""
    return _odd_series((size > 0.5).choose(size.mul_add(-0.5, 0.5).sqrt(), size), coefficients.ASIN)


def _odd_series(x: Real, tail: tuple[float, ...]) -> Real:
    square = x * x
    return (x * square).mul_add(square.polynomial(tail), x)


def _sine_in_quadrant(quadrant: Bits, r: Real) -> Real:
    size = quadrant.has_bit(0).choose((r * r).polynomial(coefficients.COS), _odd_series(r, coefficients.SIN))
    return _times_sign_of(size, quadrant << 30)


def _times_sign_of(x: Real, bits: Bits) -> Real:
    return (x.bits() ^ (bits & _SIGN)).as_real()


def _reduce(size: Real) -> tuple[Bits, Real]:
    """Write any `size` as `n pi / 2 + r` with `|r| < 0.8`; return `n`, right modulo 4, and `r`.

    This is Payne and Hanek's reduction, with a choice among four sets of constants for its table.
    """
    x = size.as_double()
    pieces = [x.like(piece) for piece in _two_over_pi(0)]
    for exponent in _BANDS:
        # From 2**e up a float32 is a multiple of 2**(e - 23), so earlier bits add only whole turns.
        is_below = x < 2.0**exponent
        later = _two_over_pi(exponent - 25)
        pieces = [is_below.choose(piece, other) for piece, other in zip(pieces, later, strict=True)]
    high, middle, low = pieces

    quarters = x * high
    quarters = quarters - (quarters + 4 * x.rounder - 4 * x.rounder)
    shifted = x.mul_add(middle, quarters) + x.rounder
    fraction = x.mul_add(low, x.mul_add(middle, quarters - (shifted - x.rounder)))
    return shifted.bits().low_word(), (fraction * (math.pi / 2)).as_single()


def _two_over_pi(skipped: int) -> tuple[float, float, float]:
    """2 / pi without its first `skipped` binary places, as two short pieces and the rest."""
    first, second, third = (_TWO_OVER_PI % (1 << _PLACES - skipped - i * _PIECE) for i in range(3))
    one = 1 << _PLACES
    return (first - second) / one, (second - third) / one, third / one
