"""Guards all that can be reached from an object, since what unconverted code reads of it cannot be followed.

Where that includes state which Python cannot see, the guards never hold, and the function is traced at every call.
"""

from __future__ import annotations

import _thread
import contextlib
import contextvars
import enum
import functools
import gc
import inspect
import operator
import sys
import threading
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from opsmith.jit.conversion import library
from opsmith.jit.conversion.functions import is_rewritten
from opsmith.jit.conversion.guards import CONTAINERS, MISSING, PLAIN, contents
from opsmith.jit.conversion.sources import is_users
from opsmith.jit.conversion.state import TraceState, cell_value, current
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import is_parameter
from opsmith.runtime.options import CountedDict
from opsmith.runtime.tensor import Tensor, TensorBase

# Objects from here have no settings: they never change, or a program reads them as it runs.
RUNTIME: tuple[str, ...] = (
    "opsmith.runtime.",
    "opsmith.optimizer.rates",
    "opsmith.optimizer.recording",
    "opsmith.amp.casting",
)
RUNTIME += ("opsmith.distributed.reducer",)  # which tells a trace what it depends on
_STATELESS = (
    *PLAIN, enum.Enum, np.ufunc, type(np.sum), types.CodeType, types.FrameType, types.TracebackType, types.EllipsisType,
    types.NotImplementedType, types.MethodDescriptorType, types.WrapperDescriptorType, types.MemberDescriptorType,
    types.GetSetDescriptorType, _thread.LockType, type(threading.RLock()),
)  # fmt: skip
# Written in C, with no state but the objects that they refer to.
_TRANSPARENT: tuple[type, ...] = (
    functools.partial, operator.attrgetter, operator.itemgetter, operator.methodcaller, types.MappingProxyType,
    type({}.keys()), type({}.values()), type({}.items()), types.CellType, types.MethodWrapperType, slice, property,
    staticmethod, classmethod,
)  # fmt: skip
_SEEN_THROUGH = (*CONTAINERS, tuple, frozenset, np.ndarray, types.SimpleNamespace, BaseException, threading.local)
_USUALLY_OUTER = (Layer, Tensor, type, types.MappingProxyType)  # however they were come by
_SLOTS_IN_C = (types.MethodDescriptorType, types.WrapperDescriptorType)
_LAYER_TABLES = ("_parameters", "_buffers", "_transient", "_state_hooks")  # which calling a layer does not depend on


class Depth(enum.Enum):
    """How far unconverted code looks into what it is given."""

    ITEMS = enum.auto()  # it iterates, also over nested collections, and reads no other object's attributes
    CALL = enum.auto()  # it is a built-in layer's forward
    OPTIONS = enum.auto()  # it is opsmith's own, and knows nothing of the attributes of the user's layers
    ALL = enum.auto()


def hand_over(thing: object, depth: Depth) -> None:
    """Guard an object that unconverted code is about to look at."""
    trace = current()
    trace.before_advance(thing)
    watch(trace, thing, depth)


def watch(trace: TraceState, thing: object, depth: Depth, *, is_outer: bool = False) -> None:
    """What the trace has made itself is only looked through, for the outer objects that it holds."""
    _Walk(trace, depth).run([thing], is_outer)


def watch_object(trace: TraceState, thing: object, depth: Depth) -> None:
    """The same for an outer object of any class."""
    walk = _Walk(trace, depth)
    walk.run([thing] if isinstance(thing, CONTAINERS) else walk.attributes(thing, is_outer=True), is_outer=True)


