"""Views with strides or a dtype of the caller's choice. Their elements may overlap, and gradients then add up."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.kernels.creation.ranges_and_diagonals import arange
from opsmith.kernels.indexing.take_put import Selection, take_grad
from opsmith.kernels.meta import CreateInferMeta
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.runtime import INEXACT, Buffer, Context, DType, Meta, composite, infer_meta, lowering, normalize_axis, view

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Ints = tuple[int, ...]


@infer_meta
def AsStridedInferMeta(input: Meta, dims: Ints, stride: Ints, offset: int) -> Meta:
    out, (start, rest) = CreateInferMeta(dims, input.dtype), divmod(offset, input.dtype.itemsize)
    if len(dims) != len(stride):
        raise ValueError(f"the shape {list(dims)} and the strides {list(stride)} must be equally long")
    if start < 0 or rest:
        raise ValueError(f"offset must be the size in bytes of some elements, got {offset}")
    if out.size >= 1 << 56:
        raise ValueError(f"the shape {list(dims)} is too large")
    reach = [step * (size - 1) for size, step in zip(dims, stride, strict=True)]
    low, high = start + sum(min(step, 0) for step in reach), start + sum(max(step, 0) for step in reach)
    if out.size and (low < 0 or 0 <= input.size <= high):
        raise ValueError(f"the view reaches from element {low} to {high}, which is outside the tensor's memory")
    return out


def _window(flat: Buffer, shape: Ints, stride: Ints, offset: int) -> Buffer:
    """Only the strides that are ever taken have been checked."""
    unit = 0 if 0 in shape else flat.strides[0]
    strides = [step * unit if size > 1 else 0 for size, step in zip(shape, stride, strict=True)]
    return flat.as_strided(shape, strides, offset // flat.dtype.itemsize * unit)


@view
def as_strided(ctx: Context, input: Buffer, stride: Ints, offset: int, out: Meta) -> Buffer:
    return _window(ctx.reshape(input, [input.size]), out.shape, stride, offset)


@infer_meta
def AddAtStridesInferMeta(x: Meta, like: Meta, dims: Ints, stride: Ints, offset: int) -> Meta:
    return gradient_of(like, AsStridedInferMeta(Meta(like.shape, x.dtype), dims, stride, offset), x)


@lowering(dtypes=INEXACT)
def add_at_strides(ctx: Context, x: Buffer, stride: Ints, offset: int, out: Buffer) -> None:
    start = offset // x.dtype.itemsize

    def window(whole: Buffer) -> Buffer:
        return _window(whole.reshape(whole.size), x.shape, stride, start * whole.dtype.itemsize)

    _add_through(ctx, x, window, out)


def _add_through(ctx: Context, values: Buffer, window: Callable[[Buffer], Buffer], out: Buffer) -> None:
    """Make `out` zeros, with `values` added to a window on it."""
    if not window(out).overlaps_itself:
        ctx.fill(out, 0.0)
        ctx.copy(values, window(out))
        return
    positions = ctx.scratch(out.shape, "int64")
    arange(ctx, 0, 1, positions.reshape(out.size))
    rows = ctx.contiguous(window(positions)).reshape(values.size)
    take_grad(ctx, values, Selection(rows, (1, out.size, 1), values.shape), out)


@composite
def view_of_source(ops: ModuleType, x: Tensor, source: Tensor, dims: Ints, stride: Ints, offset: int) -> object:
    if source.dtype is not x.dtype:
        raise TypeError(f"set: source must be {x.dtype}, not {source.dtype}")
    return ops.as_strided(source.detach(), dims, stride, offset)


@infer_meta
def TensorUnfoldInferMeta(input: Meta, axis: int, size: int, step: int) -> Meta:
    axis = normalize_axis(axis, input.ndim)
    length = input.shape[axis] if input.ndim else 1
    if 0 <= length < size or size < 0 or step <= 0:
        raise ValueError(f"size must lie in [0, {length}], and step be positive, got {size} and {step}")
    count = -1 if length == -1 else (length - size) // step + 1
    return Meta([*(count if at == axis else n for at, n in enumerate(input.shape)), size], input.dtype)


def _unfolded(x: Buffer, axis: int, size: int, step: int) -> Buffer:
    shape, axis = TensorUnfoldInferMeta(x.meta, axis, size, step).shape, normalize_axis(axis, x.ndim)
    strides = [stride * step if at == axis and shape[at] > 1 else stride for at, stride in enumerate(x.strides)]
    return x.as_strided(shape, [*strides, x.strides[axis] if x.ndim else 1])


@view
def tensor_unfold(ctx: Context, input: Buffer, axis: int, size: int, step: int, out: Meta) -> Buffer:
    return _unfolded(input, axis, size, step)


@infer_meta
def TensorUnfoldGradInferMeta(input: Meta, out_grad: Meta, axis: int, size: int, step: int) -> Meta:
    return gradient_of(input, TensorUnfoldInferMeta(input, axis, size, step), out_grad)


@lowering(dtypes=INEXACT)
def tensor_unfold_grad(ctx: Context, out_grad: Buffer, axis: int, size: int, step: int, input_grad: Buffer) -> None:
    _add_through(ctx, out_grad, lambda whole: _unfolded(whole, axis, size, step), input_grad)


@view
def view_shape(ctx: Context, input: Buffer, out: Meta) -> Buffer:
    return input.reshape(*out.shape)


@infer_meta
def ViewDtypeInferMeta(input: Meta, dtype: DType | None) -> Meta:
    dtype = dtype or input.dtype
    if dtype.itemsize == input.dtype.itemsize or input.shape[-1:] == (-1,):
        return Meta(input.shape, dtype)
    if not input.ndim or input.shape[-1] * input.dtype.itemsize % dtype.itemsize:
        raise ValueError(f"the last axis must hold a whole number of elements of {dtype}")
    return Meta([*input.shape[:-1], input.shape[-1] * input.dtype.itemsize // dtype.itemsize], dtype)


@view
def view_dtype(ctx: Context, input: Buffer, out: Meta) -> Buffer:
    old, new = input.dtype.itemsize, out.dtype.itemsize
    if old == new:
        return Buffer(input.slot, out.shape, out.dtype, input.strides, input.offset)
    steps = [stride * old for stride in input.strides[:-1]]
    is_packed = input.strides[-1] == 1 or input.shape[-1] == 1
    if input.size and (not is_packed or any(step % new for step in (*steps, input.offset))):
        raise ValueError(f"the last axis must be contiguous, and each row must start at a whole element of {out.dtype}")
    return Buffer(input.slot, out.shape, out.dtype, (*(step // new for step in steps), 1), input.offset)
