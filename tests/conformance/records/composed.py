"""Ops that are written in NumPy. So that a reference shares nothing with its op, most here are loops."""

import functools
import itertools
import math

import numpy as np

from opsmith.runtime.dtypes import FLOATS
from tests.conformance.kit import (
    DISTINCT,
    NONZERO,
    POSITIVE,
    PROBABILITY,
    Domain,
    N,
    T,
    binary,
    case,
    given,
    index,
    record,
)

SMALL = (0, 1, 17)  # sizes for a reference that loops in Python
FACTORS = Domain(0.5, 1.5)


def kron(x, y):
    rank = max(x.ndim, y.ndim)
    x, y = (a.reshape((1,) * (rank - a.ndim) + a.shape) for a in (x, y))
    out = np.zeros([m * n for m, n in zip(x.shape, y.shape, strict=True)], x.dtype)
    for at in np.ndindex(x.shape):
        out[tuple(slice(i * n, i * n + n) for i, n in zip(at, y.shape, strict=True))] = x[at] * y
    return out


def cross(x, y, axis):
    axis = x.shape.index(3) if axis == 9 else axis
    return np.roll(x, -1, axis) * np.roll(y, 1, axis) - np.roll(x, 1, axis) * np.roll(y, -1, axis)


def diag_embed(input, offset, dim1, dim2):
    size = input.shape[-1] + abs(offset)
    out = np.zeros((*input.shape[:-1], size, size), input.dtype)
    for i in range(input.shape[-1]):
        out[..., i + max(-offset, 0), i + max(offset, 0)] = input[..., i]
    return np.moveaxis(out, (-2, -1), (dim1, dim2))


def is_next_float(out, x, y):
    """All three arrive as float64, whichever dtype is under test."""
    dtype = np.float32 if np.array_equal(x, x.astype(np.float32)) else np.float64
    return np.array_equal(out, np.nextafter(x.astype(dtype), y.astype(dtype)))


binary("heaviside", lambda x, y: np.heaviside(x, y).astype(x.dtype), NONZERO)
record("nextafter", None, case(T(N), T(N)), case(T(2, 3), T()), check=is_next_float)
record("kron", kron, case(T(N, 2), T(2, 3)), case(T(3), T(2, 2)), case(T(), T(2)), sizes=SMALL)
record("cross", cross, case(T(N, 3), T(N, 3), -1), case(T(2, 3, 3), T(2, 3, 3)))
record(
    "multi_dot",
    lambda x: functools.reduce(np.matmul, x),
    case([T(N, 3), T(3, 2)]),
    case([T(4), T(4, 2), T(2, 5), T(5)]),
)
record(
    "bilinear",
    lambda x, y, weight, bias: np.einsum("bi,oij,bj->bo", x, weight, y) + (0 if bias is None else bias),
    case(T(N, 2), T(N, 3), T(4, 2, 3), T(1, 4)),
    case(T(2, 1), T(2, 3), T(2, 1, 3)),
)
record("diag_embed", diag_embed, case(T(N, 3)), case(T(2, 3), 1, 2, 0), case(T(2), -2))


def running(x, axis, exclusive, reverse, reduce):
    lines = np.moveaxis(np.atleast_1d(x), axis, 0)
    out = np.empty_like(lines)
    for i in range(len(lines)):
        out[i] = reduce(lines[i + exclusive :] if reverse else lines[: i + 1 - exclusive])
    return np.moveaxis(out, 0, axis).reshape(x.shape)


def logcumsumexp(x, axis, flatten, exclusive, reverse):
    with np.errstate(divide="ignore"):
        return running(x.ravel() if flatten else x, axis, exclusive, reverse, lambda part: np.log(np.exp(part).sum(0)))


def running_extreme(find):
    def reference(x, axis, dtype):
        lines = np.atleast_1d(x)
        indices = np.empty(lines.shape, str(dtype))
        for i in range(lines.shape[axis]):
            np.moveaxis(indices, axis, 0)[i] = i - find(np.moveaxis(lines, axis, 0)[i::-1], 0)
        return np.take_along_axis(lines, indices, axis).reshape(x.shape), indices.reshape(x.shape)

    return reference


