"""Deformable convolution, and the usual block of a convolution, a norm and an activation."""

from __future__ import annotations

import math
from collections.abc import Callable

from opsmith import nn
from opsmith.generated import _C_ops
from opsmith.nn.functional.windows import per_axis
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Ints
from opsmith.runtime.tensor import Tensor


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution whose taps are moved by `offset`, and multiplied by `mask`.

    Both have the result's height and width. For each deformable group and tap, `offset` has two channels, down and
    right, and `mask` has one.
    """
    strides, paddings = per_axis("stride", stride, 2), per_axis("padding", padding, 2)
    dilations = per_axis("dilation", dilation, 2)
    out = _C_ops.deformable_conv(x, offset, weight, mask, strides, paddings, dilations, deformable_groups, groups, 1)
    return named(out if bias is None else out + bias.reshape([weight.shape[0], 1, 1]), name)


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with its own weight and bias, which start as those of `nn.Conv2D` do."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or any(count < 1 or count % groups for count in (in_channels, out_channels)):
            raise ValueError(
                "DeformConv2D: in_channels and out_channels must be positive multiples of groups, "
                f"got {in_channels}, {out_channels} and {groups}"
            )
        if weight_attr is False:
            raise ValueError("DeformConv2D: weight_attr cannot be False")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._kernel_size, self._stride = per_axis("kernel_size", kernel_size, 2), per_axis("stride", stride, 2)
        self._padding, self._dilation = per_axis("padding", padding, 2), per_axis("dilation", dilation, 2)
        self._deformable_groups, self._groups = deformable_groups, groups
        normal = nn.initializer.Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=normal)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        options = self._stride, self._padding, self._dilation, self._deformable_groups, self._groups
        return deform_conv2d(x, offset, self.weight, self.bias, *options, mask)


class ConvNormActivation(nn.Sequential):
    """By default the padding keeps the size, and the convolution has a bias only if there is no norm."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: Ints = 1,
        padding: Ints | None = None,
        groups: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        padding = (kernel_size - 1) // 2 * dilation if padding is None else padding
        bias = norm_layer is None if bias is None else bias
        sizes = in_channels, out_channels, kernel_size
        layers: list[nn.Layer] = [nn.Conv2D(*sizes, stride, padding, dilation, groups, bias_attr=bias)]
        if norm_layer is not None:
            layers.append(norm_layer(out_channels))
        if activation_layer is not None:
            layers.append(activation_layer())
        super().__init__(*layers)
