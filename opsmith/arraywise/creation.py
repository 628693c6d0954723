"""Functions that make an array. Ranges and masks are traced, so that they can be computed where they are read."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import cast

import numpy as np

from opsmith.arraywise.array import Array, Traced, TracedNumber, apply, as_array, as_size, traced_in
from opsmith.arraywise.dispatch import dispatch
from opsmith.arraywise.promotion import common_dtype, converted, type_of
from opsmith.arraywise.shapes import (
    as_shape,
    at_least,
    broadcast_arrays,
    expand_dims,
    expanded,
    is_known,
    moveaxis,
    ravel,
)
from opsmith.arraywise.table import Section
from opsmith.arraywise.terms import NumpyDType, Source, Term, place, supported
from opsmith.arraywise.ufuncs import call, choose
from opsmith.generated import _C_ops

implements = Section("Creation and conversion")


def dtype_or(dtype: object, default: object) -> NumpyDType:
    return np.dtype(default if dtype is None else dtype)  # type: ignore[call-overload,no-any-return]


def _ordered(x: Array, order: str, like: Array | None = None) -> Array:
    """A new array. Its order in memory decides nothing but whether a reshape of it is sure to be a view."""
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K', got {order!r}")
    is_permuted = order == "F" or (order != "C" and like is not None and like.term.is_permuted)
    return Array(x.term.laid_out(is_permuted))


@implements(np.full, effect="creates")
def full(shape: object, fill_value: object, dtype: object = None, order: str = "C") -> Array:
    value = as_array(fill_value) if dtype is None else converted(fill_value, dtype_or(dtype, None))
    return _ordered(expanded(value, as_shape(shape)), order)


@implements(np.zeros, np.empty, effect="creates")
def zeros(shape: object, dtype: object = None, order: str = "C") -> Array:
    return full(shape, 0, dtype_or(dtype, float), order)


@implements(np.ones, effect="creates")
def ones(shape: object, dtype: object = None, order: str = "C") -> Array:
    return full(shape, 1, dtype_or(dtype, float), order)


@implements(np.full_like, effect="creates")
def full_like(a: object, fill_value: object, dtype: object = None, order: str = "K", *, shape: object = None) -> Array:
    x = as_array(a)
    filled = full(x.shape if shape is None else shape, fill_value, dtype_or(dtype, x.dtype))
    return _ordered(filled, order, x)


@implements(np.zeros_like, np.empty_like, effect="creates")
def zeros_like(a: object, dtype: object = None, order: str = "K", *, shape: object = None) -> Array:
    return full_like(a, 0, dtype, order, shape=shape)


@implements(np.ones_like, effect="creates")
def ones_like(a: object, dtype: object = None, order: str = "K", *, shape: object = None) -> Array:
    return full_like(a, 1, dtype, order, shape=shape)


def iota(count: int) -> Array:
    """`np.arange(count)`."""
    if isinstance(count, TracedNumber) and count.symbol is not None:  # only its shape is asked for
        term = Term.of(zeros(count, np.int64).tensor, Source.UNKNOWN_SIZE)
        term.evaluate = lambda: np.arange(operator.index(count))
        return Array(term)
    steps = apply(_C_ops.arange, 0, count, 1, "int64", place())
    steps.term.counts_up = True
    return steps


@implements(np.arange, effect="creates")
def arange(start: object = 0, stop: object = None, step: object = None, dtype: object = None) -> Array:
    if stop is None:
        start, stop = 0, start
    bounds = [start, stop, 1 if step is None else step]
    kinds = [np.dtype(type_of(bound)) for bound in bounds]
    wanted = dtype_or(dtype, np.result_type(np.int64, *kinds))
    if all(kind.kind != "f" for kind in kinds):
        first, end, stride = map(as_size, bounds)
        if is_known(stride) and stride == 0:
            raise ZeroDivisionError("a range's step cannot be zero")
        if is_known(first, stride) and (first, stride) == (0, 1):
            return iota(end).to(wanted)
        if is_known(first, end, stride):
            return apply(_C_ops.arange, first, end, stride, "int64", place()).to(wanted)
        return (iota(-((first - end) // stride)) * stride + first).to(wanted)
    low, high, gap = (float(cast(float, bound)) for bound in bounds)
    # NumPy takes the step from its first two elements, after rounding those to the dtype.
    head = np.array([low, low + gap]).astype(wanted)
    return iota(max(math.ceil((high - low) / gap), 0)).to(wanted) * as_array(np.diff(head)[0]) + as_array(head[0])


@implements(np.linspace, effect="creates")
def linspace(
    start: object,
    stop: object,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: object = None,
    axis: int = 0,
) -> Array | tuple[Array, Array]:
    count = as_size(num)
    if is_known(count) and count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    working = common_dtype(start, stop, 1.0)
    first, last = broadcast_arrays(converted(start, working), converted(stop, working))
    positions, intervals = expand_dims(iota(count), tuple(range(1, first.ndim + 1))), count - 1 if endpoint else count
    is_single = is_known(intervals) and intervals <= 0
    step = as_array(last - first) / (1 if is_single else intervals)
    result = positions.to(working) * step + first
    if endpoint and not is_single:
        result = choose(positions == intervals, last, result)
    wanted = dtype_or(dtype, working)
    result = moveaxis(call(np.floor, result) if wanted.kind in "iu" else result, 0, axis).to(wanted)
    return (result, as_array(math.nan) if is_single else as_array(step)) if retstep else result


@implements(np.logspace, effect="creates")
def _logspace(
    start: object, stop: object, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: object = None
) -> Array:
    powers = call(np.power, base, linspace(start, stop, num, endpoint))
    return powers.to(dtype_or(dtype, powers.dtype))


def _diagonal_numbers(rows: int, columns: int | None) -> Array:
    """For each element of a matrix, the diagonal that it lies on."""
    height, width = as_size(rows), as_size(rows if columns is None else columns)
    if any(is_known(size) and size < 0 for size in (height, width)):
        raise ValueError("negative dimensions are not allowed")
    return iota(width) - iota(height)[:, None]


@implements(np.eye, effect="creates")
def eye(N: int, M: int | None = None, k: int = 0, dtype: object = None) -> Array:
    return (_diagonal_numbers(N, M) == k).to(dtype_or(dtype, float))


@implements(np.identity, effect="creates")
def _identity(n: int, dtype: object = None) -> Array:
    return eye(n, dtype=dtype)


@implements(np.tri, effect="creates")
def _tri(N: int, M: int | None = None, k: int = 0, dtype: object = None) -> Array:
    return (_diagonal_numbers(N, M) <= k).to(dtype_or(dtype, float))


def _triangle(m: object, is_kept: Callable[[Array], Array]) -> Array:
    x = as_array(m)
    if not x.ndim:
        raise TypeError("a triangle needs an array with at least one axis")
    mask = is_kept(_diagonal_numbers(x.shape[-min(x.ndim, 2)], x.shape[-1]))
    return mask & x if x.kind == "bool" else choose(mask, x, 0)


implements(np.tril)(lambda m, k=0: _triangle(m, lambda diagonal: diagonal <= k))
implements(np.triu)(lambda m, k=0: _triangle(m, lambda diagonal: diagonal >= k))


@implements(np.meshgrid)
def _meshgrid(*xi: object, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [expand_dims(ravel(x), [i for i in axes if i != own]) for x, own in zip(xi, axes, strict=True)]
    return tuple(grids) if sparse else broadcast_arrays(*grids)


@implements(np.indices, effect="creates")
def _indices(dimensions: object, dtype: object = int, sparse: bool = False) -> object:
    grids = _meshgrid(*(iota(size).to(dtype) for size in as_shape(dimensions)), sparse=sparse, indexing="ij")
    return grids if sparse else dispatch(np.stack, grids)


@implements(np.asarray, np.asanyarray, effect="views")
def _asarray(a: object, dtype: object = None, order: str | None = None, *, copy: bool | None = None) -> Array:
    return _array(a, dtype, copy=copy, order=order or "K")


@implements(np.array, effect="views")
def _array(
    object: object, dtype: object = None, *, copy: bool | None = True, order: str = "K", ndmin: int = 0
) -> Array:
    if not any(True for _ in traced_in(object)):
        return Array(Term.constant(np.array(object, dtype, order=order, ndmin=ndmin)))  # type: ignore[call-overload]
    x = as_array(object)
    result = x.to(dtype_or(dtype, x.dtype))
    if copy is False and result is not object:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if copy or result is not object or result.is_scalar:
        result = _ordered(result, order, x)
    elif order == "F" or (order == "C" and not x.cell.is_dense):
        result = x.viewed(lambda whole: whole, lambda _, part: part, is_certain=False)
    return at_least(result, ndmin)


@implements(np.ascontiguousarray, effect="views")
def _ascontiguousarray(a: object, dtype: object = None) -> Array:
    return at_least(_asarray(a, dtype, "C"), 1)


@implements(np.copy)
def _copy(a: object, order: str = "K") -> Array:
    return _ordered(as_array(a), order, as_array(a))


implements(np.ndarray.copy)(lambda a, order="C": _copy(a, order))


@implements(np.astype, np.ndarray.astype, effect="views")
def _astype(x: object, dtype: object, order: str = "K", casting: str = "unsafe", *, copy: bool = True) -> Array:
    array, wanted = as_array(x), dtype_or(dtype, float)
    supported(wanted)
    if not np.can_cast(array.dtype, wanted, casting):  # type: ignore[arg-type]
        raise TypeError(f"cannot cast {array.dtype} to {wanted} with casting rule {casting!r}")
    return (
        Array(array.to(wanted).term, is_scalar=True)
        if array.is_scalar
        else _array(array, wanted, copy=copy or None, order=order)
    )


@implements(np.result_type)
def _result_type(*arrays_and_dtypes: object) -> NumpyDType:
    def stand_in(value: object) -> object:
        kind = type_of(value) if isinstance(value, Traced) else None
        return value if kind is None else kind() if isinstance(kind, type) else kind

    return np.result_type(*map(stand_in, arrays_and_dtypes))  # type: ignore[arg-type]
