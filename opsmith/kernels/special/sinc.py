"""The normalised sinc function."""

from __future__ import annotations

import math

from opsmith.runtime import ALL_DTYPES, elementwise


@elementwise(dtypes=ALL_DTYPES)
def sinc(x: float) -> float:
    angle = math.pi * x
    if abs(x) < 0.03:  # the quotient's slope cancels here
        square = angle * angle
        return 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return math.sin(angle) / angle
