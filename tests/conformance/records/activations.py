"""Activation functions."""

import math

import numpy as np

from opsmith.runtime.dtypes import FLOATS
from tests.conformance.kit import DISTINCT, NONZERO, Domain, N, T, case, given, record, unary

BROAD = Domain(-7, 7)
SHRUNK = Domain(avoid=(-1, -0.5, 0.5, 1))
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


def logit(x, eps):
    x = np.clip(x, eps, 1 - eps) if eps else x
    return np.log(x) - np.log1p(-x)


def prelu(x, alpha, data_format, mode):
    alpha = alpha[:, None] if data_format == "NCL" else alpha[0] if mode == "all" else alpha
    return np.maximum(x, 0) + alpha * np.minimum(x, 0)


def swiglu(x, y):
    x, y = (x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]) if y is None else (x, y)
    return x * sigmoid(x) * y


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
unary("swish", lambda x: x * sigmoid(x), BROAD, special=FAR)
unary("celu", lambda x, alpha: alpha * elu(x / alpha, 1), NONZERO, {"alpha": 0.4}, special=FAR)
unary("hardshrink", lambda x, threshold: x * (abs(x) > threshold), SHRUNK, {"threshold": 1.0})
unary("softshrink", lambda x, threshold: x - np.clip(x, -threshold, threshold), SHRUNK, {"threshold": 1.0})
unary("softsign", lambda x: x / (1 + abs(x)), NONZERO, special=FAR)
unary("tanh_shrink", lambda x: x - np.tanh(x), BROAD, special=FAR)
unary(
    "thresholded_relu",
    lambda x, threshold, value: np.where(np.isnan(x) | (x > threshold), x, value),
    SHRUNK,
    {"threshold": -0.5, "value": 3.0},
)
unary("stanh", lambda x, scale_a, scale_b: scale_b * np.tanh(scale_a * x), BROAD, {"scale_a": 2.0, "scale_b": -1.0})
unary("logit", logit, Domain(0.05, 0.95, avoid=(0.25, 0.75)), {"eps": 0.25}, {"eps": 0.0})
record(
    "maxout",
    lambda x, groups, axis: np.maximum.reduce([x.take(range(i, x.shape[axis], groups), axis) for i in range(groups)]),
    case(T(N, 6, 2, domain=DISTINCT), 3),
    case(T(2, 2, 1, 4, domain=DISTINCT), 2, -1),
)
record(
    "prelu",
    prelu,
    case(T(N, 3, 2, domain=NONZERO), T(3), "NCL", "channel"),
    case(T(2, 2, 3, domain=NONZERO), T(3), "NLC", "channel"),
    case(T(2, 2, 3, domain=NONZERO), T(1, 2, 3), mode="element"),
    case(T(domain=NONZERO), T(1)),
)
record("swiglu", swiglu, case(T(N, 3, domain=BROAD), T(N, 3)), case(T(2, 6)), case(given([0.0, -200, 200]), T(3)))
record(
    "affine_channel",
    lambda x, scale, bias, data_layout: (
        (x.swapaxes(1, -1) * scale + bias).swapaxes(1, -1) if data_layout == "NCHW" else x * scale + bias
    ),
    case(T(N, 3, 2, 2), T(3), T(3), "NCHW"),
    case(T(2, 2, 2, 3), T(3), T(3)),
)
