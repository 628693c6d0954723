"""Reductions, and the ufuncs' methods `reduce`, `outer` and `at`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import cast

import numpy as np

from opsmith.arraywise.array import Array, apply, as_array, product
from opsmith.arraywise.creation import dtype_or, full, iota
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.promotion import converted
from opsmith.arraywise.shapes import (
    Axes,
    along,
    detached,
    expand_dims,
    expanded,
    is_known,
    many_axes,
    moveaxis,
    one_axis,
    squeeze,
    with_shape,
)
from opsmith.arraywise.table import TABLE, Section, name_of
from opsmith.arraywise.terms import NumpyDType
from opsmith.arraywise.ufuncs import call, choose
from opsmith.generated import _C_ops

implements = Section("Reductions", gives_scalars=True)
_OPS = {
    np.add: lambda x, axes, keepdims: _C_ops.sum(x, axes, None, keepdims),
    np.multiply: _C_ops.prod,
    np.maximum: _C_ops.max,
    np.minimum: _C_ops.min,
    np.logical_or: _C_ops.any,
    np.logical_and: _C_ops.all,
}
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
# The order in which these meet the elements does not matter.
ASSOCIATIVE = (*_OPS, *_LOGICAL, *_BITWISE, np.fmax, np.fmin, np.logaddexp, np.logaddexp2, np.hypot, np.gcd)


def require_binary(ufunc: np.ufunc, method: str) -> None:
    if ufunc not in TABLE or ufunc.signature:
        raise unsupported(f"{name_of(ufunc)}.{method}")
    if (ufunc.nin, ufunc.nout) != (2, 1):
        raise ValueError(f"{method} is only supported for binary functions")


def running_dtype(ufunc: np.ufunc, x: Array, dtype: object) -> NumpyDType:
    """Narrow integers are summed as int64. That goes for uint8 too, as there are no tensors of NumPy's uint64."""
    if dtype is not None or ufunc in _LOGICAL:
        return dtype_or(dtype, bool)
    if ufunc in (np.add, np.multiply):
        return x.dtype if x.is_inexact else np.dtype(np.int64)
    return cast(NumpyDType, ufunc.resolve_dtypes((None, x.dtype, None), reduction=True)[0])


def reduced_axes(axis: Axes | None, x: Array) -> tuple[int, ...]:
    return () if not x.ndim and axis in (0, -1) else many_axes(axis, x.ndim)


def reduce(
    ufunc: np.ufunc,
    a: object,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: object = None,
    where: object = True,
) -> Array:
    require_binary(ufunc, "reduce")
    x = as_array(a)
    wanted, axes = running_dtype(ufunc, x, dtype), reduced_axes(axis, x)
    if not (ufunc is np.add and not x.is_inexact and wanted == np.int64):  # the op widens those as it reads them
        x = x.to(wanted)
    start = None if initial is None else converted(initial, wanted)
    is_empty = any(is_known(x.shape[at]) and x.shape[at] == 0 for at in axes)
    if where is not True or is_empty:
        if start is None and ufunc.identity is None:
            cause = "an empty axis" if is_empty else "`where`"
            raise ValueError(f"{name_of(ufunc)} has no identity, so reducing with {cause} needs `initial`")
        neutral = start if ufunc.identity is None else np.array(ufunc.identity).astype(wanted)
        if is_empty:
            shape = [1 if at in axes else n for at, n in enumerate(x.shape) if keepdims or at not in axes]
            return full(shape, neutral if start is None else start, wanted)
        if ufunc not in ASSOCIATIVE:
            raise unsupported(f"{name_of(ufunc)}.reduce with `where`")
        x = choose(expanded(as_array(where), x.shape), x, neutral)
    if ufunc not in ASSOCIATIVE and axes:
        result = _in_order(ufunc, x, axes, start)
        return expand_dims(result, axes) if keepdims else result
    result = _in_any_order(ufunc, x, axes, bool(keepdims)) if axes else x
    return (result if start is None else call(ufunc, start, result)).to(wanted)


