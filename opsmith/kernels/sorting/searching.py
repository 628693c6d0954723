"""Binary search, and counting into bins."""

from __future__ import annotations

import math

from opsmith.kernels.indexing import take_put_cuda
from opsmith.kernels.meta import Array
from opsmith.kernels.reduction.reduce import reduce
from opsmith.kernels.sorting.ordering import precedes
from opsmith.runtime import (
    INTEGERS,
    NUMBERS,
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
    shapes_agree,
)

_BATCH = 256  # searches that a thread of the CPU advances together, so that their loads overlap


@infer_meta
def SearchsortedInferMeta(sequence: Meta, values: Meta, out_int32: bool) -> Meta:
    if not sequence.ndim or (sequence.ndim > 1 and not shapes_agree(sequence.shape[:-1], values.shape[:-1])):
        raise ValueError("sorted_sequence must be a vector, or have the shape of values apart from the last axis")
    if out_int32 and sequence.shape[-1] >= 1 << 31:
        raise ValueError(f"int32 cannot hold positions among {sequence.shape[-1]} elements")
    return Meta(values.shape, "int32" if out_int32 else "int64")


@lowering(dtypes=NUMBERS)
def searchsorted(ctx: Context, sequence: Buffer, values: Buffer, right: bool, out: Buffer) -> None:
    if not (sequence.size and out.size):
        ctx.fill(out, 0)
        return
    dtypes = {sequence.dtype.compute, values.dtype.compute}
    common = "int64" if dtypes <= set(INTEGERS) else "float32" if dtypes == {"float32"} else "float64"
    rows = math.prod(sequence.shape[:-1])
    tables, wanted = (ctx.contiguous(x, common).reshape(rows, x.size // rows) for x in (sequence, values))
    found = out.reshape(*wanted.shape) if out.dtype == "int64" else ctx.scratch(wanted.shape, "int64")
    batch, work = _BATCH if ctx.backend == "cpu" else 1, out.size * sequence.shape[-1].bit_length()
    ctx.launch(_bisect, tables, wanted, right, batch, out=found, work=work)
    ctx.copy(found.reshape(*out.shape), out)


def _is_passed(entry: float, value: float, right: bool) -> bool:
    return precedes(entry, value, right) != right  # type: ignore[no-any-return]


@kernel(backend="any", dtypes=NUMBERS, check_bounds=False, check_races=False)
def _bisect(tables: Array, values: Array, right: bool, batch: int, out: Array) -> None:
    batches = (values.shape[1] + batch - 1) // batch
    for task in prange(len(values) * batches):
        row, first = task // batches, task % batches * batch
        table, wanted, found = tables[row], values[row, first : first + batch], out[row, first : first + batch]
        for i in range(len(found)):
            found[i] = 0
        span = len(table)
        while span > 0:
            half = span // 2
            for i in range(len(found)):  # no branch, as none could be predicted
                found[i] += (span - half) * _is_passed(table[found[i] + half], wanted[i], right)
            span = half


def _tally(ctx: Context, bins: Buffer, weights: Buffer | None, count: int) -> Buffer:
    """The totals of `count` bins. A negative bin is left out."""
    totals = ctx.scratch([count], "int64" if weights is None else "float64")
    ctx.fill(totals, 0)
    bins = ctx.contiguous(bins, "int64").reshape(bins.size)
    if ctx.backend == "cuda":
        terms = ctx.contiguous((weights or ctx.constant(1)).broadcast_to((weights or bins).shape), totals.dtype)
        take_put_cuda.accumulate(ctx, terms.reshape(1, bins.size, 1), bins, totals.reshape(1, count, 1))
    else:
        ctx.launch(_add_to_bins, bins, weights and ctx.reshape(weights, [bins.size]), totals, out=totals)
    return totals


@kernel(dtypes=NUMBERS, check_bounds=False)
def _add_to_bins(bins: Array, weights: Array | None, old: Array, out: Array) -> None:
    for i in range(len(bins)):
        if bins[i] >= 0:
            out[bins[i]] += 1 if weights is None else weights[i]


def _check_weights(x: Meta, weights: Meta | None) -> None:
    if weights is not None and (weights.dtype not in NUMBERS or not shapes_agree(weights.shape, x.shape)):
        raise ValueError("the weights must be real numbers, one for each element")


@infer_meta
def BincountInferMeta(x: Meta, weights: Meta | None, minlength: int) -> Meta:
    if x.ndim != 1:
        raise ValueError("x must be a vector")
    if not isinstance(minlength, int) or (minlength < 0 and minlength is not UNKNOWN):
        raise ValueError(f"minlength must be an int of at least 0, got {minlength}")
    _check_weights(x, weights)
    return Meta([-1], "int64" if weights is None else "float32" if weights.dtype.compute == "float32" else "float64")


@lowering(dtypes=INTEGERS)
def bincount(ctx: Context, x: Buffer, weights: Buffer | None, minlength: int, out: Meta) -> Buffer:
    x, extremes = ctx.contiguous(x, "int64"), ctx.scratch([2], "int64")
    if ctx.backend == "cpu" or not x.size:  # the op is planned on every call, and one kernel is quick to plan
        ctx.launch(_find_extremes, x, out=extremes)
    else:
        ctx.copy(reduce(ctx, "min", x, [0]), extremes[:1])
        ctx.copy(reduce(ctx, "max", x, [0]), extremes[1:])
    low, high = ctx.read(extremes).tolist()
    if low < 0:
        raise ValueError(f"x cannot hold a negative number, got {low}")
    return ctx.contiguous(_tally(ctx, x, weights, max(high + 1, minlength)), out.dtype)


@kernel(backend="any", dtypes="int64", check_bounds=False)
def _find_extremes(x: Array, out: Array) -> None:
    low, high = 0, -1
    for i in range(len(x)):
        low, high = min(low, x[i]), max(high, x[i])
    out[0], out[1] = low, high


@infer_meta
def HistogramInferMeta(input: Meta, weight: Meta | None, bins: int, low: float, high: float, density: bool) -> Meta:
    _check_weights(input, weight)
    return Meta([bins], "int64" if weight is None and not density else "float32")


@lowering(dtypes=NUMBERS)
def histogram(
    ctx: Context, input: Buffer, weight: Buffer | None, bins: int, low: float, high: float, density: bool, out: Buffer
) -> None:
    x = ctx.reshape(input, [input.size])
    real = x.dtype.compute if x.dtype.kind == "float" else "float64"
    bounds = (reduce(ctx, "min", x, [0]), reduce(ctx, "max", x, [0])) if low == high and x.size else (low, high)
    start, end, places = ctx.scratch([1], real), ctx.scratch([1], real), ctx.scratch(x.shape, "int64")
    ctx.map(_checked_range, *bounds, bins, out=(start, end))
    ctx.map(_bin_of, x, start, end, bins, out=places)
    totals = _tally(ctx, places, weight, bins)
    if density:
        ctx.map(_density, totals, reduce(ctx, "sum", totals, [0]), start, end, bins, out=out)
    else:
        ctx.copy(totals, out)


@elementwise(dtypes=NUMBERS)
def _checked_range(low: float, high: float, bins: int) -> tuple[float, float]:
    start, end = float(low), float(high)
    if not math.isfinite((end - start) * float(bins)):
        raise ValueError(f"the range [{start}, {end}] is not finite")
    spare = max(1.0, abs(start) * 1e-6) if start == end else 0.0
    return start - spare, end + spare


@elementwise(dtypes=NUMBERS)
def _bin_of(x: float, start: float, end: float, bins: int) -> int:
    value = float(x)
    place = (value - start) * float(bins) / (end - start) if start <= value <= end else -1.0
    return min(int(place), bins - 1)


@elementwise(dtypes=NUMBERS)
def _density(count: float, total: float, start: float, end: float, bins: int) -> float:
    return float(count) / float(total) * float(bins) / (end - start)
