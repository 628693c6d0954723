"""Convolution."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.nn.argument_types import Format1D, Format2D, Format3D, Padding
from opsmith.nn.functional.windows import FORMATS, per_axis, read_padding, require_format, require_rank, sizes_per_axis
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import IntArray, Ints
from opsmith.runtime.ops.library import BUILT_IN, libraries
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.precision import in_float32

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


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
    sides, algorithm = read_padding(padding, require_format(data_format, FORMATS[1]))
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


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: Format3D = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`conv2d` for volumes, with a weight of shape [out_channels, in_channels / groups, depth, height, width]."""
    sides, algorithm = read_padding(padding, require_format(data_format, FORMATS[3]))
    strides, dilations = per_axis("stride", stride, 3), per_axis("dilation", dilation, 3)
    if bias is None:
        return named(_C_ops.conv3d(x, weight, strides, sides, algorithm, groups, dilations, data_format), name)
    return named(_C_ops.conv3d_bias(x, weight, bias, strides, sides, algorithm, dilations, groups, data_format), name)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_size: IntArray | None = None,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`, for a weight of shape [in_channels, out_channels / groups, height, width].

    With a stride, images of several sizes convolve to the size of `x`. `output_size` names one of them, or
    `output_padding` says how far above the least it is. With "SAME" the default is `size * stride`.
    """
    window = stride, padding, output_padding, dilation, groups, output_size
    return named(_transposed(x, weight, bias, *window, require_format(data_format)), name)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: IntArray | None = None,
    data_format: Format1D = "NCL",
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose` along one axis, for a weight of shape [in_channels, out_channels / groups, length]."""
    sides, algorithm = read_padding(padding, require_format(data_format, FORMATS[1]))
    require_rank("conv1d_transpose", x, 3)
    require_rank("conv1d_transpose", weight, 3, "weight")
    height = data_format.index("L")
    out = _transposed(
        _C_ops.unsqueeze(x, [height]),
        _C_ops.unsqueeze(weight, [2]),
        bias,
        (1, *per_axis("stride", stride, 1)),
        (0, 0, *sides) if algorithm == "EXPLICIT" else padding,
        (0, *per_axis("output_padding", output_padding, 1)),
        (1, *per_axis("dilation", dilation, 1)),
        groups,
        None if output_size is None else (1, *sizes_per_axis("output_size", output_size, 1)),
        "NCHW" if data_format == "NCL" else "NHWC",
    )
    return named(_C_ops.squeeze(out, [height]), name)


def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Padding = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: IntArray | None = None,
    data_format: Format3D = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`conv2d_transpose` for volumes, with a weight of [in_channels, out_channels / groups, depth, height, width]."""
    window = stride, padding, output_padding, dilation, groups, output_size
    return named(_transposed(x, weight, bias, *window, require_format(data_format, FORMATS[3])), name)


def _transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Padding,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
    output_size: IntArray | None,
    data_format: str,
) -> Tensor:
    axes = len(data_format) - 2
    op = "conv2d_transpose" if axes == 2 else "conv3d_transpose"
    sides, algorithm = read_padding(padding, data_format)
    extra = per_axis("output_padding", output_padding, axes)
    size = () if output_size is None else sizes_per_axis("output_size", output_size, axes)
    strides, dilations = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)

    def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        out: Tensor = getattr(_C_ops, op)(
            x, weight, strides, sides, extra, size, algorithm, groups, dilations, data_format
        )
        if bias is None:
            return out
        if list(bias.shape) != [out.shape[data_format.index("C")]]:
            raise ValueError(f"{op}: bias must have a number for each output channel, got shape {bias.shape}")
        return _C_ops.add(out, bias if data_format.endswith("C") else _C_ops.unsqueeze(bias, [1, 2, 3][:axes]))

    if all(isinstance(tensor, TensorBase) and tensor.dtype.is_half for tensor in (x, weight, bias)):
        return in_float32(libraries[BUILT_IN].find(op), convolve, x, weight, bias)
    return convolve(x, weight, bias)
