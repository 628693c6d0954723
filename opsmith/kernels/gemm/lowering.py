"""Plans a batch of matrix products as one launch, or two where threads share K."""

from __future__ import annotations

import functools
import math

from opsmith.kernels.gemm import lowering_cuda
from opsmith.kernels.gemm.blocking import (
    REDUCE,
    Blocking,
    Product,
    choose_blocking,
    gains_from_panels,
    is_better_transposed,
)
from opsmith.kernels.gemm.complex_product import plan_complex
from opsmith.kernels.gemm.kernel import matrix_product
from opsmith.kernels.gemm.small import plan_small
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.dtypes import float32, int64
from opsmith.runtime.planning.context import Context
from opsmith.runtime.planning.invariants import copy_ahead, is_invariant
from opsmith.runtime.planning.structured import plan_structured
from opsmith.runtime.plans.buffer import Buffer, Pointer
from opsmith.runtime.plans.plan import StructuredOp

_LEAST_GRAM = 384  # rows and columns; the quarters of a smaller product would each be slower
_FEWEST_ROWS, _FEWEST_COLUMNS, _SMALLEST_KEPT = 16, 32, 1 << 15


def gemm(
    ctx: Context,
    a: Buffer,
    b: Buffer,
    out: Buffer,
    bias: Buffer | None = None,
    relu: bool = False,
    accumulate: bool = False,
) -> None:
    """Plan `out = a @ b`; then, each if asked for, add what `out` held, add `bias`, and apply ReLU.

    `a` is [..., M, K], `b` [..., K, N] and `out` [..., M, N], of one dtype and with equal batch axes. `bias`
    broadcasts to `out`. Any strides will do, but `out` must overlap neither itself nor an input.
    """
    _check(a, b, out, bias)
    if out.size == 0:
        return
    if bias is not None:
        bias = bias.broadcast_to(out.shape)
    if out.dtype.is_complex:
        plan_complex(ctx, gemm, a, b, out, bias, accumulate)
        return
    if accumulate or (relu and bias is None):
        _plan(ctx, a, b, bias, out, relu, accumulate)
        return
    *batch, m, n, k = range(out.ndim + 1)
    axes = (*batch, m, k), (*batch, k, n), (*batch, m, n), (*batch, m, n)
    whole, parts = (functools.partial(plan, relu=relu) for plan in (_plan, _plan_apart))
    op = StructuredOp(whole, (a, b, bias), (out,), axes, is_product=True, in_parts=parts if bias else None)
    plan_structured(ctx, op)


def _plan_apart(ctx: Context, a: Buffer, b: Buffer, bias: Buffer, out: Buffer, relu: bool) -> None:
    sums = ctx.scratch(out.shape, out.dtype)
    gemm(ctx, a, b, sums)
    lowering_cuda.finish(ctx, sums, bias, relu, out)


def _plan(
    ctx: Context, a: Buffer, b: Buffer, bias: Buffer | None, out: Buffer, relu: bool, accumulate: bool = False
) -> None:
    """Halves may also be summed into a float32 `out`."""
    if ctx.backend == "cuda":
        lowering_cuda.gemm(ctx, a, b, out, bias, relu, accumulate)
        return
    if a.dtype is not out.dtype:
        a, b = ctx.contiguous(a, out.dtype), ctx.contiguous(b, out.dtype)
    if bias is None and not (relu or accumulate) and _is_large_gram(a, b):
        _plan_gram(ctx, a, out)
        return
    has_bias = bias is not None
    bias = b.as_strided(out.shape, [0] * out.ndim) if bias is None else bias
    a, b, bias, out = _fold_batch(a, b, bias, out)
    if not accumulate and plan_small(ctx, a, b, bias if has_bias else None, out, relu):
        return
    if not accumulate and _gains_from_keeping(a, b, bias if has_bias else out, out):
        from opsmith.kernels.gemm.prepacked.lowering import plan_product  # eager calls never need it

        plan_product(ctx, a, b, bias if has_bias else None, out, relu)
        return
    tile, product = Tile.for_target(out.dtype), _product(a, b, out)
    if is_better_transposed(tile, product):
        a, b, bias, out = (x.swapaxes(-1, -2) for x in (b, a, bias, out))
        product = product.transposed()
    if not (a.ndim == 2 and is_invariant(ctx, b) and gains_from_panels(tile, product)):
        _launch(ctx, tile, a, b, bias, out, (has_bias, accumulate, relu))
        return
    # A scan's weight is packed once. Each panel is then a product of its own, which the kernel reads in place.
    whole, left = divmod(product.n, tile.columns)
    for first, count, width in ctx.each([(0, whole, tile.columns), (product.n - left, 1, left)]):
        if width:
            b_panels, bias_panels, out_panels = (_panels(x[:, first:], count, width) for x in (b, bias, out))
            operands = a.broadcast_to((count, *a.shape)), copy_ahead(ctx, b_panels), bias_panels, out_panels
            _launch(ctx, tile, *operands, (has_bias, accumulate, relu))


def _gains_from_keeping(a: Buffer, b: Buffer, bias: Buffer, out: Buffer) -> bool:
    """Whether `b` is a weight worth a packed copy. A few rows are bound by memory, and read it where it lies."""
    if not (b.slot.is_steady and b.dtype is float32 and b.ndim == 2):
        return False
    is_large = out.shape[0] >= _FEWEST_ROWS and out.shape[1] >= _FEWEST_COLUMNS and b.size >= _SMALLEST_KEPT
    is_wide = b.shape[0] <= 8 * b.shape[1] or out.size >= _SMALLEST_KEPT  # or else threads have to share K
    return is_large and is_wide and all(x.strides[1] == 1 for x in (a, bias, out))


