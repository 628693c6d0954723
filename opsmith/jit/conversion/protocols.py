"""Operators, iteration and with statements: the places where Python calls an object's special methods."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.jit.conversion import arrays, calls, checks, facts, host, kinds, numbers
from opsmith.jit.conversion.errors import refusal, user_line
from opsmith.jit.conversion.guards import CONTAINERS, MISSING
from opsmith.jit.conversion.library import is_library_class
from opsmith.jit.conversion.sources import is_users
from opsmith.jit.conversion.state import active, is_traced
from opsmith.jit.conversion.watching import Depth, hand_over, watch
from opsmith.runtime import dtypes
from opsmith.runtime.ir.builder import current_block
from opsmith.runtime.tensor import Tensor, TensorBase

_ITEM_ACCESS = ("__getitem__", "__setitem__", "__delitem__", "__len__")


@dataclass
class TensorRange:
    start: Any
    stop: Any
    step: Any

    def __iter__(self) -> Iterator[Any]:
        raise refusal("a range that depends on a tensor can only be the subject of a for statement")

    __len__ = __bool__ = __reversed__ = __iter__


def special(thing: Any, name: str, *arguments: Any) -> Any:
    """The result of the user's special method, converted. MISSING if Python may as well call it."""
    if (trace := active()) is None:
        return MISSING
    method = getattr(type(thing), name, None)
    if not is_library_class(type(thing)):
        trace.guard_attribute(type(thing), name)
    if is_users(method):
        return calls.call(method, thing, *arguments)
    if method is None:
        return MISSING
    is_container = isinstance(thing, (*CONTAINERS, tuple))
    is_lookup = name == "__contains__" and isinstance(thing, (dict, set))
    if is_container and (is_lookup or name in _ITEM_ACCESS):  # its items were guarded when it was reached
        return MISSING
    depth = Depth.ITEMS if is_container and name in ("__iter__", "__add__", "__iadd__") else Depth.OPTIONS
    for operand in (thing, *arguments):
        hand_over(operand, depth)
    return MISSING


def python_truth(value: Any) -> bool:
    result = special(value, "__bool__")
    if result is MISSING and not hasattr(type(value), "__bool__"):
        result = special(value, "__len__")
    return bool(value if result is MISSING else result)


def unary(name: str, operand: Any) -> Any:
    function = getattr(operator, name)
    if kinds.is_mixed(operand):
        return kinds.apply(function, operand)
    if numbers.is_symbolic(operand):
        return numbers.apply(function, operand)
    return function(operand) if (result := special(operand, f"__{name}__")) is MISSING else result


def _contains(items: Any, item: Any) -> Any:
    if (found := special(items, "__contains__", item)) is not MISSING:
        return found if numbers.is_symbolic(found) else bool(found)
    if numbers.is_symbolic(item):
        return functools.reduce(lambda found, other: binary("or", found, binary("eq", item, other)), items, False)
    if isinstance(items, (dict, set, frozenset)):
        numbers.refuse_as_key(item)
        item = facts.as_key(items, item)
    return item in items


def _identical(a: Any, b: Any) -> Any:
    for number, other in ((a, b), (b, a)):
        if arrays.is_array(number) and (arrays.is_array(other) or isinstance(other, np.ndarray)):
            return arrays.is_same(number, other)
        if kinds.is_mixed(number) and type(other) is bool and number.size == 1:
            return binary("and", kinds.is_instance(number, bool), numbers.item(number == other))
        if isinstance(other, Tensor) and facts.is_argument(number):
            return facts.ask(number, functools.partial(operator.is_, other))
        if numbers.is_symbolic(number) and number.dtype is dtypes.bool_ and type(other) is bool:
            return numbers.apply(operator.eq, number, other)
    return a is b


def _are_shapes(a: Any, b: Any) -> bool:
    """Whether they are sequences of numbers, whose equality depends on a tensor."""
    alike = type(a) in (list, tuple) and type(a) is type(b) and len(a) == len(b)
    return alike and all(map(numbers.is_number, a + b)) and any(map(numbers.is_symbolic, a + b))


def binary(name: str, a: Any, b: Any) -> Any:
    if name in ("in", "is"):
        return _contains(b, a) if name == "in" else _identical(a, b)
    if name in ("not in", "is not"):
        return binary("eq", binary(name.replace("not", "").strip(), a, b), False)
    if name in ("eq", "ne") and _are_shapes(a, b):
        equal = functools.reduce(functools.partial(binary, "and"), map(functools.partial(binary, "eq"), a, b))
        return equal if name == "eq" else binary("eq", equal, False)
    plain = name.removeprefix("i")
    if (trace := active()) is not None:
        if plain != name and isinstance(a, CONTAINERS):
            trace.before_change(a)
        if plain == "mod" and isinstance(a, str):
            host.printable(b)
        if trace.has_arrays and (isinstance(a, TensorBase) or isinstance(b, TensorBase)):
            a, b = arrays.as_operands(a, b)
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            trace.left_numpy |= numbers.is_symbolic(a) or numbers.is_symbolic(b)
        if kinds.is_mixed(a) or kinds.is_mixed(b):
            return kinds.apply(getattr(operator, f"__{plain}__"), a, b)
        if numbers.is_symbolic(a) or numbers.is_symbolic(b):
            watch(trace, (a, b), Depth.OPTIONS)
            return numbers.apply(getattr(operator, f"__{plain}__"), a, b)
        own = f"__{name}__" if hasattr(type(a), f"__{name}__") else f"__{plain}__"
        if (result := special(a, own, b)) is not MISSING and result is not NotImplemented:
            return result
        if not isinstance(a, (*CONTAINERS, tuple)):
            hand_over(b, Depth.OPTIONS)
    return getattr(operator, f"__{name}__")(a, b)


def iterable(items: Any) -> Any:
    if trace := active():
        trace.before_advance(items)
        items = kinds.with_own_shapes(items) if kinds.is_mixed(items) else items
    if is_traced(items) and items.ndim and items.shape[0] < 0:
        raise refusal("a tensor of unknown length can only be iterated by a for statement")
    return items if (result := special(items, "__iter__")) is MISSING else result


def unpacked(items: Any) -> Any:
    """The value of an assignment to several targets, or what follows `**`. Python itself takes it apart."""
    if trace := active():
        watch(trace, items, Depth.ITEMS)
    return items


def matched(subject: Any, *patterns: object) -> Any:
    if host.holds_tensors(subject):
        raise refusal("a match statement cannot look at tensors; use if")
    if active():
        hand_over(subject, Depth.ALL)
    return subject


@dataclass
class Managed:
    """A context manager whose methods are converted."""

    manager: Any

    def __enter__(self) -> Any:
        if not hasattr(type(self.manager), "__exit__"):
            raise TypeError(f"{type(self.manager).__name__!r} object does not support the context manager protocol")
        self._start = len(current_block()._ops)
        return calls.call(type(self.manager).__enter__, self.manager)

    def __exit__(self, *details: Any) -> Any:
        if isinstance(self.manager, contextlib.suppress) and active():
            handler = checks.Handler(user_line(), vars(self.manager)["_exceptions"])
            checks.note_handler(handler, current_block()._ops[self._start :])
        return calls.call(type(self.manager).__exit__, self.manager, *details)
