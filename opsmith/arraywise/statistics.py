"""Means, variances and norms, spelt as sums so that they fuse with what is around them."""

from __future__ import annotations

import functools
import math

import numpy as np

from opsmith.arraywise.array import Array, apply, as_array, product
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.joining import concatenate
from opsmith.arraywise.promotion import common_dtype, floating
from opsmith.arraywise.reductions import largest, reduced_axes, smallest, total
from opsmith.arraywise.shapes import Axes, at_least, expand_dims, expanded, imag, is_same, many_axes, real, transpose
from opsmith.arraywise.table import TABLE, Section
from opsmith.arraywise.terms import NumpyDType, Op
from opsmith.arraywise.ufuncs import call, choose
from opsmith.generated import _C_ops

implements = Section("Statistics and norms", gives_scalars=True)


def _count(x: Array, axis: Axes | None, keepdims: bool, where: object) -> Array | int:
    if where is True:
        return product([x.shape[at] for at in reduced_axes(axis, x)])
    return total(expanded(as_array(where), x.shape), axis, keepdims=keepdims).to(x.cell.meta.dtype.real.numpy)


def _widened(a: object, dtype: object) -> tuple[Array, NumpyDType]:
    """The array in the dtype to compute in, and the dtype of the result."""
    x = floating(a) if dtype is None else as_array(a).to(dtype)
    return x.to(np.float32) if x.cell.meta.dtype.is_half else x, x.dtype


@implements(np.mean, np.ndarray.mean)
def mean(
    a: object, axis: Axes | None = None, dtype: object = None, *, keepdims: bool = False, where: object = True
) -> Array:
    x, wanted = _widened(a, dtype)
    if where is True and x.is_inexact and (axes := reduced_axes(axis, x)):
        return apply(_C_ops.mean, x, axes, bool(keepdims)).to(wanted)
    return (total(x, axis, keepdims=keepdims, where=where) / _count(x, axis, keepdims, where)).to(wanted)


@implements(np.var, np.ndarray.var)
def var(
    a: object,
    axis: Axes | None = None,
    dtype: object = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: object = True,
    correction: float | None = None,
) -> Array:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    x, wanted = _widened(a, dtype)
    squares = _squared(x - mean(x, axis, keepdims=True, where=where))
    freedom = call(np.maximum, _count(x, axis, keepdims, where) - (ddof if correction is None else correction), 0)
    return (total(squares, axis, keepdims=keepdims, where=where) / freedom.to(squares.dtype)).to(
        np.empty(0, wanted).real.dtype
    )


def _squared(x: Array) -> Array:
    """The square of the magnitude."""
    return real(x) ** 2 + imag(x) ** 2 if x.kind == "complex" else x**2


@implements(np.std, np.ndarray.std)
@functools.wraps(var)
def _std(*args: object, **kwargs: object) -> Array:
    return _root(var(*args, **kwargs))  # type: ignore[arg-type]


def _root(square: Array) -> Array:
    """A square root whose gradient at zero is zero, as that of `abs` is, and not NaN."""
    is_zero = square == 0
    return choose(is_zero, 0, call(np.sqrt, choose(is_zero, 1, square)))


def _skipping_nan(plain: Op) -> Op:
    @functools.wraps(plain)
    def reduction(
        a: object, axis: Axes | None = None, dtype: object = None, *, where: object = True, **options: object
    ) -> object:
        x = as_array(a)
        is_number = ~call(np.isnan, x)
        kept = is_number if where is True else is_number & where
        return plain(choose(is_number, x, False), axis, dtype, where=kept, **options)

    return reduction


for _skipping, _plain in {
    np.nansum: np.sum,
    np.nanprod: np.prod,
    np.nanmean: np.mean,
    np.nanvar: np.var,
    np.nanstd: np.std,
}.items():
    implements(_skipping)(_skipping_nan(TABLE[_plain].function))


@implements(np.average)
def _average(
    a: object, axis: Axes | None = None, weights: object = None, returned: bool = False, *, keepdims: bool = False
) -> Array | tuple[Array, Array]:
    x = as_array(a)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        scale = as_array(_count(x, axis, keepdims, True)).to(result.dtype)
    else:
        w = as_array(weights)
        if w.ndim != x.ndim and axis is not None:
            axes = many_axes(axis, x.ndim)
            w = transpose(w, sorted(range(len(axes)), key=axes.__getitem__))
            w = expand_dims(w, [at for at in range(x.ndim) if at not in axes])
        elif not is_same(w.shape, x.shape) and w.shape != x.shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        dtype = common_dtype(floating(x), w)
        scale = total(w, axis, dtype, keepdims=keepdims)
        result = total(x.to(dtype) * w, axis, keepdims=keepdims) / scale
    return (result, expanded(scale, result.shape)) if returned else result


@implements(np.linalg.vector_norm)
def vector_norm(x: object, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Array:
    values = floating(x)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    if ord == 2:
        return _root(total(_squared(values), axis, keepdims=keepdims))
    if values.kind == "complex":
        values = abs(values)
    if ord == 1:
        return total(abs(values), axis, keepdims=keepdims)
    if ord == 0:
        return total((values != 0).to(values.dtype), axis, keepdims=keepdims)
    if ord == math.inf:
        return largest(abs(values), axis, keepdims=keepdims, initial=0 if 0 in values.sizes else None)
    if ord == -math.inf:
        return smallest(abs(values), axis, keepdims=keepdims)
    powers = abs(values) ** ord
    if ord > 0:  # a zero gets a gradient of zero, though its power or the root may have an infinite slope there
        powers = choose(values == 0, 0, powers)
    return (total(powers, axis, keepdims=keepdims) ** (1 / ord)).to(values.dtype)


@implements(np.linalg.norm)
def _norm(x: object, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False) -> Array:
    values = floating(x)
    axes = many_axes(axis, values.ndim)
    if (ord is None and (axis is None or len(axes) <= 2)) or (ord in ("fro", "f") and len(axes) == 2):
        return vector_norm(values, axis=axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(values, axis=axes, keepdims=keepdims, ord=ord)  # type: ignore[arg-type]
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if ord in (2, -2, "nuc"):
        raise unsupported(f"np.linalg.norm of a matrix with ord={ord!r}, which needs singular values,")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = total(abs(values), axes[0] if ord in (1, -1) else axes[1], keepdims=True)
    if ord in (1, math.inf):
        return largest(sums, axes, keepdims=keepdims, initial=0 if 0 in values.sizes else None)
    return smallest(sums, axes, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: object, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    return _norm(x, ord, (-2, -1), keepdims)


@implements(np.cov)
def _cov(m: object, y: object = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    def variables(given: object) -> Array:
        x = as_array(given).to(float)
        if x.ndim > 2:
            raise ValueError("cov takes vectors or matrices")
        return at_least(x, 2) if rowvar or x.ndim < 2 else transpose(x)

    x = concatenate([variables(given) for given in (m, y) if given is not None])
    x = x - mean(x, 1, keepdims=True)
    freedom = call(np.maximum, x.shape[1] - ((0 if bias else 1) if ddof is None else ddof), 0)
    result = x @ transpose(x) / freedom
    return result[0, 0] if x.sizes[0] == 1 else result


@implements(np.corrcoef)
def _corrcoef(x: object, y: object = None, rowvar: bool = True) -> Array:
    moments = _cov(x, y, rowvar)
    if not moments.ndim:
        return moments / moments
    spread = call(np.sqrt, as_array(np.diagonal(moments)))
    return as_array(np.clip(moments / spread[:, None] / spread, -1, 1))
