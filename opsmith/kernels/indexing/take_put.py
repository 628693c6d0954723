"""Reading and writing selected rows: what every op that takes an index tensor lowers to.

An op first turns its indices into a `Selection`. That checks them all, so a write never stops half done.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from opsmith.kernels.indexing import nonzero_cuda, take_put_cuda
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.simd.vectors import prefetch
from opsmith.runtime import ALL_DTYPES, Buffer, Context, broadcast_shapes, kernel, prange

Shape = tuple[int, ...]
# What a write leaves in a selected row: the last value, the old row plus all values, or all values alone.
Mode = Literal["assign", "add", "sum"]
_STRIP = 512  # columns that one thread writes, so that repeated rows cause no race
_ROWS_AHEAD, _PREFETCHED, _LINE = 16, 256, 64  # the last two in bytes


@dataclass(frozen=True)
class Selection:
    """Positions on the middle axis of a tensor seen in the shape `block`. A position of -1 selects nothing."""

    rows: Buffer
    block: tuple[int, int, int]
    shape: Shape  # of the selected elements

    def source(self, ctx: Context, x: Buffer) -> Buffer:
        return _as_rows(ctx.contiguous(x), self.block)

    def selected(self, ctx: Context, values: Buffer) -> Buffer:
        return _as_rows(ctx.contiguous(values.broadcast_to(self.shape)), (self.block[0], self.rows.size, self.block[2]))


def _as_rows(x: Buffer, block: tuple[int, int, int]) -> Buffer:
    """A row of complex numbers is moved, or added, as a real row of twice the length."""
    return x.pairs().reshape(*block[:2], 2 * block[2]) if x.dtype.is_complex else x.reshape(*block)


def select(ctx: Context, shape: Shape, indices: Sequence[Buffer], axis: int) -> Selection:
    """The indices broadcast together and address the axes from `axis` on. A mask takes as many axes as it has."""
    stop, columns = axis, []
    for index in indices:
        is_mask = index.dtype.kind == "bool"
        columns.append((true_positions(ctx, index), stop, index.size) if is_mask else (index, stop, shape[stop]))
        stop += index.ndim if is_mask else 1
    common = broadcast_shapes(*(index.shape for index, _, _ in columns))
    count, rows = math.prod(common), None
    for index, position, size in columns:
        flat = ctx.contiguous(index.broadcast_to(common), "int64").reshape(count)
        earlier, rows = rows, ctx.scratch([count], "int64")
        ctx.launch(_locate, flat, earlier, position, size, out=rows)
    block = math.prod(shape[:axis]), math.prod(shape[axis:stop]), math.prod(shape[stop:])
    return Selection(rows or ctx.constant([0], "int64"), block, (*shape[:axis], *common, *shape[stop:]))


@kernel(backend="any", check_bounds=False, check_races=False)
def _locate(index: Any, earlier: Any, axis: int, size: int, rows: Any) -> None:
    for i in prange(len(index)):
        position = index[i]
        if not -size <= position < size:
            raise IndexError(f"index {position} is out of range for axis {axis} of size {size}")
        rows[i] = (position + size if position < 0 else position) + (0 if earlier is None else earlier[i] * size)


def select_along(ctx: Context, shape: Shape, index: Buffer, axis: int) -> Selection:
    """Each index stands in for its own position on `axis`. On the other axes it is shaped like the tensor."""
    sizes = shape or (1,)
    outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])
    block = ctx.contiguous(index, "int64").reshape(outer, (index.shape or sizes)[axis], inner)
    rows = ctx.scratch(block.shape, "int64")
    if ctx.backend == "cuda":
        take_put_cuda.locate_along(ctx, block, axis, sizes[axis], rows)
    else:
        ctx.launch(_locate_along, block, axis, sizes[axis], out=rows)
    return Selection(rows.reshape(rows.size), (1, math.prod(sizes), 1), index.shape)


@kernel(check_bounds=False, check_races=False)
def _locate_along(index: Any, axis: int, size: int, rows: Any) -> None:
    inner = index.shape[2]
    for plane in prange(index.shape[0]):
        for j in range(index.shape[1]):
            for i in range(inner):
                position = index[plane, j, i]
                if not -size <= position < size:
                    raise IndexError(f"index {position} is out of range for axis {axis} of size {size}")
                rows[plane, j, i] = (plane * size + (position + size if position < 0 else position)) * inner + i


def true_positions(ctx: Context, x: Buffer) -> Buffer:
    """The flat positions of the elements that are not zero. Their count is read on the host."""
    mask = ctx.contiguous(x, "bool").reshape(x.size)
    if ctx.backend == "cuda":
        return nonzero_cuda.true_positions(ctx, mask)
    count = ctx.scratch([1], "int64")
    ctx.launch(_count, mask, out=count)
    positions = ctx.scratch([int(ctx.read(count)[0])], "int64")
    ctx.launch(_true_positions, mask, out=positions)
    return positions


@kernel(check_bounds=False)
def _count(mask: Any, count: Any) -> None:
    total = 0
    for i in range(len(mask)):
        total += 1 if mask[i] else 0
    count[0] = total


@kernel(check_bounds=False)
def _true_positions(mask: Any, positions: Any) -> None:
    found = 0
    for i in range(len(mask)):
        if found == len(positions):
            break
        positions[found] = i  # stored whatever the mask says: a branch here would be unpredictable
        found += 1 if mask[i] else 0


def take(ctx: Context, x: Buffer, where: Selection, out: Buffer | None = None) -> Buffer:
    """`out` must be contiguous."""
    out = out or ctx.scratch(where.shape, x.dtype)
    source, target = where.source(ctx, x), where.selected(ctx, out)
    if ctx.backend == "cuda":
        take_put_cuda.take(ctx, source, where.rows, target)
    else:
        ctx.launch(_take, source.bits(), where.rows, out=target.bits(), work=2 * out.size)
    return out


@kernel(dtypes=ALL_DTYPES, check_bounds=False, check_races=False)
def _take(x: Any, rows: Any, out: Any) -> None:
    count = len(rows)
    step = 1 + _STRIP // out.shape[2]
    batches = (count + step - 1) // step
    for task in prange(out.shape[0] * batches):
        plane, first = task // batches, task % batches * step
        if out.shape[2] == 1:
            for j in range(first, min(first + step, count)):
                out[plane, j, 0] = x[plane, rows[j], 0] if rows[j] >= 0 else 0
            continue
        for j in range(first, min(first + step, count)):
            # Rows of a tall table lie anywhere, so the processor cannot guess the next. Within a row it soon does.
            later = (plane * x.shape[1] + rows[min(j + _ROWS_AHEAD, count - 1)]) * x.shape[2]
            for i in range(0, min(x.shape[2], _PREFETCHED // x.itemsize), _LINE // x.itemsize):
                prefetch(x, later + i)
            target, source = out[plane, j], x[plane, max(rows[j], 0)]
            if rows[j] >= 0:
                for i in range(len(target)):
                    target[i] = source[i]
            else:
                for i in range(len(target)):
                    target[i] = 0


def take_grad(ctx: Context, out_grad: Buffer, where: Selection, x_grad: Buffer) -> None:
    ctx.fill(x_grad, 0.0)
    put(ctx, x_grad, where, out_grad, "add", x_grad)


def put(ctx: Context, x: Buffer, where: Selection, values: Buffer, mode: Mode, out: Buffer) -> None:
    """`out` becomes `x` with the selected rows written. It may be `x` itself."""
    values = where.selected(ctx, values)
    result = out if out.is_contiguous else ctx.scratch(out.shape, out.dtype)
    ctx.copy(x, result)
    target, work = _as_rows(result, where.block), 2 * values.size
    if mode == "sum":
        _drain(ctx, target, where, None)
    if ctx.backend == "cuda":
        write = take_put_cuda.assign if mode == "assign" else take_put_cuda.accumulate
        write(ctx, values, where.rows, target)
    elif mode == "assign":
        ctx.launch(_write, values.bits(), where.rows, False, target.bits(), out=target.bits(), work=work)
    else:
        ctx.launch(_write, values, where.rows, True, target, out=target, work=work)
    ctx.copy(result, out)


@kernel(dtypes=ALL_DTYPES, check_bounds=False, check_races=False)
def _write(values: Any, rows: Any, add: bool, old: Any, out: Any) -> None:
    strips = (out.shape[2] + _STRIP - 1) // _STRIP
    for task in prange(out.shape[0] * strips):
        plane, left = task // strips, task % strips * _STRIP
        for j in range(len(rows)):
            row = rows[j]
            if row < 0:
                continue
            if out.shape[2] == 1:
                out[plane, row, 0] = out[plane, row, 0] + values[plane, j, 0] if add else values[plane, j, 0]
                continue
            target, source = out[plane, row, left : left + _STRIP], values[plane, j, left:]
            if add:
                for i in range(len(target)):
                    target[i] += source[i]
            else:
                for i in range(len(target)):
                    target[i] = source[i]


def put_grad(
    ctx: Context, out_grad: Buffer, where: Selection, mode: Mode, x_grad: Buffer | None, values_grad: Buffer | None
) -> None:
    rest = x_grad or ctx.scratch(out_grad.shape, out_grad.dtype)
    if x_grad or mode == "assign":
        ctx.copy(out_grad, rest)
    selected = ctx.scratch(where.shape, out_grad.dtype) if mode == "assign" else take(ctx, out_grad, where)
    if mode == "assign" or (mode == "sum" and x_grad):
        _drain(ctx, _as_rows(rest, where.block), where, selected if mode == "assign" else None)
    if values_grad:
        sum_to(ctx, selected, values_grad)


def _drain(ctx: Context, target: Buffer, where: Selection, into: Buffer | None) -> None:
    """Move the selected rows out, leaving zeros. Of repeated positions the last gets the row, as its write won."""
    shape = target.shape[0], where.rows.size, target.shape[2]
    into = where.selected(ctx, into) if into else ctx.scratch(shape, target.dtype)
    if ctx.backend == "cuda":
        return take_put_cuda.move_out(ctx, target, where.rows, into)
    ctx.launch(_move_out, where.rows, target.bits(), out=(target.bits(), into.bits()), work=2 * into.size)


@kernel(dtypes=ALL_DTYPES, check_bounds=False, check_races=False)
def _move_out(rows: Any, old: Any, x: Any, out: Any) -> None:
    for plane in prange(len(x)):
        for j in range(len(rows) - 1, -1, -1):
            source, target = x[plane, rows[j]], out[plane, j]
            for i in range(len(target)):
                target[i], source[i] = source[i], 0