class _Walk:
    def __init__(self, trace: TraceState, depth: Depth) -> None:
        self.trace, self.depth = trace, depth

    def run(self, roots: Iterable[object], is_outer: bool) -> None:
        trace, seen = self.trace, dict[int, object]()
        pending = [(root, is_outer) for root in roots]
        while pending:
            thing, is_outer = pending.pop()
            if type(thing) in PLAIN or thing is MISSING:
                continue
            is_outer = is_outer or id(thing) in trace.outer or isinstance(thing, _USUALLY_OUTER)
            is_outer = is_outer and id(thing) not in trace.made
            if trace.is_new(thing, str(self.depth)) if is_outer else id(thing) not in seen:
                seen[id(thing)] = thing
                pending += [(part, is_outer) for part in self._parts(thing, is_outer)]

    def _parts(self, thing: Any, is_outer: bool) -> Iterable[object]:
        """Guard one object if it is outer, and give those that it holds."""
        kind = type(thing)
        if isinstance(thing, TensorBase):
            return self._tensor(thing)
        if isinstance(thing, Layer):
            return self._layer(thing, is_outer)
        if isinstance(thing, (*CONTAINERS, tuple, frozenset, np.ndarray)):
            return self._container(thing, is_outer)
        if isinstance(thing, _STATELESS) or kind.__module__.startswith((*RUNTIME, "opsmith.jit.")):
            return ()
        if self.depth is Depth.ITEMS and (not hasattr(kind, "__len__") or is_users(kind.__len__)):
            return ()
        if isinstance(thing, (types.FunctionType, types.BuiltinFunctionType, types.MethodType)):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, types.ModuleType):
            parts = () if library.is_library_module(thing) else self.attributes(thing, is_outer=True)
            return [part for part in parts if not isinstance(part, types.ModuleType)]
        if not is_outer and _manages_converted_code(thing):
            return ()
        if not is_outer:
            return gc.get_referents(thing) if _is_written_in_c(kind) else self.attributes(thing, is_outer=False)
        return self._instance(thing)

    def attributes(self, thing: object, *, is_outer: bool, skipping: tuple[str, ...] = ()) -> Iterator[object]:
        yield type(thing)
        for kind in type(thing).__mro__:
            for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    if is_outer:
                        self.trace.guard_attribute(thing, name)
                    yield getattr(thing, name, None)
        if isinstance(own := getattr(thing, "__dict__", None), dict):
            if is_outer:
                self.trace.guard_attributes(thing)
            yield from [item for name, item in own.items() if name not in skipping and not str(name).startswith("__")]

    def _container(self, thing: Any, is_outer: bool) -> Iterator[object]:
        if is_outer and not isinstance(thing, (tuple, frozenset)):
            self.trace.guard_contents(thing)
        if not isinstance(thing, np.ndarray):
            yield from contents(thing)
        elif thing.dtype == object:
            yield from thing.flat
        if hasattr(thing, "__dict__") and type(thing).__module__ != "collections":
            yield from self.attributes(thing, is_outer=is_outer)

    def _tensor(self, tensor: TensorBase) -> Iterable[object]:
        """The tracer guards the shapes and flags of those that a program uses, and assignments to their options."""
        if not isinstance(tensor, Tensor) or (tensor.persistable and not is_parameter(tensor)):  # an optimizer's state
            return ()
        if self.depth is Depth.ALL:
            self.trace.guard_tensor(tensor)
            self.trace.guard_attributes(tensor, may_settle=True)
            return [item for name, item in vars(tensor).items() if not name.startswith("_")]
        options = [vars(tensor).get(name) for name in ("regularizer", "optimize_attr")]
        return [option for option in options if self.depth is Depth.OPTIONS and not isinstance(option, CountedDict)]

    def _layer(self, layer: Layer, is_outer: bool) -> Iterable[object]:
        """The user's own layers are guarded attribute by attribute, as their converted code reads them."""
        forward = inspect.unwrap(type(layer).forward)
        if self.depth is Depth.ALL or not (is_users(forward) or forward is Layer.forward):
            skipping = _LAYER_TABLES if self.depth is Depth.CALL else ()
            return self.attributes(layer, is_outer=is_outer, skipping=skipping)
        if self.depth is Depth.CALL and is_users(forward):
            return ()
        if is_outer:
            self.trace.guard_attribute(layer, "training")
        return [vars(layer).get(name) for name in ("_sub_layers", *_LAYER_TABLES)]

    def _function(self, function: Any) -> Iterable[object]:
        """What the user's functions name, and a method's object, are guarded if they run unconverted."""
        if is_users(getattr(function, "__func__", function)):
            return list(vars(function).values())
        if "<locals>" not in function.__qualname__ and library.has_hidden_state(function):
            self.trace.guards.never_hold()
        owner = getattr(function, "__self__", None)
        if isinstance(function, types.FunctionType):
            if library.package_of(function) in sys.stdlib_module_names:  # as `singledispatch` keeps its registry
                for cell in function.__closure__ or ():
                    watch(self.trace, cell_value(cell, None), self.depth, is_outer=True)
            return list(vars(function).values())
        return () if isinstance(owner, types.ModuleType) else [owner]

    def _class(self, kind: type) -> Iterator[object]:
        """A library's class is taken to stay as it is, but for the methods that converted code looks up."""
        if _is_immutable(kind) or library.is_library_class(kind):
            return
        self.trace.guard_attributes(kind, may_settle=True)
        yield from kind.__bases__
        for name, item in list(vars(kind).items()):
            is_code = hasattr(type(item), "__get__") and library.is_library_class(type(item))
            if not (is_code or name.startswith(("__", "_abc_"))):
                yield item

    def _instance(self, thing: Any) -> Iterable[object]:
        trace, kind = self.trace, type(thing)
        if isinstance(thing, (weakref.ref, contextvars.ContextVar)):
            reader = thing if isinstance(thing, weakref.ref) else functools.partial(thing.get, MISSING)
            trace.guard_result(reader)
            return [reader()]
        if hasattr(kind, "cache_info"):
            trace.guard_result(lambda: thing.cache_info().currsize, may_settle=True)
            return ()
        if kind.__module__.startswith("opsmith.io."):  # a loader or a sampler draws its order anew
            trace.guards.never_hold()
            return ()
        if isinstance(thing, _TRANSPARENT):
            return gc.get_referents(thing)
        hasher: object = kind.__hash__
        if library.is_library_class(kind) and hasher not in (None, object.__hash__) and kind is not memoryview:
            return ()  # as Python has it, what is hashed by value does not change
        if isinstance(thing, threading.local):
            trace.guard_attribute(thing, "__dict__")
        elif _is_written_in_c(kind) and not isinstance(thing, _SEEN_THROUGH):
            try:
                memoryview(thing).release()
            except (TypeError, ValueError, BufferError):
                trace.guards.never_hold()
                return ()
            trace.guard_result(lambda: memoryview(thing).tobytes())
        return self.attributes(thing, is_outer=True)


def _manages_converted_code(thing: object) -> bool:
    """Whether it comes from a `contextmanager` function, which guards what it reads by itself."""
    generator = vars(thing).get("gen") if isinstance(thing, contextlib.ContextDecorator) else None
    return isinstance(generator, types.GeneratorType) and is_rewritten(generator.gi_code)


def _is_immutable(kind: type) -> bool:
    return bool(kind.__flags__ & (1 << 8))  # Py_TPFLAGS_IMMUTABLETYPE


def _is_written_in_c(kind: type) -> bool:
    """Whether its instances can have state beside their attributes."""
    return any(
        isinstance(item, _SLOTS_IN_C) and item.__objclass__ is base
        for base in kind.__mro__[:-1]
        for item in vars(base).values()
    )
