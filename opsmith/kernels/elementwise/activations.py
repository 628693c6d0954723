"""Activation functions. Each is written so that it and its derivatives stay finite however large x is."""

from __future__ import annotations

import math

from opsmith.runtime import ALL_DTYPES, elementwise

_SATURATED = 1e3  # every gate here is exactly 0 or 1 this far out, even in float64
_ROOT_HALF = math.sqrt(0.5)
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# 0.5 * (1 + tanh(u)) is sigmoid(2 u), and gelu's approximation has 2 u = _LINEAR * x + _CUBIC * x**3.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _within(x: float, low: float, high: float) -> float:
    """Clip, with a slope of zero at the bounds themselves."""
    return low if x <= low else high if x >= high else x


def _tame(x: float) -> float:
    """Keeps `inf * 0` out of the product of x and a gate."""
    return min(max(x, -_SATURATED), _SATURATED)


def _decay(x: float) -> float:
    """exp(-|x|). `abs` would lose the slope at zero, where its callers are smooth."""
    return math.exp(-x if x > 0 else x)


def _sigmoid(x: float) -> float:
    decay = _decay(x)
    return (1.0 if x > 0 else decay) / (1 + decay)


def _softplus(x: float) -> float:
    return (x if x > 0 else 0.0) + math.log1p(_decay(x))


def _elu(x: float, alpha: float) -> float:
    return x if x > 0 else alpha * math.expm1(x)


def _normal_share(x: float) -> float:
    return 0.5 + 0.5 * math.erf(x * _ROOT_HALF)


@elementwise
def relu(x: float) -> float:
    return max(x, 0)


@elementwise
def relu_grad(out: float, out_grad: float) -> float:
    return out_grad if out > 0 else 0.0


@elementwise
def relu6(x: float) -> float:
    return _within(x, 0.0, 6.0)


@elementwise
def relu6_grad(out: float, out_grad: float) -> float:
    return 0.0 if out <= 0 or out >= 6 else out_grad


@elementwise
def leaky_relu(x: float, negative_slope: float) -> float:
    return x if x >= 0 else negative_slope * x


@elementwise
def hardtanh(x: float, t_min: float, t_max: float) -> float:
    return _within(x, t_min, t_max)


@elementwise
def hardsigmoid(x: float, slope: float, offset: float) -> float:
    return _within(slope * x + offset, 0.0, 1.0)


@elementwise
def hardswish(x: float) -> float:
    return 0.0 if x <= -3 else x if x >= 3 else x * (x + 3) * (1 / 6)


@elementwise
def elu(x: float, alpha: float) -> float:
    return _elu(x, alpha)


@elementwise
def selu(x: float, scale: float, alpha: float) -> float:
    return scale * _elu(x, alpha)


@elementwise(dtypes=ALL_DTYPES)
def sigmoid(x: float) -> float:
    return _sigmoid(float(x))


@elementwise
def sigmoid_grad(out: float, out_grad: float) -> float:
    return out_grad * out * (1 - out)


@elementwise
def logsigmoid(x: float) -> float:
    return -_softplus(-x)


@elementwise
def softplus(x: float, beta: float, threshold: float) -> float:
    return x if beta * x > threshold else _softplus(beta * x) / beta


@elementwise
def silu(x: float) -> float:
    return max(x, -_SATURATED) * _sigmoid(x)


@elementwise
def silu_grad(x: float, out_grad: float) -> float:
    gate = _sigmoid(x)
    return out_grad * gate * (1 + _tame(x) * (1 - gate))


@elementwise
def mish(x: float) -> float:
    if x > 20:
        return x
    # tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2)
    grown = math.exp(x)
    n = grown * (grown + 2)
    return max(x, -_SATURATED) * (n / (n + 2))


@elementwise
def gelu(x: float, approximate: bool) -> float:
    x = max(x, -_SATURATED)
    if approximate:
        return x / (1 + math.exp(x * (-_LINEAR - _CUBIC * x * x)))
    return x * _normal_share(x)


@elementwise
def gelu_grad(x: float, out_grad: float, approximate: bool) -> float:
    x = _tame(x)
    if approximate:
        gate = _sigmoid(x * (_LINEAR + _CUBIC * x * x))
        return out_grad * gate * (1 + x * (1 - gate) * (_LINEAR + 3 * _CUBIC * x * x))
    return out_grad * (_normal_share(x) + _PEAK_DENSITY * x * math.exp(-0.5 * x * x))


@elementwise
def celu(x: float, alpha: float) -> float:
    return x if x > 0 else alpha * math.expm1(x / alpha)


@elementwise
def hardshrink(x: float, threshold: float) -> float:
    return 0.0 if abs(x) <= threshold else x


@elementwise
def softshrink(x: float, threshold: float) -> float:
    return 0.0 if abs(x) <= threshold else x - threshold if x > 0 else x + threshold


@elementwise
def softsign(x: float) -> float:
    rest = 1 / (1 + abs(x))
    return x * rest if abs(x) < 1 else 1 - rest if x > 0 else rest - 1


@elementwise
def tanh_shrink(x: float) -> float:
    return x - math.tanh(x)


@elementwise
def thresholded_relu(x: float, threshold: float, value: float) -> float:
    return value if x <= threshold else x


@elementwise
def stanh(x: float, scale_a: float, scale_b: float) -> float:
    return scale_b * math.tanh(scale_a * x)


@elementwise
def logit(x: float, eps: float) -> float:
    if eps > 0 and (x < eps or 1 - x < eps):
        bound = math.log(eps / (1 - eps))  # 1 - eps may round to 1
        return bound if x < eps else -bound
    return math.log(x / (1 - x))
