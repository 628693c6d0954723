"""NumPy's functions of single numbers, in plain Python.

Numba lacks some of them and allocates for others. Written out, they keep float32 and can be differentiated.
"""

from __future__ import annotations

import math
import types
from typing import Any

import numpy as np


def _maximum(a: float, b: float) -> float:
    return max(b, a) if b != b else max(a, b)  # `max` keeps a NaN only if it comes first


def _minimum(a: float, b: float) -> float:
    return min(b, a) if b != b else min(a, b)


def _clip(a: float, low: float | None, high: float | None) -> float:
    if low is not None:
        a = _maximum(a, low)
    if high is not None:
        a = _minimum(a, high)
    return a


def _where(condition: bool, a: float, b: float) -> float:
    return a if condition else b


def _square(a: float) -> float:
    return a * a


def _negative(a: float) -> float:
    return -a


_STAND_INS: dict[Any, Any] = {
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.clip: _clip,
    np.where: _where,
    np.square: _square,
    np.negative: _negative,
}
# The same function under another name: the one that Numba, the vector maths and the derivative rules know.
_SYNONYMS: dict[Any, Any] = {
    **{getattr(np, f"arc{name}"): getattr(math, f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{getattr(np, f"arc{name}"): getattr(math, f"a{name}") for name in ("sinh", "cosh", "tanh")},
    np.power: pow,
    math.exp2: np.exp2,
    math.cbrt: np.cbrt,
    math.fmod: np.fmod,
}


def stand_in(callee: Any, count: int) -> Any:
    """What to call in place of `callee`, which is given `count` arguments by position."""
    found = next((new for old, new in (_STAND_INS | _SYNONYMS).items() if old is callee), callee)
    is_written_out = found is not callee and isinstance(found, types.FunctionType)
    return callee if is_written_out and found.__code__.co_argcount != count else found
