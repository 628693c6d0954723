"""Recurrent networks of several layers and directions, and the lone step of a GRU."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, Ops, check_shape
from opsmith.kernels.sequences.cells import WEIGHT_BLOCKS, sigmoid
from opsmith.runtime import FLOATS, arraywise, composite, shapes_agree
from opsmith.runtime.tensor import Tensor


@composite
def rnn(
    ops: Ops,
    x: Tensor,
    pre_state: list[Tensor],
    weight_list: list[Tensor],
    sequence_length: Tensor | None,
    dropout_state_in: Tensor,
    dropout_prob: float,
    is_bidirec: bool,
    hidden_size: int,
    num_layers: int,
    mode: str,
    seed: int,
    is_test: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    directions = 2 if is_bidirec else 1
    count, shape = num_layers * directions, (WEIGHT_BLOCKS[mode] * hidden_size, hidden_size)
    if len(weight_list) != 4 * count or not shapes_agree(tuple(weight_list[1].shape), shape):
        raise ValueError(f"rnn: weight_list needs {4 * count} tensors, and each weight_hh the shape {list(shape)}")
    if len(pre_state) != (2 if mode == "LSTM" else 1):
        raise ValueError(f"rnn: an LSTM has two states and other modes one, got {len(pre_state)} for {mode}")
    if any(state.ndim != 3 or state.shape[0] not in (count, -1) for state in pre_state):
        shapes = [state.shape for state in pre_state]
        raise ValueError(f"rnn: each state must be [{count}, batch, {hidden_size}], got {shapes}")
    hiddens = [pre_state[0][at] for at in range(count)]
    cells = [pre_state[1][at] if mode == "LSTM" else None for at in range(count)]
    weights, biases = weight_list[: 2 * count], weight_list[2 * count :]
    for layer in range(num_layers):
        if layer and dropout_prob and not is_test:
            x = ops.dropout(x, None, dropout_prob, False, "upscale_in_train", seed ^ layer, seed != 0)
        outs = []
        for direction in range(directions):
            at = layer * directions + direction
            parameters = *weights[2 * at : 2 * at + 2], *biases[2 * at : 2 * at + 2]
            out, hiddens[at], cells[at], _ = ops.rnn_layer(
                x, hiddens[at], cells[at], *parameters, None, sequence_length, mode, direction == 1
            )
            outs.append(out)
        x = ops.concat(outs, 2) if is_bidirec else outs[0]
    return x, ops.assign(dropout_state_in), [ops.stack(last, 0) for last in (hiddens, cells)[: len(pre_state)]]


@composite
def cudnn_lstm(
    ops: Ops,
    x: Tensor,
    init_h: Tensor,
    init_c: Tensor,
    w: Tensor | None,
    weight_list: list[Tensor] | None,
    sequence_length: Tensor | None,
    dropout_prob: float,
    is_bidirec: bool,
    hidden_size: int,
    num_layers: int,
    is_test: bool,
    seed: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    if w is not None or not weight_list:
        raise NotImplementedError("cudnn_lstm: w, which is in cuDNN's own layout, is not supported; give weight_list")
    no_state = ops.full_like(ops.shape(x), 0, "uint8")
    options = dropout_prob, is_bidirec, -1, hidden_size, num_layers, "LSTM", seed, is_test
    out, state_out, last = ops.rnn(x, [init_h, init_c], weight_list, sequence_length, no_state, *options)
    return out, last[0], last[1], state_out


@arraywise(dtypes=FLOATS)
def gru_unit(
    input: Array,
    hidden_prev: Array,
    weight: Array,
    bias: Array | None,
    activation: int,
    gate_activation: int,
    origin_mode: bool,
) -> Array:
    check_shape("hidden_prev", hidden_prev, "batch", "size")
    batch, size = hidden_prev.shape
    check_shape("input", input, batch, 3 * size)
    check_shape("weight", weight, size, 3 * size)
    if bias is not None:
        check_shape("bias", bias, 1, 3 * size)
        input = input + bias
    matrices = weight.reshape(3 * size, size)
    gates = input[:, : 2 * size] + hidden_prev @ matrices[: 2 * size].reshape(size, 2 * size)
    update, reset = np.split(_activated(gates, gate_activation), 2, 1)
    candidate = _activated(input[:, 2 * size :] + (reset * hidden_prev) @ matrices[2 * size :], activation)
    start, end = (candidate, hidden_prev) if origin_mode else (hidden_prev, candidate)
    hidden: Array = start + update * (end - start)
    return hidden


def _activated(x: Array, code: int) -> Array:
    if code == 0:
        return x
    return sigmoid(x) if code == 1 else np.tanh(x) if code == 2 else np.where(x <= 0, 0, x)
