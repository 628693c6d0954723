"""Sorting, order statistics and searching. Every sort is stable, and a partition is a whole sort."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.arraywise.array import Array, apply_all, as_array, as_size, product
from opsmith.arraywise.creation import full, zeros
from opsmith.arraywise.dispatch import writable
from opsmith.arraywise.errors import TraceError, unsupported
from opsmith.arraywise.indexing import put, take_along_axis
from opsmith.arraywise.promotion import common_dtype, floating, promoted
from opsmith.arraywise.reductions import total
from opsmith.arraywise.shapes import (
    Axes,
    as_shape,
    at_least,
    expand_dims,
    is_known,
    many_axes,
    moveaxis,
    one_axis,
    ravel,
    with_shape,
)
from opsmith.arraywise.table import Section
from opsmith.arraywise.taking import take
from opsmith.arraywise.terms import Source
from opsmith.arraywise.ufuncs import call, choose
from opsmith.generated import _C_ops
from opsmith.runtime.core.meta import shapes_agree

implements = Section("Sorting and searching", gives_scalars=True)
_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable", "introselect")
_SHORT = 16  # a table that is searched by comparing with all of it, which fuses
# Each method's position in the sorted values, given the exact one.
_QUANTILE_METHODS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda at: at,
    "lower": lambda at: call(np.floor, at),
    "higher": lambda at: call(np.ceil, at),
    "nearest": lambda at: call(np.rint, at),
    "midpoint": lambda at: (call(np.floor, at) + call(np.ceil, at)) / 2,
}


def _sorted(a: object, axis: int | None, kind: str | None = None, kth: object = ()) -> list[Array]:
    """The sorted values, and where each came from."""
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of sort {kind!r}")
    x = ravel(a) if axis is None else as_array(a)
    axis = one_axis(axis or 0, x.ndim)
    for k in as_shape(kth):
        if is_known(k, x.size) and x.size and not -x.shape[axis] <= k < x.shape[axis]:
            raise ValueError(f"kth(={k}) out of bounds ({x.shape[axis]})")
    return apply_all(_C_ops.argsort, x, axis, False, True)


@implements(np.sort)
def sort(a: object, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return _sorted(a, axis, kind)[0]


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: object, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return _sorted(at_least(as_array(a), 1), axis, kind)[1]


@implements(np.partition)
def _partition(a: object, kth: object, axis: int | None = -1, kind: str = "introselect") -> Array:
    return _sorted(a, axis, kind, kth)[0]


@implements(np.argpartition, np.ndarray.argpartition)
def _argpartition(a: object, kth: object, axis: int | None = -1, kind: str = "introselect") -> Array:
    return _sorted(a, axis, kind, kth)[1]


@implements(np.ndarray.sort, effect="writes")
def _sort_in_place(a: Array, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
    writable(a)[...] = sort(a, operator.index(axis), kind)


@implements(np.ndarray.partition, effect="writes")
def _partition_in_place(a: Array, kth: object, axis: int = -1) -> None:
    writable(a)[...] = _partition(a, kth, operator.index(axis))


@implements(np.lexsort)
def _lexsort(keys: Sequence[object], axis: int = -1) -> Array:
    first, *others = keys
    order = argsort(first, axis)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def _ranked(x: Array, axes: tuple[int, ...]) -> Array:
    """Sorted along a first axis into which `axes` are merged."""
    rows = moveaxis(x, axes, range(len(axes)))
    return sort(with_shape(rows, [product(rows.shape[: len(axes)]), *rows.shape[len(axes) :]]), 0)


def _unless_nan(ranked: Array, result: Array) -> Array:
    return choose(call(np.isnan, ranked[-1]), math.nan, result) if ranked.kind == "float" else result


@implements(np.median)
def _median(a: object, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    x = floating(a)
    axes = many_axes(axis, x.ndim)
    ranked = _ranked(x, axes)
    count = ranked.shape[0]
    if ranked.sizes[0] == 0:
        result = full(ranked.shape[1:], math.nan, x.dtype)
    elif is_known(count) and count % 2:
        result = _unless_nan(ranked, ranked[count // 2])
    else:
        result = _unless_nan(ranked, (ranked[(count - 1) // 2] + ranked[count // 2]) / 2)
    return expand_dims(result, axes) if keepdims else result


@implements(np.nanmedian)
def _nanmedian(a: object, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    x = floating(a)
    axes = many_axes(axis, x.ndim)
    ranked = _ranked(x, axes)
    if ranked.sizes[0] == 0:
        return _median(x, axis, keepdims=keepdims)
    count = total(~call(np.isnan, ranked), 0, keepdims=True)
    result = (take_along_axis(ranked, (count - 1) // 2, 0) + take_along_axis(ranked, count // 2, 0))[0] / 2
    return expand_dims(result, axes) if keepdims else result


def _quantile(
    whole: int, a: object, q: object, axis: Axes | None = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    if method not in _QUANTILE_METHODS:
        raise unsupported(f"a quantile with method={method!r}")
    x, share = as_array(a), floating(q) / whole
    if share.term.source is not Source.DATA and not np.all(np.abs(as_array(share - 0.5).known("q")) <= 0.5):
        raise ValueError(f"q must be in the range [0, {whole}]")
    axes = many_axes(axis, x.ndim)
    ranked = _ranked(x, axes)
    position = _QUANTILE_METHODS[method](share * (ranked.shape[0] - 1))
    result = take(ranked, call(np.floor, position).to(int), 0)
    if method in ("linear", "midpoint"):
        low, high = floating(result), take(ranked, call(np.ceil, position).to(int), 0)
        weight = expand_dims(position % 1, tuple(range(share.ndim, low.ndim))).to(common_dtype(low, q))
        result = choose(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    result = _unless_nan(ranked, result)
    return expand_dims(result, [share.ndim + at for at in axes]) if keepdims else result


implements(np.quantile)(functools.partial(_quantile, 1))
implements(np.percentile)(functools.partial(_quantile, 100))


@implements(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(a: object, v: object, side: str = "left", sorter: object = None) -> Array:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}")
    table, values = promoted(as_array(a), as_array(v))
    if table.ndim != 1:
        raise ValueError(f"the sorted array must have one axis, got shape {table.shape}")
    table, count = table if sorter is None else table[sorter], table.shape[0]

    def precedes(entry: Array, value: Array) -> Array:
        """NaN ranks above every number."""
        if side == "right":
            return (entry <= value) | call(np.isnan, value)
        return (entry < value) | (call(np.isnan, value) & ~call(np.isnan, entry))

    if not is_known(count) or count <= _SHORT:
        return total(precedes(table, values[..., None]), -1)
    found = zeros(values.shape, int)
    for bit in reversed(range(count.bit_length())):
        further = call(np.minimum, found + (1 << bit), count)
        found = choose(precedes(table[further - 1], values), further, found)
    return found


@implements(np.digitize)
def _digitize(x: object, bins: object, right: bool = False) -> Array:
    edges, side = as_array(bins), "left" if right else "right"
    if edges.term.source is Source.CONSTANT:
        np.digitize(0, edges.known("bins"))  # type: ignore[arg-type]  # it refuses edges that are out of order
    if edges.sizes == (0,):
        return _searchsorted(edges, x, side)
    falls = edges[0] > edges[-1]
    found = _searchsorted(choose(falls, edges[::-1], edges), x, side)
    return choose(falls, edges.size - found, found)


@implements(np.interp)
def _interp(x: object, xp: object, fp: object, left: object = None, right: object = None) -> Array:
    at, knots, heights = (as_array(value).to(float) for value in (x, xp, fp))
    if heights.ndim != 1 or knots.sizes == (0,) or not shapes_agree(knots.sizes, heights.sizes):
        raise ValueError(f"xp and fp must be vectors of one length, got shapes {knots.shape} and {heights.shape}")
    after = _searchsorted(knots, at, "right")
    low, high = call(np.maximum, after - 1, 0), call(np.minimum, after, knots.size - 1)
    slope = (heights[high] - heights[low]) / choose(low == high, 1, knots[high] - knots[low])
    result = heights[low] + slope * choose(call(np.isinf, at), 0, at - knots[low])
    result = result if left is None else choose(at < knots[0], left, result)
    return result if right is None else choose(at > knots[-1], right, result)


@implements(np.bincount)
def _bincount(x: object, weights: object = None, minlength: int = 0) -> Array:
    """The result's length may not depend on the values, so one beyond `minlength` is an IndexError."""
    bins, count = as_array(x), as_size(minlength)
    if bins.ndim != 1 or bins.kind == "float":
        raise ValueError(f"bincount takes a vector of integers, got {bins.dtype} of shape {bins.shape}")
    if bins.term.source is Source.CONSTANT:
        count = np.bincount(bins.known("bincount"), minlength=count).size
    elif is_known(count) and count <= 0:
        raise TraceError("np.bincount needs `minlength` in an @arraywise body, which is then its result's length")
    counts = zeros(count, int if weights is None else float)
    put(counts, choose(bins < 0, count, bins.to(int)), 1 if weights is None else weights, accumulate=True)
    return counts
