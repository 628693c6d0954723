"""Matrix products."""

from __future__ import annotations

from opsmith.kernels.gemm import gemm
from opsmith.runtime.core.meta import Meta, Shape, broadcast_shapes, sizes_agree
from opsmith.runtime.dtypes import COMPLEX, NUMBERS
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import infer_meta, lowering


@infer_meta
def MatmulInferMeta(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Meta:
    """A 1-D operand is a vector: it ignores its transpose flag, and adds no axis to the result."""
    if x.ndim == 0 or y.ndim == 0:
        raise ValueError(f"x and y must have at least one axis, got {x} and {y}")
    if x.dtype is not y.dtype:
        raise ValueError(f"x and y must have the same dtype, got {x} and {y}")
    *rows, x_depth = _matrix_axes(x.shape, transpose_x)
    y_depth, *columns = _matrix_axes(y.shape, transpose_y)
    if not sizes_agree(x_depth, y_depth):
        names = (f"{meta}{' transposed' if flag else ''}" for meta, flag in ((x, transpose_x), (y, transpose_y)))
        raise ValueError(f"cannot multiply {' by '.join(names)}: the inner sizes are {x_depth} and {y_depth}")
    try:
        batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    except ValueError:
        raise ValueError(f"the batch axes of {x} and {y} do not broadcast") from None
    return Meta((*batch, *rows, *columns), x.dtype)


@lowering(dtypes=(*NUMBERS, *COMPLEX))
def matmul(ctx: Context, x: Buffer, y: Buffer, transpose_x: bool, transpose_y: bool, out: Buffer) -> None:
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    _broadcast_product(ctx, x, y, out, *ctx.take_epilogue())


@infer_meta
def LinearInferMeta(x: Meta, weight: Meta, bias: Meta | None) -> Meta:
    if weight.ndim != 2:
        raise ValueError(f"weight must have two axes, got {weight}")
    out = MatmulInferMeta(x, weight, False, False)
    if bias is None:
        return out
    if bias.dtype is not x.dtype:
        raise ValueError(f"x and bias must have the same dtype, got {x} and {bias}")
    pairs = zip(reversed(bias.shape), reversed(out.shape), strict=False)
    if bias.ndim > out.ndim or not all(size == 1 or sizes_agree(size, full) for size, full in pairs):
        raise ValueError(f"bias {bias} does not broadcast to the result {out}")
    return out


@lowering
def linear(ctx: Context, x: Buffer, weight: Buffer, bias: Buffer | None, out: Buffer) -> None:
    _broadcast_product(ctx, x, weight, out, bias, False)


def _matrix_axes(shape: Shape, transpose: bool) -> Shape:
    return shape[-2:][::-1] if transpose else shape[-2:]


def _broadcast_product(ctx: Context, x: Buffer, y: Buffer, out: Buffer, bias: Buffer | None, relu: bool) -> None:
    if bias is not None:
        bias = bias.broadcast_to(out.shape)
    if y.ndim == 1:
        y, out = y[:, None], out[..., None]
        if bias is not None:
            bias = bias[..., None]
    if x.ndim == 1:
        x, out = x[None], out[..., None, :]
        if bias is not None:
            bias = bias[..., None, :]
    batch = out.shape[:-2]
    gemm(ctx, x.broadcast_to(batch + x.shape[-2:]), y.broadcast_to(batch + y.shape[-2:]), out, bias, relu)
