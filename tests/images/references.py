"""Convolution and pooling in NumPy, with the arguments of the ops. Each gradient is the transpose, term by term."""

import itertools

import numpy as np


def first(x, data_format):
    return x if data_format == "NCHW" else x.transpose(0, 3, 1, 2)


def restore(x, data_format):
    return x if data_format == "NCHW" else x.transpose(0, 2, 3, 1)


def sides(sizes, spans, strides, paddings, algorithm):
    if algorithm == "SAME":
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, spans, strides, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    paddings = [0, 0] if algorithm == "VALID" else paddings
    return np.reshape(paddings if len(paddings) == 4 else np.repeat(paddings, 2), (2, 2)).tolist()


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
    (top, _), (left, _) = pads = sides(x.shape[2:], spans, strides, paddings, padding_algorithm)
    padded = np.pad(x, [(0, 0), (0, 0), *pads])
    height, width = ((n - k) // s + 1 for n, k, s in zip(padded.shape[2:], spans, strides, strict=True))
    count, channels = filter.shape[0] // groups, filter.shape[1]
    out = np.zeros((len(x), len(filter), height, width))
    padded_grad, filter_grad = np.zeros(padded.shape), np.zeros(filter.shape)
    for group, i, j in np.ndindex(groups, *filter.shape[2:]):
        filters, inputs = slice(group * count, (group + 1) * count), slice(group * channels, (group + 1) * channels)
        rows = slice(i * dilations[0], i * dilations[0] + height * strides[0], strides[0])
        columns = slice(j * dilations[1], j * dilations[1] + width * strides[1], strides[1])
        patch, weights = padded[:, inputs, rows, columns], filter[filters, :, i, j]
        if grad is None:
            out[:, filters] += np.einsum("nchw,oc->nohw", patch, weights)
        else:
            part = first(grad, data_format)[:, filters]
            padded_grad[:, inputs, rows, columns] += np.einsum("nohw,oc->nchw", part, weights)
            filter_grad[filters, :, i, j] = np.einsum("nohw,nchw->oc", part, patch)
    if grad is None:
        return restore(out, data_format)
    return restore(padded_grad[:, :, top : top + x.shape[2], left : left + x.shape[3]], data_format), filter_grad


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
    down, across = windows(x.shape[2:], **window)
    shape = *x.shape[:2], len(down), len(across)
    flat = x.reshape(*x.shape[:2], x.shape[2] * x.shape[3])
    out, mask, x_grad = np.zeros(shape), np.zeros(shape, "int32"), np.zeros(flat.shape)
    grad = np.zeros(shape) if grad is None else first(grad, data_format)
    for (i, (rows, tall)), (j, (columns, wide)) in itertools.product(enumerate(down), enumerate(across)):
        places = np.add.outer(np.multiply(rows, x.shape[3]), columns).ravel()
        values = flat[..., places]
        mask[..., i, j] = places[values.argmax(-1)]
        if pooling_type == "max":
            out[..., i, j], shares = values.max(-1), places == mask[..., i, j, None]
        else:
            shares = 1 / (divisor or tall * wide)
            out[..., i, j] = values.sum(-1) * shares
        x_grad[..., places] += grad[..., i, j, None] * shares
    return tuple(restore(result, data_format) for result in (out, mask, x_grad.reshape(x.shape)))
