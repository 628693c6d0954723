"""Packs weights, and plans products with them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opsmith.kernels.gemm.prepacked.kernel import Ints, Steps, packed_product
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.core.cores import second_level_cache_bytes
from opsmith.runtime.planning.context import Context
from opsmith.runtime.planning.kept import kept
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import Call

DEPTH = 768  # rows of a panel in one pass; they stay in the second-level cache beside those that are being fetched
_FEW_ROWS, _MANY_ROWS = 48, 256  # in a block, beside weights that stay in that cache and weights that do not
PlannedProduct = tuple[object, Ints, Buffer, Buffer, Steps, Ints]  # what a kernel gets as a `Product`


class Finishing(NamedTuple):
    """`clamp(sums * terms[0] + terms[1] + residual, *bounds)`. `residual` is a matrix with dense rows."""

    terms: Buffer | None = None
    residual: Buffer | None = None
    bounds: tuple[float, float] | None = None

    def steps(self, ctx: Context, out: Buffer) -> Steps:
        """What is absent gets a stand-in of the same type, so that every call shares one compiled kernel."""
        bounds, size = ctx.constant(self.bounds or (0, 0), out.dtype), out.dtype.itemsize
        strides = out.shape[-1] * size, self.residual.strides[0] * size if self.residual else 0
        flags = (int(step is not None) for step in self)
        return (
            (self.terms or bounds).pointer(),
            (self.residual or bounds).pointer(),
            bounds.pointer(),
            (*flags, *strides),
        )


def pitch_for(tile: Tile, columns: int) -> int:
    """The width of the panels: as few as will do, and all about as wide."""
    vectors = math.ceil(columns / tile.lanes)
    return math.ceil(vectors / math.ceil(vectors / tile.vectors)) * tile.lanes


def packed_shape(weights: Buffer) -> tuple[int, int, int, int]:
    groups, *depth, columns = weights.shape
    pitch = pitch_for(Tile.for_target(weights.dtype), columns)
    return groups, math.ceil(columns / pitch), math.prod(depth), pitch


def packed(ctx: Context, weights: Buffer) -> Buffer:
    """From [groups, ..., columns] to [groups, panels, depth, pitch]."""
    return kept(ctx, packed_shape(weights), weights.dtype, pack, weights)


def pack(ctx: Context, weights: Buffer, out: Buffer) -> None:
    groups, *depth, columns = weights.shape
    pitch = out.shape[-1]
    out, (whole, left) = out.reshape(groups, out.shape[1], *depth, pitch), divmod(columns, pitch)
    strides = weights.strides[0], pitch * weights.strides[-1], *weights.strides[1:]
    ctx.copy(weights.as_strided((groups, whole, *depth, pitch), strides), out[:, :whole])
    if left:
        ctx.copy(weights[..., whole * pitch :], out[:, whole, ..., :left])
        ctx.fill(out[:, whole, ..., left:], 0)


def multiply(ctx: Context, a: Buffer, weights: Buffer, finishing: Finishing, out: Buffer) -> None:
    """`a` is [images, lines, pixels, groups, ...], whose other axes make up the depth. The last of those is dense.

    `weights` is packed, and `out` is a matrix with a dense row for each pixel.
    """
    (groups, panels, depth, pitch), rows, size = weights.shape, out.shape[0], out.dtype.itemsize
    runs = _runs(a.shape[4:], a.strides[4:])
    passes = math.ceil(len(runs) / (DEPTH // (runs[0][1] - runs[0][0])))
    blocks = _row_blocks(ctx, rows, groups * panels, weights.size * size)
    grid = *a.shape[1:3], *(stride * size for stride in a.strides[:4])
    streams_rows = len(runs) == 1 and blocks >= 4 * ctx.threads and stay_near(weights.size * size)
    chunk = math.ceil(len(runs) / passes)
    sizes = out.shape[1] // groups, chunk, out.strides[0] * size, int(not streams_rows)
    product = a.pointer(), grid, ctx.constant(np.array(runs) * size, "int64"), weights, finishing.steps(ctx, out), sizes
    work = rows * groups * panels * pitch * (depth // 4 + 2) + weights.size
    ctx.launch(packed_product, Tile.for_target(out.dtype).key, product, rows, blocks, out=out.pointer(), work=work)
    ctx._steps[-1] = [replace(launch, is_pure=True) for launch in ctx._steps[-1] if isinstance(launch, Call)]


def product_behind(ctx: Context, x: Buffer) -> tuple[PlannedProduct, int] | None:
    """The product and its work, if the last launch planned is one that fills the contiguous `x`, for one reader.

    That reader may compute it by itself, in pieces. The fuser then drops the launch.
    """
    last = ctx._steps[-1][-1] if ctx._steps and x.is_contiguous and x.slot.has_one_reader else None
    if not (isinstance(last, Call) and last.kernel is packed_product) or last.skips or len(ctx._steps[-1]) > 1:
        return None
    is_whole = last.outputs[0].buffer == x.reshape(x.size // x.shape[-1], x.shape[-1])
    return (last.inputs[1], last.work) if is_whole else None


def stay_near(weight_bytes: int) -> bool:
    """Whether weights stay in the second-level cache while rows and results pass through it."""
    return weight_bytes <= second_level_cache_bytes() // 3


def _row_blocks(ctx: Context, rows: int, panels: int, weight_bytes: int) -> int:
    """Threads share the rows if the weights are small, and otherwise the panels too. No sum depends on it."""
    blocks = math.ceil(rows / (_FEW_ROWS if stay_near(weight_bytes) else _MANY_ROWS))
    while blocks * panels % ctx.threads and blocks * panels < 8 * ctx.threads and rows >= 16 * (blocks + 1):
        blocks += 1
    return blocks


def _runs(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """Where the adjacent elements of a row start and stop. None is longer than the first, or than `DEPTH`."""
    axes, length = list(zip(shape, strides, strict=True)), 1
    while axes and (axes[-1][0] == 1 or axes[-1][1] == length):
        length *= axes.pop()[0]
    piece = math.ceil(length / math.ceil(length / DEPTH))
    starts = map(sum, itertools.product(*([i * stride for i in range(size)] for size, stride in axes)))
    return [(start + at, start + min(at + piece, length)) for start in starts for at in range(0, length, piece)]


def plan_product(ctx: Context, a: Buffer, b: Buffer, bias: Buffer | None, out: Buffer, relu: bool) -> None:
    """For matrices. All but `b` have dense rows."""
    finishing = Finishing(None, bias, (0, math.inf) if relu else None)
    multiply(ctx, a[None, None, :, None], packed(ctx, b[None]), finishing, out)
