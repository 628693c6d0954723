"""Matrix products on a GPU: cuBLAS for floats, a kernel for integers, and one sweep for the epilogue."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.runtime import Buffer, Context, elementwise, kernel, prange
from opsmith.runtime.dtypes import NUMBERS


def gemm(ctx: Context, a: Buffer, b: Buffer, out: Buffer, bias: Buffer | None, relu: bool, accumulate: bool) -> None:
    """The GPU's side of `opsmith.kernels.gemm.gemm`."""
    is_dense = out.is_contiguous or out.swapaxes(-1, -2).is_contiguous
    if accumulate and is_dense and out.dtype in ("float32", "float64"):
        multiply(ctx, a, b, out, accumulate=True)
        finish(ctx, out, bias, relu, out)
        return
    sums = ctx.scratch(out.shape, out.dtype.compute) if accumulate else room_for_sums(ctx, out, is_partial=bool(bias))
    multiply(ctx, a, b, sums)
    if accumulate:
        finish(ctx, sums, out, False, sums)
    finish(ctx, sums, bias, relu, out)


def room_for_sums(ctx: Context, out: Buffer, *, is_partial: bool) -> Buffer:
    """Contiguous memory for a product, if possible `out` itself. Partial sums of halves are wide, to round once."""
    dtype = out.dtype.compute if is_partial else out.dtype
    return out if out.is_contiguous and dtype is out.dtype else ctx.scratch(out.shape, dtype)


def multiply(ctx: Context, a: Buffer, b: Buffer, out: Buffer, *, accumulate: bool = False) -> None:
    """`out = a @ b`, where `out` or its transpose is contiguous. Operands whose batch axes do not merge are copied.

    Only floats can `accumulate`.
    """
    if not out.is_contiguous:
        a, b, out = (x.swapaxes(-1, -2) for x in (b, a, out))
    while a.ndim > 2 and (b.shape[-3] == 1 or b.strides[-3] == 0):  # one tall product is faster than a batch
        rows = a.shape[-3] * a.shape[-2]
        tall = a.try_reshape((*a.shape[:-3], rows, a.shape[-1]))
        if tall is None:
            break
        a, b, out = tall, b[..., 0, :, :], out.reshape(*out.shape[:-3], rows, out.shape[-1])
    batch = math.prod(out.shape[:-2])
    a, b, out = (ctx.reshape(x, (batch, *x.shape[-2:])) for x in (a, b, out))
    if out.dtype.kind == "float":
        ctx.product(a, b, out, accumulate=accumulate)
    else:
        a, b = (x if x.strides[0] else x[:1] for x in (a, b))
        ctx.launch(_integer_product, a, b, out=out)


def finish(ctx: Context, sums: Buffer, bias: Buffer | None, relu: bool, out: Buffer) -> None:
    """`out = relu(sums + bias)`, each step only if asked for."""
    if bias and relu and out.dtype.kind != "float":  # an integer wraps round before it is rectified
        ctx.map(_finished, sums, bias, "plain", out=sums)
        bias = None
    if bias or relu:
        ctx.map(_finished, sums, bias, "relu" if relu else "plain", out=out)
    else:
        ctx.copy(sums, out)


@elementwise(dtypes=NUMBERS)
def _finished(total: float, bias: float | None, activation: str) -> float:
    if bias is not None:
        total = total + bias
    return max(total, 0) if activation == "relu" else total


@kernel(backend="cuda", dtypes=NUMBERS, check_bounds=False)
def _integer_product(a: Any, b: Any, out: Any) -> None:
    """A thread for each result, so that neighbours read one element of `a` and a run of `b`. Either may be shared."""
    _, rows, columns = out.shape
    for at in prange(out.size):
        item, row, column = at // (rows * columns), at // columns % rows, at % columns
        left, right = min(item, len(a) - 1), min(item, len(b) - 1)
        total = np.int64(0)
        for k in range(a.shape[2]):
            total += np.int64(a[left, row, k]) * np.int64(b[right, k, column])
        out[item, row, column] = out.dtype.type(total)
