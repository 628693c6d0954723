"""Takes containers and objects apart into leaves and a hashable structure, and builds them again.

An object that is met twice is built once, so identity and cycles are kept.
"""

from __future__ import annotations

import collections
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
_BASES = (object, types.SimpleNamespace, list, tuple, collections.deque, *_MAPPINGS)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Call(NamedTuple):
    """How to make an object of any other kind, as `__reduce__` says it."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    state: object = None


class Node(NamedTuple):
    kind: type
    names: tuple[str, ...]  # of the attributes, whose structures follow those of the items
    parts: tuple[Structure, ...]


Structure = Node | int | None  # None for a leaf, and a number for an object that was met before
Builder = Callable[[Any], object]


def _by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return functools.lru_cache(maxsize=1024)(function)


@_by_class
def base_of(kind: type) -> type | None:
    """The built-in class that holds an instance's items, if items and attributes are all that it consists of."""
    base = next(base for base in kind.__mro__ if not base.__flags__ & _HEAP_TYPE or base.__flags__ & _IMMUTABLE_TYPE)
    is_extension = any(inspect.isbuiltin(vars(own).get("__new__")) for own in kind.__mro__[: kind.__mro__.index(base)])
    return base if base in _BASES and not is_extension and kind is not object else None


@_by_class
def _slots(kind: type) -> dict[str, types.MemberDescriptorType]:
    members = (pair for base in reversed(kind.__mro__) for pair in vars(base).items())
    return {name: slot for name, slot in members if isinstance(slot, types.MemberDescriptorType) and name != "__dict__"}


def attributes_of(thing: object) -> dict[str, object]:
    found = dict(vars(thing)) if type(thing).__dictoffset__ else {}
    for name, slot in _slots(type(thing)).items():
        try:
            found[name] = slot.__get__(thing)
        except AttributeError:
            continue
    return found


def set_attribute(thing: object, name: str, value: object) -> None:
    """Without the class's `__setattr__` or properties."""
    if (slot := _slots(type(thing)).get(name)) is not None:
        slot.__set__(thing, value)
    else:
        vars(thing)[name] = value


def items_of(thing: Any) -> list[object]:
    base: Any = base_of(type(thing))
    if base in _MAPPINGS:
        return [*base.keys(thing), *base.values(thing)]
    if base is collections.deque:
        return [thing.maxlen, *base.__iter__(thing)]
    return list(base.__iter__(thing)) if base in (list, tuple) else []


def flatten(root: object, opens: Callable[[Any], bool | Call]) -> tuple[list[Any], list[object], Structure]:
    """The leaves, the objects that `opens` chose to take apart, and how those hold each other."""
    walk = _Walk(opens)
    return walk.leaves, walk.opened, walk.visit(root)


class _Walk:
    def __init__(self, opens: Callable[[Any], bool | Call]) -> None:
        self._opens = opens
        self._numbers: dict[int, int] = {}
        self.leaves: list[object] = []
        self.opened: list[object] = []

    def visit(self, thing: Any) -> Structure:
        if id(thing) in self._numbers:
            return self._numbers[id(thing)]
        how = self._opens(thing)
        if how is False:
            self.leaves.append(thing)
            return None
        self._numbers[id(thing)] = len(self.opened)
        self.opened.append(thing)
        if how is not True:
            return Node(Call, (), tuple(map(self.visit, how)))
        kind = type(thing)
        if kind is tuple or kind is list:
            return Node(kind, (), tuple(map(self.visit, thing)))
        if kind is dict:
            return Node(kind, (), tuple(map(self.visit, [*thing, *thing.values()])))
        attributes = attributes_of(thing)
        return Node(kind, tuple(attributes), tuple(map(self.visit, [*items_of(thing), *attributes.values()])))


def rebuild(structure: Structure, leaves: Sequence[object]) -> tuple[Any, list[object]]:
    """The root, and the new counterpart of each object that was taken apart."""
    built: list[object] = []
    return _build(structure, iter(leaves), built), built


def plain_builder(node: Structure, leaves: Iterator[Builder]) -> Builder | None:
    """A quicker `rebuild` for tuples, lists and dicts that are each met once, given a function for each leaf."""
    if node is None:
        return next(leaves)
    if isinstance(node, int) or node.names:
        return None
    kind, found = node.kind, [plain_builder(part, leaves) for part in node.parts]
    parts = [part for part in found if part is not None]
    if len(parts) < len(found):
        return None
    if kind is dict:
        pairs = list(zip(parts, parts[len(parts) // 2 :], strict=False))
        return lambda source: {key(source): value(source) for key, value in pairs}
    if kind is list:
        return lambda source: [part(source) for part in parts]
    if kind is not Call and base_of(kind) is tuple:
        return lambda source: tuple.__new__(kind, [part(source) for part in parts])
    return None


def _build(node: Structure, leaves: Iterator[object], built: list[Any]) -> Any:
    if node is None:
        return next(leaves)
    if isinstance(node, int):
        if built[node] is None:
            raise NotImplementedError("to_static: a tuple or a function among the arguments or results holds itself")
        return built[node]
    kind, names, structures = node
    base: Any = base_of(kind)
    number = len(built)
    built.append(None if base is tuple else base.__new__(kind))
    parts: list[Any] = [next(leaves) if part is None else _build(part, leaves, built) for part in structures]
    items = parts[: len(parts) - len(names)]
    if kind is Call:
        function, arguments, state = parts
        built[number] = function(*arguments)
        if state is not None:
            built[number].__setstate__(state)
    elif base is tuple:
        built[number] = tuple.__new__(kind, items)
    elif base is list:
        list.extend(built[number], items)
    elif base is collections.deque:
        base.__init__(built[number], items[1:], items[0])
    elif base in _MAPPINGS:
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            base.__setitem__(built[number], key, value)
    if names:
        for name, value in zip(names, parts[len(items) :], strict=True):
            set_attribute(built[number], name, value)
    return built[number]
