"""Checks that the Python state which a trace read is still as it was."""

from __future__ import annotations

import collections
import ctypes
import functools
import keyword
import operator
import types
from collections.abc import Callable, Collection
from typing import Any, Final

import numpy as np

from opsmith.jit.conversion.fields import Field, attribute_fields, dict_fields
from opsmith.jit.conversion.gathered import GatheredGuards

MISSING: Final[Any] = object()
CONTAINERS = (list, dict, set, collections.deque, bytearray)
PLAIN = (bool, int, float, complex, str, bytes, range, np.generic, type(None))
_WARM = 8  # checks, after which the guards are compiled
_FEWEST_GATHERED = 64  # fewer guards are checked sooner than a gather starts
Namer = Callable[[object], str]  # gives the name under which compiled code finds an object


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


class Guard:
    """One fact about Python state."""

    may_settle = False  # whether merely reading the state may change it once, as it fills a cache

    def holds(self) -> bool:
        raise NotImplementedError

    def fields(self) -> list[Field] | None:
        """Words of memory, one of which changes whenever the state does. None if there are none such."""
        return None

    def lines(self, name: Namer) -> list[str]:
        """Code that returns False unless it holds. The usual case, in which nothing was assigned, makes no call."""
        return [f"if not {name(self.holds)}(): return False"]

    def _unless(self, unchanged: str, name: Namer) -> list[str]:
        return [f"if not ({unchanged} or {name(self.holds)}()): return False"]


class ResultGuard(Guard):
    """A function with no effects gives the same result."""

    def __init__(self, reader: Callable[[], object]) -> None:
        self._reader = reader
        self._result = self._read()

    def _read(self) -> object:
        result = self._reader()
        return tuple(result.items()) if isinstance(result, dict) else result

    def holds(self) -> bool:
        return same(self._read(), self._result)


class AttributeGuard(Guard):
    def __init__(self, owner: object, attribute: str) -> None:
        self.owner, self.attribute = owner, attribute
        self.value = self.read()

    def read(self) -> object:
        try:
            return getattr(self.owner, self.attribute, MISSING)
        except ValueError:  # an empty cell
            return MISSING

    def holds(self) -> bool:
        return same(self.read(), self.value)

    def fields(self) -> list[Field] | None:
        return attribute_fields(self.owner, self.attribute, self.value)

    def lines(self, name: Namer) -> list[str]:
        attribute, value = self.attribute, self.value
        if value is MISSING or not (attribute.isascii() and attribute.isidentifier()) or keyword.iskeyword(attribute):
            return super().lines(name)
        found = f"{name(self.owner)}.{attribute}"
        if isinstance(value, (types.MethodType, types.BuiltinMethodType)):  # each read binds it anew
            return self._unless(f"{name(value.__eq__)}({found}) is True", name)
        return self._unless(f"{found} is {name(value)}", name)


class GlobalGuard(Guard):
    def __init__(self, names: dict[str, object], key: str) -> None:
        self.names, self.key, self.value = names, key, names.get(key, MISSING)

    def holds(self) -> bool:
        return same(self.names.get(self.key, MISSING), self.value)

    def fields(self) -> list[Field] | None:
        is_module = "__spec__" in self.names  # a script's loop assigns to its globals at every turn
        return None if is_module else dict_fields(self.names)

    def lines(self, name: Namer) -> list[str]:
        names, key = name(self.names), name(self.key)
        if self.value is MISSING:
            return self._unless(f"{key} not in {names}", name)
        return self._unless(f"{names}[{key}] is {name(self.value)}", name)


class ItemsGuard(Guard):
    """A container, or a view of a dict, has the same items in the same order."""

    def __init__(self, items: Collection[object]) -> None:
        self.items, self.saved = items, list(items)

    def holds(self) -> bool:
        items, saved = self.items, self.saved
        return len(items) == len(saved) and (all(map(operator.is_, items, saved)) or all(map(same, items, saved)))

    def fields(self) -> list[Field] | None:
        return dict_fields(self.items)


