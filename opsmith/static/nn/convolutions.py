"""Convolutions with new filters. `use_cudnn` and `im2col_step` choose among Paddle's kernels, and change nothing."""

from __future__ import annotations

import math
from collections.abc import Callable

from opsmith.nn import functional as F
from opsmith.nn.argument_types import Format2D, Format3D, Padding
from opsmith.nn.functional.windows import FORMATS, per_axis, read_padding, require_format, require_rank
from opsmith.nn.initializer import Normal
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.ops.argument_types import IntArray, Ints
from opsmith.runtime.tensor import Tensor
from opsmith.static.nn.site import CallSite, activated


def _convolution(function: Callable[..., Tensor], usual_format: Format2D | Format3D) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        num_filters: int,
        filter_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int | None = None,
        param_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: Format2D | Format3D = usual_format,
    ) -> Tensor:
        site, axes = CallSite(function.__name__, input, name), len(usual_format) - 2
        channels, groups = _channels(site, input, axes, data_format, num_filters, groups)
        weight = _filters(site, channels, num_filters, per_axis("filter_size", filter_size, axes), groups, param_attr)
        bias = site.bias([num_filters], bias_attr)
        return activated(function(input, weight, bias, stride, padding, dilation, groups, data_format), act)

    return _named_after(function, convolve)


def _transposed(function: Callable[..., Tensor], usual_format: Format2D | Format3D) -> Callable[..., Tensor]:
    def convolve(
        input: Tensor,
        num_filters: int,
        output_size: IntArray | None = None,
        filter_size: Ints | None = None,
        padding: Padding = 0,
        stride: Ints = 1,
        dilation: Ints = 1,
        groups: int | None = None,
        param_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        use_cudnn: bool = True,
        act: str | None = None,
        name: str | None = None,
        data_format: Format2D | Format3D = usual_format,
    ) -> Tensor:
        site, axes = CallSite(function.__name__, input, name), len(usual_format) - 2
        channels, groups = _channels(site, input, axes, data_format, num_filters, groups)
        if filter_size is None:
            if output_size is None:
                raise ValueError(f"{site.function} needs a filter_size or an output_size")
            sizes = site.known(input.shape[1:-1] if data_format.endswith("C") else input.shape[2:])
            wanted, steps = per_axis("output_size", output_size, axes), per_axis("stride", stride, axes)
            sides, gaps = read_padding(padding, data_format)[0], per_axis("dilation", dilation, axes)
            spans = [wanted[i] + sum(sides[2 * i : 2 * i + 2]) - (sizes[i] - 1) * steps[i] for i in range(axes)]
            filter_size = [(span - 1) // gap + 1 for span, gap in zip(spans, gaps, strict=True)]
        weight = site.weight([channels, num_filters // groups, *per_axis("filter_size", filter_size, axes)], param_attr)
        bias = site.bias([num_filters], bias_attr)
        options = {"dilation": dilation, "groups": groups, "output_size": output_size, "data_format": data_format}
        return activated(function(input, weight, bias, stride, padding, **options), act)

    return _named_after(function, convolve)


def _named_after(function: Callable[..., Tensor], made: Callable[..., Tensor]) -> Callable[..., Tensor]:
    made.__name__ = made.__qualname__ = function.__name__
    made.__doc__ = f"`nn.functional.{function.__name__}` with `num_filters` new filters, then the activation `act`."
    return made


conv2d, conv2d_transpose = _convolution(F.conv2d, "NCHW"), _transposed(F.conv2d_transpose, "NCHW")
conv3d, conv3d_transpose = _convolution(F.conv3d, "NCDHW"), _transposed(F.conv3d_transpose, "NCDHW")


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    num_filters: int,
    filter_size: Ints,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: ParamAttrLike | None = None,
    bias_attr: ParamAttrLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`vision.ops.deform_conv2d` with `num_filters` new filters."""
    from opsmith.vision import ops  # few programs need these

    site = CallSite("deform_conv2d", x, name)
    channels, groups = _channels(site, x, 2, "NCHW", num_filters, groups)
    weight = _filters(site, channels, num_filters, per_axis("filter_size", filter_size), groups, weight_attr)
    bias = site.bias([num_filters], bias_attr)
    return ops.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, deformable_groups, groups, mask)


def _channels(
    site: CallSite, x: Tensor, axes: int, data_format: str, num_filters: int, groups: int | None
) -> tuple[int, int]:
    """The number of x's channels, and of groups."""
    require_rank(site.function, x, axes + 2, "input")
    channels, groups = site.channels(require_format(data_format, FORMATS[axes])), 1 if groups is None else groups
    if min(groups, channels, num_filters) < 1 or channels % groups or num_filters % groups:
        raise ValueError(f"{site.function}: {channels} channels and {num_filters} filters cannot make {groups} groups")
    return channels, groups


def _filters(
    site: CallSite, channels: int, count: int, window: tuple[int, ...], groups: int, attr: ParamAttrLike | None
) -> Tensor:
    if min(window) < 1:
        raise ValueError(f"{site.function}: filter_size must be positive, got {list(window)}")
    deviation = math.sqrt(2 / (channels * math.prod(window)))  # He et al. (2015)
    return site.weight([count, channels // groups, *window], attr, Normal(0.0, deviation))
