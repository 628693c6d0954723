"""Reductions other than sums, softmax and normalisation."""

import numpy as np

from opsmith.runtime.dtypes import FLOATS, NUMBERS
from tests.conformance.kit import DISTINCT, NONZERO, POSITIVE, WIDE, Domain, N, T, case, given, record

NEAR_ONE = Domain(0.99, 1.01)
SPECIAL = [[1, np.nan, 2], [1, np.inf, 2], [-np.inf, -np.inf, -np.inf], [0, -np.inf, 1]]
ZEROS = [[2, 0, 3], [0, 0, 5], [0, 0, 0], [1, 2, 3]]


def axes(axis, x):
    return tuple(np.atleast_1d(axis).tolist()) or None if x.ndim else None


def over_axes(function):
    return lambda x, axis, keepdim: function(x, axis=axes(axis, x), keepdims=keepdim)


def reductions(*before, **options):
    """`before` are the attributes that precede `axis`."""
    return [
        case(T(N, 4, **options), *before, [0]),
        case(T(2, N, **options), *before, [-1], keepdim=True),
        case(T(2, 3, 4, **options), *before, [0, 2]),
        case(T(2, 3, **options), *before, []),
        case(T(**options), *before, [-1]),
    ]


def share_among_ties(x, extreme, amount, axis):
    tied = x == np.expand_dims(extreme, axis)
    return tied * np.expand_dims(amount, axis) / tied.sum(tuple(axis), keepdims=True)


def logsumexp(x, axis, keepdims):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


def log_softmax(x, axis):
    x = x - x.max(axes(axis, x), keepdims=True, initial=-np.inf)
    return x - logsumexp(x, axes(axis, x), True)


def prod_of_others(x, axis):
    if x.all():
        return x.prod(axes(axis, x), keepdims=True) / x
    return np.stack([np.delete(x, i, -1).prod(-1) for i in range(x.shape[-1])], -1)


def cumsum(x, axis, flatten, exclusive, reverse):
    rows = np.moveaxis(x.ravel() if flatten or not x.ndim else x, axis, -1)[..., :: -1 if reverse else 1]
    sums = rows.cumsum(-1, float if x.dtype.kind == "f" else np.int64) - rows * exclusive
    return np.moveaxis(sums[..., :: -1 if reverse else 1], -1, axis).reshape(-1 if flatten else x.shape)


def var(x, axis, keepdim, correction):
    over = axes(axis, x)
    count = np.ones_like(x).sum(over, keepdims=True)
    squares = ((x - x.sum(over, keepdims=True) / count) ** 2).sum(over, keepdims=True)
    result = np.where(count > correction, squares / (count - correction), np.nan)
    return result if keepdim else result.squeeze(over)


def std(x, axis, keepdim, correction):
    return np.sqrt(var(x, axis, keepdim, correction))


def p_norm(x, porder, axis, keepdim):
    return np.linalg.vector_norm(x, ord=porder, axis=axes(axis, x), keepdims=keepdim)


for name, function in [("max", np.max), ("min", np.min)]:
    special = case(given(SPECIAL), [1]).only(*FLOATS).no_grad()
    record(name, over_axes(function), *reductions(domain=DISTINCT), special)
record(
    "share_among_ties",
    share_among_ties,
    case(given([[1, 3, 3], [2, 0, 1]], grad=False), given([3, 2], grad=False), T(2), [1], False),
)
record("any", over_axes(np.any), *reductions(), case(given(ZEROS), [1]))
record("all", over_axes(np.all), *reductions(), case(given(ZEROS), [1]))

for name, function in [("softmax", lambda x, axis: np.exp(log_softmax(x, axis))), ("log_softmax", log_softmax)]:
    special = [case(given(SPECIAL)).no_grad(), case(given(np.transpose(SPECIAL).tolist()), 0).no_grad()]
    record(name, function, case(T(2, N)), case(T(N, 3), 0), case(T(2, 3, 4), 1), case(T(2, 20)), case(T()), *special)
record("logsumexp", over_axes(logsumexp), *reductions(), case(given(SPECIAL), [1]).no_grad())

