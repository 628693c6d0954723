"""`np.pad`. As in NumPy, the axes are padded in turn, so that corners come from the padding of earlier axes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np

from opsmith.arraywise.array import Array, as_array, as_size
from opsmith.arraywise.creation import full, iota, linspace
from opsmith.arraywise.dispatch import dispatch
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.joining import concatenate, implements
from opsmith.arraywise.shapes import along, flip, is_known, is_one_value, one_axis
from opsmith.arraywise.taking import take
from opsmith.arraywise.ufuncs import call, choose

_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
# Each mode's keyword, and its default.
_OPTIONS: dict[str, tuple[str | None, object]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("empty", "edge", "wrap"), (None, 0)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


@implements(np.pad)
def pad(array: object, pad_width: object, mode: str = "constant", **kwargs: object) -> Array:
    x = as_array(array)
    if callable(mode):
        raise unsupported("np.pad with a function for its mode")
    if mode not in _OPTIONS:
        raise ValueError(f"mode {mode!r} is not one of {', '.join(_OPTIONS)}")
    keyword, default = _OPTIONS[mode]
    if others := sorted(kwargs.keys() - {keyword}):
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {others}")
    if kwargs.get("reflect_type", "even") != "even":
        raise unsupported(f"np.pad with reflect_type={kwargs['reflect_type']!r}")
    if isinstance(pad_width, Mapping):
        named = {one_axis(axis, x.ndim): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [named.get(axis, (0, 0)) for axis in range(x.ndim)]
    options = _pairs(kwargs.get(keyword or "", default), x.ndim)
    for axis, widths in enumerate(_pairs(pad_width, x.ndim)):
        before, after = map(as_size, widths)
        if any(is_known(width) and width < 0 for width in (before, after)):
            raise ValueError("index can't contain negative values")
        if is_known(before, after) and before == after == 0:
            continue
        if x.sizes[axis] == 0 and mode not in ("constant", "empty"):
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
        if mode in ("edge", "wrap", "reflect", "symmetric"):
            x = take(x, _sources(iota(before + x.shape[axis] + after) - before, x.shape[axis], mode), axis)
            continue
        left = _margin(x, axis, before, mode, options[axis][0], is_left=True)
        right = _margin(x, axis, after, mode, options[axis][1], is_left=False)
        x = concatenate([part for part in (left, x, right) if part is x or part.sizes[axis]], axis)
    return x


def _pairs(value: object, ndim: int) -> list[tuple[object, object]]:
    """A value for each side of each axis."""

    def items(item: object) -> list[object]:
        return [item] if is_one_value(item) else list(cast(Iterable[object], item))

    rows = [items(value)] if all(map(is_one_value, items(value))) else list(map(items, items(value)))
    if len(rows) not in (1, ndim) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"{value} does not give one or two values for each of {ndim} axes")
    return [(row[0], row[-1]) for row in (rows * ndim if len(rows) == 1 else rows)]


def _sources(positions: Array, size: int, mode: str) -> Array:
    """The element that each position, inside the axis or beyond its ends, repeats."""
    if mode == "edge":
        return call(np.minimum, call(np.maximum, positions, 0), size - 1)
    if mode == "wrap":
        return positions % size
    period = 2 * size if mode == "symmetric" else 2 * size - 2
    phase = positions % period
    return choose(phase < size, phase, period - phase - int(mode == "symmetric"))


def _margin(x: Array, axis: int, width: int, mode: str, option: object, is_left: bool) -> Array:
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode in ("constant", "empty"):
        return full(shape, option, x.dtype)
    inward = x if is_left else flip(x, axis)
    if mode == "linear_ramp":
        ramp = as_array(linspace(as_array(option), inward[along(axis, 0)], width, False, dtype=x.dtype, axis=axis))
        return ramp if is_left else flip(ramp, axis)
    value = as_array(dispatch(_STATISTICS[mode], inward[along(axis, slice(option))], axis=axis, keepdims=True))  # type: ignore[arg-type]
    return full(shape, value if x.kind == "float" or value.kind != "float" else call(np.rint, value), x.dtype)
