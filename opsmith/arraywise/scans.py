"""Running sums and their kin, differences, and sliding windows."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from opsmith.arraywise.array import Array, Shape, apply, as_array
from opsmith.arraywise.creation import full, iota
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.joining import concatenate, stack
from opsmith.arraywise.padding import pad
from opsmith.arraywise.products import matmul
from opsmith.arraywise.reductions import ASSOCIATIVE, reduce, require_binary, running_dtype, total
from opsmith.arraywise.shapes import (
    Axes,
    along,
    as_shape,
    at_least,
    conjugate,
    expanded,
    is_known,
    many_axes,
    moveaxis,
    one_axis,
    ravel,
    reshape,
)
from opsmith.arraywise.table import Section
from opsmith.arraywise.taking import take
from opsmith.arraywise.ufuncs import call, choose
from opsmith.arraywise.unknown_sizes import only_shapes_matter
from opsmith.generated import _C_ops

implements = Section("Scans, differences and windows")
_LONG_SCAN = 32


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: object, axis: int = 0, dtype: object = None) -> Array:
    require_binary(ufunc, "accumulate")
    x = as_array(array)
    wanted, axis = running_dtype(ufunc, x, dtype), one_axis(axis, x.ndim)
    x, length = x.to(wanted), x.shape[axis]
    if ufunc is np.add:
        return apply(_C_ops.cumsum, x, axis).to(wanted)
    if not is_known(length) and only_shapes_matter():
        return call(ufunc, x, x)
    if ufunc not in ASSOCIATIVE and length:
        slices = (x[along(axis, i)] for i in range(length))
        return stack(itertools.accumulate(slices, functools.partial(call, ufunc)), axis)
    # Neither scan divides, so a running product has gradients at zeros too.
    # Along a later axis the fuser keeps a block of rows in the cache, and doubling is then the faster.
    if axis == 0 and is_known(length) and length >= _LONG_SCAN:
        return _dense(_scan_by_pairs(ufunc, _dense(x)))  # x may be transposed, and so may the result's gradient
    return _scan_by_doubling(ufunc, x, axis)


def _dense(x: Array) -> Array:
    """A copy that no pass drops, and whose gradient is one too."""
    return apply(_C_ops.roll, x, [0], [0]) if x.ndim > 1 else x


def _scan_by_doubling(ufunc: np.ufunc, x: Array, axis: int) -> Array:
    """Hillis and Steele's scan, which has the fewest steps, but goes over the whole array in each."""
    reach = 1
    while reach < x.shape[axis]:
        later = call(ufunc, x[along(axis, slice(-reach))], x[along(axis, slice(reach, None))])
        x, reach = concatenate([x[along(axis, slice(reach))], later], axis), 2 * reach
    return x


def _scan_by_pairs(ufunc: np.ufunc, x: Array) -> Array:
    """Brent and Kung's scan: that of the pairs gives the odd places, and each of those the next even one."""
    length, *rest = x.shape
    if length < _LONG_SCAN:
        return _scan_by_doubling(ufunc, x, 0)
    half = length // 2
    odds = _scan_by_pairs(ufunc, call(ufunc, x[:-1:2], x[1::2]))
    evens = concatenate([x[:1], call(ufunc, odds[: length - half - 1], x[2::2])])
    woven = reshape(stack([evens[:half], odds], 1), (2 * half, *rest))
    return concatenate([woven, evens[half:]]) if length % 2 else woven


def _running(ufunc: np.ufunc, a: object, axis: int | None = None, dtype: object = None) -> Array:
    return accumulate(ufunc, ravel(a) if axis is None else at_least(as_array(a), 1), axis or 0, dtype)


def _running_over_numbers(ufunc: np.ufunc, a: object, axis: int | None = None, dtype: object = None) -> Array:
    return _running(ufunc, choose(call(np.isnan, a), bool(ufunc.identity), a), axis, dtype)


