import math

import numpy as np

from opsmith.runtime import arraywise, lowering, stop_gradient


@arraywise
def standardize(x, gain, epsilon):
    centred = x - x.mean(axis=-1, keepdims=True)
    spread = np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + epsilon)
    return centred / spread if gain is None else centred / spread * gain, spread[..., 0]


@arraywise
def masked_log_sum(x, mask, stop):
    scores = np.where(mask, x, -np.inf)
    peak = scores.max(axis=-1, keepdims=True)
    peak = stop_gradient(peak) if stop else peak
    return (peak + np.log(np.exp(scores - peak).sum(axis=-1, keepdims=True)))[..., 0]


@arraywise
def guarded(x):
    softplus = np.where(x > 20, x, np.log1p(np.exp(x)))
    entropy = np.where(x > 0, x * np.log(x), 0)
    return softplus, entropy, np.maximum(np.sqrt(x * x), 1e-3)


@arraywise
def guarded_power(x, y):
    return np.where(x > 0, x**y, 0)


@arraywise
def row_shares(x):
    total = x.sum(axis=-1, keepdims=True)
    return np.where(total > 0, x / total, 0)


@arraywise
def lookup(ids, table):
    if table.ndim != 2:
        raise ValueError("the table must be a matrix")
    return table[ids]


@arraywise
def quantize(x):
    scale = np.abs(x).max(axis=-1).astype(np.float32) / 127
    return np.rint(x / scale[..., None]).astype(np.int8), scale


@arraywise
def rounded(x):
    return x + stop_gradient(np.rint(x) - x) + x * stop_gradient(x)


@arraywise
def mix(xs, weight):
    total = sum(xs) * weight
    return total, [x - total for x in xs]


@arraywise
def same(x):
    return x, x.T, x[0]


@arraywise
def shrink(x, rate, decay):
    if decay > 0:
        x = x * (1 - decay)
    return x * math.sqrt(rate)


@arraywise
def upright(x):
    return x.T if x.shape[0] < x.shape[1] else x


@arraywise
def head(x):
    return x[:3], x.sum(axis=0)


@arraywise
def positives(x):
    return x[x > 0] * 2


@arraywise
def exchange(a, b):
    return b.T + a, a[::-1]


@arraywise
def factored(param, grad, rows, learning_rate, beta):
    rows = beta * rows + (1 - beta) * (grad * grad).mean(axis=-1)
    return param - learning_rate * grad / np.sqrt(rows[..., None] + 1), rows


@arraywise
def project(x, weight):
    return np.tanh(x @ weight)


@arraywise
def project_grad(x, weight, out, out_grad):
    inner = out_grad * (1 - out * out)
    return inner @ weight.T, x.T @ inner


@arraywise
def spread_of(x, epsilon):
    return np.sqrt((x * x).mean(axis=-1, keepdims=True) + epsilon)


@arraywise
def divided(x, y):
    return x / y


@lowering
def unit_rows(ctx, x, epsilon, out):
    ctx.call(divided, x, ctx.call(spread_of, x, epsilon), out=out)
