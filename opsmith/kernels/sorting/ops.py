"""Sorting, and the positions of extremes. Ties keep their order, and NaN ranks above every number."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from opsmith.kernels.indexing.take_put import select_along, take
from opsmith.kernels.reduction.reduce import kept_shape, outer_axis_inner, reduce
from opsmith.kernels.reduction.slabs import Slabs
from opsmith.kernels.sorting import argmax_cpu, argmax_cuda, merge_sort_cuda
from opsmith.kernels.sorting.ordering import precedes
from opsmith.runtime import (
    ALL_DTYPES,
    UNKNOWN,
    Buffer,
    Context,
    DType,
    Meta,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
)
from opsmith.runtime.planning.structured import plan_along

_DIGITS = 256
_INFINITY_BITS = {"float32": 0xFF << 23, "float64": 0x7FF << 52}
_FEW = 64  # up to this many of the best are found by insertion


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
    if flatten or not x.ndim:
        x, axis = ctx.reshape(x, [x.size]), 0
    axis %= x.ndim
    plan_along(ctx, [axis], partial(_plan_find, axis, largest), x, out=[out.reshape(*kept_shape(x.shape, [axis]))])


def _plan_find(axis: int, largest: bool, ctx: Context, x: Buffer, out: Buffer) -> None:
    slabs = Slabs(ctx, x, [axis])
    if not x.dtype.is_half or slabs.is_whole:
        _find_in_whole(ctx, x, axis, largest, out)
        return
    extremes = ctx.scratch(out.shape, x.dtype.compute)
    for slab in slabs:
        part = ctx.contiguous(x[slab.inputs], x.dtype.compute)
        best, where = extremes[slab.results], out[slab.results]
        found = ctx.scratch(where.shape, "int64")
        _find_in_whole(ctx, part, axis, largest, found)
        extreme = reduce(ctx, "max" if largest else "min", part, [axis])
        if start := slab.inputs[axis].start:
            ctx.map(_merge_extremes, best, where, extreme, found, start, largest, out=(best, where))
        else:
            ctx.copy(extreme, best)
            ctx.copy(found, where)


@elementwise(dtypes=ALL_DTYPES)
def _merge_extremes(best: float, where: int, later: float, at: int, start: int, largest: bool) -> tuple[float, int]:
    if best != best or (later <= best if largest else later >= best):
        return best, where
    return later, start + at


def _find_in_whole(ctx: Context, x: Buffer, axis: int, largest: bool, out: Buffer) -> None:
    positions = out if out.dtype == "int64" else ctx.scratch(out.shape, "int64")
    shape = outer_axis_inner(x.shape, axis)
    if ctx.backend == "cpu" and argmax_cpu.can_vectorise(x, shape):
        argmax_cpu.find_extremes(ctx, ctx.contiguous(x, x.dtype.compute).reshape(*shape), largest, positions)
    else:
        rows = _as_rows(ctx, x, axis)
        if ctx.backend == "cuda" and rows.shape[1] > argmax_cuda.SHORT:
            argmax_cuda.find_extremes(ctx, rows, largest, positions)
        else:
            ctx.launch(_extreme, rows, largest, out=positions.reshape(out.size))
    ctx.copy(positions, out)


@lowering(dtypes=ALL_DTYPES)
def argmax(ctx: Context, x: Buffer, axis: int, flatten: bool, out: Buffer) -> None:
    _find(ctx, x, axis, flatten, True, out)


@lowering(dtypes=ALL_DTYPES)
def argmin(ctx: Context, x: Buffer, axis: int, flatten: bool, out: Buffer) -> None:
    _find(ctx, x, axis, flatten, False, out)


@kernel(backend="any", dtypes=ALL_DTYPES, check_bounds=False, check_races=False)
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
    if not isinstance(k, int) or isinstance(k, bool):
        raise TypeError(f"k must be an int, got {k}")
    if k is not UNKNOWN and (k < (0 if x.ndim else 1) or 0 <= length < k):
        raise ValueError(f"k {k} is out of range for axis {axis} of size {length}")
    shape = [k if i == axis else size for i, size in enumerate(x.shape)]
    return Meta(shape, x.dtype), Meta(shape, "int64")


@lowering(dtypes=ALL_DTYPES)
def rank(ctx: Context, x: Buffer, axis: int, descending: bool, out: Buffer, indices: Buffer) -> None:
    """The first of each sorted line, as many as `out` has room for."""
    plan_along(ctx, [normalize_axis(axis, x.ndim)], partial(_plan_rank, axis, descending), x, out=[out, indices])


def _plan_rank(axis: int, descending: bool, ctx: Context, x: Buffer, out: Buffer, indices: Buffer) -> None:
    rows, targets = _as_rows(ctx, x, axis), (_axis_last(out, axis), _axis_last(indices, axis))
    count, length = rows.shape
    wanted = targets[0].shape[-1]
    if ctx.backend == "cuda":
        values, positions = merge_sort_cuda.sort(ctx, rows, wanted, descending)
    elif wanted <= _FEW:
        values, positions = ctx.scratch((count, wanted), x.dtype.compute), ctx.scratch((count, wanted), "int64")
        ctx.launch(_best, rows, descending, out=(values, positions), work=4 * x.size)
    else:
        rows = ctx.contiguous(rows, x.dtype.compute)
        keys, places = (ctx.scratch((count, 2, length), "int64") for _ in range(2))
        infinity = _INFINITY_BITS.get(rows.dtype, 0)
        scratch = keys, ctx.scratch((count, _DIGITS), "int64"), places
        ctx.launch(_radix_sort, rows.bits() if infinity else rows, infinity, descending, out=scratch, work=16 * x.size)
        positions = places[:, 0, :wanted]
        values = take(ctx, rows, select_along(ctx, rows.shape, positions, 1))
    for source, target in ctx.each(zip((values, positions), targets, strict=True)):
        ctx.copy(source.reshape(*target.shape), target)


@kernel(dtypes=ALL_DTYPES, check_bounds=False, check_races=False)
def _best(x: Any, descending: bool, values: Any, positions: Any) -> None:
    last = values.shape[1] - 1
    for line in prange(len(x)):
        row, kept, places = x[line], values[line], positions[line]
        for i in range(len(row)):
            value, slot = row[i], min(i, last)
            if i <= last or precedes(value, kept[last], descending):
                while slot > 0 and precedes(value, kept[slot - 1], descending):
                    kept[slot], places[slot] = kept[slot - 1], places[slot - 1]
                    slot -= 1
                kept[slot], places[slot] = value, i


@kernel(dtypes=ALL_DTYPES, check_bounds=False, check_races=False)
def _radix_sort(x: Any, infinity: int, descending: bool, keys: Any, counts: Any, places: Any) -> None:
    """Sort integers, or floats given as their bits and those of `infinity`. The order ends in `places[:, 0]`."""
    length, top = x.shape[1], 56 if x.itemsize == 8 else 24  # the shift of the digit that holds the sign
    for line in prange(len(x)):
        row, starts, side = x[line], counts[line], 0
        varying = 0  # the bits in which keys differ: the other digits need no pass
        for i in range(length):
            key: Any = np.int64(row[i])
            if infinity:  # both zeros get one key, and so do all NaNs
                magnitude = key & (infinity | (infinity - 1))
                key = infinity + 1 if magnitude > infinity else -magnitude if key < 0 else magnitude
            keys[line, 0, i], places[line, 0, i] = ~key if descending else key, i
            varying |= keys[line, 0, i] ^ keys[line, 0, 0]
        for shift in range(0, top + 8, 8):
            if (varying >> shift) & (_DIGITS - 1) == 0:
                continue
            sign = _DIGITS // 2 if shift == top else 0
            old, old_places = keys[line, side], places[line, side]
            side = 1 - side
            new, new_places = keys[line, side], places[line, side]
            for digit in range(_DIGITS):
                starts[digit] = 0
            for i in range(length):
                starts[(old[i] >> shift) & (_DIGITS - 1) ^ sign] += 1
            total = 0
            for digit in range(_DIGITS):
                starts[digit], total = total, total + starts[digit]
            for i in range(length):
                digit = (old[i] >> shift) & (_DIGITS - 1) ^ sign
                slot = starts[digit]
                new[slot], new_places[slot], starts[digit] = old[i], old_places[i], slot + 1
        for i in range(length * side):
            places[line, 0, i] = places[line, 1, i]
