"""Calls. The user's functions are converted; others run as they are, once what they are handed is guarded."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import logging
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from opsmith.autograd import py_layer
from opsmith.jit.conversion import arrays, facts, host, kinds, library, numbers
from opsmith.jit.conversion.errors import refusal
from opsmith.jit.conversion.functions import converted, is_converted, with_parts
from opsmith.jit.conversion.guards import CONTAINERS
from opsmith.jit.conversion.sources import is_users
from opsmith.jit.conversion.state import Snapshot, TraceState, active, cell_value
from opsmith.jit.conversion.watching import Depth, hand_over, watch
from opsmith.nn.layer.layers import Layer
from opsmith.runtime import dtypes
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.tensor import TensorBase

# Stand-ins for functions that would need a tensor's elements. One returns NotImplemented to let the original run.
substitutes: dict[Any, Callable[..., Any]] = {}
_MUTATORS = {"append", "appendleft", "extend", "extendleft", "insert", "pop", "popleft", "popitem", "remove", "clear"}
_MUTATORS |= {"sort", "reverse", "rotate", "update", "add", "discard", "fill", "put", "__setitem__", "__delitem__"}
_LOGGING = ("debug", "info", "warning", "error", "critical", "log")
_TAKE_CALLBACKS = (map, filter, sorted, min, max, functools.reduce)
_COPIERS = (copy.copy, copy.deepcopy, dataclasses.replace)
_PASSING_ON = ("contextlib", "opsmith.runtime.core.mode")
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type)


def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (trace := active()) is None:
        return callee(*args, **kwargs)
    if isinstance(callee, types.MethodType) and (is_users(callee.__func__) or _stands_for(callee.__func__)):
        return call(callee.__func__, callee.__self__, *args, **kwargs)
    if isinstance(callee, types.MethodType) and callee.__func__ is vars(py_layer.PyLayer)["apply"].__func__:
        for name in ("forward", "backward"):
            trace.guard_attribute(callee.__self__, name)
        return py_layer.run(cast("py_layer.Definition", callee.__self__), call, _holds_tensors, args, kwargs)
    if hasattr(type(callee), "cache_clear") and is_users(callee.__wrapped__):
        return _call_cached(callee, trace, args, kwargs)
    if (inner := _stands_for(callee)) is not None:
        if _only_passes_on(callee):
            return _noted(inner(*args, **kwargs), trace)
        return call(inner, *args, **kwargs)
    if isinstance(callee, functools.partial):
        if trace.is_outer(callee):
            trace.reach((callee.args, callee.keywords))
        return call(callee.func, *callee.args, *args, **callee.keywords | kwargs)
    if is_users(callee):
        return _twin(callee, trace)(*args, **kwargs)
    if is_users(method := type(callee).__call__):
        trace.guard_attribute(type(callee), "__call__")
        return call(method, callee, *args, **kwargs)
    if isinstance(callee, Layer):
        trace.guard_attribute(type(callee), "__call__")
        return callee(*args, **kwargs)  # which comes back through `enter_layer`
    if isinstance(callee, type) and is_users(callee.__init__):  # type: ignore[misc]
        return _construct(callee, trace, args, kwargs)
    substitute = substitutes.get(callee) if isinstance(callee, _FUNCTIONS) else None
    if substitute is not None and (result := substitute(*args, **kwargs)) is not NotImplemented:
        return result
    return _call_library(callee, trace, args, kwargs)


def _holds_tensors(value: object) -> bool:
    return py_layer.holds_tensors(value) and not any(map(numbers.is_symbolic, flatten([value])))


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
        return wrapped
    if isinstance(callee, types.FunctionType) and (is_users(wrapped) or _stands_for(wrapped)):
        shim, cells = types.CellType(functools.partial(call, wrapped)), callee.__closure__ or ()
        return with_parts(callee, callee.__code__, [shim if cell_value(c, None) is wrapped else c for c in cells])
    return None


def _only_passes_on(decorated: object) -> bool:
    """Whether it is a wrapper, such as that of `no_grad` or `contextmanager`, that looks at no argument."""
    return isinstance(decorated, types.FunctionType) and library.module_of(decorated) in _PASSING_ON


def _noted(result: object, trace: TraceState) -> object:
    if isinstance(result, contextlib.ContextDecorator) and id(result) not in trace.outer:  # from a @contextmanager
        trace.made[id(result)] = result
    return result


def _call_cached(cached: Any, trace: TraceState, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A `functools.cache` function gives what its cache holds, as in eager mode. That cannot be a program's values."""
    if any(isinstance(thing, TensorBase) or id(thing) in trace.made for thing in trace.reachable([args, kwargs])):
        return call(cached.__wrapped__, *args, **kwargs)

    def look_up() -> object:
        with handled_by(None):
            return cached(*args, **kwargs)

    result = look_up()
    trace.guard_result(look_up, may_settle=True)
    trace.reach(result)
    return result


