"""Many products that are each too small for the register tile. Vectors run across the products."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.simd.routines import address_of, move
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.simd.vectors import LANES, combine, load, store, typed_like
from opsmith.runtime import Buffer, Context, kernel, prange

Matrices = tuple[Any, int, int, int, int]  # see `_listed`
_FEWEST = 512  # products; fewer would not repay compiling another kernel
_MOST_ELEMENTS = 200  # of a product's three matrices
_STAGE_BYTES = 24 << 10


def plan_small(ctx: Context, a: Buffer, b: Buffer, bias: Buffer | None, out: Buffer, relu: bool) -> bool:
    """Plan `gemm` this way and return True, if it suits. `bias` has the shape of `out`."""
    tile = Tile.for_target(out.dtype)
    if out.dtype not in ("float32", "float64") or not (out.is_contiguous and a.size):
        return False
    if a.ndim == 2 and out.shape[1] < tile.lanes and a.shape[1] <= 32:  # each row is a product of its own
        a, b, out = a[:, None], b.broadcast_to((a.shape[0], *b.shape)), out[:, None]
        if bias is not None:
            bias = bias[:, None]
    (m, k), n = a.shape[-2:], b.shape[-1]
    count, elements = math.prod(out.shape[:-2]), m * k + k * n + m * n
    if count < _FEWEST or elements > _MOST_ELEMENTS:
        return False
    run = max(_STAGE_BYTES // (elements * out.dtype.itemsize * LANES), 1) * LANES
    inputs = _listed(ctx, a), _listed(ctx, b), _listed(ctx, bias or out, turns=False), int(bias is not None), int(relu)
    sizes = count, run, m, n, k, out.dtype.itemsize, 8 * ctx.threads
    work = count * (elements + m * n * k // 2)
    ctx.launch(_products, tile.key, *inputs, sizes, out=(_listed(ctx, out),), work=work)
    return True


def _listed(ctx: Context, x: Buffer, *, turns: bool = True) -> Matrices:
    """A pointer; the bytes between matrices and between their elements; and the elements between rows and columns."""
    (rows, columns), size = x.shape[-2:], x.dtype.itemsize
    shape = x.size // (rows * columns), rows * columns
    turned = x.swapaxes(-1, -2).try_reshape(shape) if turns and x.try_reshape(shape) is None else None
    flat = turned or ctx.reshape(x, shape)
    return flat.pointer(), flat.strides[0] * size, flat.strides[1] * size, *((1, rows) if turned else (columns, 1))


@kernel(check_bounds=False, check_races=False)
def _products(
    key: str,
    a: Matrices,
    b: Matrices,
    bias: Matrices,
    has_bias: int,
    relu: int,
    sizes: Any,
    out: Any,
    *,
    workspace: Any,
) -> None:
    count, run, m, n, k, size, workers = sizes
    nothing = load(a[0], 0, 0, 0)
    stage = typed_like(workspace, nothing)
    in_b, in_sums = m * k * run, (m + n) * k * run
    turns = (count + run - 1) // run
    for worker in prange(workers):
        has_b = False
        for first in range(turns * worker // workers * run, turns * (worker + 1) // workers * run, run):
            lines, space = min(run, count - first), address_of(workspace)
            move(key, (space, size, run * size), _from(a, first), lines, m * k)
            if not has_b:
                move(key, (space + in_b * size, size, run * size), _from(b, first), lines, k * n)
                has_b = b[1] == 0  # then it is the same for all
            sums = space + in_sums * size, size, run * size
            if has_bias:
                move(key, sums, _from(bias, first), lines, m * n)
            for i in range(m):
                for j in range(n):
                    for lane in range(0, lines, LANES):
                        left, right, total = i * a[3] * run + lane, in_b + j * b[4] * run + lane, nothing
                        for _ in range(k):
                            total = total + load(stage, left, LANES, 0) * load(stage, right, LANES, 0)
                            left, right = left + a[4] * run, right + b[3] * run
                        at = in_sums + (i * n + j) * run + lane
                        if has_bias:
                            total = total + load(stage, at, LANES, 0)
                        store(stage, at, LANES, combine("max", nothing, total) if relu else total)
            move(key, _from(out, first), sums, lines, m * n)


def _from(x: Matrices, first: int) -> tuple[int, int, int]:
    return address_of(x[0]) + first * x[1], x[1], x[2]
