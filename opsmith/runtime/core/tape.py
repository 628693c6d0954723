"""Records what some code computes from a few integers, so that it can be repeated for others without that code.

The code runs on `Traced` numbers. Each operation on one is a step on a tape. Whatever lets the code see a value, such
as a comparison or `range(n)`, is a *guard*: the tape holds only for inputs that give the same answer there.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeGuard, TypeVar, cast

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Function = Callable[..., object]
T = TypeVar("T")
R = TypeVar("R")
# `function(values[left], values[right])`, or with the constant if there is no `right`.
Step = tuple[_Function, int, int | None, Hashable]


class Untraceable(BaseException):
    """The code has done something that a tape cannot repeat. No `except Exception` in that code may stop this."""


class Tape:
    def __init__(self, inputs: Sequence[int]) -> None:
        self.inputs = [cast(int, Traced(self, at, value)) for at, value in enumerate(inputs)]
        self.sections: list[tuple[list[Step], Hashable]] = []  # each ends with a guard, and has its answer
        self.steps: list[Step] = []  # after the last guard
        self._count = len(inputs)
        self._done: dict[object, object] = {}
        self._known: dict[int, object] = {}  # the values that a guard has fixed

    def apply(self, function: _Function, left: Traced, right: object, *, guards: bool = False) -> object:
        """The result of a step. The function must have no effects, and `right` is traced or else hashable."""
        if type(right) is Traced and right._tape is not self:
            raise Untraceable
        if type(right) is Traced and right._at in self._known:
            right = right._value
        traced = right if type(right) is Traced else None
        if left._at in self._known and traced is None:
            return function(left._value, right)
        step: Step = (function, left._at, None, right) if traced is None else (function, left._at, traced._at, None)
        key = step, repr(right) if type(right) is float else type(right)  # 0, 0.0 and -0.0 give different results
        if key not in self._done:
            value = function(left._value, right if traced is None else traced._value)
            self.steps.append(step)
            self._done[key] = value if guards else Traced(self, self._count, value)
            self._count += 1
            if guards:
                self.sections.append((self.steps, value))
                self.steps = []
                if function is _itself or (function is operator.eq and value and traced is None):
                    self._known[left._at] = left._value
        return self._done[key]


def _itself(value: object, _: None) -> object:
    return value


def _is_number(value: object) -> bool:
    """NumPy's scalars would answer with types of their own."""
    if isinstance(value, (np.generic, np.ndarray)):
        raise Untraceable
    return type(value) is Traced or isinstance(value, (int, float))


def _arithmetic(
    function: _Function, neutral: int | None = None, *, commutes: bool = False
) -> tuple[Callable[[Traced, object], object], Callable[[Traced, object], object]]:
    """The method and its reflection."""

    def swapped(a: object, b: object) -> object:
        return function(b, a)

    def method(self: Traced, other: object) -> object:
        if type(other) is int and other == neutral and type(self._value) is int:
            return self
        if type(other) is int and other == 0 and function is operator.mul and type(self._value) is int:
            return 0
        return self._tape.apply(function, self, other) if _is_number(other) else NotImplemented

    def reflection(self: Traced, other: object) -> object:
        return self._tape.apply(swapped, self, other) if _is_number(other) else NotImplemented

    return method, method if commutes else reflection


def _comparison(function: _Function) -> Callable[[Traced, object], bool]:
    def method(self: Traced, other: object) -> bool:
        answer = self._tape.apply(function, self, other, guards=True) if _is_number(other) else NotImplemented
        return cast(bool, answer)

    return method


def _unary(function: _Function) -> Callable[[Traced], object]:
    def step(value: object, _: None) -> object:
        return function(value)

    return lambda self: self._tape.apply(step, self, None)


def _refuse(*_: object) -> NoReturn:
    raise Untraceable


class Traced:
    """Passes for an instance of its value's class, but is no subclass, so that C code cannot read it unseen.

    It cannot be hashed. So it never gets into a cache, and no set hides that it was compared.
    """

    __slots__ = ("_at", "_tape", "_value")
    __array_ufunc__ = None

    def __init__(self, tape: Tape, at: int, value: object) -> None:
        self._tape, self._at, self._value = tape, at, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    __add__, __radd__ = _arithmetic(operator.add, 0, commutes=True)
    __sub__, __rsub__ = _arithmetic(operator.sub, 0)
    __mul__, __rmul__ = _arithmetic(operator.mul, 1, commutes=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, 1)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)
    __and__, __rand__ = _arithmetic(operator.and_, commutes=True)
    __neg__, __abs__, bit_length = _unary(operator.neg), _unary(abs), _unary(int.bit_length)
    __ceil__, __floor__ = map(_unary, (math.ceil, math.floor))
    __eq__, __lt__, __gt__ = map(_comparison, (operator.eq, operator.lt, operator.gt))
    __le__, __ge__ = map(_comparison, (operator.le, operator.ge))
    __hash__ = __repr__ = __format__ = __pow__ = __rpow__ = __or__ = __ror__ = __round__ = __reduce_ex__ = _refuse

    def __divmod__(self, other: int) -> tuple[object, object]:
        return self // other, self % other

    def __bool__(self) -> bool:
        return self != 0

    def _fixed(self) -> int:
        return cast(int, self._tape.apply(_itself, self, None, guards=True))

    def __index__(self) -> int:
        return operator.index(self._fixed())

    def __int__(self) -> int:
        return int(self._fixed())

    def __float__(self) -> float:
        return float(self._fixed())

    def __array__(self, dtype: None = None, copy: bool | None = None) -> NDArray[np.generic]:
        return np.array(self._fixed(), dtype)


def traceable(function: Callable[[T], R]) -> Callable[[T], R]:
    """Makes a function of one number a single step. It must have no effects."""
    step = _unary(function)
    return lambda value: cast(R, step(cast(Traced, value))) if type(value) is Traced else function(value)


def is_free(value: object) -> TypeGuard[Traced]:
    """Whether it is traced, and no guard has fixed it."""
    return type(value) is Traced and value._at not in value._tape._known