def _panels(x: Buffer, count: int, width: int) -> Buffer:
    return x.as_strided((count, x.shape[0], width), (width * x.strides[1], *x.strides))


def _launch(
    ctx: Context, tile: Tile, a: Buffer, b: Buffer, bias: Buffer, out: Buffer, flags: tuple[bool, bool, bool]
) -> None:
    (has_bias, accumulate, relu), product = flags, _product(a, b, out)
    batch, m, n, k = product[:4]
    blocking = choose_blocking(tile, product, ctx.threads)

    # What is absent gets a stand-in of the same type, so that every call shares one compiled kernel.
    is_split = blocking.splits > 1
    partial = ctx.scratch((batch, blocking.splits, m, n), tile.compute) if is_split else ctx.constant(0, tile.compute)
    bias_operand = _operand(bias) if has_bias else (bias.pointer(), 0, 0)
    inputs = tile.key, _operand(a), _operand(b), bias_operand, _batch_axes(ctx, a, b, bias, out)
    sizes = batch, m, n, k, tile.compute.itemsize, tile.lanes, tile.columns, tile.step
    epilogue = int(has_bias), int(accumulate), int(relu)

    def launch(steps: Blocking, work: int) -> None:
        outputs = _operand(out), partial.pointer()
        numbers = tuple(int(x) if isinstance(x, bool) else x for x in steps)
        ctx.launch(matrix_product, *inputs, sizes, numbers, epilogue, out=outputs, work=work)

    launch(blocking, product.work(tile))
    if is_split:
        launch(blocking._replace(method=REDUCE, row_blocks=min(ctx.threads, -(-m // tile.rows))), partial.size)


def _is_large_gram(a: Buffer, b: Buffer) -> bool:
    return min(a.shape[-2:]) >= _LEAST_GRAM and b == a.swapaxes(-1, -2)


def _plan_gram(ctx: Context, a: Buffer, out: Buffer) -> None:
    """`a @ a.T` is symmetric, so one of its quarters is a copy of another."""
    top, bottom = slice(a.shape[-2] // 128 * 64), slice(a.shape[-2] // 128 * 64, None)
    for rows, columns in (top, top), (top, bottom), (bottom, bottom):
        _plan(ctx, a[..., rows, :], a[..., columns, :].swapaxes(-1, -2), None, out[..., rows, columns], False)
    ctx.copy(out[..., top, bottom].swapaxes(-1, -2), out[..., bottom, top])


def _check(a: Buffer, b: Buffer, out: Buffer, bias: Buffer | None) -> None:
    if any(x is not None and x.dtype is not out.dtype for x in (a, b, bias)) or out.dtype.kind == "bool":
        given = ", ".join(x.dtype for x in (a, b, bias, out) if x is not None)
        raise TypeError(f"a matrix product needs operands of one numeric dtype, got {given}")
    fits = a.ndim == b.ndim >= 2 and b.shape[:-1] == (*a.shape[:-2], a.shape[-1])
    if not fits or out.shape != (*a.shape[:-1], b.shape[-1]):
        raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)} into {list(out.shape)}")


def _fold_batch(a: Buffer, b: Buffer, bias: Buffer, out: Buffer) -> tuple[Buffer, Buffer, Buffer, Buffer]:
    """Join to M the trailing batch axes along which `b` does not change, as far as the strides allow."""
    while a.ndim > 2 and (b.strides[-3] == 0 or b.shape[-3] == 1):
        tall_a, tall_bias, tall_out = (
            x.try_reshape((*x.shape[:-3], x.shape[-3] * x.shape[-2], x.shape[-1])) for x in (a, bias, out)
        )
        if tall_a is None or tall_bias is None or tall_out is None:
            break
        a, b, bias, out = tall_a, b[..., 0, :, :], tall_bias, tall_out
    return a, b, bias, out


def _strides(x: Buffer) -> tuple[int, int]:
    """Along an axis with one element any stride is true, and calling it dense opens the fast paths."""
    rows, columns = x.shape[-2:]
    return x.strides[-2] if rows > 1 else 1, x.strides[-1] if columns > 1 else 1


def _product(a: Buffer, b: Buffer, out: Buffer) -> Product:
    *batch, m, n = out.shape
    return Product(math.prod(batch), m, n, a.shape[-1], _strides(a), _strides(b), _strides(out))


def _operand(x: Buffer) -> tuple[Pointer, int, int]:
    row_stride, column_stride = _strides(x)
    return x.pointer(), row_stride * x.dtype.itemsize, column_stride * x.dtype.itemsize


def _batch_axes(ctx: Context, *operands: Buffer) -> Buffer:
    """The kernel's table of batch axes, the fastest first."""
    sizes = operands[0].shape[:-2]
    axes = [axis for axis in reversed(range(len(sizes))) if sizes[axis] > 1]
    rows = [[sizes[axis], *(x.strides[axis] * x.dtype.itemsize for x in operands)] for axis in axes]
    return ctx.constant(rows or [[1] + [0] * len(operands)], int64)
