"""Layers that run recurrent cells over sequences."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith import _C_ops
from opsmith.nn.layer.cells import GRUCell, LSTMCell, SimpleRNNCell
from opsmith.nn.layer.layers import Layer
from opsmith.nn.layer.stepping import (
    Nest,
    collect,
    first_tensor,
    map_nest,
    size_of,
    swap_leading,
    where_rows,
)
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["RNN", "BiRNN"]


def rnn(
    cell: Layer,
    inputs: Nest,
    initial_states: Nest = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: object,
) -> tuple[Nest, Nest]:
    """What `RNN` computes."""
    if (first := first_tensor(inputs, "rnn: inputs")).ndim < 2:
        raise ValueError(f"rnn: inputs need an axis of steps and one of sequences, got shape {first.shape}")
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    inputs = inputs if time_major else map_nest(swap_leading, inputs)
    mode = _mode_of(cell)
    if mode is not None and isinstance(inputs, TensorBase) and first.ndim == 3 and not kwargs:
        hidden, memory = initial_states if mode == "LSTM" else (initial_states, None)
        weights = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh, getattr(cell, "weight_ho", None)
        outputs, hidden, memory, _ = _C_ops.rnn_layer(
            inputs, hidden, memory, *weights, sequence_length, mode, is_reverse, False
        )
        states = (hidden, memory) if mode == "LSTM" else hidden
    else:
        outputs, states = _step_by_step(cell, inputs, initial_states, sequence_length, is_reverse, kwargs)
    return outputs if time_major else map_nest(swap_leading, outputs), states


def _mode_of(cell: Layer) -> str | None:
    """The mode in which one op does all that calling `cell` would, if there is one."""
    if type(cell) not in (SimpleRNNCell, LSTMCell, GRUCell) or "forward" in vars(cell):
        return None
    if cell._pre_hooks or cell._post_hooks:
        return None
    if isinstance(cell, SimpleRNNCell):
        return f"RNN_{cell.activation.upper()}"
    return "LSTM" if isinstance(cell, LSTMCell) else "GRU"


def _step_by_step(
    cell: Layer, inputs: Nest, states: Nest, lengths: Tensor | None, is_reverse: bool, kwargs: dict[str, object]
) -> tuple[Nest, Nest]:
    first = first_tensor(inputs, "rnn: inputs")
    steps = size_of(first, 0)
    if isinstance(steps, int) and steps == 0:
        raise ValueError("rnn: a cell of your own needs at least one step, to show what its outputs are")
    # One gradient joins the steps of an unstacked tensor, where each index would have one of the whole size.
    unstacked = {id(x): _C_ops.unbind(x, 0) for x in flatten_nest(inputs)[0] if isinstance(steps, int)}

    def step(carried: tuple[int | Tensor, Nest]) -> tuple[tuple[int | Tensor, Nest], Nest, bool | Tensor]:
        done, states = carried
        time = steps - 1 - done if is_reverse else done
        slices = map_nest(lambda x: unstacked[id(x)][time] if isinstance(time, int) else x[time], inputs)
        output, after = cell(slices, states, **kwargs)
        if lengths is not None:
            is_live = lengths > (time if isinstance(time, int) else time.astype(lengths.dtype))
            after = map_nest(lambda new, old: where_rows(is_live, new, old), after, states)
        return (done + 1, after), output, done + 1 < steps

    start: tuple[int | Tensor, Nest] = steps * 0, states
    outputs, (_, states) = collect(step, start)
    return map_nest(lambda x: _C_ops.flip(x, [0]), outputs) if is_reverse else outputs, states


def birnn(
    cell_fw: Layer,
    cell_bw: Layer,
    inputs: Nest,
    initial_states: Sequence[Nest] | None = None,
    sequence_length: Tensor | None = None,
    time_major: bool = False,
    **kwargs: object,
) -> tuple[Nest, tuple[Nest, Nest]]:
    """What `BiRNN` computes."""
    if initial_states is not None and len(initial_states) != 2:
        raise ValueError(f"birnn: initial_states must be a pair, for the two cells, got {len(initial_states)} items")
    states_fw, states_bw = (None, None) if initial_states is None else initial_states
    outputs_fw, states_fw = rnn(cell_fw, inputs, states_fw, sequence_length, time_major, False, **kwargs)
    outputs_bw, states_bw = rnn(cell_bw, inputs, states_bw, sequence_length, time_major, True, **kwargs)
    return map_nest(lambda a, b: _C_ops.concat([a, b], -1), outputs_fw, outputs_bw), (states_fw, states_bw)


class RNN(Layer):
    """Runs any cell over inputs of [batch, steps, ...], or with `time_major` of [steps, batch, ...]."""

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Nest, initial_states: Nest = None, sequence_length: Tensor | None = None, **kwargs: object
    ) -> tuple[Nest, Nest]:
        """The outputs of all steps, and the last states. A sequence's states stay as they are on its padding."""
        return rnn(self.cell, inputs, initial_states, sequence_length, self.time_major, self.is_reverse, **kwargs)


class BiRNN(Layer):
    """Runs one cell forwards and one backwards, and joins their outputs on the last axis. States come in pairs."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        sizes = [cell.input_size for cell in (cell_fw, cell_bw) if hasattr(cell, "input_size")]
        if len(set(sizes)) > 1:
            raise ValueError(f"BiRNN: the cells must have one input_size, got {sizes[0]} and {sizes[1]}")
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Nest,
        initial_states: Sequence[Nest] | None = None,
        sequence_length: Tensor | None = None,
        **kwargs: object,
    ) -> tuple[Nest, tuple[Nest, Nest]]:
        return birnn(self.cell_fw, self.cell_bw, inputs, initial_states, sequence_length, self.time_major, **kwargs)
