"""Convolution."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.nn.argument_types import Format1D, Format2D, Padding
from opsmith.nn.functional.windows import per_axis, read_padding, require_format
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Ints
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.precision import in_float32

__all__ = ["conv1d", "conv2d", "conv2d_transpose"]


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Slide each filter of `weight` [out_channels, in_channels / groups, height, width] over a batch of images.

    `padding` is a size, [height, width], [top, bottom, left, right], a pair for each axis of `x`, "VALID" for none,
    or "SAME" for as much as makes the result `ceil(size / stride)`.
    """
    sides, algorithm = read_padding(padding, require_format(data_format))
    attributes = per_axis("stride", stride), sides, algorithm, per_axis("dilation", dilation), groups, data_format
    if bias is None:
        return named(_C_ops.conv2d(x, weight, *attributes), name)
    return named(_C_ops.conv2d_bias(x, weight, bias, *attributes), name)


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: Format1D = "NCL",
    name: str | None = None,
) -> Tensor:
    """`conv2d` along one axis, for a weight of shape [out_channels, in_channels / groups, length]."""
    sides, algorithm = read_padding(padding, require_format(data_format, ("NCL", "NLC")))
    if x.ndim != 3 or weight.ndim != 3:
        raise ValueError(f"conv1d: x and weight must have three axes, got shapes {x.shape} and {weight.shape}")
    height = data_format.index("L")
    out = conv2d(
        _C_ops.unsqueeze(x, [height]),
        _C_ops.unsqueeze(weight, [2]),
        bias,
        (1, *per_axis("stride", stride, 1)),
        (0, 0, *sides) if algorithm == "EXPLICIT" else padding,
        (1, *per_axis("dilation", dilation, 1)),
        groups,
        "NCHW" if data_format == "NCL" else "NHWC",
    )
    return named(_C_ops.squeeze(out, [height]), name)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_size: Ints | None = None,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`, for a weight of shape [in_channels, out_channels / groups, height, width].

    With a stride, images of several sizes convolve to the size of `x`. `output_size` names one of them, or
    `output_padding` says how far above the least it is. With "SAME" the default is `size * stride`.
    """
    sides, algorithm = read_padding(padding, require_format(data_format))
    extra = per_axis("output_padding", output_padding)
    size = () if output_size is None else per_axis("output_size", output_size)
    strides, dilations = per_axis("stride", stride), per_axis("dilation", dilation)
    attributes = strides, sides, extra, size, algorithm, groups, dilations, data_format
    if bias is None:
        return named(_C_ops.conv2d_transpose(x, weight, *attributes), name)

    def with_bias(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        out = _C_ops.conv2d_transpose(x, weight, *attributes)
        if list(bias.shape) != [out.shape[data_format.index("C")]]:
            raise ValueError(
                f"conv2d_transpose: bias must have a number for each output channel, got shape {bias.shape}"
            )
        return _C_ops.add(out, _C_ops.unsqueeze(bias, [1, 2]) if data_format == "NCHW" else bias)

    if all(isinstance(tensor, TensorBase) and tensor.dtype.is_half for tensor in (x, weight, bias)):
        return named(in_float32(definitions.conv2d_transpose, with_bias, x, weight, bias), name)
    return named(with_bias(x, weight, bias), name)