class _JoinedItemsGuard(Guard):
    """Many containers in one tuple, whose items' identities are compared as one block of memory."""

    def __init__(self, guards: list[ItemsGuard]) -> None:
        self._guards = guards
        self._saved = tuple(item for guard in guards for item in (*guard.saved, MISSING))
        self._addresses = _addresses_in(self._saved)

    def lines(self, name: Namer) -> list[str]:
        joined = "".join(f"*{name(guard.items)}, {name(MISSING)}, " for guard in self._guards)
        unchanged = f"{name(_addresses_in)}(items) == {name(self)}._addresses"
        return [f"items = ({joined})", f"if not ({unchanged} or {name(self._accepts)}(items)): return False"]

    def _accepts(self, items: tuple[object, ...]) -> bool:
        """Equal items take the place of the old ones, so that the next comparison is quick again."""
        if not same(items, self._saved):
            return False
        self._saved, self._addresses = items, _addresses_in(items)
        return True


@functools.lru_cache(maxsize=256)
def _pointers(count: int) -> type[ctypes.Array[ctypes.c_void_p]]:
    return ctypes.c_void_p * count


def _addresses_in(items: tuple[object, ...]) -> bytes:
    return bytes(_pointers(len(items)).from_address(id(items) + tuple.__basicsize__))


class ArrayGuard(Guard):
    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self._array, self._form = array, (array.shape, array.dtype)
        self._saved = bytearray(self._bytes())

    def _bytes(self) -> bytes | memoryview:
        array = np.asarray(self._array)
        if array.flags.c_contiguous and array.size and not array.dtype.hasobject:
            return array.reshape(-1).view(np.uint8).data
        return array.tobytes()

    def holds(self) -> bool:
        now: object = self._bytes()
        return (self._array.shape, self._array.dtype) == self._form and self._saved == now


class _Never(Guard):
    may_settle = True

    def holds(self) -> bool:
        return False


class Guards:
    def __init__(self) -> None:
        self._guards: list[Guard] = []
        self._compiled: Callable[[], bool] | None = None
        self._checks = 0
        self._restless: set[Guard] = set()  # whose fields change too often to be of use

    def add(self, guard: Guard) -> None:
        self._guards.append(guard)
        self._compiled, self._checks = None, 0

    def never_hold(self) -> None:
        """For a trace that depends on state which cannot be checked, or has effects which only tracing repeats."""
        self.add(_Never())

    def hold(self) -> bool:
        if self._compiled is None:
            self._checks += 1
            if self._checks < _WARM:
                return all(map(_holds, self._guards))
            self._compiled = self._compile()
        try:
            return self._compiled()
        except Exception:  # something is gone, or has another length; tracing again reports it if that is an error
            return False

    def broken(self) -> set[Guard]:
        """Those whose state has been written."""
        return {guard for guard in self._guards if not (guard.may_settle or _holds(guard))}

    def _compile(self) -> Callable[[], bool]:
        names: dict[str, Any] = {}

        def name(thing: object) -> str:
            names[key := f"k{id(thing)}"] = thing
            return key

        gathered = self._with_fields()
        rest = [guard for guard in self._guards if guard not in gathered]
        filled = [guard for guard in rest if isinstance(guard, ItemsGuard) and guard.saved]
        guards = [guard for guard in rest if not isinstance(guard, ItemsGuard)]
        empty = tuple(guard.items for guard in rest if isinstance(guard, ItemsGuard) and not guard.saved)
        if filled:
            guards.append(_JoinedItemsGuard(filled))
        lines = [line for guard in guards for line in guard.lines(name)]
        if empty:  # each layer has several tables of hooks
            lines.append(f"if any({name(empty)}): return False")
        outcome = f"{name(GatheredGuards(gathered, self._stop_gathering).hold)}()" if gathered else "True"
        exec("\n ".join(["def hold():", *lines, f"return {outcome}"]), names)
        hold: Callable[[], bool] = names["hold"]
        return hold

    def _with_fields(self) -> dict[Guard, list[Field]]:
        found = {guard: fields for guard in self._guards if guard not in self._restless and (fields := guard.fields())}
        return found if len(found) >= _FEWEST_GATHERED else {}

    def _stop_gathering(self, guards: Collection[Guard]) -> None:
        self._restless.update(guards)
        self._compiled = None


def _holds(guard: Guard) -> bool:
    try:
        return guard.holds()
    except Exception:
        return False
