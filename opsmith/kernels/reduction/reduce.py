"""The one way in which any axes are reduced. Running totals are float64, so long sums stay accurate."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection
from typing import Any

from opsmith.kernels.grid import thread_teams
from opsmith.kernels.meta import any_unknown
from opsmith.kernels.reduction import reduce_cuda
from opsmith.kernels.reduction.slabs import Slab, Slabs
from opsmith.kernels.simd.routines import address_of, move
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.simd.vectors import (
    LANES,
    combine,
    fold,
    load,
    neutral,
    prefetch,
    store,
    typed_like,
)
from opsmith.runtime import (
    Buffer,
    Context,
    DType,
    Meta,
    dtypes,
    infer_meta,
    kernel,
    normalize_axes,
    prange,
    shapes_agree,
)
from opsmith.runtime.plans.plan import Reduce

Axes = tuple[int, ...]
_STRIP = 2048  # columns whose totals stay in the first-level cache
_DEPTH = 8  # rows that are read side by side, which the prefetcher can follow
_AHEAD = 512  # elements: how far a single stream is fetched in advance
_PIECE = 1 << 16  # a reduction with few results is cut into pieces this long, for the threads
_SHORT, _MANY, _STAGED = 12, 1024, 3072  # many small planes are transposed, about this many elements at a time
_TASKS = 16  # not the thread count, so that the result does not depend on that


def reduced_axes(axis: Axes, ndim: int) -> Axes:
    """No axes means all of them."""
    axes = normalize_axes(axis, ndim)
    return axes if axes and ndim else tuple(range(ndim))


def kept_shape(shape: Collection[int], axes: Collection[int]) -> Axes:
    return tuple(1 if i in axes else size for i, size in enumerate(shape))


def count_over(x: Buffer | Meta, axes: Collection[int]) -> int:
    return math.prod(x.shape[i] for i in axes)


def outer_axis_inner(shape: Axes, axis: int) -> tuple[int, int, int]:
    """The sizes before, at and after `axis`."""
    axis %= max(len(shape), 1)
    return math.prod(shape[:axis]), math.prod(shape[axis : axis + 1]), math.prod(shape[axis + 1 :])


@infer_meta
def ReduceInferMeta(x: Meta, axis: Axes, keepdim: bool) -> Meta:
    if any_unknown(axis):
        return Meta([-1] * (x.ndim if keepdim else x.ndim - len(axis)), x.dtype)
    axes = reduced_axes(axis, x.ndim)
    return Meta([1 if i in axes else n for i, n in enumerate(x.shape) if keepdim or i not in axes], x.dtype)


def require_like(name: str, given: Meta, expected: Meta) -> None:
    if given.dtype is not expected.dtype or not shapes_agree(given.shape, expected.shape):
        raise ValueError(f"{name} must be {expected}")


def reduce(
    ctx: Context, how: str, x: Buffer, axes: Collection[int], *, mean: bool = False, out: Buffer | None = None
) -> Buffer:
    """The "sum", "prod", "max" or "min" over `axes`, which are kept with size 1. It is contiguous.

    A few elements at a time are combined in their own type. Without `out`, which must be contiguous, sums and
    products have 64 bits.
    """
    if x.dtype.is_complex and how == "sum":
        result = ctx.scratch(kept_shape(x.shape, axes), "complex128") if out is None else out
        reduce(ctx, how, x.pairs(), axes, mean=mean, out=result.pairs())
        return result.reshape(*kept_shape(x.shape, axes))
    result = result_for(ctx, how, x.shape, x.dtype, axes, out)
    if x.size:
        reduce_into(ctx, how, x, axes, count_over(x, axes) if mean else 1, result)
    else:
        ctx.fill(result, math.nan if mean else {"sum": 0, "prod": 1, "max": -math.inf, "min": math.inf}[how])
    return result


def result_for(ctx: Context, how: str, shape: Axes, dtype: DType, axes: Collection[int], out: Buffer | None) -> Buffer:
    kept = kept_shape(shape, axes)
    return ctx.scratch(kept, _working_dtypes(ctx, how, dtype)[1]) if out is None else out.reshape(*kept)


def reduce_into(ctx: Context, how: str, x: Buffer, axes: Collection[int], divisor: int, out: Buffer) -> None:
    ctx._reduce(how, x, axes, out, divisor, _alone)


def _alone(ctx: Context, launch: Reduce) -> None:
    (x,), (out,) = launch.inputs, launch.outputs
    if x.shape == out.shape and x.dtype is out.dtype and launch.divisor == 1:
        ctx.copy(x, out)
    elif x.transpose(*memory_order(x)).is_contiguous and x.dtype is _working_dtypes(ctx, launch.how, x.dtype)[0]:
        _reduce_whole(ctx, launch.how, x, launch.axes, launch.divisor, out)
    else:
        slabs = Slabs(ctx, x, launch.axes)
        reduce_slabs(ctx, launch.how, slabs, lambda slab: x[slab.inputs], x.dtype, launch.divisor, out)


def reduce_slabs(
    ctx: Context, how: str, slabs: Slabs, values_of: Callable[[Slab], Buffer], dtype: DType, divisor: int, out: Buffer
) -> None:
    is_direct = slabs.partial_shape == out.shape
    partials = out if is_direct else ctx.scratch(slabs.partial_shape, _working_dtypes(ctx, how, dtype)[1])
    for slab in slabs:
        _reduce_whole(ctx, how, values_of(slab), slabs.axes, divisor if is_direct else 1, partials[slab.partials])
    if not is_direct:
        _reduce_whole(ctx, how, partials, slabs.axes, divisor, out)


def _working_dtypes(ctx: Context, how: str, dtype: DType) -> tuple[DType, DType]:
    """What the kernels are given elements of `dtype` as, and what they keep totals in."""
    is_extreme = how in ("max", "min")
    if dtype.kind == "float":
        return dtype if ctx.backend == "cuda" else dtype.compute, dtype.compute if is_extreme else dtypes.float64
    own = dtypes.int8 if is_extreme and dtype in (dtypes.int8, dtypes.bool_) else dtypes.int64
    return own, own


def memory_order(x: Buffer) -> list[int]:
    """The axes in the order that makes a transposed tensor contiguous."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) or -math.inf)