def _twin(function: types.FunctionType, trace: TraceState) -> Callable[..., Any]:
    """The function itself if it has no source. It is then guarded as any other unconverted code is."""
    if is_converted(function):
        return function
    trace.guard_attribute(function, "__code__")
    for name in ("__defaults__", "__kwdefaults__"):
        if getattr(function, name):
            trace.reach(trace.guard_attribute(function, name))
    return converted(function) or function


def _construct(kind: Any, trace: TraceState, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace.guard_attribute(kind, "__init__")
    thing = object.__new__(kind) if kind.__new__ is object.__new__ else call(kind.__new__, kind, *args, **kwargs)
    if isinstance(thing, kind):
        if id(thing) not in trace.outer:
            trace.made[id(thing)] = thing
        call(type(thing).__init__, thing, *args, **kwargs)
    return thing


def _call_library(callee: Any, trace: TraceState, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", type(callee).__name__)
    package, everything = library.package_of(callee), (*args, *kwargs.values())
    if package == "logging" and name in _LOGGING and (owner is None or isinstance(owner, logging.Logger)):
        return host.call_later(callee, *args, **kwargs)
    if library.is_refused(callee):
        raise refusal(f"{name}() would be called once, when the program is built, and not at each run")
    reads_elements = isinstance(owner, TensorBase) and name in ("numpy", "tolist")
    if reads_elements or (package == "numpy" and host.holds_tensors(everything)):
        raise refusal(f"{name}() needs a tensor's elements, which are unknown until the program runs")
    if isinstance(owner, str):
        host.printable(everything)
    if isinstance(owner, (dict, set)) and args:
        numbers.refuse_as_key(args[0])
        args = (facts.as_key(owner, args[0]), *args[1:])
    if isinstance(owner, (*CONTAINERS, np.ndarray)) and name in _MUTATORS:
        trace.before_change(owner)
    _guard_call(callee, trace, args, kwargs)
    if package == "opsmith" or any(callee is other for other in _TAKE_CALLBACKS):
        adapt = functools.partial(
            _adapted, narrow=package == "opsmith" and not any(map(_is_double, (owner, *everything)))
        )
        args, kwargs = tuple(map(adapt, args)), {key: adapt(value) for key, value in kwargs.items()}
    may_change = trace.regions and hasattr(owner, "__dict__") and not isinstance(owner, (TensorBase, types.ModuleType))
    before = Snapshot(vars(owner)) if may_change and not isinstance(owner, type) and trace.is_outer(owner) else None
    if package == "opsmith":
        args, kwargs = kinds.with_own_shapes((owner, args, kwargs))[1:]
    if package == "opsmith" and arrays.holds_arrays(everything):
        result = arrays.call_op(callee, args, kwargs)
    else:
        result = callee(*args, **kwargs)
    if before is not None and before.changed():
        before.restore()
        raise refusal(f"{name}() changes a {type(owner).__name__} of the caller's under a tensor condition")
    is_made = isinstance(callee, type) or any(callee is other for other in _COPIERS)
    if is_made and not isinstance(result, (TensorBase, type)) and id(result) not in trace.outer:
        trace.made[id(result)] = result
    return _noted(result, trace)


def _guard_call(callee: Any, trace: TraceState, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Guard what a library's function can read: its object, its arguments and its module's state."""
    owner = getattr(callee, "__self__", None)
    if library.is_getter(callee) and not host.holds_tensors((owner, args, kwargs)):
        trace.guard_result(functools.partial(callee, *args, **kwargs))
        return
    if library.has_hidden_state(callee):
        if trace.regions and library.package_of(callee) in sys.stdlib_module_names:
            raise refusal(f"{callee.__name__}() may have effects, so it cannot be called under a tensor condition")
        trace.guards.never_hold()
    if library.package_of(callee) == "opsmith":
        depth = Depth.OPTIONS
    else:
        depth = Depth.ITEMS if library.only_rearranges(callee) else Depth.ALL
    if isinstance(owner, Layer) and callee.__name__ in ("forward", "__call__"):
        watch(trace, owner, Depth.CALL)
    elif not (isinstance(owner, types.ModuleType) or (depth is Depth.ITEMS and isinstance(owner, CONTAINERS))):
        watch(trace, callee if owner is None else owner, depth)
    for thing in (*args, *kwargs.values()):
        hand_over(thing, depth)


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
        number = numbers.as_tensor(argument, dtypes.get_default_dtype()) if is_float else argument.clone()
        number._is_number = True
        return number
    return argument


def enter_layer(layer: Layer) -> Callable[..., Any]:
    """What `Layer.__call__` is to call its hooks and its forward through."""
    if (trace := active()) is None:
        return operator.call
    if trace.is_outer(layer):
        trace.guard_contents(layer._pre_hooks)
        trace.guard_contents(layer._post_hooks)
        trace.guard_name(vars(layer), "forward")
    trace.guard_attribute(type(layer), "forward")
    return call
