"""The formulas of LARS and LAMB that their CPU and CUDA kernels share."""

from __future__ import annotations

import math
from collections.abc import Callable


def lars_trust(weight: float, grad: float, coeff: float, decay: float, epsilon: float) -> float:
    """From the norms of a parameter and of its gradient."""
    return coeff * weight / (grad + decay * weight + epsilon) if weight > 0 and grad > 0 else 1.0


def lamb_trust(weight: float, step: float) -> float:
    """From the norms of a parameter and of its direction."""
    return weight / step if weight > 0 and step > 0 else 1.0


def lamb_direction(
    value: float, grad: float, moment1: float, moment2: float, numbers: tuple[float, ...]
) -> tuple[float, float, float]:
    one, beta1_pow, beta2_pow, beta1, beta2, epsilon, decay = numbers  # in a kernel, a literal 1 would widen floats
    moment1 = beta1 * moment1 + (one - beta1) * grad
    moment2 = beta2 * moment2 + (one - beta2) * grad * grad
    correction = math.sqrt(one - beta2_pow)
    step = correction / (one - beta1_pow) * moment1 / (math.sqrt(moment2) + epsilon * correction)
    return step + decay * value, moment1, moment2


def lamb_numbers(
    real: Callable[[float], float], a: float, b: float, c: float, d: float, e: float, f: float
) -> tuple[float, ...]:
    """What `lamb_direction` takes, in a kernel's float type."""
    return real(1), real(a), real(b), real(c), real(d), real(e), real(f)
