"""Linear maps, embeddings, dropout and flattening."""

from __future__ import annotations

from typing import TypeVar

from opsmith import _C_ops
from opsmith.nn.argument_types import DropoutMode, Format2D
from opsmith.nn.functional.common import dropout, dropout2d
from opsmith.nn.functional.input import embedding, lookup_op, padding_row
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.eager.foresight import foresee_call
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray, Ints, PlaceLike
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.views import unflatten

__all__ = ["Bilinear", "Dropout", "Dropout2D", "Embedding", "Flatten", "Identity", "Linear", "Unflatten"]

T = TypeVar("T")
_USUAL_PRODUCT = (64, 64), (64, 64)


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: T) -> T:
        return input


class Linear(Layer):
    """`input @ weight + bias`. The weight is [in_features, out_features]; `bias_attr=False` leaves the bias out."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        foresee_call(_C_ops.matmul, _USUAL_PRODUCT, self._dtype)  # which takes longest to compile
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        try:
            return _C_ops.linear(input, self.weight, self.bias)
        except ValueError:
            if self.weight.ndim == 2:
                raise
        product = _C_ops.matmul(input, self.weight)  # `Assign` has given the weight another rank
        return product if self.bias is None else product + self.bias

    def extra_repr(self) -> str:
        return f"in_features={self.weight.shape[0]}, out_features={self.weight.shape[1]}"


class Bilinear(Layer):
    """`x1 @ weight[i] @ x2 + bias[i]` for each output i, on batches of vectors."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return _C_ops.bilinear(x1, x2, self.weight, self.bias)


class Embedding(Layer):
    """A table with a trainable row for each id. `nn.functional.embedding` explains the options."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        lookup_op(sparse, scale_grad_by_freq)
        if num_embeddings <= 0 or embedding_dim <= 0:
            raise ValueError(f"Embedding: the table needs positive sizes, got {num_embeddings} by {embedding_dim}")
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self._num_embeddings, self._embedding_dim = self._size = [num_embeddings, embedding_dim]
        self._padding_idx, self._weight_attr, self._name = padding_idx, weight_attr, name
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr, dtype, device=device)
        # A lookup never reads this row; it is zeroed for those who share the table with another layer.
        if self.padding_idx is not None and isinstance(self.weight, Tensor):
            with no_grad():
                self.weight[self.padding_idx] = 0.0

    def forward(self, x: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self._sparse, self._scale_grad_by_freq
        return embedding(x, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}{padding}{', sparse=True' if self._sparse else ''}"


class Dropout(Layer):
    """Zeroes each element with probability p while training. `functional.dropout` describes the options."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Ints | None = None,
        mode: DropoutMode = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}, axis={self.axis}, mode={self.mode!r}"


class Dropout2D(Layer):
    """Zeroes whole channels of a batch of images, each with probability p, while training."""

    def __init__(self, p: float = 0.5, data_format: Format2D = "NCHW", name: str | None = None) -> None:
        super().__init__(name)
        self.p, self.data_format = p, data_format

    def forward(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training, self.data_format)

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format!r}"


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis` into one."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return _C_ops.flatten(input, self.start_axis, self.stop_axis)

    def extra_repr(self) -> str:
        return f"start_axis={self.start_axis}, stop_axis={self.stop_axis}"


class Unflatten(Layer):
    """Splits one axis into several, of these sizes."""

    def __init__(self, axis: int, shape: IntArray, name: str | None = None) -> None:
        super().__init__(name)
        self.axis, self.shape = axis, shape

    def forward(self, input: Tensor) -> Tensor:
        return unflatten(input, self.axis, self.shape)

    def extra_repr(self) -> str:
        return f"axis={self.axis}, shape={self.shape}"
