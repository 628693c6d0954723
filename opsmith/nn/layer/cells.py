"""Recurrent cells. Each takes one step: `output, states = cell(inputs, states)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from opsmith import _C_ops
from opsmith.nn.initializer import Constant, Uniform
from opsmith.nn.layer.layers import Layer
from opsmith.nn.layer.stepping import Nest, first_tensor, full_beside, map_nest, size_of
from opsmith.nn.parameter import ParamAttr, ParamAttrLike, Parameter
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.tensor import Tensor

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


class RNNCellBase(Layer):
    """The base of cells. A subclass defines `forward` and `state_shape`, and perhaps `state_dtype`."""

    def get_initial_states(
        self, batch_ref: Nest, shape: Nest = None, dtype: Nest = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> Nest:
        """States full of `init_value`, for as many sequences as `batch_ref` has along `batch_dim_idx`.

        `shape` is a nest of shapes without the batch, and `dtype` is one dtype or a nest of them. They default to
        `state_shape` and `state_dtype`, or else to the default dtype.
        """
        reference = first_tensor(batch_ref, "get_initial_states: batch_ref")
        batch, shapes = size_of(reference, batch_dim_idx), _as_leaves(self.state_shape if shape is None else shape)
        try:
            dtypes = flatten_nest(self.state_dtype if dtype is None else dtype)[0]
        except NotImplementedError:
            dtypes = [get_default_dtype()]
        count = len(flatten_nest(shapes)[0])
        if len(dtypes) not in (1, count):
            raise ValueError(f"get_initial_states: {count} states cannot have {len(dtypes)} dtypes")
        remaining = iter(dtypes * count)
        return map_nest(lambda leaf: full_beside(reference, [batch, *leaf.sizes], init_value, next(remaining)), shapes)

    @property
    def state_shape(self) -> Nest:
        """The shape of the state without the batch, or a nest of them."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape")

    @property
    def state_dtype(self) -> Nest:
        """The dtype of the states, or a nest of them."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype")


class _Shape:
    """Keeps a shape from being taken for a nest. A leading -1 stands for the batch."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes[1:] if sizes and sizes[0] == -1 else sizes


def _as_leaves(shapes: Nest) -> Nest:
    if isinstance(shapes, dict):
        return {key: _as_leaves(item) for key, item in shapes.items()}
    if not any(isinstance(item, (tuple, list, dict)) for item in shapes):
        return _Shape(list(map(int, shapes)))
    return getattr(type(shapes), "_make", type(shapes))(map(_as_leaves, shapes))


class _Cell(RNNCellBase):
    """An attr of False fixes a weight at ones, and a bias at zeros."""

    def __init__(
        self, input_size: int, hidden_size: int, blocks: int, attrs: Sequence[ParamAttrLike | None], proj_size: int = 0
    ) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"{type(self).__name__}: hidden_size must be positive, got {hidden_size}")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"{type(self).__name__}: proj_size must be from 0 to {hidden_size - 1}, got {proj_size}")
        self.input_size, self.hidden_size, rows = input_size, hidden_size, blocks * hidden_size
        self.weight_ih = self._parameter([rows, input_size], attrs[0])
        self.weight_hh = self._parameter([rows, proj_size or hidden_size], attrs[1])
        self.bias_ih, self.bias_hh = self._parameter([rows], attrs[2]), self._parameter([rows], attrs[3])

    def _parameter(self, shape: list[int], attr: ParamAttrLike | None) -> Parameter:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:
            attr = ParamAttr(initializer=Constant(0.0 if is_bias else 1.0), trainable=False)
        return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))

    def _projections(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        from_input = _C_ops.matmul(inputs, self.weight_ih, False, True) + self.bias_ih
        return from_input, _C_ops.matmul(hidden, self.weight_hh, False, True) + self.bias_hh

    @property
    def state_shape(self) -> Nest:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Nest:
        return self.weight_hh.dtype

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_Cell):
    """Elman's (1990): `h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: Literal["tanh", "relu"] = "tanh",
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNNCell: activation must be 'tanh' or 'relu', got {activation!r}")
        super().__init__(input_size, hidden_size, 1, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr))
        self.activation = activation

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        total = _C_ops.add(*self._projections(inputs, self.get_initial_states(inputs) if states is None else states))
        hidden = _C_ops.tanh(total) if self.activation == "tanh" else _C_ops.relu(total)
        return hidden, hidden

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.activation == "tanh" else f", activation={self.activation}")


class LSTMCell(_Cell):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), whose states are `(h, c)`.

    The weights' rows are for the input gate i, the forget gate f, the candidate g and the output gate o. Then
    `c = f * c + i * g` and `h = o * tanh(c)`. With `proj_size`, h is multiplied by `weight_ho` (Sak et al., 2014).
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, 4, attrs, proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    def forward(self, inputs: Tensor, states: Sequence[Tensor] | None = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        hidden, cell = self.get_initial_states(inputs) if states is None else states
        i, f, g, o = _C_ops.split_with_num(_C_ops.add(*self._projections(inputs, hidden)), 4, -1)
        cell = _C_ops.sigmoid(f) * cell + _C_ops.sigmoid(i) * _C_ops.tanh(g)
        hidden = _C_ops.sigmoid(o) * _C_ops.tanh(cell)
        if self.proj_size:
            hidden = _C_ops.matmul(hidden, self.weight_ho)
        return hidden, (hidden, cell)

    @property
    def state_shape(self) -> Nest:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_Cell):
    """A gated recurrent unit (Cho et al., 2014): `h = z * h + (1 - z) * c`.

    The weights' rows are for the reset gate r, the update gate z and the candidate c. Unlike the paper's, r scales the
    projection of h, and not h itself.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike | None = None,
        weight_hh_attr: ParamAttrLike | None = None,
        bias_ih_attr: ParamAttrLike | None = None,
        bias_hh_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, 3, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr))

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = self.get_initial_states(inputs) if states is None else states
        from_input, from_hidden = (_C_ops.split_with_num(x, 3, -1) for x in self._projections(inputs, hidden))
        reset, update = (_C_ops.sigmoid(from_input[at] + from_hidden[at]) for at in (0, 1))
        candidate = _C_ops.tanh(from_input[2] + reset * from_hidden[2])
        hidden = candidate + update * (hidden - candidate)
        return hidden, hidden