def _in_any_order(ufunc: np.ufunc, x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    if ufunc in _OPS:
        return apply(_OPS[ufunc], x, axes, keepdims)
    if ufunc in (np.fmax, np.fmin):
        is_nan, plain = call(np.isnan, x), np.maximum if ufunc is np.fmax else np.minimum
        if x.kind != "float":
            return _in_any_order(plain, x, axes, keepdims)
        extreme = _in_any_order(plain, choose(is_nan, -np.inf if ufunc is np.fmax else np.inf, x), axes, keepdims)
        return choose(_in_any_order(np.logical_and, is_nan, axes, keepdims), np.nan, extreme)
    if ufunc is np.logaddexp:
        peak = _in_any_order(np.maximum, detached(x), axes, True)
        peak = choose(call(np.isfinite, peak), peak, 0)
        result = peak + call(np.log, _in_any_order(np.add, call(np.exp, x - peak), axes, True))
        return result if keepdims else squeeze(result, axes)
    rows = moveaxis(x, axes, range(len(axes)))
    rows = with_shape(rows, [product(rows.shape[: len(axes)]), *rows.shape[len(axes) :]])
    rest = []
    while rows.shape[0] > 1:
        half = rows.shape[0] // 2
        rest += [rows[-1, ...]] if rows.shape[0] % 2 else []
        rows = call(ufunc, rows[:half], rows[half : 2 * half])
    identity = np.array(ufunc.identity).astype(x.dtype)
    result = functools.reduce(functools.partial(call, ufunc), [rows[0, ...], *rest], as_array(identity))
    return expand_dims(result, axes) if keepdims else result


def _in_order(ufunc: np.ufunc, x: Array, axes: tuple[int, ...], start: Array | None) -> Array:
    if len(axes) > 1:
        raise ValueError(f"{name_of(ufunc)} is not reorderable, so at most one axis may be specified")
    slices = [x[along(axes[0], i)] for i in range(x.shape[axes[0]])]
    return functools.reduce(functools.partial(call, ufunc), slices if start is None else [start, *slices])


@implements(np.ufunc.reduce)
def _ufunc_reduce(
    ufunc: np.ufunc,
    array: object,
    axis: Axes | None = 0,
    dtype: object = None,
    *,
    keepdims: bool = False,
    initial: object = None,
    where: object = True,
) -> Array:
    return reduce(ufunc, array, axis, dtype, keepdims=keepdims, initial=initial, where=where)


def _without_dtype(ufunc: np.ufunc) -> Callable[..., Array]:
    def reduction(
        a: object, axis: Axes | None = None, *, keepdims: bool = False, initial: object = None, where: object = True
    ) -> Array:
        return reduce(ufunc, a, axis, keepdims=keepdims, initial=initial, where=where)

    return reduction


total = implements(np.sum, np.ndarray.sum)(functools.partial(reduce, np.add))
implements(np.prod, np.ndarray.prod)(functools.partial(reduce, np.multiply))
largest = implements(np.max, np.amax, np.ndarray.max)(_without_dtype(np.maximum))
smallest = implements(np.min, np.amin, np.ndarray.min)(_without_dtype(np.minimum))
implements(np.nanmax)(_without_dtype(np.fmax))
implements(np.nanmin)(_without_dtype(np.fmin))
any_of = implements(np.any, np.ndarray.any)(_without_dtype(np.logical_or))
all_of = implements(np.all, np.ndarray.all)(_without_dtype(np.logical_and))


@implements(np.ptp)
def _ptp(a: object, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return largest(a, axis, keepdims=keepdims) - smallest(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def _count_nonzero(a: object, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    return total(as_array(a).to(bool), axis, keepdims=keepdims)


def _position_of(op: Callable[..., object]) -> Callable[..., Array]:
    def position(a: object, axis: int | None = None, *, keepdims: bool = False) -> Array:
        x = as_array(a)
        return apply(op, x, one_axis(axis or 0, max(x.ndim, 1)), bool(keepdims), axis is None)

    return position


implements(np.argmax, np.ndarray.argmax)(_position_of(_C_ops.argmax))
implements(np.argmin, np.ndarray.argmin)(_position_of(_C_ops.argmin))


def _position_among_numbers(
    plain: Callable[..., object], worst: float, a: object, axis: int | None = None, *, keepdims: bool = False
) -> object:
    """For a slice that is all NaN it reads past the end of a range, which raises as NumPy does."""
    x = as_array(a)
    if x.kind != "float":
        return plain(x, axis, keepdims=keepdims)
    is_nan, count = call(np.isnan, x), x.size if axis is None else x.shape[axis]
    found = plain(choose(is_nan, worst, x), axis, keepdims=keepdims)
    return iota(count)[choose(all_of(is_nan, axis, keepdims=keepdims), count, found)]


implements(np.nanargmax)(functools.partial(_position_among_numbers, np.argmax, -np.inf))
implements(np.nanargmin)(functools.partial(_position_among_numbers, np.argmin, np.inf))


@implements(np.ufunc.outer)
def _ufunc_outer(ufunc: np.ufunc, a: object, b: object, dtype: object = None) -> object:
    require_binary(ufunc, "outer")
    x, y = as_array(a), as_array(b)
    return ufunc(expand_dims(x, tuple(range(x.ndim, x.ndim + y.ndim))), y, dtype=dtype)
