"""Functions that work element by element, but are no ufuncs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opsmith.arraywise.array import Array, apply, as_array
from opsmith.arraywise.creation import zeros_like
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.indexing import nonzero, take_along_axis
from opsmith.arraywise.joining import stack
from opsmith.arraywise.promotion import common_dtype, converted, floating, known_number, promoted
from opsmith.arraywise.reductions import all_of, any_of
from opsmith.arraywise.shapes import broadcast_arrays, imag, ravel, real
from opsmith.arraywise.table import Section
from opsmith.arraywise.ufuncs import call, choose
from opsmith.generated import _C_ops

implements = Section("Other elementwise functions", gives_scalars=True)


@Section(implements.title)(np.where)
def _where(condition: object, *choices: object) -> Array | tuple[Array, ...]:
    if len(choices) not in (0, 2):
        raise ValueError("either both or neither of x and y should be given")
    return choose(condition, *choices) if choices else nonzero(condition)


@implements(np.select)
def _select(condlist: Sequence[object], choicelist: Sequence[object], default: object = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs a choice for each condition, and at least one")
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = choose(condition, choice, result)
    return result


@implements(np.choose, np.ndarray.choose)
def _choose(a: object, choices: Sequence[object]) -> Array:
    index, *options = broadcast_arrays(a, *promoted(*choices))
    index = index.to(np.int64)
    return take_along_axis(stack(options), choose(index < 0, len(options), index)[None], 0)[0]


@implements(np.clip, np.ndarray.clip)
def clip(a: object, a_min: object = None, a_max: object = None, *, min: object = None, max: object = None) -> Array:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("clip takes each bound once")
    x, low, high = as_array(a), a_min if min is None else min, a_max if max is None else max
    if x.kind == "int":  # a Python integer beyond the dtype's range is no bound
        low = None if type(low) is int and low <= np.iinfo(x.dtype.name).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype.name).max else high
    dtype = common_dtype(x, *(bound for bound in (low, high) if bound is not None))
    x = x.to(dtype)
    # Chosen, not taken by `maximum`, so that an element on a bound keeps its whole gradient.
    for bound, is_beyond in ((low, np.less), (high, np.greater)):
        if bound is not None:
            limit = converted(bound, dtype)
            beyond, value = call(is_beyond, x, limit), known_number(limit)
            may_be_nan = limit.kind == "float" and (value is None or math.isnan(value))
            x = choose(beyond | call(np.isnan, limit) if may_be_nan else beyond, limit, x)
    return x


@implements(np.round, np.around, np.ndarray.round)
def _round(a: object, decimals: int = 0) -> Array:
    x = as_array(a)
    if x.kind == "int" and decimals >= 0:
        return x
    if decimals == 0:
        return call(np.rint, x)
    factor = 10.0 ** abs(decimals)
    return (call(np.rint, x * factor) / factor if decimals > 0 else call(np.rint, x / factor) * factor).to(x.dtype)


@implements(np.nan_to_num)
def _nan_to_num(x: object, copy: bool = True, nan: object = 0.0, posinf: object = None, neginf: object = None) -> Array:
    if not copy:
        raise unsupported("np.nan_to_num with copy=False")
    array = result = as_array(x)
    if array.kind == "complex":
        return apply(_C_ops.complex, *(_nan_to_num(part(array), copy, nan, posinf, neginf) for part in (real, imag)))
    if array.kind != "float":
        return array
    top = np.finfo(array.dtype.name).max
    for mask, value in (
        (call(np.isnan, array), nan),
        (array == math.inf, top if posinf is None else posinf),
        (array == -math.inf, -top if neginf is None else neginf),
    ):
        result = choose(mask, converted(value, array.dtype), result)
    return result


@implements(np.isclose)
def _isclose(a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: bool = False) -> Array:
    x, y = (converted(value, common_dtype(a, b, 1.0)) for value in (a, b))
    result = ((abs(x - y) <= abs(y) * rtol + atol) & call(np.isfinite, y)) | (x == y)
    return result | (call(np.isnan, x) & call(np.isnan, y)) if equal_nan else result


@implements(np.allclose)
def _allclose(a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: bool = False) -> Array:
    return all_of(_isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def _array_equal(a1: object, a2: object) -> Array | bool:
    x, y = as_array(a1), as_array(a2)
    return x.shape == y.shape and all_of(x == y)


@implements(np.isin)
def _isin(element: object, test_elements: object, *, invert: bool = False) -> Array:
    found = any_of(as_array(element)[..., None] == ravel(test_elements), -1)
    return ~found if invert else found


@implements(np.angle)
def _angle(z: object, deg: bool = False) -> Array:
    x = floating(z)
    radians = apply(_C_ops.angle, x) if x.kind == "complex" else call(np.arctan2, 0, x)
    return call(np.degrees, radians) if deg else radians


@implements(np.sinc)
def _sinc(x: object) -> Array:
    angle = floating(x) * math.pi
    is_zero = angle == 0
    safe = choose(is_zero, 1, angle)
    return choose(is_zero, 1 - angle**2 / 6, call(np.sin, safe) / safe)  # the series has the right derivatives at zero


@implements(np.polyval)
def _polyval(p: object, x: object) -> Array:
    result = zeros_like(x)
    for coefficient in as_array(p):
        result = result * x + coefficient
    return result


implements(np.fix)(lambda x: call(np.trunc, x))
implements(np.isposinf)(lambda x: as_array(x) == math.inf)
implements(np.isneginf)(lambda x: as_array(x) == -math.inf)
