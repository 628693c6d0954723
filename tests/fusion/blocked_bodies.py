"""Formulas with a large intermediate, each with the shapes of its inputs. A range stands for labels."""

import numpy as np

from opsmith.runtime import stop_gradient

ROWS, COLUMNS, WIDTH = 250, 310, 4


def logsumexp(x, axis=-1):
    peak = stop_gradient(x.max(axis=axis, keepdims=True))
    return peak + np.log(np.exp(x - peak).sum(axis=axis, keepdims=True))


def cross_entropy(x, weight, label):
    logits = x @ weight.T
    return (logsumexp(logits) - np.take_along_axis(logits, label[..., None], axis=-1))[..., 0]


def weighted_mean_loss(x, weight, bias, label, by_sequence):
    logits = 5 * np.tanh((x @ weight + bias) / 5)
    losses = logsumexp(logits) - np.take_along_axis(logits, label[..., None], axis=-1)
    return (losses * by_sequence).mean() + 0.01 * (logits * logits).mean()


def distillation(student, teacher, weight):
    ours, theirs = (logits - logsumexp(logits) for logits in (student @ weight, teacher @ weight))
    return (np.exp(theirs) * (theirs - ours)).sum(-1)


def two_labels(x, weight, labels):
    logits = x @ weight.T
    return np.take_along_axis(logits - logsumexp(logits), labels, axis=-1)


def by_columns(x, weight):
    return logsumexp(weight @ x.T, axis=0)


def gated(x, up, down):
    gate, value = np.split(x @ up, 2, axis=-1)
    return (np.tanh(gate) * value) @ down


def grouped(x, weight):
    return (x @ weight).reshape(-1, 10).max(-1).reshape(len(x), -1).sum(-1)


def nearest_codes(x, codes):
    distances = (codes * codes).sum(-1) - 2 * x @ codes.T
    return codes[distances.argmin(-1)] + np.sort(distances, axis=-1)[:, :3].sum(-1, keepdims=True)


def chamfer(x, y):
    distances = ((x[:, None] - y) ** 2).sum(-1)
    return distances.min(1).mean() + distances.min(0).mean()


def behind(q, k):
    return np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])


def attention(visible, fill=-np.inf):
    def body(q, k, v):
        scores = np.where(visible(q, k), q @ k.mT / 2, fill)
        return np.exp(scores - logsumexp(scores)) @ v

    return body


def in_window(q, k):
    return (behind(q, k) >= 0) & (behind(q, k) < 20)


def same_segment(q, k):
    return np.arange(q.shape[-2])[:, None] // 50 == np.arange(k.shape[-2]) // 50


def added_mask(q, k, v):
    scores = q @ k.mT + np.where(abs(behind(q, k)) < 30, -0.1 * abs(behind(q, k)), -1e9).astype(q.dtype)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True) @ v


def retention(q, k, v):
    return (q @ k.mT * (behind(q, k) >= 0)) @ v / 100


def heads_last(q, k, v):
    q, k, v = (x.reshape(*x.shape[:2], -1, WIDTH).swapaxes(1, 2) for x in (q, k, v))
    return window(q, k, v).swapaxes(1, 2)


def padded(q, k, v, is_token):
    return attention(lambda q, k: (behind(q, k) >= 0) & (is_token[:, None] != 0))(q, k, v)


def sequences(*batch, rows=ROWS, columns=COLUMNS):
    return [(*batch, rows, WIDTH), (*batch, columns, WIDTH), (*batch, columns, WIDTH - 1)]


window = attention(in_window)
TABLE = (COLUMNS, WIDTH)
WHOLE_ROWS = {
    "cross entropy": (cross_entropy, [(ROWS, WIDTH), TABLE, (range(-COLUMNS, COLUMNS), ROWS)]),
    "batches": (weighted_mean_loss, [(3, 170, WIDTH), TABLE[::-1], (COLUMNS,), (range(COLUMNS), 3, 170), (3, 1, 1)]),
    "two products": (distillation, [(2, 125, WIDTH), (2, 125, WIDTH), TABLE[::-1]]),
    "two labels": (two_labels, [(ROWS, WIDTH), TABLE, (range(COLUMNS), ROWS, 2)]),
    "columns": (by_columns, [(ROWS, WIDTH), TABLE]),
    "halves": (gated, [(ROWS, WIDTH), TABLE[::-1], (COLUMNS // 2, WIDTH)]),
    "reshapes": (grouped, [(ROWS, WIDTH), TABLE[::-1]]),
    "sorting": (nearest_codes, [(ROWS, WIDTH), TABLE]),
    "small matrices": (attention(lambda q, k: behind(q, k) % 3 == 0), sequences(7, 11, rows=24, columns=30)),
    "a mask that is not constant": (attention(in_window, -3.0), sequences()),
}
MASKED = {
    "window": (window, sequences()),
    "causal": (attention(lambda q, k: behind(q, k) >= 0), sequences(2, 3)),
    "ahead": (attention(lambda q, k: behind(q, k) <= 0, -1e4), sequences(2, columns=ROWS + 1)),
    "segments": (attention(same_segment, np.finfo("float32").min), sequences(5)),
    "triangle": (attention(lambda q, k: np.tril(np.ones((ROWS, COLUMNS), bool))), sequences()),
    "added": (added_mask, sequences()),
    "no softmax": (retention, sequences()),
    "one input": (lambda x: window(x, x, x), [(ROWS, WIDTH)]),
    "shared keys": (window, [(2, 4, ROWS, WIDTH), *sequences(2, 1)[1:]]),
    "heads last": (heads_last, [(2, ROWS, 3 * WIDTH)] * 3),
    "padding": (padded, [*sequences(2), (range(30), 2, COLUMNS)]),
}
