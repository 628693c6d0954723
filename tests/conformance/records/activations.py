"""Activation functions."""

import math

import numpy as np

from opsmith.runtime.dtypes import FLOATS
from tests.conformance.kit import NONZERO, Domain, unary

BROAD = Domain(-7, 7)
FAR = (math.nan, -200.0, 0.0, 200.0)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


def softplus(x, beta, threshold):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def gelu(x, approximate):
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2))


unary("relu", lambda x: np.maximum(x, 0), NONZERO)
unary("relu6", lambda x: np.clip(x, 0, 6), Domain(-2, 8, avoid=(0, 6)))
unary("leaky_relu", lambda x, negative_slope: np.where(x > 0, x, x * negative_slope), NONZERO, {"negative_slope": 0.3})
unary("hardtanh", lambda x, t_min, t_max: np.clip(x, t_min, t_max), Domain(avoid=(-1, 0, 1)), {"t_min": 0.0})
unary(
    "hardsigmoid",
    lambda x, slope, offset: np.clip(slope * x + offset, 0, 1),
    Domain(-4, 4, avoid=(-3, -1, 3)),
    {"slope": 0.25, "offset": 0.25},
)
unary("hardswish", lambda x: x * np.clip(x + 3, 0, 6) / 6, Domain(-4, 4, avoid=(-3, 3)))
unary("elu", elu, NONZERO, {"alpha": 0.4}, special=FAR)
unary("selu", lambda x, scale, alpha: scale * elu(x, alpha), NONZERO, {"scale": 2.0, "alpha": 0.5}, special=FAR)
unary("sigmoid", sigmoid, BROAD, special=FAR, dtypes=FLOATS)
unary("logsigmoid", lambda x: -np.logaddexp(0, -x), BROAD, special=FAR)
unary("softplus", softplus, Domain(-7, 7, avoid=(1.5,)), {"beta": 2.0, "threshold": 3.0}, special=FAR)
unary("silu", lambda x: x * sigmoid(x), BROAD, special=FAR)
unary("mish", lambda x: x * np.tanh(np.logaddexp(0, x)), BROAD, special=FAR)
unary("gelu", gelu, BROAD, {"approximate": True}, special=FAR)
