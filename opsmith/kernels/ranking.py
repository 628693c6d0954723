"""Sorting, and the positions of extremes. Ties keep their order, and NaN ranks above every number."""

from __future__ import annotations

import math
from typing import Any

from opsmith.runtime import (
    ALL_DTYPES,
    Buffer,
    Context,
    DType,
    Meta,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
)

_RUN = 16  # elements sorted by insertion before merging starts
_FEW = 64  # up to this many of the best are found by insertion alone


def _as_rows(ctx: Context, x: Buffer, axis: int) -> Buffer:
    """A matrix with a row for each line along `axis`."""
    x = _axis_last(x, axis)
    return ctx.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _axis_last(x: Buffer, axis: int) -> Buffer:
    if not x.ndim:
        return x.reshape(1)
    return x.transpose(*(i for i in range(x.ndim) if i != axis % x.ndim), axis)


@infer_meta
def ArgExtremeInferMeta(x: Meta, axis: int, keepdims: bool, flatten: bool, dtype: DType | None) -> Meta:
    if dtype not in (None, "int32", "int64"):
        raise ValueError(f"dtype must be int32 or int64, not {dtype}")
    axes = range(x.ndim) if flatten or not x.ndim else [normalize_axis(axis, x.ndim)]
    length = Meta([x.shape[i] for i in axes], x.dtype).size
    if length == 0:
        raise ValueError("an axis of size 0 has no largest or smallest element")
    if dtype == "int32" and length > 1 << 31:
        raise ValueError(f"int32 cannot hold positions among {length} elements")
    return Meta([1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes], dtype or "int64")


def _find(ctx: Context, x: Buffer, axis: int, flatten: bool, largest: bool, out: Buffer) -> None:
    rows = ctx.reshape(x, (1, x.size)) if flatten else _as_rows(ctx, x, axis)
    positions = out if out.dtype == "int64" else ctx.scratch(out.shape, "int64")
    ctx.launch(_extreme, rows, largest, out=positions.reshape(out.size))
    ctx.copy(positions, out)


@lowering(dtypes=ALL_DTYPES)
def argmax(ctx: Context, x: Buffer, axis: int, flatten: bool, out: Buffer) -> None:
    _find(ctx, x, axis, flatten, True, out)


@lowering(dtypes=ALL_DTYPES)
def argmin(ctx: Context, x: Buffer, axis: int, flatten: bool, out: Buffer) -> None:
    _find(ctx, x, axis, flatten, False, out)


@kernel(dtypes=ALL_DTYPES)
def _extreme(x: Any, largest: bool, out: Any) -> None:
    for line in prange(len(x)):
        row = x[line]
        best, at = row[0], 0
        for i in range(1, len(row)):
            if not (row[i] <= best if largest else row[i] >= best):  # also true if either is NaN
                if best != best:
                    break
                best, at = row[i], i
        out[line] = at


@infer_meta
def ArgsortInferMeta(x: Meta, axis: int) -> tuple[Meta, Meta]:
    normalize_axis(axis, x.ndim)
    return x, Meta(x.shape, "int64")


@infer_meta
def TopkInferMeta(x: Meta, k: int, axis: int) -> tuple[Meta, Meta]:
    axis = normalize_axis(axis, x.ndim)
    length = x.shape[axis] if x.ndim else 1
    if k < (0 if x.ndim else 1) or 0 <= length < k:
        raise ValueError(f"k {k} is out of range for axis {axis} of size {length}")
    shape = [k if i == axis else size for i, size in enumerate(x.shape)]
    return Meta(shape, x.dtype), Meta(shape, "int64")


@lowering(dtypes=ALL_DTYPES)
def rank(ctx: Context, x: Buffer, axis: int, descending: bool, out: Buffer, indices: Buffer) -> None:
    """The first of each sorted line, as many as `out` has room for."""
    rows, targets = _as_rows(ctx, x, axis), (_axis_last(out, axis), _axis_last(indices, axis))
    count, length = rows.shape
    wanted = targets[0].shape[-1]
    if wanted <= _FEW:
        found = tuple(ctx.scratch((count, wanted), dtype) for dtype in (x.dtype.compute, "int64"))
        ctx.launch(_best, rows, descending, out=found, work=4 * x.size)
    else:
        both = tuple(ctx.scratch((count, 2, length), dtype) for dtype in (x.dtype.compute, "int64"))
        ctx.launch(_merge_sort, rows, descending, out=both, work=32 * x.size)
        found = tuple(buffer[:, 0, :wanted] for buffer in both)
    for source, target in ctx.each(zip(found, targets, strict=True)):
        ctx.copy(source.reshape(*target.shape), target)


def _precedes(a: Any, b: Any, descending: bool) -> Any:
    low, high = (b, a) if descending else (a, b)
    return (low < high) | ((high != high) & (low == low))


def _insert_all(row: Any, first: int, descending: bool, values: Any, positions: Any) -> None:
    """Keep the best of `row` in order, as many as `values` holds. Positions count from `first`."""
    last = len(values) - 1
    for i in range(len(row)):
        value, slot = row[i], min(i, last)
        if i <= last or _precedes(value, values[last], descending):
            while slot > 0 and _precedes(value, values[slot - 1], descending):
                values[slot], positions[slot] = values[slot - 1], positions[slot - 1]
                slot -= 1
            values[slot], positions[slot] = value, first + i


@kernel(dtypes=ALL_DTYPES)
def _best(x: Any, descending: bool, values: Any, positions: Any) -> None:
    for line in prange(len(x)):
        _insert_all(x[line], 0, descending, values[line], positions[line])


@kernel(dtypes=ALL_DTYPES)
def _merge_sort(x: Any, descending: bool, values: Any, positions: Any) -> None:
    """Each line merges back and forth between its two halves of the outputs, and ends in the first."""
    length, passes = x.shape[1], 0
    while _RUN << passes < length:
        passes += 1
    for line in prange(len(x)):
        side = passes % 2
        for start in range(0, length, _RUN):
            stop = min(start + _RUN, length)
            run, into, places = x[line, start:stop], values[line, side, start:stop], positions[line, side, start:stop]
            _insert_all(run, start, descending, into, places)
        for level in range(passes):
            old, old_places = values[line, side], positions[line, side]
            side, width = 1 - side, _RUN << level
            new, new_places = values[line, side], positions[line, side]
            for start in range(0, length, 2 * width):
                middle, stop = min(start + width, length), min(start + 2 * width, length)
                left, right = start, middle
                for slot in range(start, stop):
                    from_right = left == middle
                    if left < middle and right < stop:
                        from_right = _precedes(old[right], old[left], descending)
                    source = right if from_right else left
                    new[slot], new_places[slot] = old[source], old_places[source]
                    left, right = left + 1 - from_right, right + from_right
