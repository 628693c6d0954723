"""Applies a table of taps along each axis of an image in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opsmith.kernels.grid.flat_index import blocks_for, coordinates
from opsmith.kernels.meta import Array
from opsmith.kernels.resampling import planes
from opsmith.kernels.resampling.taps import Taps
from opsmith.kernels.simd.vectors import LANES, load, store
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic

_BLOCK_BYTES = 192 << 10  # of a block of planes, so that what one pass makes is still in the cache for the next
_TASK = 4096  # elements


def apply(ctx: Context, x: Buffer, tables: Sequence[Taps], out: Buffer) -> None:
    """Both are contiguous [planes, *sizes, inner], in the type of the sums."""
    # Narrow pixels leave too little for a vector, so a plane's two axes are done together, along its rows.
    is_planar = ctx.backend == "cpu" and x.shape[-1] < LANES // 2 and planes.fits(x, x.shape[-2] * x.shape[-1])
    split = max(len(tables) - 2, 0) if is_planar and not tables[-1].is_identity else len(tables)
    passes = [range(axis, axis + 1) for axis in range(split) if not tables[axis].is_identity]
    passes += [range(split, len(tables))] if split < len(tables) else []
    # The last axis costs most, and so is done where the image is smallest.
    passes = passes[::-1] if out.size > x.size else passes
    count = x.shape[0]
    most = max(_BLOCK_BYTES * count // (max(x.size, out.size) * x.dtype.itemsize), 1)
    block = next(size for size in range(min(most, count), 0, -1) if count % size == 0)
    if ctx.backend == "cpu" and len(passes) > 1 and count // block >= 4 * ctx.threads and 8 * block > most:
        with ctx.loop(count // block, shared=True) as turn:
            _run(ctx, turn.block(x, block), tables, passes, split, turn.block(out, block))
    else:
        _run(ctx, x, tables, passes, split, out)


def _run(ctx: Context, x: Buffer, tables: Sequence[Taps], passes: Sequence[range], split: int, out: Buffer) -> None:
    for axes in passes:
        before, after = x.shape[: axes.start + 1], x.shape[axes.stop + 1 :]
        shape = *before, *(tables[axis].outputs for axis in axes), *after
        result = out if axes == passes[-1] else ctx.scratch(shape, x.dtype)
        outer, inner = math.prod(before), math.prod(after)
        if axes.start == split:
            down, across = tables[split] if len(axes) == 2 else Taps.identity(1), tables[-1].kron(Taps.identity(inner))
            source = x.reshape(outer, down.inputs, across.inputs)
            planes.resample(ctx, source, down, across, result.reshape(outer, down.outputs, across.outputs))
        else:
            taps = tables[axes.start]
            _mix(ctx, x.reshape(outer, taps.inputs, inner), taps, result.reshape(outer, taps.outputs, inner))
        x = result
    ctx.copy(x, out)


def _mix(ctx: Context, x: Buffer, taps: Taps, out: Buffer) -> None:
    table = ctx.constant(taps.starts, "int64"), ctx.constant(taps.sources, "int64"), ctx.constant(taps.weights, x.dtype)
    if ctx.backend == "cuda":
        ctx.launch(_mix_elements, x, *table, out=out, blocks=blocks_for(out.size))
    else:
        ctx.launch(_mix_rows, x, *table, out=out)


@kernel(check_bounds=False, check_races=False)
def _mix_rows(x: Array, starts: Array, sources: Array, weights: Array, out: Array) -> None:
    """Along the middle axis of [outer, rows, inner], with vectors along the last."""
    outer, rows, inner = out.shape
    band = 1 + _TASK // inner
    bands = (rows + band - 1) // band
    for task in prange(outer * bands):
        plane, top = task // bands, task % bands * band
        origin = plane * x.shape[1] * inner
        for row in range(top, min(top + band, rows)):
            first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
            for column in range(0, inner, LANES):
                total = load(x, 0, 0, 0)
                for tap in range(first, last):
                    total = total + weights[tap] * load(x, origin + sources[tap] * inner + column, inner - column, 0)
                store(out, (plane * rows + row) * inner + column, inner - column, total)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _mix_elements(x: Array, starts: Array, sources: Array, weights: Array, out: Array) -> None:
    for at in prange(out.size):
        plane, row, column = coordinates(at, out.shape)
        total = out.dtype.type(0)
        for tap in range(starts[row], starts[row + 1]):
            total += weights[tap] * x[plane, sources[tap], column]
        out[plane, row, column] = total
