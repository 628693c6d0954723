"""Reading and writing selected rows of [planes, rows, columns], with a thread for each selected element."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.grid.flat_index import blocks_for, coordinates
from opsmith.runtime import ALL_DTYPES, INTEGERS, Buffer, Context, gpu, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic


def locate_along(ctx: Context, index: Buffer, axis: int, size: int, rows: Buffer) -> None:
    ctx.launch(_locate_along, index, axis, size, out=rows)


@kernel(backend="cuda", check_bounds=False)
def _locate_along(index: Any, axis: int, size: int, rows: Any) -> None:
    """It keeps 64 bits: `rows` are places in a tensor that it is not given, which may be far larger than `index`."""
    for flat in prange(index.size):
        plane, j, i = coordinates(flat, index.shape)
        position = index[plane, j, i]
        if not -size <= position < size:
            raise IndexError(f"index {position} is out of range for axis {axis} of size {size}")
        rows[plane, j, i] = (plane * size + (position + size if position < 0 else position)) * index.shape[2] + i


def take(ctx: Context, x: Buffer, rows: Buffer, out: Buffer) -> None:
    ctx.launch(_take, x.bits(), rows, out=out.bits(), blocks=blocks_for(out.size))


@index_arithmetic
@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _take(x: Any, rows: Any, out: Any) -> None:
    for flat in prange(out.size):
        plane, j, i = coordinates(flat, out.shape)
        row = rows[j]
        out[plane, j, i] = x[plane, row, i] if row >= 0 else 0


def _last_writers(ctx: Context, rows: Buffer, size: int) -> Buffer:
    """For each selected row, the last place in `rows` that names it. The other entries are never touched."""
    writers, blocks = ctx.scratch([size], "int64"), blocks_for(rows.size)
    ctx.launch(_clear_claims, rows, out=writers, blocks=blocks)
    ctx.launch(_claim, rows, writers, out=writers, blocks=blocks)
    return writers


@kernel(backend="cuda", check_bounds=False)
def _clear_claims(rows: Any, writers: Any) -> None:
    for j in prange(len(rows)):
        if rows[j] >= 0:
            writers[rows[j]] = -1


@kernel(backend="cuda", check_bounds=False)
def _claim(rows: Any, old: Any, writers: Any) -> None:
    for j in prange(len(rows)):
        if rows[j] >= 0:
            gpu.atomic_max(writers, rows[j], j)


def assign(ctx: Context, values: Buffer, rows: Buffer, target: Buffer) -> None:
    writers, bits = _last_writers(ctx, rows, target.shape[1]), target.bits()
    ctx.launch(_assign, values.bits(), rows, writers, bits, out=bits, blocks=blocks_for(values.size))


@index_arithmetic
@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _assign(values: Any, rows: Any, writers: Any, old: Any, out: Any) -> None:
    for flat in prange(values.size):
        plane, j, i = coordinates(flat, values.shape)
        row = rows[j]
        if row >= 0 and writers[row] == j:
            out[plane, row, i] = values[plane, j, i]


def accumulate(ctx: Context, values: Buffer, rows: Buffer, target: Buffer) -> None:
    """Floats that meet in a row add up in no fixed order, so their last bits can differ from run to run."""
    is_narrow = target.dtype.kind != "float" and target.dtype.itemsize < 4  # atomics take 32 or 64 bits
    sums = ctx.contiguous(target, "int32") if is_narrow else target
    ctx.launch(_accumulate, values, rows, sums, out=sums, blocks=blocks_for(values.size))
    ctx.copy(sums, target)


@index_arithmetic
@kernel(backend="cuda", dtypes=ALL_DTYPES, check_bounds=False)
def _accumulate(values: Any, rows: Any, old: Any, out: Any) -> None:
    for flat in prange(values.size):
        plane, j, i = coordinates(flat, values.shape)
        row = rows[j]
        if row >= 0:
            gpu.atomic_add(out, (plane * out.shape[1] + row) * out.shape[2] + i, values[plane, j, i])


def move_out(ctx: Context, target: Buffer, rows: Buffer, into: Buffer) -> None:
    writers, bits = _last_writers(ctx, rows, target.shape[1]), target.bits()
    ctx.launch(_move_out, rows, writers, bits, out=(bits, into.bits()), blocks=blocks_for(into.size))


@index_arithmetic
@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _move_out(rows: Any, writers: Any, old: Any, x: Any, out: Any) -> None:
    for flat in prange(out.size):
        plane, j, i = coordinates(flat, out.shape)
        row = rows[j]
        if row >= 0 and writers[row] == j:
            out[plane, j, i], x[plane, row, i] = x[plane, row, i], 0
        else:
            out[plane, j, i] = 0