def norm(x, p, axis=None, keepdims=False):
    return (abs(x) ** p).sum(axis, keepdims=keepdims) ** (1 / p)


def renorm(x, p, axis, max_norm):
    for part in np.moveaxis(x, axis, 0)[:, None]:
        part *= max_norm / max(norm(part, p), max_norm)
    return x


def kthvalue(x, k, axis, keepdim):
    lines = np.atleast_1d(x)
    out = np.sort(lines, axis).take([k - 1], axis)
    indices = (lines == out).argmax(axis, keepdims=True)
    return (out, indices) if keepdim and x.ndim else (out.squeeze(axis), indices.squeeze(axis))


for name, reduce in (("amax", np.max), ("amin", np.min)):
    record(
        name,
        lambda x, axis, keepdim, reduce=reduce: reduce(x, tuple(axis) or None, keepdims=keepdim),
        case(T(N, 4, domain=DISTINCT), [1], True),
        case(T(2, 3, domain=DISTINCT)),
        sizes=SMALL,
    )
for name, find in (("cummax", np.argmax), ("cummin", np.argmin)):
    record(
        name,
        running_extreme(find),
        case(T(N, 4, domain=DISTINCT)),
        case(T(3, 2, domain=DISTINCT), 0, "int32"),
        case(T()),
        case(given([1, 1, 2, 0, 2, 0])).no_grad(),
        case(given([1, math.nan, 2, math.nan])).no_grad().only(*FLOATS),
        sizes=SMALL,
        out_dtype="any",
    )
record("mean_all", np.mean, case(T(N, 3)), case(T()), sizes=(1, 17))
record(
    "cumprod",
    lambda x, dim, exclusive, reverse: running(x, dim, exclusive, reverse, lambda part: part.prod(0)),
    case(T(N, 4), 1),
    case(T(N, 2, domain=FACTORS), 0, True, True),
    case(given([2, 0, 3, 0]), -1),
    case(T(), 0),
    sizes=SMALL,
)
record(
    "logcumsumexp",
    logcumsumexp,
    case(T(N, 4)),
    case(T(2, 2), flatten=True, reverse=True),
    case(given([300.0, -300, 301])),
    case(T(3, 2), 0, exclusive=True).no_grad(),
    sizes=SMALL,
)
record("l1_norm", lambda x: abs(x).sum(), case(T(N, 3, domain=NONZERO)), sizes=SMALL)
record("squared_l2_norm", lambda x: np.array([np.vdot(x, x)]), case(T(N, 3)), case(T()), sizes=SMALL)
record(
    "frobenius_norm",
    lambda x, axis, keep_dim, reduce_all: norm(x, 2, None if reduce_all else tuple(axis), keep_dim),
    case(T(N, 2, 3), [1, 2], True, False),
    case(T(2, 3), [0], False, True),
)
record("dist", lambda x, y, p: norm(x - y, p), case(T(N, 3), T(3)), case(T(2, 1), T(3), 3.0), sizes=SMALL)
record(
    "renorm",
    renorm,
    case(T(N, 4, domain=NONZERO), 2.0, 0, 3.0),
    case(T(2, 3, 2, domain=NONZERO), 1.0, -2, 5.0),
    case(given([[0, 0], [3e30, 4e30]]), 2.0, 0, 1.0).no_grad().only("float32"),
    sizes=SMALL,
)
record(
    "clip_by_norm",
    lambda x, max_norm: x * max_norm / max(norm(x, 2), max_norm),
    case(T(N, 4), 1.0),
    case(T(3), 9.0),
)
record(
    "kthvalue",
    kthvalue,
    case(T(N, 4, domain=DISTINCT), 2),
    case(T(3, 2, domain=DISTINCT), 3, 0, True),
    case(T()),
    sizes=SMALL,
)


