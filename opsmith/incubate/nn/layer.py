"""The fused functions as layers."""

from __future__ import annotations

from opsmith.incubate.nn.functional import fused_dropout_add, fused_linear
from opsmith.nn.argument_types import DropoutMode
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.tensor import Tensor


class FusedLinear(Layer):
    """`nn.Linear`, whose weight is [out_features, in_features] with `transpose_weight`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.transpose_weight = transpose_weight

    def forward(self, input: Tensor) -> Tensor:
        return fused_linear(input, self.weight, self.bias, self.transpose_weight)


class FusedDropoutAdd(Layer):
    """`dropout(x) + y`."""

    def __init__(self, p: float = 0.5, mode: DropoutMode = "upscale_in_train", name: str | None = None) -> None:
        super().__init__(name)
        self.p, self.mode = p, mode

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused_dropout_add(x, y, self.p, self.training, self.mode)
