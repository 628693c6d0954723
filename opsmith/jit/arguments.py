"""The arguments of a call, as tensors, NumPy arrays and a description of all the rest."""

from __future__ import annotations

import dataclasses
import enum
import sys
import types
from collections.abc import Container
from typing import Any

import numpy as np

from opsmith.jit.conversion.guards import CONTAINERS
from opsmith.jit.structure import attributes_of, base_of, flatten, items_of
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.user_lines import is_library_file
from opsmith.runtime.tensor import Tensor, TensorBase

_EXACT = frozenset([bool, int, str, bytes, type(None), type(...)])
_BY_TEXT = frozenset([float, complex, range, Meta])  # which tells -0.0 from 0.0, and matches NaNs
_MOST_PARTS = 10_000  # of an object of the user's that is searched for tensors


class Arguments:
    """`by_identity` has the ids of objects that are not to be taken apart."""

    def __init__(self, args: tuple[object, ...], kwargs: dict[str, object], by_identity: Container[int]) -> None:
        self._by_identity = by_identity
        self.unopened: dict[int, object] = {}  # objects of the user's that were searched in vain
        self.leaves, self.opened, self.structure = flatten((args, kwargs), self._opens)
        self.objects = [*self.opened, *self.leaves]
        self.tensors: list[Tensor] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.sets: list[Any] = []  # which are described by value, and so traced as copies
        first: dict[int, int] = {}
        described: list[object] = []
        for position, leaf in enumerate(self.leaves):
            if isinstance(leaf, (Tensor, np.ndarray, set, bytearray)) and id(leaf) in first:
                described.append(first[id(leaf)])
                continue
            first[id(leaf)] = position
            if isinstance(leaf, Tensor):
                self.tensors.append(leaf)
                described.append(position)
            elif isinstance(leaf, np.ndarray):
                self.arrays.append(leaf)
                described.append((type(leaf), leaf.dtype))  # its shape may be left open by an InputSpec
            elif id(leaf) in by_identity:
                described.append(_Same(leaf))
            else:
                described.append(_described(leaf))
                if type(leaf) in (set, bytearray):
                    self.sets.append(leaf)
        self.described = tuple(described)

    def instances(self) -> list[object]:
        """The objects that were taken apart, other than containers."""
        return [thing for thing in self.opened if not isinstance(thing, (*CONTAINERS, tuple))]

    def _opens(self, thing: Any) -> bool:
        kind = type(thing)
        if kind is Tensor or kind in _EXACT or id(thing) in self._by_identity:
            return False
        if kind is tuple or kind is list or (kind is dict and not thing):
            return True
        if not _is_data(kind):
            return False
        if isinstance(thing, dict):  # a tensor is a key by its identity
            return not any(isinstance(key, TensorBase) for key in thing)
        if base_of(kind) is not object or dataclasses.is_dataclass(kind):
            return True
        if not _is_batch(thing):
            self.unopened[id(thing)] = thing
            return False
        return True


def describe_flat(args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[object, ...] | None:
    """A quicker description, for a call with nothing but tensors and plain values. None for any other."""
    described: list[object] = [*kwargs]
    for value in (*args, *kwargs.values()):
        if isinstance(value, Tensor):
            described.append(None)
        elif type(value) in _EXACT or type(value) is float:
            described.append(_described(value))
        else:
            return None
    return tuple(described)


def _is_data(kind: type) -> bool:
    """Whether a copy can stand for an instance."""
    if (base := base_of(kind)) is None or kind is Meta:
        return False
    if base is not object:
        return True
    if issubclass(kind, (TensorBase, Layer, enum.Enum)) or hasattr(kind, "__del__"):
        return False
    if any(parent.__module__.startswith("opsmith.") for parent in kind.__mro__):
        return False
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ in ("collections", "types") or not (file and is_library_file(file))


def _is_batch(thing: object) -> bool:
    """Whether it holds tensors or arrays, and no part of a model."""
    pending, seen, found = [thing], {id(thing)}, False
    while pending and len(seen) <= _MOST_PARTS:
        part = pending.pop()
        if isinstance(part, Layer) or (isinstance(part, Tensor) and type(part) is not Tensor):
            return False
        if isinstance(part, (Tensor, np.ndarray)):
            found = True
        elif _is_data(type(part)):
            inner = {id(item): item for item in (*items_of(part), *attributes_of(part).values())}
            pending += [item for key, item in inner.items() if key not in seen]
            seen.update(inner)
    return found and not pending


class _Same:
    """Compares by identity, and keeps its object alive so that the identity is not reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _described(leaf: Any) -> object:
    kind = type(leaf)
    if kind in _EXACT:
        return kind, leaf
    if kind in _BY_TEXT:
        return kind, repr(leaf)
    if isinstance(leaf, np.generic):
        return kind, leaf.dtype, leaf.tobytes()
    if kind in (set, frozenset, bytearray, tuple):
        return kind, *map(_described, leaf)
    if kind is slice:
        return kind, *map(_described, (leaf.start, leaf.stop, leaf.step))
    return (_Same(leaf.__func__), _Same(leaf.__self__)) if kind is types.MethodType else _Same(leaf)
