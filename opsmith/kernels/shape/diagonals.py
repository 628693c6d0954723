"""Reading and writing diagonals."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.runtime import (
    ANY_DTYPE,
    Buffer,
    Context,
    Meta,
    Number,
    composite,
    infer_meta,
    lowering,
    normalize_axes,
    shapes_agree,
    view,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor


@infer_meta
def DiagonalInferMeta(x: Meta, offset: int, axis1: int, axis2: int) -> Meta:
    if x.ndim < 2:
        raise ValueError("x must have at least 2 axes")
    axes = normalize_axes((axis1, axis2), x.ndim)
    rows, columns = x.shape[axis1], x.shape[axis2]
    length = -1 if -1 in (rows, columns) else max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    return Meta([*(size for axis, size in enumerate(x.shape) if axis not in axes), length], x.dtype)


def _diagonal(x: Buffer, offset: int, axis1: int, axis2: int) -> Buffer:
    shape, axes = DiagonalInferMeta(x.meta, offset, axis1, axis2).shape, normalize_axes((axis1, axis2), x.ndim)
    down, across = x.strides[axis1], x.strides[axis2]
    others = [stride for axis, stride in enumerate(x.strides) if axis not in axes]
    start = offset * across if offset > 0 else -offset * down
    return x.as_strided(shape, [*others, down + across], start if shape[-1] else 0)


@view
def diagonal(ctx: Context, x: Buffer, offset: int, axis1: int, axis2: int, out: Meta) -> Buffer:
    return _diagonal(x, offset, axis1, axis2)


@composite
def diagonal_grad(ops: ModuleType, x: Tensor, out_grad: Tensor, offset: int, axis1: int, axis2: int) -> object:
    return ops.fill_diagonal_tensor(ops.full_like(x, 0, out_grad.dtype), out_grad, offset, axis1, axis2)


@infer_meta
def DiagInferMeta(x: Meta, offset: int) -> Meta:
    if x.ndim > 2:
        raise ValueError("x must have 1 or 2 axes")
    side = -1 if x.size == -1 else x.size + abs(offset)
    return DiagonalInferMeta(x, offset, 0, 1) if x.ndim == 2 else Meta([side, side], x.dtype)


@lowering(dtypes=ANY_DTYPE)
def diag(ctx: Context, x: Buffer, offset: int, padding_value: Number, out: Buffer) -> None:
    if x.ndim == 2:
        ctx.copy(_diagonal(x, offset, 0, 1), out)
    else:
        ctx.fill(out, padding_value)
        ctx.copy(x, _diagonal(out, offset, 0, 1))


@composite
def diag_grad(ops: ModuleType, x: Tensor, out_grad: Tensor, offset: int) -> object:
    if x.ndim == 2:
        return diagonal_grad(ops, x, out_grad, offset, 0, 1)
    return ops.reshape_as(ops.diagonal(out_grad, offset), x)


@infer_meta
def FillDiagonalTensorInferMeta(x: Meta, y: Meta, offset: int, dim1: int, dim2: int) -> Meta:
    part = DiagonalInferMeta(x, offset, dim1, dim2)
    if y.dtype is not x.dtype or not (shapes_agree(y.shape, part.shape) or shapes_agree(y.shape, (1, *part.shape))):
        raise ValueError(f"y must be like the diagonal, which is {part}")
    return x


@lowering(dtypes=ANY_DTYPE)
def fill_diagonal_tensor(ctx: Context, x: Buffer, y: Buffer, offset: int, dim1: int, dim2: int, out: Buffer) -> None:
    ctx.copy(x, out)
    ctx.copy(y, _diagonal(out, offset, dim1, dim2)[None])


@composite
def fill_diagonal_tensor_grad(
    ops: ModuleType, y: Tensor, out_grad: Tensor, offset: int, dim1: int, dim2: int, x_grad: bool
) -> object:
    part = ops.diagonal(out_grad, offset, dim1, dim2)
    rest = ops.fill_diagonal_tensor(out_grad, ops.full_like(part, 0), offset, dim1, dim2) if x_grad else None
    return rest, ops.reshape_as(part, y)


@infer_meta
def FillDiagonalInferMeta(x: Meta) -> Meta:
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape) - {-1}) > 1):
        raise ValueError("x must be a matrix, or have more axes that are all of one size")
    return x


@lowering(dtypes=ANY_DTYPE)
def fill_diagonal(ctx: Context, x: Buffer, value: Number, offset: int, wrap: bool, out: Buffer) -> None:
    ctx.copy(x, out)
    rows, columns, step = x.shape[0], x.shape[-1], sum(out.strides)
    first, end = max(-offset, 0), columns - max(offset, 0)  # of the rows in a block that the diagonal meets
    blocks, jump = rows // (columns + 1) if wrap else 0, (columns + 1) * out.strides[0]
    start = first * step + offset * out.strides[-1]
    ctx.fill(out.as_strided([blocks, max(end - first, 0)], [jump, step], start), value)
    rest = min(end, rows - blocks * (columns + 1)) - first
    ctx.fill(out.as_strided([max(rest, 0)], [step], start + blocks * jump), value)
