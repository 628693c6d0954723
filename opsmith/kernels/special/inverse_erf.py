"""The inverse of the error function."""

from __future__ import annotations

import math

from opsmith.runtime import ALL_DTYPES, elementwise

_HALF_ROOT_PI = math.sqrt(math.pi) / 2


@elementwise(dtypes=ALL_DTYPES)
def erfinv(x: float) -> float:
    """Winitzki's approximation, which is within 0.2%, and then Halley's method."""
    size = abs(float(x))
    spread = -math.log1p(-size) - math.log1p(size)
    middle = 2 / (math.pi * 0.147) - 0.5 * spread
    guess = math.sqrt(math.sqrt(middle * middle + spread / 0.147) - middle)
    root = _refined(_refined(guess if size > 0.1 else _HALF_ROOT_PI * size, size), size)
    return math.copysign(math.inf if size == 1 else root, float(x))


def _refined(root: float, size: float) -> float:
    excess = math.erf(root) - size if size < 0.5 else (1 - size) - math.erfc(root)
    step = excess * _HALF_ROOT_PI * math.exp(root * root)
    return root - step / (1 + root * step)


@elementwise
def erfinv_grad(out: float, out_grad: float) -> float:
    return out_grad * _HALF_ROOT_PI * math.exp(out * out)
