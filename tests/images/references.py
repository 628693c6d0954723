"""Convolution and pooling in NumPy, for images and volumes. Each gradient is the transpose, term by term."""

import math

import numpy as np


def first(x, data_format):
    return np.moveaxis(x, -1, 1) if data_format.endswith("C") else x


def restore(x, data_format):
    return np.moveaxis(x, 1, -1) if data_format.endswith("C") else x


def sides(sizes, spans, strides, paddings, algorithm):
    if algorithm == "SAME":
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, spans, strides, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    paddings = [0] * len(sizes) if algorithm == "VALID" else paddings
    return np.reshape(paddings if len(paddings) > len(sizes) else np.repeat(paddings, 2), (-1, 2)).tolist()


def convolution(
    input,
    filter,
    grad=None,
    strides=(1, 1),
    paddings=(0, 0),
    padding_algorithm="EXPLICIT",
    dilations=(1, 1),
    groups=1,
    data_format="NCHW",
):
    """The result; or, given its gradient, those of the input and the filter."""
    x = first(input, data_format)
    spans = [(k - 1) * d + 1 for k, d in zip(filter.shape[2:], dilations, strict=True)]
    pads = sides(x.shape[2:], spans, strides, paddings, padding_algorithm)
    padded = np.pad(x, [(0, 0), (0, 0), *pads])
    sizes = [(n - k) // s + 1 for n, k, s in zip(padded.shape[2:], spans, strides, strict=True)]
    count, channels = filter.shape[0] // groups, filter.shape[1]
    out = np.zeros((len(x), len(filter), *sizes))
    padded_grad, filter_grad = np.zeros(padded.shape), np.zeros(filter.shape)
    for group, *tap in np.ndindex(groups, *filter.shape[2:]):
        filters, inputs = slice(group * count, (group + 1) * count), slice(group * channels, (group + 1) * channels)
        under = [slice(i * d, i * d + n * s, s) for i, d, n, s in zip(tap, dilations, sizes, strides, strict=True)]
        patch, weights = padded[:, inputs, *under], filter[filters, :, *tap]
        if grad is None:
            out[:, filters] += np.einsum("nc...,oc->no...", patch, weights)
        else:
            part = first(grad, data_format)[:, filters]
            padded_grad[:, inputs, *under] += np.einsum("no...,oc->nc...", part, weights)
            filter_grad[filters, :, *tap] = np.tensordot(part, patch, [[0, *range(2, x.ndim)]] * 2)
    if grad is None:
        return restore(out, data_format)
    inside = (slice(before, before + n) for (before, _), n in zip(pads, x.shape[2:], strict=True))
    return restore(padded_grad[:, :, *inside], data_format), filter_grad


def windows(
    sizes,
    kernel_size,
    strides=(1, 1),
    paddings=(0, 0),
    ceil_mode=False,
    exclusive=True,
    global_pooling=False,
    adaptive=False,
    padding_algorithm="EXPLICIT",
):
    """For each axis, a list of windows: the places in each, and how many it counts for."""
    pads = sides(sizes, kernel_size, strides, paddings, padding_algorithm)
    for n, k, stride, (before, after) in zip(sizes, kernel_size, strides, pads, strict=True):
        if global_pooling or adaptive:
            count = 1 if global_pooling else k
            spans = [range(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
        else:
            starts = range(-before, min(n + after - k + (stride if ceil_mode else 1), n), stride)
            spans = [range(start, min(start + k, n + after)) for start in starts]
        inside = [[place for place in span if 0 <= place < n] for span in spans]
        yield [(places, len(places if exclusive else span)) for places, span in zip(inside, spans, strict=True)]


def pooling(x, grad=None, data_format="NCHW", pooling_type="max", divisor=0, **window):
    """The result, the places of the maxima, and the gradient of x."""
    x = first(x, data_format)
    axes = list(windows(x.shape[2:], **window))
    shape = *x.shape[:2], *map(len, axes)
    flat = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    out, mask, x_grad = np.zeros(shape), np.zeros(shape, "int32"), np.zeros(flat.shape)
    grad = np.zeros(shape) if grad is None else first(grad, data_format)
    for at in np.ndindex(shape[2:]):
        spans, counts = zip(*(axis[i] for axis, i in zip(axes, at, strict=True)), strict=True)
        places = np.ravel_multi_index(np.ix_(*spans), x.shape[2:]).ravel()
        values = flat[..., places]
        mask[..., *at] = places[values.argmax(-1)]
        if pooling_type == "max":
            out[..., *at], shares = values.max(-1), places == mask[..., *at, None]
        else:
            shares = 1 / (divisor or math.prod(counts))
            out[..., *at] = values.sum(-1) * shares
        x_grad[..., places] += grad[..., *at, None] * shares
    return tuple(restore(result, data_format) for result in (out, mask, x_grad.reshape(x.shape)))
