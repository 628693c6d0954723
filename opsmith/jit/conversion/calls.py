"""Calls. The user's functions are converted; others run as they are, once what they are handed is guarded."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import datetime
import functools
import io
import logging
import operator
import os
import random
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.jit.conversion import host, numbers
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.functions import converted, is_converted, with_parts
from opsmith.jit.conversion.guards import CONTAINERS, MISSING
from opsmith.jit.conversion.sources import is_users, nested_codes
from opsmith.jit.conversion.state import Snapshot, Trace, active, cell_value, current
from opsmith.nn.layer import Layer
from opsmith.runtime import dtypes
from opsmith.runtime.tensor import TensorBase

# Stand-ins for functions that would need a tensor's elements. One returns NotImplemented to let the original run.
substitutes: dict[Any, Callable[..., Any]] = {}
_MUTATORS = {"append", "appendleft", "extend", "extendleft", "insert", "pop", "popleft", "popitem", "remove", "clear"}
_MUTATORS |= {"sort", "reverse", "rotate", "update", "add", "discard", "fill", "put", "__setitem__", "__delitem__"}
_LOGGING = ("debug", "info", "warning", "error", "critical", "log")
_IMPURE_MODULES = ("random", "time", "secrets", "uuid", "numpy.random")
_IMPURE_OWNERS = (random.Random, np.random.RandomState, np.random.Generator, io.IOBase)
_IMPURE = (open, input, os.urandom, datetime.datetime.now, datetime.datetime.today, datetime.date.today)
_TAKE_CALLBACKS = (map, filter, sorted, min, max, functools.reduce)
_COPIERS = (copy.copy, copy.deepcopy, dataclasses.replace)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type)


def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (trace := active()) is None:
        return callee(*args, **kwargs)
    if isinstance(callee, types.MethodType) and (is_users(callee.__func__) or _stands_for(callee.__func__)):
        return call(callee.__func__, callee.__self__, *args, **kwargs)
    if (inner := _stands_for(callee)) is not None:
        return call(inner, *args, **kwargs)
    if isinstance(callee, functools.partial):
        if trace.is_outer(callee):
            trace.reach((callee.args, callee.keywords))
        return call(callee.func, *callee.args, *args, **callee.keywords | kwargs)
    if is_users(callee):
        return _twin(callee, trace, args)(*args, **kwargs)
    if is_users(method := type(callee).__call__):
        return call(method, callee, *args, **kwargs)
    if isinstance(callee, Layer):
        return callee(*args, **kwargs)  # which comes back through `enter_layer`
    if isinstance(callee, type) and is_users(callee.__init__):  # type: ignore[misc]
        return _construct(callee, trace, args, kwargs)
    substitute = substitutes.get(callee) if isinstance(callee, _FUNCTIONS) else None
    if substitute is not None and (result := substitute(*args, **kwargs)) is not NotImplemented:
        return result
    return _call_library(callee, trace, args, kwargs)


def _stands_for(callee: Any) -> Any:
    """What to run for a `to_static` function, or for a library's decorator around the user's function."""
    if isinstance(callee, (type, types.MethodType)) or is_users(callee):
        return None
    if is_users(getattr(type(callee), "__getattr__", None)):
        return None
    if (inner := getattr(callee, "_traced_function", None)) is not None:
        return inner
    wrapped = getattr(callee, "__wrapped__", None)
    if hasattr(callee, "cache_clear") and is_users(wrapped):
        return wrapped  # a cache must not keep this program's values, nor hide what the function reads
    if isinstance(callee, types.FunctionType) and (is_users(wrapped) or _stands_for(wrapped)):
        shim, cells = types.CellType(functools.partial(call, wrapped)), callee.__closure__ or ()
        return with_parts(callee, callee.__code__, [shim if cell_value(c, None) is wrapped else c for c in cells])
    return None


def _twin(function: types.FunctionType, trace: Trace, args: tuple[Any, ...]) -> Callable[..., Any]:
    if is_converted(function):
        return function
    trace.reach(function.__defaults__)
    trace.reach(tuple((function.__kwdefaults__ or {}).values()))
    if (twin := converted(function)) is not None:
        return twin
    # Without its source it runs as it is, so guard all that it can name.
    names = function.__globals__
    used = [name for code in nested_codes(function.__code__) for name in code.co_names if name in names]
    for name in used:
        trace.read(names, name, functools.partial(names.get, name, MISSING))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        trace.read(cell, name, functools.partial(cell_value, cell, MISSING))
    for thing in (*args, *map(names.get, used), *(cell_value(cell, None) for cell in function.__closure__ or ())):
        trace.watch(thing)
    return function


def _construct(kind: Any, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    thing = object.__new__(kind) if kind.__new__ is object.__new__ else call(kind.__new__, kind, *args, **kwargs)
    if isinstance(thing, kind):
        if id(thing) not in trace.outer:
            trace.made[id(thing)] = thing
        call(type(thing).__init__, thing, *args, **kwargs)
    return thing


def _call_library(callee: Any, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", type(callee).__name__)
    module = getattr(callee, "__module__", None) or type(callee if owner is None else owner).__module__
    package, everything = module.partition(".")[0], (*args, *kwargs.values())
    if package == "logging" and name in _LOGGING and (owner is None or isinstance(owner, logging.Logger)):
        return host.call_later(callee, *args, **kwargs)
    is_impure = package in _IMPURE_MODULES or module.startswith("numpy.random") or isinstance(owner, _IMPURE_OWNERS)
    if is_impure or (isinstance(callee, (*_FUNCTIONS, types.MethodType)) and callee in _IMPURE):
        raise refusal(f"{name}() would be called once, when the program is built, and not at each run")
    reads_elements = isinstance(owner, TensorBase) and name in ("numpy", "tolist")
    if reads_elements or (package == "numpy" and host.holds_tensors(everything)):
        raise refusal(f"{name}() needs a tensor's elements, which are unknown until the program runs")
    if isinstance(owner, str):
        host.printable(everything)
    if isinstance(owner, (dict, set)) and args:
        numbers.refuse_as_key(args[0])
    if isinstance(owner, (*CONTAINERS, np.ndarray)) and name in _MUTATORS:
        trace.before_change(owner)
    if isinstance(owner, Layer):
        _watch_layers(owner, trace, called=name in ("forward", "__call__"))
    elif not isinstance(callee, _FUNCTIONS) or owner is not None:
        hand_over(callee if owner is None else owner)
    for thing in everything:
        hand_over(thing)
    if package == "opsmith" or any(callee is other for other in _TAKE_CALLBACKS):
        adapt = functools.partial(
            _adapted, narrow=package == "opsmith" and not any(map(_is_double, (owner, *everything)))
        )
        args, kwargs = tuple(map(adapt, args)), {key: adapt(value) for key, value in kwargs.items()}
    may_change = trace.regions and hasattr(owner, "__dict__") and not isinstance(owner, (TensorBase, types.ModuleType))
    before = Snapshot(vars(owner)) if may_change and not isinstance(owner, type) and trace.is_outer(owner) else None
    result = callee(*args, **kwargs)
    if before is not None and before.changed():
        before.restore()
        raise refusal(f"{name}() changes a {type(owner).__name__} of the caller's under a tensor condition")
    is_made = isinstance(callee, type) or any(callee is other for other in _COPIERS)
    is_made = is_made or isinstance(result, contextlib.ContextDecorator)  # from a @contextmanager function
    if is_made and not isinstance(result, (TensorBase, type)) and id(result) not in trace.outer:
        trace.made[id(result)] = result
    return result


def _is_double(thing: Any) -> bool:
    if isinstance(thing, TensorBase):
        return thing.dtype is dtypes.float64 and not numbers.is_symbolic(thing)
    return thing is dtypes.float64 or (isinstance(thing, str) and thing == "float64")


def _adapted(argument: Any, *, narrow: bool) -> Any:
    """A callback is converted. A symbolic float takes the dtype that the Python one would be given."""
    if is_users(argument) or (isinstance(argument, types.MethodType) and is_users(argument.__func__)):
        return functools.wraps(argument)(functools.partial(call, argument))
    if narrow and numbers.is_symbolic(argument):
        is_float = argument.dtype.kind == "float"
        return numbers.as_tensor(argument, dtypes.get_default_dtype()) if is_float else argument.clone()
    return argument


def hand_over(thing: Any) -> None:
    """Guard an object that unconverted code is about to look at."""
    trace = current()
    if isinstance(thing, Layer):
        _watch_layers(thing, trace, called=False)
    else:
        trace.before_advance(thing)
        trace.watch(thing)


def _watch_layers(layer: Layer, trace: Trace, *, called: bool) -> None:
    """The user's own sublayers are guarded attribute by attribute, as their converted code reads them."""
    if not trace.is_outer(layer):
        return
    for member in layer.sublayers(include_self=True):
        if not is_users(type(member).forward) or (called and member is layer):
            trace.watch_layer(member, called=called)
        elif not called:
            trace.read(member, "training", functools.partial(getattr, member, "training"))
            for table in (member._parameters, member._buffers, member._sub_layers):
                trace.guard_contents(table)


def enter_layer(layer: Layer) -> Callable[..., Any]:
    """What `Layer.__call__` is to call its hooks and its forward through."""
    if (trace := active()) is None:
        return operator.call
    if trace.is_outer(layer):
        trace.guard_contents(layer._pre_hooks)
        trace.guard_contents(layer._post_hooks)
        trace.read(type(layer), "forward", functools.partial(getattr, type(layer), "forward"))
        if is_users(type(layer).forward):
            trace.read(layer, "own forward", functools.partial(vars(layer).get, "forward"))
    return call