record(
    "prod",
    over_axes(lambda x, **options: x.prod(dtype=x.dtype, **options)),
    *(one.only(*FLOATS) for one in reductions(domain=NEAR_ONE)),
    case(given(ZEROS), [1]),
    case(T(2, 3), [0]),
    dtypes=NUMBERS,
)
record("prod_of_others", prod_of_others, *reductions(domain=NEAR_ONE)[::2], case(given(ZEROS), [1]), second_order=False)
record(
    "cumsum",
    cumsum,
    case(T(2, N)),
    case(T(3, N), 0, exclusive=True, reverse=True),
    case(T(2, N), flatten=True, exclusive=True),
    case(T(2, 3, 4), -2),
    case(T(5), reverse=True),
    case(T()),
)
record("var", var, *reductions()[:-1], case(T(3, 4), [1], correction=0), case(T(2, 1), [1]).no_grad())
record("std", std, *reductions()[:-1], case(T(3, 4), [1], correction=0), case(T(2, 1), [1]).no_grad())
record(
    "p_norm",
    p_norm,
    *reductions(2.0),
    *(case(T(N, 4, domain=NONZERO), order, [-1]) for order in (0.0, 1.0, 3.0, 0.5, -1.5)),
    case(given([[1, -3, 2], [-0.5, 4, 1]]), np.inf, [1]),
    case(given([[1, -3, 2], [-0.5, 4, 1]]), -np.inf, [0], True),
    *(case(given(ZEROS), order, [1]).no_grad() for order in (0.0, 3.0, -1.0)),
)


def moments(x, over, center=True):
    count = np.prod([x.shape[axis] for axis in over])
    mean = x.sum(over, keepdims=True) / count if center else 0
    return mean, ((x - mean) ** 2).sum(over, keepdims=True) / count


def affine(x, scale, bias, shape):
    return x * (1 if scale is None else scale.reshape(shape)) + (0 if bias is None else bias.reshape(shape))


def layer_norm(x, scale, bias, epsilon, begin_norm_axis, center=True):
    mean, variance = moments(x, tuple(range(begin_norm_axis % x.ndim, x.ndim)), center)
    return affine((x - mean) / np.sqrt(variance + epsilon), scale, bias, x.shape[begin_norm_axis:])


def batch_norm(x, mean, variance, scale, bias, is_test, epsilon, data_format):
    channel = 1 if data_format[1] == "C" else x.ndim - 1
    shape = [size if axis == channel else 1 for axis, size in enumerate(x.shape)]
    if x.size and not is_test:
        mean, variance = moments(x, tuple(axis for axis in range(x.ndim) if axis != channel))
    standard = (x - mean.reshape(shape)) / np.sqrt(variance.reshape(shape) + epsilon)
    return affine(standard, scale, bias, shape), mean.ravel(), variance.ravel()


def update_running_stats(mean, variance, batch_mean, batch_variance, momentum, is_test):
    kept = 1 if is_test else momentum
    return mean * kept + batch_mean * (1 - kept), variance * kept + batch_variance * (1 - kept)


def running(size):
    return T(size, dtype=WIDE, grad=False), T(size, dtype=WIDE, domain=POSITIVE, grad=False)


record(
    "layer_norm",
    lambda x, scale, bias, epsilon, begin_norm_axis: layer_norm(x, scale, bias, epsilon, begin_norm_axis),
    case(T(N, 5), T(5), T(5)),
    case(T(2, N), T(N, dtype=WIDE), T(N, dtype=WIDE), 0.1),
    case(T(2, 3, 4), T(12), T(3, 4)),
    case(T(2, N, 4), None, T(4), begin_norm_axis=-1),
    case(T(20), None, None, begin_norm_axis=0),
)
record(
    "rms_norm",
    lambda x, scale, epsilon, begin_norm_axis: layer_norm(x, scale, None, epsilon, begin_norm_axis, center=False),
    case(T(N, 5), T(5)),
    case(T(2, N), T(N, dtype=WIDE), 0.1),
    case(T(2, 3, 4), T(3, 4)),
    case(T(20), None, begin_norm_axis=0),
)
record(
    "batch_norm",
    batch_norm,
    case(T(2, 3, N, 2), *running(3), T(3, dtype=WIDE), T(3, dtype=WIDE), epsilon=0.1),
    case(T(2, 2, 70), *running(2), T(2), T(2), data_format="NCL"),
    case(T(1, 2, 8, 9), *running(2), None, T(2), True),
    case(T(5, N), *running(N), T(N), T(N), epsilon=0.1),
    case(T(N, 2, 2, 3), *running(3), None, None, data_format="NHWC"),
    case(T(N, 2, 5), *running(2), T(2), T(2), True, data_format="NCL"),
    case(T(N, 5, 2), *running(2), T(2), None, True, data_format="NLC"),
    out_dtype="any",  # the statistics are float64
)
record(
    "update_running_stats_",
    update_running_stats,
    case(T(N), T(N), T(N, dtype="float64"), T(N, dtype="float64"), 0.75),
    case(T(2), T(2), T(2), T(2), is_test=True),
)
