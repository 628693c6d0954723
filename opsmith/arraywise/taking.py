"""Functions that read or write selected elements, spelt as indexing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from opsmith.arraywise.array import Array, Shape, as_array, product
from opsmith.arraywise.creation import iota
from opsmith.arraywise.dispatch import dispatch, writable, write_result
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.indexing import as_index, implements, line_indices, nonzero, put
from opsmith.arraywise.promotion import common_dtype, converted, type_of
from opsmith.arraywise.shapes import (
    along,
    as_shape,
    at_least,
    expand_dims,
    expanded,
    one_axis,
    ravel,
    reshape,
)
from opsmith.arraywise.table import name_of
from opsmith.arraywise.ufuncs import call, choose


def _limited(indices: object, size: int, mode: str) -> Array:
    array = as_array(as_index(indices)).to(np.int64)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode == "clip":
        return call(np.minimum, call(np.maximum, array, 0), size - 1)
    return array % size if mode == "wrap" else array


@implements(np.take, np.ndarray.take)
def take(a: object, indices: object, axis: int | None = None, *, mode: str = "raise") -> Array:
    x = ravel(a) if axis is None else at_least(as_array(a), 1)
    axis = one_axis(axis or 0, x.ndim)
    return x[
        along(axis, indices if type(indices) is int and mode == "raise" else _limited(indices, x.shape[axis], mode))
    ]


@implements(np.put, np.ndarray.put, effect="writes")
def _put_flat(a: object, ind: object, v: object, mode: str = "raise") -> None:
    target = writable(a)
    flat, positions = Array(ravel(target).term), ravel(_limited(ind, target.size, mode))
    flat[positions] = dispatch(np.resize, as_array(v), positions.shape)
    target[...] = reshape(flat, target.shape)


@implements(np.put_along_axis, effect="writes")
def _put_along_axis(arr: object, indices: object, values: object, axis: int | None) -> None:
    x = ravel(writable(arr)) if axis is None else writable(arr)
    positions, axis = line_indices(x, indices, axis or 0)
    grid = list(_ix(*(dispatch(np.arange, size) for size in x.shape)))
    grid[axis] = positions
    x[tuple(grid)] = values


@implements(np.ix_)
def _ix(*args: object) -> tuple[Array, ...]:
    vectors = [as_array(as_index(item)) for item in args]
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    vectors = [nonzero(x)[0] if x.kind == "bool" else x for x in vectors]
    return tuple(expand_dims(x, [i for i in range(len(args)) if i != axis]) for axis, x in enumerate(vectors))


implements(np.flatnonzero)(lambda a: nonzero(ravel(a))[0])
implements(np.argwhere)(lambda a: dispatch(np.stack, nonzero(a), axis=1))
implements(np.extract)(lambda condition, arr: ravel(arr)[nonzero(ravel(condition))])
implements(np.compress)(lambda condition, a, axis=None: take(a, nonzero(condition)[0], axis))
implements(np.ndarray.compress)(lambda a, condition, axis=None: take(a, nonzero(condition)[0], axis))


@implements(np.copyto, effect="writes")
def _copyto(dst: object, src: object, casting: str = "same_kind", where: object = True) -> None:
    target = writable(dst)
    value = converted(src, common_dtype(target, src)) if isinstance(type_of(src), type) else as_array(src)
    write_result(target, value if where is True else choose(where, value, target), casting)


@implements(np.ndarray.fill, effect="writes")
def _fill(a: Array, value: object) -> None:
    a[...] = reshape(converted(value, a.dtype), ())


@implements(np.fill_diagonal, effect="writes")
def _fill_diagonal(a: object, val: object) -> None:
    target = writable(a)
    if target.ndim < 2 or (target.ndim > 2 and any(size != target.shape[0] for size in target.shape)):
        raise ValueError(f"fill_diagonal needs a matrix or an array whose axes are equally long, got {target.shape}")
    steps = as_array(dispatch(np.arange, min(target.shape)))
    target[(steps,) * target.ndim] = dispatch(np.resize, converted(val, target.dtype), steps.shape)


@implements(np.putmask, effect="writes")
def _putmask(a: object, mask: object, values: object) -> None:
    target = writable(a)
    repeated = dispatch(np.resize, converted(values, target.dtype), target.shape)
    target[...] = choose(reshape(mask, target.shape), repeated, target)


@implements(np.ufunc.at, effect="writes")
def _ufunc_at(ufunc: np.ufunc, a: object, indices: object, b: object = None) -> None:
    if ufunc not in (np.add, np.subtract, np.maximum, np.minimum):
        raise unsupported(f"{name_of(ufunc)}.at")
    target = writable(a)
    values = converted(b, target.dtype)
    if ufunc in (np.add, np.subtract):
        put(target, indices, values if ufunc is np.add else -values, accumulate=True)
        return
    # Of repeated writes the last wins, so the values are written from the worst to the best, and NaN after those.
    places = reshape(iota(target.size), target.shape)[indices]
    values = ravel(expanded(values, places.shape))
    order = dispatch(np.argsort, values if ufunc is np.maximum else -values if values.kind == "float" else ~values)
    best = Array(ravel(target).term)
    best[ravel(places)[order]] = values[order]
    target[...] = call(ufunc, target, reshape(best, target.shape))


class _Flat:
    def __init__(self, x: Array) -> None:
        self._x = x

    def __getitem__(self, index: object) -> Array:
        found = ravel(self._x)[index]
        return Array(found.term, is_scalar=found.is_scalar)

    def __setitem__(self, index: object, value: object) -> None:
        _put_flat(self._x, iota(self._x.size)[index], value)

    def __iter__(self) -> Iterator[Array]:
        return iter(ravel(self._x))


implements(np.ndarray.flat, effect="views")(_Flat)


@implements(np.unravel_index)
def _unravel_index(indices: object, shape: object) -> tuple[Array, ...]:
    sizes = as_shape(shape)
    rest, found = _checked(indices, product(sizes)), []
    for size in reversed(sizes):
        found.append(rest % size)
        rest = rest // size
    return tuple(reversed(found))


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Sequence[object], dims: object, mode: str = "raise") -> Array:
    flat = as_array(0)
    for index, size in zip(multi_index, as_shape(dims), strict=True):
        flat = flat * size + (_checked(index, size) if mode == "raise" else _limited(index, size, mode))
    return flat


def _checked(indices: object, size: int) -> Array:
    """The indices, taken from a range, so that one beyond it or below zero is an IndexError."""
    array = _limited(indices, size, "raise")
    return iota(size)[choose(array < 0, size, array)]


implements(np.diag_indices_from)(lambda arr: tuple(iota(_side(arr)) for _ in as_array(arr).sizes))
implements(np.tril_indices_from)(lambda arr, k=0: nonzero(dispatch(np.tri, *_matrix_shape(arr), k, bool)))
implements(np.triu_indices_from)(
    lambda arr, k=0: nonzero(~as_array(dispatch(np.tri, *_matrix_shape(arr), k - 1, bool)))
)


def _matrix_shape(arr: object) -> Shape:
    x = as_array(arr)
    if x.ndim != 2:
        raise ValueError("input array must be 2-d")
    return x.shape


def _side(arr: object) -> int:
    x = as_array(arr)
    if x.ndim < 2 or any(size != x.shape[0] for size in x.shape):
        raise ValueError(f"a matrix or an array whose axes are equally long is needed, got {x.shape}")
    return x.shape[0]
