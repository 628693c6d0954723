"""Python's maths with the manners of compiled code: NaN or an infinity where Python would raise."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]


def _quiet(function: Function, fallback: Function) -> Function:
    @functools.wraps(function)
    def quiet(*arguments: Any) -> Any:
        try:
            result = function(*arguments)
        except (ArithmeticError, ValueError):
            if not all(isinstance(argument, (int, float, np.generic)) for argument in arguments):
                raise
            with np.errstate(all="ignore"):
                return np.asarray(fallback(*arguments)).item()
        return math.nan if isinstance(result, complex) else result  # as from (-8.0) ** 0.5

    return quiet


def _log(x: float, base: float = math.e) -> Any:
    return np.log(x) / np.log(base)


def _gamma(x: float) -> float:
    return math.copysign(math.inf, x) if x >= 0 else math.nan


def _keeping_floats(rounding: Function) -> Function:
    def rounded(x: Any, *digits: int) -> Any:
        if digits or not isinstance(x, (float, np.floating)):
            return rounding(x, *digits)
        return math.copysign(rounding(x), x) if math.isfinite(x) else x

    return rounded


divide = _quiet(operator.truediv, np.divide)
floor_divide = _quiet(operator.floordiv, np.floor_divide)
remainder = _quiet(operator.mod, np.remainder)
power = _quiet(operator.pow, np.float_power)

_ROUNDINGS: tuple[Function, ...] = (math.floor, math.ceil, math.trunc, round)
_SAME_NAME = ("sqrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "fmod")
_FALLBACKS: dict[Function, Function] = {
    **{getattr(math, name): getattr(np, name) for name in _SAME_NAME},
    **{getattr(math, f"a{name}"): getattr(np, f"arc{name}") for name in ("sin", "cos", "cosh", "tanh")},
    **dict.fromkeys((*_ROUNDINGS, int), lambda x: np.float64(x).astype(np.int64)),
    math.log: _log,
    math.pow: np.float_power,
    math.ldexp: np.ldexp,
    math.gamma: _gamma,
    math.lgamma: lambda x: math.inf,
}

# What to call in place of each function: in a kernel, and in an elementwise body, where rounding gives floats.
FUNCTIONS: dict[Function, Function] = {old: _quiet(old, new) for old, new in _FALLBACKS.items()} | {pow: power}
FUNCTIONS[math.trunc] = FUNCTIONS[int]  # NumPy's float32 has no `__trunc__`
SCALAR_FUNCTIONS = FUNCTIONS | {rounding: _keeping_floats(rounding) for rounding in _ROUNDINGS}