def index_add(x, index, add_value, axis):
    for i, position in enumerate(index):
        np.moveaxis(x, axis, 0)[position] += add_value.take(i, axis)
    return x


def scatter_nd_add(x, index, updates):
    for at in np.ndindex(index.shape[:-1]):
        x[tuple(index[at])] += updates[at]
    return x


record("index_sample", lambda x, index: x[np.arange(len(x))[:, None], index], case(T(N, 4), index(N, 5, below=4)))
record(
    "multiplex",
    lambda inputs, index: np.choose(index, inputs),
    case([T(N, 2), T(N, 2), T(N, 2)], index(N, 1, below=3, dtype="int32")),
)
record(
    "index_add",
    index_add,
    case(T(4, 2), index(N, below=4), T(N, 2)),
    case(T(2, 3), index(4, below=3, dtype="int32"), T(2, 4), -1),
    sizes=SMALL,
)
record(
    "scatter_nd_add",
    scatter_nd_add,
    case(T(4, 2), index(N, 1, below=4), T(N, 2)),
    case(T(3, 3), index(2, 4, 2, below=3), T(2, 4)),
    sizes=SMALL,
)


def sigmoid_cross_entropy(x, label, pos_weight, normalize, ignore_index):
    chance, kept = 1 / (1 + np.exp(-x)), label != ignore_index
    losses = -(1 if pos_weight is None else pos_weight) * label * np.log(chance) - (1 - label) * np.log1p(-chance)
    return losses * kept / (max(kept.sum(), 1) if normalize else 1)


def kldiv_loss(x, label, reduction, log_target):
    label = np.exp(label) if log_target else label
    losses = label * np.log(np.where(label > 0, label, 1) / np.exp(x))
    return losses if reduction == "none" else losses.sum() / {"sum": 1, "mean": x.size, "batchmean": len(x)}[reduction]


record(
    "log_loss",
    lambda input, label, epsilon: -np.log((input + epsilon) ** label * (1 - input + epsilon) ** (1 - label)),
    case(T(N, 1, domain=PROBABILITY), T(N, 1, domain=PROBABILITY), 0.01),
)
record(
    "hinge_loss",
    lambda logits, labels: np.maximum(0, np.where(labels == 1, 1 - logits, 1 + logits)),
    case(
        T(N, 1, domain=Domain(avoid=(-1, 1))), T(N, 1, domain=lambda rng, shape: rng.integers(0, 2, shape), grad=False)
    ),
)
record(
    "sigmoid_cross_entropy_with_logits",
    sigmoid_cross_entropy,
    case(T(N, 2), T(N, 2, domain=PROBABILITY), T(2, domain=POSITIVE)),
    case(given([0.0, 1, -2]), given([1, 7, 0], grad=False), None, True, 7),
)
record(
    "kldiv_loss",
    kldiv_loss,
    case(T(N, 2), T(N, 2, domain=PROBABILITY), "none"),
    case(T(3, 2), T(3, 2), "batchmean", True),
    case(T(3), given([0, 0.25, 0.75], grad=False)),
    case(T(3), T(3, domain=PROBABILITY), "sum"),
)
record(
    "label_smooth",
    lambda label, prior_dist, epsilon: (
        label + epsilon * ((1 / label.shape[-1] if prior_dist is None else prior_dist) - label)
    ),
    case(T(N, 4), None, 0.25),
    case(T(2, 3), T(1, 3), 0.5),
)


def on_planes(reference):
    """Gives a reference for NCHW images the other format too."""

    def in_format(x, data_format="NCHW", **rest):
        if data_format == "NCHW":
            return reference(x, *rest.values())
        return np.moveaxis(reference(np.moveaxis(x, -1, 1), *rest.values()), 1, -1)

    return in_format


