import math

import numpy as np

from opsmith.runtime import arraywise, elementwise, scan


@arraywise
def scaled_norm(x, weight, bias, epsilon):
    squares = np.mean(x * x, axis=-1, keepdims=True)
    out = x * weight / np.sqrt(squares + epsilon)
    return (out if bias is None else out + bias), squares[..., 0]


@arraywise
def swap_halves(x, copies, floor):
    a, b = np.split(x, 2, axis=-1)
    if floor > 0:
        a = a + floor
    return np.concatenate([b * a, a] * copies, axis=-1).reshape(x.shape[0], -1, 2)


@arraywise
def picked_product(x, weight, label):
    return np.take_along_axis(np.tanh(x @ weight.T), label[..., None], axis=-1)[..., 0]


@arraywise
def causal_mix(x):
    length, width = x.shape[-2:]
    seen = np.arange(length)[:, None] >= np.arange(length)
    return np.where(seen, np.einsum("...id,...jd->...ij", x, x) / math.sqrt(width), 0) @ x


@arraywise
def decayed_sum(x, decay):
    def step(total, row):
        total = total * decay + row
        return total, total

    return scan(step, np.zeros(x.shape[1:], x.dtype), x)[1]


@arraywise
def centre_all(xs):
    return [(x - xs[0].mean()) ** 2 for x in xs]


@elementwise
def blend(x, y, share):
    return math.sin(x) * y * share + x
