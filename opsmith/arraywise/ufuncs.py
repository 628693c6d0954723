"""NumPy's ufuncs. NumPy picks the dtypes, so each formula here gets operands that are converted already."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from opsmith.arraywise.array import Array, apply, as_array
from opsmith.arraywise.dispatch import writable, write_result
from opsmith.arraywise.promotion import converted, known_number, promoted, type_of
from opsmith.arraywise.shapes import conjugate
from opsmith.arraywise.table import Section
from opsmith.arraywise.terms import NumpyDType, Op
from opsmith.generated import _C_ops

Formula = Callable[..., Array | tuple[Array, ...]]
F = TypeVar("F", bound=Formula)
implements = Section("Ufuncs", gives_scalars=True)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def formula(*ufuncs: np.ufunc) -> Callable[[F], F]:
    def enter(function: F) -> F:
        for ufunc in ufuncs:
            implements(ufunc)(_with_keywords(ufunc, function))
        return function

    return enter


def _with_keywords(ufunc: np.ufunc, function: Formula) -> Callable[..., object]:
    def call(
        *operands: object, out: object = None, where: object = True, dtype: object = None, casting: str = "same_kind"
    ) -> object:
        targets = out if isinstance(out, tuple) else (out,) * ufunc.nout
        dtypes = _loop_dtypes(ufunc, operands, dtype, casting)
        computed = function(*map(converted, operands, dtypes))
        results = list(computed) if isinstance(computed, tuple) else [computed]
        for at, target in enumerate(targets):
            results[at] = results[at].to(dtypes[ufunc.nin + at])
            if where is not True:  # without `out`, NumPy leaves the other elements unset
                results[at] = choose(where, results[at], False if target is None else writable(target))
            if target is not None:
                results[at] = write_result(target, results[at], casting)
        return results[0] if ufunc.nout == 1 else tuple(results)

    return call


def _loop_dtypes(ufunc: np.ufunc, operands: tuple[object, ...], dtype: object, casting: str) -> tuple[NumpyDType, ...]:
    kinds = [type_of(value) for value in operands]
    if ufunc in _COMPARISONS and not all(map(_fits, operands, kinds[::-1])):
        kinds = [np.dtype(np.int64) if kind is int else kind for kind in kinds]
    if ufunc in _COMPARISONS and kinds[0] is kinds[1] is int:
        kinds = [np.dtype(np.int64)] * 2
    wanted = None if dtype is None else np.dtype(dtype)  # type: ignore[call-overload]
    signature = (None,) * ufunc.nin + (wanted,) * ufunc.nout
    resolve: Callable[..., tuple[NumpyDType, ...]] = ufunc.resolve_dtypes
    return resolve((*kinds, *[None] * ufunc.nout), signature=signature, casting=casting)


def _fits(value: object, other: type | NumpyDType) -> bool:
    """A Python integer of any size can be compared with an array of narrow ones."""
    if type_of(value) is not int or isinstance(other, type) or other.kind not in "iu":
        return True
    return isinstance(value, int) and np.iinfo(other.name).min <= value <= np.iinfo(other.name).max


def choose(condition: object, x: object, y: object) -> Array:
    """`np.where`."""
    return apply(_C_ops.where, as_array(condition).to(np.bool_), *promoted(x, y))


def call(ufunc: np.ufunc, *operands: object) -> Array:
    return as_array(ufunc(*operands))


_OPS: dict[np.ufunc, Op] = {
    np.subtract: _C_ops.subtract,
    np.divide: _C_ops.divide,
    np.negative: _C_ops.negative,
    np.exp: _C_ops.exp,
    np.expm1: _C_ops.expm1,
    np.log: _C_ops.log,
    np.log2: _C_ops.log2,
    np.log10: _C_ops.log10,
    np.log1p: _C_ops.log1p,
    np.sqrt: _C_ops.sqrt,
    np.square: _C_ops.square,
    np.sin: _C_ops.sin,
    np.cos: _C_ops.cos,
    np.tan: _C_ops.tan,
    np.arcsin: _C_ops.asin,
    np.arccos: _C_ops.acos,
    np.arctan: _C_ops.atan,
    np.arctan2: _C_ops.atan2,
    np.sinh: _C_ops.sinh,
    np.cosh: _C_ops.cosh,
    np.tanh: _C_ops.tanh,
    np.arcsinh: _C_ops.asinh,
    np.arccosh: _C_ops.acosh,
    np.arctanh: _C_ops.atanh,
    np.cbrt: _C_ops.cbrt,
    np.hypot: _C_ops.hypot,
    np.copysign: _C_ops.copysign,
    np.gcd: _C_ops.gcd,
    np.sign: _C_ops.sign,
    np.fabs: _C_ops.abs,
    np.rint: _C_ops.round,
    np.maximum: _C_ops.maximum,
    np.minimum: _C_ops.minimum,
    np.equal: _C_ops.equal,
    np.not_equal: _C_ops.not_equal,
    np.less: _C_ops.less_than,
    np.less_equal: _C_ops.less_equal,
    np.greater: _C_ops.greater_than,
    np.greater_equal: _C_ops.greater_equal,
    np.isnan: _C_ops.isnan,
    np.isinf: _C_ops.isinf,
    np.isfinite: _C_ops.isfinite,
    np.logical_and: _C_ops.logical_and,
    np.logical_or: _C_ops.logical_or,
    np.logical_xor: _C_ops.logical_xor,
    np.logical_not: _C_ops.logical_not,
    np.bitwise_and: _C_ops.bitwise_and,
    np.bitwise_or: _C_ops.bitwise_or,
    np.bitwise_xor: _C_ops.bitwise_xor,
    np.left_shift: _C_ops.bitwise_left_shift,
    np.right_shift: _C_ops.bitwise_right_shift,
}
for _ufunc, _op in _OPS.items():
    formula(_ufunc)(functools.partial(apply, _op))

formula(np.add)(lambda x, y: apply(_C_ops.logical_or if x.kind == "bool" else _C_ops.add, x, y))
formula(np.multiply)(lambda x, y: apply(_C_ops.logical_and if x.kind == "bool" else _C_ops.multiply, x, y))
formula(np.invert)(lambda x: apply(_C_ops.logical_not if x.kind == "bool" else _C_ops.bitwise_not, x))
formula(np.fmax)(lambda x, y: apply(_C_ops.fmax if x.kind == "float" else _C_ops.maximum, x, y))
formula(np.fmin)(lambda x, y: apply(_C_ops.fmin if x.kind == "float" else _C_ops.minimum, x, y))
formula(np.absolute)(lambda x: x if x.kind == "bool" else apply(_C_ops.abs, x))
formula(np.floor)(lambda x: apply(_C_ops.floor, x) if x.kind == "float" else x)
formula(np.ceil)(lambda x: apply(_C_ops.ceil, x) if x.kind == "float" else x)
formula(np.trunc)(lambda x: apply(_C_ops.trunc, x) if x.kind == "float" else x)
formula(np.positive)(lambda x: x)
formula(np.conjugate)(conjugate)
formula(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
formula(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
formula(np.lcm)(lambda x, y: abs(x) // call(np.gcd, x, y) * abs(y))
formula(np.exp2)(lambda x: 2.0**x)
formula(np.heaviside)(lambda x, at_zero: choose(x == 0, at_zero, call(np.sign, call(np.maximum, x, 0))))


@formula(np.reciprocal)
def _reciprocal(x: Array) -> Array:
    return apply(_C_ops.reciprocal, x) if x.is_inexact else choose(abs(x) == 1, x, 0)


@formula(np.power, np.float_power)
def _power(x: Array, y: Array) -> Array:
    exponent = known_number(y)
    if exponent is not None and exponent < 0 and x.kind == "int":
        raise ValueError("Integers to negative integer powers are not allowed.")
    match exponent:
        case 1:
            return x
        case 2:
            return apply(_C_ops.square, x)
        case 3:
            return apply(_C_ops.square, x) * x
        case 4:
            return apply(_C_ops.square, apply(_C_ops.square, x))
        case 0.5:
            return apply(_C_ops.sqrt, x)
        case -1:
            return apply(_C_ops.reciprocal, x)
    return apply(_C_ops.elementwise_pow, x, y)


def _divide_whole(op: Callable[..., object], x: Array, y: Array) -> Array:
    """An integer divisor of zero gives zero in NumPy, where the ops raise."""
    if x.kind == "float" or known_number(y):
        return apply(op, x, y)
    is_zero = y == 0
    return choose(is_zero, 0, apply(op, x, choose(is_zero, 1, y)))


formula(np.floor_divide)(functools.partial(_divide_whole, _C_ops.floor_divide))
formula(np.remainder)(functools.partial(_divide_whole, _C_ops.remainder))
formula(np.divmod)(lambda x, y: (x // y, x % y))


@formula(np.fmod)
def _fmod(x: Array, y: Array) -> Array:
    if x.kind == "float":
        return call(np.copysign, abs(x) % abs(y), x)
    rest = x % y
    return choose((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


@formula(np.modf)
def _modf(x: Array) -> tuple[Array, Array]:
    whole = call(np.trunc, x)
    return call(np.copysign, choose(call(np.isinf, x), 0, x - whole), x), whole


def _log_of_sum(x: Array, y: Array, log_of_base: float) -> Array:
    # Chosen, not taken by `maximum`, so that second derivatives are right at a tie.
    is_larger = x > y
    high, low = choose(is_larger, x, y), choose(is_larger, y, x)
    gap = choose((x == y) & call(np.isinf, x), 0, low - high)
    if log_of_base == 1:
        return high + call(np.log1p, call(np.exp, gap))
    return high + call(np.log1p, call(np.exp, gap * log_of_base)) / log_of_base


formula(np.logaddexp)(lambda x, y: _log_of_sum(x, y, 1))
formula(np.logaddexp2)(lambda x, y: _log_of_sum(x, y, math.log(2)))
