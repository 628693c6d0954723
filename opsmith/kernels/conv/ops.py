# The ops that a rule calls have no types.
# mypy: no-warn-return-any
"""The convolution ops. A convolution and its two gradients are each other's gradients, so every order works.

Each function serves images and volumes alike. The number of strides tells which.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

from opsmith.kernels.conv import products, volumes
from opsmith.kernels.meta import Ops
from opsmith.kernels.windows.geometry import (
    WindowAxis,
    channel_axis,
    channels_first,
    image_meta,
    image_shape,
    require_batch,
    require_per_axis,
    slides,
)
from opsmith.runtime import (
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    composite,
    elementwise,
    infer_meta,
    lowering,
    shapes_agree,
    sizes_agree,
)
from opsmith.runtime.core.meta import Shape
from opsmith.runtime.dtypes import float32
from opsmith.runtime.tensor import Tensor

Slides = tuple[WindowAxis, ...]


class Options(NamedTuple):
    """The attributes that a convolution and its gradients share, in their order."""

    strides: Shape
    paddings: Shape
    padding_algorithm: str
    dilations: Shape
    groups: int
    data_format: str

    def slides(self, input: Meta | Buffer, filter: Meta | Buffer) -> Slides:
        sizes = image_shape(input, self.data_format)[2:]
        return slides(sizes, filter.shape[2:], self.strides, self.paddings, self.padding_algorithm, self.dilations)

    def planned(self, input: Buffer, filter: Buffer) -> tuple[Slides, int]:
        return self.slides(input, filter), self.groups

    def image(self, x: Buffer) -> Buffer:
        return channels_first(x, self.data_format)

    @property
    def products(self) -> ModuleType:
        return volumes if len(self.strides) == 3 else products

    def convolve(self, ops: Ops, input: Tensor, filter: Tensor) -> Tensor:
        convolve = ops.conv3d if len(self.strides) == 3 else ops.conv2d
        return convolve(input, filter, **self._asdict())


def _check_filter(input: Meta, filter: Meta, groups: int) -> None:
    if filter.ndim != input.ndim or 0 in filter.shape[2:]:
        raise ValueError(f"the filter must have {input.ndim} axes and a window, got shape {list(filter.shape)}")
    if filter.dtype is not input.dtype:
        raise ValueError("the input and the filter must have one dtype")
    if groups < 1 or max(filter.shape[0], 0) % groups:
        raise ValueError(f"groups must be positive and divide the filter's first size, {filter.shape[0]}, got {groups}")


@infer_meta
def ConvInferMeta(input: Meta, filter: Meta, *attributes: Any) -> Meta:
    options = Options(*attributes)
    require_batch(input, options.strides, options.data_format)
    batch, channels, *_ = image_shape(input, options.data_format)
    _check_filter(input, filter, options.groups)
    if -1 not in (channels, filter.shape[1]) and channels != filter.shape[1] * options.groups:
        raise ValueError(
            f"the input has {channels} channels ({options.data_format}), but the filter takes {filter.shape[1]} "
            f"in each of {options.groups} groups"
        )
    sizes = (slide.count() for slide in options.slides(input, filter))
    return image_meta((batch, filter.shape[0], *sizes), input.dtype, options.data_format)


@infer_meta
def ConvBiasInferMeta(input: Meta, filter: Meta, bias: Meta, *attributes: Any) -> Meta:
    out = ConvInferMeta(input, filter, *attributes)
    if bias.dtype is not input.dtype or not shapes_agree(bias.shape, filter.shape[:1]):
        raise ValueError(f"bias must be {Meta(filter.shape[:1], input.dtype)}, a number for each output channel")
    return out


def _check_gradient(out: Meta, out_grad: Meta) -> None:
    if out_grad.dtype is not out.dtype or not shapes_agree(out_grad.shape, out.shape):
        raise ValueError(f"out_grad must be {out}, like the result of this convolution")


@infer_meta
def ConvInputGradInferMeta(input: Meta, filter: Meta, out_grad: Meta, *attributes: Any) -> Meta:
    _check_gradient(ConvInferMeta(input, filter, *attributes), out_grad)
    return input


@infer_meta
def ConvFilterGradInferMeta(input: Meta, filter: Meta, out_grad: Meta, *attributes: Any) -> Meta:
    _check_gradient(ConvInferMeta(input, filter, *attributes), out_grad)
    return filter


@infer_meta
def ConvBiasGradInferMeta(input: Meta, filter: Meta, bias: Meta, out_grad: Meta, *attributes: Any) -> tuple[Meta, ...]:
    _check_gradient(ConvBiasInferMeta(input, filter, bias, *attributes), out_grad)
    return input, filter, bias


@lowering
def conv2d(ctx: Context, input: Buffer, filter: Buffer, *rest: Any) -> None:
    options, out = Options(*rest[:-1]), rest[-1]
    if filter.slot.is_steady and options.data_format == "NHWC" and out.dtype is float32 and input.size and out.size:
        from opsmith.kernels.conv.prepacked.lowering import convolve, serves  # eager calls never need them

        if serves(filter, *options.planned(input, filter)):
            convolve(ctx, input, filter, *options.planned(input, filter), out)
            return
    addend, rectify = ctx.take_epilogue()
    bias = None if addend is None else options.image(addend.broadcast_to(out.shape))
    operands, planned = (options.image(input), filter), (*options.planned(input, filter), options.image(out))
    # The kernel adds one number for each channel; anything else is added afterwards.
    others = 0, *range(2, out.ndim)
    if bias and (not out.size or any(bias.strides[axis] and bias.shape[axis] > 1 for axis in others)):
        options.products.forward(ctx, *operands, None, *planned, False)
        ctx.map(_finish, out, addend, rectify, out=out)
    else:
        if bias is not None:
            bias = bias.as_strided(bias.shape[1:2], bias.strides[1:2])
        options.products.forward(ctx, *operands, bias, *planned, rectify)


@elementwise
def _finish(x: float, addend: float, rectify: bool) -> float:
    return max(x + addend, 0) if rectify else x + addend


@lowering
def conv2d_bias(ctx: Context, input: Buffer, filter: Buffer, bias: Buffer | None, *rest: Any) -> None:
    options, out = Options(*rest[:-1]), rest[-1]
    options.products.forward(
        ctx, options.image(input), filter, bias, *options.planned(input, filter), options.image(out), False
    )


@lowering
def conv2d_backward_input(ctx: Context, filter: Buffer, out_grad: Buffer, *rest: Any) -> None:
    options, out = Options(*rest[:-1]), rest[-1]
    options.products.transposed(ctx, options.image(out_grad), filter, *options.planned(out, filter), options.image(out))


@lowering
def conv2d_backward_filter(ctx: Context, input: Buffer, out_grad: Buffer, *rest: Any) -> None:
    options, out = Options(*rest[:-1]), rest[-1]
    options.products.filter_gradient(
        ctx, options.image(input), options.image(out_grad), *options.planned(input, out), out
    )


@lowering
def conv2d_bias_grad(ctx: Context, input: Buffer, filter: Buffer, bias: Buffer, out_grad: Buffer, *rest: Any) -> None:
    options, (input_grad, filter_grad, bias_grad) = Options(*rest[:-3]), rest[-3:]
    grad, planned = options.image(out_grad), options.planned(input, filter)
    if filter_grad:
        options.products.filter_gradient(ctx, options.image(input), grad, *planned, filter_grad, bias_grad)
    elif bias_grad:
        products.bias_gradient(ctx, grad, bias_grad)
    if input_grad:
        options.products.transposed(ctx, grad, filter, *planned, options.image(input_grad))


@composite("conv2d_bias")
def conv2d_bias_rule(ops: Any, input: Any, filter: Any, bias: Any, *attributes: Any) -> Any:
    options = Options(*attributes)
    return _plus_bias(ops, options.convolve(ops, input, filter), bias, options.data_format)


def _plus_bias(ops: Ops, out: Tensor, bias: Tensor, data_format: str) -> Tensor:
    axis = channel_axis(out.ndim, data_format)
    return ops.add(out, ops.unsqueeze(bias, list(range(1, out.ndim - 1))) if axis == 1 else bias)


@composite
def conv2d_grad(
    ops: Any, input: Any, filter: Any, out_grad: Any, input_grad: bool, filter_grad: bool, *attributes: Any
) -> Any:
    return (
        ops.conv2d_backward_input(input, filter, out_grad, *attributes) if input_grad else None,
        ops.conv2d_backward_filter(input, filter, out_grad, *attributes) if filter_grad else None,
    )


@composite("conv2d_bias_grad")
def conv2d_bias_grad_rule(
    ops: Any, input: Any, filter: Any, out_grad: Any, input_grad: bool, filter_grad: bool, bias_grad: bool, *rest: Any
) -> Any:
    others = [axis for axis in range(input.ndim) if axis != channel_axis(input.ndim, Options(*rest).data_format)]
    grads = conv2d_grad(ops, input, filter, out_grad, input_grad, filter_grad, *rest)
    return *grads, ops.sum(out_grad, others) if bias_grad else None


@composite
def conv2d_backward_input_grad(
    ops: Any, filter: Any, grad: Any, out_grad: Any, filter_grad: bool, grad_grad: bool, *attributes: Any
) -> Any:
    return (
        ops.conv2d_backward_filter(out_grad, filter, grad, *attributes) if filter_grad else None,
        Options(*attributes).convolve(ops, out_grad, filter) if grad_grad else None,
    )


@composite
def conv2d_backward_filter_grad(
    ops: Any, input: Any, grad: Any, out_grad: Any, input_grad: bool, grad_grad: bool, *attributes: Any
) -> Any:
    return (
        ops.conv2d_backward_input(input, out_grad, grad, *attributes) if input_grad else None,
        Options(*attributes).convolve(ops, input, out_grad) if grad_grad else None,
    )


def _undone(strides: Shape, paddings: Shape, algorithm: str, groups: int, dilations: Shape, layout: str) -> Options:
    """The convolution of which a conv2d_transpose with these attributes is the transpose."""
    return Options(strides, paddings, algorithm, dilations, groups, layout)


@infer_meta
def ConvTransposeInferMeta(
    x: Meta, filter: Meta, strides: Shape, paddings: Shape, output_padding: Shape, output_size: Shape, *rest: Any
) -> Meta:
    options = _undone(strides, paddings, *rest)
    require_batch(x, strides, options.data_format)
    batch, channels, *sizes = image_shape(x, options.data_format)
    _check_filter(x, filter, options.groups)
    if not sizes_agree(channels, filter.shape[0]):
        raise ValueError(f"x has {channels} channels ({options.data_format}), but the filter takes {filter.shape[0]}")
    if output_padding and output_size and any(output_padding):
        raise ValueError("give output_padding or output_size, and not both")
    if output_padding:
        require_per_axis("output_padding", output_padding, len(sizes), least=0)
    if output_size:
        require_per_axis("output_size", [1 if size is UNKNOWN else size for size in output_size], len(sizes))
    for axis, slide in enumerate(options.slides(x, filter)):
        if -1 in (slide.size, slide.taps, *output_size):
            sizes[axis] = int(output_size[axis]) if output_size else -1
            continue
        least = (slide.size - 1) * slide.stride + slide.span - slide.before - slide.after
        size = least + (output_padding[axis] if output_padding else 0)
        if options.padding_algorithm == "SAME":
            least, size = (slide.size - 1) * slide.stride + 1, slide.size * slide.stride
            if any(output_padding):
                raise ValueError('padding "SAME" cannot be combined with output_padding')
        size = output_size[axis] if output_size else size
        if slide.size == 0 or size < 1:
            raise ValueError("x is too small: with this padding nothing is left of the result")
        if not least <= size < least + slide.stride:
            raise ValueError(
                f"output_size or output_padding asks for a size of {size}, "
                f"but with this stride it must be from {least} to {least + slide.stride - 1}"
            )
        sizes[axis] = size
    count = -1 if filter.shape[1] == -1 else filter.shape[1] * options.groups
    return image_meta((batch, count, *sizes), x.dtype, options.data_format)


@lowering
def conv2d_transpose(
    ctx: Context, x: Buffer, filter: Buffer, strides: Shape, paddings: Shape, _: Shape, __: Shape, *rest: Any
) -> None:
    conv2d_backward_input(ctx, filter, x, *_undone(strides, paddings, *rest[:-1]), rest[-1])


@composite
def conv2d_transpose_bias(ops: Ops, x: Tensor, filter: Tensor, bias: Tensor | None, *attributes: object) -> Tensor:
    out = ops.conv2d_transpose(x, filter, *attributes)
    if bias is None:
        return out
    data_format = str(attributes[-1])
    if not shapes_agree(tuple(bias.shape), image_shape(out.meta, data_format)[1:2]):
        raise ValueError(f"bias must have a number for each output channel, got {bias.meta}")
    return _plus_bias(ops, out, bias, data_format)


@composite
def conv2d_transpose_grad(
    ops: Any, x: Any, filter: Any, out_grad: Any, x_grad: bool, filter_grad: bool, *rest: Any
) -> Any:
    return conv2d_backward_input_grad(ops, filter, x, out_grad, filter_grad, x_grad, *_undone(*rest))[::-1]
