"""The bodies that the `arraywise` suite times. They are written as a user would, with no thought for the fuser."""

import math

import numpy as np

from opsmith.runtime import arraywise, scan, stop_gradient


def _log_partition(scores):
    largest = stop_gradient(np.max(scores, axis=-1, keepdims=True))
    return largest + np.log(np.sum(np.exp(scores - largest), axis=-1, keepdims=True))


@arraywise
def add_rms_norm(x, residual, weight, epsilon):
    total = x + residual
    mean_square = (total * total).mean(axis=-1, keepdims=True)
    return total * weight / np.sqrt(mean_square + epsilon), total


@arraywise
def rotary(x, cos, sin):
    low, high = np.split(x, 2, axis=-1)
    return np.concatenate((low * cos - high * sin, high * cos + low * sin), axis=-1)


@arraywise
def capped_softmax(x, cap):
    scores = cap * np.tanh(x / cap)
    weights = np.exp(scores - stop_gradient(scores.max(axis=-1, keepdims=True)))
    return weights / weights.sum(axis=-1, keepdims=True)


@arraywise
def linear_cross_entropy(x, weight, label):
    logits = x @ weight.T
    picked = np.take_along_axis(logits, label[..., None], axis=-1)
    return (_log_partition(logits) - picked).squeeze(-1)


@arraywise
def selective_scan(u, delta, a, b, c):
    def advance(hidden, u_now, delta_now, b_now, c_now):
        decay = np.exp(delta_now[..., None] * a)
        hidden = decay * hidden + (delta_now * u_now)[..., None] * b_now[:, None]
        return hidden, np.sum(hidden * c_now[:, None], axis=-1)

    start = np.zeros((len(u), *a.shape), u.dtype)
    return scan(advance, start, u, delta, b, c, axis=1)[1]


@arraywise
def window_attention(q, k, v, window):
    behind = np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])
    is_seen = (behind >= 0) & (behind < window)
    scores = np.where(is_seen, q @ k.mT / math.sqrt(q.shape[-1]), -np.inf)
    return np.exp(scores - _log_partition(scores)) @ v


@arraywise
def muon(param, grad, velocity, learning_rate, mu):
    velocity = mu * velocity + grad
    is_tall = param.shape[0] > param.shape[1]
    update = velocity.T if is_tall else velocity
    update = update / (np.linalg.norm(update) + 1e-7)
    for _ in range(5):
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    return param - learning_rate * (update.T if is_tall else update), velocity
