"""Applies a table of taps along each axis of an image in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opsmith.kernels.grid.flat_index import blocks_for, coordinates
from opsmith.kernels.meta import Array
from opsmith.kernels.resampling.taps import Taps
from opsmith.kernels.simd.routines import address_of, move
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.simd.vectors import LANES, load, store, typed_like
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

_BLOCK_BYTES = 192 << 10  # of a block of planes, so that what one pass makes is still in the cache for the next
_TASK = 4096  # elements
_PIECE = 128  # outputs of a row that are made at a time


def apply(ctx: Context, x: Buffer, tables: Sequence[Taps], out: Buffer) -> None:
    """Both are contiguous [planes, *sizes, inner], in the type of the sums."""
    axes = [axis for axis, taps in enumerate(tables) if not taps.is_identity]
    # Shrinking comes before growing, and the last axis, which costs most, is done where the image is smallest.
    shrinking = [axis for axis in axes if tables[axis].outputs < tables[axis].inputs]
    axes = shrinking + [axis for axis in reversed(axes) if axis not in shrinking]
    planes = x.shape[0]
    most = max(_BLOCK_BYTES * planes // (max(x.size, out.size) * x.dtype.itemsize), 1)
    block = next(size for size in range(min(most, planes), 0, -1) if planes % size == 0)
    if ctx.backend == "cpu" and len(axes) > 1 and planes // block >= 4 * ctx.threads and 8 * block > most:
        with ctx.loop(planes // block, shared=True) as turn:
            _passes(ctx, turn.block(x, block), tables, axes, turn.block(out, block))
    else:
        _passes(ctx, x, tables, axes, out)


def _passes(ctx: Context, x: Buffer, tables: Sequence[Taps], axes: Sequence[int], out: Buffer) -> None:
    for axis in axes:
        taps, before, after = tables[axis], x.shape[: axis + 1], x.shape[axis + 2 :]
        result = out if axis == axes[-1] else ctx.scratch((*before, taps.outputs, *after), x.dtype)
        outer, inner = math.prod(before), math.prod(after)
        _pass(ctx, x.reshape(outer, taps.inputs, inner), taps, result.reshape(outer, taps.outputs, inner))
        x = result
    ctx.copy(x, out)


def _pass(ctx: Context, x: Buffer, taps: Taps, out: Buffer) -> None:
    table = ctx.constant(taps.starts, "int64"), ctx.constant(taps.sources, "int64"), ctx.constant(taps.weights, x.dtype)
    if ctx.backend == "cuda":
        ctx.launch(_mix_elements, x, *table, out=out, blocks=blocks_for(out.size))
        return
    spans = _spans(taps)
    fits = (_PIECE + (spans[:, 1] - spans[:, 0]).max()) * LANES * x.dtype.itemsize <= WORKSPACE_BYTES
    if x.shape[2] == 1 and fits:
        ctx.launch(_mix_columns, Tile.for_target(x.dtype).key, x, *table, ctx.constant(spans, "int64"), out=out)
    else:
        ctx.launch(_mix_rows, x, *table, out=out)


def _spans(taps: Taps) -> Array:
    """For each piece of the outputs, the first input that it reads, and the one after the last."""
    pieces = np.split(taps.sources, taps.starts[_PIECE:-1:_PIECE])
    return np.array([(piece.min(), piece.max() + 1) if len(piece) else (0, 0) for piece in pieces])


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


@kernel(check_bounds=False, check_races=False)
def _mix_columns(
    key: str, x: Array, starts: Array, sources: Array, weights: Array, spans: Array, out: Array, *, workspace: Array
) -> None:
    """Along the rows of [rows, columns, 1]. A task transposes a few of them, so that each takes a lane."""
    rows, columns, size = len(out), out.shape[1], out.itemsize
    for task in prange((rows + LANES - 1) // LANES * len(spans)):
        top, piece = task // len(spans) * LANES, task % len(spans)
        height, left = min(LANES, rows - top), piece * _PIECE
        width, first = min(_PIECE, columns - left), spans[piece, 0]
        zeros = load(x, 0, 0, 0)
        stage = typed_like(workspace, zeros)  # the piece's outputs, and then its inputs
        given = address_of(x) + top * x.strides[0] + first * size, size, x.strides[0]
        move(
            key, (address_of(stage) + _PIECE * LANES * size, LANES * size, size), given, spans[piece, 1] - first, height
        )
        tap = np.uint64(starts[left])
        for column in range(width):
            total, last = zeros, np.uint64(starts[np.uint64(left + column + 1)])
            while tap < last:
                total = total + weights[tap] * load(stage, (_PIECE + sources[tap] - first) * LANES, height, 0)
                tap += np.uint64(1)
            store(stage, column * LANES, LANES, total)
        made = address_of(out) + top * out.strides[0] + left * size, size, out.strides[0]
        move(key, made, (address_of(stage), LANES * size, size), width, height)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _mix_elements(x: Array, starts: Array, sources: Array, weights: Array, out: Array) -> None:
    for at in prange(out.size):
        plane, row, column = coordinates(at, out.shape)
        total = out.dtype.type(0)
        for tap in range(starts[row], starts[row + 1]):
            total += weights[tap] * x[plane, sources[tap], column]
        out[plane, row, column] = total
