"""One layer of a recurrent network in one direction, as a scan, and its gradient, as a scan the other way.

The output `reserve` holds each step's gates and the states that it started from. So the gradient
repeats no product, and each weight's gradient is one product over all steps.
"""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.sequences import cells
from opsmith.kernels.sequences.cells import GATE_BLOCKS, WEIGHT_BLOCKS, plus
from opsmith.kernels.sequences.padded import check_like
from opsmith.runtime import FLOATS, Meta, arraywise, infer_meta, scan, shapes_agree

_Step = tuple[list[Array], list[Array]]  # the next states, and the outputs


@infer_meta
def RnnLayerInferMeta(
    x: Meta,
    hidden: Meta,
    cell: Meta | None,
    weight_ih: Meta,
    weight_hh: Meta,
    bias_ih: Meta,
    bias_hh: Meta,
    weight_ho: Meta | None,
    sequence_length: Meta | None,
    mode: str,
) -> tuple[Meta, Meta, Meta | None, Meta]:
    _check_ranks_and_mode(x, weight_hh, mode)
    if (cell is None) == (mode == "LSTM") or (weight_ho is not None and mode != "LSTM"):
        raise ValueError("an LSTM needs a cell state, and no other mode takes one or weight_ho")
    (steps, batch, features), (rows, width) = x.shape, weight_hh.shape
    if rows != -1 and rows % WEIGHT_BLOCKS[mode]:
        raise ValueError(f"the rows of weight_hh must be a multiple of {WEIGHT_BLOCKS[mode]} for {mode}")
    size = rows // WEIGHT_BLOCKS[mode]
    expected = {
        "weight_ih": (weight_ih, (rows, features)),
        "weight_hh": (weight_hh, (rows, size if weight_ho is None else width)),
        "weight_ho": (weight_ho, (size, width)),
        "bias_ih": (bias_ih, (rows,)),
        "bias_hh": (bias_hh, (rows,)),
        "hidden": (hidden, (batch, width)),
        "cell": (cell, (batch, size)),
    }
    for name, (given, shape) in expected.items():
        if given is not None and not (shapes_agree(given.shape, shape) and given.dtype is x.dtype):
            raise ValueError(f"{name} must be {Meta(shape, x.dtype)}")
    if sequence_length is not None and not (
        shapes_agree(sequence_length.shape, (batch,)) and sequence_length.dtype.kind == "int"
    ):
        raise ValueError("sequence_length must hold an integer for each sequence")
    kept = -1 if -1 in (size, width) else (GATE_BLOCKS[mode] + (cell is not None)) * size + width
    return Meta((steps, batch, width), x.dtype), hidden, cell, Meta((steps, batch, kept), x.dtype.compute)


@arraywise(dtypes=FLOATS)
def rnn_layer(
    x: Array,
    hidden: Array,
    cell: Array | None,
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array,
    bias_hh: Array,
    weight_ho: Array | None,
    sequence_length: Array | None,
    mode: str,
    is_reverse: bool,
    zero_padding: bool,
) -> tuple[Array, Array, Array | None, Array]:
    is_live = _live_steps(x, sequence_length)
    kept = is_live if zero_padding else None

    def step(states: list[Array], from_input: Array, is_live: Array | None = None) -> _Step:
        after, gates = cells.step(mode, from_input + bias_ih, states[0] @ weight_hh.T + bias_hh, states)
        if weight_ho is not None:
            after[0] = after[0] @ weight_ho
        held = [_where(is_live, new, old) for new, old in zip(after, states, strict=True)]
        return held, [after[0], np.concatenate([*gates, *states], -1)]

    inputs = _present(_where(kept, x, 0) @ weight_ih.T, is_live)
    last, stacks = scan(step, _present(hidden, cell), *inputs, reverse=is_reverse)
    out, reserve = stacks
    return _where(kept, out, 0), last[0], None if cell is None else last[1], reserve


