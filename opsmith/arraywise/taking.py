"""Functions that read or write selected elements, spelt as indexing."""

from __future__ import annotations

import numpy as np

from opsmith.arraywise.array import Array, as_array
from opsmith.arraywise.dispatch import dispatch, writable, write_result
from opsmith.arraywise.indexing import as_index, implements, line_indices, nonzero
from opsmith.arraywise.promotion import common_dtype, converted, type_of
from opsmith.arraywise.shapes import (
    along,
    at_least,
    expand_dims,
    one_axis,
    ravel,
    reshape,
)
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
