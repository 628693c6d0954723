"""One step of each kind of recurrent cell, and its gradient.

A step takes the projections of its input and of its hidden state. Beside the next states it gives its *gates*: the
values from which the gradient follows with no matrix product.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opsmith.kernels.meta import Array

# For each mode, in blocks of `hidden_size`: the rows of a weight, and the gates that a step keeps.
WEIGHT_BLOCKS = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
GATE_BLOCKS = {"LSTM": 4, "GRU": 4, "RNN_TANH": 1, "RNN_RELU": 1}

Arrays = Sequence[Array]


def sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def step(mode: str, from_input: Array, from_hidden: Array, states: Arrays) -> tuple[list[Array], list[Array]]:
    """The next states, and the gates."""
    inputs, hiddens = (np.split(x, WEIGHT_BLOCKS[mode], -1) for x in (from_input, from_hidden))
    if mode == "LSTM":
        i, f, g, o = (a + b for a, b in zip(inputs, hiddens, strict=True))
        i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
        cell = f * states[1] + i * g
        return [o * np.tanh(cell), cell], [i, f, g, o]
    if mode == "GRU":
        reset, update = sigmoid(inputs[0] + hiddens[0]), sigmoid(inputs[1] + hiddens[1])
        candidate = np.tanh(inputs[2] + reset * hiddens[2])
        return [candidate + update * (states[0] - candidate)], [reset, update, candidate, hiddens[2]]
    total = from_input + from_hidden
    hidden = np.tanh(total) if mode == "RNN_TANH" else np.maximum(total, 0)
    return [hidden], [hidden]


def lstm_output(gates: Arrays, states: Arrays) -> Array:
    """The next hidden state, before any projection."""
    i, f, g, o = gates
    hidden: Array = o * np.tanh(f * states[1] + i * g)
    return hidden


def step_grad(
    mode: str, gates: Arrays, states: Arrays, grads: Arrays, gate_grads: Sequence[Array | None]
) -> tuple[list[Array], list[Array | None]]:
    """From the gradients of the next states and of the gates, those of the projections and of `states`.

    The first result has the blocks of the input's projection. Only a GRU's last block has another gradient in the
    hidden state's projection, and that one follows. The second leaves out what goes through that projection.
    """
    if mode == "LSTM":
        i, f, g, o = gates
        squashed = np.tanh(f * states[1] + i * g)
        cell_grad = grads[1] + grads[0] * o * (1 - squashed * squashed)
        terms = cell_grad * g, cell_grad * states[1], cell_grad * i, grads[0] * squashed
        slopes = i * (1 - i), f * (1 - f), 1 - g * g, o * (1 - o)
        blocks = [plus(term, extra) * slope for term, extra, slope in zip(terms, gate_grads, slopes, strict=True)]
        return blocks, [None, cell_grad * f]
    if mode == "GRU":
        reset, update, candidate, from_hidden = gates
        candidate_grad = plus(grads[0] * (1 - update), gate_grads[2]) * (1 - candidate * candidate)
        reset_grad = plus(candidate_grad * from_hidden, gate_grads[0]) * reset * (1 - reset)
        update_grad = plus(grads[0] * (states[0] - candidate), gate_grads[1]) * update * (1 - update)
        from_hidden_grad = plus(candidate_grad * reset, gate_grads[3])
        return [reset_grad, update_grad, candidate_grad, from_hidden_grad], [grads[0] * update]
    hidden, grad = gates[0], plus(grads[0], gate_grads[0])
    return [grad * (1 - hidden * hidden) if mode == "RNN_TANH" else np.where(hidden > 0, grad, 0)], [None]


def plus(grad: Array, term: Array | None) -> Array:
    return grad if term is None else grad + term
