"""cumsum, and prod with its gradients, which are scans from both ends and so never divide by a zero."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.elementwise.complex_numbers import conjugate
from opsmith.kernels.reduction import complex_products, scans_cuda
from opsmith.kernels.reduction.reduce import (
    Axes,
    ReduceInferMeta,
    count_over,
    outer_axis_inner,
    reduce,
    reduced_axes,
    require_like,
)
from opsmith.kernels.simd.vectors import LANES, combine, fold, load, neutral, store, typed_like
from opsmith.runtime import (
    ANY_DTYPE,
    INEXACT,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
)

_STRIP = 1024  # columns whose totals stay in the first-level cache


@infer_meta
def CumsumInferMeta(x: Meta, axis: int, flatten: bool) -> Meta:
    shape = (x.size,) if flatten else x.shape
    normalize_axis(axis, len(shape))
    return Meta(shape, x.dtype if x.dtype.is_inexact else "int64")


@lowering(dtypes=ANY_DTYPE)
def cumsum(ctx: Context, x: Buffer, axis: int, exclusive: bool, reverse: bool, out: Buffer) -> None:
    shape = outer_axis_inner(out.shape, axis)
    if x.dtype.is_complex:
        x, out, shape = x.pairs(), out.pairs(), (*shape[:2], 2 * shape[2])
    wide = out.dtype.compute
    if ctx.backend == "cuda":
        scans_cuda.scan(ctx, "sum", ctx.contiguous(x, wide).reshape(*shape), exclusive, reverse, out.reshape(*shape))
    elif x.dtype is wide:
        ctx.launch(_cumsum, ctx.reshape(x, shape), exclusive, reverse, out=out.reshape(*shape))
    else:  # x is converted into the sums' own memory
        sums = out if out.dtype is wide else ctx.scratch(out.shape, wide)
        ctx.copy(x, sums.reshape(*x.shape))
        ctx.launch(_cumsum, None, exclusive, reverse, out=sums.reshape(*shape))
        ctx.copy(sums, out)


@kernel(check_bounds=False, check_races=False)
def _cumsum(source: Any, exclusive: bool, reverse: bool, out: Any, *, workspace: Any) -> None:
    x = out if source is None else source
    outer, length, inner = x.shape
    strips, zeros = (inner + _STRIP - 1) // _STRIP, neutral("sum", x)
    totals = typed_like(workspace, zeros)
    for task in prange(outer * strips):
        plane, left = task // strips, task % strips * _STRIP
        width = min(inner - left, _STRIP)
        if inner == 1:
            total = fold("sum", zeros)
            for step in range(length):
                at = length - 1 - step if reverse else step
                before, total = total, total + x[plane, at, 0]
                out[plane, at, 0] = before if exclusive else total
        else:
            for step in range(length):
                at = length - 1 - step if reverse else step
                for i in range(0, width, LANES):
                    place = (plane * length + at) * inner + left + i
                    earlier = load(totals, i, LANES, 0) if step else zeros
                    later = combine("sum", earlier, load(x, place, width - i, 0))
                    store(totals, i, LANES, later)
                    store(out, place, width - i, earlier if exclusive else later)


@composite
def cumsum_grad(ops: Any, x: Any, out_grad: Any, axis: int, exclusive: bool, reverse: bool) -> Any:
    return ops.reshape_as(ops.cumsum(out_grad, axis, False, exclusive, not reverse), x)


@lowering(dtypes=ANY_DTYPE)
def prod(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    if x.dtype.is_complex:
        return complex_products.prod(ctx, x, reduced_axes(axis, x.ndim), out)
    reduce(ctx, "prod", x, reduced_axes(axis, x.ndim), out=out)


@composite
def prod_grad(ops: Any, x: Any, out_grad: Any, axis: Axes, keepdim: bool) -> Any:
    if x.dtype.is_half:
        x, out_grad = ops.cast(x, "float32"), ops.cast(out_grad, "float32")
    return ops.prod_of_others(conjugate(ops, x), axis) * ops.spread(out_grad, x, axis, keepdim, False)


@infer_meta
def ProdOfOthersInferMeta(x: Meta, axis: Axes) -> Meta:
    ReduceInferMeta(x, axis, False)
    return x


@infer_meta
def ProdOfOthersGradInferMeta(x: Meta, out_grad: Meta, axis: Axes) -> Meta:
    require_like("out_grad", out_grad, x)
    return ProdOfOthersInferMeta(x, axis)


@lowering(dtypes=INEXACT)
def prod_of_others(ctx: Context, x: Buffer, axis: Axes, out: Buffer) -> None:
    if x.dtype.is_complex:
        return complex_products.prod_of_others(ctx, x, reduced_axes(axis, x.ndim), out)
    prod_of_others_grad(ctx, x, None, axis, out)


@lowering
def prod_of_others_grad(ctx: Context, x: Buffer, out_grad: Buffer | None, axis: Axes, out: Buffer) -> None:
    """The Jacobian is symmetric, so the gradient is the derivative in the direction `out_grad`."""
    if not x.size:
        return
    axes = reduced_axes(axis, x.ndim)
    order, length = sorted(range(x.ndim), key=lambda axis: axis in axes), count_over(x, axes)
    shape = x.size // length, length

    def as_rows(value: Buffer) -> Buffer:
        return ctx.contiguous(value.transpose(*order), "float64").reshape(*shape)

    rows = as_rows(x)
    direction = None if out_grad is None else as_rows(out_grad)
    result = ctx.scratch(shape, "float64")
    if ctx.backend == "cuda" and direction is None:
        scans_cuda.products_of_others(ctx, rows, result)
    else:
        slopes = None if direction is None else ctx.scratch(shape, "float64")
        ctx.launch(_others, rows, direction, out=(result, slopes))
    target = out.transpose(*order)
    ctx.copy(result.reshape(*target.shape), target)


@kernel(backend="any", check_bounds=False, check_races=False)
def _others(x: Any, direction: Any, out: Any, slopes: Any) -> None:
    length = x.shape[1]
    for row in prange(len(x)):
        product, slope = 1.0, 0.0
        for i in range(length):
            out[row, i] = product
            if direction is not None:
                slopes[row, i] = slope
                slope = slope * x[row, i] + product * direction[row, i]
            product *= x[row, i]
        product, slope = 1.0, 0.0
        for i in range(length - 1, -1, -1):
            if direction is None:
                out[row, i] *= product
            else:
                out[row, i] = slopes[row, i] * product + out[row, i] * slope
                slope = slope * x[row, i] + product * direction[row, i]
            product *= x[row, i]