def _reduce_whole(ctx: Context, how: str, x: Buffer, axes: Collection[int], count: int, result: Buffer) -> None:
    """In passes over one run of axes each, the last of which divides by `count`."""
    own, wide = _working_dtypes(ctx, how, x.dtype)
    is_float, order = x.dtype.kind == "float", memory_order(x)
    target = result.transpose(*order)
    if x.dtype is dtypes.bool_ and own is dtypes.int8:
        x = x.bits()
    x = ctx.contiguous(x.transpose(*order), own)
    shape, pending = passes_over(ctx, x.shape, [at for at, axis in enumerate(order) if axis in axes])
    on_gpu = ctx.backend == "cuda"
    while pending:
        outer, length, inner = outer_axis_inner(tuple(shape), pending[0])
        pieces = thread_teams.arrange(outer, length, inner).pieces if on_gpu else _pieces(outer, length, inner)
        shape[pending[0]] = pieces
        if pieces == 1:  # otherwise the next pass reduces the pieces
            pending.pop(0)
        writable = (own, own.compute, wide) if on_gpu else (x.dtype, wide)
        is_direct = not pending and target.is_contiguous and target.dtype in writable
        totals = (target if is_direct else ctx.scratch(shape, wide)).reshape(outer, pieces, inner)
        x = x.reshape(outer, length, inner)
        divisor = (1 if pending else count) if is_float else None
        if on_gpu:
            reduce_cuda.reduce_pass(ctx, how, x, divisor or 1, totals)
        elif how != "prod" and length <= _SHORT and inner < LANES // 2 and outer >= _MANY:
            keys = (Tile.for_target(buffer.dtype).key for buffer in (x, totals))
            ctx.launch(_small_planes, *keys, how, x, divisor, out=totals)
        else:
            ctx.launch(_rows if inner == 1 else _columns, how, x, divisor, out=totals, work=x.size // 2)
        x = totals
    ctx.copy(x.reshape(*target.shape), target)


def _pieces(outer: int, length: int, inner: int) -> int:
    tasks = outer * -(-inner // _STRIP)
    return max(1, min(length * min(inner, _STRIP) // _PIECE, _TASKS // tasks))


def passes_over(ctx: Context, shape: Axes, axes: Collection[int]) -> tuple[list[int], list[int]]:
    """The shape with neighbouring axes of one kind merged, and those of its axes that are reduced, longest first."""
    sized = [(axis in axes, size) for axis, size in enumerate(shape) if size != 1]
    runs = [(gone, math.prod(n for _, n in run)) for gone, run in itertools.groupby(sized, lambda item: item[0])]
    if not any(gone for gone, _ in runs):
        runs.insert(0, (True, 1))
    if ctx.backend == "cpu":
        runs = _with_wider_rows(runs)
    merged = [size for _, size in runs]
    return merged, sorted((i for i, (gone, _) in enumerate(runs) if gone), key=lambda i: -merged[i])


def _with_wider_rows(runs: list[tuple[bool, int]]) -> list[tuple[bool, int]]:
    """Many rows that fill their vectors badly are reduced several abreast, and those partial results afterwards."""
    if len(runs) < 2 or runs[-1][0] or runs[-1][1] % LANES == 0:
        return runs
    length, inner = runs[-2][1], runs[-1][1]
    fitting = [n for n in range(1, min(_STRIP // 4 // inner, length // 64) + 1) if length % n == 0]
    abreast = max(fitting, key=lambda n: n * inner / (n * inner + -n * inner % LANES * 2 + LANES), default=1)
    if abreast == 1:
        return runs
    return [*runs[:-2], (True, length // abreast), (True, abreast), runs[-1]]


def reduce_run(how: str, x: Any, at: int, left: int) -> Any:
    """In a kernel: `left` elements from `at` on as one number. Four vectors are combined before each widening."""
    total = neutral(how, x)
    if left <= 4 * LANES:
        return fold(how, _up_to_four(how, x, at, left))
    while left > 4 * LANES:
        total = combine(how, total, _up_to_four(how, x, at, 4 * LANES))
        at, left = at + 4 * LANES, left - 4 * LANES
    return fold(how, combine(how, total, _up_to_four(how, x, at, left)))


def _up_to_four(how: str, x: Any, at: int, left: int) -> Any:
    fill = neutral(how, x)
    first = _stream(x, at, left, fill)
    if left > LANES:
        first = combine(how, first, _stream(x, at + LANES, left - LANES, fill))
        if left > 2 * LANES:
            second = _stream(x, at + 2 * LANES, left - 2 * LANES, fill)
            if left > 3 * LANES:
                second = combine(how, second, _stream(x, at + 3 * LANES, left - 3 * LANES, fill))
            first = combine(how, first, second)
    return first


def _stream(x: Any, at: int, left: int, fill: Any) -> Any:
    prefetch(x, at + _AHEAD)
    return load(x, at, left, fill)


@kernel(check_bounds=False, check_races=False)
def _rows(how: str, x: Any, divisor: Any, out: Any) -> None:
    rows, length, pieces = x.shape[0], x.shape[1], out.shape[1]
    block = max(_STRIP // length, 1)
    for task in prange((rows + block - 1) // block * pieces):
        first, piece = task // pieces * block, task % pieces
        begin, end = length * piece // pieces, length * (piece + 1) // pieces
        for row in range(first, min(first + block, rows)):
            result = reduce_run(how, x, row * length + begin, end - begin)
            out[row, piece, 0] = result if divisor is None or divisor == 1 else result / divisor


@kernel(check_bounds=False, check_races=False)
def _small_planes(key: str, out_key: str, how: str, x: Any, divisor: Any, out: Any, *, workspace: Any) -> None:
    """Each plane gets a lane."""
    (planes, length, inner), size, space = x.shape, x.itemsize, address_of(workspace)
    run = _STAGED // (length * inner * LANES) * LANES
    stage, results = typed_like(workspace, load(x, 0, 0, 0)), typed_like(workspace, load(out, 0, 0, 0))
    for first in prange(0, planes, run):
        count = min(run, planes - first)
        source = address_of(x) + first * x.strides[0], x.strides[0], size
        move(key, (space, size, run * size), source, count, length * inner)
        for column in range(inner):
            for i in range(column * run, column * run + count, LANES):
                total = load(stage, i, LANES, 0)
                for row in range(1, length):
                    total = combine(how, total, load(stage, i + row * inner * run, LANES, 0))
                if divisor is not None and divisor != 1:
                    total = total / divisor
                store(results, 2 * _STAGED + i, LANES, total)
        made = space + 2 * _STAGED * out.itemsize, out.itemsize, run * out.itemsize
        move(out_key, (address_of(out) + first * out.strides[0], out.strides[0], out.itemsize), made, count, inner)


@kernel(check_bounds=False, check_races=False)
def _columns(how: str, x: Any, divisor: Any, out: Any, *, workspace: Any) -> None:
    length, inner, pieces = x.shape[1], x.shape[2], out.shape[1]
    strips, start = (inner + _STRIP - 1) // _STRIP, neutral(how, x)
    totals = typed_like(workspace, start)
    for task in prange(len(x) * pieces * strips):
        plane, piece, left = task // (pieces * strips), task // strips % pieces, task % strips * _STRIP
        begin, end, width = length * piece // pieces, length * (piece + 1) // pieces, min(inner - left, _STRIP)
        for top in range(begin, end, _DEPTH):
            for i in range(0, width, LANES):
                total, count = start if top == begin else load(totals, i, LANES, 0), width - i
                at, depth = (plane * length + top) * inner + left + i, min(end - top, _DEPTH)
                if depth == _DEPTH:  # one widening for all these rows
                    values = load(x, at, count, 0)
                    for row in range(1, _DEPTH):
                        values = combine(how, values, load(x, at + row * inner, count, 0))
                    total = combine(how, total, values)
                else:
                    for row in range(depth):
                        total = combine(how, total, load(x, at + row * inner, count, 0))
                if top + _DEPTH < end:
                    store(totals, i, LANES, total)
                else:
                    if divisor is not None and divisor != 1:
                        total = total / divisor
                    store(out, (plane * pieces + piece) * inner + left + i, count, total)
