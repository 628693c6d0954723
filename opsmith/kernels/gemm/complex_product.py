"""A complex matrix product as one real product of twice the depth and width, which does the same arithmetic."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.kernels.elementwise.arithmetic import add, negative
from opsmith.runtime import Buffer, Context


def plan_complex(
    ctx: Context, gemm: Callable[..., None], a: Buffer, b: Buffer, out: Buffer, bias: Buffer | None, accumulate: bool
) -> None:
    """Each element of `a` and `out` is a row [re, im], and each of `b` the matrix [[re, im], [-im, re]]."""
    if _stored(b).size > _stored(a).size:  # the smaller operand is the one to double
        sums = ctx.scratch(out.swapaxes(-1, -2).shape, out.dtype)
        plan_complex(ctx, gemm, b.swapaxes(-1, -2), a.swapaxes(-1, -2), sums, None, False)
        sums = sums.swapaxes(-1, -2)
    else:
        sums = out if out.is_contiguous and not accumulate else ctx.scratch(out.shape, out.dtype)
        batch, left, right = out.shape[:-2], _as_rows(ctx, _stored(a)), _as_blocks(ctx, _stored(b))
        gemm(ctx, *(x.broadcast_to(batch + x.shape[-2:]) for x in (left, right)), _as_rows(ctx, sums))
    if accumulate:
        ctx.map(add, out, sums, out=out)
    else:
        ctx.copy(sums, out)
    if bias is not None:
        ctx.map(add, out, bias, out=out)


def _stored(x: Buffer) -> Buffer:
    """Without the repeats along batch axes that are broadcast."""
    return x[tuple(slice(None if stride else 1) for stride in x.strides[:-2])]


def _as_rows(ctx: Context, x: Buffer) -> Buffer:
    return ctx.reshape(x.pairs(), (*x.shape[:-1], 2 * x.shape[-1]))


def _as_blocks(ctx: Context, x: Buffer) -> Buffer:
    *batch, depth, width = x.shape
    blocks = ctx.scratch((*batch, depth, 2, width), x.dtype)
    ctx.copy(x, blocks[..., 0, :])
    ctx.map(negative, x.imag, out=blocks[..., 1, :].real)
    ctx.copy(x.real, blocks[..., 1, :].imag)
    return blocks.pairs().reshape(*batch, 2 * depth, 2 * width)