@infer_meta
def RnnLayerGradInferMeta(
    x: Meta,
    weight_ih: Meta,
    weight_hh: Meta,
    weight_ho: Meta | None,
    sequence_length: Meta | None,
    reserve: Meta,
    out_grad: Meta,
    last_hidden_grad: Meta,
    last_cell_grad: Meta | None,
    reserve_grad: Meta | None,
    mode: str,
) -> tuple[Meta | None, ...]:
    _check_ranks_and_mode(x, weight_hh, mode)
    bias, cell = Meta(weight_hh.shape[:1], x.dtype), last_cell_grad
    if cell is None and mode == "LSTM":
        cell = Meta((x.shape[1], weight_hh.shape[0] // WEIGHT_BLOCKS[mode]), x.dtype)
    inputs = x, last_hidden_grad, cell, weight_ih, weight_hh, bias, bias, weight_ho
    out, _, _, kept = RnnLayerInferMeta(*inputs, sequence_length, mode)
    check_like("out_grad", out_grad, out)
    check_like("reserve", reserve, kept)
    if reserve_grad is not None:
        check_like("reserve_grad", reserve_grad, kept)
    return inputs


@arraywise(dtypes=FLOATS)
def rnn_layer_grad(
    x: Array,
    weight_ih: Array,
    weight_hh: Array,
    weight_ho: Array | None,
    sequence_length: Array | None,
    reserve: Array,
    out_grad: Array,
    last_hidden_grad: Array,
    last_cell_grad: Array | None,
    reserve_grad: Array | None,
    mode: str,
    is_reverse: bool,
    zero_padding: bool,
) -> tuple[Array | None, ...]:
    """`reserve` has a gradient only when this one is differentiated in turn."""
    size = len(weight_hh) // WEIGHT_BLOCKS[mode]
    is_live = _live_steps(x, sequence_length)
    kept = is_live if zero_padding else None

    def parts(record: Array) -> tuple[list[Array], list[Array]]:
        count, width = GATE_BLOCKS[mode], weight_hh.shape[1]
        gates, states = np.split(record[..., : count * size], count, -1), record[..., count * size :]
        return gates, [states[..., :width], states[..., width:]] if mode == "LSTM" else [states]

    def step(grads: list[Array], record: Array, out_grad: Array, *rest: Array) -> _Step:
        live = None if is_live is None else rest[0]
        gate_grads, state_grads = ([None] * 4, [None] * 2) if reserve_grad is None else parts(rest[-1])
        arriving = [_where(live, grad, 0) for grad in grads]
        hidden_grad = arriving[0] + out_grad
        arriving[0] = hidden_grad if weight_ho is None else hidden_grad @ weight_ho.T
        blocks, direct = cells.step_grad(mode, *parts(record), arriving, gate_grads[: GATE_BLOCKS[mode]])
        from_input = np.concatenate(blocks[: WEIGHT_BLOCKS[mode]], -1)
        from_hidden = np.concatenate([*blocks[:2], blocks[3]], -1) if mode == "GRU" else from_input
        before = _present(plus(from_hidden @ weight_hh, direct[0]), *direct[1:])
        if live is not None:
            before = [new + np.where(live, 0, old) for new, old in zip(before, grads, strict=True)]
        before = [plus(grad, extra) for grad, extra in zip(before, state_grads, strict=False)]
        return before, [from_input, *([from_hidden] if mode == "GRU" else []), hidden_grad]

    last = [last_hidden_grad]
    if mode == "LSTM":
        last.append(np.zeros((x.shape[1], size), x.dtype) if last_cell_grad is None else last_cell_grad)
    inputs = _present(reserve, _where(kept, out_grad, 0), is_live, reserve_grad)
    first, stacks = scan(step, last, *inputs, reverse=not is_reverse)
    from_input, from_hidden, hidden_grad = stacks[0], stacks[-2], stacks[-1]
    gates, states = parts(reserve)
    bias_grad = from_input.sum((0, 1))
    return (
        _where(kept, from_input @ weight_ih, 0),
        first[0],
        first[1] if mode == "LSTM" else None,
        _summed_product(from_input, _where(kept, x, 0)),
        _summed_product(from_hidden, states[0]),
        bias_grad,
        from_hidden.sum((0, 1)) if mode == "GRU" else bias_grad,
        None if weight_ho is None else _summed_product(cells.lstm_output(gates, states), hidden_grad),
    )


def _check_ranks_and_mode(x: Meta, weight_hh: Meta, mode: str) -> None:
    if x.ndim != 3 or weight_hh.ndim != 2:
        raise ValueError("x must be [steps, batch, features], and weight_hh a matrix")
    if mode not in WEIGHT_BLOCKS:
        raise ValueError(f"mode must be one of {list(WEIGHT_BLOCKS)}, got {mode!r}")


def _live_steps(x: Array, sequence_length: Array | None) -> Array | None:
    """[steps, batch, 1], and false on the padding."""
    return None if sequence_length is None else (np.arange(x.shape[0])[:, None] < sequence_length)[..., None]


def _where(is_live: Array | None, live: Array, otherwise: Array | int) -> Array:
    return live if is_live is None else np.where(is_live, live, otherwise)


def _present(*arrays: Array | None) -> list[Array]:
    return [x for x in arrays if x is not None]


def _summed_product(a: Array, b: Array) -> Array:
    """The sum of `a[t].T @ b[t]` over the steps."""
    return np.tensordot(a, b, ((0, 1), (0, 1)))