def pixel_shuffle(x, r):
    out = np.zeros((len(x), x.shape[1] // r**2, x.shape[2] * r, x.shape[3] * r), x.dtype)
    for i, j in np.ndindex(r, r):
        out[:, :, i::r, j::r] = x[:, i * r + j :: r * r]
    return out


def pixel_unshuffle(x, r):
    out = np.zeros((len(x), x.shape[1] * r**2, x.shape[2] // r, x.shape[3] // r), x.dtype)
    for i, j in np.ndindex(r, r):
        out[:, i * r + j :: r * r] = x[:, :, i::r, j::r]
    return out


def channel_shuffle(x, groups):
    return x[:, [c % groups * (x.shape[1] // groups) + c // groups for c in range(x.shape[1])]]


def temporal_shift(x, seg_num, ratio):
    out, channels = np.zeros_like(x), x.shape[1]
    for frame, c in np.ndindex(x.shape[:2]):
        source = frame + (-1 if c < int(channels * ratio) else 1 if c < int(2 * channels * ratio) else 0)
        if source // seg_num == frame // seg_num:
            out[frame, c] = x[source, c]
    return out


def taps(plane, kernel_sizes, strides, paddings, dilations):
    """For each place in the kernel and each window, the pixel that is read, or None in the padding."""
    kernel, strides, dilations = (np.resize(values, 2) for values in (kernel_sizes, strides, dilations))
    before, after = np.resize(paddings, (2, 2))
    counts = (plane + before + after - dilations * (kernel - 1) - 1) // strides + 1
    points = [[tap * dilations + at * strides - before for at in np.ndindex(*counts)] for tap in np.ndindex(*kernel)]
    return [[tuple(p) if (p >= 0).all() and (p < plane).all() else None for p in line] for line in points]


def unfold(x, **window):
    table = taps(x.shape[2:], **window)
    out = np.zeros((len(x), x.shape[1] * len(table), len(table[0])))
    for tap, at in np.ndindex(len(table), len(table[0])):
        if table[tap][at]:
            out[:, tap :: len(table), at] = x[(..., *table[tap][at])]
    return out


def fold(x, output_sizes, **window):
    table = taps(output_sizes, **window)
    out = np.zeros((len(x), x.shape[1] // len(table), *output_sizes))
    for tap, at in np.ndindex(len(table), len(table[0])):
        if table[tap][at]:
            out[(..., *table[tap][at])] += x[:, tap :: len(table), at]
    return out


def affine_grid(input, output_shape, align_corners):
    sizes = output_shape[2:]
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in sizes]
    points = np.array([[*point[::-1], 1] for point in itertools.product(*lines)])
    return (points @ input.swapaxes(1, 2)).reshape(len(input), *sizes, len(sizes))


record("pixel_shuffle", on_planes(pixel_shuffle), case(T(N, 8, 1, 2), 2), case(T(1, 2, 1, 9), 3, "NHWC"))
record("pixel_unshuffle", on_planes(pixel_unshuffle), case(T(N, 2, 2, 4), 2), case(T(1, 3, 6, 2), 3, "NHWC"))
record("channel_shuffle", on_planes(channel_shuffle), case(T(N, 6, 1, 2), 2), case(T(1, 2, 2, 6), 3, "NHWC"))
record("shuffle_channel", on_planes(channel_shuffle), case(T(N, 6, 1, 2), 2))
record("temporal_shift", on_planes(temporal_shift), case(T(6, 4, N, 1), 3), case(T(2, 1, 2, 5), 2, 0.4, "NHWC"))
record(
    "unfold",
    unfold,
    case(T(N, 2, 3, 3), [2], [1], [0], [1]),
    case(T(1, 1, 4, 5), [2, 3], [2, 1], [1, 0, 2, 1], [1, 2]),
)
record(
    "fold",
    fold,
    case(T(N, 8, 4), [3, 3], [2], [1], [0], [1]),
    case(T(1, 6, 6), [4, 5], [2, 3], [2, 1], [1, 0, 2, 1], [1, 2]),
)
record("affine_grid", affine_grid, case(T(2, 2, 3), [2, 1, 3, 4]), case(T(1, 3, 4), [1, 1, 2, 1, 3], False))