def _cumulative(
    ufunc: np.ufunc, x: object, *, axis: int | None = None, dtype: object = None, include_initial: bool = False
) -> Array:
    if axis is None and as_array(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension `axis` argument is required.")
    result = _running(ufunc, x, axis, dtype)
    if not include_initial:
        return result
    axis = one_axis(axis or 0, result.ndim)
    return concatenate([full(_one_slice(result, axis), ufunc.identity, result.dtype), result], axis)


def _one_slice(x: Array, axis: int) -> Shape:
    return (*x.shape[:axis], 1, *x.shape[axis + 1 :])


implements(np.cumsum, np.ndarray.cumsum)(functools.partial(_running, np.add))
implements(np.cumprod, np.ndarray.cumprod)(functools.partial(_running, np.multiply))
implements(np.nancumsum)(functools.partial(_running_over_numbers, np.add))
implements(np.nancumprod)(functools.partial(_running_over_numbers, np.multiply))
implements(np.cumulative_sum)(functools.partial(_cumulative, np.add))
implements(np.cumulative_prod)(functools.partial(_cumulative, np.multiply))


@implements(np.ufunc.reduceat)
def _reduceat(ufunc: np.ufunc, array: object, indices: object, axis: int = 0, dtype: object = None) -> Array:
    x, starts = as_array(array), [int(start) for start in as_array(indices).known("reduceat")]
    axis = one_axis(axis, x.ndim)
    if not all(0 <= start < x.shape[axis] for start in starts):
        raise IndexError(f"the indices {starts} are out of range for an axis of size {x.shape[axis]}")
    stops = [*(max(stop, start + 1) for start, stop in itertools.pairwise(starts)), None]
    return stack([reduce(ufunc, x[along(axis, part)], axis, dtype) for part in map(slice, starts, stops)], axis)


@implements(np.diff)
def diff(a: object, n: int = 1, axis: int = -1, prepend: object = None, append: object = None) -> Array:
    x = as_array(a)
    axis = one_axis(axis, x.ndim)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n:
        parts = [as_array(part) for part in (prepend, x, append) if part is not None]
        x = concatenate([part if part.ndim else expanded(part, _one_slice(x, axis)) for part in parts], axis)
    for _ in range(n):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = later != earlier if x.kind == "bool" else later - earlier
    return x


@implements(np.ediff1d)
def _ediff1d(ary: object, to_end: object = None, to_begin: object = None) -> Array:
    steps = diff(ravel(ary))
    return concatenate([ravel(part).to(steps.dtype) for part in (to_begin, steps, to_end) if part is not None])


@implements(np.gradient)
def _gradient(f: object, *spacings: object, axis: Axes | None = None) -> Array | tuple[Array, ...]:
    x = as_array(f)
    x, axes = x if x.is_inexact else x.to(float), many_axes(axis, x.ndim)
    if any(as_array(spacing).ndim for spacing in spacings):
        raise unsupported("np.gradient with coordinates")
    if len(spacings) not in (0, 1, len(axes)):
        raise TypeError("invalid number of arguments")

    def slopes(at: int, spacing: object) -> Array:
        if 0 <= x.sizes[at] < 2:
            raise ValueError("np.gradient needs at least 2 elements along each axis")
        y = moveaxis(x, at, 0)
        steps = concatenate([y[1:2] - y[:1], (y[2:] - y[:-2]) / 2, y[-1:] - y[-2:-1]])
        return moveaxis((steps / spacing).to(x.dtype), 0, at)

    results = tuple(map(slopes, axes, itertools.cycle(spacings or [1])))
    return results[0] if len(results) == 1 else results


@Section(implements.title, gives_scalars=True)(np.trapezoid)
def _trapezoid(y: object, x: object = None, dx: object = 1.0, axis: int = -1) -> Array:
    heights = moveaxis(y, axis, -1)
    widths = dx if x is None else diff(x if as_array(x).ndim == 1 else moveaxis(x, axis, -1))
    return total((heights[..., 1:] + heights[..., :-1]) * widths / 2.0, -1)


@implements(np.lib.stride_tricks.sliding_window_view, effect="views")
def sliding_window_view(x: object, window_shape: object, axis: Axes | None = None) -> Array:
    array, widths = as_array(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else [one_axis(at, array.ndim) for at in as_shape(axis)]
    if len(axes) != len(widths):
        raise ValueError(f"window_shape has {len(widths)} sizes for {len(axes)} axes")

    def windows(whole: Array) -> Array:
        for at, width in zip(axes, widths, strict=True):
            count = whole.shape[at] - width + 1
            if is_known(width, count) and (width < 0 or count < 1):
                raise ValueError(f"a window of {width} does not fit in an axis of size {whole.shape[at]}")
            whole = moveaxis(take(whole, iota(count)[:, None] + iota(width), at), at + 1, -1)
        return whole

    return array.viewed(windows, None)


@implements(np.convolve)
def _convolve(a: object, v: object, mode: str = "full") -> Array:
    signal, taps = _vectors(a, v)
    if taps.size > signal.size:
        signal, taps = taps, signal
    return _slide(signal, taps[::-1], mode)


@implements(np.correlate)
def _correlate(a: object, v: object, mode: str = "valid") -> Array:
    signal, taps = _vectors(a, conjugate(v))
    return _slide(taps, signal, mode)[::-1] if taps.size > signal.size else _slide(signal, taps, mode)


def _vectors(*values: object) -> list[Array]:
    vectors = [at_least(as_array(value), 1) for value in values]
    if any(x.ndim != 1 or x.sizes == (0,) for x in vectors):
        raise ValueError(f"two vectors that are not empty are needed, got shapes {[x.shape for x in vectors]}")
    return vectors


def _slide(signal: Array, taps: Array, mode: str) -> Array:
    count = taps.size
    margins = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1, count - 1)}
    if mode not in margins:
        raise ValueError(f"mode must be 'valid', 'same' or 'full', got {mode!r}")
    return matmul(sliding_window_view(pad(signal, margins[mode]), count), taps)
