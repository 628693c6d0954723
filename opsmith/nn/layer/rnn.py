"""Recurrent networks of several layers."""

from __future__ import annotations

from typing import Literal, TypeAlias

from opsmith import _C_ops
from opsmith.nn import functional as F
from opsmith.nn.layer.cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from opsmith.nn.layer.container import LayerList
from opsmith.nn.layer.stepping import Nest, first_tensor, full_beside, size_of, swap_leading
from opsmith.nn.layer.unrolling import RNN, BiRNN
from opsmith.nn.layer.unrolling import birnn as birnn
from opsmith.nn.layer.unrolling import rnn as rnn
from opsmith.nn.parameter import ParamAttrLike, Parameter
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.tensor import Tensor

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNN", "SimpleRNNCell"]

Direction: TypeAlias = Literal["forward", "bidirect", "bidirectional"]
_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_MODES = ("LSTM", "GRU", "RNN_TANH", "RNN_RELU")


class RNNBase(LayerList):
    """A list of `RNN` or `BiRNN` layers, with dropout between them.

    Each parameter also has a flat name, such as `weight_ih_l0` or `bias_hh_l1_reverse`, and a state dict has both.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        caller = type(self).__name__
        if mode not in _MODES or (proj_size and mode != "LSTM"):
            raise ValueError(f"{caller}: mode must be one of {_MODES}, and 'LSTM' with a proj_size, got {mode!r}")
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise ValueError(f"{caller}: direction must be 'forward', 'bidirect' or 'bidirectional', got {direction!r}")
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(f"{caller}: needs num_layers >= 1 and dropout in [0, 1], got {num_layers} and {dropout}")
        self.mode, self.input_size, self.hidden_size, self.proj_size = mode, input_size, hidden_size, proj_size
        self.num_layers, self.num_directions = num_layers, 1 if direction == "forward" else 2
        self.time_major, self.dropout, self.state_components = time_major, dropout, 2 if mode == "LSTM" else 1
        self.could_use_cudnn = not proj_size  # whether the op `rnn` runs the whole network
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr

        def cell(features: int) -> RNNCellBase:
            if mode == "LSTM":
                return LSTMCell(features, hidden_size, *attrs, proj_size)
            if mode == "GRU":
                return GRUCell(features, hidden_size, *attrs)
            return SimpleRNNCell(features, hidden_size, "tanh" if mode == "RNN_TANH" else "relu", *attrs)

        flat: dict[str, Parameter] = {}
        for layer in range(num_layers):
            features = self.num_directions * (proj_size or hidden_size) if layer else input_size
            cells = [cell(features) for _ in range(self.num_directions)]
            self.append(RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major))
            for suffix, member in zip(("", "_reverse"), cells, strict=False):
                for name, attr in zip(_PARAMETERS, attrs, strict=True):
                    if attr is not False or name.startswith("weight"):
                        flat[f"{name}_l{layer}{suffix}"] = getattr(member, name)
        # Paddle's checkpoints give the flat names to the parameters in order, even to a `weight_ho` or a fixed bias.
        self._parameters.update(zip(flat, self.parameters(), strict=False))
        vars(self).update(flat)

    def flatten_parameters(self) -> None:
        """Does nothing, as the parameters need not lie together."""

    def forward(
        self, inputs: Tensor, initial_states: Nest = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Nest]:
        """The last layer's outputs, and the last states, for inputs of [batch, steps, features].

        With `time_major` the steps come first. A state is [layers * directions, batch, size], and an LSTM has a pair of
        them. Past its `sequence_length`, a sequence keeps its states.
        """
        if first_tensor(inputs, f"{type(self).__name__}: inputs").ndim != 3:
            raise ValueError(f"{type(self).__name__}: inputs must have 3 axes, got shape {inputs.shape}")
        if initial_states is None:
            leading = self.num_layers * self.num_directions, size_of(inputs, int(self.time_major))
            sizes = (self.proj_size or self.hidden_size, self.hidden_size)[: self.state_components]
            initial_states = [full_beside(inputs, [*leading, size], 0.0, inputs.dtype) for size in sizes]
        run = self._as_one_op if self.could_use_cudnn else self._layer_by_layer
        outputs, states = run(inputs, flatten_nest(initial_states)[0], sequence_length)
        return outputs, tuple(states) if self.mode == "LSTM" else states[0]

    def _as_one_op(self, inputs: Tensor, states: list[Tensor], lengths: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        cells = [cell for layer in self for cell in layer.children()]
        weights = [
            getattr(cell, name) for names in (_PARAMETERS[:2], _PARAMETERS[2:]) for cell in cells for name in names
        ]
        x, no_state = inputs if self.time_major else swap_leading(inputs), full_beside(inputs, [0], 0, "uint8")
        options = self.dropout, self.num_directions == 2, self.input_size, self.hidden_size, self.num_layers, self.mode
        out, _, states = _C_ops.rnn(x, states, weights, lengths, no_state, *options, 0, not self.training)
        return out if self.time_major else swap_leading(out), states

    def _layer_by_layer(self, x: Tensor, states: list[Tensor], lengths: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        count, last = self.state_components, []
        cells = self.num_layers * self.num_directions
        if len(states) != count or any(state.ndim != 3 or state.shape[0] not in (cells, -1) for state in states):
            shapes = [state.shape for state in states]
            raise ValueError(f"{type(self).__name__}: expected {count} states of [{cells}, batch, size], got {shapes}")
        by_cell = ((states[0][at], states[1][at]) if count == 2 else states[0][at] for at in range(cells))
        for index, layer in enumerate(self):
            if index:
                x = F.dropout(x, self.dropout, training=self.training)
            x, after = layer(x, next(by_cell) if self.num_directions == 1 else (next(by_cell), next(by_cell)), lengths)
            last += flatten_nest(after)[0]
        return x, [_C_ops.stack(last[at::count], 0) for at in range(count)]

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [f", {name}={getattr(self, name)}" for name, value in usual.items() if getattr(self, name) != value]
        return f"{self.input_size}, {self.hidden_size}{''.join(changed)}"


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: Literal["tanh", "relu"] = "tanh",
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNN: activation must be 'tanh' or 'relu', got {activation!r}")
        mode, attrs = f"RNN_{activation.upper()}", (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(mode, input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
        self.activation = activation


class LSTM(RNNBase):
    """Layers of `LSTMCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("LSTM", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs, proj_size)


class GRU(RNNBase):
    """Layers of `GRUCell`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: Direction = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("GRU", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
