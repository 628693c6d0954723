"""The arithmetic of derived gradients, in which a zero factor beats an infinite one.

These are the definitions. In compiled code `scalar.zero_first` takes the place of the first three.
"""

from __future__ import annotations

import math


def times(a: float, b: float) -> float:
    return 0.0 if (a == 0 and math.isinf(b)) or (b == 0 and math.isinf(a)) else a * b


def chained(slope: float, tangent: float) -> float:
    """`times`, where a tangent of zero also beats a slope that is undefined, as that of `hypot` is at the origin."""
    return 0.0 if tangent == 0 or (slope == 0 and math.isinf(tangent)) else slope * tangent


def over(tangent: float, divisor: float) -> float:
    return 0.0 if tangent == 0 else tangent / divisor


def share(a: float, b: float) -> float:
    """`a / (a + b)`, also where `a` has overflowed."""
    return 1.0 if abs(a) == math.inf and abs(b) < math.inf else a / (a + b)


def by_squares(a: float, b: float) -> float:
    """`a / (a * a + b * b)`, with no square that could overflow or vanish."""
    scale = max(abs(a), abs(b))
    u, v = a / scale, b / scale
    return u / (u * u + v * v) / scale
