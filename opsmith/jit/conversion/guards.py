"""Checks that the Python state which a trace read is still as it was."""

from __future__ import annotations

import collections
import itertools
import operator
import types
from collections.abc import Callable, Collection
from typing import Any, Final

import numpy as np

MISSING: Final[Any] = object()
CONTAINERS = (list, dict, set, collections.deque, bytearray)
PLAIN = (bool, int, float, complex, str, bytes, range, np.generic, type(None))
_LARGEST_ARRAY = 1 << 16  # elements; a larger one is guarded by identity alone
_WARM, _MOST_COMPILED = 8, 10_000
_flat, _call = itertools.chain.from_iterable, operator.call


def same(a: Any, b: Any) -> bool:
    """Identity; or for plain values, equality of type and value."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, (float, complex, np.generic)):
        return repr(a) == repr(b)  # tells -0.0 from 0.0, and matches NaNs
    return isinstance(a, (*PLAIN, types.MethodType, types.BuiltinMethodType)) and a == b


def contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class Guards:
    """Once they have held a few times, the usual case, in which every object is the same one, is compiled."""

    def __init__(self) -> None:
        self._readers: list[Callable[[], Any]] = []
        self._read: list[Any] = []
        self._makers: list[Callable[[], Any]] = []  # readers that make a new but equal object each time
        self._made: list[Any] = []
        self._sized: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._views: list[Collection[Any]] = []
        self._items: list[Any] = []
        self._unchanged: Callable[[], bool] = bool
        self._times_held = 0

    def hold(self) -> bool:
        try:
            if self._makers and list(map(_call, self._makers)) != self._made:
                return False
            return self._unchanged() or self._equal()
        except (ValueError, TypeError):  # an emptied cell, a container of another length, or an array for a method
            return False

    def _equal(self) -> bool:
        if list(map(len, self._sized)) != self._sizes:
            return False
        read, items = list(map(_call, self._readers)), list(_flat(self._views))
        pairs = read + items, self._read + self._items
        if not (all(map(operator.is_, *pairs)) or all(map(same, *pairs))):
            return False
        self._read, self._items = read, items
        self._times_held += 1
        if self._times_held == _WARM and len(items) < _MOST_COMPILED:
            self._unchanged = self._compile()
        return True

    def _compile(self) -> Callable[[], bool]:
        """Straight-line identity tests, which take a third of the time that a loop in C does."""
        names: dict[str, Any] = {}

        def name(thing: Any) -> str:
            names[key := f"k{len(names)}"] = thing
            return key

        items = iter(self._items)
        lines = [
            f"if {name(reader)}() is not {name(value)}: return False"
            for reader, value in zip(self._readers, self._read, strict=True)
        ]
        lines += [f"if {name(container)}: return False" for container in self._sized if not container]
        for view in self._views:
            lines.append("".join(f"v{index}, " for index in range(len(view))) + f"= {name(view)}")
            lines += [f"if v{index} is not {name(next(items))}: return False" for index in range(len(view))]
        exec("\n ".join(["def unchanged():", *lines, "return True"]), names)
        return names["unchanged"]  # type: ignore[no-any-return]

    def _reset(self) -> None:
        self._unchanged, self._times_held = bool, 0

    def add(self, reader: Callable[[], Any]) -> None:
        self._reset()
        value = reader()
        is_made = isinstance(value, (types.MethodType, types.BuiltinMethodType))
        (self._makers if is_made else self._readers).append(reader)
        (self._made if is_made else self._read).append(value)

    def add_container(self, container: Any, *, keys: bool = True) -> None:
        self._reset()
        self._sized.append(container)
        self._sizes.append(len(container))
        if len(container):
            views = ([container] if keys else []) + ([container.values()] if isinstance(container, dict) else [])
            self._views += views
            self._items += _flat(views)

    def add_array(self, array: np.ndarray[Any, Any]) -> None:
        if array.size <= _LARGEST_ARRAY:
            self._makers.append(lambda: (array.shape, array.dtype, array.tobytes()))
            self._made.append(self._makers[-1]())

    def never_hold(self) -> None:
        self._makers.append(bool)
        self._made.append(True)
