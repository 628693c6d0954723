"""Joining, splitting and repeating."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, cast

import numpy as np

from opsmith.arraywise.array import Array, Traced, apply, apply_all, as_array, product, traced_in
from opsmith.arraywise.creation import dtype_or, iota
from opsmith.arraywise.dispatch import from_numpy
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.indexing import view_at
from opsmith.arraywise.promotion import common_dtype, converted, promoted
from opsmith.arraywise.reductions import total
from opsmith.arraywise.shapes import (
    Axes,
    along,
    as_shape,
    at_least,
    expand_dims,
    expanded,
    is_known,
    is_one_value,
    moveaxis,
    one_axis,
    ravel,
    with_depth,
    with_shape,
)
from opsmith.arraywise.table import Section
from opsmith.arraywise.taking import take
from opsmith.generated import _C_ops

implements = Section("Joining, splitting and repeating")


def _of_one_dtype(arrays: Iterable[object], dtype: object, casting: str) -> list[Array]:
    parts = list(map(as_array, arrays))
    if not parts:
        raise ValueError("need at least one array to join")
    wanted = dtype_or(dtype, common_dtype(*parts))
    for part in parts:
        if not np.can_cast(part.dtype, wanted, casting):  # type: ignore[arg-type]
            raise TypeError(f"cannot cast {part.dtype} to {wanted} with casting rule {casting!r}")
    return [converted(part, wanted) for part in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[object], axis: int | None = 0, *, dtype: object = None, casting: str = "same_kind"
) -> Array:
    parts = _of_one_dtype(map(ravel, arrays) if axis is None else arrays, dtype, casting)
    if not parts[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = one_axis(axis or 0, parts[0].ndim)
    return apply(_C_ops.concat, parts, axis) if len(parts) > 1 else parts[0]


@implements(np.stack)
def stack(arrays: Iterable[object], axis: int = 0, *, dtype: object = None, casting: str = "same_kind") -> Array:
    parts = _of_one_dtype(arrays, dtype, casting)
    return apply(_C_ops.stack, parts, one_axis(axis, parts[0].ndim + 1))


@implements(np.hstack)
def _hstack(tup: Iterable[object], *, dtype: object = None) -> Array:
    parts = [at_least(as_array(x), 1) for x in tup]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def _vstack(tup: Iterable[object], *, dtype: object = None) -> Array:
    return concatenate([at_least(as_array(x), 2) for x in tup], dtype=dtype)


@implements(np.dstack)
def _dstack(tup: Iterable[object]) -> Array:
    return concatenate([with_depth(as_array(x)) for x in tup], 2)


@implements(np.column_stack)
def _column_stack(tup: Iterable[object]) -> Array:
    return concatenate([x if x.ndim > 1 else ravel(x)[:, None] for x in map(as_array, tup)], 1)


@implements(np.block)
def _block(arrays: object) -> Array:
    def depth(item: object) -> int:
        return 1 + max(map(depth, item)) if isinstance(item, list) else 0

    def rank(item: object) -> int:
        return max(map(rank, item)) if isinstance(item, list) else as_array(item).ndim

    def join(item: object, levels: int) -> Array:
        if isinstance(item, list) != (levels > 0):
            raise ValueError("the depths of the lists do not match")
        if not isinstance(item, list):
            return at_least(as_array(item), ndim)
        return concatenate([join(part, levels - 1) for part in item], -levels)

    ndim = max(depth(arrays), rank(arrays))
    return join(arrays, depth(arrays))


implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@implements(np.array_split, effect="views")
def _array_split(ary: object, indices_or_sections: object, axis: int = 0) -> list[Array]:
    x = as_array(ary)
    axis = one_axis(axis, x.ndim)
    if is_one_value(indices_or_sections):
        count = operator.index(cast(SupportsIndex, indices_or_sections))
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        cuts = tuple(itertools.accumulate((x.shape[axis] + count - 1 - i) // count for i in range(count - 1)))
    else:
        cuts = as_shape(indices_or_sections)
    parts = [slice(start, stop) for start, stop in itertools.pairwise([0, *cuts, None])]
    sizes = [len(range(x.shape[axis])[part]) for part in parts] if is_known(x.shape[axis], *cuts) else []
    if not sizes or sum(sizes) != x.shape[axis]:
        return [x[along(axis, part)] for part in parts]
    # One op for all the pieces has a join for its gradient, where slices have a sum of padded arrays.
    pieces = apply_all(_C_ops.split, x, sizes, axis)
    return [view_at(x, along(axis, part), piece) for part, piece in zip(parts, pieces, strict=True)]


@implements(np.split, effect="views")
def _split(ary: object, indices_or_sections: object, axis: int = 0) -> list[Array]:
    x = as_array(ary)
    size = x.shape[one_axis(axis, x.ndim)]
    if is_one_value(indices_or_sections) and is_known(size) and size % cast(int, indices_or_sections):
        raise ValueError(f"an axis of size {size} does not split into {indices_or_sections} equal parts")
    return _array_split(x, indices_or_sections, axis)


implements(np.vsplit, effect="views")(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0))
implements(np.dsplit, effect="views")(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2))
implements(np.hsplit, effect="views")(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)
)


@implements(np.unstack, effect="views")
def _unstack(x: object, *, axis: int = 0) -> tuple[Array, ...]:
    array = as_array(x)
    axis = one_axis(axis, array.ndim)
    return tuple(array[along(axis, i)] for i in range(array.shape[axis]))


@implements(np.tile)
def _tile(A: object, reps: object) -> Array:
    counts = as_shape(reps)
    x = at_least(as_array(A), len(counts))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape, strict=True))
    copies = expanded(expand_dims(x, tuple(range(0, 2 * x.ndim, 2))), tuple(itertools.chain(*pairs)))
    return with_shape(copies, [count * size for count, size in pairs])


@implements(np.repeat, np.ndarray.repeat)
def _repeat(a: object, repeats: object, axis: int | None = None) -> Array:
    x = ravel(a) if axis is None else at_least(as_array(a), 1)
    axis = one_axis(axis or 0, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if not is_one_value(repeats):
        counts = repeats.known("np.repeat with an array of counts") if isinstance(repeats, Traced) else repeats
        return take(x, np.repeat(np.arange(operator.index(size)), counts), axis)  # type: ignore[call-overload]
    (count,) = as_shape(repeats)
    copies = expanded(expand_dims(x, axis + 1), (*before, size, count, *after))
    return with_shape(copies, [*before, size * count, *after])


@implements(np.resize)
def _resize(a: object, new_shape: object) -> Array:
    flat, shape = ravel(a), as_shape(new_shape)
    if is_known(flat.size) and flat.size <= 1:
        return expanded(total(flat, dtype=flat.dtype), shape)
    return with_shape(flat[iota(product(shape)) % flat.size], shape)


@implements(np.roll)
def _roll(a: object, shift: Axes, axis: Axes | None = None) -> Array:
    x = as_array(a)
    if axis is None:
        return with_shape(_roll(ravel(x), shift, 0), x.shape)
    shifts, axes = as_shape(shift), as_shape(axis)
    count = max(len(shifts), len(axes))
    for by, given in zip(_stretched(shifts, count), _stretched(axes, count), strict=True):
        at = one_axis(given, x.ndim)
        if not is_known(x.shape[at], by):
            x = take(x, iota(x.shape[at]) - by, at, mode="wrap")
        elif x.shape[at] and (cut := -by % x.shape[at]):
            x = concatenate(_array_split(x, [cut], at)[::-1], at)
    return x


def _stretched(values: Sequence[int], count: int) -> Sequence[int]:
    return [values[0]] * count if len(values) == 1 else values


@implements(np.delete)
def _delete(arr: object, obj: object, axis: int | None = None) -> Array:
    x = ravel(arr) if axis is None else as_array(arr)
    axis = one_axis(axis or 0, x.ndim)
    removed = obj.known("np.delete") if isinstance(obj, Traced) else obj
    return take(x, np.delete(np.arange(operator.index(x.shape[axis])), removed), axis)  # type: ignore[call-overload]


@implements(np.insert)
def _insert(arr: object, obj: object, values: object, axis: int | None = None) -> Array:
    x = ravel(arr) if axis is None else as_array(arr)
    axis, added = one_axis(axis or 0, x.ndim), at_least(converted(values, x.dtype), x.ndim)
    places, size = as_array(obj).known("np.insert"), operator.index(x.shape[axis])
    if not places.ndim:
        added = moveaxis(added, 0, axis)
    count = operator.index(added.shape[axis]) if places.size == 1 else places.size
    added = expanded(added, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(size), places, np.arange(size, size + count))  # type: ignore[arg-type]
    return take(concatenate([x, added], axis), order, axis)


class Joiner:
    """`np.r_`, or `np.c_`."""

    def __init__(self, as_columns: bool) -> None:
        self._as_columns = as_columns

    def __getitem__(self, index: object) -> object:
        items = index if isinstance(index, tuple) else (index,)
        if not any(True for _ in traced_in(items)):
            return from_numpy((np.c_ if self._as_columns else np.r_)[items])
        if any(isinstance(item, str) for item in items):
            raise unsupported("a directive in np.r_ or np.c_")
        parts = [np.r_[item] if isinstance(item, slice) else item for item in items]
        arrays = [at_least(x, 1) for x in promoted(*parts)]
        if self._as_columns:
            return Array(concatenate([x[:, None] if x.ndim == 1 else x for x in arrays], -1).term)
        return Array(concatenate(arrays).term)
