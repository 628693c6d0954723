"""Bounds on what an elementwise body returns, found by calling it on intervals."""

from __future__ import annotations

import math
import threading
import types
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic
from opsmith.runtime.compiler.names import MISSING, helper_function, look_up
from opsmith.runtime.dtypes import DType

_HUGE, _TINY = 1e37, 1e-37  # float32 arithmetic may overflow beyond the one, and flush to zero below the other
_EXACT = 1 << 24  # whole numbers up to this are not rounded
_ROUNDING = 2.0**-18
_MOST_PATHS = 64


class _Path(threading.local):
    """The way that one call takes at the branches that the intervals leave open."""

    choices: list[bool]
    taken: int


_path = _Path()


class Interval:
    """The numbers from `low` to `high`. Only the interval from -inf to inf includes NaN."""

    __slots__ = ("high", "low")

    def __init__(self, low: float, high: float) -> None:
        is_known = low <= high
        self.low, self.high = (low, high) if is_known else (-math.inf, math.inf)

    @property
    def is_unknown(self) -> bool:
        return self.low == -math.inf and self.high == math.inf

    @property
    def is_finite(self) -> bool:
        return -math.inf < self.low and self.high < math.inf

    @property
    def is_zero(self) -> bool:
        return self.low == self.high == 0

    @property
    def has_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def reciprocal(self) -> Interval:
        return UNKNOWN if self.has_zero else _rounded(1 / self.high, 1 / self.low, is_exact=False)

    def stored(self, dtype: DType) -> Interval:
        """After a conversion to `dtype`."""
        if dtype.kind == "bool":
            return self != 0
        if dtype.kind == "int":
            whole = every(dtype)
            fits = whole.low <= self.low and self.high <= whole.high
            return Interval(math.trunc(self.low), math.trunc(self.high)) if fits else whole
        if dtype.is_half:
            return _rounded(self.low, self.high, False, 2.0**-7, *((65000, 1e-7) if dtype == "float16" else ()))
        return _rounded(float(self.low), float(self.high))

    def __bool__(self) -> bool:
        if self.is_zero or not self.has_zero:
            return not self.is_zero
        if _path.taken == len(_path.choices):
            _path.choices.append(True)
        _path.taken += 1
        return _path.choices[_path.taken - 1]

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __abs__(self) -> Interval:
        ends = abs(self.low), abs(self.high)
        return UNKNOWN if self.is_unknown else Interval(0 if self.has_zero else min(ends), max(ends))

    def __add__(self, other: Operand) -> Interval:
        other = as_interval(other)
        if math.isnan(self.low + other.high) or math.isnan(self.high + other.low) or _any_unknown(self, other):
            return UNKNOWN
        return _rounded(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Operand) -> Interval:
        return self + -as_interval(other)

    def __rsub__(self, other: Operand) -> Interval:
        return -self + other

    def __mul__(self, other: Operand) -> Interval:
        other = as_interval(other)
        if (self.has_zero and not other.is_finite) or (other.has_zero and not self.is_finite):
            return UNKNOWN
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return _rounded(min(ends), max(ends))

    def __truediv__(self, other: Operand) -> Interval:
        return self * as_interval(other).reciprocal()

    def __rtruediv__(self, other: Operand) -> Interval:
        return self.reciprocal() * other

    def __floordiv__(self, other: Operand) -> Interval:
        other = as_interval(other)
        if not _are_integers(self, other) or other.has_zero:
            return UNKNOWN
        ends = [a // b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(min(ends), max(ends))

    def __mod__(self, other: Operand) -> Interval:
        other = as_interval(other)
        if not _are_integers(self, other) or other.low <= 0:
            return UNKNOWN
        if other.low == other.high and self.low // other.low == self.high // other.low:
            return Interval(self.low % other.low, self.high % other.low)
        return Interval(0, other.high - 1)

    def __lt__(self, other: Operand) -> Interval:
        other = as_interval(other)
        return _truth(self, other, always=self.high < other.low, never=self.low >= other.high)

    def __le__(self, other: Operand) -> Interval:
        other = as_interval(other)
        return _truth(self, other, always=self.high <= other.low, never=self.low > other.high)

    def __gt__(self, other: Operand) -> Interval:
        return as_interval(other) < self

    def __ge__(self, other: Operand) -> Interval:
        return as_interval(other) <= self

    def __eq__(self, other: Operand) -> Interval:  # type: ignore[override]
        other = as_interval(other)
        always = self.low == self.high == other.low == other.high
        return _truth(self, other, always=always, never=self.high < other.low or other.high < self.low)

    def __ne__(self, other: Operand) -> Interval:  # type: ignore[override]
        if other is self and not self.is_unknown:  # the test for NaN
            return FALSE
        return 1 - (self == other)

    def __and__(self, other: Operand) -> Interval:
        other = as_interval(other)
        return self * other if _are_flags(self, other) else UNKNOWN

    def __or__(self, other: Operand) -> Interval:
        other = as_interval(other)
        return _largest(self, other) if _are_flags(self, other) else UNKNOWN

    def __xor__(self, other: Operand) -> Interval:
        other = as_interval(other)
        return self != other if _are_flags(self, other) else UNKNOWN

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


class _Undecided(Interval):
    """The result of one comparison, which is the same at every branch that tests it."""

    outcome: bool | None = None

    def __bool__(self) -> bool:
        if self.outcome is None:
            self.outcome = super().__bool__()
        return self.outcome


Operand = Interval | float
UNKNOWN, FALSE, TRUE, EITHER = Interval(-math.inf, math.inf), Interval(0, 0), Interval(1, 1), Interval(0, 1)


def every(dtype: DType) -> Interval:
    if dtype.kind == "int":
        return Interval(int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max))
    return EITHER if dtype.kind == "bool" else UNKNOWN


