"""The CPU's softmax for short rows and small tensors."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.normalization.bodies import SMALL
from opsmith.kernels.reduction.reduce import reduce_run
from opsmith.kernels.simd.vectors import LANES, exp_nonpositive, fold, load, neutral, store, typed_like, widen
from opsmith.runtime import Buffer, Context, kernel, prange

_BLOCK = 1024  # short rows go through each stage this many elements at a time, so that their latencies overlap
_PEAKS, _FACTORS = SMALL + LANES, SMALL + LANES + _BLOCK  # where the workspace holds a number for each row


def forward(form: str, ctx: Context, x: Buffer, out: Buffer) -> None:
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    ctx.launch(_rows, form, ctx.reshape(x, shape), out=out.reshape(*shape))


def backward(form: str, ctx: Context, out: Buffer, out_grad: Buffer, x_grad: Buffer) -> None:
    shape = math.prod(out.shape[:-1]), out.shape[-1]
    ctx.launch(_rows_grad, form, ctx.reshape(out, shape), ctx.reshape(out_grad, shape), out=x_grad.reshape(*shape))


@kernel(check_bounds=False, check_races=False)
def _rows(form: str, x: Any, out: Any, *, workspace: Any) -> None:
    length, real = x.shape[1], x.dtype.type
    block, shares = max(_BLOCK // length, 1), typed_like(workspace, neutral("peak", x))
    for first in prange(0, len(x), block):
        rows = min(block, len(x) - first)
        begin, size = first * length, rows * length
        # A store may spill into the block's next row, which is written later: masked stores can be slow.
        for row in range(rows):
            shares[_PEAKS + row] = peak = reduce_run("peak", x, begin + row * length, length)
            for i in range(row * length, (row + 1) * length, LANES):
                store(shares, i, LANES, load(x, begin + i, size - i, 0) - peak)
        for i in range(0, size, LANES):
            store(shares, i, LANES, exp_nonpositive(load(shares, i, LANES, 0)))
        for row in range(rows):
            shares[_FACTORS + row] = reduce_run("sum", shares, row * length, length)
        for row in range(_FACTORS, _FACTORS + rows):
            shares[row] = real(1) / shares[row] if form == "plain" else math.log(shares[row])
        for row in range(rows):
            peak, factor = shares[_PEAKS + row], shares[_FACTORS + row]
            for i in range(row * length, (row + 1) * length, LANES):
                if form == "plain":
                    store(out, begin + i, size - i, load(shares, i, LANES, 0) * factor)
                else:
                    store(out, begin + i, size - i, (load(x, begin + i, size - i, 0) - peak) - factor)


@kernel(check_bounds=False, check_races=False)
def _rows_grad(form: str, out: Any, out_grad: Any, x_grad: Any) -> None:
    length = out.shape[1]
    block = max(_BLOCK // length, 1)
    for first in prange(0, len(out), block):
        end = min(first + block, len(out)) * length
        for at in range(first * length, end, length):
            if form == "plain":
                totals = neutral("sum", out)
                for i in range(0, length, LANES):
                    totals = totals + widen(load(out, at + i, length - i, 0) * load(out_grad, at + i, length - i, 0))
                total = fold("sum", totals)
            else:
                total = reduce_run("sum", out_grad, at, length)
            for i in range(at, at + length, LANES):
                y, grad = load(out, i, end - i, 0), load(out_grad, i, end - i, 0)
                store(x_grad, i, end - i, y * (grad - total) if form == "plain" else grad - exp_nonpositive(y) * total)
