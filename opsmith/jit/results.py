"""Builds a call's result. What the function made itself is made anew, and what it was given is the caller's."""

from __future__ import annotations

import copy
import enum
import functools
import gc
import operator
import types
from collections.abc import Callable, Iterator, MappingView, Sequence
from typing import Any

import numpy as np

from opsmith.jit.conversion import kinds
from opsmith.jit.conversion.arrays import ArrayArgument, is_array, number_of
from opsmith.jit.conversion.functions import is_converted, outer_variables
from opsmith.jit.conversion.guards import CONTAINERS, MISSING, PLAIN
from opsmith.jit.conversion.state import TraceState, cell_value
from opsmith.jit.structure import Builder, Call, base_of, flatten, plain_builder, rebuild
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import TensorBase

_NEW_UNLESS_REACHED = (*CONTAINERS, tuple, frozenset, Iterator, functools.partial)
_SUSPENDED = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)


class Template:
    """A trace's result, and its stores: the setters that are to be called after each run, each with its value.

    `given` has the objects that stood for the arguments. A run has to supply a tensor for each of `values`.
    """

    def __init__(
        self,
        trace: TraceState,
        result: object,
        stores: Sequence[tuple[Callable[[Any], None], object]] = (),
        given: Sequence[object] = (),
    ) -> None:
        positions = {id(thing): at for at, thing in enumerate(given) if _has_identity(thing)}
        self._setters = [setter for setter, _ in stores]
        self._has_stores = bool(stores)
        root = [result, *(value for _, value in stores)] if stores else result
        remaker = _Remaker(trace, set(positions))
        self._leaves, _, self._structure = flatten(root, remaker)
        self.is_complete = not remaker.has_failed  # a generator, say, cannot be made anew
        try:
            rebuild(self._structure, self._leaves)
        except NotImplementedError:
            self.is_complete = False
        self._slots = [at for at, leaf in enumerate(self._leaves) if isinstance(leaf, Value)]
        self.values: list[Value] = [self._leaves[at] for at in self._slots]
        self._numbers: list[int] = []
        self._mixed: list[tuple[int, int]] = []  # with the place of the tag among the values
        self._given: list[tuple[int, int]] = []
        for at, leaf in enumerate(self._leaves):
            if isinstance(leaf, Value) and leaf in trace.mixed:
                self._mixed.append((at, len(self.values)))
                self.values.append(trace.mixed[leaf].tag)
            elif isinstance(leaf, Value) and leaf in trace.numbers:
                self._numbers.append(at)
            elif is_array(leaf) or id(leaf) in positions:
                self._given.append((at, len(given) + number_of(leaf) if is_array(leaf) else positions[id(leaf)]))
                self._leaves[at] = None
        self._build_plain: Builder | None = None  # for tensors and constants in plain containers
        if not (self._numbers or self._mixed or self._given or stores):
            getters = {at: operator.itemgetter(index) for index, at in enumerate(self._slots)}
            leaves = (getters.get(at) or _constant(leaf) for at, leaf in enumerate(self._leaves))
            self._build_plain = plain_builder(self._structure, leaves)
        self.is_one_tensor = self._structure is None and len(self.values) == 1 and not self._numbers

    def fill(self, tensors: Sequence[Any], given: Sequence[object]) -> Any:
        """`given` has this call's arguments, and then what NumPy has computed from them."""
        if self._build_plain is not None:
            return self._build_plain(tensors)
        leaves = self._leaves.copy()
        for at, tensor in zip(self._slots, tensors, strict=False):
            leaves[at] = tensor
        for at in self._numbers:
            leaves[at] = leaves[at].item()
        for at, tag in self._mixed:
            leaves[at] = kinds.restored(leaves[at], tensors[tag])
        for at, position in self._given:
            leaves[at] = given[position]
        result = rebuild(self._structure, leaves)[0]
        if not self._has_stores:
            return result
        for setter, value in zip(self._setters, result[1:], strict=True):
            setter(value)
        return result[0]


def _constant(value: object) -> Builder:
    return lambda _: value


def _has_identity(thing: object) -> bool:
    """A call with nothing but tensors does not supply its tuple of arguments, which may be the shared empty one."""
    return not (isinstance(thing, (TensorBase, *PLAIN)) or (type(thing) is tuple and not thing))


class _Remaker:
    """Says how to take a result apart, for `flatten`. `given` has the ids of the arguments."""

    def __init__(self, trace: TraceState, given: set[int]) -> None:
        self._trace, self._given = trace, given
        self.has_failed = False
        self._cells: set[int] = set()

    def __call__(self, thing: Any) -> bool | Call:
        if isinstance(thing, (TensorBase, ArrayArgument, enum.Enum)) or self._is_callers(thing):
            return False
        if isinstance(thing, np.ndarray):
            is_view = thing.base is not None and self._is_callers(thing.base)
            return False if is_view else Call(lambda: copy.deepcopy(thing), ())
        if isinstance(thing, types.FunctionType):
            return is_converted(thing) and self._closure(thing)
        if isinstance(thing, types.CellType):
            return id(thing) in self._cells and Call(_cell, (cell_value(thing, MISSING),))
        if isinstance(thing, types.MethodType):
            return Call(types.MethodType, (thing.__func__, thing.__self__))
        if isinstance(thing, types.BuiltinMethodType) and isinstance(thing.__self__, CONTAINERS):
            return Call(getattr, (thing.__self__, thing.__name__))
        if isinstance(thing, slice):
            return Call(slice, (thing.start, thing.stop, thing.step))
        if isinstance(thing, MappingView) and base_of(type(thing)) is None:
            name = type(thing).__name__.rpartition("_")[2]
            return Call(operator.methodcaller(name), (gc.get_referents(thing)[-1],))
        if isinstance(thing, _SUSPENDED):
            self.has_failed = True
            return False
        if not (id(thing) in self._trace.made or isinstance(thing, _NEW_UNLESS_REACHED)):
            return False
        return base_of(type(thing)) is not None or self._reduced(thing)

    def _is_callers(self, thing: object) -> bool:
        return id(thing) in self._given or id(thing) in self._trace.outer

    def _closure(self, function: types.FunctionType) -> Call:
        cells, outer = function.__closure__ or (), outer_variables(function)
        pairs = zip(function.__code__.co_freevars, cells, strict=True)
        self._cells.update(id(cell) for name, cell in pairs if name not in outer)
        return Call(
            _function, (lambda: function, cells, function.__defaults__, function.__kwdefaults__, vars(function))
        )

    def _reduced(self, thing: Any) -> bool | Call:
        """For an instance of a built-in class, such as a set, a `zip` or a `partial`."""
        hasher: object = type(thing).__hash__
        is_value = hasher is not None and hasher is not object.__hash__
        if is_value and not isinstance(thing, frozenset):
            return False
        try:
            function, arguments, *rest = thing.__reduce_ex__(4)
        except TypeError:
            rest = [None, MISSING]
        if any(part is not None for part in rest[1:]):
            self.has_failed = True
            return False
        return Call(function, arguments, *rest[:1])


def _cell(value: object) -> types.CellType:
    return types.CellType() if value is MISSING else types.CellType(value)


def _function(
    model: Callable[[], types.FunctionType],
    cells: tuple[types.CellType, ...],
    defaults: tuple[object, ...] | None,
    keyword_defaults: dict[str, object] | None,
    attributes: dict[str, object],
) -> types.FunctionType:
    function = types.FunctionType(model().__code__, model().__globals__, model().__name__, defaults, cells)
    function.__kwdefaults__, function.__qualname__ = keyword_defaults, model().__qualname__
    vars(function).update(attributes)
    return function