def as_interval(value: Operand) -> Interval:
    return value if isinstance(value, Interval) else _rounded(value, value)


def _rounded(
    low: float, high: float, is_exact: bool = True, error: float = _ROUNDING, huge: float = _HUGE, tiny: float = _TINY
) -> Interval:
    """With room for the rounding of a float, or the wrapping of an integer."""
    if isinstance(low, int) and isinstance(high, int):
        return Interval(int(low), int(high)) if low >= -(1 << 63) and high < 1 << 63 else UNKNOWN

    def below(end: float) -> float:
        if not math.isfinite(end) or end == 0 or (is_exact and abs(end) <= _EXACT and end == int(end)):
            return end
        if abs(end) > huge:
            return huge if end > 0 else -math.inf
        return 0.0 if 0 < end < tiny else end - abs(end) * error - tiny

    return Interval(below(float(low)), -below(-float(high)))


def _any_unknown(*values: Interval) -> bool:
    return any(x.is_unknown for x in values)


def _are_integers(*values: Interval) -> bool:
    return all(isinstance(x.low, int) and isinstance(x.high, int) for x in values)


def _are_flags(*values: Interval) -> bool:
    return all(x.low >= 0 and x.high <= 1 for x in values)


def _truth(a: Interval, b: Interval, *, always: bool, never: bool) -> Interval:
    if _any_unknown(a, b) or not (always or never):
        return _Undecided(0, 1)
    return TRUE if always else FALSE


def _largest(a: Operand, b: Operand) -> Interval:
    a, b = as_interval(a), as_interval(b)
    return UNKNOWN if _any_unknown(a, b) else Interval(max(a.low, b.low), max(a.high, b.high))


def _increasing(function: Callable[[float], float]) -> Callable[[Operand], Interval]:
    def bounds(x: Operand) -> Interval:
        x = as_interval(x)
        with np.errstate(all="ignore"):
            ends = float(function(x.low)), float(function(x.high))
        return UNKNOWN if x.is_unknown else _rounded(*ends, is_exact=False)

    return bounds


def _is_infinite(x: Operand) -> Interval:
    x = as_interval(x)
    return FALSE if x.is_finite else TRUE if x.low == x.high else EITHER


def _is_nan(x: Operand) -> Interval:
    return EITHER if as_interval(x).is_unknown else FALSE


_FUNCTIONS: dict[object, Callable[..., Interval]] = {
    **{
        getattr(home, name): _increasing(getattr(np, name))
        for home in (math, np)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "tanh")
    },
    math.fabs: abs,
    math.isinf: _is_infinite,
    math.isnan: _is_nan,
    math.isfinite: lambda x: 1 - (_is_infinite(x) | _is_nan(x)),
    float: lambda x: _rounded(float(as_interval(x).low), float(as_interval(x).high)),
    max: _largest,
    min: lambda a, b: -_largest(-a, -b),
}


class Evaluator:
    """Calls copies of functions, in which the names of mathematical functions mean their bounds."""

    def __init__(self) -> None:
        self._copies: dict[types.FunctionType, types.FunctionType] = {}

    def results(self, function: types.FunctionType, arguments: Sequence[object], count: int) -> list[Interval]:
        """The hull of what the function returns on every path that it may take."""
        copy, hulls = self._copy(function), list[Interval]()
        _path.choices = []
        for _ in range(_MOST_PATHS):
            _path.taken = 0
            try:
                returned = copy(*arguments)
                values = [as_interval(x) for x in (returned if isinstance(returned, tuple) else (returned,))]
            except Exception:  # it raises, or does something that has no rule here
                break
            hulls = [x.hull(y) for x, y in zip(values, hulls or values, strict=True)]
            while _path.choices and not _path.choices[-1]:
                _path.choices.pop()
            if not _path.choices:
                return hulls
            _path.choices[-1] = False
        return [UNKNOWN] * count

    def _copy(self, function: types.FunctionType) -> types.FunctionType:
        if function not in self._copies:
            code, names = function.__code__, dict[str, object]()
            cells = tuple(types.CellType() for _ in code.co_freevars)
            copy = self._copies[function] = types.FunctionType(code, names, None, function.__defaults__, cells)
            copy.__kwdefaults__ = function.__kwdefaults__
            for name in code.co_names:
                if (value := look_up(function, name)) is not MISSING:
                    names[name] = self._meaning(value, code.co_names)
            for cell, name in zip(cells, code.co_freevars, strict=True):
                cell.cell_contents = self._meaning(look_up(function, name), code.co_names)
        return self._copies[function]

    def _meaning(self, value: object, attributes: Sequence[str]) -> object:
        if isinstance(value, types.ModuleType):
            known = {name: vars(value)[name] for name in attributes if name in vars(value)}
            return types.SimpleNamespace(**{name: self._meaning(x, ()) for name, x in known.items()})
        if isinstance(value, Intrinsic):
            return lambda *arguments: UNKNOWN
        if helper := helper_function(value):
            return self._copy(helper)
        if callable(value):  # `isinstance` or NumPy would take an interval for something else
            return value if value in (abs, bool, range) else _FUNCTIONS.get(value)
        return value
