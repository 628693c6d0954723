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
_flat, _call, _is = itertools.chain.from_iterable, operator.call, operator.is_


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
    """Kept as flat lists, so that the usual check, in which every object is the same one, runs no Python loop."""

    def __init__(self) -> None:
        self._readers: list[Callable[[], Any]] = []
        self._read: list[Any] = []
        self._makers: list[Callable[[], Any]] = []  # readers that make a new but equal object each time
        self._made: list[Any] = []
        self._sized: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._views: list[Collection[Any]] = []
        self._items: list[Any] = []

    def hold(self) -> bool:
        try:
            if list(map(len, self._sized)) != self._sizes or list(map(_call, self._makers)) != self._made:
                return False
            if all(map(_is, map(_call, self._readers), self._read)) and all(map(_is, _flat(self._views), self._items)):
                return True
            read, items = list(map(_call, self._readers)), list(_flat(self._views))
        except (ValueError, TypeError):  # an emptied cell, or an array where a method was
            return False
        if not all(map(same, read + items, self._read + self._items)):
            return False
        self._read, self._items = read, items
        return True

    def add(self, reader: Callable[[], Any]) -> None:
        value = reader()
        is_made = isinstance(value, (types.MethodType, types.BuiltinMethodType))
        (self._makers if is_made else self._readers).append(reader)
        (self._made if is_made else self._read).append(value)

    def add_container(self, container: Any, *, keys: bool = True) -> None:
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
